//! Chains of operators that only move elements.

use surgec_ir::ElemType;

use super::{Motif, arithmetic, require, spelled};
use crate::builder::Val;
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] = &[
    transpose,
    reshape,
    moves,
    moves,
    there_and_back,
    there_and_back,
    slice,
    slices,
    gather,
    pieces,
    pieces,
    concat,
    concat,
    pad,
    repeat,
    tile,
    squeeze_all,
    rows,
];

pub(super) fn permuted<'a>(x: Val<'a>, perm: &[usize]) -> Option<Val<'a>> {
    x.node("Transpose").attr("perm", perm.iter().map(|&axis| axis as i64).collect::<Vec<_>>()).one()
}

pub(super) fn transpose(x: Val) -> Option<Val> {
    require(x.rank() > 0)?;
    if x.g.chance(0.1) { x.unary("Transpose") } else { permuted(x, &x.g.shuffled(0..x.rank())) }
}

pub(super) fn unsqueeze(x: Val, axis: usize) -> Option<Val> {
    let from_end = x.g.opset >= 11 && x.g.chance(0.3);
    x.node("Unsqueeze").list("axes", 13, &[axis as i64 - if from_end { x.rank() as i64 + 1 } else { 0 }]).one()
}

pub(super) fn squeeze(x: Val, axis: usize) -> Option<Val> {
    x.node("Squeeze").list("axes", 13, &[x.spell(axis)]).one()
}

/// Which axes go depends on the sizes.
fn squeeze_all(x: Val) -> Option<Val> {
    x.unary("Squeeze")?.with("Reshape", x.g.ints(&[-1]))
}

/// A constant target for a shape whose first `copied` axes are those of the input.
pub(super) fn target<'a>(x: Val<'a>, sizes: &[Option<usize>], copied: usize) -> Option<Val<'a>> {
    let entry = |(axis, size): (usize, &Option<usize>)| match size {
        _ if axis < copied && x.g.chance(if size.is_none() { 0.8 } else { 0.2 }) => 0,
        Some(size) => *size as i64,
        None => -1,
    };
    let mut entries: Vec<i64> = sizes.iter().enumerate().map(entry).collect();
    if !entries.contains(&-1) && !entries.is_empty() && x.g.chance(0.3) {
        entries[x.g.below(sizes.len())] = -1;
    }
    (entries.iter().filter(|&&entry| entry == -1).count() < 2).then(|| x.g.ints(&entries))
}

pub(super) fn reshape(x: Val) -> Option<Val> {
    let (g, mut sizes) = (x.g, x.sizes());
    let copied = match g.below(8) {
        0 => return unsqueeze(x, g.below(x.rank() + 1)),
        1 => return squeeze(x, x.fixed_axis(|size| size == 1)?.0),
        2 => return x.node("Flatten").attr("axis", x.spell(x.axis()?)).one(),
        3 | 4 => {
            let axis = x.axis().filter(|axis| axis + 1 < x.rank())?;
            sizes[axis] = sizes.remove(axis).zip(sizes[axis]).map(|(a, b)| a * b);
            axis
        }
        5 | 6 => {
            let (axis, size) = x.fixed_axis(|size| size > 1)?;
            let factor = g.shuffled(1..=size).into_iter().find(|factor| size % factor == 0)?;
            sizes.splice(axis..=axis, [Some(factor), Some(size / factor)]);
            axis
        }
        _ => x.rank(),
    };
    x.with("Reshape", target(x, &sizes, copied)?)
}

pub(super) fn moves(x: Val) -> Option<Val> {
    Some((0..2 + x.g.below(4)).fold(x, |y, _| x.g.pick(&[transpose as Motif, reshape, reshape])(y).unwrap_or(y)))
}

/// A Transpose or reshape, some arithmetic, and its inverse.
fn there_and_back(x: Val) -> Option<Val> {
    let (g, perm) = (x.g, x.g.shuffled(0..x.rank()));
    require(x.rank() > 0 && x.elem().bits() > 8)?;
    let transposes = g.chance(0.7);
    let mut y = if transposes { permuted(x, &perm)? } else { reshape(x)? };
    for _ in 0..g.below(4) {
        let between = [
            arithmetic::with_constant as Motif,
            arithmetic::activation,
            spelled::softmax,
            spelled::reduction,
            slice,
            pad,
            concat,
        ];
        y = match g.chance(0.25) {
            true => y.with(g.pick(&["Add", "Mul"]), permuted(x.partner(), &perm)?),
            false => g.pick(&between)(y),
        }
        .unwrap_or(y);
    }
    let inverse: Vec<usize> = (0..perm.len()).filter_map(|axis| perm.iter().position(|&own| own == axis)).collect();
    if transposes {
        permuted(y, &inverse).or_else(|| transpose(y))
    } else {
        y.with("Reshape", target(x, &x.sizes(), 0)?)
    }
}

