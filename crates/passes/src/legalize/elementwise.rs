//! Activations and bit operations that are arithmetic in disguise.

use surgec_analysis::{Expansion, OpError, OpResult};
use surgec_ir::{Array, ElemType};

use super::repair::{Repair, Stage};

/// Below this size, the first four terms of a series are closer than the closed form in FP32.
const SERIES_BELOW: f64 = 1.0 / 32.0;
/// The highest power of integers that is multiplied out.
const HIGHEST_POWER: u8 = 16;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding(
            "spelled-activation",
            "Swish(x) = x * Sigmoid(x), and so on",
            "Gelu GeGLU HardSwish Mish Swish SwiGLU",
            activation,
        )
        .rounding(),
        Repair::expanding(
            "near-zero-series",
            "Log1p(x) = Log(1 + x), by its series near 0; likewise Expm1",
            "Expm1 Log1p",
            near_zero,
        )
        .rounding(),
        Repair::expanding(
            "integer-rectifier",
            "Relu(x) = Max(x, 0) on integers; likewise PRelu",
            "PRelu Relu",
            rectifier,
        )
        .for_types(Stage::Operators),
        Repair::expanding("float-exponent", "a Pow of floats gets an exponent of the same type", "Pow", float_exponent)
            .for_types(Stage::Operators)
            .rounding(),
        Repair::expanding("integer-power", "Pow(x, 3) = x * x * x on integers", "Pow", integer_power)
            .for_types(Stage::Operators),
        Repair::expanding("bitwise-not", "BitwiseNot(x) = -1 - x", "BitwiseNot", not),
        Repair::expanding("bitwise-mask", "BitwiseAnd(x, 2^k - 1) = Mod(x, 2^k)", "BitwiseAnd", mask),
        Repair::expanding("bit-shift", "x << k = x * 2^k, and x >> k = x / 2^k", "BitShift", shift),
    ]
}

fn activation(e: &Expansion) -> OpResult {
    let (x, tanh) = (e.term(0)?, e.text("approximate") == Some("tanh"));
    let gate = match e.kind() {
        "Gelu" => x.spelled_gelu(tanh),
        "GeGLU" => x.gelu(tanh),
        "HardSwish" => x * x.apply("HardSigmoid", &[], &[("alpha", (1f32 / 6.0).into()), ("beta", 0.5f32.into())]),
        "Mish" => x * x.unary("Softplus").unary("Tanh"),
        _ => x.swish(e.float("alpha").unwrap_or(1.0)),
    };
    e.give(0, e.optional(1).map_or(gate, |linear| gate * linear))
}

fn near_zero(e: &Expansion) -> OpResult {
    e.only_if(e.elem(0)? != ElemType::F64, "the series is too short for doubles")?;
    let x = e.term(0)?.cast(ElemType::F32);
    let (closed, [second, third, fourth]) = match e.kind() {
        "Log1p" => ((x + 1.0).unary("Log"), [-1.0 / 2.0, 1.0 / 3.0, -1.0 / 4.0]),
        _ => (x.unary("Exp") - 1.0, [1.0 / 2.0, 1.0 / 6.0, 1.0 / 24.0]),
    };
    let series = x * (x * (x * (x * fourth + third) + second) + 1.0);
    e.give(0, series.where_(x.unary("Abs").binary("Less", SERIES_BELOW), closed).cast(e.elem(0)?))
}

fn rectifier(e: &Expansion) -> OpResult {
    let x = e.term(0)?;
    e.only_if(x.elem().is_int(), "it is on floats")?;
    e.give(0, e.optional(1).map_or_else(|| x.binary("Max", 0.0), |slope| (x * slope).where_(x.binary("Less", 0.0), x)))
}

fn float_exponent(e: &Expansion) -> OpResult {
    let (base, exponent) = (e.term(0)?, e.term(1)?);
    e.only_if(base.elem().is_float() && base.elem() != exponent.elem(), "its base is an integer, or of the same type")?;
    let wide = if base.elem() == ElemType::F64 { ElemType::F64 } else { ElemType::F32 };
    e.give(0, base.cast(wide).binary("Pow", exponent.cast(wide)).cast(base.elem()))
}

fn integer_power(e: &Expansion) -> OpResult {
    let base = e.term(0)?;
    e.only_if(base.elem().is_int(), "it is on floats")?;
    let is_scalar = e.count(1)? == 1 && e.rank(1)? <= base.rank()?;
    let exponent = e.term(1)?;
    let power = (1..=HIGHEST_POWER).find(|&power| is_scalar && exponent.is_all(power.into()));
    let power = power.ok_or_else(|| OpError::Unsupported("its exponent is no small constant".into()))?;
    e.give(0, (1..power).fold(base, |product, _| product * base))
}

fn not(e: &Expansion) -> OpResult {
    let ones = Array::from_values(e.elem(0)?, &[], vec![-1i64])?;
    e.give(0, e.tensor(ones) - e.term(0)?)
}

fn mask(e: &Expansion) -> OpResult {
    let (elem, given) = (e.elem(0)?, usize::from(e.constant(1).is_ok()));
    let (_, most) = elem.int_range().ok_or(OpError::Unknown)?;
    let modulus =
        |mask: i64| mask.checked_add(1).filter(|&next| next > 0 && next.count_ones() == 1 && i128::from(next) <= most);
    let moduli: Option<Vec<i64>> = e.input_ints(given)?.into_iter().map(modulus).collect();
    let moduli = moduli.ok_or_else(|| OpError::Unsupported("its mask is not the lowest bits".into()))?;
    e.give(0, e.term(1 - given)?.binary("Mod", e.tensor(Array::from_values(elem, e.constant(given)?.shape(), moduli)?)))
}

fn shift(e: &Expansion) -> OpResult {
    let (x, counts, is_left) = (e.term(0)?, e.input_ints(1)?, e.text("direction") == Some("LEFT"));
    e.only_if(!x.elem().is_signed_int(), "it is on signed integers")?;
    e.only_if(counts.iter().all(|count| (0..x.elem().bits() as i64).contains(count)), "it shifts all bits out")?;
    let powers = counts.into_iter().map(|count| 1u64 << count).collect();
    let powers = e.tensor(Array::from_values(x.elem(), e.constant(1)?.shape(), powers)?);
    e.give(0, if is_left { x * powers } else { x / powers })
}
