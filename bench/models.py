"""Where the measured models come from. Generated ones are kept under target/bench."""

import shutil
from collections.abc import Callable
from pathlib import Path

import networks
import onnx
from huggingface_hub import hf_hub_download

KEPT = Path(__file__).resolve().parent.parent / "target" / "bench"
PUBLISHED = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm-int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
GENERATED = {"resnet50": networks.resnet50, "bert-base": networks.bert_base}


def generated(name: str, write: Callable[[Path], None]) -> Path:
    folder, unfinished = KEPT / name, KEPT / f"{name}.unfinished"
    if not folder.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        write(unfinished / "model.onnx")
        unfinished.rename(folder)
    return folder / "model.onnx"


def find(name: str) -> Path:
    """A published or generated model by its name, or else a file."""
    if name in PUBLISHED:
        return Path(hf_hub_download(*PUBLISHED[name]))
    if name in GENERATED:
        return generated(name, GENERATED[name])
    if not Path(name).is_file():
        raise SystemExit(f"{name} is no file, and none of {', '.join([*PUBLISHED, *GENERATED])}")
    return Path(name)


def files(model: Path) -> list[Path]:
    """The model and the files of its weights."""
    weights = onnx.load(model, load_external_data=False).graph.initializer
    locations = {entry.value for weight in weights for entry in weight.external_data if entry.key == "location"}
    return [model, *(model.parent / location for location in sorted(locations))]


def count_nodes(model: Path) -> int:
    """Nodes of bodies count. Constants do not, since some tools write them as nodes and some as initializers."""
    count, graphs = 0, [onnx.load(model, load_external_data=False).graph]
    while graphs:
        for node in graphs.pop().node:
            count += node.op_type != "Constant"
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return count
