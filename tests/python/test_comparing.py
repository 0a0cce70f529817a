"""Samples, comparing and reducing."""

import numpy as np
import pytest
import surgec
from support import operators, parse, python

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


CHAIN = "(float[N,3] x) => (float[3,N] y) { a = Relu(x) b = Transpose(a) c = Erf(b) y = Neg(c) }"


def test_reduce_keeps_what_the_callable_needs():
    model, tried = parse(CHAIN), []

    def has_erf(candidate):
        tried.append(candidate)
        return [node for node in candidate.nodes if node.op_type == "Erf"]

    small = surgec.reduce(model, has_erf, sample_dims={"N": 5})
    assert operators(small) == ["Erf"] and small.inputs[0].shape == (3, 5)
    assert len(model.nodes) == len(tried[0].nodes) == 4


def test_reduce_needs_a_failure_and_lets_exceptions_out():
    with pytest.raises(surgec.Error, match="nothing to reduce"):
        surgec.reduce(parse(CHAIN), lambda candidate: False)
    with pytest.raises(ZeroDivisionError):
        surgec.reduce(parse(CHAIN), lambda candidate: 1 / (len(candidate.nodes) == 4))


def test_threads_are_set_once():
    done = python("-c", "import surgec; surgec.set_threads(3); surgec.set_threads(3); surgec.set_threads(2)")
    assert "3 threads have been started" in done.stderr
    with pytest.raises(surgec.Error, match="at least one"):
        surgec.set_threads(0)
