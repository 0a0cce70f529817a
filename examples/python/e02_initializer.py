"""Builds a convolution whose weight is an initializer."""

import numpy as np
import surgec

model = surgec.Model(opset=21)
x = model.add_input("x", "float32", [1, 3, 8, 8])
w = model.add_constant(np.ones((5, 3, 3, 3), np.float32), "w")
model.add_output(model.op.Conv(x, w), "y")
model.save("out.onnx")
