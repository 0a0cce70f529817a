//! `surgec diff`: how two models differ in structure, whatever the order of their nodes and their inner names.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{AttrValue, GraphId, Module, NodeId, SideTable, Tensor, ValueId};

use super::inspect::{list, port};
use crate::cli::DiffArgs;
use crate::report::Census;

pub(crate) fn run(args: &DiffArgs) -> anyhow::Result<()> {
    let (old, new) = (surgec_frontend_onnx::load(&args.old)?, surgec_frontend_onnx::load(&args.new)?);
    let (old, new) = (DigestedModel::new(&old)?, DigestedModel::new(&new)?);
    let census = Census::before(old.module).after(new.module);
    let counts = census.counts().into_iter().filter(|count| count.before != count.after);
    let counts = counts.map(|count| format!("{}: {} -> {}", count.op.escape_debug(), count.before, count.after));
    let (old_header, new_header) = (old.header(), new.header());
    let lines = similar::utils::diff_slices(similar::Algorithm::Myers, &old_header, &new_header);
    let header = lines.into_iter().filter(|(tag, _)| *tag != similar::ChangeTag::Equal);
    let outputs = old.outputs().zip(new.outputs()).filter(|(old, new)| old.1 != new.1).map(|(_, (name, _))| name);
    let sections = [
        ("Interface", header.flat_map(|(tag, lines)| lines.iter().map(move |line| format!("{tag} {line}"))).collect()),
        ("Operators", counts.collect()),
        ("Nodes only in the first", old.missing_from(&new)),
        ("Nodes only in the second", new.missing_from(&old)),
        ("Outputs that are computed differently", outputs.collect::<Vec<_>>()),
    ];
    let out = &mut std::io::stdout().lock();
    if sections.iter().all(|(_, lines)| lines.is_empty()) {
        return Ok(writeln!(out, "The models have the same interface, structure and weights.")?);
    }
    sections.into_iter().try_for_each(|(title, lines)| list(out, title, lines))?;
    anyhow::bail!("the models differ")
}

/// A model with a digest of how each value is computed.
struct DigestedModel<'a> {
    module: &'a Module,
    digests: SideTable<ValueId, u64>,
    /// Each node's digest, and its line.
    nodes: Vec<(u64, String)>,
}

/// Feeds what is written to a hasher, so that weights stream.
struct Digesting(DefaultHasher);

impl Write for Digesting {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn digest(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

fn tensor_digest(tensor: &Tensor) -> anyhow::Result<u64> {
    let mut bytes = Digesting(DefaultHasher::new());
    match tensor.as_sparse() {
        Some(sparse) => (tensor_digest(&sparse.values)?, tensor_digest(&sparse.indices)?).hash(&mut bytes.0),
        None => tensor.write_raw(&mut bytes)?,
    }
    Ok(digest((tensor.elem(), tensor.shape(), tensor.as_array().and_then(|array| array.as_texts()), bytes.0.finish())))
}

impl<'a> DigestedModel<'a> {
    fn new(module: &'a Module) -> anyhow::Result<Self> {
        let mut side = Self { module, digests: SideTable::default(), nodes: Vec::new() };
        for (value, tensor) in module.values().filter_map(|value| Some((value, module[value].constant()?))) {
            side.digests[value] = tensor_digest(tensor)?;
        }
        for graph in module.functions().iter().map(|function| function.graph).chain([module.main()]) {
            side.graph(graph, 0)?;
        }
        Ok(side)
    }

    fn graph(&mut self, graph: GraphId, depth: usize) -> anyhow::Result<u64> {
        let module = self.module;
        for (index, input) in module[graph].inputs().iter().enumerate() {
            self.digests[input.value] = digest((depth, index, input.default.as_ref().map(tensor_digest).transpose()?));
        }
        module.nodes(graph).try_for_each(|node| self.node(node, depth))?;
        Ok(digest(module[graph].outputs().iter().map(|output| self.digests[output.value()]).collect::<Vec<_>>()))
    }

    fn node(&mut self, id: NodeId, depth: usize) -> anyhow::Result<()> {
        let (module, mut attributes) = (self.module, BTreeSet::new());
        let node = &module[id];
        for attribute in node.all_attrs() {
            attributes.insert(match &attribute.value {
                AttrValue::Graph(body) => {
                    format!("{}=graph #{:08x}", attribute.name, self.graph(*body, depth + 1)? as u32)
                }
                AttrValue::Tensor(tensor) => {
                    format!("{}={tensor:?} #{:08x}", attribute.name, tensor_digest(tensor)? as u32)
                }
                AttrValue::Int(value) => format!("{}={value}", attribute.name),
                AttrValue::Float(value) => format!("{}={value:?}", attribute.name),
                AttrValue::Ints(values) => format!("{}={values:?}", attribute.name),
                other => format!("{}={other:?}", attribute.name),
            });
        }
        let own = digest((
            node.op(),
            &attributes,
            node.inputs().iter().map(|input| input.map(|v| self.digests[v])).collect::<Vec<_>>(),
        ));
        for (index, output) in node.outputs().iter().enumerate() {
            output.iter().for_each(|&output| self.digests[output] = digest((own, index)));
        }
        let attributes = Vec::from_iter(attributes).join(", ");
        let attributes = if attributes.is_empty() { attributes } else { format!("<{attributes}>") };
        self.nodes.push((
            own,
            format!("{} = {}{attributes}({})", self.names(node.outputs()), node.op(), self.names(node.inputs())),
        ));
        Ok(())
    }

    fn names(&self, values: &[Option<ValueId>]) -> String {
        let name = |value: ValueId| match self.module[value].constant() {
            Some(tensor) if tensor.len() <= 8 && tensor.to_vec::<f64>().is_some() => format!("{tensor:?}"),
            Some(tensor) => format!("{tensor:?} #{:08x}", self.digests[value] as u32),
            None => self.module[value].name().to_string(),
        };
        values.iter().map(|value| value.map(name).unwrap_or_default()).collect::<Vec<_>>().join(", ")
    }

    fn header(&self) -> Vec<String> {
        let (module, main) = (self.module, &self.module[self.module.main()]);
        let opsets = module.info().opsets.iter().map(|(domain, version)| format!("opset `{domain}` {version}"));
        let inputs = main.inputs().iter().map(|input| &module[input.value]);
        let inputs = inputs.map(|input| format!("input {}", port(input.name(), input.declared().map(AsRef::as_ref))));
        let outputs =
            main.outputs().iter().map(|output| format!("output {}", port(&output.name, output.declared.as_deref())));
        opsets.collect::<BTreeSet<_>>().into_iter().chain(inputs).chain(outputs).collect()
    }

    fn outputs(&self) -> impl Iterator<Item = (String, u64)> {
        self.module[self.module.main()]
            .outputs()
            .iter()
            .map(|output| (output.name.to_string(), self.digests[output.value()]))
    }

    /// A node has a counterpart that computes the same, or one that reads the same names, behind a difference.
    fn missing_from(&self, other: &DigestedModel) -> Vec<String> {
        let mut computed: FxHashMap<u64, usize> = FxHashMap::default();
        other.nodes.iter().for_each(|(digest, _)| *computed.entry(*digest).or_default() += 1);
        let lines: FxHashSet<&String> = other.nodes.iter().map(|(_, line)| line).collect();
        let mut take =
            |digest: &u64| computed.get_mut(digest).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
        self.nodes
            .iter()
            .filter(|(digest, line)| !take(digest) && !lines.contains(line))
            .map(|(_, line)| line.clone())
            .collect()
    }
}
