//! Arrays on their way to and from NumPy, which `_arrays.py` alone knows.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyList};
use surgec::anyhow::{Context, ensure};
use surgec::{Array, ElemType, Result, Text};

/// ONNX's code of the type, the shape, and the elements: their bytes, or a list of strings.
#[derive(FromPyObject, IntoPyObject)]
pub(crate) struct RawArray<'py>(i64, Vec<usize>, Bound<'py, PyAny>);

pub(crate) fn elem_of(code: i64) -> Result<ElemType> {
    ElemType::from_code(code).with_context(|| format!("{code} is no element type"))
}

impl<'py> RawArray<'py> {
    pub(crate) fn new(py: Python<'py>, array: &Array) -> Result<Self> {
        let elements = match array.as_texts() {
            Some(texts) => PyList::new(py, texts.iter().map(|text| PyBytes::new(py, text.as_bytes())))?.into_any(),
            None => PyByteArray::new(py, array.as_bytes()).into_any(),
        };
        Ok(Self(array.elem().code(), array.shape().into(), elements))
    }

    pub(crate) fn to_array(&self) -> Result<Array> {
        let Self(code, shape, elements) = self;
        match elem_of(*code)? {
            ElemType::String => {
                let texts = texts(elements)?;
                ensure!(texts.len() == shape.iter().product::<usize>(), "the strings do not fill the shape {shape:?}");
                Ok(Array::of_texts(shape, texts))
            }
            elem => Ok(Array::from_bytes(elem, shape, elements.extract::<&[u8]>().map_err(PyErr::from)?)?),
        }
    }
}

/// Reads a list of `bytes`.
pub(crate) fn texts(list: &Bound<PyAny>) -> PyResult<Vec<Text>> {
    Ok(list.extract::<Vec<PyBackedBytes>>()?.iter().map(|bytes| Text::from(&**bytes)).collect())
}
