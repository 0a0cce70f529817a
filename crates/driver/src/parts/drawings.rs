//! The parts as GraphML, and as DOT for Graphviz.

use std::fmt::Display;

use rustc_hash::FxHashSet;
use surgec_ir::{NodeId, SideTable, ValueId};

use super::build::Split;

/// Where a node is: its part, and its position in the whole graph.
fn places(split: &Split) -> SideTable<NodeId, (usize, usize)> {
    let mut places: SideTable<NodeId, (usize, usize)> = SideTable::default();
    for (position, node) in split.module.nodes(split.module.main()).enumerate() {
        places[node].1 = position;
    }
    for (index, part) in split.partition.parts.iter().enumerate() {
        for &node in &part.nodes {
            places[node].0 = index;
        }
    }
    places
}

fn xml(text: impl Display) -> String {
    // XML has no way to write these two.
    quick_xml::escape::escape(text.to_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

/// A quoted DOT label with one line for each of `lines`.
fn label(lines: &[&dyn Display]) -> String {
    let escaped =
        |line: &&dyn Display| line.to_string().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("label=\"{}\"", lines.iter().map(escaped).collect::<Vec<_>>().join("\\n"))
}

/// The word and the colour for a side.
fn side(supported: bool) -> (&'static str, &'static str) {
    if supported { ("supported", "#cde8d0") } else { ("fallback", "#f8d7bd") }
}

/// One vertex for each part, and one edge for each tensor that a part reads from another. As in the blacklist
/// partitioner's files, `input` is the node that computes the tensor and `output` the first that reads it.
pub(super) fn graphml(split: &Split) -> String {
    let module = split.module;
    let places = places(split);
    let mut text = String::from(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="subgraph" for="node" attr.name="subgraph" attr.type="int"/>
  <key id="supported" for="node" attr.name="supported" attr.type="boolean"/>
  <key id="tensor" for="edge" attr.name="tensor" attr.type="string"/>
  <key id="input" for="edge" attr.name="input" attr.type="string"/>
  <key id="output" for="edge" attr.name="output" attr.type="string"/>
  <graph id="G" edgedefault="directed">
"#,
    );
    let data = |key: &str, value: &dyn Display| format!("<data key=\"{key}\">{}</data>", xml(value));
    let name = |node: NodeId| match module[node].name() {
        name if name.is_empty() => format!("node_{}", places[node].1),
        name => name.to_string(),
    };
    for (index, part) in split.partition.parts.iter().enumerate() {
        text += &format!(
            "    <node id=\"n{index}\">{}{}</node>\n",
            data("subgraph", &index),
            data("supported", &part.supported)
        );
    }
    for (index, part) in split.partition.parts.iter().enumerate() {
        let mut undrawn: FxHashSet<ValueId> = part.inputs.iter().copied().collect();
        let reads = part.nodes.iter().flat_map(|&node| module.operands(node).map(move |value| (node, value)));
        for (reader, value) in reads.filter(|(_, value)| undrawn.remove(value)) {
            let Some(producer) = module[value].producer() else { continue };
            let fields =
                [data("tensor", &split.names[value]), data("input", &name(producer)), data("output", &name(reader))];
            text += &format!(
                "    <edge source=\"n{}\" target=\"n{index}\">{}</edge>\n",
                places[producer].0,
                fields.concat()
            );
        }
    }
    text + "  </graph>\n</graphml>\n"
}

/// Every node, in a box for its part.
pub(super) fn nodes_dot(split: &Split) -> String {
    let module = split.module;
    let main = &split.module[split.module.main()];
    let mut text = String::from("digraph model {\n  node [shape=box, style=filled, fillcolor=white];\n");
    for (index, part) in split.partition.parts.iter().enumerate() {
        let (word, colour) = side(part.supported);
        let title = label(&[&format!("subgraph_{index} ({word})")]);
        text += &format!("  subgraph cluster_{index} {{\n    {title}; style=filled; fillcolor=\"{colour}\";\n");
        for &node in &part.nodes {
            text += &format!("    {node:?} [{}];\n", label(&[module[node].op(), module[node].name()]));
        }
        text += "  }\n";
    }
    let source = |value: ValueId| match module[value].producer() {
        Some(node) => Some(format!("{node:?}")),
        None => module[value].constant().is_none().then(|| format!("{value:?}")),
    };
    for input in main.inputs().iter().map(|input| input.value) {
        text += &format!("  {input:?} [shape=ellipse, {}];\n", label(&[module[input].name()]));
    }
    for node in module.nodes(module.main()) {
        for from in module.operands(node).filter_map(source) {
            text += &format!("  {from} -> {node:?};\n");
        }
    }
    for (index, output) in main.outputs().iter().enumerate() {
        text += &format!("  output{index} [shape=ellipse, {}];\n", label(&[&output.name]));
        text.extend(source(output.value()).map(|from| format!("  {from} -> output{index};\n")));
    }
    text + "}\n"
}

/// One box for each part.
pub(super) fn parts_dot(split: &Split) -> String {
    let mut text = String::from("digraph parts {\n  node [shape=box, style=filled];\n");
    for (index, part) in split.summary.parts.iter().enumerate() {
        let (word, colour) = side(part.supported);
        let title = label(&[&format!("subgraph_{index} ({word})"), &format!("nodes: {}", part.nodes)]);
        text += &format!("  p{index} [{title}, fillcolor=\"{colour}\"];\n");
    }
    for link in &split.summary.links {
        let title = label(&[&format!("tensors: {}", link.tensors), &format!("bytes: {}", link.bytes)]);
        text += &format!("  p{} -> p{} [{title}];\n", link.from, link.to);
    }
    text + "}\n"
}
