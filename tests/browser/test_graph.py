"""The graph, the selection, and how tables and charts respond."""

import pytest
from onnx import TensorProto, helper

MARKUP = ["</script><script>window.ran = 1</script>", '<img src=x onerror="window.ran = 1">', "<!--<script>"]
NODE_NAMES = "#graph .node text:nth-of-type(2)"


def chain(names, shape=(4, 8), op="Sigmoid"):
    nodes = [helper.make_node(op, [f"t{at}"], [f"t{at + 1}"], name) for at, name in enumerate(names)]
    ends = [[helper.make_tensor_value_info(f"t{at}", TensorProto.FLOAT, shape)] for at in (0, len(names))]
    return helper.make_model(helper.make_graph(nodes, "chain", *ends), opset_imports=[helper.make_opsetid("", 18)])


def numbered(count):
    return chain([f"n{at}" for at in range(count)])


def selected_buffers(page):
    return page.run("[...document.querySelectorAll('#arena .highlights path')].map((it) => it.ariaLabel)")


def test_a_selection_anywhere_shows_everywhere(page, show):
    show(numbered(100))
    page.click("#nodes .link", "n7")
    assert sorted(page.texts(NODE_NAMES)) == ["n10", "n4", "n5", "n6", "n7", "n8", "n9"]
    assert selected_buffers(page) == ["t8"]
    assert len(page.texts("#groups tr[aria-selected]")) == 1

    page.click(NODE_NAMES, "n9")
    assert page.texts("#nodes tr[aria-selected] .link") == ["n9"]

    page.enter("#graph input", "T6")
    assert page.texts("#graph .matches .link")[:2] == ["t6", "t60"]
    page.click("#graph .matches .link", "t60")
    assert page.texts("#graph .marked text") == ["t60", "float 4×8"]
    assert page.texts("#nodes tr[aria-selected] .link") == ["n59"]
    assert selected_buffers(page) == ["t60"]

    page.click_at(page.point("#arena .plot", 0.3, 0.7))
    (name,) = selected_buffers(page)
    assert page.text("#graph h3") == f"Tensor {name}" != "Tensor t60"


def test_cost_colours_follow_the_sizes(page, show):
    show("(float[n] a, float[m] b) => (float[?] y) { [p] c = Exp(a) [q] d = Exp(b) [join] y = Concat<axis = 0>(c, d) }")
    page.click("#nodes .link", "join")
    strengths = "[...document.querySelectorAll('#graph .node')].map((it) => it.style.getPropertyValue('--strength'))"
    assert page.run(strengths)[1:] == ["75%", "75%"]
    page.enter("#sizes input[name=m]", "1000000")
    assert page.run(strengths)[2] == "75%" != page.run(strengths)[1]


def test_a_rule_shows_a_rewrite_before_and_after(page, show):
    model = """(float[2, 3, 4] x) => (float[?, ?, ?] y) {
        a = Transpose<perm = [1, 0, 2]>(x)
        b = Transpose<perm = [0, 2, 1]>(a)
        y = Exp(b)
        unused = Neg(x)
    }"""
    show(model, "-p simplify")
    seen = []
    for rule in page.column("rules", "Rule"):
        page.click("#rules .link", rule)
        assert page.text("#graph h3") == f"Rule {rule}"
        seen.append([page.texts(f"#graph figure:nth-child({side}) .node text:first-of-type") for side in (1, 2)])
        if seen[-1] == [["Transpose", "Transpose"], ["Transpose"]]:
            assert "perm = [1, 2, 0]" in page.texts("#graph figure:nth-child(2) text")
    assert [["Transpose", "Transpose"], ["Transpose"]] in seen


def test_a_node_in_a_body_leads_to_the_node_that_holds_it(page, show):
    show("""(bool c, float[2] x) => (float[2] y) {
        [choice] y = If(c) <
            then_branch = a () => (float[2] p) { [inner] p = Neg(x) },
            else_branch = b () => (float[2] q) { q = Abs(x) }>
    }""")
    page.click(NODE_NAMES, "inner")
    assert "In a body ofchoice" in page.text("#graph .facts")


