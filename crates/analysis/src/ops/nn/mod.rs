//! Convolutions, matrix products, pools, norms, resampling, recurrent and attention operators.

mod activation;
mod checks;
mod conv;
mod interpolation;
mod kernel;
mod matmul;
mod norm;
mod pool;
mod product;
mod quantized;
mod recurrent;
mod resize;
mod sweep;
mod window;

pub use window::Window;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    let families = [conv::rows, matmul::rows, norm::rows, pool::rows, quantized::rows, recurrent::rows, resize::rows];
    families.into_iter().flat_map(|rows| rows()).collect()
}
