"""The page follows the sizes and the device that the reader enters."""

import itertools
import json

import pytest

# With many rows the first product costs most and holds the peak, and with many tokens the second.
TWO_BRANCHES = """(float[rows, 8] x, float[8, 8] w, float[tokens, 4] t) => (float[1, 1] a, float[1, 1] b) {
    [wide] p = MatMul(x, w)
    [wide_sum] a = ReduceSum(p)
    [turn] u = Transpose(t)
    [square] q = MatMul(t, u)
    [square_sum] b = ReduceSum(q)
}"""
DEVICE = "--set profile.peak_flops=1e9 --set profile.bandwidth=1e9"


def set_sizes(page, **sizes):
    for name, size in sizes.items():
        page.enter(f"#sizes input[name={name}]", str(size))


def figures(page):
    """All that the page says of costs and memory, but for the captions, which name the sizes."""
    tables = ["nodes", "cost-by-operator", "groups", "at-the-peak"]
    shown = {name: sorted(page.rows(name), key=json.dumps) for name in tables}
    cards = [card for card in page.texts("#overview .card") if not card.startswith("Arena")]
    charts = page.run(
        """["#memory-over-time", "#roofline"].map((id) => document.querySelector(`${id} .plot`).innerHTML)"""
    )
    return shown, cards, charts, page.text("#roofline .note b"), page.text("#groups .note")


@pytest.mark.parametrize(("rows", "tokens"), [(5000, 2), (3, 700)])
def test_entered_sizes_give_the_page_of_a_model_pinned_to_them(page, show, rows, tokens):
    show(TWO_BRANCHES, f"-p profile --dim rows={rows} --dim tokens={tokens}")
    assert page.texts("#sizes") == []
    pinned = figures(page)
    show(TWO_BRANCHES)
    assert figures(page) != pinned
    set_sizes(page, rows=rows, tokens=tokens)
    assert figures(page) == pinned


def test_rankings_and_the_peak_follow_the_sizes_and_state_them(page, show):
    show(TWO_BRANCHES)
    set_sizes(page, rows=5000, tokens=2)
    assert page.column("nodes", "Name")[0] == "wide"
    assert "alive at wide at rows=5000, tokens=2." in page.text("#at-the-peak .note")
    set_sizes(page, rows=3, tokens=700)
    assert page.column("nodes", "Name")[0] == "square"
    assert "alive at square at rows=3, tokens=700." in page.text("#at-the-peak .note")
    assert page.rows("at-the-peak")[0] == {"Tensor": "q", "Bytes": "1.87 MiB"}
    assert max(map(len, page.texts(".card"))) < 50


def test_the_roofline_counts_groups_with_formulas(page, show, report_of):
    seconds = report_of(TWO_BRANCHES, f"-p profile {DEVICE} --dim rows=3 --dim tokens=700")["profile"]["seconds"]
    show(TWO_BRANCHES, f"-p profile {DEVICE}")
    set_sizes(page, rows=3, tokens=700)
    assert f"At least {1e3 * seconds:.3g} ms at rows=3, tokens=700." in page.text("#roofline .note")


def test_one_unknown_group_makes_the_time_unknown(page, show):
    show("(float[4] x) => (float[4] y) { a = Exp(x) b = ReduceSum(a) c = my.Odd(b, x) y = Neg(c) }")
    assert page.text("#roofline .note b") == "The time is unknown"
    assert "my::Odd" in page.text("#roofline .note")
    assert page.column("nodes", "FLOPs")[-1] == "unknown"


def test_the_groups_follow_the_device(page, show, report_of):
    pins = "--dim rows=3 --dim tokens=700"
    slow = report_of(TWO_BRANCHES, f"-p profile {pins} --set profile.peak_flops=1e6 --set profile.bandwidth=1e9")
    show(TWO_BRANCHES, f"-p profile {pins} --set profile.peak_flops=1e15 --set profile.bandwidth=1e9")
    assert set(page.column("groups", "Bound")) == {"memory"}
    page.enter("input[name=peak_flops]", "1e-6")
    groups = slow["profile"]["groups"]
    assert {row["First node"]: row["Bound"] for row in page.rows("groups")} == {g["name"]: g["bound"] for g in groups}
    assert page.rows("groups")[0]["Time"] == f"{max(group['seconds'] for group in groups):.3g} s"
    assert page.text("#roofline .note b") == f"At least {slow['profile']['seconds']:.3g} s"


