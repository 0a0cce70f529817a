"""Generates greedily with several versions of one decoder, and compares their tokens and speeds.

    optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smol
    surgec -p onnxruntime smol/model.onnx -o smol/fast.onnx
    python bench/decoding.py smol/tokenizer.json smol/model.onnx smol/fast.onnx

The models take turns at each token, on one thread. A speed comes from the median processor time of a token.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

TEXT = "The river ran past the mill, under the old stone bridge, and on toward the sea, where the boats waited. "


class Generator:
    """A decoder with optimum's names for its inputs, and its cache."""

    def __init__(self, path: Path) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.path = path
        self.session = ort.InferenceSession(str(path), options)
        past = [value for value in self.session.get_inputs() if value.name.startswith("past")]
        self.cache = {value.name: np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32) for value in past}
        self.length = 0
        self.tokens: list[int] = []
        self.seconds: list[float] = []

    def step(self, tokens: list[int]) -> None:
        total = self.length + len(tokens)
        feed = {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(self.length, total)[None],
        }
        start = time.process_time()
        logits, *present = self.session.run(None, feed | self.cache)
        self.seconds.append(time.process_time() - start)
        self.cache = dict(zip(self.cache, present, strict=True))
        self.length = total
        self.tokens.append(int(logits[0, -1].argmax()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--prompt", type=int, default=1024, help="tokens in the prompt")
    parser.add_argument("--tokens", type=int, default=32, help="tokens to generate after the first")
    arguments = parser.parse_args()
    prompt = Tokenizer.from_file(str(arguments.tokenizer)).encode(TEXT * arguments.prompt).ids[: arguments.prompt]
    generators = [Generator(path) for path in arguments.models]
    for _ in range(arguments.tokens + 1):
        for generator in generators:
            generator.step(generator.tokens[-1:] or prompt)
    for generator in generators:
        first, *later = generator.seconds
        print(
            f"{generator.path}: prompt {len(prompt) / first:.0f}, decoding {1 / statistics.median(later):.1f} tokens/s"
        )
    are_same = all(generator.tokens == generators[0].tokens for generator in generators)
    print("The tokens are the same." if are_same else "The tokens differ.")
    sys.exit(not are_same)


if __name__ == "__main__":
    main()
