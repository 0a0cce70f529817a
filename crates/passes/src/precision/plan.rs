//! Which units get the new type, so that the fewest Casts are needed.

use surgec_analysis::{Traits, View};
use surgec_ir::{SideTable, ValueId};

use super::cut::{Network, SINK, SOURCE, UNCUTTABLE};
use super::forms::FloatType;
use super::reason::Verdict;
use super::units::{Reader, Unit, Units};

/// A constant with more bytes is worth a Cast to halve, and is never stored in both types.
pub(super) const WEIGHT_BYTES: u64 = 16 << 10;

/// Whether each unit is converted. An open one is if it is a product or reads a weight; the others go where they need
/// the fewest Casts, and keep their type on a tie. FP32 has no cost to weigh, so all that may take it does.
pub(super) fn plan(view: View, units: &Units, verdicts: &[Verdict]) -> Vec<bool> {
    let verdicts = units.ties.spread(verdicts);
    if units.conversion.is_widening() || units.conversion.to == FloatType::Float32 {
        return verdicts.iter().map(|verdict| !matches!(verdict, Verdict::Keep(_))).collect();
    }
    let (module, mut network) = (view.module(), Network::new());
    let is_weight = |value: ValueId| module[value].constant().is_some_and(|tensor| tensor.byte_len() > WEIGHT_BYTES);
    let mut is_worth_casts = vec![false; verdicts.len()];
    for (index, (unit, &verdict)) in units.list.iter().zip(&verdicts).enumerate() {
        is_worth_casts[units.ties.first(index)] |=
            verdict == Verdict::Force || unit.is_product || unit.inputs().any(is_weight);
    }
    let mut vertices: Vec<usize> = Vec::with_capacity(verdicts.len());
    for (index, verdict) in verdicts.iter().enumerate() {
        let first = units.ties.first(index);
        vertices.push(match verdict {
            Verdict::Keep(_) => SINK,
            _ if is_worth_casts[first] => SOURCE,
            _ if first < index => vertices[first],
            _ => network.add_vertex(),
        });
    }
    let mut seen: SideTable<ValueId, bool> = SideTable::default();
    for value in units.list.iter().flat_map(Unit::values) {
        if module[value].constant().is_some() || std::mem::replace(&mut seen[value], true) {
            continue;
        }
        let readers = module[value].uses().iter().filter_map(|&site| match units.reader(site) {
            Reader::Unit(unit) => Some(vertices[unit]),
            Reader::OldType => Some(SINK),
            Reader::NewType => Some(SOURCE),
            Reader::Indifferent => None,
        });
        let given = if units.interface.has_input(value) { SOURCE } else { SINK };
        let pins: Vec<usize> = readers.chain([units.definer(value).map_or(given, |unit| vertices[unit])]).collect();
        // A value costs one Cast if it is on both sides, however many read it.
        if pins.iter().any(|&pin| pin > SINK) {
            let (entry, exit) = (network.add_vertex(), network.add_vertex());
            network.add_arc(entry, exit, 1);
            for pin in pins {
                network.add_arc(pin, entry, UNCUTTABLE);
                network.add_arc(exit, pin, UNCUTTABLE);
            }
        }
    }
    let mut fused: Vec<bool> = Vec::with_capacity(vertices.len());
    for (unit, &vertex) in units.list.iter().zip(&vertices) {
        let follows = || unit.inputs().filter_map(|input| units.definer(input)).any(|source| fused[source]);
        // Runtimes fuse an epilogue into the product before it, so on a tie the Cast comes after it.
        let is_epilogue = view.node(unit.node).is(Traits::EPILOGUE);
        fused.push(vertex == SOURCE || (vertex != SINK && is_epilogue && follows()));
    }
    let side = network.source_side(vertices.iter().zip(fused).filter_map(|(&vertex, fused)| fused.then_some(vertex)));
    vertices.into_iter().map(|vertex| vertex != SINK && side[vertex]).collect()
}
