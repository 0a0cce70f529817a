//! Watching a pipeline pass by pass.

mod progress;
mod reproducer;
mod snapshots;

pub(crate) use progress::Progress;
pub(crate) use reproducer::with_reproducer;
pub(crate) use snapshots::{Dumper, Printer};
