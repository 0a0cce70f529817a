//! Conv, ConvTranspose and Col2Im.

use ndarray::s;
use surgec_ir::Dim;
use surgec_kernels::Fold;

use super::kernel::{Real, by_lane, on_floats, operand, optional, results, scratch, volume};
use super::product::{matrix, matrix_mut};
use super::sweep::Sweep;
use super::window::{Window, is_same_padded, weights_input};
use crate::operator::{Call, Cost, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::checks::{common_elem, dims, divide, expect_count, positive};
use crate::ops::costs::per_input;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![
        Operator::new("Conv", float_shape)
            .inputs(2..=3)
            .traits(Traits::PRODUCT)
            .bf16_since(22)
            .eval(|cx| by_lane(cx, single_conv, conv::<f64>, None))
            .cost(|call| cost(call, Some(2))),
        Operator::new("ConvTranspose", float_shape)
            .inputs(2..=3)
            .traits(Traits::PRODUCT)
            .bf16_since(22)
            .eval(on_floats!(conv_transpose))
            .cost(|call| cost(call, Some(2))),
        Operator::new("Col2Im", col2im_shape)
            .since(18)
            .inputs(3..=3)
            .bf16_since(18)
            .eval(on_floats!(col2im))
            .cost(per_input::<1>),
    ]
}

fn float_shape(cx: &mut Infer) -> OpResult {
    common_elem(cx, 0..3)?;
    shape(cx, Some(2))
}

/// The shape rule of any convolution, given which input is its bias.
pub(super) fn shape(cx: &mut Infer, bias: Option<usize>) -> OpResult {
    let inputs = [0, weights_input(cx)];
    let rank = cx.rank(inputs[0]).or_else(|_| cx.rank(inputs[1]))?;
    let [data, weights] = inputs.map(|index| cx.shape(index).unwrap_or_else(|_| vec![Dim::UNKNOWN; rank]));
    require!(rank >= 3 && weights.len() == rank, "weights of the shape {weights:?} do not fit data of {data:?}");
    let groups = positive(cx, "group", Some(1))?;
    divide(weights[0], groups, "filters")?;
    let (channels, filters) = match cx.kind() {
        "ConvTranspose" => (weights[0], weights[1] * groups),
        _ => (weights[1] * groups, weights[0]),
    };
    require!(cx.unify(data[1], channels).is_ok(), "its data has {} channels, but its weights take {channels}", data[1]);
    bias.map_or(Ok(()), |bias| expect_count(cx, bias, filters))?;
    let spatial = match cx.window() {
        Err(OpError::Unknown) => vec![Dim::UNKNOWN; rank - 2],
        window => window?.output().to_vec(),
    };
    let explicit = !is_same_padded(cx)?;
    for &size in spatial.iter().filter(|_| explicit) {
        require!(!size.at_most(0), "its kernel does not fit into data of the shape {data:?}");
        cx.assume_positive(size);
    }
    cx.set_shape(0, [&[data[0], filters], &spatial[..]].concat());
    Ok(())
}

/// The cost rule of any convolution, given which input is its bias.
pub(super) fn cost(call: &Call, bias: Option<usize>) -> OpResult<Cost> {
    let outputs = call.output_elements(0)?;
    let positions = if call.kind() == "ConvTranspose" { call.count(0)? } else { outputs };
    let macs = positions * call.shape(weights_input(call))?.into_iter().skip(1).product::<Dim>();
    let additions = if bias.is_some_and(|bias| call.has_input(bias)) { outputs } else { Dim::ZERO };
    Ok(Cost::macs(macs) + Cost::flops(additions))
}

/// How a convolution's channels are grouped.
pub(super) struct ChannelGroups {
    pub(super) count: usize,
    /// The groups of all items of the batch.
    pub(super) in_batch: usize,
    /// Input channels of one group.
    pub(super) channels: usize,
    /// Output channels of one group.
    pub(super) filters: usize,
}

impl ChannelGroups {
    pub(super) fn of(cx: &Eval) -> OpResult<Self> {
        let count = positive(cx, "group", Some(1))? as usize;
        let output = cx.output_sizes(0)?;
        let channels = cx.array(0)?.shape()[1] / count;
        Ok(Self { count, in_batch: output[0] * count, channels, filters: output[1] / count })
    }

