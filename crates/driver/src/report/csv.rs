//! The CSV report: the profile's table of nodes; without one their used memory; without that the passes.

use std::io::Write;

use csv::{QuoteStyle, Result, Writer, WriterBuilder};
use surgec_analysis::{Comparison, LayerError};
use surgec_ir::Text;
use surgec_passes::PassRecord;
use surgec_passes::profiling::{Costs, Profile, UsedMemory};

use super::Report;

pub(super) fn write(report: &Report, out: impl Write) -> Result<()> {
    // With all text quoted, a spreadsheet that splits at semicolons cannot start a cell inside a name.
    let mut table = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(out);
    match (report.outcome.get::<Profile>(), report.outcome.get::<UsedMemory>()) {
        (Some(profile), memory) => nodes(&mut table, profile, memory)?,
        (None, Some(memory)) => used_memory(&mut table, memory)?,
        (None, None) => match report.outcome.get::<Comparison>() {
            Some(comparison) => layers(&mut table, comparison.layers())?,
            None => passes(&mut table, report.passes)?,
        },
    }
    Ok(table.flush()?)
}

/// Control characters are escaped, and text that a spreadsheet would take for a formula gets a leading apostrophe.
fn inert(text: &str) -> String {
    let text = Text::from(text).to_string();
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

fn cost_cells(costs: &Costs) -> [String; 5] {
    let Costs { macs, flops, parameters, memory_bytes, moved_bytes, .. } = costs;
    [macs.to_string(), flops.to_string(), parameters.to_string(), memory_bytes.to_string(), moved_bytes.to_string()]
}

fn nodes(table: &mut Writer<impl Write>, profile: &Profile, memory: Option<&UsedMemory>) -> Result<()> {
    let headings = "name type input_shapes output_shapes macs flops parameters memory_bytes moved_bytes \
        macs_share flops_share parameters_share memory_share used_memory";
    table.write_record(headings.split(' '))?;
    for node in &profile.nodes {
        let texts = [&node.name.text().to_str(), node.op.kind(), &node.input_shapes, &node.output_shapes].map(inert);
        let shares = [node.macs_share, node.flops_share, node.parameters_share, node.memory_share];
        let shares = shares.map(|share| share.map_or_else(String::new, |share| share.to_string()));
        let used =
            memory.and_then(|memory| memory.used_memory.get(node.step)).map_or_else(String::new, ToString::to_string);
        table.write_record(texts.into_iter().chain(cost_cells(&node.costs)).chain(shares).chain([used]))?;
    }
    let coverage = &profile.coverage;
    let mut scope = format!("all {} nodes", coverage.nodes);
    if !profile.hidden.is_empty() {
        scope += &format!(", with the hidden {}", profile.hidden.join(" "));
    }
    if !coverage.uncounted.is_empty() {
        scope += &format!(", but the arithmetic of only {}", coverage.counted);
    }
    let labels = ["Total", &scope, "", ""].map(inert);
    table.write_record(labels.into_iter().chain(cost_cells(&profile.totals)).chain(<[String; 5]>::default()))
}

fn used_memory(table: &mut Writer<impl Write>, memory: &UsedMemory) -> Result<()> {
    table.write_record(["name", "used_memory"])?;
    let mut rows = memory.nodes.iter().zip(&memory.used_memory);
    rows.try_for_each(|(name, used)| table.write_record([inert(&name.text().to_str()), used.to_string()]))
}

fn passes(table: &mut Writer<impl Write>, records: &[PassRecord]) -> Result<()> {
    table.write_record(["pass", "seconds", "nodes_before", "nodes_after", "rewrites"])?;
    records.iter().try_for_each(|run| {
        table.serialize((run.name, run.seconds, run.nodes_before, run.nodes_after, run.rules.values().sum::<u64>()))
    })
}

fn layers(table: &mut Writer<impl Write>, layers: &[LayerError]) -> Result<()> {
    table.write_record("name operator reference_type type growth input_error error snr_db difference".split(' '))?;
    layers.iter().try_for_each(|layer| {
        let texts = [&layer.name, &layer.operator, layer.reference_type, layer.r#type].map(inert);
        let figures = [layer.growth, layer.input_error, layer.error, layer.snr_db].map(|figure| figure.to_string());
        table.write_record(texts.into_iter().chain(figures).chain([layer.difference.clone().unwrap_or_default()]))
    })
}
