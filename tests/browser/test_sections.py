"""The page shows every part of the JSON report."""

import json

import numpy as np
import onnx

SPLIT = """(float[n, 4] x) => (float[n, 4] y) {
    [first] a = Exp(x)
    [odd] b = Erf(a)
    [last] y = Tanh(b)
}"""


def test_the_command_and_the_pins_are_shown(page, show):
    show("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }", "-p profile --dim n=2 --input-shape x:2x3")
    assert "with the pipeline profile. Pinned: n=2, x:2x3." in page.text(".origin")
    page.click(".origin button")
    assert (
        page.clipboard() == "surgec -p profile --dim 'n=2' --input-shape x:2x3 m.onnx --report r.html --report r.json"
    )


def test_each_part_has_its_command_to_copy(page, show, tmp_path):
    (tmp_path / "t.json").write_text(json.dumps({"version": 1, "extends": "tensorrt-10", "unsupported": ["Erf"]}))
    passes = [{"pass": "partition", "min_nodes": 1}, "verdict"]
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "target": "t.json", "passes": passes}))
    verdict = show(SPLIT, "-p p.json")["verdict"]
    assert "accepts 2 of the model's 3 parts" in page.text("#verdict .headline")
    first, last = verdict["commands"]
    assert page.column("verdict", "Command") == [f"Copy{first}", "", f"Copy{last}"]
    page.click("#verdict tbody tr:last-child .action")
    assert page.clipboard() == last
    page.click("#verdict .action", "Copy all commands")
    assert page.clipboard() == f"{first}\n{last}"
    assert page.column("verdict", "Reason", table=1) == [verdict["refusals"][0]["reason"]]
    assert page.column("verdict", "Dim", table=2) == ["n"]
    assert page.texts("#verdict > .remark") == verdict["notes"] != []
    assert "trtexec" not in page.text("#overview .remark")

    page.click("#verdict .link", "Erf `odd`")
    assert page.texts("#graph .legend span") == ["part 0", "part 1, fallback", "part 2"]
    assert page.texts("#parts tr[aria-selected] td:nth-child(2)")[0] == "fallback"


def test_every_repair_is_listed_with_or_without_a_price(page, show):
    model = "(double[4] d, float[4] x) => (double[4] e, float[4] y) { e = Exp(d) y = Mish(x) }"
    repairs = show(model, "-p tensorrt --set legalize.avoid=Mish --set legalize.narrow_doubles=true")["repairs"]
    assert {"price" in repair for repair in repairs} == {True, False}
    shown = {row["Repair"]: row["Price"] for row in page.rows("repairs")}
    assert shown == {repair["rule"]: repair.get("price", "") for repair in repairs}
    assert all(page.column("repairs", "What it does"))


def test_nodes_kept_in_fp32_are_listed_with_their_reasons(page, show):
    model = """(float[4, 4] x) => (float[4, 4] y) <float mask = {-1e30}> {
        [product] a = MatMul(x, x)
        [again] b = MatMul(a, x)
        [masked] y = Add(b, mask)
    }"""
    precision = show(model, "-p tensorrt-fp16")["precision"]
    kept = {row["Node"]: row["Why"] for row in page.rows("precision", table=1)}
    assert list(kept) == [own["node"] for own in precision["kept"]]
    assert "large constant" in kept["masked"]
    page.click("#precision .link", "masked")
    assert "large constant" in page.text("#graph .facts")
    page.choose("select[name=reach]", "5")
    assert page.texts("#graph .legend span") == ["float", "float16"]


def two_layers():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 21]> main (float[4, 64] x) => (float[4, 64] y) {
        [first] a = MatMul(x, v)
        b = Tanh(a)
        [second] y = MatMul(b, w)
    }""")
    weights = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    return model


def test_quantization_has_each_layer_with_its_error_or_why_it_was_kept(page, show, tmp_path):
    (tmp_path / "samples").mkdir()
    for index, sample in enumerate(np.random.default_rng(1).standard_normal((8, 4, 64), np.float32)):
        np.savez(tmp_path / "samples" / f"{index}.npz", x=sample)
    quantization = show(two_layers(), "-p tensorrt-int8 --calibrate samples --protect second")["quantization"]
    first, second = page.rows("quantization")
    assert (first["Node"], first["Result"]) == ("first", "int8")
    assert float(first["Error"]) == float(f"{quantization['layers'][0]['error']:.1e}")
    assert (second["Node"], second["Result"], second["Error"]) == ("second", "kept: requested", "")
    assert f"{quantization['decibels']:.1f} dB" in page.text("#quantization .cards")
    page.click("#quantization .link", "first")
    assert "dequantized from int8" in page.texts("#graph .legend span")


def test_weights_quantized_without_samples_claim_no_error_of_the_outputs(page, show):
    show(two_layers(), "-p weights-int4")
    assert page.column("quantization", "Result") == ["int4-weights"] * 2
    assert page.texts("#quantization .card b")[-1] == "unknown"


def test_passes_are_summed_with_their_change_in_nodes(page, show):
    report = show("(float[2] x) => (float[2] y) { a = Identity(x) b = Identity(a) y = Neg(b) }", "--verify")
    names = [run["name"] for run in report["passes"]]
    assert len(names) > len(set(names))
    rows = page.rows("passes")
    assert [row["Pass"] for row in rows] == list(dict.fromkeys(names))[:16]
    assert all(int(row["Runs"]) == names.count(row["Pass"]) for row in rows)
    assert [row["Nodes"] for row in rows if row["Nodes"]] == ["-2"]
    assert page.text("#verification .headline").startswith("Verified: the largest error is 0.0e+0")


def test_a_comparison_has_the_error_of_each_layer(page, show, tmp_path):
    graph = "(float[4] x) => (float[4] y) {{ a = Abs(x) b = {}(a) y = Neg(b) }}"
    reference = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]> main ' + graph.format("Sin"))
    onnx.save(reference, tmp_path / "reference.onnx")
    show(graph.format("Cos"), "compare --layers reference.onnx")
    assert page.text("#comparison .headline").startswith("The models differ")
    assert page.column("layers", "Tensor")[0] == "b"
    page.click("#layers .link", "b")
    assert page.text("#graph h3") == "Tensor b"


def test_a_field_without_a_section_of_its_own_is_shown(page, show):
    model = """(float[2] x) => (float[2] y) <float ratio = {0.5}, bool training = {1}> {
        [drop] y = Dropout(x, ratio, training)
    }"""
    show(model, "-p strip-training")
    assert "drop" in page.text("#strip-training table")


def test_all_fields_can_be_opened(page, show):
    report = show("(float[n] x) => (float[n] y) { y = Neg(x) }")
    while page.texts("#all-fields details:not([open])"):
        page.run("document.querySelectorAll('#all-fields details').forEach((it) => (it.open = true))")
        page.settle()
    assert set(report) | set(report["profile"]) | set(report["memory"]) <= set(
        page.texts("#all-fields :is(dt, summary)")
    )
    assert report["memory"]["peak_bytes"] in page.texts("#all-fields dd")
