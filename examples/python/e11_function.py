"""Defines self-attention as a local function with an attribute, and calls it twice."""

import numpy as np
import surgec

body = surgec.Model(opset=21)
op = body.op
x, wq, wk, wv = (body.add_input(name) for name in ["x", "wq", "wk", "wv"])
scores = op.MatMul(op.MatMul(x, wq), op.Transpose(op.MatMul(x, wk), perm=[0, 2, 1]))
weights = op.Softmax(op.Mul(scores, 0.5), axis=surgec.Reference("axis", "int"))
body.add_output(op.MatMul(weights, op.MatMul(x, wv)), "y")

model = surgec.Model(opset=21)
model.add_function("blocks::SelfAttention", body)
x = model.add_input("x", "float32", ["N", "T", 4])
w = model.add_constant(np.eye(4, dtype=np.float32), "w")
for _ in range(2):
    x = model.op["blocks::SelfAttention"](x, w, w, w, axis=-1)
model.add_output(x, "y")
model.save("out.onnx")
