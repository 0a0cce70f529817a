//! The SSA graph, tensors and symbolic dims of surgec.
//!
//! A [`Module`] owns arenas of [`Node`]s, [`Value`]s and [`Graph`]s, addressed by 4-byte ids. Its editing methods
//! refuse what would break an invariant, and [`verify`] checks them all from scratch.
//!
//! This crate is internal: any release may change it. Only what the `surgec` crate re-exports and documents is stable.

mod attribute;
mod dim;
mod elem;
mod error;
mod graph;
mod id;
pub mod interrupt;
pub mod limits;
mod tensor;
mod text;
mod types;

pub use attribute::{AttrValue, Attribute, Attributes};
pub use dim::{Dim, Symbol};
pub use elem::ElemType;
pub use error::{IrError, TensorError};
pub use graph::{
    Fragment, Function, Graph, Input, ModelInfo, Module, NewNode, Node, Notes, OpName, Opsets, Origin, Output, Owner,
    Position, Use, Value, verify,
};
pub use id::{GraphId, NodeId, SideTable, ValueId};
pub use tensor::{Array, Element, Lane, Sparse, Tensor, WeightFile, bf16, element_count, f16, strides_of};
pub use text::Text;
pub use types::{DeclaredDim, Extent, Type, TypeKind};
