//! Passes that measure memory and cost, and the results that they leave in the [`Outcome`](crate::Outcome).

mod annotate_memory;
mod naming;
mod outline;
mod plan_memory;
mod profile;
mod schedule;

pub use annotate_memory::{AliveTensor, UsedMemory};
pub use naming::Label;
pub use outline::Outline;
pub use plan_memory::{MemoryPlan, PlacedBuffer};
pub use profile::{Bound, Costs, Coverage, CriticalPath, Device, GroupRow, Groups, NodeRow, OperatorRow, Profile};
pub use profile::{Cache, CacheTensor, Phase, Run, SharedWeight, Uncounted};

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<annotate_memory::AnnotateMemory>();
    registry.add_pass::<plan_memory::PlanMemory>();
    registry.add_pass::<schedule::Schedule>();
    registry.add_pass::<profile::ProfilePass>();
}
