use surgec_backend_onnx::{to_summary_text, to_text};
use surgec_frontend_onnx::parse;
use surgec_ir::AttrValue;

use crate::support::*;

pub(crate) const EVERYTHING: &str = r#"<ir_version: 10, opset_import: ["": 21, "my.ops": 1], producer_name: "p", producer_version: "1", domain: "d", model_version: 7, doc_string: "a \"quoted\" \\ line", metadata_props: ["k": "v"]>
"the graph" (float[N,3,?,"a b"] "入力:0", int64 "float", float[] any, seq(map(string, double)) s, optional(seq()) o, sparse_tensor(float[2]) sp, opaque(d, n) q, float[1] gain = {1.0}, float[M] sized) => (undefined[] y, z) <
  float[1] sized = {2.0},
  float[6] w = {0.1, -0.0, 1e-45, 3.4028235e38, -inf, nan},
  double d = {0.30000000000000004},
  uint64 u = {18446744073709551615},
  string[2] words = {"", "x # y"},
  float[N] t
> {
  ["a/label"] t, "", m = my.ops.F:fast<i=-1, f=1.0, s="x", ints=[1, 2], floats=[1.0, inf], none: ints = [], strings=["a"], type=float[2], value=int8[1] {-3}>(w, "", d, u, words)
  y, z = Scan(t) <
    num_scan_inputs=1,
    body=step (row) => (out) {
      out = Neg(row)
    }
  >
}

<domain: "my.ops", opset_import: ["": 21], overload: "fast", doc_string: "about F">
F <i, f=2.0> (float[N] a) => (b) {
  k = Constant<value=float {1.0}>()
  g = Constant<value_float: float = @f>()
  b = Sum(a, k, g)
}
"#;

#[test]
fn the_whole_syntax_is_printed_as_it_is_read() {
    let model = parse(EVERYTHING).unwrap();
    assert_eq!(to_text(&model).unwrap(), EVERYTHING);
    assert_eq!(to_text(&through_protobuf(&model)).unwrap(), EVERYTHING);
}

#[test]
fn a_byte_order_mark_crlf_and_comments_change_nothing() {
    let saved = format!("\u{feff}# a comment\r\n{}  # another", EVERYTHING.replace('\n', " \r\n"));
    assert_eq!(to_text(&parse(&saved).unwrap()).unwrap(), EVERYTHING);
}

#[test]
fn a_string_keeps_its_own_crlf() {
    let mut model = module("g () => () {}");
    model.info_mut().notes.doc = "a\r\nb".into();
    assert_eq!(parse(&to_text(&model).unwrap()).unwrap().info().notes.doc, "a\r\nb");
}

#[test]
fn other_spellings_are_read() {
    assert_written(
        &module(
            "g (x) => (y) <> { , y = Op(x, , x) <a: float = 1, b = -Infinity, c: floats = [1, 2], t = float[1] name = {1}> }",
        ),
        r#"g (x) => (y) { "", y = Op<a=1.0, b=-inf, c=[1.0, 2.0], t=float[1] {1.0}>(x, "", x) }"#,
    );
}

#[test]
fn errors_give_line_and_column() {
    for (graph, message) in [
        ("g (x) => (y) {\n  y = Neg(x\n}", "line 4:1: expected `)`, found `}`"),
        ("g (flaot[1] x) => (x) {}", "line 2:4: expected a type, found `flaot[1]`"),
        ("g (x) => (y) { y = Neg(x)", "expected a node or `}`, but the text ends"),
        ("g (\"x) => () {}", "line 2:4: this string is never closed"),
        ("g () => () <float16 h = {1.5}> {}", "expected the bits of a float16, as an integer"),
        ("g () => () <float f = {1e39}> {}", "1e39 is too large"),
        ("g () => () <float[N] f = {1}> {}", "needs a type and a fixed shape"),
        ("g () => (y) { y = Op<a=[]>() }", "an empty list needs a kind"),
        ("g () => (y) { y = Op<a=[1, 2.5]>() }", "expected a value of the kind `int`"),
    ] {
        assert_says(refusal(graph), message);
    }
    assert_says(parse("g () => () {}").unwrap_err(), "line 1:1: expected a header");
}

#[test]
fn a_summary_leaves_out_what_full_text_refuses_or_spells_out() {
    let mut model = weighted(1.0);
    let node = model.walk(model.main())[0];
    model.set_attr(node, "list", Some(AttrValue::Tensors(Vec::new()))).unwrap();
    model.rename_node(node, "\x1b[2J");
    assert_says(to_text(&model).unwrap_err(), "cannot express the kind of the attribute `list`");
    let summary = to_summary_text(&model).unwrap();
    assert_says(&summary, "float[1024] w = {...}");
    assert_says(&summary, r#"["\u{1b}[2J"] y = Add<list=...>(x, w)"#);
}
