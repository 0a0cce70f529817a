"""Passes, rules and operators written in Python."""

import json
import runpy
import threading
import traceback

import numpy as np
import pytest
import surgec
from support import CLASSIFIER, ROOT, in_runtime, operators, parse, python

PLUGIN = ROOT / "examples/python/my_passes.py"
runpy.run_path(str(PLUGIN))

THREE = "(float[8] x) => (float[8] y) { [first] a = Tanh(x) [second] b = Tanh(a) [third] y = Tanh(b) }"
CUBES = """(float16[2] x, bool c) => (float16[2] y) <float three = {3}, float two = {2}> { y = If(c) <
    then_branch = on () => (float16[2] a) { a = Pow(x, three) }, else_branch = off () => (float16[2] b) { b = Pow(x, two) }> }"""


def test_a_rule_joins_a_pipeline_and_reaches_bodies():
    result = surgec.compile(parse(CUBES), ["expand-cube", "dead-code"], verify=True)
    assert [node.op_type for node in result.model.all_nodes] == ["If", "Mul", "Mul", "Pow"]
    assert result.report["passes"][0]["rules"] == {"expand-cube": 1} and result.report["passes"][0]["seconds"] > 0
    assert in_runtime(result.model, x=np.float16([2, 3]), c=np.array(True))[0].tolist() == [8, 27]
    assert len(surgec.compile(parse(CUBES), "expand-cube", options={"float": "exact"}).model.all_nodes) == 3


def test_a_pass_takes_options():
    def zeros(**arguments):
        model = surgec.compile(CLASSIFIER, "prune-weights", **arguments).model
        return sum((node.inputs[1].array == 0).sum() for node in model.nodes if node.op_type == "Conv")

    assert zeros(options={"prune-weights.threshold": 100}) > zeros()
    with pytest.raises(surgec.Error, match="did you mean `threshold`"):
        zeros(options={"prune-weights.treshold": 1})


def test_verify_blames_a_rule_by_its_rewrite():
    @surgec.register_rule("Tanh")
    def wrong_rule(op, node):
        (x,) = node.inputs
        return op.Sigmoid(x) if node.name == "second" else op.Sub(op.Mul(op.Sigmoid(op.Mul(x, 2)), 2), 1)

    with pytest.raises(surgec.Error, match="`wrong-rule` at Tanh `second`"):
        surgec.compile(parse(THREE), ["simplify", wrong_rule], verify=True)


def test_verify_blames_a_pass_by_its_rewrite():
    @surgec.register_pass
    def wrong_pass(model):
        for node in model.nodes:
            if model.permit("retype", node):
                node.op_type = "Sigmoid" if node.name == "second" else "Tanh"

    with pytest.raises(surgec.Error, match="`retype` at Tanh `second`"):
        surgec.compile(parse(THREE), wrong_pass, verify=True)
    surgec.compile(parse(THREE), wrong_pass, verify=True, protect=["second"])


def test_a_rule_may_bring_a_plugin_or_change_a_shape():
    @surgec.register_rule("Tanh", effect="meaning")
    def to_plugin(op, node):
        return op["plugins::Repeat"](node.inputs[0], times=2)

    model = surgec.compile(parse(THREE), to_plugin).model
    assert model.opsets == {"": 18, "plugins": 1}
    assert model.to_onnx().graph.output[0].type.tensor_type.shape.dim[0].dim_value == 64


def test_an_operator_is_inferred_run_and_folded():
    model = surgec.Model()
    repeated = model.op["plugins::Repeat"](model.add_input("x", "float32", ["N"]), times=2)
    model.add_output(model.op.Concat(repeated, model.op["plugins::Repeat"]([7.0], times=3), axis=0), "y")
    assert model.outputs[0].shape == ("2*N + 3",)
    small = surgec.simplify(model, verify=True)
    assert operators(small) == ["Repeat", "Concat"]
    assert small.run({"x": np.float32([1, 2])})["y"].tolist() == [1, 1, 2, 2, 7, 7, 7]


def test_an_evaluator_must_agree_with_its_shape_rule():
    surgec.register_operator("my::Widen", infer=lambda x: x, evaluate=lambda x: x.astype(np.float64), flops=lambda x: 7)
    model = surgec.Model()
    model.add_output(model.op["my::Widen"](model.add_input("x", "float32", [2])))
    assert surgec.profile(model).report["profile"]["flops"] == 7
    with pytest.raises(surgec.Error, match="`infer` says"):
        model.run({"x": [1, 2]})


