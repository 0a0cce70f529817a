"""Loading, compiling, running and saving."""

import html
import os
import shutil
import subprocess
import tempfile

import numpy as np
import onnx
import pytest
import surgec
from support import BINARY, CLASSIFIER, in_runtime, operators, parse

SPLIT = "(float[N,2,2] x) => (float[N] y) { a = Neg(x) b = Det(a) y = Relu(b) }"


def test_simplify_gives_back_what_it_takes():
    model = parse("(float[2] x) => (float[2] y) { a = Identity(x) y = Neg(a) }")
    proto = surgec.simplify(model.to_onnx())
    assert isinstance(proto, onnx.ModelProto) and len(proto.graph.node) == 1
    assert surgec.simplify(model.to_bytes()) == surgec.simplify(model).to_bytes() == proto.SerializeToString()
    assert len(model.nodes) == 2


def test_the_bytes_are_those_of_the_command(tmp_path):
    flags = ["-p", "tensorrt", "--target", "tensorrt-rtx", "--dim", "batch=1"]
    subprocess.run([BINARY, CLASSIFIER, *flags, "-o", tmp_path / "command.onnx"], check=True, capture_output=True)
    result = surgec.compile(CLASSIFIER, "tensorrt", target="tensorrt-rtx", dims={"batch": 1}, verify=True)
    result.model.save(tmp_path / "module.onnx")
    assert (tmp_path / "module.onnx").read_bytes() == (tmp_path / "command.onnx").read_bytes()
    assert result.report["verdict"]["accepted"] == "whole" and "Verified" in str(result)
    assert html.escape(result.to_html()) in result._repr_html_()


