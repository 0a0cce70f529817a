//! The graph: its entities, the methods that read and edit it, and the verifier.

mod builder;
mod edit;
mod entities;
mod fragment;
mod interface;
mod metadata;
mod module;
mod op_name;
mod order;
mod print;
mod verifier;

pub use builder::NewNode;
pub use entities::{Graph, Input, Node, Origin, Output, Owner, Use, Value};
pub use fragment::Fragment;
pub use metadata::{Function, ModelInfo, Notes, Opsets};
pub use module::Module;
pub use op_name::OpName;
pub use order::Position;
pub use verifier::verify;
