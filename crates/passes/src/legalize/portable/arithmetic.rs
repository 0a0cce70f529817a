//! Sums, norms, reductions and activations in the plain arithmetic of an accelerator. No repair here leads back to the
//! operator that it replaces, so chains of them end.

use surgec_analysis::{Expansion, NodeRef, OpError, OpResult, Term, ValueRef};
use surgec_ir::{Dim, ElemType};

use super::movement::reshaped;
use crate::framework::Patch;
use crate::legalize::repair::{Case, Repair, expanded};

/// How far back from a Softmax a mask is looked for.
const LONGEST_SCORE_CHAIN: usize = 8;
/// Half the range of FP16.
const SAFE_HALF: f64 = 32768.0;
/// The largest mean, in deviations, that joins a BatchNormalization's shift.
const LARGEST_FOLDED_MEAN: f64 = 16.0;

pub(super) fn repairs() -> Vec<Repair> {
    let repair = |name, summary, kinds, expand| Repair::expanding(name, summary, kinds, expand).if_missing().rounding();
    vec![
        repair("sum-as-additions", "Sum(a, b, c) = a + b + c, and likewise Mean", "Mean Sum", sum),
        repair("spelled-batchnorm", "BatchNormalization(x) = x * scale + shift", "BatchNormalization", batch_norm),
        Repair::expanding(
            "norm-as-arithmetic",
            "InstanceNormalization and LpNormalization are reductions and a quotient",
            "InstanceNormalization LpNormalization",
            other_norm,
        )
        .rounding(),
        repair("gemm-as-matmul", "Gemm(a, b, c) = MatMul(a, b) + c", "Gemm", gemm),
        repair(
            "reduce-by-mean",
            "ReduceSum(x) = ReduceMean(x) * n, and so for the reductions that are sums",
            "GlobalAveragePool ReduceL1 ReduceL2 ReduceSum ReduceSumSquare",
            by_mean,
        ),
        Repair::patching(
            "reduce-by-pool",
            "a mean or maximum over an image is a pool",
            "GlobalMaxPool ReduceMax ReduceMean",
            by_pool,
        )
        .if_missing()
        .rounding(),
        repair(
            "plain-arithmetic",
            "Neg(x) = x * -1, Pow(x, 2) = x * x, Relu(x) = Clip(x, 0), and so on",
            "Abs HardSigmoid LeakyRelu Max Min Neg PRelu Pow Reciprocal Relu Sub",
            plain,
        ),
        Repair::patching(
            "unmasked-softmax",
            "Where(IsNaN(s), 0, s) = s for the Softmax of a product that has no mask",
            "Where",
            unguarded,
        )
        .if_missing()
        .rounding()
        .costing("a NaN or an overflow in the scores of attention now spreads, where it gave zeros"),
    ]
}

fn sum(e: &Expansion) -> OpResult {
    let others = (1..e.input_count()).filter_map(|index| e.optional(index));
    let total = others.fold(e.term(0)?, |total, other| total + other);
    e.give(0, if e.kind() == "Mean" { total / e.input_count() as f64 } else { total })
}

/// The shape in which a vector broadcasts along axis 1.
fn per_channel(channels: usize, rank: usize) -> Vec<usize> {
    [vec![channels], vec![1; rank.saturating_sub(2)]].concat()
}

fn along_channels<'a>(vector: Term<'a>, rank: usize) -> OpResult<Term<'a>> {
    let shape = [vec![vector.dim(0)?], vec![Dim::ONE; rank.saturating_sub(2)]].concat();
    reshaped(vector, &shape)
}

fn batch_norm(e: &Expansion) -> OpResult {
    e.only_if(!e.flag("training_mode") && !e.has_output(1), "it is in training mode")?;
    let x = e.term(0)?;
    let numbers = |index: usize| e.constant(index)?.to_vec::<f64>().ok_or(OpError::Unknown);
    let epsilon = f64::from(e.float("epsilon").unwrap_or(1e-5));
    let variances = numbers(4)?;
    let scales: Vec<f64> = numbers(1)?.iter().zip(&variances).map(|(scale, v)| scale / (v + epsilon).sqrt()).collect();
    let (biases, means) = (numbers(2)?, numbers(3)?);
    let shape = per_channel(scales.len(), x.rank()?);
    let constant = |values: Vec<f64>| e.numbers(x.elem(), &shape, values);
    // A mean far from 0 would cancel against the product, and leave its rounding error.
    let is_centred =
        means.iter().zip(&variances).all(|(mean, v)| mean * mean <= LARGEST_FOLDED_MEAN.powi(2) * (v + epsilon));
    if !is_centred || x.elem().bits() < 32 {
        return e.give(0, (x - constant(means)) * constant(scales) + constant(biases));
    }
    let shifts = biases.iter().zip(&means).zip(&scales).map(|((bias, mean), scale)| bias - mean * scale).collect();
    e.give(0, x * constant(scales) + constant(shifts))
}

