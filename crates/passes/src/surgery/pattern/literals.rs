//! Whether a number or a tensor that a pattern spells out is the model's.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{AttrValue, Tensor};

/// People and exporters round constants such as the square root of 2 differently in the last digits.
const FLOAT_SLACK: f64 = 1e-6;

fn is_close(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= FLOAT_SLACK * a.abs().min(b.abs())
}

pub(super) fn attribute_matches(wanted: &AttrValue, got: &AttrValue) -> bool {
    match (wanted, got) {
        (&AttrValue::Float(wanted), &AttrValue::Float(got)) => is_close(wanted.into(), got.into()),
        (&AttrValue::Int(wanted), &AttrValue::Float(got)) => wanted as f64 == f64::from(got),
        _ => wanted == got,
    }
}

/// Floats match floats of any width, and integers match integers.
pub(super) fn constant_matches(wanted: &Tensor, reader: NodeRef, value: ValueRef) -> bool {
    let Some(got) = value.constant().filter(|got| got.len() == wanted.len()) else { return false };
    let adds_no_axes = || reader.inputs().any(|other| other != value && other.rank() >= Some(got.rank()));
    if wanted.shape() != got.shape() && !(wanted.rank() == 0 && reader.is(Traits::ELEMENTWISE) && adds_no_axes()) {
        return false;
    }
    if wanted.elem().is_float() && got.elem().is_float() {
        let rounded = wanted.cast(got.elem()).ok().and_then(|wanted| wanted.to_vec::<f64>());
        let pairs = rounded.zip(got.to_vec::<f64>());
        return pairs.is_some_and(|(wanted, got)| wanted.into_iter().zip(got).all(|(a, b)| is_close(a, b)));
    }
    let ints = |tensor: &Tensor| tensor.to_vec::<i64>().filter(|_| tensor.elem().is_int());
    wanted.same_as(got) || ints(wanted).is_some_and(|wanted| Some(wanted) == ints(got))
}
