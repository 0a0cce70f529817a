//! Sizes that are computed as exporters do, and what they feed.

use surgec_ir::{Array, ElemType, Tensor};

use super::layout::{gathered, joined, sliced, squeeze, unsqueeze};
use super::{Motif, arithmetic, logic, require};
use crate::builder::Val;
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] =
    &[regroup, regroup, regroup, reshape_like, expand, expand, filled, slice, range, as_data, resize];

/// The size of an axis, as a scalar. It may be read from any value that seems to have it.
pub(super) fn size_of(x: Val, axis: usize) -> Option<Val> {
    let column = |y: Val, axis: usize| y.shapes().iter().map(|shape| shape[axis]).collect::<Vec<_>>();
    let matching = |y: Val| (0..y.rank()).find(|&own| column(y, own) == column(x, axis));
    let other = x.g.chance(0.3).then(|| x.g.find(|y| matching(y).is_some())).flatten();
    let (x, axis) = other.and_then(|y| Some((y, matching(y)?))).unwrap_or((x, axis));
    match x.g.below(5) {
        0 => squeeze(sliced(x.unary("Shape")?, 0, [axis as i64, axis as i64 + 1, 1])?, 0),
        1 if x.g.opset >= 15 => {
            squeeze(x.node("Shape").attr("start", x.spell(axis)).attr("end", axis as i64 + 1).one()?, 0)
        }
        _ => gathered(x.unary("Shape")?, 0, &[], &[x.spell(axis)]),
    }
}

fn int<'a>(x: Val<'a>, value: i64) -> Val<'a> {
    x.g.tensor(ElemType::I64, &[], &[value])
}

/// Some function of sizes, which may be negative.
fn formula(x: Val) -> Option<Val> {
    let g = x.g;
    let first = if g.chance(0.9) { size_of(x, x.axis()?)? } else { x.unary("Size")? };
    (0..g.below(4)).try_fold(first, |size, _| {
        let constant = int(x, g.pick(&[1, 2, 2, 3, 4, -1, -2]));
        let other = if g.chance(0.3) { size_of(x, x.axis()?)? } else { constant };
        match g.below(11) {
            0 if g.opset >= 12 => size.with(g.pick(&["Min", "Max"]), other),
            1 => size.with("Mod", other),
            2 => size.cast(ElemType::I32)?.cast(ElemType::I64),
            3 => g.node("Where", &[logic::compare(size, other)?, constant, size]).one(),
            4 => {
                let factor = g.filled(ElemType::F32, &[], g.pick(&[0.5, 1.5, 2.0, 3.0]));
                let scaled = size.cast(ElemType::F32)?.with(g.pick(&["Mul", "Div"]), factor)?.vouched();
                scaled.unary(g.pick(&["Floor", "Ceil", "Identity"]))?.vouched().cast(ElemType::I64)
            }
            5 => size.unary(g.pick(&["Neg", "Abs"])),
            _ => size.with(g.pick(&["Add", "Sub", "Mul", "Div"]), other),
        }
    })
}

fn vector<'a>(entries: impl IntoIterator<Item = Val<'a>>) -> Option<Val<'a>> {
    joined(&entries.into_iter().map(|entry| unsqueeze(entry, 0)).collect::<Option<Vec<_>>>()?, 0)
}

fn entries(x: Val) -> Option<Vec<Val>> {
    let entry = |(axis, size): (usize, Option<usize>)| match size {
        Some(size) if x.g.chance(0.5) => Some(int(x, size as i64)),
        _ => size_of(x, axis),
    };
    x.sizes().into_iter().enumerate().map(entry).collect()
}

fn shape(x: Val) -> Option<Val> {
    if x.g.chance(0.5) { x.unary("Shape") } else { vector(entries(x)?) }
}

fn reshaped<'a>(x: Val<'a>, target: Val<'a>) -> Option<Val<'a>> {
    let node = x.g.node("Reshape", &[x, target]);
    if x.g.opset >= 14 && x.g.chance(0.2) { node.attr("allowzero", 1i64) } else { node }.one()
}

fn regroup(x: Val) -> Option<Val> {
    let (g, axis, mut sizes) = (x.g, x.axis()?, entries(x)?);
    match g.below(6) {
        0 | 1 if axis > 0 => sizes[axis - 1] = sizes.remove(axis).with("Mul", sizes[axis - 1])?,
        2 => {
            // Half of 1 is a computed 0, which surgec assumes never to mean "copy".
            super::require(x.shapes().first()?[axis] != 1)?;
            sizes[axis] = sizes[axis].with("Div", int(x, 2))?;
            sizes.insert(axis + g.below(2), int(x, 2));
        }
        3 => sizes.insert(axis, int(x, 1)),
        4 => sizes = g.shuffled(sizes),
        _ => sizes[axis] = int(x, 0),
    }
    if g.chance(0.3) {
        let place = g.below(sizes.len());
        sizes[place] = int(x, -1);
    }
    reshaped(x, vector(sizes)?)
}

