//! The parts of a split model, and the reasons for them, as text.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use surgec_analysis::{Figure, SymbolNames};
use surgec_passes::{Offender, PartitionSummary};

use super::table;
use super::units::{brief, bytes, count, spelled};

/// Of the parts and of the reasons. The manifest and the other reports have the rest.
const LISTED: usize = 100;
const NAMED_NODES: usize = 3;

fn more(all: usize, shown: usize) -> String {
    if all > shown { format!(" and {} more", all - shown) } else { String::new() }
}

/// A generated symbol means nothing without the report's list of them.
fn has_nameless_size(figure: &Figure) -> bool {
    matches!(figure, Figure::Formula(formula) if SymbolNames::is_generated(&formula.as_str().into()))
}

fn cell(figure: &Figure, unit: fn(f64) -> String) -> String {
    if has_nameless_size(figure) { "varies".into() } else { brief(figure, unit) }
}

/// Says nothing of a model that the target runs whole.
pub(super) fn summarize(summary: &PartitionSummary, out: &mut impl Write) -> Result<()> {
    if summary.unsupported.is_empty() && summary.parts.len() < 2 {
        return Ok(());
    }
    let rows = summary.parts.iter().enumerate().take(LISTED).map(|(index, part)| {
        let side = if part.supported { "supported" } else { "fallback" };
        let (macs, weights) = (cell(&part.macs, count), bytes(part.weight_bytes as f64));
        let [peak, input, output] = [&part.peak_bytes, &part.input_bytes, &part.output_bytes].map(|f| cell(f, bytes));
        [index.to_string(), side.into(), part.nodes.to_string(), macs, weights, peak, input, output]
    });
    writeln!(out)?;
    table::write(out, [">part", "side", ">nodes", ">MACs", ">weights", ">peak", ">in", ">out"], rows)?;
    let (all, supported) = (summary.parts.len(), summary.parts.iter().filter(|part| part.supported).count());
    let rest = if all > LISTED { "; partition.json lists them all" } else { "" };
    writeln!(out, "Parts: {all}, of which {supported} supported{rest}")?;
    let crossing = match has_nameless_size(&summary.crossing_bytes) {
        true => "it varies; a --report has the formula".into(),
        false => spelled(&summary.crossing_bytes, " bytes", bytes),
    };
    writeln!(out, "Across the cuts: {crossing}")?;

    if summary.unsupported.is_empty() {
        return Ok(());
    }
    let mut groups: BTreeMap<(&str, &str), Vec<&Offender>> = BTreeMap::new();
    summary.unsupported.iter().for_each(|each| groups.entry((&each.operator, &each.reason)).or_default().push(each));
    writeln!(out, "On the fallback side:")?;
    for ((_, reason), nodes) in groups.iter().take(LISTED) {
        let named: Vec<&str> = nodes.iter().take(NAMED_NODES).map(|each| each.node.as_str()).collect();
        writeln!(out, "  {}{}: {reason}", named.join(", "), more(nodes.len(), NAMED_NODES))?;
    }
    if groups.len() > LISTED { writeln!(out, " {} reasons", more(groups.len(), LISTED)) } else { Ok(()) }
}

/// Each node on the fallback side.
pub(super) fn offenders(summary: &PartitionSummary) -> impl Iterator<Item = [String; 3]> {
    summary.unsupported.iter().map(|each| [each.node.clone(), each.part.to_string(), each.reason.clone()])
}
