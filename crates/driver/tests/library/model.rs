use surgec::{Array, AttrValue, ElemType, Input, Model, json};

use crate::support::{assert_fails, kinds, parse, run, tests};

const CHAIN: &str = "(float[2] x) => (float[2] y) { [first] a = Neg(x) b = Relu(a) y = Abs(b) }";

tests! {
    fn results_of_one_type_fill_several_fields() {
        let mut outcome = surgec::Outcome::default();
        [("a", 1), ("b", 2), ("a", 3)].into_iter().for_each(|(field, count)| outcome.report(field, count));
        assert_eq!(surgec::json!(outcome.report_fields()?), surgec::json!({"a": 3, "b": 2}));
        assert_eq!(outcome.get(), Some(&3));
    }

    fn attributes_are_removed_and_inputs_read() {
        let mut model = parse("(float[2] x) => (float[2] y) { y = LeakyRelu<alpha = 0.5>(x) }")?;
        let node = model.node("y")?;
        assert_eq!(model.input_of(node, 0)?, model.value("x")?);
        assert_fails(model.input_of(node, 1), "has no input 1");
        model.remove_attr(node, "alpha")?;
        assert_eq!(run(&model, &[2], &[-100.0, 1.0])?, [-1.0, 1.0]);
    }

    fn a_model_runs_the_passes_of_its_registry() {
        let mut model = parse("(float[2] x) => (float[2] y) <float two = {2}> { y = Pow(x, two) }")?;
        assert_fails(model.run_pass("squares", json!({})), "there is no pass `squares`");
        let mut model = model.with_registry(crate::wrong_passes::registry());
        model.run_pass("squares", json!({}))?;
        assert_eq!(kinds(&model), "Mul");
    }

    fn handles_belong_to_one_model() {
        let (mut model, other) = (Model::new(18), parse(CHAIN)?);
        assert_fails(model.op("Relu", [other.value("b")?]), "another model");
        assert_fails(model.remove(other.node("first")?), "another model");
        assert_fails(other.clone().name(other.value("b")?), "another model");
    }

    fn removed_nodes_stay_removed() {
        let mut model = parse(CHAIN)?;
        let (node, value) = (model.node("b")?, model.value("b")?);
        model.remove(node)?;
        assert_fails(model.set_op(node, "Tanh"), "has been removed");
        assert_fails(model.add_output("z", value), "has been removed");
        assert_fails(model.value("bb"), "did you mean");
    }

    fn nodes_find_their_place_and_cycles_are_refused() {
        let mut model = parse(CHAIN)?;
        let (first, x, a, b) = (model.node("first")?, model.value("x")?, model.value("a")?, model.value("b")?);
        assert_fails(model.set_input(first, 0, b), "cycle");
        assert_fails(model.set_input(first, usize::MAX, x), "cannot have an input");
        let shifted = model.op("Sub", (x, 10.0))?;
        model.set_input(first, 0, shifted)?;
        let square = model.op("Mul", [a, a])?;
        let sum = model.op("Add", [square, a])?;
        model.replace(a, sum)?;
        assert_eq!(kinds(&model), "Sub Neg Mul Add Relu Abs");
        assert_eq!(model.users(a)?.len(), 2);
        assert_eq!(run(&model, &[2], &[8.0, 7.0])?, [6.0, 12.0]);
    }

    fn a_body_follows_a_replaced_capture() {
        let mut model = parse("(float[1] x) => (float[1] y) <bool c = {1}> {
            y = If<then_branch = t () => (float[1] p) { p = Neg(x) }, else_branch = e () => (float[1] q) { q = Abs(x) }>(c) }")?;
        let x = model.value("x")?;
        let doubled = model.op("Add", [x, x])?;
        model.replace(x, doubled)?;
        assert_eq!(run(&model, &[1], &[3.0])?, [-6.0]);
    }

    fn a_wrong_model_is_not_written() {
        let mut model = Model::new(13);
        let x = model.add_input("x", "float[2,3]")?;
        assert_fails(model.add_input("x", "float[1]"), "already has");
        assert_fails(model.add_input("z", "flaot[1]"), "`float`?");
        assert_fails(model.add_input("z", "float[1x3]"), "commas");
        assert_fails(model.op("Gelu", [x]), "needs opset 20");
        assert_fails(model.layer("Split", [x]).many(0), "outputs");
        assert_fails(model.replace(x, Input::ABSENT), "left out");
        assert_fails(model.to_text(), "no outputs");
        assert_fails(model.cleanup(), "no outputs");
        assert!(Array::from_values(ElemType::F32, &[3], vec![1f32]).is_err());
        let y = model.layer("MatMul", [x, x]).named("square").one()?;
        model.add_output("y", y)?;
        assert_fails(model.to_text(), "MatMul `square` cannot run");
    }

    fn a_failing_pass_changes_nothing() {
        let mut model = parse(CHAIN)?;
        let before = model.to_text()?;
        assert_fails(model.extract(&["aa"], &["b"]), "did you mean `a`?");
        assert_fails(model.run_pass("extract", json!({"output": ["b"]})), "`outputs`?");
        assert_fails(model.rename("a", "y"), "another tensor");
        assert_eq!(model.to_text()?, before);
        assert_fails(model.run([("x", Array::vector(&[1f32]))]), "is float[2]");
    }

    fn types_follow_edits() {
        let mut model = parse(CHAIN)?;
        let y = model.value("y")?;
        let hidden = model.op("plugins::Mystery", [y])?;
        model.declare(hidden, "float[7]")?;
        let cast = model.layer("Cast", [hidden]).attr("to", ElemType::I32).one()?;
        model.replace(y, cast)?;
        assert_eq!(model.fact(cast)?.sizes(), Some(vec![7]));
        let text = model.to_text()?;
        assert!(text.contains("int32[7] y") && text.contains("\"plugins\""), "{text}");
    }

    fn functions_take_attributes_and_cannot_recurse() {
        let mut model = parse(CHAIN)?;
        let x = model.value("x")?;
        assert_fails(model.define("my::F", ["x"], |body, [x]| Ok([body.op("my::F", [x])?])), "before a function calls");
        assert_fails(model.define("my::F", ["z"], |body, _| Ok([body.op("Neg", [x])?])), "another model");
        let slope = AttrValue::Reference { name: "slope".into(), kind: 1 };
        model.define("my::F", ["x"], |body, [x]| Ok([body.layer("LeakyRelu", [x]).attr("alpha", slope).one()?]))?;
        let call = model.layer("my::F", [x]).attr("slope", 0.5).one()?;
        model.replace(x, call)?;
        assert_eq!(run(&model, &[2], &[-4.0, 1.0])?, [2.0, 0.0]);
    }

    fn matches_give_nodes_and_attributes() {
        let model = parse("(float[2] x) => (float[2] y) { a = Elu<alpha = 2.0>(x) y = Add(x, a) }")?;
        let found = model.find("(p) => (r) { q = Elu<alpha = @k>(p) r = Add(q, p) }")?;
        assert_eq!((found[0].nodes(), found[0].attributes().float("k")), (&model.nodes()[..], Some(2.0)));
        assert_fails(found[0].value("s"), "no tensor `s`");
        assert_fails(model.find("(p, q) => (r) { r = Neg(p) }"), "no node reads the input `q`");
    }
}
