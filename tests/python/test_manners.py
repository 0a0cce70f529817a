"""Threads, Ctrl-C, logs, imports and stubs."""

import logging
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import surgec
from support import CLASSIFIER, parse, python

ENDLESS = """
import surgec, sys, threading, time
model = surgec.parse('''<ir_version: 8, opset_import: ["": 18]> main (int64 n, float x) => (float y) { y = Loop(n, "", x) <
    body = again (int64 i, bool go, float a) => (bool more, float b) { more = Identity(go) b = Neg(a) }> }''')
def announce():
    time.sleep(0.3)
    print("running", flush=True)
threading.Thread(target=announce).start()
try:
    eval(sys.argv[1], globals(), {"endless": {"n": 2**62, "x": 1.0}})
except KeyboardInterrupt:
    print("stopped", model.run({"n": 1, "x": 1.0})["y"])
"""


@pytest.mark.parametrize("call", ["model.run(endless)", "surgec.compile(model, verify=True, samples=[endless] * 3)"])
def test_a_long_call_lets_threads_run_and_stops_on_ctrl_c(call):
    script = f"import signal, numpy; signal.signal(signal.SIGINT, signal.default_int_handler){ENDLESS}"
    with subprocess.Popen([sys.executable, "-c", script, call], stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped -1.0\n"
        finally:
            child.kill()


def test_threads_share_a_model_and_hand_over_results():
    model = surgec.load(CLASSIFIER)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(surgec.compile, [model] * 4))
    assert len({result.model.to_bytes() for result in results}) == 1 and results[0].report["passes"]


def test_a_forked_process_runs_models_too():
    script = f"""
import multiprocessing, numpy, surgec
def work(_):
    samples = [{{"image": numpy.ones((1, 8, 8, 1), "uint8")}}] * 2
    return bool(surgec.compare({str(CLASSIFIER)!r}, {str(CLASSIFIER)!r}, samples=samples))
with multiprocessing.get_context("fork").Pool(1, work, [work(0)]) as pool:
    print(pool.map_async(work, [0]).get(60))
"""
    assert python("-c", script).stdout == "[True]\n"


def test_logs_go_to_logging(caplog, capfd):
    model = parse("(float[2] x) => (float[2] y) { a = Identity(x) y = Neg(a) }")
    surgec.simplify(model)
    assert caplog.records == []
    with caplog.at_level(logging.DEBUG, "surgec"):
        surgec.simplify(model)
    assert any(record.levelname == "DEBUG" and "Identity" in record.getMessage() for record in caplog.records)
    model.op.Rleu(model.inputs[0])
    assert caplog.records[-1].levelname == "WARNING" and "did you mean" in caplog.records[-1].getMessage()
    assert capfd.readouterr() == ("", "")


def test_only_numpy_is_needed():
    script = """
import sys
sys.modules.update(onnx=None, ml_dtypes=None)
import surgec
assert "numpy" not in sys.modules
model = surgec.parse('<ir_version: 8, opset_import: ["": 18]> g (float x) => (float y) <bfloat16 w = {0}> { y = Neg(x) }')
print(surgec.simplify(model).run({"x": 2.0})["y"], repr(model.value("w")))
model.value("w").array
"""
    done = python("-c", script)
    assert done.stdout == "-2.0 <Value w: bfloat16[]>\n" and "ml_dtypes` adds it" in done.stderr, done.stderr


def test_every_public_name_has_a_docstring():
    public = [getattr(surgec, name) for name in surgec.__all__]
    classes = [item for item in public if isinstance(item, type)]
    members = [member for item in classes for name, member in vars(item).items() if not name.startswith("_")]
    assert [item for item in public + members if not item.__doc__] == []


def test_the_stub_matches_the_native_module(tmp_path):
    (tmp_path / "allowed").write_text("surgec._native.__all__\n")
    done = python("-m", "mypy.stubtest", "surgec._native", "--allowlist", "allowed", cwd=tmp_path)
    assert done.returncode == 0, done.stdout


def test_forked_processes_read_the_weights_of_one_model(tmp_path):
    script = """
import multiprocessing, numpy, surgec
model = surgec.Model()
model.add_output(model.op.Sum(*(numpy.full(1024, number, "float32") for number in range(50))))
model.save("m.onnx")
weights = surgec.load("m.onnx").constants
def work(_):
    return all((weight.array == number).all() for _ in range(40) for number, weight in enumerate(weights))
with multiprocessing.get_context("fork").Pool(4) as pool:
    print(all(pool.map_async(work, range(4)).get(60)))
"""
    assert python("-c", script, cwd=tmp_path).stdout == "True\n"
