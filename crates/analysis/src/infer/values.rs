//! Small tensors through inference: constants are evaluated, and symbolic contents follow data movement.

use surgec_ir::{Array, Dim, Tensor, element_count};

use crate::fact::{Fact, MAX_CONTENTS};
use crate::operator::{Budget, Call, Operator, Traits};

/// Inference evaluates no tensor with more elements than this.
const MAX_EVALUATED: usize = 256;
const BUDGET: Budget = Budget::new(MAX_EVALUATED, 1 << 16);

/// Adds what can be known of the elements of a call's outputs, once the shape rule has run.
pub(super) fn propagate(operator: &Operator, call: &mut Call) {
    let small = |fact: &Fact| fact.count().and_then(Dim::as_size).is_some_and(|count| count <= MAX_EVALUATED);
    let unknown = |fact: &Fact| fact.contents.is_none() && fact.constant.is_none();
    if call.outputs.iter().flatten().all(|fact| small(fact) && unknown(fact)) {
        let _known = evaluate(operator, call).or_else(|| follow(operator, call));
    }
}

fn small_array(fact: &Fact) -> Option<Array> {
    fact.constant().filter(|tensor| tensor.len() <= MAX_EVALUATED)?.load().ok()
}

fn evaluate(operator: &Operator, call: &mut Call) -> Option<()> {
    let constant = call.inputs.iter().flatten().all(|fact| fact.constant.is_some());
    if !constant || operator.is(Traits::RANDOM | Traits::QUANTIZATION) {
        return None;
    }
    let inputs = call.inputs.iter().map(|fact| fact.as_ref().map_or(Some(None), |fact| small_array(fact).map(Some)));
    let results =
        operator.apply(call, call.opset, inputs.collect::<Option<Vec<_>>>()?, call.outputs.len(), BUDGET).ok()?;
    for (output, result) in call.outputs.iter_mut().zip(results).filter(|(output, _)| output.is_some()) {
        *output = Some(Fact::of_constant(&result.into()));
    }
    Some(())
}

/// Runs the evaluator on the positions of input 0's entries, to see where each ends up.
fn follow(operator: &Operator, call: &mut Call) -> Option<()> {
    let source = call.input(0).ok()?;
    let contents = source.contents.clone()?;
    if operator.is(Traits::RESHAPES) {
        call.outputs.first_mut()?.as_mut()?.contents = Some(contents);
    } else if operator.is(Traits::SELECTS) {
        let positions = Array::vector(&(0..contents.len() as i64).collect::<Vec<_>>()).reshaped(&source.sizes()?).ok();
        let others =
            call.inputs[1..].iter().map(|fact| fact.as_ref().map_or(Some(None), |fact| small_array(fact).map(Some)));
        let inputs: Option<Vec<_>> = std::iter::once(Some(positions)).chain(others).collect();
        let results = operator.apply(call, call.opset, inputs?, call.outputs.len(), BUDGET).ok()?;
        for (output, moved) in call.outputs.iter_mut().zip(results).filter(|(_, moved)| moved.len() <= MAX_CONTENTS) {
            let entries = moved.as_slice::<i64>()?.iter().map(|&position| contents.get(position as usize).copied());
            output.as_mut()?.contents = entries.collect();
        }
    }
    Some(())
}

/// The constant that a fact's contents spell, if they are all numbers.
pub(super) fn spelled_constant(fact: &Fact) -> Option<Tensor> {
    let values: Vec<i64> = fact.contents()?.iter().map(|entry| entry.as_int()).collect::<Option<_>>()?;
    let sizes = fact.sizes().filter(|sizes| element_count(sizes) == Some(values.len()))?;
    Some(Array::from_values(fact.elem?, &sizes, values).ok()?.into())
}
