"""Times whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TIMED_OUT = 124
Command = Sequence[str | Path]


@dataclass
class Usage:
    wall: float
    user: float
    megabytes: float
    failure: str | None

    def __str__(self) -> str:
        return self.failure or f"{self.wall:.3f} s, {self.megabytes:.0f} MB"


def surgec(*arguments: str | Path) -> Command:
    return [os.environ["SURGEC"], *arguments]


def peer(*arguments: str | Path) -> Command:
    return [sys.executable, Path(__file__).with_name("peers.py"), *arguments]


def measure(command: Command, timeout: int) -> Usage:
    """A child of this process would start with our peak memory as its own, so GNU time stands between."""
    with tempfile.NamedTemporaryFile("r") as log:
        wrapped: Command = [
            "/usr/bin/time",
            "--format=%U %M",
            f"--output={log.name}",
            "timeout",
            str(timeout),
            *command,
        ]
        started = time.perf_counter()
        done = subprocess.run(wrapped, capture_output=True, text=True, errors="replace", check=False)
        wall = time.perf_counter() - started
        user, kibibytes = map(float, log.read().splitlines()[-1].split())
    complaint = f"exit {done.returncode}: " + "".join(done.stderr.strip().splitlines()[-1:])[:120]
    failure = {0: None, TIMED_OUT: f"over {timeout} s"}.get(done.returncode, complaint)
    return Usage(wall, user, kibibytes / 1024, failure)
