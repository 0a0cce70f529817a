"""Opsets, new shapes and composing, which must give what the command gives."""

import subprocess

import numpy as np
import pytest
import surgec
from support import BINARY, CLASSIFIER, ROOT, in_runtime, operators, parse

NEGATE = "(float[N] x) => (float[N] y) { y = Neg(x) }"
ROW = np.float32([-1, 2])


def by_command(folder, *arguments):
    subprocess.run([BINARY, *map(str, arguments), "-o", "out.onnx"], cwd=folder, check=True, capture_output=True)
    return (folder / "out.onnx").read_bytes()


def names(values):
    return [value.name for value in values]


@pytest.mark.parametrize("opset", [11, 21])
def test_an_opset_is_reached_as_by_the_command(opset, tmp_path):
    model = surgec.simplify(CLASSIFIER, opset=opset, verify=True)
    assert model.opsets[""] == opset
    assert model.to_bytes() == by_command(tmp_path, CLASSIFIER, "--opset", opset)


def test_an_opset_that_cannot_be_reached_names_the_node():
    with pytest.raises(surgec.Error, match="BitwiseXor `xor`"):
        surgec.simplify(parse("(int32[2] a, int32[2] b) => (int32[2] y) { [xor] y = BitwiseXor(a, b) }"), opset=13)


def test_a_static_shape_is_replaced_as_by_the_command(tmp_path):
    parse("(float[1,4] x) => (float[4,1] y) { y = Transpose(x) }").save(tmp_path / "in.onnx")
    model = surgec.simplify(tmp_path / "in.onnx", input_shapes={"x": [2, 3]})
    assert model.outputs[0].shape == (3, 2)
    assert model.to_bytes() == by_command(tmp_path, "in.onnx", "--input-shape", "x:2x3")


def test_deploy_fits_a_target(tmp_path):
    detector, target = ROOT / "examples/models/detector.onnxtxt", ROOT / "examples/npu.json"
    result = surgec.compile(detector, "deploy", target=target, dims={"batch": 1})
    assert result.report["verdict"]["accepted"] == "whole" and surgec.check(result.model, target) == []
    assert result.model.to_bytes() == by_command(tmp_path, detector, "-pdeploy", "--target", target, "--dim=batch=1")


def test_models_are_merged_in_a_row(tmp_path):
    first = parse(NEGATE)
    second = surgec.Model(opset=13)
    second.add_output(
        second.op.Sub(second.add_input("a", "float32", ["M"]), second.add_input("x", "float32", [1])), "z"
    )
    whole = surgec.merge(first, second.to_onnx(), connect={"a": "y"}, keep="y", opset=11)
    assert (names(whole.inputs), names(whole.outputs), whole.opsets) == (["x"], ["y", "z"], {"": 11})
    assert np.array_equal(in_runtime(whole, x=np.float32([3])), [[-3], [-6]])
    assert operators(first) == ["Neg"]

    first.save(path := tmp_path / "in.onnx")
    assert surgec.merge(path, path, path).to_bytes() == by_command(tmp_path, "merge", path, path, path)


def test_models_are_merged_side_by_side():
    model = parse(NEGATE)
    shared = surgec.merge(model, model, side_by_side=True)
    assert np.array_equal(in_runtime(shared, x=ROW), [-ROW, -ROW])
    assert names(surgec.merge(model, model, side_by_side=True, separate_inputs=True).inputs) == ["x", "main_x"]
    with pytest.raises(surgec.Error, match="two models in a row"):
        surgec.merge(model, model, side_by_side=True, keep="y")


def test_a_graph_that_does_not_fit_leaves_the_model_whole():
    model = parse(NEGATE)
    with pytest.raises(surgec.Error, match=r"int32\[N.*float\[N"):
        model.run_pass("append", text=parse(NEGATE.replace("float", "int32")).to_text())
    assert np.array_equal(in_runtime(model, x=ROW), [-ROW])


def test_a_detector_gets_images_in_and_boxes_out(tmp_path):
    detector, pipeline = ROOT / "examples/models/detector.onnxtxt", ROOT / "examples/detector.json"
    model = surgec.compile(detector, pipeline).model
    assert model.to_bytes() == by_command(tmp_path, detector, "-p", pipeline)
    by_hand = surgec.load(detector).run_pass("preprocess-image", resize="linear", swap_channels=True)
    by_hand.run_pass("append-nms", max_detections=20)
    assert model.inputs[0].dtype == np.uint8 and surgec.compare(by_hand, model)
