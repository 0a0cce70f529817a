//! TensorRT's own quantization operators, and the shapes of NVIDIA's stock plugins.
//!
//! TensorRT finds them by name alone, and exporters put them in several domains. So a row of the domain `trt` stands for
//! its name in any domain.

use surgec_ir::{AttrValue, Dim, ElemType};

use super::checks::{dims, missing, positive};
use super::costs::per_input;
use crate::fact::Fact;
use crate::operator::{Expansion, Infer, OpResult, Operator, Traits};

pub(super) fn rows() -> Vec<Operator> {
    let quantizer =
        |kind, shape| Operator::new(kind, shape).inputs(2..=3).traits(Traits::QUANTIZATION).cost(per_input::<2>);
    let plugin = |kind, inputs, outputs, shape| Operator::new(kind, shape).inputs(inputs).outputs(outputs..=outputs);
    vec![
        quantizer("trt::TRT_FP8QuantizeLinear", |cx| typed(cx, Some(ElemType::F8E4M3Fn))).expansion(quantize),
        quantizer("trt::TRT_FP8DequantizeLinear", |cx| typed(cx, cx.elem(1).ok())).expansion(dequantize),
        quantizer("trt::TRT_INT4QuantizeLinear", |cx| typed(cx, Some(ElemType::I4))),
        quantizer("trt::TRT_INT4DequantizeLinear", |cx| typed(cx, cx.elem(1).ok())),
        plugin("trt::BatchedNMSDynamic_TRT", 2..=2, 4, |cx| detections(cx, "keepTopK", cx.elem(0).ok())),
        plugin("trt::BatchedNMS_TRT", 2..=2, 4, batched_nms),
        plugin("trt::CropAndResizeDynamic", 2..=2, 1, |cx| crops(cx, [1, 0], ["crop_height", "crop_width"])),
        plugin("trt::DecodeBbox3DPlugin", 3..=3, 2, boxes_in_space),
        plugin("trt::DetectionLayer_TRT", 3..=3, 1, |cx| kept_rows(cx, 6)),
        plugin("trt::EfficientNMS_TRT", 2..=3, 4, |cx| detections(cx, "max_output_boxes", Some(ElemType::I32))),
        plugin("trt::GenerateDetection_TRT", 3..=3, 1, |cx| kept_rows(cx, 6)),
        plugin("trt::InstanceNormalization_TRT", 1..=1, 1, |cx| cx.same_shape()),
        plugin("trt::ModulatedDeformConv2d", 4..=5, 1, deformed),
        plugin("trt::MultilevelCropAndResize_TRT", 2..=8, 1, |cx| crops(cx, [0, 1], ["pooled_size"; 2])),
        plugin("trt::MultilevelProposeROI_TRT", 2..=16, 1, |cx| kept_rows(cx, 4)),
        plugin("trt::MultiscaleDeformableAttnPlugin_TRT", 5..=5, 1, deformable_attention),
        plugin("trt::PillarScatterPlugin", 3..=3, 1, pillars),
        plugin("trt::ProposalLayer_TRT", 2..=2, 1, |cx| kept_rows(cx, 4)),
        plugin("trt::PyramidROIAlign_TRT", 5..=5, 1, |cx| crops(cx, [0, 1], ["pooled_size"; 2])),
        plugin("trt::ROIAlign_TRT", 3..=3, 1, aligned_regions),
        plugin("trt::VoxelGeneratorPlugin", 2..=2, 3, voxels),
    ]
}

fn typed(cx: &mut Infer, elem: Option<ElemType>) -> OpResult {
    cx.set_elem(0, elem);
    cx.same_shape()
}

/// Unlike the standard operators, these have their scales along the first axis by default.
fn axis(e: &Expansion) -> (&'static str, AttrValue) {
    ("axis", e.int("axis").unwrap_or(0).into())
}

fn quantize(e: &Expansion) -> OpResult {
    let scale = e.term(1)?;
    e.give(0, e.term(0)?.apply("QuantizeLinear", &[scale], &[axis(e), ("output_dtype", ElemType::F8E4M3Fn.into())]))
}

fn dequantize(e: &Expansion) -> OpResult {
    e.only_if(e.elem(0)? == ElemType::F8E4M3Fn, "its input does not have 8-bit floats")?;
    e.give(0, e.term(0)?.apply("DequantizeLinear", &[e.term(1)?], &[axis(e)]))
}

