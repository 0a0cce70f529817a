//! Control flow and containers whose course is known before the model runs.

mod branches;
mod sequences;

pub(crate) use branches::unrolled;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<branches::SimplifyControlFlow>();
    registry.add_pass::<sequences::LowerSequences>();
}
