//! Softmaxes, reductions and norms, in forms that a target computes rightly.

use surgec_analysis::{Expansion, OpError, OpResult, Term};
use surgec_ir::ElemType;

use super::repair::Repair;

/// An LRN that needs more slices is left alone.
const WIDEST_RESPONSE: i64 = 256;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding(
            "reduction-of-nothing",
            "a reduction over no axis is its elementwise part: ReduceL1(x) = Abs(x)",
            "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
            over_no_axis,
        ),
        Repair::expanding(
            "stable-log-softmax",
            "LogSoftmax(x) = d - Log(ReduceSum(Exp(d))), where d = x - ReduceMax(x)",
            "LogSoftmax",
            log_softmax,
        )
        .rounding(),
        Repair::expanding(
            "stable-log-sum-exp",
            "ReduceLogSumExp(x) = m + Log(ReduceSum(Exp(x - m))), where m = ReduceMax(x)",
            "ReduceLogSumExp",
            log_sum_exp,
        )
        .rounding(),
        Repair::expanding(
            "softmax-of-matrix",
            "Softmax or Hardmax of a vector is that of a matrix with one row",
            "Hardmax Softmax",
            softmax_of_vector,
        ),
        Repair::expanding(
            "spelled-global-pool",
            "GlobalLpPool(x) = ReduceSum(Abs(x)^p)^(1/p)",
            "GlobalLpPool",
            global_pool,
        )
        .rounding(),
        Repair::expanding(
            "groups-as-instances",
            "GroupNormalization is InstanceNormalization of the groups, a Mul and an Add",
            "GroupNormalization",
            group_norm,
        )
        .rounding(),
        Repair::expanding(
            "spelled-mean-variance",
            "MeanVarianceNormalization(x) = (x - mean) / (deviation + epsilon)",
            "MeanVarianceNormalization",
            mean_variance,
        )
        .rounding(),
        Repair::expanding(
            "spelled-response-norm",
            "LRN is a sum of shifted Slices of the squares",
            "LRN",
            response_norm,
        )
        .rounding(),
    ]
}

/// Input 0 in at least FP32, since sums and powers overflow 16 bits.
fn wide_input<'a>(e: &'a Expansion) -> OpResult<Term<'a>> {
    e.only_if(e.elem(0)?.is_float(), "it is on integers")?;
    let x = e.term(0)?;
    Ok(if x.elem() == ElemType::F64 { x } else { x.cast(ElemType::F32) })
}

fn over_no_axis(e: &Expansion) -> OpResult {
    e.only_if(e.reduced_axes()?.is_empty(), "it reduces an axis")?;
    let x = e.term(0)?;
    let result = match e.kind() {
        "ReduceL1" | "ReduceL2" => x.unary("Abs"),
        "ReduceSumSquare" => x * x,
        "ReduceLogSum" => {
            e.only_if(x.elem().is_float(), "it is on integers")?;
            x.unary("Log")
        }
        _ => x,
    };
    e.give(0, result)
}

fn log_softmax(e: &Expansion) -> OpResult {
    let x = wide_input(e)?;
    let axes: Vec<i64> = match e.opset() {
        13.. => vec![e.int("axis").unwrap_or(-1)],
        _ => (e.axis(1)? as i64..x.rank()? as i64).collect(),
    };
    let shifted = x - x.reduce("ReduceMax", &axes, true);
    let total = shifted.unary("Exp").reduce("ReduceSum", &axes, true);
    e.give(0, (shifted - total.unary("Log")).cast(e.elem(0)?))
}

fn log_sum_exp(e: &Expansion) -> OpResult {
    let x = wide_input(e)?;
    let axes: Vec<i64> = e.reduced_axes()?.into_iter().map(|axis| axis as i64).collect();
    e.only_if(!axes.is_empty(), "it reduces no axis")?;
    // An infinite greatest element must not be taken from itself.
    let largest = if x.elem() == ElemType::F64 { f64::MAX } else { f32::MAX.into() };
    let greatest = x.reduce("ReduceMax", &axes, true).clip(-largest, largest);
    let kept = (x - greatest).unary("Exp").reduce("ReduceSum", &axes, true).unary("Log") + greatest;
    let result = if e.int("keepdims") == Some(0) { kept.squeeze(&axes) } else { kept };
    e.give(0, result.cast(e.elem(0)?))
}

