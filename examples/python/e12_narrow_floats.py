"""Writes weights as bfloat16 and float8."""

import ml_dtypes
import numpy as np
import surgec

model = surgec.Model(opset=21)
x = model.add_input("x", "float32", [2])
for dtype in [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]:
    stored = model.add_constant(np.array([1.001, 3.1], dtype), dtype.__name__)
    x = model.op.Mul(x, model.op.Cast(stored, to=np.float32))
model.add_output(x, "y")
model.save("out.onnx")