fn reshape_like(x: Val) -> Option<Val> {
    let counts = |y: Val| y.shapes().iter().map(|shape| shape.iter().product()).collect::<Vec<usize>>();
    let y = if x.g.chance(0.5) { arithmetic::activation(super::layout::reshape(x)?)? } else { x };
    reshaped(y, shape(x.g.find(|other| counts(other) == counts(x))?)?)
}

fn expand(x: Val) -> Option<Val> {
    let (g, other) = (x.g, x.partner());
    let (y, mut target) = (g.pick(&[x, other, x.operand(Numbers::Any)]), shape(g.pick(&[x, other]))?);
    if g.chance(0.3) {
        // PyTorch's `expand`, in which -1 keeps a size.
        let wish = vector(entries(x)?.into_iter().map(|entry| if g.chance(0.4) { int(x, -1) } else { entry }))?;
        let ones = constant_of_shape(wish.unary("Shape")?, ElemType::I64, 1.0)?;
        target = g.node("Where", &[wish.with("Equal", ones.with("Mul", int(x, -1))?)?, ones, wish]).one()?;
    } else if g.chance(0.2) {
        target = joined(&[vector([formula(x)?])?, target], 0)?;
    }
    let expanded = y.with("Expand", target)?;
    match g.below(3) {
        0 => arithmetic::with_constant(expanded),
        1 => x.with(g.pick(&["Add", "Mul", "Sub"]), expanded),
        _ => Some(expanded),
    }
}

fn constant_of_shape(shape: Val, elem: ElemType, value: f64) -> Option<Val> {
    shape.node("ConstantOfShape").attr("value", Tensor::from(Array::from_values(elem, &[1], vec![value]).ok()?)).one()
}

fn filled(x: Val) -> Option<Val> {
    let fill = constant_of_shape(shape(x.partner())?, x.elem(), x.g.pick(&[0.0, 1.0, 2.0]))?;
    x.with(x.g.pick(&["Add", "Mul", "Sub"]), fill)
}

fn slice(x: Val) -> Option<Val> {
    let (g, axis) = (x.g, x.axis().filter(|_| x.g.opset >= 10)?);
    let bound = |usual: i64| match g.below(3) {
        0 => Some(g.ints(&[usual])),
        1 => vector([size_of(x, axis)?.with("Sub", int(x, g.below(3) as i64))?]),
        _ => vector([formula(x)?]),
    };
    let start = if g.chance(0.5) { g.ints(&[0]) } else { bound(-1)? };
    let y = g
        .node("Slice", &[x, start, bound(i64::MAX)?, g.ints(&[x.spell(axis)]), g.ints(&[g.pick(&[1, 1, 1, 2, -1])])])
        .one();
    y.filter(|y| !y.shapes()[0].contains(&0) || g.chance(0.2))
}

fn range(x: Val) -> Option<Val> {
    let (g, axis) = (x.g, x.axis()?);
    let limit = if g.chance(0.6) { size_of(x, axis)? } else { formula(x)? };
    let positions = g.node("Range", &[int(x, g.pick(&[0, 0, 1])), limit, int(x, g.pick(&[1, 1, 2]))]).one()?;
    g.node("Gather", &[x, positions])
        .attr("axis", axis as i64)
        .one()
        .or_else(|| x.with("Add", positions.cast(x.elem())?))
}

fn as_data(x: Val) -> Option<Val> {
    let sizes =
        if x.g.chance(0.7) { formula(x)? } else { return arithmetic::chain(vector([formula(x)?, formula(x)?])?) };
    x.with(x.g.pick(&["Add", "Mul"]), sizes.cast(x.elem())?)
}

fn resize(x: Val) -> Option<Val> {
    let (g, factor) = (x.g, x.g.pick(&[1, 1, 2]));
    require(x.elem() == ElemType::F32 && x.rank() == 4 && !x.shapes().iter().any(|shape| shape.contains(&0)))?;
    let (scales, none) = (g.tensor(ElemType::F32, &[4], &[1, 1, factor, factor]), g.tensor(ElemType::F32, &[0], &[]));
    let node = match g.opset {
        9 => g.node("Upsample", &[x, scales]),
        10 => g.node("Resize", &[x, scales]),
        11 | 12 => g.node("Resize", &[x, none, scales]),
        _ if g.chance(0.5) => x.node("Resize").input(None).input(Some(scales)),
        _ => x.node("Resize").input(None).input(None).input(shape(x)?.with("Mul", g.ints(&[1, 1, factor, factor]))),
    };
    node.attr("mode", g.pick(&["nearest", "linear"])).one()
}
