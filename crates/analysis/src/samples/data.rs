//! The elements of one input: generated, or the user's in the input's type.

use surgec_ir::{Array, ElemType, Tensor, element_count};

use crate::fact::{Datum, Fact};

/// The user's data in the input's type. A flat list takes the input's static shape.
pub(super) fn conform(datum: &Datum, fact: &Fact) -> Result<Datum, String> {
    let Some(array) = datum.as_array().filter(|_| fact.container().is_none()) else { return Ok(datum.clone()) };
    let mut array = array.clone();
    if let Some(reshaped) = fact.sizes().filter(|_| array.rank() <= 1).and_then(|sizes| array.reshaped(&sizes).ok()) {
        array = reshaped;
    }
    let mismatch = format!("is {fact}, but was given {}{:?}", array.elem(), array.shape());
    let cast = array.cast(fact.elem().unwrap_or(array.elem())).map_err(|_| &mismatch)?;
    let keeps_values =
        cast.elem().is_float() || cast.elem() == array.elem() || cast.values::<f64>().ok() == array.values().ok();
    let fits = !fact.contradicts(&Fact::of_constant(&cast.clone().into()));
    if keeps_values && fits { Ok(cast.into()) } else { Err(mismatch) }
}

/// A float default changed by little, so that one taken for a constant shows.
pub(super) fn nudged(default: &Tensor) -> Option<Array> {
    let values = default.elem().is_float().then(|| default.to_vec::<f64>())??;
    Array::from_values(default.elem(), default.shape(), values.into_iter().map(|value| value * 1.0625).collect()).ok()
}

pub(super) fn random(
    elem: ElemType,
    shape: &[usize],
    range: std::ops::Range<i64>,
    positive: bool,
    rng: &mut fastrand::Rng,
) -> Result<Array, String> {
    let each = 0..element_count(shape).unwrap_or(0);
    let array = match elem.int_range() {
        Some((low, high)) => {
            let values = each.map(|_| i128::from(rng.i64(range.clone())).clamp(low, high) as i64);
            Array::from_values(elem, shape, values.collect())
        }
        None if elem == ElemType::String => {
            Ok(Array::of_texts(shape, each.map(|_| rng.u8(..10).to_string().into()).collect()))
        }
        None if positive => Array::from_values(elem, shape, each.map(|_| 1.0 - rng.f32()).collect()),
        // The sum of three uniform numbers is close enough to a standard normal one.
        None => {
            Array::from_values(elem, shape, each.map(|_| 2.0 * (rng.f32() + rng.f32() + rng.f32()) - 3.0).collect())
        }
    };
    array.map_err(|cause| format!("cannot be generated: {cause}"))
}
