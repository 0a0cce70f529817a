//! If, Loop and SequenceMap, and what Scan shares with Loop.

use surgec_ir::{Array, Dim, ElemType, Extent, GraphId, Module, Symbol};

use super::common::stack;
use super::sequence::{arrays_of, items_of};
use crate::fact::{Container, Datum, Fact};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, normal_axis};
use crate::ops::checks::{MANY, missing, single_entry};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("If", branch).bf16_since(16).eval(eval_branch),
        Operator::new("Loop", repeat).inputs(0..=MANY).eval(eval_repeat),
        Operator::new("SequenceMap", map).since(17).inputs(1..=MANY).eval(eval_map),
    ];
    rows.map(|row| row.outputs(0..=MANY).free()).into()
}

/// Visits of a body after which its state keeps nothing but its types.
const WIDENINGS: usize = 4;
/// The state of a body that is nested deeper has nothing but its types from the start, since visits multiply.
const WIDENED_DEPTH: usize = 4;
/// A Loop that has made this many trips and done this much work is taken to be endless, unless its count ends it soon.
const ENDLESS_TRIPS: i64 = 1 << 12;
const ENDLESS_WORK: u64 = 1 << 33;
/// A greater trip count is an exporter's way to say "no limit".
const LONGEST_COUNT: i64 = 1 << 20;

pub(super) fn body_of(cx: &Call, name: &str) -> OpResult<GraphId> {
    cx.body(name).ok_or_else(|| missing(name))
}

/// Outputs start with input 0's element type, which says nothing about what a body gives.
pub(super) fn forget_outputs(cx: &mut Infer) {
    (0..cx.output_count()).for_each(|index| cx.set(index, Fact::default()));
}

/// Whether a condition is provably true or false.
fn truth(fact: &Fact) -> Option<bool> {
    let &[value] = fact.contents()? else { return None };
    Some(value.as_int()? != 0)
}

fn is_true(datum: &Datum) -> OpResult<bool> {
    let condition = datum.as_array().filter(|array| array.elem() == ElemType::Bool && array.len() == 1);
    Ok(condition.ok_or_else(|| OpError::Invalid("a condition must be one boolean".into()))?.as_bytes() != [0])
}

fn array_of(datum: Datum) -> OpResult<Array> {
    if let Datum::Tensor(array) = datum {
        Ok(array)
    } else {
        Err(OpError::Invalid("its body must give a tensor".into()))
    }
}

fn branch(cx: &mut Infer) -> OpResult {
    forget_outputs(cx);
    let (then, otherwise) = (body_of(cx, "then_branch")?, body_of(cx, "else_branch")?);
    let takes_inputs = |module: &Module| !(module[then].inputs().is_empty() && module[otherwise].inputs().is_empty());
    require!(!cx.solver.module().is_some_and(takes_inputs), "a branch cannot have inputs");
    let (then, otherwise) = (cx.solver.body(then, &[])?, cx.solver.body(otherwise, &[])?);
    let count = cx.output_count();
    require!(then.len() == count && otherwise.len() == count, "each branch must give {count} outputs");
    let taken = truth(cx.input(0)?);
    for (index, (then, otherwise)) in then.into_iter().zip(otherwise).enumerate() {
        let elem = then.elem().or(otherwise.elem());
        let fact = match taken {
            Some(true) => then,
            Some(false) => otherwise,
            None => then.either(&otherwise),
        };
        cx.set(index, Fact { elem: fact.elem().or(elem), ..fact });
    }
    Ok(())
}

fn eval_branch(cx: &mut Eval) -> Outputs {
    let body = body_of(cx, if is_true(cx.datum(0)?)? { "then_branch" } else { "else_branch" })?;
    cx.machine.run_body(body, Vec::new())
}

