//! Small tensors through inference: constants are evaluated, and symbolic contents follow data movement.

use surgec_ir::{Array, Tensor, element_count};

use crate::fact::{Fact, MAX_CONTENTS};
use crate::operator::{Budget, Call, Operator, Traits};

/// Inference evaluates no tensor with more elements than this.
const MAX_EVALUATED: usize = 256;
const BUDGET: Budget = Budget::new(MAX_EVALUATED, 1 << 16);

/// Adds what can be known of the elements of a call's outputs, once the shape rule has run.
pub(super) fn propagate(operator: &Operator, call: &mut Call) {
    let data_dependent = operator.is(Traits::DATA_DEPENDENT);
    if !call.outputs.iter().flatten().all(|fact| data_dependent || fact.small_count(MAX_EVALUATED).is_some()) {
        return;
    }
    if operator.is(Traits::RESHAPES) {
        reshape(call);
    }
    let settled = |fact: &Fact| {
        fact.constant.is_some() || fact.contents().is_some_and(|contents| contents.iter().all(|entry| entry.is_known()))
    };
    if !call.outputs.iter().flatten().any(settled) && evaluate(operator, call).is_none() && operator.is(Traits::SELECTS)
    {
        follow(operator, call);
    }
}

fn reshape(call: &mut Call) -> Option<()> {
    let source = call.inputs.first()?.as_ref()?;
    let output = call.outputs.first_mut()?.as_mut()?;
    (output.contents, output.fractions) = (source.contents.clone(), source.fractions.clone());
    output.constant = Some(source.constant()?.reshaped(&output.sizes()?).ok()?);
    Some(())
}

fn small_array(fact: &Fact) -> Option<Array> {
    fact.constant().filter(|tensor| tensor.len() <= MAX_EVALUATED)?.load().ok()
}

fn evaluate(operator: &Operator, call: &mut Call) -> Option<()> {
    // Of CastLike's second input, only the type counts.
    let typed = |index: usize| index == 1 && operator.kind() == "CastLike";
    let given = || call.inputs.iter().enumerate();
    let constant =
        given().all(|(index, fact)| typed(index) || fact.as_ref().is_none_or(|fact| fact.constant.is_some()));
    if !constant || operator.is(Traits::RANDOM | Traits::QUANTIZATION) {
        return None;
    }
    let inputs = given().map(|(index, fact)| match fact {
        Some(fact) if typed(index) => Some(Some(Array::zeros(fact.elem?, &[0]))),
        Some(fact) => small_array(fact).map(Some),
        None => Some(None),
    });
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
    let positions = Array::vector(&(0..contents.len() as i64).collect::<Vec<_>>()).reshaped(&source.sizes()?).ok();
    let others =
        call.inputs[1..].iter().map(|fact| fact.as_ref().map_or(Some(None), |fact| small_array(fact).map(Some)));
    let inputs: Option<Vec<_>> = std::iter::once(Some(positions)).chain(others).collect();
    let results = operator.apply(call, call.opset, inputs?, call.outputs.len(), BUDGET).ok()?;
    for (output, moved) in call.outputs.iter_mut().zip(results).filter(|(_, moved)| moved.len() <= MAX_CONTENTS) {
        let entries = moved.as_slice::<i64>()?.iter().map(|&position| contents.get(position as usize).copied());
        output.as_mut()?.contents = entries.collect();
    }
    Some(())
}

/// The constant that a fact's contents spell, if they are all numbers.
pub(super) fn spelled_constant(fact: &Fact) -> Option<Tensor> {
    let values: Vec<i64> = fact.contents()?.iter().map(|entry| entry.as_int()).collect::<Option<_>>()?;
    let sizes = fact.sizes().filter(|sizes| element_count(sizes) == Some(values.len()))?;
    Some(Array::from_values(fact.elem?, &sizes, values).ok()?.into())
}
