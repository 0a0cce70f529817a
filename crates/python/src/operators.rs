//! Operators whose rules are Python functions.

use pyo3::prelude::*;
use surgec::ir::OpName;
use surgec::operator::{Call, Cost, Datum, Eval, Infer, OpError, OpResult, Operator, Traits};
use surgec::{Dim, Fact, Result, anyhow};

use crate::arrays::{RawArray, elem_of};
use crate::attributes;
use crate::boundary::{call_back, guarded};
use crate::dims::{Inferred, Size};
use crate::extending::{register, registry};

/// Each function is called with a list of inputs, and the attributes.
#[pyfunction]
pub(crate) fn register_operator(
    kind: &str,
    infer: Py<PyAny>,
    evaluate: Option<Py<PyAny>>,
    flops: Option<Py<PyAny>>,
) -> PyResult<()> {
    guarded(|| check_name(kind))?;
    let operator = Operator::from_closure(kind, move |call| infer_with(&infer, call));
    // Any call may raise, and a deferred one would do so while the model is written.
    let mut operator = operator.inputs(0..=usize::MAX).outputs(1..=usize::MAX).traits(Traits::FALLIBLE);
    if let Some(evaluate) = evaluate {
        operator =
            operator.eval_closure(move |call| Ok(call_back(|py| guarded(|| evaluate_with(evaluate.bind(py), call)))));
    }
    if let Some(flops) = flops {
        operator = operator.cost_closure(move |call| {
            let count: Option<Size> = call_on_types(&flops, call, |result| result.extract())?;
            count.map(|count| Cost::flops(count.dim())).ok_or(OpError::Unknown)
        });
    }
    register(|registry| registry.add_operator(operator));
    Ok(())
}

/// The built-in rules rely on what ONNX's operators mean, so those cannot be replaced.
fn check_name(kind: &str) -> Result<()> {
    let op = OpName::from(kind);
    anyhow::ensure!(!op.name().is_empty(), "an operator needs a name");
    let is_standard = op.domain().is_empty() && surgec::standard_registry().operators().get(op.kind()).is_some();
    anyhow::ensure!(!is_standard, "{op} is an operator of ONNX: name yours `domain::{op}`");
    Ok(())
}

#[pyfunction]
pub(crate) fn is_elementwise(kind: &str) -> bool {
    registry().operators().get(kind).is_some_and(|row| row.is(Traits::ELEMENTWISE))
}

/// Calls a rule once the type and the rank of each input are known, so that it need not test for them.
fn call_on_types<T>(rule: &Py<PyAny>, call: &Call, read: impl FnOnce(Bound<PyAny>) -> PyResult<T>) -> OpResult<T> {
    let inputs: Vec<Option<&Fact>> = (0..call.input_count()).map(|index| call.input(index).ok()).collect();
    if inputs.iter().flatten().any(|fact| fact.elem().is_none() || fact.rank().is_none()) {
        return Err(OpError::Unknown);
    }
    let types: Vec<_> = inputs.into_iter().map(|fact| fact.map(Inferred::of)).collect();
    Ok(call_back(|py| read(rule.bind(py).call1((types, guarded(|| attributes::all(py, call))?))?)))
}

fn infer_with(rule: &Py<PyAny>, call: &mut Infer) -> OpResult {
    // Outputs start with the first input's type, which only the rule can confirm.
    (0..call.output_count()).for_each(|index| call.set(index, Fact::default()));
    let outputs: Vec<Inferred> = call_on_types(rule, call, |result| result.extract())?;
    for (index, Inferred(code, shape)) in outputs.into_iter().enumerate() {
        call.set_elem(index, code.and_then(|code| elem_of(code).ok()));
        if let Some(shape) = shape {
            call.set_shape(index, Vec::from_iter(shape.into_iter().map(|size| size.map_or(Dim::UNKNOWN, Size::dim))));
        }
    }
    Ok(())
}

fn evaluate_with(rule: &Bound<PyAny>, call: &Eval) -> Result<Vec<Datum>> {
    let py = rule.py();
    let input = |index| call.optional(index)?.map(|array| RawArray::new(py, array)).transpose();
    let inputs = (0..call.input_count()).map(input).collect::<Result<Vec<_>>>()?;
    let results: Vec<RawArray> = rule.call1((inputs, attributes::all(py, call)?))?.extract()?;
    let checked = results.iter().enumerate().map(|(index, result)| {
        let array = result.to_array()?;
        let got = Fact::of_constant(&array.clone().into());
        if let Some(wanted) = call.output(index).ok().filter(|wanted| wanted.contradicts(&got)) {
            anyhow::bail!("`evaluate` of {} gives {got} for output {index}, but `infer` says {wanted}", call.kind());
        }
        Ok(array.into())
    });
    checked.collect()
}
