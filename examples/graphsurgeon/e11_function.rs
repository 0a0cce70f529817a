//! Defines self-attention as a local function, and calls it twice.

use surgec::{Array, ElemType, Model, Result};

pub(crate) fn build() -> Result<Model> {
    let mut model = Model::new(21);
    model.define("blocks::SelfAttention", ["x", "wq", "wk", "wv"], |body, [x, wq, wk, wv]| {
        let (q, k, v) = (body.op("MatMul", [x, wq])?, body.op("MatMul", [x, wk])?, body.op("MatMul", [x, wv])?);
        let keys = body.layer("Transpose", [k]).attr("perm", [0, 2, 1]).one()?;
        let scores = body.op("MatMul", [q, keys])?;
        let scaled = body.op("Mul", (scores, 0.5))?;
        let weights = body.op("Softmax", [scaled])?;
        Ok([body.op("MatMul", [weights, v])?])
    })?;
    let mut x = model.add_input("x", "float[N,T,4]")?;
    let w = model.add_constant("w", Array::from_values(ElemType::F32, &[4, 4], vec![0.5f32; 16])?);
    for _ in 0..2 {
        x = model.op("blocks::SelfAttention", [x, w, w, w])?;
    }
    model.add_output("y", x)?;
    Ok(model)
}
