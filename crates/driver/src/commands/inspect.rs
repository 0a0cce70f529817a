//! `surgec inspect`: what a model is, on one screen.

use std::io::Write;

use surgec_analysis::Facts;
use surgec_ir::{Module, Text, Type};
use surgec_passes::Registry;

use crate::cli::InspectArgs;
use crate::report::{Census, bytes};

/// Longer lists are cut.
const LISTED: usize = 20;

pub(crate) fn run(args: &InspectArgs, registry: &Registry) -> anyhow::Result<()> {
    let module = surgec_frontend_onnx::load(&args.model)?;
    let out = &mut std::io::stdout().lock();
    if args.text {
        return Ok(write!(out, "{}", surgec_backend_onnx::to_summary_text(&module)?)?);
    }
    let (info, main) = (module.info(), &module[module.main()]);
    let opsets = info.opsets.iter().map(|(domain, version)| format!("{domain} {version}").trim().to_owned());
    writeln!(out, "IR version {}, opset {}", info.ir_version, opsets.collect::<Vec<_>>().join(", "))?;
    if !info.producer_name.is_empty() {
        writeln!(out, "Made by {} {}", info.producer_name, info.producer_version)?;
    }
    let (bodies, functions) = (module.graphs_in(module.main()).len() - 1, module.functions().len());
    writeln!(out, "{} nodes, {bodies} bodies, {functions} local functions", module.node_count())?;
    let inputs = main.inputs().iter().map(|input| {
        let (value, default) = (&module[input.value], if input.default.is_some() { " (has a default)" } else { "" });
        port(value.name(), value.declared().map(AsRef::as_ref)) + default
    });
    list(out, "Inputs", inputs.collect())?;
    list(out, "Outputs", main.outputs().iter().map(|output| port(&output.name, output.declared.as_deref())).collect())?;
    list(out, "Weights", weights(&module))?;
    let census = Census::before(&module);
    let is_known = |kind: &str| registry.operators().get(kind).is_some() || module.function(&kind.into()).is_some();
    let counts = census.counts().into_iter().map(|count| {
        format!("{} {}{}", Text::from(count.op), count.before, if is_known(count.op) { "" } else { " (unknown)" })
    });
    list(out, "Operators", counts.collect::<Vec<_>>().chunks(6).map(|row| row.join(", ")).collect())?;
    list(
        out,
        "Metadata",
        info.notes.props.iter().map(|(key, value)| format!("{key}: {:.80}", value.to_string())).collect(),
    )?;
    let facts = Facts::infer(&module, registry.operators());
    let faults = facts.faults().filter(|&(node, _)| module[node].graph() == module.main());
    Ok(list(
        out,
        "Nodes that cannot run",
        faults.map(|(node, cause)| format!("{}: {cause}", module.describe_node(node))).collect(),
    )?)
}

pub(super) fn port(name: &Text, declared: Option<&Type>) -> String {
    format!("{name}: {}", declared.map_or("?".into(), ToString::to_string))
}

fn weights(module: &Module) -> Vec<String> {
    let defaults = module[module.main()].inputs().iter().filter_map(|input| input.default.as_ref());
    let mut by_type = std::collections::BTreeMap::<_, (usize, usize, u64)>::new();
    for tensor in module.values().filter_map(|value| module[value].constant()).chain(defaults) {
        let (tensors, elements, size) = by_type.entry(tensor.elem()).or_default();
        (*tensors, *elements, *size) =
            (*tensors + 1, elements.saturating_add(tensor.len()), size.saturating_add(tensor.byte_len()));
    }
    let line = |(elem, (tensors, elements, size))| {
        format!("{elem}: {tensors} tensors, {elements} elements, {}", bytes(size as f64))
    };
    by_type.into_iter().map(line).collect()
}

pub(super) fn list(out: &mut impl Write, title: &str, lines: Vec<String>) -> std::io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    lines.iter().take(LISTED).try_for_each(|line| writeln!(out, "  {line}"))?;
    if lines.len() > LISTED { writeln!(out, "  and {} more", lines.len() - LISTED) } else { Ok(()) }
}