/// A plugin reads a list of one number as that number.
fn size(cx: &Infer, name: &str) -> OpResult<Dim> {
    match cx.ints(name) {
        Some(&[size]) if size > 0 => Ok(size.into()),
        _ => positive(cx, name, None).map(Dim::from),
    }
}

/// One dim of an input of any rank.
fn dim(cx: &Infer, input: usize, axis: usize) -> Dim {
    cx.shape(input).ok().and_then(|shape| shape.get(axis).copied()).unwrap_or(Dim::UNKNOWN)
}

/// For each image, how many boxes were kept, and those boxes with their scores and classes.
fn detections(cx: &mut Infer, limit: &str, classes: Option<ElemType>) -> OpResult {
    let batch = dim(cx, 0, 0);
    let kept = size(cx, limit).unwrap_or(Dim::UNKNOWN);
    cx.set(0, Fact::tensor(ElemType::I32, [batch, Dim::ONE]));
    cx.set_shape(1, [batch, kept, 4.into()]);
    cx.set_shape(2, [batch, kept]);
    cx.set(3, Fact::tensor(classes, [batch, kept]));
    Ok(())
}

fn batched_nms(cx: &mut Infer) -> OpResult {
    detections(cx, "keepTopK", cx.elem(0).ok())?;
    cx.set_shape(0, [dim(cx, 0, 0)]);
    Ok(())
}

fn kept_rows(cx: &mut Infer, width: i64) -> OpResult {
    cx.set_shape(0, [dim(cx, 0, 0), size(cx, "keep_topk")?, width.into()]);
    Ok(())
}

/// For each box of the input `boxes`, a patch of the input `image`.
fn crops(cx: &mut Infer, [boxes, image]: [usize; 2], sizes: [&str; 2]) -> OpResult {
    let [height, width] = sizes.map(|name| size(cx, name).unwrap_or(Dim::UNKNOWN));
    cx.set_shape(0, [dim(cx, 0, 0), dim(cx, boxes, 1), dim(cx, image, 1), height, width]);
    Ok(())
}

fn aligned_regions(cx: &mut Infer) -> OpResult {
    let [height, width] = ["output_height", "output_width"].map(|name| size(cx, name).unwrap_or(Dim::UNKNOWN));
    cx.set_shape(0, [dim(cx, 1, 0), dim(cx, 0, 1), height, width]);
    Ok(())
}

/// Its inputs are the image, the offsets, the mask and the weights.
fn deformed(cx: &mut Infer) -> OpResult {
    let [_, _, height, width] = dims(cx, 1)?;
    cx.set_shape(0, [dim(cx, 0, 0), dim(cx, 3, 0), height, width]);
    Ok(())
}

fn deformable_attention(cx: &mut Infer) -> OpResult {
    let [batch, _, heads, width] = dims(cx, 0)?;
    cx.set_shape(0, [batch, dim(cx, 3, 1), heads, width]);
    Ok(())
}

fn voxels(cx: &mut Infer) -> OpResult {
    let batch = dim(cx, 0, 0);
    let pillars = size(cx, "max_voxels")?;
    cx.set_shape(0, [batch, pillars, size(cx, "max_num_points_per_voxel")?, size(cx, "voxel_feature_num")?]);
    cx.set(1, Fact::tensor(cx.elem(1).ok(), [batch, pillars, 4.into()]));
    cx.set(2, Fact::tensor(cx.elem(1).ok(), [batch]));
    Ok(())
}

fn pillars(cx: &mut Infer) -> OpResult {
    let Some(&[height, width]) = cx.ints("dense_shape") else { return Err(missing("dense_shape")) };
    cx.set_shape(0, [dim(cx, 0, 0), dim(cx, 0, 2), height.into(), width.into()]);
    Ok(())
}

/// Each place has two anchors for each class.
fn boxes_in_space(cx: &mut Infer) -> OpResult {
    let [batch, height, width, _] = dims(cx, 0)?;
    let classes = cx.floats("anchor_bottom_height").ok_or_else(|| missing("anchor_bottom_height"))?.len();
    cx.set_shape(0, [batch, height * width * classes * 2, 9.into()]);
    cx.set(1, Fact::tensor(ElemType::I32, [batch]));
    Ok(())
}