fn other_norm(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    if e.kind() == "InstanceNormalization" {
        let [normal, ..] = x.standardized(2, e.float("epsilon").unwrap_or(1e-5), true)?;
        return e.give(0, normal * along_channels(e.term(1)?, x.rank()?)? + along_channels(e.term(2)?, x.rank()?)?);
    }
    e.only_if(x.elem() == ElemType::F32, "its squares could overflow")?;
    e.only_if(matches!(e.int("p"), None | Some(1 | 2)), "ONNX defines only a `p` of 1 or 2")?;
    let kind = if e.int("p") == Some(1) { "ReduceL1" } else { "ReduceL2" };
    let norm = x.reduce(kind, &[e.int("axis").unwrap_or(-1)], true);
    // Zeros stay zeros.
    e.give(0, x / norm.clip(f32::MIN_POSITIVE.into(), f64::INFINITY))
}

fn gemm(e: &Expansion) -> OpResult {
    let factor = |index: usize, flag: &str| -> OpResult<Term> {
        let (x, rank) = (e.term(index)?, e.rank(index)?);
        if e.flag(flag) && rank >= 2 { x.move_axis(rank - 1, rank - 2) } else { Ok(x) }
    };
    let [alpha, beta] = ["alpha", "beta"].map(|name| f64::from(e.float(name).unwrap_or(1.0)));
    e.only_if(e.elem(0)?.is_float() || (alpha == 1.0 && beta == 1.0), "it scales integers")?;
    let product = factor(0, "transA")?.binary("MatMul", factor(1, "transB")?).scaled(alpha);
    e.give(0, product.plus(e.optional(2).filter(|_| beta != 0.0).map(|bias| bias.scaled(beta))))
}

fn by_mean(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.only_if(x.elem().is_float(), "it is on integers")?;
    if e.kind() == "GlobalAveragePool" {
        e.only_if(x.rank()? > 2, "it has no image")?;
        return e.give(0, x.reduce("ReduceMean", &(2..x.rank()? as i64).collect::<Vec<_>>(), true));
    }
    let axes: Vec<i64> = e.reduced_axes()?.into_iter().map(|axis| axis as i64).collect();
    e.only_if(!axes.is_empty(), "it reduces nothing")?;
    e.only_if(e.kind() != "ReduceL2" || x.elem() != ElemType::F16, "its squares could overflow")?;
    let keeps_dims = e.int("keepdims") != Some(0);
    let result = match e.kind() {
        "ReduceL1" => x.unary("Abs").reduce("ReduceSum", &axes, keeps_dims),
        "ReduceL2" => (x * x).reduce("ReduceSum", &axes, keeps_dims).unary("Sqrt"),
        "ReduceSumSquare" => (x * x).reduce("ReduceSum", &axes, keeps_dims),
        _ => {
            let count: f64 = axes.iter().map(|&axis| Ok(x.fixed(axis)? as f64)).product::<OpResult<f64>>()?;
            e.only_if(count > 0.0 && (x.elem().bits() > 16 || count <= 2048.0), "its type cannot hold the count")?;
            x.reduce("ReduceMean", &axes, keeps_dims).scaled(count)
        }
    };
    e.give(0, result)
}

fn by_pool(case: Case) -> Option<Patch> {
    // Without that pool, `reduce-by-mean` would undo this.
    let has_pool = case.node.kind() != "ReduceMean" || case.target.has_operator("GlobalAveragePool");
    case.node.require(has_pool, "the target has no GlobalAveragePool")?;
    expanded(case.node, |e| {
        let x = e.term(0)?;
        let image: Vec<usize> = (2..x.rank()?).collect();
        let is_global = e.kind() == "GlobalMaxPool" || e.reduced_axes()? == image;
        e.only_if(is_global && !image.is_empty() && x.elem().is_float(), "it is not over an image of floats")?;
        let pooled = if e.kind() == "ReduceMean" {
            x.unary("GlobalAveragePool")
        } else {
            let kernel = image.iter().map(|&axis| x.fixed(axis as i64)).collect::<OpResult<Vec<i64>>>()?;
            x.apply("MaxPool", &[], &[("kernel_shape", kernel.into())])
        };
        e.give(0, reshaped(pooled, e.output(0)?.shape().ok_or(OpError::Unknown)?)?)
    })
}

