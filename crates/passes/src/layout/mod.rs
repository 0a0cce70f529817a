//! Rewrites of the operators that move elements without computing anything.

mod chains;
mod concats;
mod factors;
mod gathers;
mod images;
mod neighbours;
mod permutation;
mod pieces;
mod reshaping;
mod row_moves;
mod slices;
mod transposed_region;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::framework::{Pass, Registry, Rule};
pub(crate) use pieces::taken_run;
pub(crate) use reshaping::{RESHAPES, Reshaping};

#[derive(Default, Deserialize, JsonSchema)]
struct SimplifyLayout;

impl Pass for SimplifyLayout {
    const NAME: &'static str = "simplify-layout";
    const DESCRIPTION: &'static str = "Merges and cancels Transpose, Reshape, Slice, Split, Concat and Gather";

    fn rules(&self) -> Vec<Rule<'_>> {
        let families = [
            images::rules(),
            chains::rules(),
            neighbours::rules(),
            transposed_region::rules(),
            concats::rules(),
            slices::rules(),
            gathers::rules(),
            row_moves::rules(),
        ];
        families.into_iter().flatten().collect()
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.add_pass::<SimplifyLayout>();
}
