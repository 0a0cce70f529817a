//! Computed shape operands that a constant can stand for.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, Tensor};

use crate::framework::{Operand, Patch, Rule};
use crate::layout::Reshaping;

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("constant-reshape-target", "a provable target becomes numbers, 0 and -1", reshape_target)
            .on(&["Reshape"]),
        Rule::new(
            "constant-expand-target",
            "an entry of an Expand's target that the input has becomes 1",
            expand_target,
        )
        .on(&["Expand"]),
        Rule::new("constant-slice-bounds", "a bound at a fixed distance from the end counts from there", slice_bounds)
            .on(&["Slice"]),
        Rule::new(
            "constant-resize-scales",
            "sizes that are fixed multiples of the input's become scales",
            resize_scales,
        )
        .on(&["Resize"]),
    ]
}

fn computed(node: NodeRef<'_>, index: usize) -> Option<ValueRef<'_>> {
    node.input(index).filter(|input| input.constant().is_none())
}

fn reshape_target(node: NodeRef) -> Option<Patch> {
    let input = computed(node, 1).and(node.input(0))?;
    let way =
        Reshaping::to_output(node, input).or_else(|| node.decline("a dim that may be 0 is beside one that moves"));
    way?.replace(node, input)
}

fn expand_target(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    let to = node.output(0)?.shape()?;
    let added = to.len().checked_sub(input.rank()?)?;
    let from = std::iter::repeat_n(Dim::ONE, added).chain(input.shape()?.iter().copied());
    let target: Vec<i64> =
        from.zip(to).map(|(a, &b)| if a == b { Some(1) } else { b.as_int() }).collect::<Option<_>>()?;
    if target.iter().all(|&entry| entry == 1) {
        return Reshaping::to_output(node, input)?.replace(node, input);
    }
    computed(node, 1)?;
    let mut patch = Patch::new(node);
    let result = patch.copy(node).input(1, Tensor::vector(&target)).one();
    patch.finish(result)
}

fn slice_bounds(node: NodeRef) -> Option<Patch> {
    computed(node, 1).or(computed(node, 2))?;
    let slices = node.call().slices().ok().filter(|slices| slices.iter().all(|slice| slice.step > 0))?;
    let constant = |index: usize| {
        let elem = computed(node, index)?.elem()?;
        let greatest = i64::try_from(elem.int_range()?.1).ok()?;
        let bounds = slices.iter().map(|slice| match if index == 1 { slice.written.0 } else { slice.written.1 } {
            bound if bound.as_int().is_some() => bound.as_int(),
            bound if bound.at_least(slice.size) => Some(greatest),
            bound => (bound - slice.size).as_int().filter(|_| bound.at_least(0)),
        });
        Tensor::vector(&bounds.collect::<Option<Vec<i64>>>()?).cast(elem).ok()
    };
    let (index, bounds) = [1, 2].into_iter().find_map(|index| Some((index, constant(index)?)))?;
    let mut patch = Patch::new(node);
    let result = patch.copy(node).input(index, bounds).one();
    patch.finish(result)
}

/// Only whole factors: with any other, `floor(size * scale)` may miss the size.
fn resize_scales(node: NodeRef) -> Option<Patch> {
    computed(node, 3)?;
    let plain = ["axes", "keep_aspect_ratio_policy"].iter().all(|name| node.attr(name).is_none());
    node.require(plain, "its sizes are not those of the output")?;
    let crops = node.text("coordinate_transformation_mode") == Some("tf_crop_and_resize");
    node.require(!crops, "scales would apply to the cropped region")?;
    let (from, to) = (node.input(0)?.shape()?, node.output(0)?.shape()?);
    let scale =
        |(&from, &to): (&Dim, &Dim)| u8::try_from(to.exact_div(from)?.as_int()?).ok().filter(|&scale| scale > 0);
    let scales: Vec<f32> = from.iter().zip(to).map(|dims| scale(dims).map(f32::from)).collect::<Option<_>>()?;
    let mut patch = Patch::new(node);
    let result = patch.copy(node).input(2, Tensor::vector(&scales)).input(3, Operand::ABSENT).one();
    patch.finish(result)
}
