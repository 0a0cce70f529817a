"""Generates greedily with several versions of one decoder, and compares their tokens and speeds.

    bench/run decoding smol/tokenizer.json smol/model.onnx smol/fast.onnx

The models have optimum's names for their inputs. They take turns at each token, on one thread. A speed comes from the
median processor time of a token. The exit code is 1 if the tokens differ.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort
from tokenizers import Tokenizer

FILLER = "The river ran past the mill, under the old stone bridge, and on toward the sea, where the boats waited. "
OPENING = "The three most important things to know about compilers are"


class Generator:
    """A decoder and its cache. One that has no cache reads all tokens again at each step."""

    def __init__(self, path: Path, prompt: list[int]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        self.path = path
        self.session = ort.InferenceSession(str(path), options)
        self.inputs = self.session.get_inputs()
        past = [value for value in self.inputs if value.name.startswith("past")]
        self.cache = {value.name: empty_cache(value) for value in past}
        self.cached = 0
        self.tokens = list(prompt)
        self.seconds: list[float] = []

    def step(self) -> None:
        total = len(self.tokens)
        known = self.cache | {
            "input_ids": np.array([self.tokens[self.cached :]], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(self.cached, total, dtype=np.int64)[None],
        }
        start = time.process_time()
        logits, *present = self.session.run(None, {value.name: known[value.name] for value in self.inputs})
        self.seconds.append(time.process_time() - start)
        if self.cache:
            self.cache = dict(zip(self.cache, present, strict=True))
            self.cached = total
        self.tokens.append(int(logits[0, -1].argmax()))


def empty_cache(value: ort.NodeArg) -> np.ndarray:
    _, heads, _, size = value.shape
    return np.zeros((1, heads, 0, size), np.float16 if value.type == "tensor(float16)" else np.float32)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--text", default=OPENING, help="what the models continue")
    parser.add_argument("--prompt", type=int, default=0, help="fill the prompt up to this many tokens, before the text")
    parser.add_argument("--tokens", type=int, default=32, help="tokens to generate, at least 2")
    arguments = parser.parse_args()
    if arguments.tokens < 2 or not arguments.text:
        parser.error("a speed needs a text and at least 2 tokens")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    tokenizer = Tokenizer.from_file(str(arguments.tokenizer)).compile()
    text = list(tokenizer.encode(arguments.text).ids)
    missing = max(arguments.prompt - len(text), 0)
    prompt = list(tokenizer.encode(FILLER * missing).ids)[:missing] + text
    generators = [Generator(path, prompt) for path in arguments.models]
    for _ in range(arguments.tokens):
        for generator in generators:
            generator.step()

    print(repr(tokenizer.decode(generators[0].tokens[missing:])))
    for generator in generators:
        first, *later = generator.seconds
        speeds = f"prompt {len(prompt) / first:.0f}, decoding {1 / statistics.median(later):.1f}"
        print(f"{generator.path}: {speeds} tokens/s")
    are_same = all(generator.tokens == generators[0].tokens for generator in generators)
    print(f"The {arguments.tokens} tokens are the same." if are_same else "The tokens differ.")
    sys.exit(not are_same)


if __name__ == "__main__":
    main()
