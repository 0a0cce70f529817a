"""Looks for false accepts: models that surgec says TensorRT for RTX accepts, and that it refuses or misreads.

Each model goes through `tensorrt` and `tensorrt-fp16`. Each printed command must build an engine, and the network that
the parser makes of a whole model must give the model's results. TensorRT's answers are kept by the hash of what it was
given, so a second run builds only what has changed. A failing model stays in the folder `wrong`.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import gates
import onnx
from models import Model
from sources import ROOT, SOURCES

PIPELINES = ["tensorrt", "tensorrt-fp16"]
SECONDS_PER_BUILD = 60
# From the best to the worst. A model's outcome is the worst of its commands'.
OUTCOMES = ["right", "built", "refused", "wrong"]
SURGEC = os.environ.get("SURGEC", str(ROOT / "target/release/surgec"))


def judge_in_time(command: str, model: Model | None) -> tuple[str, str]:
    signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_BUILD)
    sys.setrecursionlimit(20_000)
    return gates.judge(command, model)


class TensorRT:
    """One process for all builds, which is replaced if it crashes or hangs, and a store of its answers."""

    def __init__(self, home: Path) -> None:
        self.pool = ProcessPoolExecutor(1)
        self.store = sqlite3.connect(home / f"{version('tensorrt-rtx-cu13-bindings')}.sqlite", isolation_level=None)
        self.store.execute("pragma synchronous = off")
        self.store.execute("create table if not exists answers (key text primary key, outcome text, reason text)")

    def judge(self, command: str, model: Model | None) -> tuple[str, str]:
        given = gates.options(command)
        digest = hashlib.sha256(Path(given.onnx).read_bytes())
        digest.update(repr((given.minShapes, given.optShapes, given.maxShapes)).encode())
        for sample in model.samples if model else []:
            digest.update(b"".join(array.tobytes() for array in (*sample.feed.values(), *sample.wanted)))
        key = digest.hexdigest()
        answer = self.store.execute("select outcome, reason from answers where key = ?", (key,)).fetchone()
        if answer is None:
            try:
                answer = self.pool.submit(judge_in_time, command, model).result()
            except BrokenProcessPool:
                answer, self.pool = ("wrong", "TensorRT crashed or hung"), ProcessPoolExecutor(1)
            self.store.execute("insert or replace into answers values (?, ?, ?)", (key, *answer))
        return answer[0], answer[1]


def try_pipeline(model: Model, pipeline: str, target: str, folder: Path, tensorrt: TensorRT) -> tuple[str, str]:
    source, result, report = folder / "in.onnx", folder / f"{pipeline}.onnx", folder / f"{pipeline}.json"
    command = [SURGEC, str(source), "-p", pipeline, "--target", target, "-o", str(result), "--report", str(report)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        return "wrong", f"surgec fails: {done.stderr}"
    verdict = json.loads(report.read_text())["verdict"]
    if verdict["accepted"] == "whole":
        return tensorrt.judge(verdict["commands"][0], replace(model, lossy=pipeline == "tensorrt-fp16"))
    answers = [tensorrt.judge(command, None) for command in verdict["commands"]]
    reason = "; ".join(f"{each['operator']}: {each['reason']}" for each in verdict["refusals"][:1])
    return next((answer for answer in answers if answer[0] == "wrong"), ("refused", reason))


def sweep(given: argparse.Namespace) -> int:
    given.home.mkdir(exist_ok=True)
    tensorrt, tally = TensorRT(given.home), Counter[str]()
    for model in SOURCES[given.source](range(given.seed, given.seed + given.count), given.home, given.only):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            onnx.save(model.proto, folder / "in.onnx")
            answers = {each: try_pipeline(model, each, given.target, folder, tensorrt) for each in given.pipelines}
            pipeline = max(answers, key=lambda each: OUTCOMES.index(answers[each][0]))
            outcome, reason = answers[pipeline]
            tally[outcome] += 1
            if outcome == "wrong":
                shutil.copytree(folder, given.home / "wrong" / model.name, dirs_exist_ok=True)
            if outcome == "wrong" or (given.verbose and outcome != "right"):
                print(f"{outcome} {model.name}, {pipeline}: {' '.join(reason.split())[:300]}", flush=True)
    tensorrt.pool.shutdown()
    counts = ", ".join(f"{tally[outcome]} {outcome}" for outcome in OUTCOMES)
    print(f"{given.source}: {counts}, of {tally.total()}")
    return int(tally["wrong"] > 0 or not tally)


def still_fails(given: argparse.Namespace) -> int:
    """Prints TensorRT's answer for one model. `surgec reduce` can match it."""
    given.home.mkdir(exist_ok=True)
    model = Model(given.file.stem, onnx.load(given.file), [])
    with tempfile.TemporaryDirectory() as name:
        shutil.copy(given.file, Path(name) / "in.onnx")
        outcome, reason = try_pipeline(model, given.pipelines[0], given.target, Path(name), TensorRT(given.home))
    print(outcome, shlex.quote(reason))
    return int(outcome == "wrong")


def main() -> int:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("source", choices=[*SOURCES, "file"])
    options.add_argument("only", nargs="*", help="operators, seeds of graphs, parts of tests' names, or the file")
    options.add_argument("--seed", type=int, default=0, help="the first seed")
    options.add_argument("--count", type=int, default=10, help="how many seeds")
    options.add_argument("--pipelines", nargs="+", default=PIPELINES, choices=PIPELINES)
    options.add_argument("--target", default="tensorrt-rtx", help="a target file to try in place of the built-in one")
    options.add_argument("--home", type=Path, default=Path(tempfile.gettempdir()) / "surgec-sweep")
    options.add_argument("--verbose", action="store_true", help="also list what is refused, or built but not compared")
    given = options.parse_args()
    if given.source != "file":
        return sweep(given)
    (given.file,) = map(Path, given.only)
    return still_fails(given)


if __name__ == "__main__":
    sys.exit(main())
