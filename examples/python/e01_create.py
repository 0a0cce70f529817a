"""Builds a model of one node."""

import surgec

model = surgec.Model(opset=21)
x = model.add_input("x", "float32", [1, 3, 5, 5])
model.add_output(model.op.GlobalLpPool(x, p=2), "y")
model.save("out.onnx")