    /// A group of one channel and few filters is too small for a matrix product.
    fn is_depthwise(&self) -> bool {
        self.channels == 1 && self.filters <= 4
    }
}

/// Output 0 with the bias of its channel in each element.
pub(super) fn biased<T: Real>(cx: &Eval, bias: Option<usize>) -> OpResult<Vec<T>> {
    let shape = cx.output_sizes(0)?;
    let Some(bias) = bias.map_or(Ok(None), |index| optional::<T>(cx, index))? else {
        return Ok(vec![T::zero(); volume(&shape)]);
    };
    let mut y = Vec::with_capacity(volume(&shape));
    for &bias in bias.iter().cycle().take(volume(&shape[..2])) {
        y.resize(y.len() + volume(&shape[2..]), bias);
    }
    Ok(y)
}

/// Conv in `f32`, by the fast kernels if they take its window.
fn single_conv(cx: &mut Eval) -> Outputs {
    let (x, w) = (operand::<f32>(cx, 0)?, operand::<f32>(cx, 1)?);
    let window = cx.window()?;
    let groups = ChannelGroups::of(cx)?;
    let sweep = Sweep::forward(cx, &window)?;
    let Some(phases) = sweep.phases().filter(|_| groups.channels > 0) else { return conv::<f32>(cx) };
    if groups.is_depthwise() {
        let mut y = biased(cx, None)?;
        let bias = optional::<f32>(cx, 2)?.unwrap_or_default();
        surgec_kernels::slide(&phases, Fold::Weighted { filters: &w, bias: &bias }, &x, &mut y);
        return results(cx, [y]);
    }
    let mut y = biased(cx, Some(2))?;
    let work = y.len().saturating_mul(groups.channels * sweep.taps);
    let operands = x.chunks(groups.channels * sweep.image).zip(w.chunks(w.len() / groups.count).cycle());
    surgec_kernels::for_each(operands.zip(y.chunks_mut(groups.filters * sweep.places)), work, &|((x, w), y)| {
        surgec_kernels::convolve(&phases, x, w, y);
    });
    results(cx, [y])
}

fn conv<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let w = operand(cx, 1)?;
    let y = convolve(cx, &x, &w, Some(2))?;
    results(cx, [y])
}

/// Convolves data with weights, both shaped as the node's.
pub(super) fn convolve<T: Real>(cx: &mut Eval, x: &[T], w: &[T], bias: Option<usize>) -> OpResult<Vec<T>> {
    let window = cx.window()?;
    let groups = ChannelGroups::of(cx)?;
    let mut y = biased(cx, bias)?;
    let sweep = Sweep::forward(cx, &window)?;
    if sweep.is_pointwise() {
        for group in 0..groups.in_batch {
            T::add_product(
                matrix(w, group % groups.count, groups.filters, groups.channels)?,
                matrix(x, group, groups.channels, sweep.places)?,
                matrix_mut(&mut y, group, groups.filters, sweep.places)?,
            );
        }
    } else if groups.is_depthwise() {
        depthwise(&sweep, &groups, x, w, &mut y);
    } else {
        unfolded(cx, &sweep, &groups, x, w, &mut y)?;
    }
    Ok(y)
}

fn depthwise<T: Real>(sweep: &Sweep, groups: &ChannelGroups, x: &[T], w: &[T], y: &mut [T]) {
    for tile in sweep.tiles(sweep.taps) {
        let runs = sweep.runs(&tile);
        for (index, (plane, filter)) in y.chunks_mut(sweep.places).zip(w.chunks(sweep.taps).cycle()).enumerate() {
            let image = &x[index / groups.filters * sweep.image..];
            for run in &runs {
                let weight = filter[run.tap];
                run.gather(image, &mut plane[tile.start..], |sum, value| sum + weight * value);
            }
        }
    }
}

