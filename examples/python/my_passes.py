"""A rule, a pass and an operator: `surgec --plugin my_passes.py passes` lists the first two."""

import numpy as np
import surgec


@surgec.register_rule("Pow")
def expand_cube(op: surgec.Builder, node: surgec.Node) -> surgec.Value | None:
    """x^3 = x*x*x"""
    x, exponent = node.inputs
    if exponent.shape != () or exponent.array != 3:
        return None
    return op.Mul(op.Mul(x, x), x)


@surgec.register_pass(effect="lossy")
def prune_weights(model: surgec.Model, threshold: float = 1e-6) -> None:
    """Sets the small weights of convolutions to 0"""
    for node in model.all_nodes:
        weight = node.inputs[1].array if node.op_type == "Conv" else None
        if weight is not None and model.permit("prune-weight", node):
            node.set_input(1, np.where(abs(weight) < threshold, 0, weight))


surgec.register_operator(
    "plugins::Repeat",
    infer=lambda x, times: surgec.TensorType(x.dtype, (*x.shape[:-1], x.shape[-1] * times)),
    evaluate=lambda x, times: np.repeat(x, times, axis=-1),
    flops=lambda x, times: 0,
)
