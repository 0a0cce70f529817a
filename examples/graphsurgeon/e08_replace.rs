//! Replaces each Min that feeds a Max with a Clip, where the limits are scalars and in order.

use surgec::{Model, Result, Value};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    for found in model.find("(x, low, high) => (y) { t = Min(x, high) y = Max(t, low) }")? {
        let (low, high) = (found.value("low")?, found.value("high")?);
        if scalar(model, low).zip(scalar(model, high)).is_some_and(|(low, high)| low <= high) {
            let clipped = model.op("Clip", [found.value("x")?, low, high])?;
            model.replace(found.value("y")?, clipped)?;
        }
    }
    model.cleanup()
}

fn scalar(model: &Model, value: Value) -> Option<f64> {
    model.constant(value).ok()?.filter(|tensor| tensor.rank() == 0)?.to_vec()?.pop()
}
