//! Passes that fold constant arithmetic and padding into the layers that have weights.

mod affine;
mod batchnorm;
mod distant;
mod fold;
mod gemm;
mod layer;
mod neighbours;
mod padding;
mod part;
mod projections;
mod scaling;
mod tied;

pub(crate) use layer::is_quantized;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<batchnorm::FuseBatchnorm>();
    registry.add_pass::<fold::FoldWeights>();
    registry.add_pass::<tied::TieWeights>();
}
