//! Resize, which changed in opsets 19, 18, 13 and 11, and was Upsample before 10.

use surgec_analysis::{Expansion, NodeRef, OpResult, Term, ValueRef, normal_axis};
use surgec_ir::{Attribute, Dim, Tensor};

use super::draft::{Draft, Input, Obstacle};

const ROI: usize = 1;
const SCALES: usize = 2;
const SIZES: usize = 3;
const COORDINATES: &str = "coordinate_transformation_mode";

pub(super) fn respell(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    draft.refuse(node.text(COORDINATES) == Some("half_pixel_symmetric"), "the mode `half_pixel_symmetric`", 19)?;
    if draft.loses(11) {
        draft.refuse(node.attr("axes").is_some(), "its `axes`", 18)?;
        return by_scales_alone(draft);
    }
    if draft.loses(13) {
        // An empty tensor stood for an input that is left out.
        for index in [ROI, SCALES].into_iter().filter(|&index| node.input(index).is_none()) {
            draft.set_input(index, Input::Constant(Tensor::vector::<f32>(&[])));
        }
    }
    if draft.loses(10) {
        let enlarges = known_scales(node.input(1)).is_some_and(|scales| scales.iter().all(|&scale| scale >= 1.0));
        draft.refuse(!enlarges, "a scale that may be below 1", 10)?;
    }
    Ok(())
}

fn known_scales(scales: Option<ValueRef>) -> Option<Vec<f32>> {
    scales?.constant()?.to_vec().filter(|scales: &Vec<f32>| !scales.is_empty())
}

/// The scales that give the node's sizes, if they are whole numbers.
fn whole_ratios(node: NodeRef) -> Option<Vec<f32>> {
    let pairs = node.input(0)?.shape()?.iter().zip(node.output(0)?.shape()?);
    let ratio = |(&from, &to): (&Dim, &Dim)| if from == to { Some(1) } else { to.exact_div(from)?.as_int() };
    pairs.map(|pair| ratio(pair).map(|ratio| ratio as f32)).collect()
}

/// Before opset 11 there are only scales, and samples lie at `position / scale`, rounded down for `nearest`.
fn by_scales_alone(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    let stretches = node.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch");
    draft.refuse(node.flag("antialias") || !stretches, "its way to filter or to keep proportions", 18)?;
    let has_sizes = node.input(SIZES).is_some_and(|sizes| sizes.fact().count().is_none_or(|count| count != 0));
    let scales = if has_sizes { whole_ratios(node) } else { known_scales(node.input(SCALES)) };
    draft.refuse(has_sizes && scales.is_none(), "a size that is no multiple of the input's", 11)?;
    let all_scales = |test: fn(f32) -> bool| scales.as_ref().is_some_and(|scales| scales.iter().copied().all(test));
    let enlarges = all_scales(|scale| scale >= 1.0);

    let mode = node.text("mode").unwrap_or("nearest");
    let rounding = node.text("nearest_mode").unwrap_or("round_prefer_floor");
    let samples_alike = match (mode, node.text(COORDINATES).unwrap_or("half_pixel")) {
        ("linear", "asymmetric") => !node.flag("exclude_outside"),
        // Runtimes disagree on how opset 10 shrinks by nearest neighbour.
        ("nearest", "asymmetric") => rounding == "floor" && enlarges,
        ("nearest", "half_pixel" | "pytorch_half_pixel") => {
            rounding.starts_with("round") && all_scales(|scale| scale >= 1.0 && scale.fract() == 0.0)
        }
        _ => false,
    };
    draft.refuse(!samples_alike, "its way to place samples", 11)?;
    draft.refuse(!enlarges, "a scale that may be below 1", 10)?;
    draft.attributes = [Attribute::new("mode", mode)].into_iter().collect();
    let scales = scales.map_or(Input::Own(SCALES), |scales| Input::Constant(Tensor::vector(&scales)));
    draft.set_input(1, scales);
    draft.set_input(SCALES, Input::Absent);
    draft.set_input(SIZES, Input::Absent);
    Ok(())
}

/// A Resize with `axes`, as one that lists every axis.
pub(super) fn of_all_axes(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let rank = x.rank()?;
    let axes = e.ints("axes").unwrap_or_default();
    e.only_if(!axes.is_empty(), "it names no axes")?;
    let stretches = e.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch");
    e.only_if(stretches, "it keeps proportions")?;
    // For each axis, its place in the node's list followed by a default for every axis.
    let mut places: Vec<i64> = (0..rank).map(|axis| (axes.len() + axis) as i64).collect();
    for (&axis, place) in axes.iter().zip(0..) {
        places[normal_axis(axis, rank)?] = place;
    }
    let given = |index| e.optional(index).filter(|list| !list.dim(0).is_ok_and(|length| length == 0));
    let filled = |list: Term, value: f64| e.numbers(list.elem(), &[rank], vec![value; rank]);
    let completed = |list, defaults| Term::concat(list, &[defaults], 0).gather(e.vector(&places), 0);
    let crops = e.text(COORDINATES) == Some("tf_crop_and_resize");
    let count = axes.len() as i64;
    let roi = given(ROI).filter(|_| crops).map(|roi| {
        let starts = completed(roi.slice(0, 0, count), filled(roi, 0.0));
        starts.concat(&[completed(roi.slice(0, count, 2 * count), filled(roi, 1.0))], 0)
    });
    let scales = given(SCALES).map(|scales| completed(scales, filled(scales, 1.0)));
    let sizes = given(SIZES).map(|sizes| completed(sizes, x.unary("Shape")));
    e.give(0, e.node("Resize", &[Some(x), roi, scales, sizes], e.attributes_but(&["axes"])))
}
