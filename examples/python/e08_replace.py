"""Replaces each Min that feeds a Max with a Clip, where the limits are scalars and in order."""

import surgec

model = surgec.load("min_max.onnxtxt")
for found in model.find("(x, low, high) => (y) { t = Min(x, high) y = Max(t, low) }"):
    low, high = found["low"].array, found["high"].array
    if low is not None and high is not None and low.ndim == high.ndim == 0 and low <= high:
        found["y"].replace_with(model.op.Clip(found["x"], low, high))
model.cleanup().save("out.onnx")