pub(super) fn sliced(x: Val, axis: usize, [start, end, step]: [i64; 3]) -> Option<Val> {
    let node = x.node("Slice").list("starts", 10, &[start]).list("ends", 10, &[end]).list("axes", 10, &[x.spell(axis)]);
    require(step == 1 || x.g.opset >= 10)?;
    if x.g.opset >= 10 && (step != 1 || x.g.chance(0.5)) { node.list("steps", 10, &[step]) } else { node }.one()
}

fn slice_along(x: Val, axis: usize) -> Option<Val> {
    let g = x.g;
    let bounds = match g.chance(0.8) {
        true => [
            g.pick(&[0, 0, 1, 2, -1, -2, -3, -99]),
            g.pick(&[i64::MAX, i64::MAX, 99, -1, 1, 2, 3, 4]),
            g.pick(&[1, 1, 1, 2, 3]),
        ],
        false => {
            [g.pick(&[-1, -1, -2, 2, i64::MAX]), g.pick(&[i64::MIN, i64::MIN + 1, -99, 0, -3]), g.pick(&[-1, -1, -2])]
        }
    };
    sliced(x, axis, bounds).filter(|y| !y.shapes()[0].contains(&0) || g.chance(0.2))
}

fn slice(x: Val) -> Option<Val> {
    slice_along(x, x.axis()?)
}

fn slices(x: Val) -> Option<Val> {
    let axis = x.axis()?;
    let part = |y| if x.g.chance(0.6) { slice_along(y, axis) } else { gather_along(y, axis) };
    part(part(x).filter(|y| y.rank() > axis)?)
}

pub(super) fn gathered<'a>(x: Val<'a>, axis: usize, shape: &[usize], indices: &[i64]) -> Option<Val<'a>> {
    let indices = x.g.tensor(x.g.mostly(ElemType::I64, ElemType::I32), shape, indices);
    x.g.node("Gather", &[x, indices]).attr("axis", x.spell(axis)).one()
}

fn gather_along(x: Val, axis: usize) -> Option<Val> {
    let (g, size) = (x.g, x.sizes()[axis].unwrap_or(2));
    let shape = &g.pick(&[vec![], vec![], vec![1], vec![2], vec![3], vec![size], vec![1, size], vec![2, 2]]);
    let (in_order, from_end) = (g.chance(0.4), if g.opset >= 11 { 0.2 } else { 0.0 });
    let index = |place| {
        if in_order { place as i64 } else { g.below(size) as i64 - if g.chance(from_end) { size as i64 } else { 0 } }
    };
    gathered(x, axis, shape, &(0..shape.iter().product::<usize>()).map(index).collect::<Vec<_>>())
}

fn gather(x: Val) -> Option<Val> {
    let axis = x.axis()?;
    gather_along(x, axis).and_then(|y| if x.g.chance(0.3) { unsqueeze(y, axis) } else { Some(y) })
}

pub(super) fn joined<'a>(parts: &[Val<'a>], axis: usize) -> Option<Val<'a>> {
    let first = parts.first()?;
    first.g.node("Concat", parts).attr("axis", first.spell(axis)).one()
}

pub(super) fn split<'a>(x: Val<'a>, axis: usize, lengths: &[i64]) -> Option<Vec<Val<'a>>> {
    let node = x.node("Split").attr("axis", x.spell(axis));
    match lengths.iter().all(|&length| length == lengths[0]) && x.g.chance(0.5) {
        true if x.g.opset >= 18 => node.attr("num_outputs", lengths.len() as i64),
        true => node,
        false => node.list("split", 13, lengths),
    }
    .many(lengths.len())
}

/// Takes a tensor apart along one axis, and puts it together again.
fn pieces(x: Val) -> Option<Val> {
    let (g, (axis, size)) = (x.g, x.fixed_axis(|size| (2..=8).contains(&size))?);
    let cuts: Vec<i64> = (0..=size as i64).filter(|&cut| cut == 0 || cut == size as i64 || g.chance(0.5)).collect();
    let mut parts: Vec<Val> = match g.below(3) {
        0 => split(x, axis, &cuts.windows(2).map(|cut| cut[1] - cut[0]).collect::<Vec<_>>())?,
        1 => cuts
            .windows(2)
            .map(|cut| sliced(x, axis, [cut[0], g.mostly(cut[1], cut[1] + 1), 1]))
            .collect::<Option<_>>()?,
        _ => (0..size as i64).map(|index| gathered(x, axis, &[], &[index])).collect::<Option<_>>()?,
    };
    if g.chance(0.3) {
        parts = g.shuffled(parts);
        parts.truncate(1 + g.below(size));
    }
    if x.elem().bits() > 8 && g.chance(0.4) {
        parts = parts.into_iter().map(arithmetic::activation).collect::<Option<_>>()?;
    }
    let axis = if g.chance(0.8) { axis } else { x.axis()? };
    if parts[0].rank() < x.rank() || g.chance(0.1) {
        parts = parts.into_iter().map(|part| unsqueeze(part, axis)).collect::<Option<_>>()?;
    }
    joined(&parts, axis)
}

