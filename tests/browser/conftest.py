"""Opens HTML reports in headless Chromium, which must be on the PATH or named by CHROMIUM."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import chromium
import onnx
import pytest

SURGEC = os.environ.get("SURGEC", Path(__file__).parents[2] / "target" / "debug" / "surgec")


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    if not chromium.PROGRAM:
        pytest.skip("Chromium is not installed")
    browser = chromium.Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


@pytest.fixture
def page(browser):
    """The browser. What it shows at the end of a test must be free of errors and of broken figures."""
    browser.faults.clear()
    yield browser
    shown = browser.run("[...document.querySelectorAll('header, main, aside')].map((it) => it.innerHTML).join()")
    assert browser.faults == []
    assert not re.search(r".{0,80}(NaN|undefined|Infinity|\[object).{0,40}", shown)


@pytest.fixture
def report_of(tmp_path):
    """Runs surgec on a model, or on a graph in ONNX's text, and gives the JSON report. The page is `r.html`."""

    def run(model, arguments="-p profile", opset=18):
        if isinstance(model, str):
            model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]> main {model}')
        onnx.save(model, tmp_path / "m.onnx")
        command = [
            Path(SURGEC).resolve(),
            *shlex.split(arguments),
            "m.onnx",
            "--report",
            "r.html",
            "--report",
            "r.json",
        ]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (tmp_path / "r.json").exists(), done.stderr
        return json.loads((tmp_path / "r.json").read_text())

    return run


@pytest.fixture
def show(page, report_of, tmp_path):
    """Like `report_of`, and opens the page."""

    def run(*arguments, **options):
        report = report_of(*arguments, **options)
        page.open(tmp_path / "r.html")
        return report

    return run
