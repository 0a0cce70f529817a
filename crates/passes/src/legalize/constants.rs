//! Constants in place of what the target cannot compute, or must know beforehand.

use surgec_analysis::{Budget, Expansion, Interpreter, OpResult, RefusalKind, Traits};
use surgec_ir::Tensor;

use super::repair::{Case, Repair, Stage};
use crate::framework::Patch;

/// The most elements in a table that a repair adds to the file.
const LARGEST_TABLE: usize = 1 << 23;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "known-input",
            "an input that must be a constant, and whose value is known, becomes one",
            "",
            known_input,
        ),
        Repair::patching(
            "refused-constant",
            "a refused node on constants is computed, even if the file grows",
            "",
            computed,
        )
        .for_types(Stage::Types),
    ]
}

/// The sizes of a table, if it is neither empty nor too large.
pub(super) fn admit_table(e: &Expansion, sizes: [i64; 2]) -> OpResult<[usize; 2]> {
    let fits = sizes.iter().all(|&size| size > 0) && sizes[0].saturating_mul(sizes[1]) <= LARGEST_TABLE as i64;
    e.only_if(fits, "its table would be too large").map(|()| sizes.map(|size| size as usize))
}

fn known_input(Case { node, refusals, .. }: Case) -> Option<Patch> {
    let mut wanted = refusals.iter().filter_map(|refusal| match refusal.kind {
        RefusalKind::NotConstant(index) => node.input(index),
        _ => None,
    });
    let input = wanted.find(|input| input.constant().is_some() && input.producer().is_some())?;
    let mut patch = Patch::new(node);
    patch.replace(input, input.constant()?.clone());
    Some(patch)
}

fn computed(Case { node, .. }: Case) -> Option<Patch> {
    let is_plain = node.is_deterministic() && !node.is(Traits::QUANTIZATION) && node.bodies().next().is_none();
    node.require(
        is_plain && node.inputs().all(|input| input.stored().is_some()),
        "it is random, quantizes, has a body or reads more than constants",
    )?;
    let budget = Budget::new(LARGEST_TABLE, 1 << 30);
    let results = Interpreter::new(node.view().module(), node.view().operators(), budget).run_node(node.id());
    let results = results.map_or_else(|error| node.decline(&error.cause.to_string()), Some)?;
    let tensors: Option<Vec<Tensor>> = results.iter().map(|datum| Some(datum.as_array()?.clone().into())).collect();
    Patch::new(node).finish_all(node, tensors?)
}