fn concat(x: Val) -> Option<Val> {
    let (g, axis) = (x.g, x.axis()?);
    let others =
        |y: Val| y.shapes().into_iter().map(|shape| [&shape[..axis], &shape[axis + 1..]].concat()).collect::<Vec<_>>();
    let part = |_| match g.below(8) {
        0 => sliced(x, axis, [0, 0, 1]),
        1 => joined(&[x, x], g.mostly(axis, 0)),
        2 => slice_along(x, axis),
        3 => Some(g.random(x.elem(), &x.sizes().into_iter().collect::<Option<Vec<_>>>()?, Numbers::Any)),
        _ => g.find(|y| y.elem() == x.elem() && y.rank() == x.rank() && others(y) == others(x)),
    };
    let parts = g.shuffled((0..g.below(4)).filter_map(part).chain([x]));
    let (y, lengths) =
        (joined(&parts, axis)?, parts.iter().map(|part| Some(part.sizes()[axis]? as i64)).collect::<Option<Vec<_>>>());
    match g.below(6) {
        0 => Some(g.pick(&split(y, axis, &g.mostly(lengths.clone()?, g.shuffled(lengths?)))?)),
        1 => slice_along(y, axis),
        2 => gather_along(y, axis),
        _ => Some(y),
    }
}

pub(super) fn padded<'a>(x: Val<'a>, pads: &[i64]) -> Option<Val<'a>> {
    require(x.is_float() || (x.g.opset >= 11 && x.elem().bits() > 8))?;
    let node = x.node("Pad").list("pads", 11, pads);
    match x.g.below(10) {
        0 => node.attr("mode", x.g.pick(&["edge", "reflect"])),
        1 | 2 if x.g.opset < 11 => node.attr("value", x.g.pick(&[0.0f32, 1.0])),
        1 | 2 => node.input(Some(x.g.filled(x.elem(), &[], x.g.pick(&[0.0, 1.0])))),
        _ => node,
    }
    .one()
}

fn pad(x: Val) -> Option<Val> {
    let share = x.axis().map(|_| x.g.pick(&[0.0, 0.3]))?;
    padded(
        x,
        &(0..2 * x.rank()).map(|_| if x.g.chance(share) { x.g.pick(&[1, 1, 2, -1]) } else { 0 }).collect::<Vec<_>>(),
    )
}

/// Rolls and tiles the middle axes of a tensor with long rows, as windowed attention does.
fn rows(x: Val) -> Option<Val> {
    let g = x.g;
    let (shape, kept) = (g.pick(&[vec![2, 2, 16], vec![4, 2, 16], vec![2, 3, 16]]), x.sizes().into_iter().take(1));
    let mut y = x.with("Reshape", target(x, &kept.chain([None]).collect::<Vec<_>>(), 1).or(Some(g.ints(&[0, -1])))?)?;
    let length = *y.shapes()[0].get(1)?;
    let picks: Vec<i64> = (0..shape.iter().product::<usize>()).map(|_| g.below(length) as i64).collect();
    y = gathered(y, 1, &shape, &picks).filter(|y| y.elem().bits() > 8).and_then(|y| y.unary("Abs"))?;
    for _ in 0..2 + g.below(4) {
        let middle = 1..y.rank().checked_sub(1).filter(|&last| last > 1)?;
        let axis = g.pick(&middle.clone().collect::<Vec<_>>());
        let (size, order) = (y.sizes()[axis]?, [vec![0], g.shuffled(middle), vec![y.rank() - 1]].concat());
        y = match g.below(4) {
            0 => gathered(y, axis, &[size], &g.shuffled(0..size as i64)),
            1 => permuted(y, &order),
            2 => gather_along(y, axis),
            _ => reshape(y),
        }
        .unwrap_or(y);
    }
    Some(y)
}

/// Repeats each position of an axis, as grouped attention does with its keys.
fn repeat(x: Val) -> Option<Val> {
    let ((axis, size), mut sizes) = (x.fixed_axis(|_| true)?, x.sizes());
    let (new, mut times) = (axis + x.g.below(2), vec![1; x.rank() + 1]);
    (times[new], sizes[axis]) = (2, Some(2 * size));
    unsqueeze(x, new)?.with("Expand", x.g.ints(&times))?.with("Reshape", target(x, &sizes, axis)?)
}

fn tile(x: Val) -> Option<Val> {
    x.with("Tile", x.g.ints(&(0..x.axis().map(|_| x.rank())?).map(|_| x.g.pick(&[1, 1, 1, 2])).collect::<Vec<_>>()))
}
