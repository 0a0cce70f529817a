//! A model's ways in and out.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use surgec::Model;
use surgec::anyhow::ensure;
use surgec::operator::Operators;

use crate::boundary::{detached, guarded};
use crate::core::Core;

#[pyfunction]
pub(crate) fn new_model(opset: i64) -> PyResult<Core> {
    guarded(|| {
        let known = Operators::OLDEST_OPSET..=Operators::NEWEST_OPSET;
        ensure!(known.contains(&opset), "surgec knows the opsets {} to {}, not {opset}", known.start(), known.end());
        Ok(Model::new(opset).into())
    })
}

#[pyfunction]
pub(crate) fn load(py: Python, path: PathBuf) -> PyResult<Core> {
    detached(py, || Model::load(path)).map(Core::from)
}

#[pyfunction]
pub(crate) fn from_bytes(py: Python, encoded: PyBackedBytes) -> PyResult<Core> {
    detached(py, || Model::from_bytes(encoded)).map(Core::from)
}

#[pyfunction]
pub(crate) fn parse(py: Python, text: &str) -> PyResult<Core> {
    detached(py, || Model::parse(text)).map(Core::from)
}

#[pyfunction]
pub(crate) fn copy(core: &Bound<Core>) -> PyResult<Core> {
    Ok(Arc::unwrap_or_clone(Core::snapshot(core)?).into())
}

#[pyfunction]
pub(crate) fn save(core: &Bound<Core>, path: PathBuf) -> PyResult<()> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || model.save(path))
}

#[pyfunction]
pub(crate) fn to_bytes(core: &Bound<Core>) -> PyResult<Vec<u8>> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || model.to_bytes())
}

#[pyfunction]
pub(crate) fn to_text(core: &Bound<Core>) -> PyResult<String> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || model.to_text())
}

#[pyfunction]
pub(crate) fn summary(core: &Bound<Core>) -> PyResult<String> {
    let model = Core::snapshot(core)?;
    detached(core.py(), || Ok(format!("{model:?}")))
}
