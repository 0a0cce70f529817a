//! Builds a convolution whose weight is an initializer.

use surgec::{Array, ElemType, Model, Result};

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    let x = model.add_input("x", "float[1,3,8,8]")?;
    let w = model.add_constant("w", Array::from_values(ElemType::F32, &[5, 3, 3, 3], vec![1f32; 135])?);
    let y = model.op("Conv", [x, w])?;
    model.add_output("y", y)?;
    Ok(model)
}
