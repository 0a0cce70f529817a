//! Initializers that are also inputs. They are defaults, not constants, so nothing is folded through them.

use rustc_hash::FxHashSet;
use surgec_analysis::{NodeRef, Traits, View};
use surgec_ir::ValueId;

use crate::framework::Context;

/// Tells the user if `freeze-initializers` would let more nodes be folded.
pub(super) fn advise_freezing(cx: &mut Context) {
    let inputs = cx.module()[cx.module().main()].inputs();
    let defaults: FxHashSet<ValueId> =
        inputs.iter().filter(|input| input.default.is_some()).map(|input| input.value).collect();
    if defaults.is_empty() {
        return;
    }
    let facts = cx.facts();
    let nodes = held_back(View::new(cx.module(), &facts, cx.operators()), defaults);
    if nodes > 0 {
        cx.outcome().remark(format!(
            "Initializers that are also inputs keep {nodes} {} from being folded; `freeze-initializers` makes them constants.",
            if nodes == 1 { "node" } else { "nodes" }
        ));
    }
}

/// How many nodes would be computed ahead, or folded into a layer's weights, if `frozen` were constants.
fn held_back(view: View, mut frozen: FxHashSet<ValueId>) -> usize {
    let module = view.module();
    let mut count = 0;
    for node in module.walk(module.main()).into_iter().map(|node| view.node(node)) {
        let is_known = |value: ValueId| frozen.contains(&value) || module[value].constant().is_some();
        let has_known_parameters = |node: NodeRef| node.inputs().skip(1).all(|input| is_known(input.id()));
        let reads_default = |node: NodeRef| node.inputs().any(|input| frozen.contains(&input.id()));
        let layer = node
            .input(0)
            .and_then(|data| node.feeder(data))
            .filter(|layer| matches!(layer.kind(), "Conv" | "ConvTranspose" | "Gemm") && has_known_parameters(*layer));
        if reads_default(node) && module.operands(node.id()).all(is_known) {
            if node.is_deterministic() && !node.is(Traits::QUANTIZATION) {
                frozen.extend(node.outputs().map(ValueId::from));
                count += 1;
            }
        } else if let Some(layer) = layer.filter(|_| node.kind() == "BatchNormalization" && has_known_parameters(node))
        {
            count += usize::from(reads_default(node) || reads_default(layer));
        }
    }
    count
}
