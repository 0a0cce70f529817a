//! Mixed precision: FP32 becomes FP16 or BF16 wherever that is safe.
//!
//! The graph is cut into [`units`], each of which has one float type. [`judge`] and [`measure`] find those that must
//! stay FP32, [`plan`] gives the free ones the side that needs the fewest Casts, and [`convert`] edits the graph.

mod constants;
mod convert;
mod cut;
mod forms;
mod judge;
mod masks;
mod measure;
mod options;
mod pass;
mod plan;
mod reason;
mod report;
mod units;

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<options::ConvertPrecision>();
}
