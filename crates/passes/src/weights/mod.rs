//! Passes that fold constant arithmetic and padding into the layers that have weights.

mod affine;
mod batchnorm;
mod layer;
mod neighbours;
mod scaling;

use crate::framework::Registry;

const LINEAR_LAYERS: &[&str] = &["Conv", "ConvTranspose", "Gemm", "MatMul"];

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<batchnorm::FuseBatchnorm>();
}
