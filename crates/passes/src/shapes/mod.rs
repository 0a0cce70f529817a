//! Shapes in the model's declarations: writing what inference knows, and pinning the inputs.

mod declare;
mod infer_shapes;
mod pin;

pub(crate) use declare::Declarer;
pub use pin::{pin_inputs, unfix_dims};

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<infer_shapes::InferShapes>();
}
