//! A Pad becomes the padding of the convolution or pool that reads it.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Dim, ElemType};

use super::layer::is_quantized;
use crate::framework::Patch;

fn is_never_negative(value: ValueRef) -> bool {
    value.producer().is_some_and(|node| match node.kind() {
        // That of the least integer wraps.
        "Abs" => value.elem().is_some_and(ElemType::is_float),
        _ => node.is(Traits::NON_NEGATIVE),
    })
}

/// The Pad that makes the node's first input, and the value that it fills in.
fn filling_pad(node: NodeRef<'_>) -> Option<(NodeRef<'_>, f64)> {
    let pad = node.input(0)?.made_by("Pad").filter(|pad| pad.text("mode").is_none_or(|mode| mode == "constant"))?;
    Some((pad, pad.call().floats_from("value", 2).ok()?.map_or(Some(0.0), |fill| fill.first().copied())?))
}

/// Ports of TensorFlow models compute its SAME padding from the image's size.
pub(super) fn same_padding(node: NodeRef) -> Option<Patch> {
    let (pad, _) = filling_pad(node).filter(|&(pad, fill)| fill == 0.0 && !is_quantized(pad))?;
    let x = pad.input(0)?;
    let amounts = pad.call().pad_amounts().ok()?;
    let window = node.call().window().ok()?;
    let (outer, spatial) = amounts.split_at_checked(2)?;
    node.require(
        outer == [(Dim::ZERO, Dim::ZERO); 2] && window.pads()?.iter().all(|&own| own == 0),
        "it has pads of its own, or the Pad reaches the batch or the channels",
    )?;
    let is_same = |(axis, &amount): (usize, &(Dim, Dim))| {
        let size = *x.shape()?.get(axis + 2)?;
        let kernel = window.kernel()[axis];
        let stride = window.strides()[axis];
        let total = ((size.ceil_div(stride) - 1) * stride + kernel - size).max(0);
        // Runtimes differ about SAME padding with gaps between the windows or within them.
        let is_dense = kernel >= stride && window.dilations()[axis] == 1;
        (is_dense && amount == (total.floor_div(2), total - total.floor_div(2))).then_some(())
    };
    spatial.iter().enumerate().try_for_each(is_same).or_else(|| node.decline("the amounts are not those of SAME"))?;
    let mut patch = Patch::new(node);
    let fused = patch.copy(node).input(0, x).without("pads").attr("auto_pad", "SAME_UPPER").one();
    patch.finish(fused)
}

pub(super) fn pad_into_window(node: NodeRef) -> Option<Patch> {
    let (pad, fill) = filling_pad(node)?;
    let x = pad.input(0)?;
    let call = pad.call();
    let amounts = call.pad_amounts().ok()?.into_iter().map(|(begin, end)| Some([begin.as_int()?, end.as_int()?]));
    let amounts: Vec<[i64; 2]> = amounts.collect::<Option<_>>()?;
    let (outer, spatial) = amounts.split_at_checked(2)?;
    let grows_image = outer == [[0, 0]; 2] && spatial.as_flattened().iter().all(|&amount| amount >= 0);
    node.require(grows_image, "the Pad crops, or pads the batch or the channels")?;
    node.require(!is_quantized(pad), "the Pad is quantized")?;
    node.require(node.text("auto_pad").is_none_or(|mode| matches!(mode, "NOTSET" | "VALID")), "it has auto_pad")?;

    let window = node.call().window().ok()?;
    let own = window.pads().filter(|own| own.len() == 2 * spatial.len())?;
    let axes = spatial.len();
    let sum = |(at, own): (usize, &i64)| own.checked_add(spatial[at % axes][at / axes]);
    let pads: Vec<i64> = own.iter().enumerate().map(sum).collect::<Option<_>>()?;
    let alike = pads_alike(node, &own, x, fill);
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

/// Whether more of the node's `own` padding has the effect of a Pad that surrounds `x` with `fill`.
fn pads_alike(node: NodeRef, own: &[i64], x: ValueRef, fill: f64) -> bool {
    match node.kind() {
        "MaxPool" => fill == f64::NEG_INFINITY || (fill <= 0.0 && is_never_negative(x)),
        "AveragePool" => fill == 0.0 && (node.flag("count_include_pad") || own.iter().all(|&pad| pad == 0)),
        _ => fill == 0.0,
    }
}
