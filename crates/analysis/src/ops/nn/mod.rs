//! Convolutions, matrix products, pools, norms, resampling, recurrent and attention operators.

mod activation;
mod attention;
mod conv;
mod detection;
mod einsum;
mod interpolation;
mod kernel;
mod matmul;
mod norm;
mod pool;
mod product;
mod quantized;
mod recurrent;
mod resize;
mod sampling;
mod stateful;
mod sweep;
#[cfg(test)]
mod tests;
mod window;

pub use window::Window;

use crate::operator::Operator;

pub(super) fn rows() -> Vec<Operator> {
    let families = [
        attention::rows,
        conv::rows,
        detection::rows,
        einsum::rows,
        matmul::rows,
        norm::rows,
        pool::rows,
        quantized::rows,
        recurrent::rows,
        resize::rows,
        sampling::rows,
        stateful::rows,
    ];
    families.into_iter().flat_map(|rows| rows()).collect()
}
