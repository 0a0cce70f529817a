"""Cuts `a*x1 + b` out of `x0 + (a*x1 + b)`."""

import surgec

surgec.load("affine.onnxtxt").extract(["x1"], ["affine"]).save("out.onnx")