def test_a_list_joins_passes_and_pipelines():
    steps = [{"pass": "rename", "tensors": {"x": "image"}}, "tensorrt"]
    result = surgec.compile(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"), steps)
    assert result.model.inputs[0].name == "image" and result.report["verdict"]["accepted"] == "whole"


def test_keywords_reach_the_pipeline(tmp_path):
    model = parse("(float[N] x) => (float[N] y) { [keep] a = Identity(x) y = Neg(a) }")
    assert len(surgec.simplify(model, protect="keep").nodes) == 2
    assert len(surgec.simplify(model, stop_after="dead-code", options={"float": "exact"}).nodes) == 2
    assert surgec.simplify(model, input_shapes={"x": np.zeros(3).shape}).outputs[0].shape == (3,)
    result = surgec.compile(model, skip=["dead-code"], reports=tmp_path / "r.csv", dump_dir=tmp_path / "dumps")
    assert "dead-code" not in [run["name"] for run in result.report["passes"]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dumps", "r.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pipeline": "simplfy"}, "did you mean `simplify`"),
        ({"target": "tensorrt-12"}, "cannot read the target"),
        ({"dims": {"M": 1}}, "`M`"),
        ({"dims": {"N": -1}}, "no size"),
        ({"options": {"saturate.nope": 1}}, "no option `nope`"),
        ({"reports": "r.pdf"}, "must end in"),
        ({"pipeline": [len]}, "is no pass"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(surgec.Error, match=message):
        surgec.compile(parse(SPLIT), **arguments)


def test_bad_input_is_an_error(tmp_path):
    for source in [tmp_path / "missing.onnx", b"no model", b""]:
        with pytest.raises(surgec.Error):
            surgec.load(source)
    with pytest.raises(TypeError, match="GraphProto"):
        surgec.load(onnx.GraphProto())


def test_run_takes_and_gives_arrays_by_name():
    model, x = parse(SPLIT), np.random.default_rng(0).standard_normal((3, 2, 2)).astype(np.float32)
    np.testing.assert_allclose(model.run({"x": x})["y"], in_runtime(model, x=x)[0], rtol=1e-5)
    assert model.run({"x": [[[1, 0], [0, 1]]]})["y"].tolist() == [1]
    for inputs in [{"x": x.astype(np.float64)}, {"x": x[0]}, {"z": x}, {}]:
        with pytest.raises(surgec.Error):
            model.run(inputs)


def test_profile_check_and_partition(tmp_path):
    product = parse("(float[N,3] a, float[3,4] b) => (float[N,4] y) { y = MatMul(a, b) }")
    assert surgec.profile(product, dims={"N": 2}).report["profile"]["macs"] == 24
    assert surgec.check(product) == []
    assert [found["operator"] for found in surgec.check(parse(SPLIT), "tensorrt-10", dims={"N": 1})] == ["Det"]
    result = surgec.partition(parse(SPLIT), unsupported=["Det"], verify=True, output=tmp_path / "out.onnx")
    assert [operators(part) for part in result.parts] == [["Neg"], ["Det"], ["Relu"]]
    assert result.parts[1].to_bytes() == (tmp_path / "out.parts/subgraph_1.onnx").read_bytes()


def test_partition_across_devices():
    model = parse(
        "(float[N,2] x) => (float[N,2] y) <float[2,2] a = {1, 2, 3, 4}, float[2,2] b = {5, 6, 7, 8}>"
        "{ t = MatMul(x, a) y = MatMul(t, b) }"
    )
    for wish in ({"parts": 2}, {"max_bytes": 16}):
        assert [operators(part) for part in surgec.partition(model, **wish).parts] == [["MatMul"], ["MatMul"]]


@pytest.mark.parametrize("external", [False, True])
def test_saving_over_the_source_is_safe(tmp_path, external):
    model, path = surgec.Model(), tmp_path / "m.onnx"
    weight = np.arange(1024, dtype=np.float32)
    model.add_output(model.op.Add(model.add_constant(weight, "a"), model.add_constant(weight, "b")), "y")
    onnx.save(model.to_onnx(), path, save_as_external_data=external, location="m.onnx.data")
    shutil.copy(path, tmp_path / "backup.onnx")
    model = surgec.load(path)
    for factor in [2, 3]:
        model.value("a").array = weight * factor
        model.save(path)
        np.testing.assert_array_equal(surgec.load(path).run({})["y"], weight * (factor + 1))
    np.testing.assert_array_equal(surgec.load(tmp_path / "backup.onnx").run({})["y"], weight * 2)


@pytest.mark.parametrize("external", [False, True])
def test_weights_are_not_read_from_a_file_that_was_written_to(tmp_path, external):
    model, path = surgec.Model(), tmp_path / "m.onnx"
    model.add_output(model.op.Neg(np.arange(4096, dtype=np.float32)), "y")
    onnx.save(model.to_onnx(), path, save_as_external_data=external, location="m.onnx.data")
    weights = tmp_path / ("m.onnx.data" if external else "m.onnx")
    os.utime(weights, (0, 0))
    model = surgec.load(path)
    weights.write_bytes(weights.read_bytes()[::-1])
    for read in [lambda: model.save(tmp_path / "out.onnx"), lambda: model.run({}), lambda: model.constants[0].array]:
        with pytest.raises(surgec.Error, match="has changed since"):
            read()
    assert not (tmp_path / "out.onnx").exists()


def test_calibration_takes_any_iterable():
    model = parse("(float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 2, 3, -4}> { y = MatMul(x, w) }")
    rows = np.random.default_rng(0).standard_normal((20, 1, 2), np.float32)
    result = surgec.compile(model, "onnxruntime-int8", calibrate=({"x": row} for row in rows))
    report = result.report["quantization"]
    assert (report["calibration_samples"], report["held_back_samples"]) == (17, 3)
    assert np.allclose(in_runtime(result.model, x=rows[0])[0], in_runtime(model, x=rows[0])[0], atol=0.2)
    with pytest.raises(surgec.Error, match="needs samples"):
        surgec.compile(model, "onnxruntime-int8")


@pytest.mark.parametrize("case", ["plain", "unknown field", "no folder"])
def test_a_large_proto_gives_what_its_bytes_give(case, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing" if case == "no folder" else tmp_path))
    model = surgec.Model()
    product = model.op.MatMul(model.add_input("x", "float32", ["N", 1024]), np.eye(1024, dtype=np.float32))
    model.add_output(model.op.Add(model.op.Identity(product), model.add_constant(np.float32([3]), "bias")), "y")
    model.metadata["names"] = "cat"
    proto = model.to_onnx()
    (bias,) = (tensor for tensor in proto.graph.initializer if tensor.name == "bias")
    bias.CopyFrom(onnx.helper.make_tensor("bias", onnx.TensorProto.FLOAT, [1], [3]))
    if case == "unknown field":
        proto.MergeFromString(b"\xf8\x3f\x01")
    before = proto.SerializeToString()
    assert surgec.simplify(proto) == onnx.ModelProto.FromString(surgec.simplify(before))
    assert proto.SerializeToString() == before and not list(tmp_path.iterdir())
