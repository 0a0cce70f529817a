//! The same node as an older opset spells it. This file has what ONNX's schemas do not show: inputs that were
//! attributes, defaults that differed, and behaviour that came with no new attribute.

use surgec_analysis::{NodeRef, Port, Traits, ValueRef, moved_attributes};
use surgec_ir::{AttrValue, Dim, ElemType, Tensor};

use super::draft::{Cause, Draft, Input, Obstacle};
use super::resize;
use crate::framework::Patch;

/// From this opset on, axes and indices may count from the end.
const NEGATIVE_AXES: i64 = 11;

/// The node in its form of opset `to`. `None` if it can stay as it is.
pub(super) fn older_form(node: NodeRef, to: i64) -> Result<Option<Patch>, Obstacle> {
    if node.operator().is_none() || !node.node().op().domain().is_empty() {
        return Ok(None);
    }
    let mut draft = Draft::new(node, to);
    draft.kind = match node.kind() {
        "Resize" if draft.loses(10) => "Upsample",
        "ScatterElements" if draft.loses(11) && node.text("reduction").is_none_or(|how| how == "none") => {
            draft.attributes.remove("reduction");
            "Scatter"
        }
        kind => kind,
    };
    let since = node.view().operators().get(draft.kind).map_or(0, |row| row.first_opset());
    if since > to {
        return Err(Obstacle { cause: Cause::Operator, reason: format!("the operator needs opset {since}") });
    }
    check_behaviour(&draft)?;
    move_inputs_to_attributes(&mut draft)?;
    respell(&mut draft)?;
    if draft.loses(NEGATIVE_AXES) {
        count_axes_from_the_front(&mut draft)?;
    }
    draft.check_history()?;
    Ok(draft.into_patch())
}

/// Fails if the node relies on something that its operator learnt without a new attribute, input or type.
fn check_behaviour(draft: &Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    let elem = |index: usize| node.input(index).and_then(ValueRef::elem);
    let rank = |index: usize| node.input(index).and_then(ValueRef::rank);
    let mixes_types = || node.inputs().filter_map(ValueRef::elem).any(|own| elem(0).is_some_and(|first| first != own));
    match node.kind() {
        "Attention" => draft.refuse(node.inputs().count() > 3, "its way with masks and caches", 24),
        "AveragePool" | "LpPool" | "MaxPool" => {
            draft.refuse(may_skip_last_window(node), "leaving out a window that starts in the padding", 22)
        }
        "BatchNormalization" => draft.refuse(mixes_types(), "a mix of types", 15),
        "BitShift" => {
            let bits = elem(0).map_or(0, ElemType::bits) as i64;
            let is_short = |counts: Vec<i64>| counts.iter().all(|count| (0..bits).contains(count));
            let is_short = node.input(1).and_then(|counts| counts.fact().ints()).is_some_and(is_short);
            draft.refuse(!is_short, "a shift that may move all bits out", 28)
        }
        "DFT" => draft.refuse(node.flag("inverse") && node.flag("onesided"), "a one-sided inverse", 20),
        "Dropout" => {
            draft.refuse(node.output(1).is_some(), "its mask", 12)?;
            draft.refuse(node.input(2).is_some(), "a training mode", 12)
        }
        "Gather" => draft.refuse(has_negative_indices(node), "a negative index", NEGATIVE_AXES),
        "Gemm" => draft.refuse(rank(0) != Some(2), "an input that may not be a matrix", 29),
        "GridSample" => draft.refuse(rank(0) != Some(4), "an input that may not have 4 axes", 20),
        "GroupNormalization" => draft.refuse(true, "a scale for each channel", 21),
        "HammingWindow" => draft.refuse(true, "its pair of coefficients", 29),
        "If" => draft.refuse(branches_differ(node), "a result whose shape depends on the branch", 11),
        "Loop" => draft.refuse(node.node().inputs().len() < 3, "a loop that carries nothing", 11),
        "Mod" => {
            let floors_floats = !node.flag("fmod") && elem(0).is_some_and(ElemType::is_float);
            draft.refuse(floors_floats, "a remainder of floats with the divisor's sign", 28)
        }
        "OneHot" => {
            let indices = node.input(0).and_then(|indices| indices.constant()?.to_vec::<f64>());
            let is_plain = indices.is_some_and(|indices| indices.iter().all(|&index| index >= 0.0));
            draft.refuse(!is_plain, "an index that may be negative", NEGATIVE_AXES)
        }
        "OptionalGetElement" | "OptionalHasElement" => draft.refuse(node.input(0).is_none(), "a missing input", 18),
        "Pad" => draft.refuse(node.text("mode") == Some("wrap"), "the mode `wrap`", 19),
        "Pow" => match elem(1).filter(|_| draft.loses(12) && mixes_types()) {
            Some(exponent) => {
                let reason = "an exponent of another type needs opset 12".into();
                Err(Obstacle { cause: Cause::Type(Port::Input(1), exponent), reason })
            }
            None => Ok(()),
        },
        "QuantizeLinear" => {
            let is_old_pair = draft.to < 19 && elem(1) == Some(ElemType::F32);
            draft.refuse(elem(0) != elem(1) && !is_old_pair, "a scale of another type", 23)
        }
        "Scan" => {
            let axes = ["scan_input_axes", "scan_output_axes"].map(|name| node.ints(name).unwrap_or_default());
            draft.refuse(axes.concat().iter().any(|&axis| axis < 0), "a negative axis", NEGATIVE_AXES)
        }
        "ScatterElements" | "ScatterND" => {
            draft.refuse(matches!(node.text("reduction"), Some("max" | "min")), "its `reduction`", 18)?;
            draft.refuse(has_negative_indices(node), "a negative index", NEGATIVE_AXES)
        }
        _ => Ok(()),
    }
}

