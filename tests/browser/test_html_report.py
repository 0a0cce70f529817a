"""Opens HTML reports in headless Chromium, which must be on the PATH or named by CHROMIUM."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

SURGEC = os.environ.get("SURGEC", Path(__file__).parents[2] / "target" / "debug" / "surgec")
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --dump-dom"
HOSTILE = ["</script><script>window.ran = 1</script>", '<img src=x onerror="window.ran = 1">', "<!--<script>"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

WATCH = "<script>window.errors = []; addEventListener('error', (event) => errors.push(event.message));</script>"
PROBE = """<script>{
  const all = (selector) => [...document.querySelectorAll(selector)];
  const names = () => all("#nodes tbody td:nth-child(2)").map((cell) => cell.textContent);
  const seen = { errors, sections: all("section").map((it) => it.id), elements: all("*").length };
  const heading = all("#nodes th").find((it) => it.textContent === "#");
  heading?.click();
  seen.last = names();
  heading?.click();
  seen.first = names();
  for (const search of all("#nodes input")) {
    search.value = "N9998";
    search.dispatchEvent(new Event("input"));
    seen.found = names();
  }
  seen.tips = all("svg.plot").map((plot) => {
    const { left, top, width, height } = plot.getBoundingClientRect();
    const at = (type, x) => plot.dispatchEvent(new PointerEvent(type, { clientX: left + x * width, clientY: top + 0.7 * height }));
    at("pointerdown", 0.3), at("pointerup", 0.4), at("pointermove", 0.5);
    return document.getElementById("tip").textContent;
  });
  seen.ran = window.ran ?? null;
  seen.broken = /NaN|undefined|Infinity|\\[object/.exec(document.querySelector("main").innerHTML)?.[0] ?? null;
  document.body.replaceChildren(html("pre", {}, JSON.stringify(seen)));
}</script>"""


def look(folder, names, shape, pipeline="profile", op="Sigmoid"):
    """What the browser shows for a chain of nodes with these names."""
    nodes = [helper.make_node(op, [f"t{at}"], [f"t{at + 1}"], name) for at, name in enumerate(names)]
    ends = [[helper.make_tensor_value_info(f"t{at}", TensorProto.FLOAT, shape)] for at in (0, len(names))]
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "m.onnx")
    page = folder / "r.html"
    subprocess.run([SURGEC, "-p", pipeline, folder / "m.onnx", "--report", page], check=True, capture_output=True)
    text = page.read_text(encoding="utf-8").replace("<body>", "<body>" + WATCH, 1)
    page.write_text(text.replace("</body>", PROBE + "</body>"), encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={folder / 'browser'}", page.as_uri()]
    dom = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom).group(1)))
    assert (seen["errors"], seen["ran"], seen["broken"]) == ([], None, None)
    return seen


def test_ten_thousand_nodes_sort_filter_and_zoom_in_a_small_page(tmp_path):
    seen = look(tmp_path, HOSTILE + [f"n{at}" for at in range(3, 10_000)], [4, 8])
    assert {"memory-over-time", "arena", "roofline", "groups", "nodes", "passes", "operators"} <= set(seen["sections"])
    assert (seen["first"][:3], seen["last"][0], seen["found"]) == (HOSTILE, "n9999", ["n9998"])
    assert re.fullmatch(r"n2\d\d\d\n256 bytes in use", seen["tips"][0])
    assert seen["elements"] < 2000


@pytest.mark.parametrize(("names", "shape", "op"), [(["a"], ["n", None], "Relu"), ("ab", [2], "Odd"), ([], [0], "Neg")])
def test_formulas_unknown_sizes_and_empty_graphs_are_drawn(tmp_path, names, shape, op):
    assert look(tmp_path, names, shape, op=op)["first"] == list(names)


def test_a_pipeline_that_only_rewrites_has_a_page(tmp_path):
    seen = look(tmp_path, ["a", "b"], [2], "simplify", "Identity")
    assert seen["sections"] == ["overview", "passes", "operators"]
