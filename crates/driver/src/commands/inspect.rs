//! `surgec inspect`: what a model is, on one screen or as JSON.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};
use surgec_analysis::Facts;
use surgec_ir::{DeclaredDim, ElemType, Extent, Module, Text, Type};
use surgec_passes::Registry;

use crate::cli::InspectArgs;
use crate::report::{Census, VERSION, bytes};

/// Longer lists are cut.
const LISTED: usize = 20;
const OPERATORS_PER_LINE: usize = 6;

#[derive(Serialize)]
struct Summary {
    version: u32,
    model: String,
    ir_version: i64,
    /// By domain. ONNX's own is the empty one.
    opsets: BTreeMap<String, i64>,
    producer_name: String,
    producer_version: String,
    nodes: usize,
    bodies: usize,
    functions: usize,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    weights: Vec<Weights>,
    operators: Vec<OperatorCount>,
    metadata: BTreeMap<String, String>,
    faults: Vec<Fault>,
}

#[derive(Serialize)]
struct Port {
    name: String,
    r#type: Option<String>,
    element_type: Option<&'static str>,
    /// Each dim is a number, a name or `null`.
    shape: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    has_default: Option<bool>,
}

/// The weights of one element type.
#[derive(Default, Serialize)]
struct Weights {
    element_type: &'static str,
    tensors: usize,
    elements: usize,
    bytes: u64,
}

#[derive(Serialize)]
struct OperatorCount {
    operator: String,
    nodes: usize,
    known: bool,
}

/// A node of the main graph that cannot run.
#[derive(Serialize)]
struct Fault {
    node: String,
    cause: String,
}

pub(crate) fn run(args: &InspectArgs, registry: &Registry) -> anyhow::Result<()> {
    let module = surgec_frontend_onnx::load(&args.model)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    if args.text {
        write!(out, "{}", surgec_backend_onnx::to_summary_text(&module)?)?;
    } else if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&Summary::of(&args.model, &module, registry))?)?;
    } else {
        Summary::of(&args.model, &module, registry).write(&mut out)?;
    }
    Ok(out.flush()?)
}

impl Summary {
    fn of(path: &Path, module: &Module, registry: &Registry) -> Self {
        let info = module.info();
        let main = &module[module.main()];
        let owned = |text: &Text| text.to_str().into_owned();
        let inputs = main.inputs().iter().map(|input| {
            let value = &module[input.value];
            let port = Port::of(value.name(), value.declared().map(AsRef::as_ref));
            Port { has_default: Some(input.default.is_some()), ..port }
        });
        Self {
            version: VERSION,
            model: path.display().to_string(),
            ir_version: info.ir_version,
            opsets: info.opsets.iter().map(|(domain, version)| (owned(domain), version)).collect(),
            producer_name: owned(&info.producer_name),
            producer_version: owned(&info.producer_version),
            nodes: module.node_count(),
            bodies: module.graphs_in(module.main()).len() - 1,
            functions: module.functions().len(),
            inputs: inputs.collect(),
            outputs: main.outputs().iter().map(|output| Port::of(&output.name, output.declared.as_deref())).collect(),
            weights: weights(module),
            operators: operators(module, registry),
            metadata: info.notes.props.iter().map(|(key, value)| (owned(key), owned(value))).collect(),
            faults: faults(module, registry),
        }
    }

