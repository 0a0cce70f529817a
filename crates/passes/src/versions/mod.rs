//! Passes that bring a model up to date: a newer opset, no local functions, nothing of training.

mod conversions;
mod inline_functions;
mod raise_opset;
mod runtime;
mod strip_training;

pub(crate) use strip_training::point_to_strip_training;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<inline_functions::InlineFunctions>();
    registry.add_pass::<raise_opset::RaiseOpset>();
    registry.add_pass::<strip_training::StripTraining>();
}
