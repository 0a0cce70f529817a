//! Both operands of convolutions and matrix products in 8 bits.
//!
//! [`layer`] finds the products, and [`placement`] the tensors that the target wants quantized around each. One run of
//! the samples gathers their [`statistics`]. For any set of layers, [`plan`] then chooses grids and the factors that
//! even out channels, which are free within a [`region`], and [`write`] rounds the weights and edits the graph.

mod layer;
mod pass;
mod placement;
mod plan;
mod region;
mod statistics;
mod write;

pub(super) use pass::Quantize;
