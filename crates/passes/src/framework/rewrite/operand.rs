//! What the nodes of a patch can read.

use surgec_analysis::ValueRef;
use surgec_ir::{Array, Tensor, Text, ValueId};

/// A value that a patch can read: one of the graph, or one that the patch adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand(pub(super) Slot);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    Existing(ValueId),
    Constant(usize),
    Result(usize),
    Absent,
}

impl Operand {
    /// An optional input that is left out.
    pub const ABSENT: Self = Self(Slot::Absent);
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self(Slot::Existing(value))
    }
}

impl From<ValueRef<'_>> for Operand {
    fn from(value: ValueRef) -> Self {
        value.id().into()
    }
}

/// The constants that a patch adds.
#[derive(Debug, Default)]
pub struct NewConstants(pub(super) Vec<(Text, Tensor)>);

impl NewConstants {
    pub(super) fn add(&mut self, name: Text, tensor: Tensor) -> Operand {
        self.0.push((name, tensor));
        Operand(Slot::Constant(self.0.len() - 1))
    }
}

/// An input of a new node: a value, an [`Operand`], a tensor that becomes a constant, or an `Option` of one.
pub trait IntoOperand {
    #[doc(hidden)]
    fn into_operand(self, constants: &mut NewConstants) -> Operand;
}

macro_rules! operand_from {
    ($($from:ty => |$value:ident, $constants:pat_param| $made:expr;)*) => { $(impl IntoOperand for $from {
        fn into_operand(self, $constants: &mut NewConstants) -> Operand {
            let $value = self;
            $made
        }
    })* };
}

operand_from! {
    Operand => |operand, _| operand;
    ValueId => |value, _| value.into();
    ValueRef<'_> => |value, _| value.into();
    Tensor => |tensor, constants| constants.add(Text::default(), tensor);
    Array => |array, constants| constants.add(Text::default(), array.into());
}

impl<T: IntoOperand> IntoOperand for Option<T> {
    fn into_operand(self, constants: &mut NewConstants) -> Operand {
        self.map_or(Operand::ABSENT, |operand| operand.into_operand(constants))
    }
}

/// The inputs of a new node: an array, a vector or a tuple of [`IntoOperand`]s.
pub trait IntoOperands {
    #[doc(hidden)]
    fn into_operands(self, constants: &mut NewConstants) -> Vec<Operand>;
}

impl<T: IntoOperand> IntoOperands for Vec<T> {
    fn into_operands(self, constants: &mut NewConstants) -> Vec<Operand> {
        self.into_iter().map(|operand| operand.into_operand(constants)).collect()
    }
}

impl<T: IntoOperand, const N: usize> IntoOperands for [T; N] {
    fn into_operands(self, constants: &mut NewConstants) -> Vec<Operand> {
        Vec::from(self).into_operands(constants)
    }
}

macro_rules! operands_from_tuples {
    ($(($($part:ident $index:tt),*))*) => { $(impl<$($part: IntoOperand),*> IntoOperands for ($($part,)*) {
        fn into_operands(self, constants: &mut NewConstants) -> Vec<Operand> {
            vec![$(self.$index.into_operand(constants)),*]
        }
    })* };
}

operands_from_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
