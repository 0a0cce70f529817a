use surgec_backend_onnx::{to_text, value_names};
use surgec_ir::{NewNode, Position, Use};

use crate::support::*;

#[test]
fn the_interface_wins_and_other_names_are_numbered() {
    let mut model = module("g (x) => (y) { [n] a = Neg(x)  [n] b = Abs(a)  c = Sin(b)  [n_1] y = Cos(c) }");
    let [a, b, c, y] = ["a", "b", "c", "y"].map(|name| value(&model, name));
    [(a, "y"), (b, "x"), (c, ""), (y, "inner")].into_iter().for_each(|(value, name)| model.rename_value(value, name));
    assert_written(
        &model,
        "g (x) => (y) { [n] y_1 = Neg(x)  [n_2] x_1 = Abs(y_1)  Sin_1 = Sin(x_1)  [n_1] y = Cos(Sin_1) }",
    );
    assert_eq!(value_names(&model)[c], "Sin_1");
}

#[test]
fn an_identity_is_added_only_where_a_name_cannot_be_taken() {
    let mut model = module("g (x) => (x, b, b) { b = Neg(x) }");
    let (main, x, b) = (model.main(), value(&model, "x"), value(&model, "b"));
    let constant = model.add_constant("k", surgec_ir::Tensor::scalar(1i64));
    for (name, value) in [("y", x), ("a", b), ("c", constant), ("d", constant)] {
        model.add_output(main, name, value).unwrap();
    }
    assert_written(
        &model,
        "g (x) => (x, b, b, y, a, int64 c, int64 d) <int64 c = {1}> {
            b = Neg(x)  y = Identity(x)  a = Identity(b)  d = Identity(c)
        }",
    );
}

#[test]
fn an_interface_that_names_two_tensors_alike_is_refused() {
    let mut model = module("g (x) => (y) { y = Neg(x) }");
    model.output_mut(model.main(), 0).unwrap().name = "x".into();
    assert_says(to_text(&model).unwrap_err(), "both named `x`");
}

#[test]
fn siblings_share_names_and_shadows_are_renamed() {
    let graph = |shadow: &str| {
        format!(
            "g (x, c) => (y) {{ y = If(c) <
                then_branch = t () => (p) {{ {shadow} = Neg(c) p = Abs({shadow}) }}, else_branch = e () => (p) {{ p = Abs(x) }}
            > }}"
        )
    };
    assert_written(&module(&graph("x")), &graph("x_1"));
}

#[test]
fn a_body_returns_a_capture_through_an_identity() {
    let mut model = module("g (x, n) => (y) { y = Loop(n, \"\", x) <body = b (i, c, s) => (c, t) { t = Neg(s) }> }");
    let node = model[value(&model, "t")].producer().unwrap();
    model.set_use(Use::Output(model[node].graph(), 1), value(&model, "x")).unwrap();
    model.remove_node(node).unwrap();
    assert_written(
        &model,
        "g (x, n) => (y) { y = Loop(n, \"\", x) <body = b (i, c, s) => (c, t) { t = Identity(x) }> }",
    );
}

#[test]
fn constants_go_to_the_innermost_graph_and_shapes_to_each_body() {
    let model = module(
        "g (x, c) => (y) <float both = {1}, float one = {2}, int64[1] shape = {-1}> { y = If(c) <
            then_branch = t () => (p) { s = Sum(x, both, one) p = Reshape(s, shape) },
            else_branch = e () => (p) { s = Sum(x, both) p = Reshape(s, shape) }
        > }",
    );
    assert_written(
        &model,
        "g (x, c) => (y) <float both = {1.0}> { y = If(c) <
            then_branch = t () => (p) <float one = {2.0}, int64[1] shape = {-1}> { s = Sum(x, both, one) p = Reshape(s, shape) },
            else_branch = e () => (p) <int64[1] shape = {-1}> { s = Sum(x, both) p = Reshape(s, shape) }
        > }",
    );
}

#[test]
fn a_function_gets_its_own_copy_of_a_constant() {
    let mut model = module(
        r#"g (x) => (y) <float k = {2}> { y = local.F(x, k) }
        <domain: "local", opset_import: ["": 18]> F (p, k) => (q) { q = Mul(p, k) }"#,
    );
    let (function, constant) = (model.functions()[0].graph, value(&model, "k"));
    let negation = model.add_node(Position::Start(function), NewNode::new("Neg", [constant])).unwrap();
    model.replace_uses(value(&model, "p"), model[negation].output(0).unwrap()).unwrap();
    assert_written(
        &model,
        r#"g (x) => (y) <float k = {2.0}> { y = local.F(x, k) }
        <domain: "local", opset_import: ["": 18]> F (p, k) => (q) {
            k_1 = Constant<value = float {2.0}>()  Neg_1 = Neg(k_1)  q = Mul(Neg_1, k)
        }"#,
    );
}
