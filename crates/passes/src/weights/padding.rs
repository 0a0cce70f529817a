//! A Pad becomes the padding of the convolution or pool that reads it.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType};

use super::layer::is_quantized;
use crate::framework::Patch;

fn is_never_negative(value: ValueRef) -> bool {
    value.producer().is_some_and(|node| match node.kind() {
        // That of the least integer wraps.
        "Abs" => value.elem().is_some_and(ElemType::is_float),
        kind => matches!(kind, "Relu" | "Sigmoid" | "HardSigmoid" | "Exp"),
    })
}

pub(super) fn pad_into_window(node: NodeRef) -> Option<Patch> {
    let pad = node.input(0)?.made_by("Pad").filter(|pad| pad.text("mode").is_none_or(|mode| mode == "constant"))?;
    let (x, call) = (pad.input(0)?, pad.call());
    let fill = call.floats_from("value", 2).ok()?.map_or(Some(0.0), |fill| fill.first().copied())?;
    let amounts = call.pad_amounts().ok()?.into_iter().map(|(begin, end)| Some([begin.as_int()?, end.as_int()?]));
    let amounts: Vec<[i64; 2]> = amounts.collect::<Option<_>>()?;
    let (outer, spatial) = amounts.split_at_checked(2)?;
    let grows_image = outer == [[0, 0]; 2] && spatial.as_flattened().iter().all(|&amount| amount >= 0);
    node.require(grows_image, "the Pad crops, or pads the batch or the channels")?;
    node.require(!is_quantized(pad), "the Pad is quantized")?;
    node.require(node.text("auto_pad").is_none_or(|mode| matches!(mode, "NOTSET" | "VALID")), "it has auto_pad")?;

    let window = node.call().window().ok()?;
    let (own, axes) = (window.pads().filter(|own| own.len() == 2 * spatial.len())?, spatial.len());
    let sum = |(at, own): (usize, &i64)| own.checked_add(spatial[at % axes][at / axes]);
    let pads: Vec<i64> = own.iter().enumerate().map(sum).collect::<Option<_>>()?;
    let alike = match node.kind() {
        "MaxPool" => fill == f64::NEG_INFINITY || (fill <= 0.0 && is_never_negative(x)),
        "AveragePool" => fill == 0.0 && (node.flag("count_include_pad") || own.iter().all(|&pad| pad == 0)),
        _ => fill == 0.0,
    };
    node.require(alike, "its own padding has another effect than the Pad's value")?;
    if node.kind() != "Conv" {
        let plain =
            !node.flag("ceil_mode") && node.outputs().count() == 1 && window.dilations().iter().all(|&d| d == 1);
        let touches = pads.iter().zip(window.kernel().iter().cycle()).all(|(pad, kernel)| pad < kernel);
        node.require(plain && touches, "a window may lie wholly in the padding")?;
    }
    // Runtimes also accept an image that is empty or smaller than the window, and then treat padding differently.
    let fits = |(axis, &dim): (usize, &Dim)| {
        node.view().facts().is_positive(dim)
            && (dim.max(1) + pads[axis] + pads[axes + axis]).at_least(window.kernel()[axis])
    };
    let filled = node.kind() == "Conv" || x.shape()?[2..].iter().enumerate().all(fits);
    node.require(filled, "the image may be empty, or smaller than the window")?;

    let mut patch = Patch::new(node);
    let fused = patch.copy(node).input(0, x).without("auto_pad").attr("pads", pads.as_slice());
    let fused = if node.kind() == "AveragePool" { fused.attr("count_include_pad", 1i64) } else { fused }.one();
    patch.finish(fused)
}