def fail(*_):
    raise ZeroDivisionError("mine")


@pytest.mark.parametrize("place", ["pass", "rule", "infer", "evaluate"])
def test_an_exception_keeps_its_traceback(place):
    model = parse(THREE)
    pipeline = "failing" if place in ("pass", "rule") else "simplify"
    if place == "pass":
        surgec.register_pass(lambda model: fail(), name="failing")
    elif place == "rule":
        surgec.register_rule("Tanh", name="failing")(fail)
    else:
        surgec.register_operator("my::Failing", infer=fail if place == "infer" else lambda x: x, evaluate=fail)
        model.nodes[0].op_type = "my::Failing"
    with pytest.raises(ZeroDivisionError, match="mine") as caught:
        surgec.compile(model, pipeline, verify=True)
    assert traceback.extract_tb(caught.tb)[-1].name == "fail"


def test_handles_of_a_pass_stay_in_it():
    kept, errors = [], []

    def read():
        try:
            kept[0].op_type  # noqa: B018
        except surgec.Error as error:
            errors.append(str(error))

    @surgec.register_pass(effect="annotates")
    def keeping(model):
        kept.append(model.nodes[0])
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()

    surgec.compile(parse(THREE), keeping)
    read()
    assert "thread" in errors[0] and "has ended" in errors[1]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda op, node: node.remove(), "a rule only reads"),
        (lambda op, node: op.Gelu(node.inputs[0]), "needs opset 20"),
        (lambda op, node: op.Rleu(node.inputs[0]), "no operator of ONNX"),
        (lambda op, node: op.Neg(node.inputs[0]).shape, "until the rule returns"),
    ],
)
def test_misuse_in_a_rule_is_an_error(rule, message):
    with pytest.raises(surgec.Error, match=message):
        surgec.compile(parse(THREE), surgec.register_rule("Tanh", name="misuse")(rule))


def test_a_built_in_pass_is_not_replaced():
    with pytest.raises(surgec.Error, match="already"):
        surgec.register_pass(lambda model: None, name="dead-code")


def test_the_command_loads_plugins(tmp_path):
    parse(CUBES).save(tmp_path / "m.onnx")
    command = ["-m", "surgec", "--plugin", PLUGIN]
    done = python(*command, "m.onnx", "-p", "expand-cube", "--verify", "--trace", "t.json", "-vv", cwd=tmp_path)
    assert done.returncode == 0 and "Verified" in done.stdout and "expand-cube at" in done.stderr, done.stderr
    assert "expand-cube" in [event.get("name") for event in json.loads((tmp_path / "t.json").read_text())]
    assert "Sets the small weights" in python(*command, "passes", "prune-weights").stdout
    assert python("-m", "surgec", "m.onnx", "-p", "expand-cube", cwd=tmp_path).returncode == 2
    assert python("-m", "surgec", "--plugin=missing.py", "passes").returncode == 2
    (tmp_path / "bad.py").write_text("import surgec\n@surgec.register_pass\ndef bad(model):\n    1 / 0\n")
    done = python("-m", "surgec", "m.onnx", "-p", "bad", "--plugin", "bad.py", cwd=tmp_path)
    assert done.returncode == 1 and 'bad.py", line 4' in done.stderr


def test_what_is_registered_is_checked(caplog):
    with pytest.raises(surgec.Error, match="operator of ONNX"):
        surgec.register_operator("Neg", infer=lambda x: x)
    with pytest.raises(TypeError):
        surgec.register_operator("my::Odd", infer=3)
    with pytest.raises(surgec.Error, match="needs an operator"):
        surgec.register_rule([], name="nowhere")(lambda op, node: None)
    surgec.register_rule("Rleu", name="misspelt")(lambda op, node: None)
    assert "Rleu, which is no operator" in caplog.text


def test_a_shape_rule_that_raises_does_not_fail_an_edit_halfway():
    surgec.register_operator("my::Picky", infer=lambda x, needed: x)
    model = parse(THREE)
    assert model.outputs[0].shape == (8,)
    result = model.op["my::Picky"](model.inputs[0])
    with pytest.raises(TypeError, match="needed"):
        result.shape  # noqa: B018
    result.producer.attributes["needed"] = 1
    assert result.shape == (8,)


def test_a_pass_that_runs_itself_ends():
    surgec.register_pass(lambda model: model.run_pass("again"), name="again")
    with pytest.raises(RecursionError):
        surgec.compile(parse(THREE), "again")
