"""Parts are valid models, and the manual's loop runs them in ONNX Runtime with the whole model's results."""

import re

import onnx
import pytest
from oracle import ROOT, assert_close, passes_checker, random_feed, session, surgec

EDGES = """<ir_version: 8, opset_import: ["": 18, "local": 1]>
main (float[N,1,2,2] x, bool c) => (float[N,1,2,2] x, float[2] k, float[N,1,2,2] a, float[N,1,?,?] y)
<float[2] k = {1, 2}, int64[4] twice = {1, 1, 2, 2}> {
  a = local.Squash(x)
  b = If(c) <
    then_branch = t () => (float[N,1,2,2] p) { p = Erf(a) },
    else_branch = e () => (float[N,1,2,2] q) { q = Mul(a, k) }>
  s = SequenceConstruct(a, b)
  both = ConcatFromSequence<axis = 2>(s)
  shape = Shape(both)
  sizes = Mul(shape, twice)
  y = Resize(both, , , sizes)
}
<domain: "local", opset_import: ["": 18]> Squash (v) => (w) { w = Sigmoid(v) }"""


def example(page, language):
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)[1]


@pytest.mark.parametrize("blacklist", ["Erf", "Sigmoid", "Resize", "SequenceConstruct", "Mul,Shape"])
def test_parts_run_like_the_whole(blacklist, tmp_path):
    model, manual = onnx.parser.parse_model(EDGES), {}
    onnx.save(model, tmp_path / "m.onnx")
    surgec("-p", "partition", "m.onnx", "--set", f"partition.unsupported={blacklist}", cwd=tmp_path)
    parts = [onnx.load(path) for path in (tmp_path / "m.opt.parts").glob("*.onnx")]
    assert len(parts) > 1
    assert all(passes_checker(part) for part in parts)
    exec(example("partitioning.md", "python"), manual)  # noqa: S102
    for seed in range(4):
        feed = random_feed(model, seed)
        results = manual["run_parts"](tmp_path / "m.opt.parts", feed)
        for output, wanted in zip(model.graph.output, session(model).run(None, feed), strict=True):
            assert_close(wanted, results[output.name], 1e-6, output.name)


def test_the_manuals_config_and_target_are_read(tmp_path):
    onnx.save(onnx.parser.parse_model(EDGES), tmp_path / "resnet50.onnx")
    (tmp_path / "resnet50.toml").write_text(example("partitioning.md", "toml"))
    (tmp_path / "my-npu.json").write_text(example("targets.md", "json"))
    assert "Wrote resnet50.parts" in surgec("partition", "resnet50.toml", cwd=tmp_path)
    assert "has no SequenceConstruct" in surgec(
        "-p", "partition", "resnet50.onnx", "--target", "my-npu.json", cwd=tmp_path
    )
