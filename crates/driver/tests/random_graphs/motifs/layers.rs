//! Convolutions, products and pools, with what can be folded into them on either side.

use super::layout::{gathered, moves, padded, permuted, reshape, split, target, transpose};
use super::{Motif, arithmetic, require};
use crate::builder::{Draft, Val};
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] = &[block, block, block, block, norm_block, pool, scores, heads, flattened_product];

fn batchnorm(x: Val) -> Option<Val> {
    let (g, channels) = (x.g, (*x.sizes().get(1)?)?);
    let [scale, bias, mean, variance] = [Numbers::Any, Numbers::Any, Numbers::Any, Numbers::Positive]
        .map(|numbers| g.random(x.elem(), &[channels], numbers));
    let node = g.node("BatchNormalization", &[x, scale, bias, mean, variance]);
    if g.chance(0.5) { node.attr("epsilon", 0.1f32) } else { node }.one()
}

/// Scales and shifts, mostly along one axis.
fn affine(x: Val, axis: usize) -> Val {
    (0..x.g.below(3)).fold(x, |x, _| scale_or_shift(x, axis).unwrap_or(x))
}

fn scale_or_shift(x: Val, axis: usize) -> Option<Val> {
    match x.g.below(9) {
        0 | 1 => batchnorm(x),
        2 | 3 => x.with("Mul", x.along(axis, Numbers::Any)?),
        4 | 5 => x.with(x.g.pick(&["Add", "Sub"]), x.along(axis, Numbers::Any)?),
        6 => x.with("Div", x.along(axis, Numbers::NonZero)?),
        7 => x.with("Mul", x.number(x.g.pick(&[0.5, -1.5]))),
        _ => arithmetic::with_constant(x),
    }
}

fn perhaps_scaled(x: Val) -> Option<Val> {
    if x.g.chance(0.4) { x.with(x.g.pick(&["Mul", "Div"]), x.number(0.7)) } else { Some(x) }
}

fn per_axis(x: Val, copies: usize, choices: &[i64]) -> Vec<i64> {
    (0..copies * (x.rank() - 2)).map(|_| x.g.pick(choices)).collect()
}

fn perhaps_padded(x: Val) -> Val {
    let side = || [vec![0, 0], per_axis(x, 1, &[0, 1, 1, x.g.mostly(2, -1)])].concat();
    x.g.chance(0.4).then(|| padded(x, &[side(), side()].concat())).flatten().unwrap_or(x)
}

fn window<'a>(x: Val, node: Draft<'a>, kernel: &[i64]) -> Draft<'a> {
    let pads = kernel.iter().chain(kernel).map(|&size| x.g.below(size as usize) as i64);
    let node = if x.g.chance(0.3) { node.attr("strides", per_axis(x, 1, &[1, 2])) } else { node };
    match x.g.below(8) {
        0..3 => node.attr("pads", pads.collect::<Vec<_>>()),
        3 => node.attr("auto_pad", x.g.pick(&["VALID", "SAME_UPPER", "SAME_LOWER"])),
        _ => node,
    }
}

fn convolution(x: Val) -> Option<Val> {
    require((3..=4).contains(&x.rank()))?;
    let (g, channels, kernel) = (x.g, x.sizes()[1].filter(|&channels| channels > 0)?, per_axis(x, 1, &[1, 1, 2, 3]));
    let groups = g.pick(&[1, 1, channels, 2 - channels % 2]);
    let (kind, outputs) = (g.pick(&["Conv", "Conv", "ConvTranspose"]), groups * g.pick(&[1, 2, 3]));
    let leading = if kind == "Conv" { [outputs, channels / groups] } else { [channels, outputs / groups] };
    let shape: Vec<usize> = leading.into_iter().chain(kernel.iter().map(|&size| size as usize)).collect();
    let bias = g.chance(0.6).then(|| g.random(x.elem(), &[outputs], Numbers::Any));
    let node = g
        .node(kind, &[perhaps_padded(x), g.random(x.elem(), &shape, Numbers::Weights)])
        .input(bias)
        .attr("group", groups as i64);
    if g.chance(0.1) { node.attr("dilations", per_axis(x, 1, &[1, 2])) } else { window(x, node, &kernel) }.one()
}

fn gemm(x: Val) -> Option<Val> {
    require(x.rank() == 2)?;
    let (g, x) = (x.g, if x.g.chance(0.2) { transpose(x)? } else { x });
    let (flips_a, flips_b, width) = (g.chance(0.2), g.chance(0.5), g.pick(&[1, 2, 3, 4]));
    let (depth, rows) = (x.sizes()[usize::from(!flips_a)]?, x.sizes()[usize::from(flips_a)].unwrap_or(1));
    let weight = g.random(x.elem(), &if flips_b { [width, depth] } else { [depth, width] }, Numbers::Weights);
    let shape = &g.pick(&[vec![width], vec![width], vec![], vec![1, width], vec![rows, 1], vec![rows, width]]);
    let bias = (g.opset < 11 || g.chance(0.7)).then(|| g.random(x.elem(), shape, Numbers::Any));
    let node =
        g.node("Gemm", &[x, weight]).input(bias).attr("transA", i64::from(flips_a)).attr("transB", i64::from(flips_b));
    node.attr("alpha", g.pick(&[1.0f32, 1.0, 0.5])).attr("beta", g.pick(&[1.0f32, 1.0, 2.0, 0.0])).one()
}