/// Widens the carried `state` until it holds for every iteration, and gives it with the body's outputs. The state is
/// the body's first outputs, and `inputs` makes the body's inputs of it.
pub(super) fn fixed_point(
    cx: &mut Infer,
    body: GraphId,
    state: &[Fact],
    inputs: &dyn Fn(&[Fact]) -> Vec<Fact>,
) -> OpResult<(Vec<Fact>, Vec<Fact>)> {
    let enclosing = std::iter::successors(Some(body), |&graph| cx.solver.module()?.parent(graph)).count() - 1;
    let first =
        |fact: &Fact| if enclosing > WIDENED_DEPTH { Fact::of_elem(fact.elem()) } else { fact.without_values() };
    let mut state: Vec<Fact> = state.iter().map(first).collect();
    let mut visit = 0;
    loop {
        visit += 1;
        let outputs = cx.solver.body(body, &inputs(&state))?;
        require!(outputs.len() >= state.len(), "its body has too few outputs");
        let widen = |(before, after): (&Fact, &Fact)| match before.either(after).without_values() {
            // Types are static, so one that the body loses track of still holds.
            wider if visit < WIDENINGS => Fact { elem: before.elem(), ..wider },
            _ => Fact::of_elem(before.elem()),
        };
        let wider: Vec<Fact> = state.iter().zip(&outputs).map(widen).collect();
        if wider == state {
            return Ok((state, outputs));
        }
        state = wider;
    }
}

/// `count` results of a body, stacked along `axis`. If there may be none, runtimes keep only the static dims.
pub(super) fn stacked(item: &Fact, axis: i64, count: Dim) -> OpResult<Fact> {
    let Some(shape) = item.shape() else { return Ok(Fact::of_elem(item.elem())) };
    let kept = |&dim: &Dim| if dim.as_int().is_some() || count.at_least(1) { dim } else { Dim::UNKNOWN };
    let mut shape: Vec<Dim> = shape.iter().map(kept).collect();
    shape.insert(normal_axis(axis, shape.len() + 1)?, count);
    Ok(Fact::tensor(item.elem(), shape))
}

/// Stacks what each iteration gave for one output of a body. With no iteration, the declared type has to tell.
pub(super) fn stack_results(
    cx: &mut Eval,
    body: GraphId,
    output: usize,
    arrays: &[Array],
    axis: i64,
) -> OpResult<Array> {
    if !arrays.is_empty() {
        return stack(cx, arrays, axis);
    }
    let size = |extent: &Extent| if let Extent::Fixed(size) = *extent { usize::try_from(size).ok() } else { None };
    let declared = cx.machine.module().and_then(|module| module[body].outputs().get(output)?.declared.as_ref());
    let known = declared.and_then(|declared| {
        Some((declared.elem()?, declared.shape()?.iter().map(|dim| size(&dim.extent)).collect::<Option<Vec<_>>>()?))
    });
    let unknown = || OpError::Unsupported("its body never runs, and declares no static shape for its results".into());
    let (elem, mut shape) = known.ok_or_else(unknown)?;
    shape.insert(normal_axis(axis, shape.len() + 1)?, 0);
    Ok(Array::zeros(elem, &shape))
}

/// The shape of a Loop body's counter or condition: a scalar, unless the body declares it with one axis.
fn unit_shape(module: Option<&Module>, body: GraphId, input: usize) -> &'static [usize] {
    let rank =
        module.and_then(|module| Some(module[module[body].inputs().get(input)?.value].declared()?.shape()?.len()));
    if rank == Some(1) { &[1] } else { &[] }
}

fn repeat(cx: &mut Infer) -> OpResult {
    forget_outputs(cx);
    let body = body_of(cx, "body")?;
    let module = cx.solver.module();
    let carried = cx.input_count().saturating_sub(2);
    let formals = module.ok_or(OpError::Unknown)?[body].inputs();
    require!(formals.len() == carried + 2, "its body takes {} inputs, not {}", formals.len(), carried + 2);
    let limit = if cx.has_input(0) { single_entry(cx, 0)?.max(0) } else { Dim::UNKNOWN };
    let unit = |elem, input| Fact::tensor(elem, vec![Dim::ONE; unit_shape(module, body, input).len()]);
    let last = i64::try_from(limit.bounds().1 - 1).unwrap_or(i64::MAX).max(0);
    let counter = unit(ElemType::I64, 0).holding(Dim::within(Symbol::Entry(formals[0].value, 0), 0..=last));
    let mut state = vec![unit(ElemType::Bool, 1)];
    for index in 2..cx.input_count() {
        state.push(cx.input(index)?.clone());
    }
    // The body runs only while the condition holds.
    let inputs = |state: &[Fact]| [&[counter.clone(), state[0].clone().holding(Dim::ONE)], &state[1..]].concat();
    let (state, outputs) = fixed_point(cx, body, &state, &inputs)?;
    require!(outputs.len() > cx.output_count(), "its body has too few outputs");
    let starts = !cx.has_input(1) || truth(cx.input(1)?) == Some(true);
    let trips = if starts && truth(&outputs[0]) == Some(true) { limit } else { Dim::UNKNOWN };
    let runs = starts && (limit.at_least(1) || !cx.has_input(0));
    for (index, output) in outputs[1..].iter().enumerate() {
        let fact = match (state.get(index + 1), output.container()) {
            (None, _) => stacked(output, 0, trips)?,
            (Some(state), _) if runs => Fact { elem: state.elem(), ..output.without_values() },
            (Some(state), Some(Container::Optional { .. })) => state.clone(),
            // State that starts as an optional has the type that the body gives it.
            (Some(state), _) => state.unwrapped().clone(),
        };
        cx.set(index, fact);
    }
    Ok(())
}

