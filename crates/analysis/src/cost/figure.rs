use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

/// An [`Amount`](super::Amount) as a report gives it. In JSON it is a number, a string or `{"unknown": CAUSE}`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Figure {
    Number(i64),
    /// A Python expression over the inputs' dims.
    Formula(Arc<String>),
    /// Why it is not known.
    Unknown(Arc<String>),
}

/// A formula that is longer does not fit a line of the terminal.
const LONGEST_FORMULA: usize = 88;

impl Figure {
    /// Whether it is a formula that only a report file shows.
    #[doc(hidden)]
    pub fn is_long(&self) -> bool {
        matches!(self, Self::Formula(formula) if formula.len() > LONGEST_FORMULA)
    }

    /// The number, if the figure is one.
    pub fn as_number(&self) -> Option<i64> {
        if let Self::Number(number) = *self { Some(number) } else { None }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Formula(formula) => formula.fmt(f),
            Self::Unknown(cause) => write!(f, "unknown: {cause}"),
        }
    }
}

impl Serialize for Figure {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => serializer.serialize_i64(*number),
            Self::Formula(formula) => serializer.serialize_str(formula),
            Self::Unknown(cause) => serializer.collect_map([("unknown", cause.as_str())]),
        }
    }
}
