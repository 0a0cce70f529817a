use surgec::{Array, ElemType, Model, Result};

pub(crate) type Test = (&'static str, fn() -> Result<()>);

/// Defines test functions, and lists them in `TESTS`.
macro_rules! tests {
    ($(fn $name:ident() $body:block)*) => {
        pub(crate) const TESTS: &[crate::support::Test] = &[$((concat!(module_path!(), "::", stringify!($name)), || {
            $body;
            Ok(())
        })),*];
    };
}
pub(crate) use tests;

pub(crate) fn text_of(graph: &str) -> String {
    format!("<ir_version: 8, opset_import: [\"\": 18]>\nmain {graph}")
}

pub(crate) fn parse(graph: &str) -> Result<Model> {
    Model::parse(&text_of(graph))
}

/// The operators of the nodes, in order.
pub(crate) fn kinds(model: &Model) -> String {
    model.nodes().into_iter().map(|node| model.read(node).unwrap().kind()).collect::<Vec<_>>().join(" ")
}

/// The model after a trip through a file.
pub(crate) fn reloaded(model: &Model) -> Result<Model> {
    let folder = tempfile::tempdir()?;
    model.save(folder.path().join("m.onnx"))?;
    Model::parse(&Model::load(folder.path().join("m.onnx"))?.to_text()?)
}

/// The first output of the saved model, for its one input.
pub(crate) fn run(model: &Model, shape: &[usize], values: &[f32]) -> Result<Vec<f32>> {
    let name = model.name(model.inputs()[0])?;
    let outputs =
        reloaded(model)?.run([(name.as_str(), Array::from_values(ElemType::F32, shape, values.to_vec())?)])?;
    Ok(outputs[0].values()?.into_owned())
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T>, phrase: &str) {
    let message = format!("{:#}", result.err().expect("it succeeded"));
    assert!(message.contains(phrase), "no `{phrase}` in: {message}");
}
