"""Folds constants. `surgec.simplify` does that and much more."""

import surgec

surgec.load("sums.onnxtxt").run_pass("fold-constants").cleanup().save("out.onnx")
