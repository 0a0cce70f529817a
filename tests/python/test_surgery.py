"""Reading, building and editing."""

import copy
import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
import surgec
from support import in_runtime, operators, parse

CHAIN = (
    "(float[N,4] x) => (float[N,4] y) <float w = {2}> { [scale] a = Mul(x, w) b = LeakyRelu<alpha=0.5>(a) y = Neg(b) }"
)
ROW = np.array([[-2, 0, 1, 3]], np.float32)


def test_producers_users_and_handles():
    model = parse(CHAIN)
    scale, leaky, neg = model.nodes
    assert model.node("scale") == scale == model.value("a").producer and len({scale, model.node("a")}) == 1
    assert scale.outputs[0].users == [leaky] and model.inputs[0].producer is None
    assert scale.graph == model and neg.outputs == model.outputs and neg.outputs[0].is_output
    assert scale.inputs[1].is_constant and not scale.inputs[0].is_constant and scale.inputs[0].array is None
    with pytest.raises(surgec.Error, match="did you mean `scale`"):
        model.node("scal")


def test_reprs():
    model = parse(CHAIN)
    assert repr(model) == "<Model (x: float32[N, 4]) -> (y: float32[N, 4]), 3 nodes>"
    assert repr(model.nodes[:2]) == "[<Node scale: a = Mul(x, w)>, <Node b = LeakyRelu(a, alpha=0.5)>]"
    assert "y = Neg(b)" in str(model)
    model.nodes[0].name = "\x1b[2J\u202e"
    assert repr(model.nodes[0]).isprintable()


def test_a_loop_skips_what_it_removes_and_what_it_adds():
    model, seen = parse(CHAIN), []
    for node in model.nodes:
        seen.append(node.op_type)
        if node.op_type == "Mul":
            node.outputs[0].users[0].remove()
            node.outputs[0].replace_with(model.op.Abs(node.outputs[0]))
    assert (seen, operators(model)) == (["Mul", "Neg"], ["Mul", "Abs", "Neg"])
    np.testing.assert_array_equal(in_runtime(model, x=ROW)[0], -abs(2 * ROW))


def test_attributes_are_a_mapping():
    node = parse(CHAIN).nodes[1]
    node.attributes["alpha"] = 1
    assert node.attributes == {"alpha": 1.0} and isinstance(node.attributes["alpha"], float)
    node.attributes.update(ints=[1, np.int32(2)], floats=(1, 0.5), text="é", texts=["a"], to=np.float16, t=ROW)
    np.testing.assert_array_equal(node.attributes.pop("t"), ROW)
    del node.attributes["alpha"]
    assert node.attributes == {"ints": (1, 2), "floats": (1.0, 0.5), "text": "é", "texts": ("a",), "to": 10}
    with pytest.raises(TypeError):
        node.attributes["mixed"] = [1, "a"]


def test_weights_are_read_only_and_assignable():
    model = parse(CHAIN)
    weight = model.value("w")
    with pytest.raises(ValueError, match="read-only"):
        weight.array[...] = 1
    weight.array = 3
    assert (weight.dtype, weight.name) == (np.float32, "w")
    np.testing.assert_array_equal(in_runtime(model, x=abs(ROW))[0], -3 * abs(ROW))


@pytest.mark.parametrize(
    "dtype",
    [bool, np.int8, np.uint64, np.float16, ">f4", np.complex64, ml_dtypes.bfloat16, ml_dtypes.int4, object],
)
def test_arrays_of_each_type_agree_with_onnx(dtype):
    array = np.array([["a", "é"], ["", "b"]], object) if dtype is object else np.array([[1, -2], [0, 3]]).astype(dtype)
    model = surgec.Model(opset=23)
    model.add_output(model.add_constant(array.T, "w"))
    (stored,) = model.to_onnx().graph.initializer
    assert onnx.numpy_helper.to_array(stored).tolist() == array.T.tolist()
    assert surgec.load(model.to_bytes()).value("w").array.tolist() == array.T.tolist()


