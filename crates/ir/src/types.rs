//! Types as a model declares them. What inference proves lives in the analysis crate.

use std::fmt;
use std::sync::Arc;

use crate::{ElemType, Text};

/// The declared type of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Type {
    pub kind: TypeKind,
    pub denotation: Text,
}

/// What kind of data a [`Type`] describes. A part that the model leaves out is `None`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TypeKind {
    Tensor { elem: Option<ElemType>, shape: Option<Vec<DeclaredDim>> },
    SparseTensor { elem: Option<ElemType>, shape: Option<Vec<DeclaredDim>> },
    Sequence(Option<Arc<Type>>),
    Optional(Option<Arc<Type>>),
    Map { key: Option<ElemType>, value: Option<Arc<Type>> },
    Opaque { domain: Text, name: Text },
}

/// One axis of a declared shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DeclaredDim {
    pub extent: Extent,
    pub denotation: Text,
}

/// The size of an axis, as spelled. `Fixed(-1)` and `Named("?")` are ways in which exporters say "unknown".
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(i64),
    Named(Text),
    Unknown,
}

impl From<Extent> for DeclaredDim {
    fn from(extent: Extent) -> Self {
        Self { extent, denotation: Text::default() }
    }
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Self {
        Self { kind, denotation: Text::default() }
    }
}

impl Type {
    /// A tensor type of known rank.
    pub fn tensor(elem: ElemType, shape: impl IntoIterator<Item = Extent>) -> Self {
        TypeKind::Tensor { elem: Some(elem), shape: Some(shape.into_iter().map(Into::into).collect()) }.into()
    }

    /// The element type, if this is a dense tensor type that has one.
    pub fn elem(&self) -> Option<ElemType> {
        match self.kind {
            TypeKind::Tensor { elem, .. } => elem,
            _ => None,
        }
    }

    /// The shape, if this is a dense tensor type that has one.
    pub fn shape(&self) -> Option<&[DeclaredDim]> {
        match &self.kind {
            TypeKind::Tensor { shape, .. } => shape.as_deref(),
            _ => None,
        }
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Unknown => f.write_str("?"),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |elem: &Option<ElemType>| elem.map_or("?", ElemType::name);
        let inner = |inner: &Option<Arc<Type>>| inner.as_ref().map_or("?".into(), ToString::to_string);
        let dims = |shape: &Option<Vec<DeclaredDim>>| match shape {
            Some(shape) => shape.iter().map(|dim| dim.extent.to_string()).collect::<Vec<_>>().join(","),
            None => "...".into(),
        };
        match &self.kind {
            TypeKind::Tensor { elem, shape } => write!(f, "{}[{}]", name(elem), dims(shape)),
            TypeKind::SparseTensor { elem, shape } => write!(f, "sparse_tensor({}[{}])", name(elem), dims(shape)),
            TypeKind::Sequence(item) => write!(f, "seq({})", inner(item)),
            TypeKind::Optional(item) => write!(f, "optional({})", inner(item)),
            TypeKind::Map { key, value } => write!(f, "map({}, {})", name(key), inner(value)),
            TypeKind::Opaque { domain, name } => write!(f, "opaque({domain}, {name})"),
        }
    }
}
