//! Passes that remove what is redundant, whatever the operators.

mod common_subexpressions;
mod dead_code;
mod defaults;
mod fold_constants;
mod identities;

pub(crate) use dead_code::DeadCode;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<dead_code::DeadCode>();
    registry.add_pass::<identities::RemoveIdentities>();
    registry.add_pass::<common_subexpressions::CommonSubexpressions>();
    registry.add_pass::<fold_constants::FoldConstants>();
}
