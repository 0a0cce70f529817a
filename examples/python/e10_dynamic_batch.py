"""Makes the batch dynamic. The pass finds the batch in each Reshape, and checks the result by running it."""

import surgec

surgec.load("static.onnxtxt").run_pass("dynamic-batch", name="N").save("out.onnx")