fn softmax_of_vector(e: &Expansion) -> OpResult {
    e.only_if(e.rank(0)? == 1, "its input is no vector")?;
    let kind = if e.kind() == "Softmax" { "Softmax" } else { "Hardmax" };
    e.give(0, e.term(0)?.unsqueeze(&[0]).apply(kind, &[], &[("axis", 1.into())]).squeeze(&[0]))
}

fn global_pool(e: &Expansion) -> OpResult {
    let x = wide_input(e)?;
    let axes: Vec<i64> = (2..x.rank()? as i64).collect();
    e.only_if(!axes.is_empty(), "it has no spatial axis")?;
    let power = e.int("p").unwrap_or(2) as f64;
    let total = x.unary("Abs").binary("Pow", power).reduce("ReduceSum", &axes, true);
    e.give(0, total.binary("Pow", power.recip()).cast(e.elem(0)?))
}

fn group_norm(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    let rank = x.rank()? as i64;
    let groups = e.required_int("num_groups")?;
    let count = usize::try_from(groups).ok().filter(|&count| (1..=1 << 20).contains(&count)).ok_or(OpError::Unknown)?;
    let members = (2..rank).fold(x.size(1) / groups as f64, |members, axis| members * x.size(axis));
    let grouped = x.reshape_to(&[x.size(0), e.vector(&[groups]), members]);
    let [ones, zeros] = [1.0, 0.0].map(|number| e.numbers(x.elem(), &[count], vec![number; count]));
    let epsilon = [("epsilon", e.float("epsilon").unwrap_or(1e-5).into())];
    let sizes = [x.unary("Shape")];
    // Before opset 21 the scale and the bias have an entry for each group.
    if e.opset() < 21 {
        return e
            .give(0, grouped.apply("InstanceNormalization", &[e.term(1)?, e.term(2)?], &epsilon).reshape_to(&sizes));
    }
    let normal = grouped.apply("InstanceNormalization", &[ones, zeros], &epsilon).reshape_to(&sizes);
    let spatial: Vec<i64> = (1..rank - 1).collect();
    e.give(0, normal * e.term(1)?.unsqueeze(&spatial) + e.term(2)?.unsqueeze(&spatial))
}

fn mean_variance(e: &Expansion) -> OpResult {
    let x = wide_input(e)?;
    let axes = e.ints("axes").unwrap_or(&[0, 2, 3]);
    e.only_if(!axes.is_empty(), "it names no axis")?;
    let centred = x - x.reduce("ReduceMean", axes, true);
    let deviation = (centred * centred).reduce("ReduceMean", axes, true).unary("Sqrt");
    e.give(0, (centred / (deviation + f64::from(e.float("epsilon").unwrap_or(1e-9)))).cast(e.elem(0)?))
}

fn response_norm(e: &Expansion) -> OpResult {
    let x = wide_input(e)?;
    let size = e.required_int("size")?;
    e.only_if((1..=WIDEST_RESPONSE).contains(&size) && x.rank()? >= 2, "its window is too wide")?;
    let mut pads = vec![0; 2 * x.rank()?];
    pads[1] = (size - 1) / 2;
    pads[x.rank()? + 1] = size / 2;
    let squares = (x * x).binary("Pad", e.vector(&pads));
    let tap = |start: i64| squares.slice(1, start, if start + 1 < size { start + 1 - size } else { i64::MAX });
    let total = (1..size).fold(tap(0), |total, start| total + tap(start));
    let number = |name: &str, default: f32| f64::from(e.float(name).unwrap_or(default));
    let base = total * (number("alpha", 1e-4) / size as f64) + number("bias", 1.0);
    e.give(0, (x / base.binary("Pow", number("beta", 0.75))).cast(e.elem(0)?))
}
