"""Builds a model with helpers of one's own, which are plain functions."""

import numpy as np
import surgec


def dense(op: surgec.Builder, x: surgec.Value, weight: np.ndarray) -> surgec.Value:
    return op.Relu(op.Gemm(x, weight, transB=True))


model = surgec.Model(opset=21)
x = model.add_input("x", "float32", ["N", 2])
hidden = dense(model.op, x, np.array([[1, 2], [-3, -4]], np.float32))
model.add_output(model.op.Add(hidden, 0.5), "y")
model.save("out.onnx")
