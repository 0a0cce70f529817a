//! Pad and CenterCropPad.

use surgec_ir::{Array, Dim};

use super::common::{axes_or_first, empty_output, entries, entries_from, keep_rank, number, one, take};
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{same_elem, single_entry};
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Pad", pad).inputs(1..=4).traits(Traits::CHOOSES).bf16_since(13).eval(eval_pad).free(),
        Operator::new("CenterCropPad", center).since(18).inputs(2..=2).bf16_since(18).eval(eval_center).free(),
    ]
}

impl Call<'_> {
    /// What a Pad adds before and after each axis of its input. A negative amount crops, and one may be unknown.
    pub fn pad_amounts(&self) -> OpResult<Vec<(Dim, Dim)>> {
        let rank = self.rank(0)?;
        let axes = axes_or_first(self, 3, rank)?;
        let pads = entries_from(self, "pads", 1)?;
        require!(pads.len() == 2 * axes.len(), "it has {} pads for {} axes", pads.len(), axes.len());
        let mut amounts = vec![(Dim::ZERO, Dim::ZERO); rank];
        axes.iter().enumerate().for_each(|(at, &axis)| amounts[axis] = (pads[at], pads[at + axes.len()]));
        Ok(amounts)
    }
}

enum Filling {
    Constant(Array),
    /// The entry to repeat, given a position before or after an axis and the size of that axis.
    Repeat(fn(i64, i64) -> i64),
}

fn pad(cx: &mut Infer) -> OpResult {
    same_elem(cx, [0, 2])?;
    let mode = cx.text("mode").unwrap_or("constant");
    require!(matches!(mode, "constant" | "edge" | "reflect" | "wrap"), "the mode {mode:?} is unknown");
    if cx.has_input(2) && mode == "constant" {
        single_entry(cx, 2)?;
    }
    keep_rank(cx)?;
    let padded = cx.shape(0)?.into_iter().zip(cx.pad_amounts()?).map(|(dim, (before, after))| dim + before + after);
    cx.set_shape(0, padded.collect::<Vec<_>>());
    Ok(())
}

fn eval_pad(cx: &mut Eval) -> Outputs {
    let elem = cx.elem(0)?;
    let filling = match (cx.text("mode"), cx.optional(2)?, cx.float("value")) {
        (Some("edge"), ..) => Filling::Repeat(|at, size| at.clamp(0, size - 1)),
        (Some("wrap"), ..) => Filling::Repeat(i64::rem_euclid),
        (Some("reflect"), ..) => {
            Filling::Repeat(|at, size| size - 1 - (at.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs())
        }
        (_, Some(value), _) => Filling::Constant(value.reshaped(&[])?),
        (_, _, Some(value)) => Filling::Constant(Array::scalar(value).cast(elem)?),
        _ => Filling::Constant(Array::zeros(elem, &[])),
    };
    padded(cx, &cx.pad_amounts()?, &filling)
}

/// Crops first, so that what is repeated comes from the part that stays.
fn padded(cx: &Eval, amounts: &[(Dim, Dim)], filling: &Filling) -> Outputs {
    if let Some(empty) = empty_output(cx)? {
        return one(empty);
    }
    let amounts = amounts.iter().map(|&(before, after)| Ok((number(before)?, number(after)?)));
    let amounts = amounts.collect::<OpResult<Vec<_>>>()?;
    let mut array = cx.array(0)?.clone();
    for (axis, &(before, after)) in amounts.iter().enumerate() {
        let size = array.shape()[axis];
        let cut = |amount: i64| amount.min(0).unsigned_abs() as usize;
        array = array.sliced(axis, cut(before).min(size)..size.saturating_sub(cut(after)))?;
    }
    match filling {
        Filling::Constant(value) if array.is_empty() => return one(value.broadcast_to(&cx.output_sizes(0)?)?),
        _ if array.is_empty() => return Err(OpError::Invalid("an empty tensor has nothing to repeat".into())),
        _ => {}
    }
    for (axis, &(before, after)) in amounts.iter().enumerate() {
        if before <= 0 && after <= 0 {
            continue;
        }
        let before = before.max(0);
        let after = after.max(0);
        let size = array.shape()[axis] as i64;
        array = match filling {
            Filling::Repeat(source) => {
                take(&array, axis, &(-before..size + after).map(|at| source(at, size) as usize).collect::<Vec<_>>())?
            }
            Filling::Constant(value) => {
                let [before, after] = [before, after].map(|width| {
                    let mut shape = array.shape().to_vec();
                    shape[axis] = width as usize;
                    value.broadcast_to(&shape)
                });
                Array::concat(&[&before?, &array, &after?], axis)?
            }
        };
    }
    one(array)
}

fn center(cx: &mut Infer) -> OpResult {
    keep_rank(cx)?;
    let mut shape = cx.shape(0)?;
    let sizes = entries(cx, 1)?;
    let axes = axes_or_first(cx, 2, shape.len())?;
    require!(axes.len() == sizes.len(), "it has {} sizes for {} axes", sizes.len(), axes.len());
    axes.into_iter().zip(sizes).for_each(|(axis, size)| shape[axis] = size);
    cx.set_shape(0, shape);
    Ok(())
}

fn eval_center(cx: &mut Eval) -> Outputs {
    let growth = cx.output_sizes(0)?.into_iter().zip(cx.array(0)?.shape()).map(|(to, &from)| to as i64 - from as i64);
    let amounts: Vec<_> = growth.map(|growth| ((growth / 2).into(), (growth - growth / 2).into())).collect();
    padded(cx, &amounts, &Filling::Constant(Array::zeros(cx.elem(0)?, &[])))
}
