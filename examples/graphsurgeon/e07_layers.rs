//! Builds a model with helpers of one's own.

use surgec::{Array, ElemType, Model, Result, Value};

trait Layers {
    fn dense(&mut self, x: Value, weight: Array) -> Result<Value>;
}

impl Layers for Model {
    fn dense(&mut self, x: Value, weight: Array) -> Result<Value> {
        let product = self.layer("Gemm", (x, weight)).attr("transB", true).one()?;
        self.op("Relu", [product])
    }
}

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    let x = model.add_input("x", "float[N,2]")?;
    let hidden = model.dense(x, Array::from_values(ElemType::F32, &[2, 2], vec![1f32, 2.0, -3.0, -4.0])?)?;
    let y = model.op("Add", (hidden, 0.5))?;
    model.add_output("y", y)?;
    Ok(model)
}
