//! Writes weights as bfloat16 and float8. They are rounded as they are stored.

use surgec::{Array, ElemType, Model, Result};

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    let mut x = model.add_input("x", "float[2]")?;
    for elem in [ElemType::BF16, ElemType::F8E4M3Fn] {
        let stored = model.add_constant(elem.name(), Array::from_values(elem, &[2], vec![1.001f32, 3.1])?);
        let weight = model.op("CastLike", [stored, x])?;
        x = model.op("Mul", [x, weight])?;
    }
    model.add_output("y", x)?;
    Ok(model)
}
