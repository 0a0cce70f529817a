"""Computes with shapes at run time: flattens the last two axes of an input whose sizes are all dynamic."""

import surgec

model = surgec.Model(opset=21)
op = model.op
x = model.add_input("x", "float32", ["N", "C", "H", "W"])
shape = op.Shape(x)
area = op.ReduceProd(op.Gather(shape, [2, 3]))
model.add_output(op.Reshape(x, op.Concat(op.Gather(shape, [0, 1]), area, axis=0)), "y")
model.save("out.onnx")
