//! The language of the e-graph.

use egg::{Id, define_language};

define_language! {
    pub(super) enum Term {
        "+" = Add([Id; 2]),
        "-" = Sub([Id; 2]),
        "*" = Mul([Id; 2]),
        "/" = Div([Id; 2]),
        "min" = Min([Id; 2]),
        "max" = Max([Id; 2]),
        "neg" = Neg(Id),
        // A value from outside the tree, by its index among the tree's leaves.
        Leaf(usize),
        // A constant, by its handle.
        Constant(usize),
        // A node of the model that stays as it is, around another input: a Reshape, or an Add that rounds on purpose.
        Kept(usize, Id),
    }
}

/// An operator of two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Add,
    Sub,
    Mul,
    Div,
    Min,
    Max,
}

impl Op {
    pub(super) fn of_kind(kind: &str) -> Option<Self> {
        [Self::Add, Self::Sub, Self::Mul, Self::Div, Self::Min, Self::Max].into_iter().find(|op| op.kind() == kind)
    }

    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Add => "Add",
            Self::Sub => "Sub",
            Self::Mul => "Mul",
            Self::Div => "Div",
            Self::Min => "Min",
            Self::Max => "Max",
        }
    }

    pub(super) fn is_additive(self) -> bool {
        matches!(self, Self::Add | Self::Sub)
    }

    pub(super) fn term(self, a: Id, b: Id) -> Term {
        match self {
            Self::Add => Term::Add([a, b]),
            Self::Sub => Term::Sub([a, b]),
            Self::Mul => Term::Mul([a, b]),
            Self::Div => Term::Div([a, b]),
            Self::Min => Term::Min([a, b]),
            Self::Max => Term::Max([a, b]),
        }
    }
}

impl Term {
    pub(super) fn binary(&self) -> Option<(Op, Id, Id)> {
        match *self {
            Self::Add([a, b]) => Some((Op::Add, a, b)),
            Self::Sub([a, b]) => Some((Op::Sub, a, b)),
            Self::Mul([a, b]) => Some((Op::Mul, a, b)),
            Self::Div([a, b]) => Some((Op::Div, a, b)),
            Self::Min([a, b]) => Some((Op::Min, a, b)),
            Self::Max([a, b]) => Some((Op::Max, a, b)),
            _ => None,
        }
    }
}
