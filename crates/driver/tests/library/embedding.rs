//! What a program that embeds surgec needs: bytes, threads, bodies, closures, whole compilations and stopping.

use surgec::operator::Operator;
use surgec::{
    Array, ClosurePass, Compilation, Effect, ElemType, Model, NodeRef, PassEditor, Patch, Rule, f16, interrupt, json,
};

use crate::support::tests;

fn parse(graph: &str) -> Model {
    Model::parse(&format!(r#"<ir_version: 8, opset_import: ["": 18, "my": 1]> g {graph}"#)).unwrap()
}

fn message<T>(result: surgec::Result<T>) -> String {
    format!("{:#}", result.err().expect("it should fail"))
}

tests! {
    fn a_model_goes_through_bytes_and_to_another_thread() {
        let bytes = parse("(float[2] x) => (float[2] y) { y = Neg(x) }").to_bytes()?;
        let model = Model::from_bytes(bytes.clone())?;
        assert_eq!(std::thread::spawn(move || model.to_bytes()).join().unwrap()?, bytes);
        assert!(Model::from_bytes(b"no model").is_err());
    }

    fn arrays_are_made_of_halves_and_of_bytes() {
        let halves = Array::vector(&[f16::ONE]);
        assert_eq!(Array::from_bytes(ElemType::F16, &[1], &[0x00, 0x3c])?, halves);
        assert_eq!(*Array::from_bytes(ElemType::I4, &[2], &[0xff, 0x07])?.to_raw(), [0x7f]);
        assert!(Array::from_bytes(ElemType::F32, &[2], &[0; 4]).is_err());
    }

    fn inputs_and_outputs_are_removed() {
        let mut model = parse("(float[2] x, float[2] z) => (float[2] a, float[2] b) { a = Neg(x) b = Neg(z) }");
        assert!(message(model.remove_input(model.value("z")?)).contains("still in use"));
        model.remove_output("b")?;
        model.cleanup()?;
        model.remove_input(model.value("z")?)?;
        assert_eq!((model.inputs().len(), model.outputs().len(), model.nodes().len()), (1, 1, 1));
    }

    fn bodies_are_built_and_edited() {
        let mut model = Model::new(21);
        let (x, flag) = (model.add_input("x", "float[1]")?, model.add_input("flag", "bool")?);
        let y = model.op("If", [flag])?;
        let branch = model.producer(y)?.unwrap();
        let late = model.op("Add", (x, 1.0))?;
        for (attribute, op) in [("then_branch", "Neg"), ("else_branch", "Abs")] {
            let body = model.add_body(branch, attribute)?;
            let mut body = model.edit(body)?;
            let result = body.op(op, [late])?;
            assert!(message(body.op(op, [y])).contains("cycle"));
            body.add_output("result", result)?;
        }
        model.add_output("y", y)?;
        let then_branch = model.bodies(branch)?[0];
        let mut body = model.edit(then_branch)?;
        let negated = body.value("result")?;
        let doubled = body.op("Mul", (negated, 2.0))?;
        body.replace(negated, doubled)?;
        assert_eq!(body.nodes().len(), 2);
        drop(body);
        assert!(model.replace(x, doubled).is_err() && model.op("Neg", [doubled]).is_err());
        let inputs = [("x", Array::vector(&[2f32])), ("flag", Array::of_bools(&[], [true]))];
        assert_eq!(Model::from_bytes(model.to_bytes()?)?.run(inputs)?, [Array::vector(&[-6f32])]);
    }

    fn closures_are_passes_rules_and_operators() {
        let factor = 3f32;
        let scale = Operator::from_closure("my::Scale", |call| call.same_shape()).eval_closure(move |call| {
            let scaled = call.array(0)?.values::<f32>()?.iter().map(|x| x * factor).collect();
            Ok(vec![Array::new(call.array(0)?.shape(), scaled).into()])
        });
        let drop_neg = || Rule::new("drop-neg", "-x = x", |node: NodeRef| Patch::forward(node, node.input(0)?)).on(&["Neg"]);
        let retype = ClosurePass::new("retype", "Changes each Neg").option("to", "Abs").effect(Effect::Exact).run(|cx, options| {
            PassEditor::run(cx, |model| {
                for node in model.nodes_of("Neg") {
                    if model.permit("retype", node)? {
                        model.set_op(node, options["to"].as_str().unwrap())?;
                    }
                }
                Ok(())
            })
        });
        let mut registry = surgec::standard_registry();
        registry.add_operator(scale).add_closure_pass(ClosurePass::new("wrong", "Drops Neg").rule(drop_neg)).add_closure_pass(retype);
        let model = parse("(float[8] x) => (float[8] y) { t = my.Scale(x) [flip] y = Neg(t) }").with_registry(registry);

        assert_eq!(model.run([("x", Array::vector(&[1f32; 8]))])?, [Array::vector(&[-3f32; 8])]);
        assert!(message(Compilation::new("wrong").verify().run(model.clone())).contains("`drop-neg` at Neg `flip`"));
        assert!(message(Compilation::new("retype").verify().run(model.clone())).contains("`retype` at Neg `flip`"));
        let mistyped = Compilation::of_json(json!({"version": 1, "passes": [{"pass": "retype", "to": 1}]}));
        assert!(message(mistyped.run(model.clone())).contains("takes a JSON string"));
        let compiled = Compilation::new("retype").set("retype.to", "Relu").run(model.clone())?;
        assert_eq!(compiled.model().nodes_of("Relu").len(), 1);
        assert!(Compilation::new("retype").protect("flip").run(model)?.model().nodes_of("Abs").is_empty());
    }

    fn a_compilation_gives_parts_files_and_a_report() {
        let (folder, model) = (tempfile::tempdir()?, parse("(float[N] x) => (float[N] y) { t = Erf(x) y = Neg(t) }"));
        let pipeline = json!({"version": 1, "passes": [{"pass": "partition", "unsupported": ["Erf"]}]});
        let compiled = Compilation::of_json(pipeline).dim("N", 2).verify().output(folder.path().join("out.onnx")).run(model)?;
        assert_eq!(compiled.parts()?.len(), 2);
        assert_eq!(compiled.model().to_bytes()?, std::fs::read(folder.path().join("out.onnx"))?);
        assert!(folder.path().join("out.parts/partition.json").exists());
        let report = compiled.report()?;
        assert_eq!(report.json()["passes"][0]["name"], "partition");
        assert!(report.to_string().contains("Verified") && report.html()?.contains("<title>"));
    }

    fn a_compilation_reaches_an_opset_and_replaces_a_shape() {
        let model = parse("(float[1,4] x) => (float[1,4] y) { y = HardSwish(x) }");
        let model = Compilation::new("simplify").opset(11).input_shape("x", &[2, 3]).verify().run(model)?.into_model();
        assert_eq!(model.module().opset(), 11);
        assert_eq!(model.fact(model.value("y")?)?.to_string(), "float[2, 3]");
    }

    fn models_are_composed() {
        let mut halve = Model::new(13);
        let whole = halve.add_input("whole", "float[M]")?;
        let half = halve.op("Mul", (whole, 0.5))?;
        halve.add_output("half", half)?;
        let mut model = parse("(float[N] x) => (float[N] y) { y = Neg(x) }");
        model.append(&halve, &[("whole", "y")], &["y"])?;
        model.prepend(&halve, &[])?;
        model.merge_beside(&halve, false)?;
        let results = model.run([("whole", Array::vector(&[8f32]))])?;
        assert_eq!(results, [-4f32, -2.0, 4.0].map(|number| Array::vector(&[number])));
        assert_eq!(model.outputs()[2].0, "other_half");
    }

    fn a_stop_passes_through_the_manager() {
        let halt = || Rule::new("halt", "stops", |_: NodeRef| interrupt::stop("enough"));
        let mut registry = surgec::standard_registry();
        registry.add_closure_pass(ClosurePass::new("halt", "Stops").rule(halt));
        let mut model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }").with_registry(registry);
        let stopped = interrupt::interruptible(|| Ok(()), || model.run_pipeline("halt").map(drop));
        assert_eq!((stopped.unwrap_err().to_string().as_str(), model.nodes().len()), ("enough", 1));
    }
}
