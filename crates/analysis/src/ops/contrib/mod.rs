//! ONNX Runtime's own operators, which its optimizer and quantizer leave in models. Each is defined by its expansion
//! into standard operators, so a shape rule here says only what holds for variants that are not expanded too.

mod attention;
mod fused;
mod grouped;
mod norms;
mod quantized;
mod shapes;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    [attention::rows, fused::rows, grouped::rows, norms::rows, quantized::rows]
        .into_iter()
        .flat_map(|rows| rows())
        .collect()
}
