//! Pools as arithmetic on shifted slices, one for each place in the window.

use surgec_analysis::{Expansion, OpError, OpResult, Term};
use surgec_ir::ElemType;

use super::repair::Repair;

/// A pool that needs more slices is left alone.
const MOST_SLICES: i64 = 256;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding(
            "max-of-slices",
            "a MaxPool, dilated or with indices, is the Max of shifted Slices",
            "MaxPool",
            max_pool,
        ),
        Repair::expanding(
            "sum-of-slices",
            "an AveragePool or LpPool is a sum of shifted Slices",
            "AveragePool LpPool",
            sum_pool,
        )
        .rounding(),
        Repair::expanding("unpool-by-scatter", "MaxUnpool is ScatterElements into zeros", "MaxUnpool", unpool),
    ]
}

/// How the window moves along one axis.
struct PoolAxis {
    axis: i64,
    kernel: i64,
    stride: i64,
    dilation: i64,
    pads: [i64; 2],
    /// How far `ceil_mode` lets the last window reach past the padding.
    overhang: i64,
    /// Whether the padded input may be shorter than the window. If less than a stride is missing, it has one place.
    may_be_short: bool,
}

impl PoolAxis {
    fn all(e: &Expansion) -> OpResult<Vec<Self>> {
        let window = e.window()?;
        let (pads, axes) = (window.pads().ok_or(OpError::Unknown)?, window.kernel().len());
        let is_plain =
            e.text("auto_pad").is_none_or(|pad| pad == "NOTSET") || window.dilations().iter().all(|&d| d == 1);
        e.only_if(is_plain || e.text("auto_pad") == Some("VALID"), "runtimes pad a dilated pool in different ways")?;
        e.only_if(window.kernel().iter().all(|&size| size <= MOST_SLICES), "its kernel is too large")?;
        e.only_if(e.elem(0)?.is_float(), "it is on integers")?;
        let sweep = |at: usize| {
            let (kernel, stride, dilation) = (window.kernel()[at], window.strides()[at], window.dilations()[at]);
            let pads = [pads[at], pads[axes + at]];
            e.only_if(
                [stride, dilation, pads[0], pads[1]].iter().all(|&size| size <= i32::MAX.into()),
                "its window is too large",
            )?;
            let overhang = match e.flag("ceil_mode") && stride > 1 {
                true => {
                    (window.output()[at] - 1) * stride + (kernel - 1) * dilation + 1
                        - window.input()[at]
                        - pads[0]
                        - pads[1]
                }
                false => 0.into(),
            };
            let overhang = overhang.as_int().ok_or(OpError::Unknown)?;
            let fits = (window.input()[at].max(1) + pads[0] + pads[1]).at_least((kernel - 1) * dilation + 1);
            let may_be_short = stride > 1 && !e.flag("ceil_mode") && !fits;
            Ok(Self { axis: at as i64 + 2, kernel, stride, dilation, pads, overhang, may_be_short })
        };
        (0..axes).map(sweep).collect()
    }

    /// What each place of the window sees.
    fn taps<'a>(&self, padded: Term<'a>) -> Vec<Term<'a>> {
        let tap = |tap: i64| {
            let end = Some((tap + 1 - self.kernel) * self.dilation + self.overhang.min(0)).filter(|&end| end < 0);
            padded.strided(self.axis, tap * self.dilation, end.unwrap_or(i64::MAX), self.stride)
        };
        (0..self.kernel).map(tap).collect()
    }
}

fn pad<'a>(e: &'a Expansion, x: Term<'a>, sides: impl Iterator<Item = [i64; 2]> + Clone, fill: f64) -> Term<'a> {
    let pads: Vec<i64> =
        (0..2).flat_map(|side| [0, 0].into_iter().chain(sides.clone().map(move |pads| pads[side]))).collect();
    if pads.iter().all(|&pad| pad == 0) { x } else { x.apply("Pad", &[e.vector(&pads), x.number(fill)], &[]) }
}

fn fully_padded<'a>(e: &'a Expansion, x: Term<'a>, sweeps: &[PoolAxis], fill: f64) -> Term<'a> {
    let sides = sweeps.iter().map(|sweep| [sweep.pads[0], sweep.pads[1] + sweep.overhang.max(0)]);
    lengthened(e, pad(e, x, sides, fill), sweeps, fill)
}

/// Pads the end of each axis that is shorter than the window by less than a stride.
fn lengthened<'a>(e: &'a Expansion, padded: Term<'a>, sweeps: &[PoolAxis], fill: f64) -> Term<'a> {
    if !sweeps.iter().any(|sweep| sweep.may_be_short) {
        return padded;
    }
    let missing = |sweep: &PoolAxis| match sweep.may_be_short {
        true => {
            let extent = e.vector(&[(sweep.kernel - 1) * sweep.dilation + 1]);
            (extent - padded.size(sweep.axis)).binary("Max", 0.0).binary("Min", (sweep.stride - 1) as f64)
        }
        false => e.vector(&[0]),
    };
    let ends: Vec<Term> = sweeps.iter().map(missing).collect();
    let pads = e.vector(&vec![0; sweeps.len() + 4]).concat(&ends, 0);
    padded.apply("Pad", &[pads, padded.number(fill)], &[])
}

/// `Max` or `Sum` over each window, one axis at a time.
fn pooled<'a>(padded: Term<'a>, sweeps: &[PoolAxis], kind: &'static str) -> Term<'a> {
    sweeps.iter().fold(padded, |x, sweep| match &sweep.taps(x)[..] {
        [first, rest @ ..] if !rest.is_empty() => first.apply(kind, rest, &[]),
        taps => taps[0],
    })
}