/// Whether `ceil_mode` could start a window in the padding at the end, which counts only before opset 22.
fn may_skip_last_window(pool: NodeRef) -> bool {
    let Some(window) = pool.call().window().ok().filter(|_| pool.flag("ceil_mode")) else { return false };
    let Some(pads) = window.pads() else { return false };
    let axes = window.kernel().len();
    (0..axes).any(|axis| {
        let stride = window.strides()[axis];
        let extent = (window.kernel()[axis] - 1).saturating_mul(window.dilations()[axis]).saturating_add(1);
        let all_windows = (window.input()[axis] + pads[axis] + pads[axes + axis] - extent).ceil_div(stride) + 1;
        pads[axes + axis].saturating_add(stride) > extent && all_windows != window.output()[axis]
    })
}

fn has_negative_indices(node: NodeRef) -> bool {
    let indices = node.input(1).and_then(|indices| indices.fact().ints());
    indices.is_some_and(|indices| indices.iter().any(|&index| index < 0))
}

fn branches_differ(node: NodeRef) -> bool {
    let view = node.view();
    let results = |name| node.body(name).into_iter().flat_map(move |body| view.module()[body].outputs());
    let mut pairs = results("then_branch").zip(results("else_branch"));
    pairs.any(|(first, second)| view.facts()[first.value()].contradicts(&view.facts()[second.value()]))
}

fn move_inputs_to_attributes(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    for moved in moved_attributes(node.kind()) {
        let Some(input) = node.input(moved.input).filter(|_| draft.loses(moved.since)) else { continue };
        draft.set_input(moved.input, Input::Absent);
        if node.is(Traits::REDUCTION) && input.fact().count().is_some_and(|count| count == 0) {
            continue;
        }
        let is_single = matches!(moved.name, "axis" | "k");
        let value = match moved.name {
            "max" | "min" | "ratio" | "value" => exact_float(input).map(AttrValue::Float),
            _ if is_single => input.fact().ints().and_then(|values| values.first().copied()).map(AttrValue::Int),
            _ => input.fact().ints().filter(|values| !values.is_empty()).map(AttrValue::Ints),
        };
        let what = || format!("`{}` that is not a plain constant", moved.name);
        draft.set(moved.name, value.ok_or_else(|| Obstacle::feature(&what(), moved.since))?);
    }
    Ok(())
}

/// The one number of a constant, if an attribute can hold it.
fn exact_float(value: ValueRef) -> Option<f32> {
    value.uniform().filter(|&number| f64::from(number as f32) == number || number.is_nan()).map(|number| number as f32)
}

