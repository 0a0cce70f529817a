"""A small run of `mutations.py`, which measures how many wrong edits the verifier finds."""

import os
import random
import subprocess

from mutations import measure_random_graphs
from oracle import ROOT


def test_planted_edits_are_caught(tmp_path):
    settings = {"RANDOM_GRAPHS_COUNT": "60", "RANDOM_GRAPHS_SEED": "5000", "RANDOM_GRAPHS_FOLDER": str(tmp_path)}
    command = ["cargo", "test", "--quiet", "--workspace", "--test", "random_graphs"]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    results = list(measure_random_graphs(tmp_path, random.Random(0)))
    missed = [result for result in results if not result.caught]
    assert len(results) >= 25
    assert len(missed) <= len(results) // 10, missed
    # Only an edit whose effect is near the tolerance, which is 1e-2 in a graph with FP16, may pass.
    assert [result for result in missed if result.excess > 100] == []