fn matmul(x: Val) -> Option<Val> {
    let (g, width, x) = (x.g, x.g.pick(&[1, 2, 3, 4]), if x.g.chance(0.2) { transpose(x)? } else { x });
    if g.chance(0.15) {
        let depth = x.sizes()[x.axis().map(|_| x.rank().saturating_sub(2))?]?;
        return g.random(x.elem(), &[width, depth], Numbers::Weights).with("MatMul", x);
    }
    let depth = (*x.sizes().last()?)?;
    let shape = &g.mostly(vec![depth, width], g.pick(&[vec![depth], vec![1, depth, width], vec![2, depth, width]]));
    x.with("MatMul", g.random(x.elem(), shape, Numbers::Weights))
}

fn block(x: Val) -> Option<Val> {
    let (g, last) = (x.g, x.axis().map(|_| x.rank() - 1)?);
    let (layer, axis) = match x.rank() {
        _ if !x.is_float() => (matmul as Motif, last),
        2 if g.chance(0.5) => (gemm as Motif, 1),
        3 | 4 if g.chance(0.7) => (convolution as Motif, 1),
        _ => (matmul as Motif, last),
    };
    let y = layer(if x.is_float() && g.chance(0.5) { affine(x, axis) } else { x })?;
    if !x.is_float() {
        return arithmetic::chain(y);
    }
    let between = g.chance(0.25).then(|| g.pick(&[moves as Motif, pool, arithmetic::activation])(y)).flatten();
    Some(affine(between.unwrap_or(y), axis))
}

fn norm_block(x: Val) -> Option<Val> {
    require(x.is_float())?;
    Some(affine(batchnorm(affine(x, 1))?, 1))
}

fn pool(x: Val) -> Option<Val> {
    require(x.is_float() && (3..=4).contains(&x.rank()))?;
    let (g, kernel) = (x.g, per_axis(x, 1, x.g.pick(&[&[1][..], &[1, 2, 3], &[2, 3]])));
    let (kind, x) =
        (g.pick(&["MaxPool", "AveragePool"]), perhaps_padded(if g.chance(0.3) { x.unary("Relu")? } else { x }));
    let node = window(x, x.node(kind).attr("kernel_shape", kernel.clone()), &kernel);
    let node = if kind == "AveragePool" { node.attr("count_include_pad", g.below(2) as i64) } else { node };
    if g.opset >= 10 && g.chance(0.2) { node.attr("ceil_mode", 1i64) } else { node }.one()
}

/// The product of two projections, scaled on some side, as in attention.
fn scores(x: Val) -> Option<Val> {
    require(x.is_float() && x.rank() >= 2)?;
    let (g, depth, mut perm) = (x.g, (*x.sizes().last()?)?, (0..x.rank() as i64).collect::<Vec<_>>());
    perm.swap(x.rank() - 2, x.rank() - 1);
    let project = || match g.chance(0.7) {
        true => Some(affine(x.with("MatMul", g.random(x.elem(), &[depth, depth], Numbers::Weights))?, x.rank() - 1)),
        false => Some(x),
    };
    let (query, key) =
        (perhaps_scaled(project()?)?, perhaps_scaled(project()?.node("Transpose").attr("perm", perm).one()?)?);
    perhaps_scaled(query.with("MatMul", key)?)
}

/// Queries, keys and values with their heads, from separate projections or from one.
fn heads(x: Val) -> Option<Val> {
    require(x.is_float() && (2..=3).contains(&x.rank()))?;
    let (g, last, depth) = (x.g, x.rank() - 1, (*x.sizes().last()?)?);
    let (has_bias, order) = (g.chance(0.5), [vec![0], g.shuffled(1..=x.rank())].concat());
    let project = |width: usize| {
        let y = x.with("MatMul", g.random(x.elem(), &[depth, width], Numbers::Weights))?;
        if g.mostly(has_bias, !has_bias) { y.with("Add", g.random(x.elem(), &[width], Numbers::Any)) } else { Some(y) }
    };
    let cut = |y, tail: &[usize]| {
        let sizes: Vec<_> = x.sizes().into_iter().take(last).chain(tail.iter().copied().map(Some)).collect();
        g.node("Reshape", &[y, target(x, &sizes, last)?]).one()
    };
    let counts = [0; 3].map(|_| g.mostly(2, 1));
    let turn = |(y, count)| permuted(cut(y, &[count, 2])?, &g.mostly(order.clone(), g.shuffled(0..=x.rank())));
    let parts: Vec<Option<Val>> = match g.below(3) {
        0 => counts.map(|count| turn((project(2 * count)?, count))).into(),
        1 => {
            let whole = project(2 * counts.iter().sum::<usize>())?;
            split(whole, last, &counts.map(|count| 2 * count as i64))?.into_iter().zip(counts).map(turn).collect()
        }
        _ => {
            let order: Vec<usize> =
                [last].into_iter().chain(order.iter().map(|&axis| axis + usize::from(axis >= last))).collect();
            let stacked = permuted(cut(project(12)?, &[3, 2, 2])?, &order)?;
            (0..3).map(|index| gathered(stacked, 0, &[], &[g.mostly(index, 0)])).collect()
        }
    };
    let parts: Vec<Val> = parts.into_iter().collect::<Option<_>>()?;
    parts[0].with("Mul", parts[1])?.with("Add", parts[2])
}

fn flattened_product(x: Val) -> Option<Val> {
    let (g, depth) = (x.g, (*x.sizes().last().filter(|_| x.is_float())?)?);
    let y = gemm(x.with("Reshape", g.ints(&[-1, depth as i64]))?)?;
    let leading = super::layout::sliced(x.unary("Shape")?, 0, [0, -1, 1])?;
    y.with("Reshape", super::layout::joined(&[leading, g.ints(&[y.sizes()[1]? as i64])], 0)?).or_else(|| reshape(y))
}
