//! Makes the batch dynamic. The pass finds the batch in each Reshape, and checks the result by running it.

use surgec::{Model, Result, json};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    model.run_pass("dynamic-batch", json!({"name": "N"}))?;
    Ok(())
}
