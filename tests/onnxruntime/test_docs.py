"""The manual's commands and pipelines work.

Each `sh` block that calls surgec runs in a folder where the example model is `model.onnx`, and the rules of the
page on surgery are `my.rules`.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from oracle import BINARY, ROOT, surgec

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


def blocks(language, mark):
    found = (
        (f"{page.stem}-{index}", text)
        for page in PAGES
        for index, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        )
    )
    return [pytest.param(text, id=name) for name, text in found if re.search(mark, text, re.MULTILINE)]


@pytest.mark.parametrize("commands", blocks("sh", r"^(RUST_LOG=\S+ )?surgec "))
def test_commands(commands, tmp_path):
    (tmp_path / "empty.json").write_text('{"version": 1, "passes": []}')
    surgec("-p", "empty.json", ROOT / "examples/models/classifier.onnxtxt", "-o", "model.onnx", cwd=tmp_path)
    rules = re.search(r"^```onnx\n(.*?)^```", (ROOT / "docs/surgery.md").read_text(), re.DOTALL | re.MULTILINE)
    (tmp_path / "my.rules").write_text(rules[1])
    environment = os.environ | {"PATH": f"{Path(BINARY).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-exc", commands], cwd=tmp_path, env=environment, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("pipeline", blocks("json", r'\A\{[\s\S]*"version"[\s\S]*"passes"'))
def test_pipelines_are_accepted(pipeline, tmp_path):
    """A wrong pipeline ends with 2 before the model is read, so a missing model shows that it was accepted."""
    (tmp_path / "pipeline.json").write_text(json.dumps(json.loads(pipeline)))
    done = subprocess.run(
        [BINARY, "-p", "pipeline.json", "missing.onnx"], cwd=tmp_path, capture_output=True, check=False
    )
    assert (done.returncode, b"missing.onnx" in done.stderr) == (1, True), done.stderr.decode()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *GUIDES], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*[./]\w+)?(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"
