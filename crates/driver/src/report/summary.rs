//! The summary on the terminal.

use std::cmp::Reverse;
use std::io::{Result, Write};

use surgec_analysis::Figure;
use surgec_passes::PassRecord;
use surgec_passes::profiling::{Bound, Cache, Coverage, Groups, MemoryPlan, Phase, Profile, Run, UsedMemory};

use super::units::{brief, bytes, clipped, count, grouped, percent, spelled, time};
use super::{Report, parts, table};

const COSTLIEST_NODES: usize = 5;
/// How many entries of any other list are shown.
const LISTED: usize = 3;

pub(super) fn write(report: &Report, out: &mut impl Write) -> Result<()> {
    passes(report.passes, out)?;
    let profile = report.outcome.get::<Profile>();
    if let Some(profile) = profile {
        costliest_nodes(profile, out)?;
        totals(profile, out)?;
        groups(&profile.groups, out)?;
    }
    if let Some(memory) = report.outcome.get::<UsedMemory>() {
        peak(memory, profile.and_then(|profile| profile.example.as_ref()), out)?;
        profile.map_or(Ok(()), |_| alive_at_peak(memory, out))?;
    }
    if let Some(plan) = report.outcome.get::<MemoryPlan>() {
        line(out, "Arena", spelled(&plan.arena_bytes, " bytes", bytes))?;
    }
    if let Some(example) = profile.and_then(|profile| profile.example.as_ref()) {
        line(out, "Sizes", format!("* at {}; a --report has the formulas", sizes(example)))?;
    }
    profile.and_then(|profile| profile.cache.as_ref()).map_or(Ok(()), |own| cache(own, out))?;
    report.outcome.get().map_or(Ok(()), |partition| parts::summarize(partition, out))?;
    report.outcome.remarks().iter().try_for_each(|remark| writeln!(out, "{remark}"))
}

fn line(out: &mut impl Write, label: &str, text: String) -> Result<()> {
    writeln!(out, "{label:11}{text}")
}

/// One row for each pass, summed over its runs.
fn passes(records: &[PassRecord], out: &mut impl Write) -> Result<()> {
    let is_first = |&(at, run): &(usize, &PassRecord)| records[..at].iter().all(|earlier| earlier.name != run.name);
    let rows = records.iter().enumerate().filter(is_first).map(|(_, first)| {
        let runs = || records.iter().filter(|run| run.name == first.name);
        let milliseconds = 1e3 * runs().map(|run| run.seconds).sum::<f64>();
        let rewrites: u64 = runs().flat_map(|run| run.rules.values()).sum();
        let change: i64 = runs().map(|run| run.nodes_after as i64 - run.nodes_before as i64).sum();
        let runs = runs().count().to_string();
        [first.name.into(), runs, format!("{milliseconds:.2}"), rewrites.to_string(), format!("{change:+}")]
    });
    table::write(out, ["pass", ">runs", ">ms", ">rewrites", ">nodes"], rows)?;
    let ends = records.first().zip(records.last());
    ends.map_or(Ok(()), |(first, last)| writeln!(out, "{} -> {} nodes", first.nodes_before, last.nodes_after))
}

fn costliest_nodes(profile: &Profile, out: &mut impl Write) -> Result<()> {
    let mut nodes: Vec<_> = profile.nodes.iter().filter(|node| node.typical_flops > 0).collect();
    nodes.sort_by_key(|node| Reverse(node.typical_flops));
    let rows = nodes.iter().take(COSTLIEST_NODES).map(|node| {
        let (name, op) = (clipped(&node.name.to_string(), 36), clipped(&node.op.to_string(), 20));
        [name, op, brief(&node.costs.flops, count), percent(node.flops_share), count(node.costs.parameters as f64)]
    });
    writeln!(out)?;
    if !nodes.is_empty() {
        table::write(out, ["costliest nodes", "type", ">FLOPs", ">share", ">parameters"], rows)?;
        writeln!(out)?;
    }
    Ok(())
}

fn totals(profile: &Profile, out: &mut impl Write) -> Result<()> {
    let (totals, coverage) = (&profile.totals, &profile.coverage);
    let at_least = if coverage.uncounted.is_empty() { "" } else { "at least " };
    let arithmetic = |figure: &Figure, example| format!("{at_least}{}", or_example(figure, example, "", count));
    line(out, "MACs", arithmetic(&totals.macs, profile.example.as_ref().map(|run| &run.macs)))?;
    line(out, "FLOPs", arithmetic(&totals.flops, profile.example.as_ref().map(|run| &run.flops)))?;
    let shared = Some(profile.shared_weights.len()).filter(|&shared| shared > 0);
    let shared = shared.map_or_else(String::new, |shared| format!("; shared weights count once ({shared})"));
    line(
        out,
        "Parameters",
        format!("{} in {}{shared}", grouped(totals.parameters), bytes(profile.weight_bytes as f64)),
    )?;
    if !profile.hidden.is_empty() {
        let hidden = surgec_ir::Text::from(profile.hidden.join(", "));
        line(out, "Hidden", format!("{hidden}: not listed, but included in the totals"))?;
    }
    uncounted(coverage, out)
}

