//! What each operator needs when its opset rises. An operator that is not named here only gained types, or
//! attributes whose default is the old behaviour.

use surgec_analysis::{NodeRef, moved_attributes};
use surgec_ir::{AttrValue, ElemType, Tensor};

use crate::framework::{Operand, Patch, PatchNode};
use crate::legalize::defined_in;

/// Experimental operators that opset 10 dropped.
const DROPPED: [&str; 9] = [
    "Affine",
    "Crop",
    "DynamicSlice",
    "GivenTensorFill",
    "GRUUnit",
    "ImageScaler",
    "ParametricSoftplus",
    "Scale",
    "ScaledTanh",
];

/// The opsets at which an operator's form or meaning changed.
pub(super) fn changes(kind: &str) -> impl Iterator<Item = i64> + use<> {
    let others: &[i64] = match kind {
        "BatchNormalization" => &[9, 14],
        "Scan" => &[9],
        "Upsample" | "Dropout" => &[10],
        "Scatter" => &[11],
        "Resize" => &[11, 13],
        "Softmax" | "LogSoftmax" | "Hardmax" | "Erf" | "MeanVarianceNormalization" => &[13],
        "RoiAlign" => &[16],
        "Split" => &[18],
        "GridSample" => &[20],
        "GroupNormalization" => &[21],
        "Attention" => &[24],
        "ReduceLogSum" | "ReduceLogSumExp" => &[28],
        "HammingWindow" => &[29],
        _ if DROPPED.contains(&kind) => &[10],
        _ => &[],
    };
    moved_attributes(kind).take(1).map(|moved| moved.since).chain(others.iter().copied())
}

/// The first opset that a node cannot be converted to, and why.
pub(super) fn barrier(node: NodeRef) -> Option<(i64, &'static str)> {
    let is_int = node.input(0).and_then(|input| input.elem()).is_some_and(ElemType::is_int);
    let newer =
        node.view().operators().get(node.kind()).map(|row| row.first_opset()).filter(|&since| since > node.opset());
    let barrier = match node.kind() {
        kind if DROPPED.contains(&kind) && node.opset() < 10 && written_out(node).is_none() => {
            (10, "the operator was dropped")
        }
        // ONNX Runtime had this one, with the same meaning, before it became standard.
        "LayerNormalization" => return None,
        _ if newer.is_some() => (newer?, "its name would become that of a standard operator"),
        _ if !node.is_rewritable() => {
            (changes(node.kind()).filter(|&at| at > node.opset()).min()?, "it is protected or cannot run")
        }
        "Scan" => (9, "its batch axis was dropped"),
        "BatchNormalization" if node.int("spatial") == Some(0) => (9, "per-element statistics were dropped"),
        "BatchNormalization" if node.outputs().count() > 1 => (14, "its training outputs changed"),
        "Dropout" if reads_mask(node) && node.opset() < 10 => (10, "its mask became boolean"),
        "Dropout" if reads_mask(node) => (12, "its mask outside training became all ones"),
        "Clip" | "Pad" if node.input(0)?.elem().is_none() => (11, "its input's type is unknown"),
        "Resize" if node.opset() == 10 && node.text("mode") != Some("linear") && !enlarges(node) => {
            (11, "runtimes disagree on how it shrinks by nearest neighbour")
        }
        "Resize" if node.text("coordinate_transformation_mode") == Some("tf_half_pixel_for_nn") => {
            (13, "its mode was dropped")
        }
        "Erf" if is_int => (13, "it no longer takes integers"),
        "GroupNormalization" => (21, "its scale went from groups to channels"),
        "Attention" if !node.input(3)?.shape().and_then(<[_]>::last).is_some_and(|keys| keys.differs_from(1)) => {
            (24, "a mask that covers one key would no longer broadcast")
        }
        "ReduceLogSum" | "ReduceLogSumExp" if is_int => (28, "it no longer takes integers"),
        _ => return None,
    };
    (barrier.0 > node.opset()).then_some(barrier)
}

/// A dropped operator as standard ones. Its definition has only arithmetic, which is spelled alike in each opset.
fn written_out(node: NodeRef) -> Option<Patch> {
    const ANY_OPSET: i64 = 11;
    defined_in(node, ANY_OPSET).filter(|_| node.is_rewritable())
}

fn reads_mask(dropout: NodeRef) -> bool {
    dropout.output(1).is_some_and(|mask| mask.use_count() > 0)
}

fn enlarges(resize: NodeRef) -> bool {
    let scales = resize.input(1).and_then(|scales| scales.constant()?.to_vec::<f32>());
    scales.is_some_and(|scales| scales.iter().all(|&scale| scale >= 1.0))
}