/// Edits the attributes and inputs that had another default or spelling.
fn respell(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    let data = node.input(0);
    match node.kind() {
        "AveragePool" | "LpPool" | "MaxPool"
            if node.ints("dilations").is_some_and(|all| all.iter().all(|&d| d == 1)) =>
        {
            draft.attributes.remove("dilations");
        }
        // Each matters only for types that came with it.
        "Cast" | "CastLike" => drop_attributes(draft, &[("saturate", 19), ("round_mode", 24)]),
        // A bound that is left out was the last float, also for doubles.
        "Clip" if data.and_then(ValueRef::elem) == Some(ElemType::F64) => {
            draft.refuse(node.inputs().count() < 3, "an open bound on doubles", 11)?;
        }
        "DFT" if draft.loses(20) => {
            let axis = draft.attributes.int("axis").unwrap_or(-2);
            draft.set("axis", from_the_front(axis, data.and_then(ValueRef::rank), 20)?);
        }
        "DequantizeLinear" | "QuantizeLinear" => quantization(draft)?,
        "Dropout" => drop_attributes(draft, &[("seed", 12)]),
        "Gemm" if draft.loses(11) && node.input(2).is_none() => {
            let zero = data.and_then(|data| Tensor::vector(&[0f32]).cast(data.elem()?).ok());
            draft.set_input(2, Input::Constant(zero.ok_or_else(|| Obstacle::feature("a missing bias", 11))?));
        }
        "GridSample" if draft.loses(20) => match node.text("mode") {
            Some("linear") => draft.set("mode", "bilinear"),
            Some("cubic") => draft.set("mode", "bicubic"),
            _ => {}
        },
        "Hardmax" | "LogSoftmax" | "Softmax" if draft.loses(13) => {
            draft.refuse(!spans_the_last_axes(node), "an axis that is not the last", 13)?;
            draft.set("axis", node.int("axis").unwrap_or(-1));
        }
        "Reshape" if draft.loses(14) && !may_need_literal_zeros(node) => draft.attributes.remove("allowzero"),
        "Resize" => resize::respell(draft)?,
        "RoiAlign" if draft.loses(16) => {
            let is_old = node.text("coordinate_transformation_mode") == Some("output_half_pixel");
            draft.refuse(!is_old, "the mode `half_pixel`", 16)?;
            draft.attributes.remove("coordinate_transformation_mode");
        }
        "Slice" => slice(draft)?,
        "Split" if draft.loses(18) && node.int("num_outputs").is_some() => even_split(draft)?,
        "TopK" => drop_attributes(draft, &[("sorted", 11)]),
        _ if node.is(Traits::REDUCTION) && draft.attributes.attr("axes").is_some() => {
            draft.attributes.remove("noop_with_empty_axes");
        }
        _ => {}
    }
    Ok(())
}

fn drop_attributes(draft: &mut Draft, newer: &[(&str, i64)]) {
    for &(name, since) in newer {
        if draft.loses(since) {
            draft.attributes.remove(name);
        }
    }
}

/// Before opset 13 a Softmax spans all axes from `axis` on.
fn spans_the_last_axes(node: NodeRef) -> bool {
    let later = || node.input(0)?.shape()?.get(node.call().axis(-1).ok()? + 1..);
    node.int("axis").is_none_or(|axis| axis == -1) || later().is_some_and(|dims| dims.iter().all(|&dim| dim == 1))
}

/// Whether an entry of a Reshape's target may be 0 where copying the input's size would give something else.
fn may_need_literal_zeros(reshape: NodeRef) -> bool {
    let Some(entries) = reshape.input(1).and_then(|target| target.fact().contents()) else {
        return reshape.flag("allowzero");
    };
    let source = reshape.input(0).and_then(ValueRef::shape).unwrap_or_default();
    let facts = reshape.view().facts();
    let is_safe = |axis: usize| {
        let copies_zero =
            |&size: &Dim| size == entries[axis] || (entries[axis] != 0 && size.exact_div(entries[axis]).is_some());
        facts.is_positive(entries[axis]) || source.get(axis).is_some_and(copies_zero)
    };
    // The specification forbids a 0 beside a -1.
    reshape.flag("allowzero") && !entries.iter().any(|&entry| entry == -1) && !(0..entries.len()).all(is_safe)
}

