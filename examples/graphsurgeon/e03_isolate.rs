//! Cuts `a*x1 + b` out of `x0 + (a*x1 + b)`.

use surgec::{Model, Result};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    model.extract(&["x1"], &["affine"])
}
