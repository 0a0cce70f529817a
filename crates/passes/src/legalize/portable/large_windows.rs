//! Pools and convolutions whose window is larger than the target allows.

use surgec_analysis::{Expand, Expansion, OpError, OpResult, Refusal, RefusalKind, Term};
use surgec_ir::Dim;

use super::movement::reshaped;
use crate::framework::Patch;
use crate::legalize::repair::{Case, Repair, expanded};

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching("small-max-pools", "a large MaxPool is two smaller ones in a row", "MaxPool", |case| {
            if_too_large(case, max_pool)
        }),
        Repair::patching(
            "small-average-pools",
            "a large AveragePool is two smaller ones in a row, or a global one",
            "AveragePool",
            |case| if_too_large(case, average_pool),
        )
        .rounding(),
        Repair::patching(
            "patches-by-product",
            "a Conv whose windows do not overlap is a MatMul of patches",
            "Conv",
            |case| if_too_large(case, patches),
        )
        .rounding(),
    ]
}

fn if_too_large(case: Case, expand: Expand) -> Option<Patch> {
    let is_about_size = |refusal: &Refusal| match &refusal.kind {
        RefusalKind::Attribute(name) => name == "kernel_shape" || (name == "strides" && case.node.kind() == "Conv"),
        RefusalKind::Requirement(name) => name.contains("window"),
        _ => false,
    };
    case.node.require(case.refusals.iter().any(is_about_size), "the target does not object to its size")?;
    expanded(case.node, expand)
}

/// How a pool's window moves along one axis, with the output's size rounded down.
#[derive(Clone, Copy)]
struct AxisWindow {
    kernel: i64,
    stride: i64,
    pads: [i64; 2],
}

impl AxisWindow {
    /// The one that changes nothing.
    const NONE: Self = Self { kernel: 1, stride: 1, pads: [0, 0] };

    fn all(e: &Expansion) -> OpResult<Vec<Self>> {
        let window = e.window()?;
        let pads = window.pads().ok_or(OpError::Unknown)?;
        let axes = window.kernel().len();
        e.only_if(window.dilations().iter().all(|&dilation| dilation == 1), "it is dilated")?;
        e.only_if(!e.has_output(1), "its indices are asked for")?;
        let along = |axis: usize| {
            let (kernel, stride) = (window.kernel()[axis], window.strides()[axis]);
            let (before, given) = (pads[axis], pads[axes + axis]);
            e.only_if(before < kernel && given < kernel, "a window may hold nothing but padding")?;
            e.only_if(kernel.max(stride) <= i32::MAX.into(), "its window is too large")?;
            let reach = (window.output()[axis] - 1) * stride + kernel - window.input()[axis] - before;
            let after = match reach.as_int() {
                _ if !e.flag("ceil_mode") => given,
                Some(reach) => reach.max(0),
                None => (given + stride - 1).min(kernel - 1),
            };
            e.only_if(after <= given || !e.flag("count_include_pad"), "more padding would count in its averages")?;
            Ok(Self { kernel, stride, pads: [before, after] })
        };
        (0..axes).map(along).collect()
    }

    /// Blocks first, and then a window of blocks. Windows must start and end where blocks do.
    fn in_blocks(self, output: Dim) -> Option<[Self; 2]> {
        let stride = if output == 1 { self.kernel } else { self.stride };
        let divides = |block: &i64| self.kernel % block == 0 && stride % block == 0;
        let block = (2..=self.kernel.isqrt()).rev().find(divides).filter(|_| self.pads == [0, 0])?;
        let blocks = Self { kernel: block, stride: block, pads: [0, 0] };
        Some([blocks, Self { kernel: self.kernel / block, stride: stride / block, pads: [0, 0] }])
    }

    /// Two windows that overlap, which does not change a maximum. Odd sizes keep the padding even.
    fn in_halves(self) -> [Self; 2] {
        let first = if self.kernel > 3 { ((self.kernel + 1) / 2) | 1 } else { self.kernel.min(2) };
        let second = self.kernel + 1 - first;
        let pads = self.pads.map(|pad| pad.min(first / 2).max(pad - (second - 1)));
        let rest = [self.pads[0] - pads[0], self.pads[1] - pads[1]];
        [Self { kernel: first, stride: 1, pads }, Self { kernel: second, stride: self.stride, pads: rest }]
    }
}

fn pool<'a>(e: &Expansion, x: Term<'a>, stretches: &[AxisWindow]) -> Term<'a> {
    let list = |entry: fn(&AxisWindow) -> i64| stretches.iter().map(entry).collect::<Vec<i64>>();
    let mut attributes = vec![
        ("kernel_shape", list(|own| own.kernel).into()),
        ("strides", list(|own| own.stride).into()),
        ("pads", [list(|own| own.pads[0]), list(|own| own.pads[1])].concat().into()),
    ];
    attributes.extend(e.flag("count_include_pad").then(|| ("count_include_pad", true.into())));
    x.apply(if e.kind() == "MaxPool" { "MaxPool" } else { "AveragePool" }, &[], &attributes)
}

