//! Passes that bring a model to a version: a newer or an older opset, no local functions, nothing of training.

mod conversions;
mod fit_opset;
mod inline_functions;
mod lowering;
mod raise_opset;
mod runtime;
mod strip_training;

pub(crate) use fit_opset::{FitOpset, fit};
pub(crate) use inline_functions::InlineFunctions;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<inline_functions::InlineFunctions>();
    registry.add_pass::<raise_opset::RaiseOpset>();
    registry.add_pass::<lowering::LowerOpset>();
    registry.add_pass::<FitOpset>();
    registry.add_pass::<strip_training::StripTraining>();
}
