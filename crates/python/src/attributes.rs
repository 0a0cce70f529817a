//! Attributes as pairs of a kind and a list. One that is no list has one entry.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use surgec::anyhow::{Context, bail};
use surgec::{AttrValue, Attributes, Result, Tensor, Text};

use crate::arrays::{RawArray, texts};
use crate::core::GraphId;

#[derive(FromPyObject, IntoPyObject)]
pub(crate) struct RawAttribute<'py>(String, Bound<'py, PyAny>);

/// Each attribute's name and value.
pub(crate) type RawAttributes<'py> = Vec<(String, RawAttribute<'py>)>;

pub(crate) fn all<'py>(py: Python<'py>, attributes: &Attributes) -> Result<RawAttributes<'py>> {
    let each =
        attributes.all_attrs().iter().map(|own| Ok((own.name.to_str().into(), RawAttribute::new(py, &own.value)?)));
    each.collect()
}

fn only<T>(entries: Vec<T>) -> Result<T> {
    entries.into_iter().next().context("the attribute has no value")
}

impl<'py> RawAttribute<'py> {
    pub(crate) fn new(py: Python<'py>, value: &AttrValue) -> Result<Self> {
        let bytes = |text: &Text| PyBytes::new(py, text.as_bytes());
        let array = |tensor: &Tensor| RawArray::new(py, &tensor.load()?);
        let (kind, entries) = match value {
            AttrValue::Int(number) => ("int", [number].into_bound_py_any(py)),
            AttrValue::Ints(numbers) => ("ints", numbers.into_bound_py_any(py)),
            AttrValue::Float(number) => ("float", [number].into_bound_py_any(py)),
            AttrValue::Floats(numbers) => ("floats", numbers.into_bound_py_any(py)),
            AttrValue::Text(text) => ("text", [bytes(text)].into_bound_py_any(py)),
            AttrValue::Texts(texts) => ("texts", Vec::from_iter(texts.iter().map(bytes)).into_bound_py_any(py)),
            AttrValue::Tensor(tensor) => ("tensor", [array(tensor)?].into_bound_py_any(py)),
            AttrValue::Tensors(all) => {
                ("tensors", all.iter().map(array).collect::<Result<Vec<_>>>()?.into_bound_py_any(py))
            }
            AttrValue::Graph(body) => ("graph", [GraphId(*body)].into_bound_py_any(py)),
            AttrValue::Graphs(all) => {
                ("graphs", Vec::from_iter(all.iter().copied().map(GraphId)).into_bound_py_any(py))
            }
            AttrValue::Reference { name, kind } => ("reference", [(name.to_str(), kind)].into_bound_py_any(py)),
            AttrValue::Type(own) => ("unreadable", [own.to_string()].into_bound_py_any(py)),
            _ => ("unreadable", ["..."].into_bound_py_any(py)),
        };
        Ok(Self(kind.into(), entries?))
    }

    pub(crate) fn to_value(&self) -> Result<AttrValue> {
        let Self(kind, entries) = self;
        let tensors = || -> Result<Vec<Tensor>> {
            entries.extract::<Vec<RawArray>>()?.iter().map(|raw| Ok(raw.to_array()?.into())).collect()
        };
        Ok(match kind.as_str() {
            "int" => AttrValue::Int(only(entries.extract()?)?),
            "ints" => AttrValue::Ints(entries.extract()?),
            "float" => AttrValue::Float(only(entries.extract()?)?),
            "floats" => AttrValue::Floats(entries.extract()?),
            "text" => AttrValue::Text(only(texts(entries)?)?),
            "texts" => AttrValue::Texts(texts(entries)?),
            "tensor" => AttrValue::Tensor(only(tensors()?)?),
            "tensors" => AttrValue::Tensors(tensors()?),
            "reference" => {
                let (name, kind): (String, i32) = only(entries.extract()?)?;
                AttrValue::Reference { name: name.into(), kind }
            }
            _ => bail!("an attribute of the kind `{kind}` cannot be set"),
        })
    }
}