def test_shapes_are_symbolic_and_follow_edits():
    model = surgec.Model()
    x = model.add_input("x", np.float16, ["N", 3, "H"])
    joined = model.op.Concat(x, x, axis=2)
    batch, _, height = x.shape
    assert joined.shape == (batch, 3, 2 * height) == ("N", 3, "2*H") and (height * 2) // 2 - height == 0
    joined.producer.attributes["axis"] = 0
    assert joined.shape == ("2*N", 3, "H")
    x.declare(np.float32, [1, 3, 5])
    assert (joined.dtype, joined.shape) == (np.float32, (2, 3, 5))
    assert model.op["my::Unknown"](x).shape is None


def test_literals_take_the_type_of_their_neighbours():
    model = surgec.Model()
    x = model.add_input("x", np.float16, [4])
    first, second = model.op.Split(model.op.Clip(model.op.Mul(x, 2), None, 2.5), [1, 3], _outputs=2)
    model.add_output(model.op.Gather(second, 0))
    model.add_output(first)
    assert [value.name for value in model.outputs] == ["output_0", "output_1"]
    assert [result.tolist() for result in in_runtime(model, x=np.float16([1, 2, 3, 4]))] == [2.5, [2]]


def test_bodies_are_built_read_and_edited():
    model = surgec.Model()
    x, flag = model.add_input("x", "float32", [1, 4]), model.add_input("flag", bool, [])
    branch = model.op.If(flag).producer
    late = model.op.Add(x, 1)
    for attribute, kind in [("then_branch", "Neg"), ("else_branch", "Abs")]:
        body = branch.add_body(attribute)
        body.add_output(body.op[kind](late))
    model.add_output(branch.outputs[0], "y")
    body = branch.attributes["then_branch"]
    (found,) = body.find("(x) => (y) { y = Neg(x) }")
    found["y"].replace_with(body.op.Mul(found["x"], 10))
    assert [node.op_type for node in model.cleanup().all_nodes] == ["Add", "If", "Mul", "Abs"]
    np.testing.assert_array_equal(in_runtime(model, x=ROW, flag=np.array(True))[0], 10 * (ROW + 1))
    with pytest.raises(surgec.Error, match="outside its body"):
        model.op.Neg(body.outputs[0])


def test_a_bad_edit_raises_and_leaves_the_graph_whole():
    model, other = parse(CHAIN), parse(CHAIN)
    scale, leaky, neg = model.nodes
    leaky_output = leaky.outputs[0]
    leaky.remove()
    before = model.to_text()
    edits = {
        "has been removed": lambda: leaky.inputs,
        "`b` has been removed": lambda: model.op.Neg(leaky_output),
        "another model": lambda: neg.set_input(0, other.inputs[0]),
        "cycle": lambda: scale.set_input(0, neg.outputs[0]),
        "needs opset 20": lambda: model.op.Gelu(model.inputs[0]),
        "already has": lambda: setattr(model.outputs[0], "name", "x"),
        "still in use": lambda: model.remove_input("x"),
        "is no constant": lambda: setattr(model.inputs[0], "array", ROW),
        "no tensor `z`": lambda: model.run_pass("extract", outputs=["z"]),
    }
    for message, edit in edits.items():
        with pytest.raises(surgec.Error, match=message):
            edit()
        assert model.to_text() == before
    assert "removed" in repr(leaky)


