"""Turns the Add of `a*x1 + b` into a LeakyRelu, and makes a copy of its result the only output."""

import surgec

model = surgec.load("affine.onnxtxt")
add = model.node("affine")
add.set_input(1, None)
add.op_type = "LeakyRelu"
add.attributes["alpha"] = 0.02
model.add_output(model.op.Identity(add.outputs[0]), "copy")
model.remove_output("y")
model.cleanup().remove_input("x0")
model.save("out.onnx")
