//! Computes with shapes at run time: flattens the last two axes of an input whose sizes are all dynamic.

use surgec::{Model, Result};

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    let x = model.add_input("x", "float[N,C,H,W]")?;
    let shape = model.op("Shape", [x])?;
    let (kept, merged) = (model.op("Gather", (shape, [0, 1]))?, model.op("Gather", (shape, [2, 3]))?);
    let area = model.op("ReduceProd", [merged])?;
    let target = model.layer("Concat", [kept, area]).attr("axis", 0).one()?;
    let y = model.op("Reshape", [x, target])?;
    model.add_output("y", y)?;
    Ok(model)
}