fn quantization(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    let has_one_scale = node.input(1).and_then(|scale| scale.fact().count()).is_some_and(|count| count == 1);
    draft.refuse(!has_one_scale, "a scale for each channel", 13)?;
    drop_attributes(draft, &[("axis", 13), ("saturate", 19)]);
    let (implied, since) = match node.kind() {
        "QuantizeLinear" => (node.input(2).map_or(Some(ElemType::U8), ValueRef::elem), 21),
        _ => (node.input(1).and_then(ValueRef::elem), 23),
    };
    if implied.is_some_and(|implied| node.int("output_dtype") == Some(implied.code())) {
        drop_attributes(draft, &[("output_dtype", since)]);
    }
    Ok(())
}

fn slice(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    if draft.loses(10) {
        if node.input(4).is_some_and(|steps| steps.uniform() == Some(1.0)) {
            draft.set_input(4, Input::Absent);
        }
    } else if let Some(axes) = node.input(3).filter(|_| draft.loses(NEGATIVE_AXES)) {
        let unknown = || Obstacle::feature("an axis that may be negative", NEGATIVE_AXES);
        let given = axes.fact().ints().ok_or_else(unknown)?;
        if given.iter().any(|&axis| axis < 0) {
            let counted = all_from_the_front(&given, node.input(0).and_then(ValueRef::rank))?;
            let counted = axes.elem().and_then(|elem| Tensor::vector(&counted).cast(elem).ok());
            draft.set_input(3, Input::Constant(counted.ok_or_else(unknown)?));
        }
    }
    Ok(())
}

/// Before opset 18, a Split without sizes needs an axis that its outputs divide.
fn even_split(draft: &mut Draft) -> Result<(), Obstacle> {
    let unknown = || Obstacle::feature("a last piece that may be smaller", 18);
    let sizes = draft.node.call().split_sizes().map_err(|_| unknown())?;
    draft.attributes.remove("num_outputs");
    if sizes.iter().all(|&size| size.is_known() && size == sizes[0]) {
        return Ok(());
    }
    let sizes: Vec<i64> = sizes.iter().map(|size| size.as_int()).collect::<Option<_>>().ok_or_else(unknown)?;
    match draft.loses(13) {
        true => draft.set("split", sizes),
        false => draft.set_input(1, Input::Constant(Tensor::vector(&sizes))),
    }
    Ok(())
}

fn count_axes_from_the_front(draft: &mut Draft) -> Result<(), Obstacle> {
    let node = draft.node;
    let counted_in = if matches!(node.kind(), "OneHot" | "Unsqueeze") { node.output(0) } else { node.input(0) };
    let rank = counted_in.and_then(ValueRef::rank);
    let is_default = |axis: i64| axis == -1 && matches!(node.kind(), "LpNormalization" | "OneHot" | "TopK");
    if let Some(axis) = draft.attributes.int("axis").filter(|&axis| axis < 0 && !is_default(axis)) {
        draft.set("axis", from_the_front(axis, rank, NEGATIVE_AXES)?);
    }
    if let Some(axes) = draft.attributes.ints("axes") {
        let mut axes = all_from_the_front(axes, rank)?;
        if node.kind() != "Slice" {
            axes.sort_unstable();
        }
        draft.set("axes", axes);
    }
    Ok(())
}

fn from_the_front(axis: i64, rank: Option<usize>, since: i64) -> Result<i64, Obstacle> {
    match rank {
        _ if axis >= 0 => Ok(axis),
        Some(rank) => Ok(axis + rank as i64),
        None => Err(Obstacle::feature("a negative axis of a tensor of unknown rank", since)),
    }
}

fn all_from_the_front(axes: &[i64], rank: Option<usize>) -> Result<Vec<i64>, Obstacle> {
    axes.iter().map(|&axis| from_the_front(axis, rank, NEGATIVE_AXES)).collect()
}
