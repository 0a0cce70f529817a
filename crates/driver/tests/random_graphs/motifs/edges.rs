//! Nodes at the edge of what their operators allow, where ONNX's inference, runtimes and repairs tend to part ways.

use surgec_ir::ElemType::F32;
use surgec_ir::Extent;

use super::Motif;
use super::layout::joined;
use crate::builder::{Builder, Val};
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] = &[disputed_size, disputed_size, short_pool, pool_with_indices, slope_on_expanded];

fn signal(g: &Builder, length: Extent, numbers: Numbers) -> Val<'_> {
    g.input(F32, &[Extent::Fixed(1), Extent::Fixed(2), length], numbers, false)
}

/// A size that ONNX's inference gets wrong, and perhaps a tensor that is made to match it.
fn disputed_size(x: Val) -> Option<Val> {
    let g = x.g;
    let x = signal(g, Extent::Fixed(g.pick(&[5, 10, 10])), Numbers::Any);
    let y = match g.below(3) {
        0 => {
            let pool = x.node(g.pick(&["MaxPool", "AveragePool"])).attr("kernel_shape", [2]).attr("pads", [1, 1]);
            super::require(g.opset >= 10)?;
            pool.attr("strides", [g.pick(&[2, 3])]).attr("ceil_mode", 1i64).one()
        }
        1 => {
            let node = g.node("ConvTranspose", &[x, g.random(F32, &[2, 2, 3], Numbers::Weights)]).attr("strides", [2]);
            super::require(g.opset >= 11)?;
            node.attr("auto_pad", "SAME_UPPER").attr("output_padding", [1]).one()
        }
        _ => {
            let scales = g.floats(&[1.0, 1.0, g.pick(&[0.7, 0.9, 1.3])]);
            super::require(g.opset >= 13)?;
            x.node("Resize").input(None).input(Some(scales)).one()
        }
    }?;
    // ONNX sees through a Shape, but not through an Abs of it.
    let zeros = || y.unary("Shape")?.unary("Abs")?.unary("ConstantOfShape");
    let y = if g.chance(0.5) { joined(&[y, zeros()?], 1)? } else { y };
    g.end(y);
    // Any other size that meets this one would be disputed in the original too.
    g.pool.borrow_mut().retain(|&value| value <= x.id);
    g.offer(x);
    Some(x)
}

/// A window that is longer than the signal at some sizes.
fn short_pool(x: Val) -> Option<Val> {
    let g = x.g;
    super::require(g.opset >= 11)?;
    let pool = signal(g, Extent::Named("M".into()), Numbers::Any).node("MaxPool");
    pool.attr("kernel_shape", [3]).attr("dilations", [2]).attr("strides", [g.pick(&[2, 3])]).one()
}

/// Where the padding and the elements are both -inf, the index is that of an element.
fn pool_with_indices(x: Val) -> Option<Val> {
    let g = x.g;
    g.apart(|| {
        let masked = signal(g, Extent::Fixed(5), Numbers::Mask).unary("Log")?.vouched();
        masked.node("MaxPool").attr("kernel_shape", [3]).attr("pads", [1, 1]).many(2)?.pop()
    })
}

/// PRelu's slope broadcasts to its input, but not the other way.
fn slope_on_expanded(x: Val) -> Option<Val> {
    let g = x.g;
    let small = g.input(F32, &vec![Extent::Fixed(1); g.below(2)], Numbers::Any, false);
    let expanded = small.with("Expand", x.unary("Shape")?)?;
    expanded.with("PRelu", g.random(F32, &vec![1; g.below(2).min(x.rank())], Numbers::NonZero))
}
