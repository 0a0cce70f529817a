"""One peer at its defaults, as a process of its own: `peers.py NAME INPUT OUTPUT`. Each imports only what it needs."""

import sys
import timeit


def onnxsim(model: str, output: str) -> None:
    import onnx
    import onnxsim

    simplified, _ = onnxsim.simplify(model)
    onnx.save(simplified, output)


def onnxslim(model: str, output: str) -> None:
    import onnxslim

    onnxslim.slim(model, output)


def onnxruntime(model: str, output: str) -> None:
    """Higher levels of optimization write operators that only ONNX Runtime knows."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = output
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    onnxruntime.InferenceSession(model, options)


def infer(model: str, inputs: str) -> None:
    """Prints the seconds of the fastest of a few inferences in ONNX Runtime, on one thread."""
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, feed = onnxruntime.InferenceSession(model, options), dict(np.load(inputs))
    print(min(timeit.repeat(lambda: session.run(None, feed), repeat=5, number=1)))


if __name__ == "__main__":
    name, *paths = sys.argv[1:]
    {job.__name__: job for job in (onnxsim, onnxslim, onnxruntime, infer)}[name](*paths)
