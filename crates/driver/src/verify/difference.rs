//! How far two results are apart.

use surgec_analysis::Datum;
use surgec_ir::{Array, ElemType, Module};
use surgec_passes::Effect;

/// An element below this is a mask, such as -1e9, if the others are all of ordinary size.
const MASK: f64 = -1e8;
const ORDINARY: f64 = 1e6;

/// The error that passes of this effect may cause in a model, as a share of an output's largest value.
pub(crate) fn tolerance_for(effect: Effect, module: &Module) -> f64 {
    let of_passes: f64 = match effect {
        // Moving data can still change the order of a sum.
        Effect::Annotates | Effect::Exact => 1e-5,
        Effect::Rounding => 1e-3,
        _ => 5e-2,
    };
    let types = module.values().filter_map(|value| match module[value].constant() {
        Some(tensor) => Some(tensor.elem()),
        None => module[value].declared()?.elem(),
    });
    let of_types = types.map(|elem| match elem {
        ElemType::F16 => 1e-2,
        ElemType::BF16 => 8e-2,
        _ => 0.0,
    });
    of_types.fold(of_passes, f64::max)
}

/// The largest error as a share of the largest wanted value, or in words what else differs. A mask would drown the
/// errors of the other elements, so it is measured against itself.
pub(crate) fn difference(wanted: &Datum, got: &Datum) -> Result<f64, String> {
    match (wanted, got) {
        (Datum::Tensor(wanted), Datum::Tensor(got)) => between_arrays(wanted, got),
        (Datum::Sequence(wanted), Datum::Sequence(got)) if wanted.len() == got.len() => wanted
            .iter()
            .zip(got)
            .try_fold(0.0, |worst: f64, (wanted, got)| Ok(worst.max(between_arrays(wanted, got)?))),
        (Datum::Absent, Datum::Absent) => Ok(0.0),
        _ => Err("is another kind of value, or a sequence of another length".into()),
    }
}

fn between_arrays(wanted: &Array, got: &Array) -> Result<f64, String> {
    if (wanted.elem(), wanted.shape()) != (got.elem(), got.shape()) {
        return Err(format!("is {}{:?}, not {}{:?}", got.elem(), got.shape(), wanted.elem(), wanted.shape()));
    }
    if wanted == got {
        return Ok(0.0);
    }
    let (Ok(wanted_values), Ok(got_values)) = (wanted.values::<f64>(), got.values::<f64>()) else {
        return Err("has other elements".into());
    };
    let may_mask = wanted_values.iter().all(|want| *want < MASK || want.abs() < ORDINARY || !want.is_finite());
    let (mut largest, mut error, mut of_masks) = (f64::MIN_POSITIVE, 0.0f64, 0.0f64);
    for (index, (&want, &have)) in wanted_values.iter().zip(got_values.iter()).enumerate() {
        if wanted.elem().is_float() && want.is_finite() && have.is_finite() {
            match may_mask && want < MASK {
                true => of_masks = of_masks.max((have / want - 1.0).abs()),
                false => (largest, error) = (largest.max(want.abs()), error.max((want - have).abs())),
            }
        } else if want != have && !(want.is_nan() && have.is_nan()) {
            return Err(format!("has {have}, not {want}, at element {index}"));
        }
    }
    // Integers past 2^53 can differ although their doubles do not.
    if wanted.elem().is_float() { Ok(of_masks.max(error / largest)) } else { Err("has other elements".into()) }
}