/// Unfolds the patches of a tile into columns, which the filters multiply.
fn unfolded<T: Real>(cx: &mut Eval, sweep: &Sweep, groups: &ChannelGroups, x: &[T], w: &[T], y: &mut [T]) -> OpResult {
    let depth = groups.channels * sweep.taps;
    for tile in sweep.tiles(depth) {
        // Every group overwrites the same entries, so those of the padding stay 0.
        let mut columns = scratch::<T>(cx, &[depth, tile.len()])?;
        let runs = sweep.runs(&tile);
        for group in 0..groups.in_batch {
            for (channel, patches) in columns.chunks_mut(sweep.taps * tile.len()).enumerate() {
                let image = &x[(group * groups.channels + channel) * sweep.image..];
                runs.iter().for_each(|run| run.gather(image, &mut patches[run.tap * tile.len()..], |_, value| value));
            }
            T::add_product(
                matrix(w, group % groups.count, groups.filters, depth)?,
                matrix(&columns, 0, depth, tile.len())?,
                matrix_mut(y, group, groups.filters, sweep.places)?.slice_move(s![.., tile.clone()]),
            );
        }
    }
    Ok(())
}

fn conv_transpose<T: Real>(cx: &mut Eval) -> Outputs {
    let (x, w) = (operand::<T>(cx, 0)?, operand::<T>(cx, 1)?);
    let window = cx.window()?;
    let groups = ChannelGroups::of(cx)?;
    let mut y = biased::<T>(cx, Some(2))?;
    let sweep = Sweep::backward(cx, &window)?;
    let depth = groups.filters * sweep.taps;
    for tile in sweep.tiles(depth) {
        let mut columns = scratch::<T>(cx, &[depth, tile.len()])?;
        let runs = sweep.runs(&tile);
        for (group, images) in y.chunks_mut(groups.filters * sweep.image).enumerate() {
            columns.fill(T::zero());
            T::add_product(
                matrix(&w, group % groups.count, groups.channels, depth)?.t(),
                matrix(&x, group, groups.channels, sweep.places)?.slice_move(s![.., tile.clone()]),
                matrix_mut(&mut columns, 0, depth, tile.len())?,
            );
            for (image, patches) in images.chunks_mut(sweep.image).zip(columns.chunks(sweep.taps * tile.len())) {
                runs.iter().for_each(|run| run.scatter(&patches[run.tap * tile.len()..], image));
            }
        }
    }
    results(cx, [y])
}

/// The window that would unfold the output of a Col2Im to its input.
fn col2im_window(call: &Call) -> OpResult<Window> {
    let image = call.contents(1)?;
    let block = call.input_ints(2)?;
    require!(image.len() == block.len(), "its image and its block differ in rank");
    Window::unplaced(call, block, image)?.sliding(call)
}

fn col2im_shape(cx: &mut Infer) -> OpResult {
    let ([batch, rows, places], [axes]) = (dims(cx, 0)?, dims(cx, 1)?);
    let axes = axes.as_size().filter(|&axes| axes <= surgec_ir::limits::RANK).ok_or(OpError::Unknown)?;
    let image = cx.contents(1).unwrap_or_else(|_| vec![Dim::UNKNOWN; axes]);
    let taps = cx.contents(2).map_or(Dim::UNKNOWN, |block| block.into_iter().product());
    cx.set_shape(0, [&[batch, divide(rows, taps, "rows")?], &image[..]].concat());
    let blocks = col2im_window(cx)?.output().iter().map(|size| size.max(0)).product::<Dim>();
    require!(!blocks.differs_from(places), "its image has {blocks} blocks, but its input {places}");
    Ok(())
}

fn col2im<T: Real>(cx: &mut Eval) -> Outputs {
    let x = operand::<T>(cx, 0)?;
    let window = col2im_window(cx)?;
    let mut y = biased::<T>(cx, None)?;
    let sweep = Sweep::forward(cx, &window)?;
    require!(sweep.places == cx.array(0)?.shape()[2], "its input does not have one column for each block");
    for tile in sweep.tiles(sweep.taps) {
        let runs = sweep.runs(&tile);
        for (image, patches) in y.chunks_mut(sweep.image).zip(x.chunks(sweep.taps * sweep.places)) {
            runs.iter().for_each(|run| run.scatter(&patches[run.tap * sweep.places + tile.start..], image));
        }
    }
    results(cx, [y])
}