fn plain(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.only_if(x.elem().is_float(), "it is on integers")?;
    let below_zero = || (x * -1.0).unary("Relu");
    let result = match e.kind() {
        "Abs" => x.unary("Relu") + below_zero(),
        "HardSigmoid" => {
            let slope = f64::from(e.float("alpha").unwrap_or(0.2));
            (x * slope + f64::from(e.float("beta").unwrap_or(0.5))).clip(0.0, 1.0)
        }
        "LeakyRelu" => x.unary("Relu") + below_zero() * -f64::from(e.float("alpha").unwrap_or(0.01)),
        "Max" | "Min" => bounded(e)?,
        "Neg" => x * -1.0,
        "PRelu" => x.unary("Relu") - below_zero() * e.term(1)?,
        "Pow" => small_power(e)?,
        "Reciprocal" => x.number(1.0) / x,
        "Relu" => x.clip(0.0, f64::INFINITY),
        _ => x + e.term(1)? * -1.0,
    };
    e.give(0, result)
}

/// The Max or Min of a tensor and a scalar, as a Clip.
fn bounded<'a>(e: &'a Expansion) -> OpResult<Term<'a>> {
    let is_scalar = |index: &usize| e.constant(*index).is_ok_and(|tensor| tensor.rank() == 0);
    let at = (0..2).find(is_scalar).filter(|_| e.input_count() == 2).ok_or(OpError::Unknown)?;
    let (x, bound) = (e.term(1 - at)?, e.term(at)?);
    let bounds =
        if e.kind() == "Max" { [bound, x.number(f64::INFINITY)] } else { [x.number(f64::NEG_INFINITY), bound] };
    Ok(x.apply("Clip", &bounds, &[]))
}

fn small_power<'a>(e: &'a Expansion) -> OpResult<Term<'a>> {
    let (x, exponent) = (e.term(0)?, e.term(1)?);
    e.only_if(e.output(0)?.shape() == e.input(0)?.shape(), "its exponent broadcasts it")?;
    match [0.5, 2.0, 3.0, 4.0].iter().position(|&power| exponent.is_all(power)) {
        Some(0) => Ok(x.unary("Sqrt")),
        Some(others) => Ok((0..others).fold(x, |product, _| product * x)),
        None => Err(OpError::Unsupported("its exponent is not 0.5, 2, 3 or 4".into())),
    }
}

/// PyTorch guards every attention against rows that a mask hides throughout, also where there is no mask.
fn unguarded(Case { node, .. }: Case) -> Option<Patch> {
    let [condition, zero, weights] = node.operands()?;
    let softmax = weights.made_by("Softmax")?;
    let is_guard = condition.made_by("IsNaN")?.input(0)? == weights && zero.uniform() == Some(0.0);
    node.require(is_guard && weights.same_shape(node.output(0)?), "it does not put zeros in the place of NaN")?;
    node.require(is_unmasked(softmax).is_some(), "a mask may hide a whole row")?;
    Patch::forward(node, weights)
}

/// Goes on if the scores are a product, with at most constants added and multiplied in that leave it finite.
fn is_unmasked(softmax: NodeRef) -> Option<()> {
    let largest = |value: ValueRef| {
        let numbers = value.constant()?.to_vec::<f64>()?;
        numbers.into_iter().try_fold(0f64, |most, number| number.is_finite().then(|| most.max(number.abs())))
    };
    // How large the scores may be at this step. In FP16, an ordinary score plus the least number is -inf.
    let mut room = if softmax.input(0)?.elem()? == ElemType::F16 { SAFE_HALF } else { f64::from(f32::MAX) };
    let mut step = softmax.input(0)?.producer()?;
    for _ in 0..LONGEST_SCORE_CHAIN {
        let with_constant = || step.either_order(|scores, other| Some((scores, largest(other)?)));
        let scores = match step.kind() {
            "MatMul" => return (room >= 0.0).then_some(()),
            "Add" => {
                let (scores, addend) = with_constant()?;
                room -= addend;
                scores
            }
            "Mul" => {
                let (scores, factor) = with_constant()?;
                room /= factor.max(1.0);
                scores
            }
            "Div" => {
                room *= step.input(1)?.uniform().filter(|&divisor| divisor != 0.0)?.abs().min(1.0);
                step.input(0)?
            }
            "Reshape" => step.input(0)?,
            _ => return None,
        };
        step = scores.producer()?;
    }
    None
}
