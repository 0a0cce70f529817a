//! What elementwise operators share: rows, shape rules, and loops that broadcast.

use smallvec::SmallVec;
use surgec_ir::{ElemType, Lane, element_count};

use super::lanes::output;
use crate::operator::{Eval, Infer, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{common_elem, same_elem};
use crate::ops::costs::per_output;

pub(super) type ShapeFn = fn(&mut Infer) -> OpResult;

/// An elementwise operator of one input.
pub(super) fn row(kind: &'static str, shape: ShapeFn) -> Operator {
    Operator::new(kind, shape).traits(Traits::ELEMENTWISE).cost(per_output)
}

/// An elementwise operator that keeps its one input's type and shape.
pub(super) fn unary(kind: &'static str) -> Operator {
    row(kind, |cx| cx.same_shape())
}

/// An elementwise operator of two inputs.
pub(super) fn binary(kind: &'static str, shape: ShapeFn) -> Operator {
    row(kind, shape).inputs(2..=2)
}

/// Gives output 0 the shape to which all inputs broadcast.
pub(super) fn broadcast_shape(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    for index in 1..cx.input_count() {
        let other = cx.shape(index)?;
        shape = cx.broadcast(&shape, &other)?;
    }
    cx.set_shape(0, shape);
    Ok(())
}

/// The shape rule of inputs that have the output's type and broadcast.
pub(super) fn same_type(cx: &mut Infer) -> OpResult {
    same_elem(cx, 0..cx.input_count())?;
    broadcast_shape(cx)
}

/// The shape rule of a test of inputs that have one type and broadcast.
pub(super) fn predicate(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, ElemType::Bool);
    common_elem(cx, 0..cx.input_count())?;
    broadcast_shape(cx)
}

/// Applies a function to each element of input 0.
pub(super) fn map<T: Lane>(cx: &Eval, function: impl Fn(T) -> T) -> Outputs {
    output(cx, cx.array(0)?.values()?.iter().map(|&x| function(x)).collect())
}

/// [`map`] for a hot function that costs more than reading its argument. Mark it `#[inline(always)]`.
pub(super) fn map_costly<T: Lane>(cx: &Eval, function: impl Fn(T) -> T + Sync) -> OpResult<Vec<T>> {
    Ok(surgec_kernels::map(&cx.array(0)?.values()?, function))
}

/// [`map`] in `f64`, compiled once for all the functions that are not hot.
pub(super) fn map_f64(cx: &Eval, function: &dyn Fn(f64) -> f64) -> Outputs {
    map(cx, function)
}

/// Applies a function to the elements of inputs 0 and 1, broadcast to the output.
pub(super) fn pairs<A: Lane, B: Lane, R>(cx: &Eval, function: impl Fn(A, B) -> R) -> OpResult<Vec<R>> {
    let (a, b) = (cx.array(0)?, cx.array(1)?);
    Ok(zip((&a.values()?, a.shape()), (&b.values()?, b.shape()), &cx.output_sizes(0)?, function))
}

/// Applies a function to two tensors, each given as elements and a shape that broadcasts to `shape`.
pub(super) fn zip<A: Copy, B: Copy, R>(
    (a, a_shape): (&[A], &[usize]),
    (b, b_shape): (&[B], &[usize]),
    shape: &[usize],
    function: impl Fn(A, B) -> R,
) -> Vec<R> {
    let mut out = Vec::with_capacity(element_count(shape).unwrap_or(0));
    for_each_run(shape, [a_shape, b_shape], &mut |[i, j], run| match run.strides {
        [0, 0] => out.extend((0..run.size).map(|_| function(a[i], b[j]))),
        [_, 0] => {
            let y = b[j];
            out.extend(a[i..][..run.size].iter().map(|&x| function(x, y)));
        }
        [0, _] => {
            let x = a[i];
            out.extend(b[j..][..run.size].iter().map(|&y| function(x, y)));
        }
        _ => out.extend(a[i..][..run.size].iter().zip(&b[j..][..run.size]).map(|(&x, &y)| function(x, y))),
    });
    out
}

/// Neighbouring axes of a result along which both operands move evenly.
#[derive(Clone, Copy)]
struct AxisRun {
    size: usize,
    strides: [usize; 2],
}

/// Visits the longest innermost runs of a broadcast in order, each with its start in both operands.
fn for_each_run(shape: &[usize], operands: [&[usize]; 2], visit: &mut dyn FnMut([usize; 2], AxisRun)) {
    fn walk(runs: &[AxisRun], starts: [usize; 2], visit: &mut dyn FnMut([usize; 2], AxisRun)) {
        match runs {
            [] => visit(starts, AxisRun { size: 1, strides: [0, 0] }),
            [innermost] => visit(starts, *innermost),
            [inner @ .., outer] => (0..outer.size)
                .for_each(|step| walk(inner, [0, 1].map(|side| starts[side] + step * outer.strides[side]), visit)),
        }
    }
    if shape.contains(&0) {
        return;
    }
    let (mut runs, mut passed) = (SmallVec::<[AxisRun; 4]>::new(), [1, 1]);
    for (from_end, &size) in shape.iter().rev().enumerate().filter(|(_, size)| **size != 1) {
        let moves = operands.map(|operand| operand.iter().nth_back(from_end) == Some(&size));
        match runs.last_mut() {
            Some(run) if run.strides.map(|stride| stride != 0) == moves => run.size *= size,
            _ => runs.push(AxisRun { size, strides: [0, 1].map(|side| if moves[side] { passed[side] } else { 0 }) }),
        }
        passed = [0, 1].map(|side| if moves[side] { passed[side] * size } else { passed[side] });
    }
    walk(&runs, [0, 0], visit);
}
