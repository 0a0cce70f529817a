"""Each file test's input and expected output give the same results in ONNX Runtime.

`# tolerance: 0.01` loosens the comparison, and `# sizes: N=3 T=5` fixes dims.
`# runtime: none, because ...` says why there can be none; ONNX's own
parser must still read both files.
"""

import re

import onnx.parser
import pytest
from oracle import ROOT, assert_same_results

FOLDER = ROOT / "tests" / "filetests"


@pytest.mark.parametrize("name", sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.expected")))
def test_same_results(name):
    text = (FOLDER / name).with_suffix(".onnxtxt").read_text(encoding="utf-8")
    before, after = onnx.parser.parse_model(text), onnx.parser.parse_model((FOLDER / name).read_text(encoding="utf-8"))
    header = dict(re.findall(r"^# (\w+): (.*)$", text, re.MULTILINE))
    if "runtime" in header:
        assert header["runtime"].startswith("none, because ")
    else:
        sizes = {dim: int(size) for dim, size in re.findall(r"(\w+)=(\d+)", header.get("sizes", ""))}
        assert_same_results(before, after, float(header.get("tolerance", 1e-4)), sizes)