fn uncounted(coverage: &Coverage, out: &mut impl Write) -> Result<()> {
    if !coverage.uncounted.is_empty() {
        let (counted, nodes, share) = (coverage.counted, coverage.nodes, percent(Some(coverage.share)));
        line(out, "Counted", format!("the arithmetic of {counted} of {nodes} nodes ({share}), and not that of:"))?;
    }
    for operator in coverage.uncounted.iter().take(LISTED) {
        line(out, "", format!("{} {}: {}", operator.nodes, operator.op, operator.cause))?;
    }
    let others: Vec<_> = coverage.uncounted.iter().skip(LISTED).map(|operator| operator.op.to_string()).collect();
    if others.is_empty() { Ok(()) } else { line(out, "", clipped(&others.join(", "), 88)) }
}

fn groups(groups: &Groups, out: &mut impl Write) -> Result<()> {
    let (all, stages, widest) = (groups.groups.len(), groups.stages, groups.widest_stage);
    let (length, flops) = (groups.critical_path.groups.len(), groups.critical_path.flops.as_number());
    let flops = flops.map_or_else(String::new, |flops| format!(" with {} FLOPs", count(flops as f64)));
    line(out, "Groups", format!("{all} in {stages} stages, the widest of {widest}; critical path of {length}{flops}"))?;
    let bound_by = |bound| groups.groups.iter().filter(|group| group.bound == Some(bound)).count();
    match (groups.device, groups.seconds) {
        (None, _) => Ok(()),
        (_, None) => {
            line(out, "Time", "unknown: it needs numbers for all sizes and arithmetic; are the dims pinned?".into())
        }
        (_, Some(seconds)) => {
            let (compute, memory) = (bound_by(Bound::Compute), bound_by(Bound::Memory));
            line(
                out,
                "Time",
                format!("at least {}; {compute} groups are compute-bound, {memory} memory-bound", time(seconds)),
            )
        }
    }
}

/// A figure, or in the place of a long formula its number at the example's sizes, with a star.
fn or_example(figure: &Figure, example: Option<&Figure>, name: &str, unit: fn(f64) -> String) -> String {
    match example.filter(|example| figure.is_long() && example.as_number().is_some()) {
        Some(number) => format!("{} *", spelled(number, name, unit)),
        None => spelled(figure, name, unit),
    }
}

fn sizes(run: &Run) -> String {
    let sizes: Vec<_> = run.sizes.iter().map(|(name, size)| format!("{name}={size}")).collect();
    sizes.join(", ")
}

/// The cache, and the costs of a prompt and of one token side by side.
fn cache(cache: &Cache, out: &mut impl Write) -> Result<()> {
    let per_token = spelled(&cache.bytes_per_token, " bytes", bytes);
    line(out, "Cache", format!("{per_token} for each token, in {} tensors", cache.tensors.len()))?;
    let phases = [("prompt", &cache.prompt), ("one token", &cache.token)];
    let row = |(name, phase): (&str, &Option<Phase>)| {
        let Phase { past_tokens, new_tokens, cache_bytes, run, .. } = phase.as_ref()?;
        let tokens = format!("{past_tokens} + {new_tokens}");
        let cache_bytes = cache_bytes.map_or_else(String::new, |number| bytes(number as f64));
        let [moved, peak] = [&run.moved_bytes, &run.peak_bytes].map(|figure| brief(figure, bytes));
        Some([name.into(), tokens, brief(&run.macs, count), moved, peak, cache_bytes])
    };
    let Some(phase) = cache.token.as_ref().or(cache.prompt.as_ref()) else { return Ok(()) };
    writeln!(out)?;
    table::write(
        out,
        ["run", ">past + new", ">MACs", ">moved", ">peak", ">cache"],
        phases.into_iter().filter_map(row),
    )?;
    writeln!(out, "The last is at {}.", sizes(&phase.run))
}

/// A maximum of many formulas is too long for a screen, but the one that counts at ordinary sizes is not.
fn peak(memory: &UsedMemory, example: Option<&Run>, out: &mut impl Write) -> Result<()> {
    if let Some(run) = example.filter(|run| memory.peak_bytes.is_long() && run.peak_bytes.as_number().is_some()) {
        return line(out, "Peak", or_example(&memory.peak_bytes, Some(&run.peak_bytes), " bytes", bytes));
    }
    let fits = |figure: &Figure| !figure.is_long() && !matches!(figure, Figure::Unknown(_));
    match memory.peak_step.map(|step| &memory.used_memory[step]) {
        Some(used) if !fits(&memory.peak_bytes) && fits(used) => {
            line(out, "Peak", format!("{used} bytes with dims near 64; a --report has more"))
        }
        _ => line(out, "Peak", spelled(&memory.peak_bytes, " bytes", bytes)),
    }
}

fn alive_at_peak(memory: &UsedMemory, out: &mut impl Write) -> Result<()> {
    let Some(node) = memory.peak_step.map(|step| &memory.nodes[step]) else { return Ok(()) };
    let alive = &memory.alive_at_peak;
    let which =
        if alive.len() > LISTED { format!("{} tensors, the largest being", alive.len()) } else { "these".into() };
    line(out, "", format!("at {}, with {which}:", clipped(&node.to_string(), 48)))?;
    alive.iter().take(LISTED).try_for_each(|tensor| {
        line(out, "", format!("{:>12}  {}", brief(&tensor.bytes, bytes), clipped(&tensor.name.to_string(), 56)))
    })
}