fn two_pools(e: &Expansion, pairs: &[[AxisWindow; 2]]) -> OpResult {
    let stage = |index: usize| pairs.iter().map(|pair| pair[index]).collect::<Vec<_>>();
    e.give(0, pool(e, pool(e, e.term(0)?, &stage(0)), &stage(1)))
}

fn max_pool(e: &Expansion) -> OpResult {
    let stretches = AxisWindow::all(e)?;
    let largest = stretches.iter().map(|own| own.kernel).max().unwrap_or(1);
    e.only_if(largest > 2, "its window cannot be smaller")?;
    let split = |(own, &output): (&AxisWindow, &Dim)| match own.kernel >= largest.min(4) {
        true => own.in_blocks(output).unwrap_or_else(|| own.in_halves()),
        false => [AxisWindow::NONE, *own],
    };
    two_pools(e, &stretches.iter().zip(e.window()?.output()).map(split).collect::<Vec<_>>())
}

fn average_pool(e: &Expansion) -> OpResult {
    let stretches = AxisWindow::all(e)?;
    let window = e.window()?;
    let covers = |(own, &input): (&AxisWindow, &Dim)| input == own.kernel && own.pads == [0, 0];
    if stretches.iter().zip(window.input()).all(covers) {
        return e.give(0, e.term(0)?.unary("GlobalAveragePool"));
    }
    let blocks: Vec<_> = stretches.iter().zip(window.output()).map(|(own, &output)| own.in_blocks(output)).collect();
    if blocks.iter().any(Option::is_some) {
        let pairs = blocks.into_iter().zip(&stretches).map(|(pair, &own)| pair.unwrap_or([AxisWindow::NONE, own]));
        return two_pools(e, &pairs.collect::<Vec<_>>());
    }
    // One axis at a time, which helps where the window's volume is limited.
    let pooled: Vec<usize> = (0..stretches.len()).filter(|&axis| stretches[axis].kernel > 1).collect();
    e.only_if(pooled.len() > 1, "its window has no factors")?;
    let pair = |(axis, &own): (usize, &AxisWindow)| {
        if axis == pooled[0] { [own, AxisWindow::NONE] } else { [AxisWindow::NONE, own] }
    };
    two_pools(e, &stretches.iter().enumerate().map(pair).collect::<Vec<_>>())
}

fn patches(e: &Expansion) -> OpResult {
    let window = e.window()?;
    let kernel = window.kernel();
    let axes = kernel.len();
    let is_tiled = |axis: usize| window.strides()[axis] == kernel[axis] || window.output()[axis] == 1;
    e.only_if(
        (0..axes).all(is_tiled) && window.dilations().iter().all(|&d| d == 1),
        "its windows overlap or leave gaps",
    )?;
    e.only_if(e.int("group").unwrap_or(1) == 1, "it has groups")?;
    let mut x = e.term(0)?;
    let pads = window.pads().ok_or(OpError::Unknown)?;
    if pads.iter().any(|&pad| pad > 0) {
        x = x.binary("Pad", e.vector(&[&[0, 0], &pads[..axes], &[0, 0], &pads[axes..]].concat()));
    }
    let (batch, channels) = (x.dim(0)?, x.dim(1)?);
    let mut split = vec![batch, channels];
    for (axis, (&size, places)) in (2..).zip(kernel.iter().zip(window.output())) {
        let covered = places.as_int().ok_or(OpError::Unknown)?.saturating_mul(size);
        if x.dim(axis)? != covered {
            x = x.slice(axis, 0, covered);
        }
        split.extend([*places, size.into()]);
    }
    // The places first, then the channels and the elements of a patch, as the weights have them.
    let places = (0..axes).map(|axis| 2 + 2 * axis);
    let perm: Vec<usize> =
        [0].into_iter().chain(places.clone()).chain([1]).chain(places.map(|axis| axis + 1)).collect();
    let length = channels * kernel.iter().map(|&size| Dim::from(size)).product::<Dim>();
    let count = window.output().iter().copied().product::<Dim>();
    let rows = reshaped(reshaped(x, &split)?.transpose(&perm), &[batch, count, length])?;
    let weights = e.term(1)?;
    let weights = reshaped(weights, &[weights.dim(0)?, length])?.transpose(&[1, 0]);
    let products = rows.binary("MatMul", weights).plus(e.optional(2));
    e.give(0, reshaped(products.transpose(&[0, 2, 1]), e.output(0)?.shape().ok_or(OpError::Unknown)?)?)
}
