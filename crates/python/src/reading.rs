//! Reading graphs, nodes and values. All but searching works in a rule too.

use std::collections::BTreeSet;

use pyo3::prelude::*;
use surgec::anyhow::ensure;
use surgec::ir::{self, Module, Owner, Use};
use surgec::{Result, Text};

use crate::arrays::RawArray;
use crate::attributes::{self, RawAttribute, RawAttributes};
use crate::core::{Core, GraphId, NodeId, ValueId};
use crate::dims::Inferred;

fn string(text: &Text) -> String {
    text.to_str().into()
}

fn present_node(module: &Module, NodeId(node): NodeId) -> Result<&ir::Node> {
    ensure!(!module[node].is_removed(), "{} has been removed", module.describe_node(node));
    Ok(&module[node])
}

pub(crate) fn present_value(module: &Module, ValueId(value): ValueId) -> Result<&ir::Value> {
    let is_there = module[value].constant().is_some() || module.graph_of(value).is_some();
    ensure!(is_there, "{} has been removed", module.describe_value(value));
    Ok(&module[value])
}

fn present_graph(module: &Module, GraphId(graph): GraphId) -> Result<&ir::Graph> {
    if let Owner::Node(owner) = module[graph].owner() {
        let is_there = !module[owner].is_removed() && module[owner].bodies().any(|body| body == graph);
        ensure!(is_there, "the body `{}` has been removed", module[graph].name());
    }
    Ok(&module[graph])
}

fn optional_ids(values: &[Option<ir::ValueId>]) -> Vec<Option<ValueId>> {
    values.iter().map(|value| value.map(ValueId)).collect()
}

#[pyfunction]
pub(crate) fn main_graph(core: &mut Core) -> PyResult<GraphId> {
    core.read(|source| Ok(GraphId(source.module().main())))
}

#[pyfunction]
pub(crate) fn opsets(core: &mut Core) -> PyResult<Vec<(String, i64)>> {
    core.read(|source| {
        let domain = |domain: &Text| if domain == "ai.onnx" { String::new() } else { string(domain) };
        Ok(source.module().info().opsets.iter().map(|(own, version)| (domain(own), version)).collect())
    })
}

#[pyfunction]
pub(crate) fn metadata(core: &mut Core) -> PyResult<Vec<(String, String)>> {
    core.read(|source| {
        let entries = source.module().info().notes.props.iter();
        Ok(entries.map(|(key, value)| (string(key), string(value))).collect())
    })
}

#[pyfunction]
pub(crate) fn graph_inputs(core: &mut Core, graph: GraphId) -> PyResult<Vec<ValueId>> {
    core.read(|source| {
        Ok(present_graph(source.module(), graph)?.inputs().iter().map(|input| ValueId(input.value)).collect())
    })
}

#[pyfunction]
pub(crate) fn graph_outputs(core: &mut Core, graph: GraphId) -> PyResult<Vec<(String, ValueId)>> {
    core.read(|source| {
        let outputs = present_graph(source.module(), graph)?.outputs().iter();
        Ok(outputs.map(|output| (string(&output.name), ValueId(output.value()))).collect())
    })
}

#[pyfunction]
pub(crate) fn nodes(core: &mut Core, graph: GraphId, with_bodies: bool) -> PyResult<Vec<NodeId>> {
    core.read(|source| {
        let module = source.module();
        present_graph(module, graph)?;
        let nodes = if with_bodies { module.walk(graph.0) } else { module.nodes(graph.0).collect() };
        Ok(nodes.into_iter().map(NodeId).collect())
    })
}

#[pyfunction]
pub(crate) fn find_node(core: &mut Core, graph: GraphId, name: &str) -> PyResult<NodeId> {
    core.edit_in(graph, |model| Ok(NodeId(model.node(name)?.id())))
}

#[pyfunction]
pub(crate) fn find_value(core: &mut Core, graph: GraphId, name: &str) -> PyResult<ValueId> {
    core.edit_in(graph, |model| Ok(ValueId(model.value(name)?.id())))
}

#[derive(IntoPyObject)]
pub(crate) struct RawMatch<'py>(Vec<NodeId>, Vec<(String, ValueId)>, RawAttributes<'py>);

#[pyfunction]
pub(crate) fn find<'py>(
    py: Python<'py>,
    core: &mut Core,
    graph: GraphId,
    pattern: &str,
) -> PyResult<Vec<RawMatch<'py>>> {
    let convert = |found: &surgec::Match| {
        let nodes = found.nodes().iter().map(|node| NodeId(node.id())).collect();
        let values = found.values().map(|(name, value)| (string(name), ValueId(value.id()))).collect();
        Ok(RawMatch(nodes, values, attributes::all(py, found.attributes())?))
    };
    crate::logging::follow_level(py)?;
    core.edit_in(graph, |model| model.find(pattern)?.iter().map(convert).collect())
}

