//! Scatter, ScatterElements, ScatterND and TensorScatter.

use surgec_ir::{Array, ElemType};

use super::common::{one, require_indices};
use super::gather::{addressed_shape, check_elements, element_positions, tuple_starts};
use crate::operator::{Call, Cost, Eval, FloatForms, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{expect_shape, same_elem};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    let rows = [
        Operator::new("Scatter", scatter_elements)
            .since(9)
            .inputs(3..=3)
            .traits(Traits::CHOOSES)
            .floats(FloatForms::WITHOUT_BF16)
            .eval(eval_elements),
        Operator::new("ScatterElements", scatter_elements)
            .since(11)
            .inputs(3..=3)
            .traits(Traits::CHOOSES)
            .bf16_since(13)
            .eval(eval_elements),
        Operator::new("ScatterND", scatter_nd)
            .since(11)
            .inputs(3..=3)
            .traits(Traits::CHOOSES)
            .bf16_since(13)
            .eval(eval_nd),
        Operator::new("TensorScatter", tensor_scatter).since(24).inputs(2..=3).bf16_since(24).eval(eval_tensor_scatter),
    ];
    rows.map(|row| row.traits(Traits::FALLIBLE).cost(cost)).into()
}

#[derive(Clone, Copy, PartialEq)]
enum ScatterReduction {
    Add,
    Mul,
    Max,
    Min,
    Mean,
}

fn reduction(cx: &Call) -> OpResult<Option<ScatterReduction>> {
    Ok(Some(match cx.text("reduction").unwrap_or("none") {
        "none" => return Ok(None),
        "add" => ScatterReduction::Add,
        "mul" => ScatterReduction::Mul,
        "max" => ScatterReduction::Max,
        "min" => ScatterReduction::Min,
        "mean" => ScatterReduction::Mean,
        other => return Err(OpError::Unsupported(format!("the reduction {other:?} is unknown"))),
    }))
}

fn cost(cx: &Call) -> OpResult<Cost> {
    Ok(if reduction(cx)?.is_some() { Cost::flops(cx.count(2)?) } else { Cost::FREE })
}

fn scatter_elements(cx: &mut Infer) -> OpResult {
    same_elem(cx, [0, 2])?;
    cx.same_shape()?;
    check_elements(cx)?;
    expect_shape(cx, 2, &cx.shape(1)?)
}

fn scatter_nd(cx: &mut Infer) -> OpResult {
    same_elem(cx, [0, 2])?;
    cx.same_shape()?;
    expect_shape(cx, 2, &addressed_shape(cx, 0)?)
}

fn eval_elements(cx: &mut Eval) -> Outputs {
    apply(cx, &element_positions(cx.array(0)?.shape(), cx.array(1)?, cx.axis(0)?)?)
}

fn eval_nd(cx: &mut Eval) -> Outputs {
    if cx.array(2)?.is_empty() {
        return one(cx.array(0)?.clone());
    }
    let (starts, run) = tuple_starts(cx.array(0)?.shape(), cx.array(1)?, 0)?;
    apply(cx, &starts.into_iter().flat_map(|start| start..start + run).collect::<Vec<_>>())
}

/// Combines each update with the element at its position. Without a reduction, the last update of a position wins.
fn apply(cx: &Eval, positions: &[usize]) -> Outputs {
    let (data, updates) = (cx.array(0)?, cx.array(2)?);
    let (elem, shape) = (data.elem(), data.shape());
    let Some(reduction) = reduction(cx)? else { return one(data.scattered(positions, updates)?) };
    let mut counts = vec![1u32; data.len()];
    if reduction == ScatterReduction::Mean {
        positions.iter().for_each(|&at| counts[at] += 1);
    }
    if elem.is_float() {
        let mut values = data.values::<f64>()?.into_owned();
        for (&at, &update) in positions.iter().zip(updates.values::<f64>()?.iter()) {
            values[at] = reduction.of_floats(values[at], update);
        }
        let means = values.into_iter().zip(counts).map(|(value, count)| value / f64::from(count));
        return one(Array::from_values(elem, shape, means.collect())?);
    }
    let mut values = wide_ints(data)?;
    positions
        .iter()
        .zip(wide_ints(updates)?)
        .for_each(|(&at, update)| values[at] = reduction.of_ints(values[at], update));
    let means = values.into_iter().zip(counts).map(|(value, count)| value.div_euclid(count.into()) as u64);
    one(Array::from_values(elem, shape, means.collect())?)
}

fn wide_ints(array: &Array) -> OpResult<Vec<i128>> {
    match array.elem() {
        ElemType::U64 => Ok(array.values::<u64>()?.iter().map(|&value| value.into()).collect()),
        elem if elem.int_range().is_some() => Ok(array.values::<i64>()?.iter().map(|&value| value.into()).collect()),
        elem => Err(OpError::Unsupported(format!("{elem} elements cannot be reduced"))),
    }
}

impl ScatterReduction {
    fn of_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add | Self::Mean => a + b,
            Self::Mul => a * b,
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Self::Max => a.max(b),
            Self::Min => a.min(b),
        }
    }

    fn of_ints(self, a: i128, b: i128) -> i128 {
        match self {
            Self::Add | Self::Mean => a.wrapping_add(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Max => a.max(b),
            Self::Min => a.min(b),
        }
    }
}

fn tensor_scatter(cx: &mut Infer) -> OpResult {
    same_elem(cx, [0, 1])?;
    cx.same_shape()?;
    let cache = cx.shape(0)?;
    let update = cx.shape(1)?;
    let axis = cx.axis(-2)?;
    require!(axis > 0, "`axis` cannot be the batch axis");
    let fits = cache.len() == update.len()
        && !update[axis].at_least(cache[axis] + 1)
        && (0..cache.len()).all(|at| at == axis || cx.unify(cache[at], update[at]).is_ok());
    require!(fits, "the update {update:?} does not fit the cache {cache:?}");
    if cx.has_input(2) {
        require_indices(cx, 2)?;
        let [batch] = cx.shape_of_rank(2)?;
        cx.unify(cache[0], batch)?;
    }
    Ok(())
}

fn eval_tensor_scatter(cx: &mut Eval) -> Outputs {
    let cache = cx.array(0)?;
    let update = cx.array(1)?;
    let axis = cx.axis(-2)?;
    if update.is_empty() {
        return one(cache.clone());
    }
    let offsets = if cx.has_input(2) { cx.input_ints(2)? } else { vec![0; cache.shape()[0]] };
    let capacity = cache.shape()[axis];
    let length = update.shape()[axis];
    let circular = cx.text("mode") == Some("circular");
    let rows: usize = cache.shape()[..axis].iter().product();
    let run: usize = cache.shape()[axis + 1..].iter().product();
    let mut positions = Vec::with_capacity(update.len());
    for row in 0..rows {
        let offset = offsets[row / (rows / offsets.len())];
        let fits = usize::try_from(offset).is_ok_and(|offset| circular || offset + length <= capacity);
        require!(fits, "writing {length} entries at {offset} does not fit a cache of {capacity}");
        for start in (0..length).map(|at| (row * capacity + (offset as usize + at) % capacity) * run) {
            positions.extend(start..start + run);
        }
    }
    one(cache.scattered(&positions, update)?)
}
