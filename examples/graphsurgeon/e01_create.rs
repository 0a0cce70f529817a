//! Builds a model of one node.

use surgec::{Model, Result};

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    let x = model.add_input("x", "float[1,3,5,5]")?;
    let y = model.layer("GlobalLpPool", [x]).attr("p", 2).one()?;
    model.add_output("y", y)?;
    Ok(model)
}