#[pyfunction]
pub(crate) fn is_removed(core: &mut Core, node: NodeId) -> PyResult<bool> {
    core.read(|source| Ok(source.module()[node.0].is_removed()))
}

/// The domain, and the name within it.
#[pyfunction]
pub(crate) fn node_op(core: &mut Core, node: NodeId) -> PyResult<(String, String)> {
    core.read(|source| {
        present_node(source.module(), node).map(|node| (node.op().domain().into(), node.op().name().into()))
    })
}

#[pyfunction]
pub(crate) fn node_name(core: &mut Core, node: NodeId) -> PyResult<String> {
    core.read(|source| Ok(string(present_node(source.module(), node)?.name())))
}

#[pyfunction]
pub(crate) fn node_graph(core: &mut Core, node: NodeId) -> PyResult<GraphId> {
    core.read(|source| Ok(GraphId(present_node(source.module(), node)?.graph())))
}

#[pyfunction]
pub(crate) fn bodies(core: &mut Core, node: NodeId) -> PyResult<Vec<GraphId>> {
    core.read(|source| Ok(present_node(source.module(), node)?.bodies().map(GraphId).collect()))
}

#[pyfunction]
pub(crate) fn node_inputs(core: &mut Core, node: NodeId) -> PyResult<Vec<Option<ValueId>>> {
    core.read(|source| Ok(optional_ids(present_node(source.module(), node)?.inputs())))
}

#[pyfunction]
pub(crate) fn node_outputs(core: &mut Core, node: NodeId) -> PyResult<Vec<Option<ValueId>>> {
    core.read(|source| Ok(optional_ids(present_node(source.module(), node)?.outputs())))
}

#[pyfunction]
pub(crate) fn attribute_names(core: &mut Core, node: NodeId) -> PyResult<Vec<String>> {
    core.read(|source| {
        Ok(present_node(source.module(), node)?.all_attrs().iter().map(|own| string(&own.name)).collect())
    })
}

#[pyfunction]
pub(crate) fn attribute<'py>(
    py: Python<'py>,
    core: &mut Core,
    node: NodeId,
    name: &str,
) -> PyResult<Option<RawAttribute<'py>>> {
    core.read(|source| {
        present_node(source.module(), node)?.attr(name).map(|value| RawAttribute::new(py, value)).transpose()
    })
}

/// The name that the file will have: that of an input, or else of the first output that the value feeds.
#[pyfunction]
pub(crate) fn value_name(core: &mut Core, value: ValueId) -> PyResult<String> {
    core.read(|source| {
        let module = source.module();
        let own = present_value(module, value)?;
        let is_input = own.producer().is_none() && own.constant().is_none();
        let home = module.graph_of(value.0).unwrap_or(module.main());
        let outputs = own.uses().iter().filter_map(|site| match *site {
            Use::Output(graph, index) if graph == home && !is_input => Some(index as usize),
            _ => None,
        });
        Ok(string(outputs.min().map_or(own.name(), |index| &module[home].outputs()[index].name)))
    })
}

#[pyfunction]
pub(crate) fn value_type(core: &mut Core, value: ValueId) -> PyResult<Inferred> {
    core.read(|source| {
        present_value(source.module(), value)?;
        Ok(Inferred::of(&source.fact(value.0)?))
    })
}

#[pyfunction]
pub(crate) fn producer(core: &mut Core, value: ValueId) -> PyResult<Option<NodeId>> {
    core.read(|source| Ok(present_value(source.module(), value)?.producer().map(NodeId)))
}

#[pyfunction]
pub(crate) fn users(core: &mut Core, value: ValueId) -> PyResult<(Vec<NodeId>, bool)> {
    core.read(|source| {
        let (mut nodes, mut is_output) = (BTreeSet::new(), false);
        for site in present_value(source.module(), value)?.uses() {
            match *site {
                Use::Node(node, _) => drop(nodes.insert(node)),
                Use::Output(..) => is_output = true,
            }
        }
        Ok((nodes.into_iter().map(NodeId).collect(), is_output))
    })
}

#[pyfunction]
pub(crate) fn is_constant(core: &mut Core, value: ValueId) -> PyResult<bool> {
    core.read(|source| Ok(present_value(source.module(), value)?.constant().is_some()))
}

#[pyfunction]
pub(crate) fn constant<'py>(py: Python<'py>, core: &mut Core, value: ValueId) -> PyResult<Option<RawArray<'py>>> {
    core.read(|source| {
        let tensor = present_value(source.module(), value)?.constant();
        tensor.map(|tensor| RawArray::new(py, &tensor.load()?)).transpose()
    })
}
