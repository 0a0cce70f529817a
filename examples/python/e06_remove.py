"""Removes the nodes of one operator, and reconnects their neighbours."""

import surgec

model = surgec.load("fake.onnxtxt")
for node in model.nodes:
    if node.op_type == "FakeNode":
        node.remove()
model.save("out.onnx")
