//! Units that must have one type, because a Cast between them would keep a runtime from fusing them: a QuantizeLinear
//! with its DequantizeLinear, and that with its readers, also behind nodes that only move data.

use surgec_analysis::View;

use super::reason::{Reason, Verdict};
use super::units::Units;
use crate::matching::only_copies;

/// For each unit, the first of those that it is tied to.
#[derive(Default)]
pub(super) struct Ties(Vec<usize>);

impl Ties {
    pub(super) fn of(view: View, units: &Units) -> Self {
        let mut ties = Self((0..units.list.len()).collect());
        let mut gives_dequantized = vec![false; units.list.len()];
        let mut quantizers = rustc_hash::FxHashMap::default();
        for (index, unit) in units.list.iter().enumerate() {
            let node = view.node(unit.node);
            let sources = unit.inputs().filter_map(|input| units.definer(input));
            let dequantized: Vec<usize> = sources.filter(|&source| gives_dequantized[source]).collect();
            dequantized.iter().for_each(|&source| ties.join(source, index));
            gives_dequantized[index] = only_copies(node) && !dequantized.is_empty();
            match node.kind() {
                "QuantizeLinear" => drop(quantizers.insert(unit.node, index)),
                "DequantizeLinear" => {
                    gives_dequantized[index] = true;
                    let producer = node.input(0).and_then(|input| view.module()[input.id()].producer());
                    if let Some(&quantizer) = producer.and_then(|producer| quantizers.get(&producer)) {
                        ties.join(quantizer, index);
                    }
                }
                _ => {}
            }
        }
        // A unit only ever points to an earlier one, so one walk in order reaches every root.
        for unit in 0..ties.0.len() {
            ties.0[unit] = ties.0[ties.0[unit]];
        }
        ties
    }

    fn root(&mut self, mut unit: usize) -> usize {
        while self.0[unit] != unit {
            self.0[unit] = self.0[self.0[unit]];
            unit = self.0[unit];
        }
        unit
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }

    pub(super) fn first(&self, unit: usize) -> usize {
        self.0[unit]
    }

    /// The verdicts, with every unit kept that is tied to a kept one.
    pub(super) fn spread(&self, verdicts: &[Verdict]) -> Vec<Verdict> {
        let mut is_kept = vec![false; verdicts.len()];
        for (unit, verdict) in verdicts.iter().enumerate() {
            is_kept[self.first(unit)] |= matches!(verdict, Verdict::Keep(_));
        }
        let spread = |(unit, &verdict): (usize, &Verdict)| match verdict {
            Verdict::Open | Verdict::Force if is_kept[self.first(unit)] => Verdict::Keep(Reason::Quantization),
            own => own,
        };
        verdicts.iter().enumerate().map(spread).collect()
    }
}
