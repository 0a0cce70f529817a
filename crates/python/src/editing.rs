//! Building and editing.

use pyo3::prelude::*;
use surgec::anyhow::ensure;
use surgec::{Input, Model, Result};

use crate::arrays::RawArray;
use crate::attributes::{RawAttribute, RawAttributes};
use crate::core::{Core, GraphId, NodeId, ValueId};
use crate::dims::Declared;
use crate::extending::interned;

/// What a node reads: a value, or an array that becomes a constant.
#[derive(FromPyObject)]
pub(crate) enum RawInput<'py> {
    Value(ValueId),
    Array(RawArray<'py>),
}

fn input_of(model: &Model, input: Option<RawInput>) -> Result<Input> {
    Ok(match input {
        Some(RawInput::Value(value)) => model.value_at(value.0).into(),
        Some(RawInput::Array(array)) => array.to_array()?.into(),
        None => Input::ABSENT,
    })
}

#[pyfunction]
pub(crate) fn add_node(
    core: &mut Core,
    graph: GraphId,
    op: &str,
    inputs: Vec<Option<RawInput>>,
    attributes: RawAttributes,
    name: &str,
    outputs: usize,
) -> PyResult<Vec<ValueId>> {
    core.edit_in(graph, |model| {
        let inputs = inputs.into_iter().map(|input| input_of(model, input)).collect::<Result<Vec<_>>>()?;
        let mut layer = model.layer(op, inputs).named(name);
        for (name, value) in &attributes {
            layer = layer.attr(name, value.to_value()?);
        }
        Ok(layer.many(outputs)?.into_iter().map(|output| ValueId(output.id())).collect())
    })
}

#[pyfunction]
pub(crate) fn add_input(core: &mut Core, graph: GraphId, name: &str, declared: Option<Declared>) -> PyResult<ValueId> {
    core.edit_in(graph, |model| {
        Ok(ValueId(model.add_input_of(name, declared.map(Declared::into_type).transpose()?)?.id()))
    })
}

#[pyfunction]
pub(crate) fn add_output(core: &mut Core, graph: GraphId, name: &str, value: ValueId) -> PyResult<()> {
    core.edit_in(graph, |model| model.add_output(name, model.value_at(value.0)))
}

#[pyfunction]
pub(crate) fn add_constant(core: &mut Core, name: &str, array: RawArray) -> PyResult<ValueId> {
    core.edit(|model| Ok(ValueId(model.add_constant(name, array.to_array()?).id())))
}

#[pyfunction]
pub(crate) fn add_body(core: &mut Core, node: NodeId, attribute: &str) -> PyResult<GraphId> {
    core.edit(|model| Ok(GraphId(model.add_body(model.node_at(node.0), attribute)?.id())))
}

#[pyfunction]
pub(crate) fn add_function(core: &Bound<Core>, op: &str, body: &Bound<Core>) -> PyResult<()> {
    let body = Core::snapshot(body)?;
    core.try_borrow_mut()?.edit(|model| model.add_function(op, &body))
}

#[pyfunction]
pub(crate) fn remove_input(core: &mut Core, value: ValueId) -> PyResult<()> {
    core.edit(|model| model.remove_input(model.value_at(value.0)))
}

#[pyfunction]
pub(crate) fn remove_output(core: &mut Core, graph: GraphId, name: &str) -> PyResult<()> {
    core.edit_in(graph, |model| model.remove_output(name))
}

#[pyfunction]
pub(crate) fn remove_node(core: &mut Core, node: NodeId) -> PyResult<()> {
    core.edit(|model| model.remove(model.node_at(node.0)))
}

#[pyfunction]
pub(crate) fn replace(core: &mut Core, old: ValueId, new: Option<RawInput>) -> PyResult<()> {
    core.edit(|model| model.replace(model.value_at(old.0), input_of(model, new)?))
}

#[pyfunction]
pub(crate) fn set_input(core: &mut Core, node: NodeId, index: usize, input: Option<RawInput>) -> PyResult<()> {
    core.edit(|model| model.set_input(model.node_at(node.0), index, input_of(model, input)?))
}

#[pyfunction]
pub(crate) fn set_op(core: &mut Core, node: NodeId, op: &str) -> PyResult<()> {
    core.edit(|model| model.set_op(model.node_at(node.0), op))
}

#[pyfunction]
pub(crate) fn set_attribute(core: &mut Core, node: NodeId, name: &str, value: Option<RawAttribute>) -> PyResult<()> {
    core.edit(|model| match value {
        Some(value) => model.set_attr(model.node_at(node.0), name, value.to_value()?),
        None => model.remove_attr(model.node_at(node.0), name),
    })
}

#[pyfunction]
pub(crate) fn set_constant(core: &mut Core, value: ValueId, array: RawArray) -> PyResult<()> {
    core.edit(|model| model.set_constant(model.value_at(value.0), array.to_array()?))
}

#[pyfunction]
pub(crate) fn set_opset(core: &mut Core, domain: &str, version: i64) -> PyResult<()> {
    core.edit(|model| {
        ensure!(version > 0, "a version is 1 or more, not {version}");
        model.set_opset(domain, version);
        Ok(())
    })
}

#[pyfunction]
pub(crate) fn set_metadata(core: &mut Core, key: &str, value: Option<&str>) -> PyResult<()> {
    core.edit(|model| {
        model.set_metadata(key, value);
        Ok(())
    })
}

#[pyfunction]
pub(crate) fn rename_node(core: &mut Core, node: NodeId, name: &str) -> PyResult<()> {
    core.edit(|model| model.rename_node(model.node_at(node.0), name))
}

#[pyfunction]
pub(crate) fn rename_value(core: &mut Core, value: ValueId, name: &str) -> PyResult<()> {
    core.edit(|model| model.rename_value(model.value_at(value.0), name))
}

#[pyfunction]
pub(crate) fn declare(core: &mut Core, value: ValueId, declared: Declared) -> PyResult<()> {
    core.edit(|model| model.declare_as(model.value_at(value.0), declared.into_type()?))
}

#[pyfunction]
pub(crate) fn permit(core: &mut Core, rule: &str, node: NodeId) -> PyResult<bool> {
    core.read(|source| source.permit(interned(rule), node.0))
}