def test_a_tensor_with_many_readers_is_drawn_in_part(page, show):
    nodes = " ".join(f"t{at} = Neg(x)" for at in range(500))
    show(f"(float[2] x) => (float[2] y) {{ {nodes} y = Sum({', '.join(f't{at}' for at in range(500))}) }}")
    for name in ["x", "y"]:
        page.enter("#graph input", name)
        page.click("#graph .matches .link", name)
        assert 2 < len(page.texts("#graph .node")) < 20
    assert "+ 482 tensors" in page.texts("#graph .node text")


def test_a_filter_is_above_its_table_and_puts_the_exact_match_first(page, show):
    show(chain([f"n1{at}" for at in range(40)] + ["n1", "other"]))
    assert page.run("""{
        const top = (selector) => document.querySelector(selector).getBoundingClientRect().top;
        top("#nodes input") < top("#nodes table");
    }""")
    page.enter("#nodes input", " N1 ")
    assert page.column("nodes", "Name")[:2] == ["n1", "n10"]
    assert "of 41" in page.text("#nodes .controls")


def test_a_drag_past_the_edge_zooms_and_a_double_click_goes_back(page, show):
    show(numbered(100))
    ticks = "#memory-over-time .ticks text"
    whole = page.texts(ticks)
    chart = "#memory-over-time .plot"
    page.drag(page.point(chart, 0.8, 0.5), page.point(chart, 1.3, 1.2))
    zoomed = [int(tick) for tick in page.texts(ticks)]
    assert zoomed[0] > 70 and zoomed[-1] == 100
    page.click_at(page.point(chart, 0.5, 0.5), clicks=2)
    assert page.texts(ticks) == whole


def test_long_names_keep_their_ends(page, show):
    show(chain([f"/model/{'block/' * 30}{end}" for end in ("q_proj", "k_proj")]))
    for names in (page.column("nodes", "Name"), page.texts(NODE_NAMES)):
        assert [(name[:7], name[-6:]) for name in names] == [("/model/", "q_proj"), ("/model/", "k_proj")]
        assert max(map(len, names)) < 50


def test_names_stay_text(page, show):
    show(chain([*MARKUP, "__proto__", "a\u202eb"], shape=["__proto__", "<b>"]))
    assert page.column("nodes", "Name") == [*MARKUP, "__proto__", r"a\u{202e}b"]
    page.click("#nodes .link", MARKUP[1])
    assert page.text("#graph h3") == f"Sigmoid {MARKUP[1]}"
    assert page.run("window.ran") is None


def test_ten_thousand_nodes_make_a_small_document(page, show):
    show(numbered(10_000))
    page.click("#nodes th", "#")
    assert page.column("nodes", "Name")[0] == "n9999"
    page.mouse("Moved", page.point("#memory-over-time .plot", 0.5, 0.5), held=False)
    assert page.text("#tip").endswith("\n256 bytes in use")
    assert page.run("document.querySelectorAll('*').length") < 2000
    assert page.run("document.querySelector('main').innerHTML.length") < 200_000


def test_in_a_narrow_window_the_graph_opens_on_a_selection(page, show):
    page.resize(420, 800)
    try:
        show(numbered(3))
        assert page.run("document.documentElement.scrollWidth") <= 420
        assert page.texts(NODE_NAMES) == []
        page.click("#nodes .link", "n1")
        assert sorted(page.texts(NODE_NAMES)) == ["n0", "n1", "n2"]
    finally:
        page.resize(1440, 900)


@pytest.mark.parametrize(("names", "shape", "op"), [("a", ["n", None], "Relu"), ("ab", [2], "Odd"), ("", [0], "Neg")])
def test_nameless_sizes_unknown_operators_and_empty_graphs_are_drawn(page, show, names, shape, op):
    show(chain(names, shape, op))
    assert page.column("nodes", "Name") == list(names)
    assert page.texts("#graph .marked")
