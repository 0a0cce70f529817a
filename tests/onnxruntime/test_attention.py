"""Seeded random spellings of attention give the same results in ONNX Runtime once they are fused.

The inputs include one query, an empty cache, and rows that are masked throughout. ATTENTION_SEEDS sets how many run.
"""

import os
import random

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from oracle import assert_close, session, surgec

SEEDS = int(os.environ.get("ATTENTION_SEEDS", "40"))
HEADS = 4
SIZE = 8
FILLS = ["-inf", "-3.4028235e38", "-1e9", "-10000", "-50"]
COMMANDS = [["-p", "modernize"], ["-p", "onnxruntime", "--skip", "raise-opset"]]
RUNS = [
    {"B": 2, "S": 3, "P": 2},
    {"B": 1, "S": 1, "P": 4},
    {"B": 3, "S": 4, "P": 0},
    {"B": 2, "S": 1, "P": 0},
    {"B": 2, "S": 5, "P": 1},
]


class Block:
    """Writes one model. `T` keys are `P` old ones and `S` new ones, or all come from elsewhere."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.inputs, self.outputs, self.constants, self.nodes = [], [], [], []
        self.source = self.pick("self", "cache", "cross")
        self.keys = "S" if self.source == "self" else "T"
        self.key_heads = self.pick(HEADS, HEADS, 2, 1)
        self.scaled = self.pick("queries", "keys", "both", "scores", "masked scores", "nothing")
        self.angles = None
        # A number that takes the place of scores may rightly keep a block from being fused.
        self.replaces_scores = False
        self.rotation = self.pick(None, None, "halves", "neighbours") if self.source != "cross" else None
        self.rotated = self.pick(SIZE, SIZE // 2)

    def pick(self, *choices):
        return self.random.choice(choices)

    def input(self, declared):
        self.inputs.append(declared)
        return declared.split()[-1]

    def constant(self, kind, *numbers):
        name = f"c{len(self.constants)}"
        self.constants.append(f"{kind} {name} = {{{', '.join(map(str, numbers))}}}")
        return name

    def number(self, number):
        return self.constant("float", number)

    def ints(self, *numbers):
        return self.constant(f"int64[{len(numbers)}]", *numbers)

    def op(self, kind, *inputs):
        name = f"v{len(self.nodes)}"
        self.nodes.append(f"{name} = {kind}({', '.join(inputs)})")
        return name

    def features(self, x, start, end, step=1):
        return self.op("Slice", x, self.ints(start), self.ints(end), self.ints(-1), self.ints(step))

    def rotate(self, x):
        width, half = self.rotated, self.rotated // 2
        if not self.angles:
            angles = self.op("Unsqueeze", self.input(f"float[{self.pick('B', 1)},S,{half}] angles"), self.ints(1))
            if self.rotation == "halves":
                self.angles = self.op("Concat<axis = -1>", angles, angles)
            else:
                self.angles = self.op("Gather<axis = -1>", angles, self.ints(*(at // 2 for at in range(width))))
        turning = self.features(x, 0, width)
        if self.rotation == "halves":
            second = self.op("Neg", self.features(turning, half, width))
            turned = self.op("Concat<axis = -1>", second, self.features(turning, 0, half))
        else:
            pair = [self.op("Neg", self.features(turning, 1, width, 2)), self.features(turning, 0, width, 2)]
            stacked = self.op("Concat<axis = -1>", *(self.op("Unsqueeze", own, self.ints(-1)) for own in pair))
            turned = self.op("Reshape", stacked, self.ints(0, 0, 0, width))
        straight = self.op("Mul", turning, self.op("Cos", self.angles))
        result = self.op(self.pick("Add", "Add", "Sub"), straight, self.op("Mul", turned, self.op("Sin", self.angles)))
        return result if width == SIZE else self.op("Concat<axis = -1>", result, self.features(x, width, SIZE))

    def operand(self, name, heads, length):
        cut = self.op("Reshape", self.input(f"float[B,{length},{heads * SIZE}] {name}"), self.ints(0, 0, heads, SIZE))
        x = self.op("Transpose<perm = [0, 2, 1, 3]>", cut)
        return self.rotate(x) if self.rotation and name != "values" else x

    def shared_operand(self, name):
        x = self.operand(name, self.key_heads, "T" if self.source == "cross" else "S")
        if self.source == "cache":
            x = self.op("Concat<axis = 2>", self.input(f"float[B,{self.key_heads},P,{SIZE}] past_{name}"), x)
            self.outputs.append(f"float[B,{self.key_heads},?,{SIZE}] {x}")
        copies = HEADS // self.key_heads
        spelling = self.pick("Gather", "Tile", "Expand")
        if copies == 1 or (self.key_heads == 1 and self.pick(False, True)):
            return x
        if spelling == "Gather":
            return self.op("Gather<axis = 1>", x, self.ints(*(head // copies for head in range(HEADS))))
        if spelling == "Tile":
            return self.op("Tile", x, self.ints(1, copies, 1, 1))
        wide = self.op("Expand", self.op("Unsqueeze", x, self.ints(2)), self.ints(1, 1, copies, 1, 1))
        return self.op("Reshape", wide, self.ints(0, HEADS, -1, SIZE))

    def triangle(self, queries, keys):
        """Which keys a query sees by its position: the causal ones, or nearly those."""
        zero, one = self.constant("int64", 0), self.constant("int64", 1)
        rows, columns = (self.op("Gather", self.op("Shape", x), self.constant("int64", 2)) for x in (queries, keys))
        first = self.pick(zero, *[self.op("Sub", columns, rows)] * 3)
        row = self.op("Unsqueeze", self.op("Range", first, self.op("Add", first, rows), one), self.ints(1))
        column = self.op("Range", zero, columns, one)
        seen = self.op(self.pick("LessOrEqual", "LessOrEqual", "LessOrEqual", "Less", "GreaterOrEqual"), column, row)
        if self.pick(False, False, False, True):
            seen = self.op("And", seen, self.op("Less", self.op("Sub", row, column), self.constant("int64", 2)))
        return seen

    def mask(self, scores, kind, queries, keys):
        shape = self.pick("B,1,1,{}", "B,1,S,{}", "S,{}", "{}", f"{HEADS},S,{{}}", "B,1,S,1").format(self.keys)
        if kind == "bias":
            return self.op(self.pick("Add", "Sub"), scores, self.input(f"float[{shape}] bias"))
        if kind == "floor":
            self.replaces_scores = True
            return self.op("Max", scores, self.number(self.pick(*FILLS[1:4])))
        seen = self.triangle(queries, keys) if kind == "triangle" else self.input(f"bool[{shape}] padding")
        fill = self.pick(*FILLS)
        spelling = self.pick("keep", "fill", "add", "product")
        self.replaces_scores |= spelling in ("keep", "fill")
        if spelling == "keep":
            return self.op("Where", seen, scores, self.number(fill))
        if spelling == "fill":
            return self.op("Where", self.op("Not", seen), self.number(fill), scores)
        if spelling == "add" or fill == "-inf":
            return self.op("Add", self.op("Where", seen, self.number(0), self.number(fill)), scores)
        hidden = self.op("Sub", self.number(1), self.op("Cast<to = 1>", seen))
        return self.op("Add", scores, self.op("Mul", hidden, self.number(fill)))

    def scale(self, x, *places):
        return self.op("Mul", x, self.number(self.pick(0.25, 0.5, 2**-11))) if self.scaled in places else x

    def model(self):
        queries = self.operand("queries", HEADS, "S")
        keys, values = self.shared_operand("keys"), self.shared_operand("values")
        factors = self.scale(queries, "queries", "both"), self.scale(keys, "keys", "both")
        equation = self.pick(None, None, "bhqd,bhkd->bhqk", "...qd,...kd->...qk")
        if equation:
            scores = self.op(f'Einsum<equation = "{equation}">', *factors)
        else:
            scores = self.op("MatMul", factors[0], self.op("Transpose<perm = [0, 1, 3, 2]>", factors[1]))
        scores = self.scale(scores, "scores")
        if self.pick(False, False, False, True):
            scores = self.op("Mul", self.op("Tanh", self.op("Div", scores, self.number(2))), self.number(2))
        for kind in self.random.sample(["triangle", "padding", "bias"], self.pick(0, 1, 1, 1, 2, 2, 3)):
            scores = self.mask(scores, kind, queries, keys)
            if self.pick(*[False] * 7, True):
                scores = self.mask(scores, "floor", queries, keys)
        weights = self.op("Softmax<axis = -1>", self.scale(scores, "masked scores"))
        if self.pick(False, True):
            weights = self.op("Where", self.op("IsNaN", weights), self.number(0), weights)
        back = self.op("Transpose<perm = [0, 2, 1, 3]>", self.op("MatMul", weights, values))
        outputs = [f"float[B,S,{HEADS * SIZE}] {self.op('Reshape', back, self.ints(0, 0, -1))}", *self.outputs]
        nodes = "\n".join(self.nodes)
        return (
            '<ir_version: 8, opset_import: ["": 17]>\n'
            f"main ({', '.join(self.inputs)}) => ({', '.join(outputs)})\n<{', '.join(self.constants)}> {{\n{nodes}\n}}"
        )


def feed_of(model, sizes, rng):
    sizes = sizes | {"T": sizes["P"] + sizes["S"]}
    feed = {}
    for value in model.graph.input:
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in value.type.tensor_type.shape.dim]
        numbers = rng.standard_normal(shape, np.float32)
        feed[value.name] = numbers > rng.choice([-1, 0.5]) if value.name == "padding" else numbers
    return feed


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_block_keeps_its_results(seed, tmp_path):
    block = Block(seed)
    text = block.model()
    (tmp_path / "in.onnxtxt").write_text(text)
    before = onnx.parser.parse_model(text)
    reference = session(before)
    # Scores beside -10000 keep only three digits.
    tolerance = 4e-3 if "-10000" in text else 1e-4
    for command in COMMANDS:
        surgec(*command, "in.onnxtxt", "-o", "out.onnx", cwd=tmp_path)
        after = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(after, full_check=True)
        if "modernize" in command and not block.replaces_scores:
            assert "Attention" in [node.op_type for node in after.graph.node]
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        optimizing = ort.InferenceSession(after.SerializeToString(), options)
        rng = np.random.default_rng(seed)
        for candidate in (session(after), optimizing):
            for sizes in RUNS:
                feed = feed_of(before, sizes, rng)
                for wanted, got in zip(reference.run(None, feed), candidate.run(None, feed), strict=True):
                    assert_close(wanted, got, tolerance, f"{' '.join(command)} at {sizes}")
