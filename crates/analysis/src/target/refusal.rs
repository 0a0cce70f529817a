use std::fmt;

use serde::{Deserialize, Serialize};
use surgec_ir::{ElemType, NodeId};
use thiserror::Error;

use super::wording::without_generated_sizes;

/// A target's description that makes no sense.
#[derive(Debug, Error)]
#[error("{0}")]
pub struct TargetError(pub(super) String);

/// An input or output of a node or of the model, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    Input(usize),
    Output(usize),
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(index) => write!(f, "input {index}"),
            Self::Output(index) => write!(f, "output {index}"),
        }
    }
}

/// The step on the way to an engine at which a node fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Gate {
    /// The parser refuses it.
    Parser,
    /// The parser takes it for something else.
    Reading,
    /// The builder gives no engine.
    Builder,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Parser => "the parser refuses it",
            Self::Reading => "the parser misreads it",
            Self::Builder => "the builder fails on it",
        })
    }
}

/// What a target objects to. It is serialized as its name alone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// The operator itself.
    Operator,
    /// The opset of the model or the node.
    Opset,
    /// This element type, at this port.
    ElemType(Port, ElemType),
    /// A sequence, optional or map.
    Container(Port),
    /// The number of axes.
    Rank(Port),
    /// The value of this attribute.
    Attribute(String),
    /// This input is not a constant.
    NotConstant(usize),
    /// The elements of this constant input, such as a zero point.
    InputValue(usize),
    /// The shape of this input is not fixed.
    DynamicShape(usize),
    /// An optional input or output is given.
    Present(Port),
    /// The named requirement, such as `equal-branch-shapes`, does not hold.
    Requirement(&'static str),
    /// A float input of the model, or of a part, decides a size.
    FloatSize,
    /// The node is malformed, or cannot run on its operands.
    Invalid,
    /// The node has a form on which the target is known to fail.
    Fault(Gate),
}

impl Serialize for RefusalKind {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::Operator => "operator",
            Self::Opset => "opset",
            Self::ElemType(..) => "element-type",
            Self::Container(_) => "container",
            Self::Rank(_) => "rank",
            Self::Attribute(_) => "attribute",
            Self::NotConstant(_) => "not-constant",
            Self::InputValue(_) => "input-value",
            Self::DynamicShape(_) => "dynamic-shape",
            Self::Present(_) => "present",
            Self::Requirement(name) => name,
            Self::FloatSize => "float-size",
            Self::Invalid => "invalid",
            Self::Fault(Gate::Parser) => "unparsable",
            Self::Fault(Gate::Reading) => "misread",
            Self::Fault(Gate::Builder) => "unbuildable",
        })
    }
}

/// One reason why a target cannot run a node or a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Refusal {
    /// The offending node, which may be in a body or a function. `None` stands for the model.
    pub node: Option<NodeId>,
    pub kind: RefusalKind,
    /// The reason in words, without the node's name.
    pub reason: String,
}

impl Refusal {
    /// A refusal that is found elsewhere than in a target's description.
    #[doc(hidden)]
    pub fn new(node: Option<NodeId>, kind: RefusalKind, reason: &str) -> Self {
        Self { node, kind, reason: without_generated_sizes(reason) }
    }
}

/// Collects the refusals of one node, or of the model.
pub(super) struct Objections<'a> {
    pub(super) node: Option<NodeId>,
    pub(super) found: &'a mut Vec<Refusal>,
}

impl Objections<'_> {
    pub(super) fn add(&mut self, kind: RefusalKind, reason: String) {
        self.found.push(Refusal::new(self.node, kind, &reason));
    }
}
