//! Making a model acceptable to a target, and saying whether it is.

mod attention;
mod attributes;
mod casts;
mod comparisons;
mod computed_shapes;
mod constants;
mod detectors;
mod elementwise;
mod flat_branches;
mod fourier;
mod geometry;
mod in_place;
mod integer_products;
mod layer_names;
mod loops;
mod numerics;
mod pass;
mod pools;
mod portable;
mod quantization;
mod ranges;
mod reductions;
mod repair;
mod scales;
mod selections;
mod speculation;
mod spelling;
mod types;
mod vendor;
mod verdict;
mod windows;

pub(crate) use pass::{drop_unused_domains, repair_by};
pub(crate) use repair::defined_in;
pub(crate) use repair::expanded as expand;
pub use verdict::{Destination, build_obstacles};

use crate::framework::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<pass::Legalize>();
    registry.add_pass::<verdict::VerdictPass>();
}
