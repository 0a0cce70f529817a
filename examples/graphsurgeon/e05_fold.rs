//! Folds constants. `simplify` also regroups `((x + c0) + c1) + c2`, which `fold-constants` alone leaves.

use surgec::{Model, Result};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    model.run_pipeline("simplify")?;
    Ok(())
}
