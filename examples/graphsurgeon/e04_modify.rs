//! Turns the Add of `a*x1 + b` into a LeakyRelu, and puts an Identity before the output.

use surgec::{Input, Model, Result};

pub(crate) fn edit(model: &mut Model) -> Result<()> {
    let add = model.node("affine")?;
    model.set_input(add, 1, Input::ABSENT)?;
    model.set_op(add, "LeakyRelu")?;
    model.set_attr(add, "alpha", 0.02)?;
    let result = model.output_of(add, 0)?;
    let copy = model.op("Identity", [result])?;
    model.add_output("copy", copy)?;
    model.extract(&[], &["copy"])
}
