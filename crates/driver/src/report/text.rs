//! The full tables of the text report.

use std::io::{Result, Write};

use surgec_analysis::{Comparison, SymbolNames};
use surgec_ir::Text;
use surgec_passes::profiling::{Bound, Groups, Profile, UsedMemory};

use super::units::{exact, grouped, percent, time};
use super::{Census, Report, parts, table, write_layers};

pub(super) fn write_tables(report: &Report, out: &mut impl Write) -> Result<()> {
    if let Some(comparison) = report.outcome.get::<Comparison>().filter(|comparison| !comparison.layers().is_empty()) {
        write_layers(comparison.layers(), usize::MAX, out)?;
    }
    let memory = report.outcome.get::<UsedMemory>();
    match (report.outcome.get::<Profile>(), memory) {
        (Some(profile), _) => {
            nodes(profile, memory, out)?;
            operators(profile, out)?;
            shared_weights(profile, out)?;
            groups(&profile.groups, out)?;
        }
        (None, Some(memory)) => {
            let rows = memory.nodes.iter().zip(&memory.used_memory).map(|(name, used)| [name.to_string(), exact(used)]);
            paragraph(out, ["node", ">used memory"], rows)?;
        }
        (None, None) => {}
    }
    paragraph(
        out,
        ["on the fallback side", ">part", "reason"],
        report.outcome.get().into_iter().flat_map(parts::offenders),
    )?;
    let counts = report.outcome.get::<Census>().map(Census::counts).unwrap_or_default();
    let changed = counts.iter().filter(|count| count.before != count.after);
    let rows =
        changed.map(|count| [Text::from(count.op).to_string(), count.before.to_string(), count.after.to_string()]);
    paragraph(out, ["changed operator", ">before", ">after"], rows)?;
    let symbols = report.outcome.get::<SymbolNames>().into_iter().flat_map(SymbolNames::sources);
    let rows = symbols.map(|(name, source)| {
        let index = |index: Option<u32>| index.map_or_else(String::new, |index| index.to_string());
        [name.into(), Text::from(source.tensor.as_str()).to_string(), index(source.axis), index(source.element)]
    });
    paragraph(out, ["symbol", "of tensor", ">axis", ">element"], rows)
}

/// A table with a blank line after it, if it has rows.
fn paragraph<const N: usize>(
    out: &mut impl Write,
    headings: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        table::write(out, headings, rows)?;
        writeln!(out)?;
    }
    Ok(())
}

fn nodes(profile: &Profile, memory: Option<&UsedMemory>, out: &mut impl Write) -> Result<()> {
    #[rustfmt::skip]
    let headings = [
        "node", "type", ">MACs", ">share", ">FLOPs", ">share", ">parameters", ">share", ">memory", ">share", ">moved",
        ">used memory", "inputs", "outputs",
    ];
    let rows = profile.nodes.iter().map(|node| {
        [
            node.name.to_string(),
            node.op.to_string(),
            exact(&node.costs.macs),
            percent(node.macs_share),
            exact(&node.costs.flops),
            percent(node.flops_share),
            grouped(node.costs.parameters),
            percent(node.parameters_share),
            exact(&node.costs.memory_bytes),
            percent(node.memory_share),
            exact(&node.costs.moved_bytes),
            memory.and_then(|memory| memory.used_memory.get(node.step)).map_or_else(String::new, exact),
            node.input_shapes.to_string(),
            node.output_shapes.to_string(),
        ]
    });
    paragraph(out, headings, rows)
}

fn operators(profile: &Profile, out: &mut impl Write) -> Result<()> {
    let each = profile.operators.iter().map(|row| (row.op.to_string(), row.nodes, &row.costs, row.flops_share));
    let rows = each.chain([("Total".into(), profile.coverage.nodes, &profile.totals, None)]).map(
        |(op, nodes, costs, share)| {
            let (parameters, memory, moved) =
                (grouped(costs.parameters), exact(&costs.memory_bytes), exact(&costs.moved_bytes));
            [op, nodes.to_string(), exact(&costs.macs), exact(&costs.flops), percent(share), parameters, memory, moved]
        },
    );
    paragraph(out, ["operator", ">nodes", ">MACs", ">FLOPs", ">share", ">parameters", ">memory", ">moved"], rows)
}

fn shared_weights(profile: &Profile, out: &mut impl Write) -> Result<()> {
    let rows = profile.shared_weights.iter().map(|weight| {
        let users: Vec<_> = weight.users.iter().map(ToString::to_string).collect();
        [weight.name.to_string(), grouped(weight.parameters), grouped(weight.bytes), users.join(", ")]
    });
    paragraph(out, ["shared weight", ">parameters", ">bytes", "users"], rows)
}

fn groups(groups: &Groups, out: &mut impl Write) -> Result<()> {
    let headings =
        [">group", "first node", "pattern", ">FLOPs", ">external", ">internal", ">FLOPs/byte", "bound", "after"];
    let rows = groups.groups.iter().enumerate().map(|(index, group)| {
        let limit = if group.bound == Some(Bound::Compute) { "compute" } else { "memory" };
        [
            index.to_string(),
            group.name.to_string(),
            group.pattern.to_string(),
            exact(&group.flops),
            exact(&group.external_bytes),
            exact(&group.internal_bytes),
            group.intensity.map_or_else(String::new, |intensity| format!("{intensity:.1}")),
            group.seconds.map_or_else(String::new, |seconds| format!("{limit}, {}", time(seconds))),
            group.dependencies.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        ]
    });
    paragraph(out, headings, rows)
}