@pytest.mark.parametrize(
    ("field", "texts"), [("rows", ["-1", "1.5", "many", "9" * 30, " "]), ("bandwidth", ["0", "-3", "1e999", "fast"])]
)
def test_a_bad_number_gets_a_message_and_changes_nothing(page, show, field, texts):
    show(TWO_BRANCHES)
    before = figures(page)
    for text in texts:
        page.enter(f"input[name={field}]", text)
        assert "The page still uses" in page.text(f"input[name={field}] + .problem")
        assert figures(page) == before
    page.enter(f"input[name={field}]", " 7 ")
    assert page.text(".problem").strip() == ""
    assert figures(page) != before


def test_sizes_of_zero_are_drawn(page, show):
    show(TWO_BRANCHES)
    set_sizes(page, rows=0, tokens=0)
    assert set(page.column("nodes", "MACs")) == {"0"}


def test_formulas_mean_what_they_mean_in_python(page, show):
    show(TWO_BRANCHES)
    formulas = [
        "-a//2",
        "-(a//2)",
        "(a - 7)//b*3",
        "(a - 7) % b",
        "a % -b",
        "a - b - 1",
        "max(a, b, 4)*min(a, höhe, 1)",
    ]
    formulas.append("(a*9007199254740993 + 5) % 7")
    for formula, a, b in itertools.product(formulas, [0, 3, 8], [1, 5]):
        sizes = {"a": a, "b": b, "höhe": 2}
        value = page.run(f"evaluate({json.dumps(formula)}, new Map(Object.entries({json.dumps(sizes)})))")
        assert value == eval(formula, sizes), (formula, a, b)
    for text in ["1//0", "a", "constructor", "alert(1)", "1 +", "(1", "1 2", "?", ""]:
        assert "unknown" in page.run(f"evaluate({json.dumps(text)}, new Map())")


def test_the_sketch_of_an_arena_keeps_live_tensors_apart(page, show):
    show(TWO_BRANCHES)
    set_sizes(page, rows=40, tokens=20)
    assert "sketch" in page.text("#arena .note")
    buffers = page.run("arena().buffers")
    assert len(buffers) == 8
    for a, b in itertools.combinations(buffers, 2):
        if a["first"] <= b["last"] and b["first"] <= a["last"]:
            assert a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"]


def test_a_size_that_the_data_decides_is_called_a_guess(page, show):
    show("(float[n] x) => (int64[1, ?] y) { found = NonZero(x) y = Neg(found) }")
    assert page.text("#sizes summary") == "1 size that the data decides, guessed"
    assert "axis 1 of found" in page.text("#sizes details label")


def test_a_decoder_starts_with_a_mask_for_all_tokens_and_a_phase_lends_its_sizes(page, show):
    model = """(float[1, past, 4] cache, float[1, new, 4] x, float[1, total] mask)
        => (float[1, ?, 4] present, float[1, new, ?] y, float[1, total] negated) {
        present = Concat<axis = 1>(cache, x)
        keys = Transpose<perm = [0, 2, 1]>(present)
        y = MatMul(x, keys)
        negated = Neg(mask)
    }"""
    report = show(model)
    entered = "Object.fromEntries([...document.querySelectorAll('#sizes input')].map((it) => [it.name, it.value]))"
    assert page.run(entered) == {"past": "64", "new": "64", "total": "128"}
    page.click("#cache tbody tr:last-child .action")
    assert page.run(entered) == {"past": "128", "new": "1", "total": "129"}
    assert page.texts("#overview .card small")[1] == str(report["profile"]["cache"]["token"]["macs"])
