"""Samples and comparisons."""

import numpy as np
import pytest
import surgec
from support import parse

PLAIN = "(float[N] x) => (float[N] y) { a = Relu(x) y = Neg(a) }"
CAPPED = '(float[N] x) => (float[N] y) <float top = {1e6}> { r = Relu(x) a = Clip(r, "", top) y = Neg(a) }'
SMALL, LARGE = {"x": np.float32([1, 2])}, {"x": np.float32([1, 1e7])}


class Loader:
    """Like a data loader, it gives its own kind of tensor, and can be gone through again."""

    def __iter__(self):
        return iter([{"x": self}, LARGE])

    def __array__(self, dtype=None, copy=None):
        return SMALL["x"]


def test_compare_is_true_where_models_agree():
    same = surgec.compare(parse(PLAIN), parse(CAPPED).to_onnx(), sample_dims={"N": 5})
    assert same and same.error == 0 and str(same).startswith("Same") and "[5]" in str(same)


@pytest.mark.parametrize("samples", [lambda: LARGE, lambda: [SMALL, LARGE], lambda: iter([SMALL, LARGE]), Loader])
def test_samples_come_from_any_iterable(samples):
    found = surgec.compare(parse(PLAIN), parse(CAPPED), samples=samples(), layers=True)
    assert not found and "differs" in str(found) and found.layers[0]["name"] == "a"

    @surgec.register_rule("Relu")
    def cap(op, node):
        return op.Clip(node.inputs[0], 0, 1e6)

    with pytest.raises(surgec.Error, match="`cap` at"):
        surgec.compile(parse(PLAIN), cap, verify=True, samples=samples())


def test_samples_that_cannot_be_used_are_errors():
    for samples, message in [([], "no sample"), ({"z": SMALL["x"]}, "no input `z`")]:
        with pytest.raises(surgec.Error, match=message):
            surgec.compile(parse(PLAIN), verify=True, samples=samples)
    with pytest.raises(TypeError, match="dict of arrays"):
        surgec.compile(parse(PLAIN), verify=True, samples=[SMALL["x"]])
    with pytest.raises(ZeroDivisionError):
        surgec.compile(parse(PLAIN), verify=True, samples=({"x": [1 / count]} for count in [1, 0]))
