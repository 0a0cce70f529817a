//! Edits that the user asks for by name, and that change what a model computes or shows: as passes, and as functions
//! that the command line and the library share.

mod batch;
mod boundary;
mod compose;
mod detach;
mod freeze;
mod interface;
mod names;
mod operation;
mod pattern;
mod region;
mod types;
mod wildcards;
mod wiring;

pub use batch::{Batch, make_batch_dynamic};
pub use boundary::{add_outputs, rename_tensors};
pub use compose::{Guest, Place, compose};
pub use freeze::{freeze_initializers_for, freeze_to_numbers};
pub use names::{find_inputs, find_nodes, find_tensors};
pub use operation::{import_domain, operate};
pub use pattern::{Match, Pattern, Replacement};
pub use types::{parse_type, redeclare, types_of};
pub(crate) use wildcards::{expand_inputs, stands_for};
pub use wiring::{bypass, redirect};

use crate::framework::Registry;
pub use crate::shapes::unfix_dims;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<boundary::Extract>();
    registry.add_pass::<boundary::AddInputs>();
    registry.add_pass::<boundary::DropInputs>();
    registry.add_pass::<boundary::AddOutputs>();
    registry.add_pass::<boundary::DropOutputs>();
    registry.add_pass::<boundary::Rename>();
    registry.add_pass::<interface::ChangeInterface>();
    registry.add_pass::<freeze::FreezeInputs>();
    registry.add_pass::<freeze::FreezeInitializers>();
    registry.add_pass::<region::RemoveNodes>();
    registry.add_pass::<region::ReplaceRegion>();
    registry.add_pass::<batch::DynamicBatch>();
}
