//! Pools and transposed convolutions whose geometry a target works out wrongly, or cannot build.

use surgec_analysis::{Expansion, NodeRef, OpResult};
use surgec_ir::Dim;

use super::repair::{Case, Repair};
use super::spelling::edited;
use crate::framework::Patch;

/// A kernel that would be longer with its gaps filled is left alone.
const LONGEST_KERNEL: i64 = 64;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "pool-rounded-down",
            "a pool with `ceil_mode` is one without, with more padding at the end",
            "AveragePool LpPool MaxPool",
            rounded_down,
        ),
        Repair::patching(
            "padded-to-window",
            "an image that is smaller than a pool's window is padded at the end",
            "AveragePool MaxPool",
            padded_to_window,
        ),
        Repair::patching(
            "written-pads",
            "`auto_pad` and `output_shape` of a ConvTranspose become `pads` and `output_padding`",
            "ConvTranspose",
            written_pads,
        ),
        Repair::expanding(
            "dilation-in-kernel",
            "a dilated ConvTranspose is a plain one with zeros in its kernel",
            "ConvTranspose",
            filled_kernel,
        )
        .rounding()
        .costing("the kernel grows, and an infinity in the data spreads to its gaps"),
        Repair::expanding(
            "separate-bias",
            "the bias of a ConvTranspose is added after it",
            "ConvTranspose",
            separate_bias,
        )
        .rounding(),
    ]
}

fn rounded_down(Case { node, .. }: Case) -> Option<Patch> {
    node.require(node.flag("ceil_mode") && node.outputs().count() == 1, "it rounds down, or has indices")?;
    let window = node.call().window().ok()?;
    node.require(window.dilations().iter().all(|&dilation| dilation == 1), "it is dilated")?;
    let mut pads = window.pads()?;
    let axes = window.kernel().len();
    for axis in 0..axes {
        let (kernel, stride) = (window.kernel()[axis], window.strides()[axis]);
        let reach = (window.output()[axis] - 1) * stride + kernel;
        let padded = window.input()[axis] + pads[axis] + pads[axes + axis];
        let counts_pads = node.kind() == "AveragePool" && node.flag("count_include_pad");
        node.require(!counts_pads || reach.at_most(padded), "the new padding would count in the average")?;
        pads[axes + axis] = pads[axes + axis].saturating_add(stride - 1).min(kernel - 1);
    }
    edited(node, |copy| copy.without("ceil_mode").without("auto_pad").attr("pads", pads))
}

fn padded_to_window(Case { node, .. }: Case) -> Option<Patch> {
    let window = node.call().window().ok()?;
    let is_plain = node.outputs().count() == 1 && window.dilations().iter().all(|&dilation| dilation == 1);
    node.require(is_plain && !node.flag("count_include_pad"), "more padding would change its results")?;
    let old = window.pads()?;
    let mut pads = old.clone();
    let axes = window.kernel().len();
    for axis in (0..axes).filter(|&axis| window.output()[axis] == 1) {
        if let Some(size) = window.input()[axis].as_int().filter(|&size| size > 0) {
            pads[axes + axis] = pads[axes + axis].max(window.kernel()[axis] - size - pads[axis]);
        }
    }
    node.require(pads != old, "its window fits")?;
    edited(node, |copy| copy.without("auto_pad").attr("pads", pads))
}

fn has_implied_pads(node: NodeRef) -> bool {
    node.attr("output_shape").is_some() || node.text("auto_pad").is_some_and(|mode| mode != "NOTSET")
}

fn written_pads(Case { node, .. }: Case) -> Option<Patch> {
    node.require(has_implied_pads(node), "its pads are written out")?;
    let window = node.call().window().ok()?;
    let pads = window.pads().or_else(|| node.decline("its pads depend on a dynamic size"))?;
    let axes = window.kernel().len();
    let extra = |axis: usize| {
        let extent = Dim::from(window.kernel()[axis] - 1) * window.dilations()[axis] + 1;
        let full = (window.input()[axis] - 1) * window.strides()[axis] + extent;
        let extra = (window.output()[axis] + pads[axis] + pads[axes + axis] - full).as_int()?;
        (0..window.strides()[axis].max(window.dilations()[axis])).contains(&extra).then_some(extra)
    };
    let extras: Option<Vec<i64>> = (0..axes).map(extra).collect();
    let extras = extras.or_else(|| node.decline("no `output_padding` gives its size"))?;
    edited(node, |copy| {
        copy.without("auto_pad").without("output_shape").attr("pads", pads).attr("output_padding", extras)
    })
}

fn filled_kernel(e: &Expansion) -> OpResult {
    let window = e.window()?;
    e.only_if(window.dilations().iter().any(|&dilation| dilation > 1), "it is not dilated")?;
    let mut kernel = e.term(1)?;
    for (at, (&size, &dilation)) in window.kernel().iter().zip(window.dilations()).enumerate() {
        let extent = (size - 1).saturating_mul(dilation).saturating_add(1);
        e.only_if(extent <= LONGEST_KERNEL, "its kernel would be too long")?;
        e.only_if(e.entry("output_padding", at, 0) < window.strides()[at], "its `output_padding` needs the dilation")?;
        // Each gap takes a zero that is put after the last tap.
        let mut pads = vec![0; 2 * kernel.rank()?];
        pads[kernel.rank()? + at + 2] = 1;
        let taps: Vec<i64> =
            (0..extent).map(|place| if place % dilation == 0 { place / dilation } else { size }).collect();
        kernel = kernel.binary("Pad", e.vector(&pads)).gather(e.vector(&taps), at as i64 + 2);
    }
    let inputs = [Some(e.term(0)?), Some(kernel), e.optional(2)];
    e.give(0, e.node("ConvTranspose", &inputs, e.attributes_but(&["dilations", "kernel_shape"])))
}

fn separate_bias(e: &Expansion) -> OpResult {
    let pads_output = e.ints("output_padding").is_some_and(|extras| extras.iter().any(|&extra| extra > 0));
    e.only_if(pads_output && e.has_input(2), "it has no bias, or no `output_padding`")?;
    let spatial: Vec<i64> = (1..e.rank(0)? as i64 - 1).collect();
    let unbiased = e.node("ConvTranspose", &[Some(e.term(0)?), Some(e.term(1)?)], e.attributes_but(&[]));
    e.give(0, unbiased + e.term(2)?.unsqueeze(&spatial))
}