    fn write(&self, out: &mut impl Write) -> std::io::Result<()> {
        let opset = |(domain, version): (&String, &i64)| format!("{} {version}", shown(domain)).trim().to_owned();
        let opsets: Vec<String> = self.opsets.iter().map(opset).collect();
        writeln!(out, "IR version {}, opset {}", self.ir_version, opsets.join(", "))?;
        if !self.producer_name.is_empty() {
            writeln!(out, "Made by {} {}", shown(&self.producer_name), shown(&self.producer_version))?;
        }
        writeln!(out, "{} nodes, {} bodies, {} local functions", self.nodes, self.bodies, self.functions)?;
        list(out, "Inputs", self.inputs.iter().map(Port::line).collect())?;
        list(out, "Outputs", self.outputs.iter().map(Port::line).collect())?;
        list(out, "Weights", self.weights.iter().map(Weights::line).collect())?;
        let counts: Vec<String> = self.operators.iter().map(OperatorCount::entry).collect();
        list(out, "Operators", counts.chunks(OPERATORS_PER_LINE).map(|row| row.join(", ")).collect())?;
        let metadata = self.metadata.iter().map(|(key, value)| format!("{}: {:.80}", shown(key), shown(value)));
        list(out, "Metadata", metadata.collect())?;
        let faults = self.faults.iter().map(|fault| format!("{}: {}", fault.node, fault.cause));
        list(out, "Nodes that cannot run", faults.collect())
    }
}

/// Text from the model, with control characters escaped.
fn shown(text: &str) -> String {
    Text::from(text).to_string()
}

impl Port {
    fn of(name: &Text, declared: Option<&Type>) -> Self {
        let extent = |dim: &DeclaredDim| match &dim.extent {
            Extent::Fixed(size) => json!(size),
            Extent::Named(name) => json!(name.to_str()),
            _ => Value::Null,
        };
        Self {
            name: name.to_str().into(),
            r#type: declared.map(ToString::to_string),
            element_type: declared.and_then(Type::elem).map(ElemType::name),
            shape: declared.and_then(Type::shape).map(|shape| shape.iter().map(extent).collect()),
            has_default: None,
        }
    }

    fn line(&self) -> String {
        let default = if self.has_default == Some(true) { " (has a default)" } else { "" };
        format!("{}: {}{default}", shown(&self.name), self.r#type.as_deref().unwrap_or("?"))
    }
}

impl Weights {
    fn line(&self) -> String {
        let Self { element_type, tensors, elements, .. } = self;
        format!("{element_type}: {tensors} tensors, {elements} elements, {}", bytes(self.bytes as f64))
    }
}

impl OperatorCount {
    fn entry(&self) -> String {
        format!("{} {}{}", shown(&self.operator), self.nodes, if self.known { "" } else { " (unknown)" })
    }
}

pub(super) fn port(name: &Text, declared: Option<&Type>) -> String {
    Port::of(name, declared).line()
}

fn weights(module: &Module) -> Vec<Weights> {
    let defaults = module[module.main()].inputs().iter().filter_map(|input| input.default.as_ref());
    let mut by_type: BTreeMap<ElemType, Weights> = BTreeMap::new();
    for tensor in module.values().filter_map(|value| module[value].constant()).chain(defaults) {
        let sum = by_type.entry(tensor.elem()).or_default();
        sum.element_type = tensor.elem().name();
        sum.tensors += 1;
        sum.elements = sum.elements.saturating_add(tensor.len());
        sum.bytes = sum.bytes.saturating_add(tensor.byte_len());
    }
    by_type.into_values().collect()
}

fn operators(module: &Module, registry: &Registry) -> Vec<OperatorCount> {
    let is_known = |kind: &str| registry.operators().get(kind).is_some() || module.function(&kind.into()).is_some();
    let census = Census::before(module);
    let counts = census.counts().into_iter();
    counts.map(|own| OperatorCount { operator: own.op.into(), nodes: own.before, known: is_known(own.op) }).collect()
}

fn faults(module: &Module, registry: &Registry) -> Vec<Fault> {
    let facts = Facts::infer(module, registry.operators());
    let faults = facts.faults().filter(|&(node, _)| module[node].graph() == module.main());
    faults.map(|(node, cause)| Fault { node: module.describe_node(node), cause: cause.to_string() }).collect()
}

pub(super) fn list(out: &mut impl Write, title: &str, lines: Vec<String>) -> std::io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    lines.iter().take(LISTED).try_for_each(|line| writeln!(out, "  {line}"))?;
    if lines.len() > LISTED { writeln!(out, "  and {} more", lines.len() - LISTED) } else { Ok(()) }
}
