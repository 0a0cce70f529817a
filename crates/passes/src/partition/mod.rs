//! Splitting a model into the fewest parts that a target either supports or does not, or into parts for several devices.

mod boundary;
mod dag;
mod devices;
mod fewest;
mod islands;
mod pass;
mod placement;
mod sides;
mod summary;
mod traffic;

pub use boundary::{Part, Partition};
pub use summary::{Link, Offender, PartSummary, PartitionSummary};

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<pass::PartitionPass>();
}