/// The node in its form of opset `to`, which lies before its [`barrier`]. `None` if the node can stay as it is.
pub(super) fn convert(node: NodeRef, to: i64) -> Option<Patch> {
    let crosses = |opset: i64| node.opset() < opset && opset <= to;
    changes(node.kind()).find(|&opset| crosses(opset))?;
    let mut patch = Patch::in_opset(node, to);
    let copy = match node.kind() {
        kind if DROPPED.contains(&kind) => return written_out(node),
        "Softmax" | "LogSoftmax" | "Hardmax" => return softmax(node, patch),
        "Upsample" | "Resize" if node.opset() <= 10 && to >= 10 => old_resize(node, &mut patch)?,
        "Resize" => {
            // An empty tensor used to stand for an input that is left out.
            let is_empty =
                |index| node.input(index).and_then(|input| input.fact().count()).is_some_and(|count| count == 0);
            let unused = [1, 2]
                .into_iter()
                .filter(|&index| is_empty(index) || (index == 2 && node.input(3).is_some() && !is_empty(3)));
            unused.fold(patch.copy(node), |copy, index| copy.input(index, Operand::ABSENT))
        }
        "Scatter" => patch
            .node("ScatterElements", node.node().inputs().to_vec())
            .like(node)
            .attr("axis", node.int("axis").unwrap_or(0)),
        "BatchNormalization" => patch.copy(node).without("spatial"),
        // Its mask is unread, and may be declared with its old type.
        "Dropout" => {
            let result = with_moved_attributes(node, patch.copy(node), to)?.one();
            return patch.finish_all(node, [result]);
        }
        "Attention" => return None,
        // From opset 13 on, ONNX's checker does not find the default.
        "MeanVarianceNormalization" => patch.copy(node).attr("axes", node.ints("axes").unwrap_or(&[0, 2, 3])),
        "HammingWindow" => patch.copy(node).attr("alpha", 25f32 / 46.0).attr("beta", 21f32 / 46.0),
        "RoiAlign" => patch.copy(node).attr("coordinate_transformation_mode", "output_half_pixel"),
        "GridSample" => patch.copy(node).attr("mode", node.text("mode")?.trim_start_matches("bi")),
        "DFT" => patch.copy(node).without("axis").input(2, Tensor::scalar(node.int("axis").unwrap_or(1))),
        "Split" if crosses(18) && node.input(1).is_none() && node.ints("split").is_none() => {
            patch.copy(node).attr("num_outputs", node.node().outputs().len())
        }
        _ => with_moved_attributes(node, patch.copy(node), to)?,
    };
    let outputs = copy.some(node.node().outputs().iter().map(Option::is_some).collect());
    patch.finish_all(node, outputs)
}

fn with_moved_attributes<'a>(node: NodeRef, mut copy: PatchNode<'a>, to: i64) -> Option<PatchNode<'a>> {
    for moved in moved_attributes(node.kind()).filter(|moved| node.opset() < moved.since && moved.since <= to) {
        let is_optional = moved.name == "axes" && node.kind() != "Unsqueeze";
        let tensor = match node.attr(moved.name) {
            Some(AttrValue::Ints(values)) if values.is_empty() && is_optional => None,
            Some(AttrValue::Ints(values)) => Some(Tensor::vector(values)),
            Some(AttrValue::Floats(values)) => Some(Tensor::vector(values)),
            Some(&AttrValue::Int(value)) => Some(Tensor::vector(&[value])),
            Some(&AttrValue::Float(ratio)) if node.kind() == "Dropout" => Some(Tensor::scalar(ratio)),
            Some(&AttrValue::Float(value)) => Tensor::scalar(value).cast(node.input(0)?.elem()?).ok(),
            // A bound that was left out was the last float, also for doubles.
            None if node.kind() == "Clip" && node.input(0)?.elem() == Some(ElemType::F64) => {
                Some(Tensor::scalar(f64::from(if moved.name == "min" { f32::MIN } else { f32::MAX })))
            }
            _ => None,
        };
        copy = copy.without(moved.name).input(moved.input, tensor);
    }
    Some(copy)
}

/// Upsample, and Resize of opset 10, sample at `floor(position / scale)`.
fn old_resize<'a>(node: NodeRef, patch: &'a mut Patch) -> Option<PatchNode<'a>> {
    let (data, opset) = (node.input(0)?, patch.opset());
    let scales = match node.input(1) {
        Some(scales) => scales.into(),
        None => patch.operand(Tensor::vector(node.floats("scales")?)),
    };
    let mode = node.text("mode").unwrap_or("nearest").trim_start_matches("bi");
    let resize = patch.node("Resize", [data]).like(node).attr("mode", mode);
    if opset == 10 {
        return Some(resize.input(1, scales));
    }
    let region = (opset < 13).then(|| Tensor::vector::<f32>(&[]));
    Some(
        resize
            .input(1, region)
            .input(2, scales)
            .attr("coordinate_transformation_mode", "asymmetric")
            .attr("nearest_mode", "floor"),
    )
}

/// Before opset 13 these span all axes from `axis` on.
fn softmax(node: NodeRef, mut patch: Patch) -> Option<Patch> {
    let (data, axis) = (node.input(0)?, node.int("axis").unwrap_or(1));
    let spanned = node.call().axis(1).ok().and_then(|axis| data.shape()?.get(axis + 1..));
    if axis == -1 || spanned.is_some_and(|later| later.iter().all(|&dim| dim == 1)) {
        let result = patch.copy(node).attr("axis", axis).one();
        return patch.finish(result);
    }
    let (shape, rows) = (patch.op("Shape", [data]), patch.node("Flatten", [data]).attr("axis", axis).one());
    let mut flat = patch.copy(node).input(0, rows).attr("axis", -1).one();
    let has_allowzero = patch.opset() >= 14;
    // Without `allowzero`, a size of 0 copies the axis at its place. That must be empty too, as the first one is.
    let later = node.call().axis(1).ok().and_then(|axis| data.shape()?.get(axis.min(1)..));
    if !has_allowzero && !later.is_some_and(|dims| dims.iter().all(|&dim| node.view().facts().is_positive(dim))) {
        let signs = patch.op("Sign", [shape]);
        let stack = patch.node("Concat", (signs, Tensor::vector(&[1i64, 1]))).attr("axis", 0).one();
        flat = patch.op("Expand", [flat, stack]);
    }
    let reshape = patch.node("Reshape", [flat, shape]);
    let result = if has_allowzero { reshape.attr("allowzero", 1) } else { reshape }.one();
    patch.finish(result)
}
