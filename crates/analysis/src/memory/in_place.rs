//! Results that can overwrite an operand.

use rustc_hash::FxHashMap;

use super::Liveness;
use crate::cost::works_per_element;
use crate::operator::Traits;
use crate::view::View;

impl Liveness {
    /// For each activation, the index of the first one in its buffer if elementwise nodes and views work in place:
    /// their result then takes over an operand with as many elements and bytes that nothing reads later.
    pub fn buffers_in_place(&self, view: View) -> Vec<usize> {
        let all = self.activations();
        let index_of: FxHashMap<_, usize> = all.iter().map(|activation| activation.value).zip(0..).collect();
        let mut buffers: Vec<usize> = (0..all.len()).collect();
        for (step, node) in self.nodes().iter().map(|&node| view.node(node)).enumerate() {
            let operands = if works_per_element(node) { usize::MAX } else { usize::from(node.is(Traits::RESHAPES)) };
            let Some((result, &own)) = node.output(0).and_then(|result| Some((result, index_of.get(&result.id())?)))
            else {
                continue;
            };
            let fits = node.inputs().take(operands).filter(|input| input.fact().count() == result.fact().count());
            let taken = fits.filter_map(|input| index_of.get(&input.id()).copied()).find(|&index| {
                let operand = &all[index];
                // An output of the graph lives beyond the last step.
                let is_final = step + 1 == self.nodes().len() && view.value(operand.value).is_output();
                operand.last == step && !is_final && operand.bytes == all[own].bytes
            });
            buffers[own] = taken.map_or(own, |index| buffers[index]);
        }
        buffers
    }
}
