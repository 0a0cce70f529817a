//! Symbolic sizes, and the types of values.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyString;
use surgec::ir::{Extent, Type, TypeKind};
use surgec::{ElemType, Fact, Result};

use crate::arrays::elem_of;

/// A size that depends on the inputs, such as `batch` or `(height + 1)//2`.
///
/// It computes with `+ - * // %`. It equals another size only if that is provable, and it equals its own spelling.
#[pyclass(module = "surgec", frozen, from_py_object)]
#[derive(Clone, Copy)]
pub(crate) struct Dim(surgec::Dim);

/// A size that is known.
#[derive(FromPyObject, IntoPyObject, Clone, Copy)]
pub(crate) enum Size {
    Formula(Dim),
    Number(i64),
}

impl Size {
    fn of(dim: surgec::Dim) -> Option<Self> {
        dim.is_known().then(|| dim.as_int().map_or(Self::Formula(Dim(dim)), Self::Number))
    }

    pub(crate) fn dim(self) -> surgec::Dim {
        match self {
            Self::Formula(formula) => formula.0,
            Self::Number(number) => number.into(),
        }
    }
}

#[pymethods]
impl Dim {
    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __eq__(&self, other: &Bound<PyAny>) -> bool {
        other.extract::<Dim>().is_ok_and(|other| other.0 == self.0)
            || other.extract::<&str>().is_ok_and(|spelling| spelling == self.__repr__())
    }

    fn __hash__(&self, py: Python) -> PyResult<isize> {
        PyString::new(py, &self.__repr__()).hash()
    }

    fn __copy__(&self) -> Self {
        *self
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> Self {
        *self
    }

    fn __add__(&self, other: Size) -> Option<Size> {
        Size::of(self.0 + other.dim())
    }

    fn __radd__(&self, other: Size) -> Option<Size> {
        self.__add__(other)
    }

    fn __sub__(&self, other: Size) -> Option<Size> {
        Size::of(self.0 - other.dim())
    }

    fn __rsub__(&self, other: Size) -> Option<Size> {
        Size::of(other.dim() - self.0)
    }

    fn __mul__(&self, other: Size) -> Option<Size> {
        Size::of(self.0 * other.dim())
    }

    fn __rmul__(&self, other: Size) -> Option<Size> {
        self.__mul__(other)
    }

    fn __floordiv__(&self, other: Size) -> Option<Size> {
        Size::of(self.0.floor_div(other.dim()))
    }

    fn __rfloordiv__(&self, other: Size) -> Option<Size> {
        Size::of(other.dim().floor_div(self.0))
    }

    fn __mod__(&self, other: Size) -> Option<Size> {
        Size::of(self.0.modulo(other.dim()))
    }

    fn __rmod__(&self, other: Size) -> Option<Size> {
        Size::of(other.dim().modulo(self.0))
    }
}

/// What inference knows of a tensor: ONNX's code of its element type, and its shape.
#[derive(FromPyObject, IntoPyObject)]
pub(crate) struct Inferred(pub(crate) Option<i64>, pub(crate) Option<Vec<Option<Size>>>);

impl Inferred {
    pub(crate) fn of(fact: &Fact) -> Self {
        Self(fact.elem().map(ElemType::code), fact.shape().map(|shape| shape.iter().copied().map(Size::of).collect()))
    }
}

#[derive(FromPyObject)]
enum DeclaredSize {
    Number(i64),
    Name(String),
}

/// A type as a user declares it.
#[derive(FromPyObject)]
pub(crate) struct Declared(i64, Option<Vec<Option<DeclaredSize>>>);

impl Declared {
    pub(crate) fn into_type(self) -> Result<Arc<Type>> {
        let extent = |size| match size {
            Some(DeclaredSize::Number(size @ 0..)) => Extent::Fixed(size),
            Some(DeclaredSize::Name(name)) => Extent::Named(name.into()),
            _ => Extent::Unknown,
        };
        let shape = self.1.map(|shape| shape.into_iter().map(|size| extent(size).into()).collect());
        Ok(Arc::new(TypeKind::Tensor { elem: Some(elem_of(self.0)?), shape }.into()))
    }
}
