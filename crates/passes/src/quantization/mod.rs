//! Post-training quantization. [`operands`] puts both operands of products into 8 bits, [`weights`] compresses weights
//! alone, and [`dequantize`] undoes what another tool has done.
//!
//! The first two find candidate layers and know how to build the model for any set of them. [`selection`] chooses that
//! set, measures the result and reports. The arithmetic is in the crate `surgec-quantizer`.

mod calibration;
mod dequantize;
mod edit;
mod judge;
mod operands;
mod report;
mod requests;
mod selection;
mod storage;
mod tables;
mod values;
mod weights;

pub use calibration::Calibration;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<operands::Quantize>();
    registry.add_pass::<weights::QuantizeWeights>();
    registry.add_pass::<dequantize::Dequantize>();
}
