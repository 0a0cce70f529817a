"""The guides that need only the example model print what they show."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT

SAVED_FILE = r"as `([\w.]+)`:\n\n```\w+\n(.*?)^```"
# An error's last digits may differ between processors.
FIGURE = r"\d+\.\d+(e-?\d+)?"


def plain(line):
    return " ".join(re.sub(FIGURE, "N", line).split())


@pytest.mark.parametrize("guide", ["what-broke", "first-pass"])
def test_guide(guide, tmp_path):
    page = (ROOT / f"docs/guides/{guide}.md").read_text()
    for name, text in re.findall(SAVED_FILE, page, re.DOTALL | re.MULTILINE):
        (tmp_path / name).write_text(text)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "surgec").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m surgec "$@"\n')
    (tmp_path / "surgec").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    sessions = "".join(re.findall(r"^```console\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    steps = re.split(r"^\$ ", sessions, flags=re.MULTILINE)[1:]
    assert steps
    for command, *shown in map(str.splitlines, steps):
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )
        printed = [plain(line) for line in (done.stdout + done.stderr).splitlines()]
        assert [line for line in shown if line != "..." and plain(line) not in printed] == [], done
