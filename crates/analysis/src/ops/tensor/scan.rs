//! Scan. In opset 8 every input and output has a batch axis first, and input 0 gives each entry's length.

use surgec_ir::{Array, Dim, GraphId};

use super::common::{entry_of, stack};
use super::control::{body_of, collect, fixed_point, forget_outputs, stack_results, stacked};
use crate::fact::{Datum, Fact};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, normal_axis};
use crate::ops::checks::MANY;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![Operator::new("Scan", scan).since(8).inputs(0..=MANY).outputs(1..=MANY).eval(eval_scan).free()]
}

/// The attributes of a Scan. Axes are those within one entry of a batch.
struct ScanAxes {
    body: GraphId,
    batched: bool,
    carried: usize,
    /// The axis of each scanned input, and whether it is read backwards.
    inputs: Vec<(i64, bool)>,
    /// The axis of each stacked output, and whether it is written backwards.
    outputs: Vec<(i64, bool)>,
}

impl ScanAxes {
    fn of(cx: &Call) -> OpResult<Self> {
        let batched = cx.opset() == 8;
        let scanned = cx.required_int("num_scan_inputs")?;
        let given = cx.input_count().saturating_sub(batched.into());
        require!((1..=given as i64).contains(&scanned), "it cannot scan {scanned} of {given} inputs");
        let carried = given - scanned as usize;
        require!(cx.output_count() >= carried, "it has fewer outputs than states");
        let list = |name: &str, count: usize| {
            let values = cx.ints(name).map_or_else(|| vec![0; count], <[i64]>::to_vec);
            require!(values.len() == count, "`{name}` needs {count} entries");
            Ok(values.into_iter())
        };
        let each = |axes, directions, count| -> OpResult<_> {
            Ok(list(axes, count)?.zip(list(directions, count)?.map(|direction| direction != 0)).collect())
        };
        let directions = if batched { "directions" } else { "scan_input_directions" };
        let inputs = each("scan_input_axes", directions, scanned as usize)?;
        let outputs = each("scan_output_axes", "scan_output_directions", cx.output_count() - carried)?;
        Ok(Self { body: body_of(cx, "body")?, batched, carried, inputs, outputs })
    }
}

/// Takes an axis off a fact, and unifies its size with `size`.
fn peel(cx: &mut Infer, fact: &mut Fact, axis: i64, size: &mut Dim) -> OpResult {
    *fact = match fact.shape().map(<[Dim]>::to_vec) {
        Some(mut shape) => {
            *size = cx.unify(*size, shape.remove(normal_axis(axis, shape.len())?))?;
            Fact::tensor(fact.elem(), shape)
        }
        None => Fact::of_elem(fact.elem()),
    };
    Ok(())
}

fn scan(cx: &mut Infer) -> OpResult {
    forget_outputs(cx);
    let layout = ScanAxes::of(cx)?;
    let given = (layout.batched.into()..cx.input_count()).map(|index| cx.input(index).cloned());
    let mut facts = given.collect::<OpResult<Vec<_>>>()?;
    let mut batch = Dim::UNKNOWN;
    let mut steps = Dim::UNKNOWN;
    if layout.batched {
        facts.iter_mut().try_for_each(|fact| peel(cx, fact, 0, &mut batch))?;
    }
    let (state, slices) = facts.split_at_mut(layout.carried);
    slices.iter_mut().zip(&layout.inputs).try_for_each(|(fact, &(axis, _))| peel(cx, fact, axis, &mut steps))?;
    let (mut results, outputs) = fixed_point(cx, layout.body, state, &|state| [state, slices].concat())?;
    require!(outputs.len() >= cx.output_count(), "its body has too few outputs");
    for (item, &(axis, _)) in outputs[layout.carried..].iter().zip(&layout.outputs) {
        results.push(stacked(item, axis, steps)?);
    }
    for (index, fact) in results.into_iter().enumerate() {
        match fact.shape().filter(|_| layout.batched) {
            Some(shape) => cx.set(index, Fact::tensor(fact.elem(), [&[batch], shape].concat())),
            None => cx.set(index, fact),
        }
    }
    Ok(())
}

/// Scans the first `length` steps of one entry of a batch, or all of them. Results are padded with zeros.
fn run(cx: &mut Eval, layout: &ScanAxes, inputs: &[Array], length: Option<usize>) -> OpResult<Vec<Array>> {
    let (state, scanned) = inputs.split_at(layout.carried);
    let axes = scanned.iter().zip(&layout.inputs).map(|(array, &(axis, _))| normal_axis(axis, array.rank()));
    let axes = axes.collect::<OpResult<Vec<_>>>()?;
    let steps = cx.reserve(&[scanned[0].shape()[axes[0]]])?;
    let length = length.unwrap_or(steps);
    require!(length <= steps, "a length is outside 0 to {steps}");
    let (mut state, mut lists) = (state.to_vec(), vec![Vec::new(); layout.outputs.len()]);
    for step in 0..length {
        for ((array, &axis), &(_, backwards)) in scanned.iter().zip(&axes).zip(&layout.inputs) {
            state.push(entry_of(array, axis, if backwards { length - 1 - step } else { step })?);
        }
        let mut results = cx.machine.run_body(layout.body, state.into_iter().map(Datum::from).collect())?;
        require!(results.len() >= layout.carried, "its body has too few outputs");
        collect(cx, &mut lists, results.split_off(layout.carried))?;
        let next: Option<_> = results.iter().map(|datum| datum.as_array().cloned()).collect();
        state = next.ok_or_else(|| OpError::Invalid("its state must be tensors".into()))?;
    }
    for (mut list, &(axis, backwards)) in lists.into_iter().zip(&layout.outputs) {
        if backwards {
            list.reverse();
        }
        if let Some(first) = list.first() {
            list.resize(steps, Array::zeros(first.elem(), first.shape()));
        }
        state.push(stack_results(cx, layout.body, state.len(), &list, axis)?);
    }
    Ok(state)
}

fn eval_scan(cx: &mut Eval) -> Outputs {
    let layout = ScanAxes::of(cx)?;
    let inputs = (layout.batched.into()..cx.input_count()).map(|index| cx.array(index).cloned());
    let inputs = inputs.collect::<OpResult<Vec<_>>>()?;
    if !layout.batched {
        return Ok(run(cx, &layout, &inputs, None)?.into_iter().map(Datum::from).collect());
    }
    let batch = cx.reserve(&inputs[0].shape()[..1])?;
    let lengths = cx.has_input(0).then(|| cx.input_ints(0)).transpose()?;
    require!(lengths.as_ref().is_none_or(|lengths| lengths.len() == batch), "it needs {batch} lengths");
    let mut lists = vec![Vec::new(); cx.output_count()];
    for entry in 0..batch {
        let own = inputs.iter().map(|array| entry_of(array, 0, entry)).collect::<OpResult<Vec<_>>>()?;
        let results = run(cx, &layout, &own, lengths.as_ref().map(|lengths| lengths[entry] as usize))?;
        lists.iter_mut().zip(results).for_each(|(list, result)| list.push(result));
    }
    lists.iter().map(|list| Ok(stack(cx, list, 0)?.into())).collect()
}