def test_a_node_that_cannot_run_is_not_saved(tmp_path):
    model = parse(CHAIN)
    model.value("w").array = np.ones(3, np.float32)
    with pytest.raises(surgec.Error, match="Mul `scale` cannot run"):
        model.save(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_renaming_and_extracting():
    model = parse(CHAIN)
    model.inputs[0].name, model.outputs[0].name = "image", "scores"
    assert list(model.run({"image": ROW})) == ["scores"]
    part = model.extract("a", [model.op.Abs(model.value("b"))])
    assert (operators(part), len(model.nodes)) == (["LeakyRelu", "Abs"], 4)
    np.testing.assert_array_equal(in_runtime(part, a=ROW)[0], [[1, 0, 1, 3]])


@pytest.mark.parametrize("duplicate", [surgec.Model.copy, copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_is_apart(duplicate):
    model = parse(CHAIN)
    duplicate(model).nodes[1].remove()
    assert len(model.nodes) == 3


def test_constants_are_listed_once_with_those_of_bodies():
    model = parse("""(bool flag, float x) => (float y) <float a = {1}, float b = {2}, float unread = {3}> {
        t = Sum(x, a, a)
        y = If(flag) <then_branch = yes () => (float u) { u = Add(t, b) },
                      else_branch = no () => (float c) { c = Constant<value_float = 4.0>() }> }""")
    assert [value.array for value in model.constants] == [1, 2, 4]


def test_metadata_is_a_mapping():
    model = parse("(float x) => (float y) { y = Neg(x) }")
    model.metadata.update(names="cat", stride="32")
    model.metadata["names"] = "dog"
    del model.metadata["stride"]
    assert [(entry.key, entry.value) for entry in surgec.simplify(model).to_onnx().metadata_props] == [("names", "dog")]
    with pytest.raises(TypeError):
        model.metadata["stride"] = 32


def test_integers_become_floats_where_onnx_takes_those():
    model = surgec.Model()
    node = model.op.Selu(model.op.LeakyRelu(model.add_input("x", onnx.TensorProto.FLOAT, [1, 4]), alpha=2)).producer
    node.attributes.update(alpha=0, gamma=3)
    model.add_output(node.outputs[0])
    np.testing.assert_array_equal(in_runtime(model, x=ROW)[0], 3 * np.maximum(ROW, 0))
    assert isinstance(model.op["my::Op"](model.inputs[0], alpha=2).producer.attributes["alpha"], int)

    schemas = [own for own in onnx.defs.get_all_schemas_with_history() if not own.domain and own.name != "Constant"]
    for schema in schemas:
        for name, attribute in schema.attributes.items():
            # `p` was a float before opset 2.
            if attribute.type.name.startswith(("INT", "FLOAT")) and name != "p":
                is_float = attribute.type.name.startswith("FLOAT")
                assert surgec._attributes.holds_floats(schema.name, name) == is_float, (schema.name, name)


def test_a_change_that_would_be_lost_raises():
    model = parse(CHAIN)
    with pytest.raises(TypeError, match="would not change the graph"):
        model.nodes.remove(model.nodes[0])
    with pytest.raises(TypeError):
        model.opsets[""] = 13
    assert copy.copy(model.nodes).pop() == model.nodes[-1]
    assert copy.deepcopy(model.inputs[0].shape) == ("N", 4)


def test_a_replaced_body_is_stale():
    model = surgec.Model()
    branch = model.op.If(model.add_input("flag", bool, [])).producer
    old = branch.add_body("then_branch")
    branch.add_body("then_branch")
    for member in ["nodes", "inputs", "outputs"]:
        with pytest.raises(surgec.Error, match="has been removed"):
            getattr(old, member)


def test_an_opset_must_exist():
    with pytest.raises(surgec.Error, match="knows the opsets"):
        surgec.Model(1000)
    with pytest.raises(surgec.Error, match="1 or more"):
        surgec.Model().set_opset("my", 0)


def test_an_untyped_output_gets_a_warning(caplog):
    model = parse(CHAIN)
    model.add_output(unknown := model.op["my::Unknown"](model.inputs[0]), "z")
    model.to_bytes()
    assert "`z` is not known" in caplog.text
    caplog.clear()
    unknown.declare("float32", ["N"])
    onnx.checker.check_model(model.to_onnx())
    assert caplog.records == []
