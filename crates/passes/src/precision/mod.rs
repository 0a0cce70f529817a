//! Mixed precision: FP32 becomes FP16 or BF16 wherever that is safe, and any float type becomes any other.
//!
//! The graph is cut into [`units`], each of which has one float type. [`judge`] and [`search`] find those that must
//! keep theirs, [`plan`] gives the free ones the side that needs the fewest Casts, and [`convert`] edits the graph.

mod constants;
mod convert;
mod cut;
mod forms;
mod interface;
mod judge;
mod masks;
mod measure;
mod options;
mod pass;
mod plan;
mod reason;
mod report;
mod search;
mod ties;
mod units;

pub(crate) use options::names_node;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<options::ConvertPrecision>();
}