fn eval_repeat(cx: &mut Eval) -> Outputs {
    let body = body_of(cx, "body")?;
    let [counter, condition] = [0, 1].map(|input| unit_shape(cx.machine.module(), body, input));
    let limit = if cx.has_input(0) { single_entry(cx, 0)?.as_int().ok_or(OpError::Unknown)? } else { i64::MAX };
    let mut state = vec![Array::of_bools(condition, [!cx.has_input(1) || is_true(cx.datum(1)?)?]).into()];
    for index in 2..cx.input_count() {
        state.push(cx.datum(index)?.clone());
    }
    let carried = state.len();
    let mut scanned = vec![Vec::new(); (cx.output_count() + 1).saturating_sub(carried)];
    let mut trip = 0;
    let allowed = cx.machine.budget().work();
    while trip < limit && is_true(&state[0])? {
        if limit > LONGEST_COUNT && trip >= ENDLESS_TRIPS && allowed - cx.machine.budget().work() > ENDLESS_WORK {
            return Err(OpError::Unsupported(format!("it has not ended after {trip} trips")));
        }
        state.insert(0, Array::new(counter, vec![trip]).into());
        state = cx.machine.run_body(body, state)?;
        require!(state.len() >= carried + scanned.len(), "its body has too few outputs");
        collect(cx, &mut scanned, state.split_off(carried))?;
        trip += 1;
    }
    state.remove(0);
    for (index, arrays) in scanned.iter().enumerate() {
        state.push(stack_results(cx, body, carried + index, arrays, 0)?.into());
    }
    Ok(state)
}

/// Appends each result of one iteration to its list.
pub(super) fn collect(cx: &mut Eval, lists: &mut [Vec<Array>], results: Vec<Datum>) -> OpResult {
    require!(results.len() >= lists.len(), "its body has too few outputs");
    for (list, result) in lists.iter_mut().zip(results) {
        let array = array_of(result)?;
        cx.machine.budget().admit(&[list.len() + 1, array.len().max(1)])?;
        list.push(array);
    }
    Ok(())
}

fn map(cx: &mut Infer) -> OpResult {
    forget_outputs(cx);
    let body = body_of(cx, "body")?;
    let (_, items) = items_of(cx)?;
    let item = |index| match cx.input(index)?.container() {
        Some(Container::Sequence { item, .. }) => Ok(item.clone()),
        _ => cx.input(index).cloned(),
    };
    let inputs = (0..cx.input_count()).map(item).collect::<OpResult<Vec<_>>>()?;
    for (index, item) in cx.solver.body(body, &inputs)?.into_iter().enumerate() {
        let items = items.as_ref().map(|items| vec![item.clone(); items.len()]);
        cx.set(index, Container::Sequence { item, items }.into());
    }
    Ok(())
}

fn eval_map(cx: &mut Eval) -> Outputs {
    let body = body_of(cx, "body")?;
    let length = arrays_of(cx.datum(0)?)?.len();
    let mut lists = vec![Vec::new(); cx.output_count()];
    for at in 0..length {
        let item = |index| match cx.datum(index)? {
            Datum::Sequence(arrays) => {
                require!(arrays.len() == length, "its sequences differ in length");
                Ok(arrays[at].clone().into())
            }
            other => Ok(other.clone()),
        };
        let inputs = (0..cx.input_count()).map(item).collect::<OpResult<_>>()?;
        let results = cx.machine.run_body(body, inputs)?;
        collect(cx, &mut lists, results)?;
    }
    Ok(lists.into_iter().map(Datum::Sequence).collect())
}