fn max_pool(e: &Expansion) -> OpResult {
    let sweeps = PoolAxis::all(e)?;
    let padded = fully_padded(e, e.term(0)?, &sweeps, f64::NEG_INFINITY);
    if !e.has_output(1) {
        return e.give(0, pooled(padded, &sweeps, "Max"));
    }
    e.only_if(!e.flag("storage_order"), "its indices count by columns")?;
    e.only_if(
        sweeps.iter().fold(1i64, |taps, sweep| taps.saturating_mul(sweep.kernel)) <= MOST_SLICES,
        "its kernel is too large",
    )?;
    // An element of -inf must still win against the padding.
    let lowest = match e.elem(0)? {
        ElemType::F64 => f64::MIN,
        ElemType::F16 => -65504.0,
        ElemType::BF16 => -3.38e38,
        _ => f32::MIN.into(),
    };
    let starts_in_padding = sweeps.iter().any(|sweep| sweep.pads[0] > 0);
    let candidates = match starts_in_padding {
        true => fully_padded(e, e.term(0)?.binary("Max", lowest), &sweeps, f64::NEG_INFINITY),
        false => padded,
    };
    let taps =
        sweeps.iter().fold(vec![candidates], |taps, sweep| taps.into_iter().flat_map(|tap| sweep.taps(tap)).collect());
    let stacked: Vec<Term> = taps.iter().map(|tap| tap.unsqueeze(&[0])).collect();
    let stacked = stacked[0].concat(&stacked[1..], 0);
    let mut choice = stacked.apply("ArgMax", &[], &[("keepdims", false.into())]);

    // The flat index is built up from the last axis, as is the place in the window from `choice`.
    let (x, mut index, mut step) = (e.term(0)?, choice.number(0.0), e.vector(&[1]));
    let later_axes = |axis: i64| (1..sweeps.len() as i64 + 2 - axis).collect::<Vec<_>>();
    for sweep in sweeps.iter().rev() {
        let starts = taps[0].size(sweep.axis).count_up().scaled(sweep.stride as f64) - sweep.pads[0] as f64;
        let place = choice.binary("Mod", sweep.kernel as f64).scaled(sweep.dilation as f64);
        index = index + (starts.unsqueeze(&later_axes(sweep.axis)) + place) * step;
        (choice, step) = (choice / sweep.kernel as f64, step * x.size(sweep.axis));
    }
    for axis in [1, 0] {
        let planes = x.size(axis).count_up() * step;
        (index, step) = (index + planes.unsqueeze(&later_axes(axis)), step * x.size(axis));
    }
    e.give(1, index)?;
    e.give(0, if starts_in_padding { pooled(padded, &sweeps, "Max") } else { stacked.reduce("ReduceMax", &[0], false) })
}

fn sum_pool(e: &Expansion) -> OpResult {
    let sweeps = PoolAxis::all(e)?;
    // Sums and powers overflow FP16.
    let x = if e.elem(0)? == ElemType::F64 { e.term(0)? } else { e.term(0)?.cast(ElemType::F32) };
    let sum = |x| pooled(fully_padded(e, x, &sweeps, 0.0), &sweeps, "Sum");
    if e.kind() == "LpPool" {
        let power = e.int("p").unwrap_or(2) as f64;
        return e.give(0, sum(x.unary("Abs").binary("Pow", power)).binary("Pow", power.recip()).cast(e.elem(0)?));
    }
    let counts_pads = e.flag("count_include_pad");
    let may_be_short = sweeps.iter().any(|sweep| sweep.may_be_short);
    let is_agreed = !may_be_short || !counts_pads || e.standard_opset() >= 19;
    e.only_if(is_agreed, "runtimes count differently where the window is longer than the padded input")?;
    let count =
        if !may_be_short && sweeps.iter().all(|sweep| sweep.overhang <= 0 && (counts_pads || sweep.pads == [0, 0])) {
            x.number(sweeps.iter().map(|sweep| sweep.kernel as f64).product())
        } else {
            let sizes: Vec<Term> = sweeps.iter().map(|sweep| x.size(sweep.axis)).collect();
            let ones = x.number(1.0).binary("Expand", e.vector(&[1, 1]).concat(&sizes, 0));
            let ones = pad(e, ones, sweeps.iter().map(|sweep| sweep.pads), counts_pads.into());
            let ones = pad(e, ones, sweeps.iter().map(|sweep| [0, sweep.overhang.max(0)]), 0.0);
            pooled(lengthened(e, ones, &sweeps, 0.0), &sweeps, "Sum")
        };
    e.give(0, (sum(x) / count).cast(e.elem(0)?))
}

fn unpool(e: &Expansion) -> OpResult {
    let (x, kernel) = (e.term(0)?, e.ints("kernel_shape").unwrap_or_default());
    let mut sizes = vec![x.size(0), x.size(1)];
    for (at, &size) in kernel.iter().enumerate() {
        let (axis, stride) = (at as i64 + 2, e.entry("strides", at, 1));
        let rest = [stride, e.entry("pads", at, 0), e.entry("pads", kernel.len() + at, 0)]
            .into_iter()
            .fold(size, i64::saturating_sub);
        let is_natural = !e.has_input(2) || e.contents(2)?.get(at + 2) == Some(&(x.dim(axis)? * stride + rest));
        e.only_if(is_natural, "runtimes read its indices in different ways if `output_shape` differs")?;
        sizes.push(x.size(axis) * stride as f64 + rest as f64);
    }
    let zeros = x.number(0.0).binary("Expand", sizes[1..].iter().fold(sizes[0], |count, &size| count * size));
    e.give(0, zeros.apply("ScatterElements", &[e.term(1)?.reshape(&[-1]), x.reshape(&[-1])], &[]).reshape_to(&sizes))
}
