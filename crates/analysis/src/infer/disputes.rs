//! The sizes for which ONNX's own inference has another number than runtimes compute.
//!
//! ONNX's checker refuses a model that declares the true size there, or in which a constant of that size meets the
//! tensor. So a model stays valid only if nothing is made of such a size.

use surgec_ir::Dim;

use crate::operator::{Call, normal_axis};

/// The disputed axes of a node's outputs.
pub(super) fn disputed_axes(call: &Call) -> Vec<usize> {
    let axes = match call.kind() {
        "MaxPool" | "AveragePool" | "LpPool" => of_pool(call),
        "ConvTranspose" => of_transposed_convolution(call),
        "Resize" | "Upsample" => of_resize(call),
        _ => None,
    };
    axes.unwrap_or_default()
}

fn is_same_padded(call: &Call) -> bool {
    call.text("auto_pad").is_some_and(|mode| mode.starts_with("SAME"))
}

fn of_pool(call: &Call) -> Option<Vec<usize>> {
    // Until opset 22, ONNX counts a last window that starts in the padding.
    let counts_every_window = call.flag("ceil_mode") && call.opset() < 22;
    let is_same = is_same_padded(call);
    let window = (counts_every_window || is_same).then(|| call.window().ok())??;
    let axes = window.kernel().len();
    let is_disputed = |axis: usize| {
        let input = window.input()[axis];
        input.as_int()?;
        let stride = window.strides()[axis];
        let extent = Dim::from(window.kernel()[axis] - 1) * window.dilations()[axis] + 1;
        let padding = if is_same {
            ((input.ceil_div(stride) - 1) * stride + extent - input).max(0)
        } else {
            let pads = window.pads()?;
            Dim::from(pads[axis]) + pads[axes + axis]
        };
        let places = (input + padding - extent).ceil_div(stride) + 1;
        // ONNX Runtime pads as if the kernel were not dilated.
        let pads_less = is_same && extent != window.kernel()[axis];
        Some(pads_less || (counts_every_window && places != window.output()[axis]))
    };
    Some((0..axes).filter(|&axis| is_disputed(axis) == Some(true)).map(|axis| axis + 2).collect())
}

/// ONNX adds `output_padding` to the size that SAME asks for.
fn of_transposed_convolution(call: &Call) -> Option<Vec<usize>> {
    let extra = call.ints("output_padding").filter(|_| is_same_padded(call) && call.ints("output_shape").is_none())?;
    let shape = call.shape(0).ok()?;
    let is_disputed = |&axis: &usize| extra.get(axis - 2) > Some(&0) && shape[axis].as_int().is_some();
    Some((2..shape.len()).filter(is_disputed).collect())
}

/// ONNX multiplies in double precision, where `10 * 0.7f` is less than 7.
fn of_resize(call: &Call) -> Option<Vec<usize>> {
    let index = if call.kind() == "Resize" && call.opset() >= 11 { 2 } else { 1 };
    let scales = call.floats_from("scales", index).ok()??;
    let shape = call.shape(0).ok()?;
    let disputed = |(at, &scale): (usize, &f64)| {
        let axis = match call.ints("axes") {
            Some(axes) => normal_axis(*axes.get(at)?, shape.len()).ok()?,
            None => at,
        };
        let size = shape.get(axis)?.as_int()?;
        ((size as f64 * scale).floor() != f64::from((size as f32 * scale as f32).floor())).then_some(axis)
    };
    Some(scales.iter().enumerate().filter_map(disputed).collect())
}
