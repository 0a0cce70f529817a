//! What a new node can read.

use surgec_ir::{Array, Tensor};

use super::model::Value;

/// An input of a node: a [`Value`]; a tensor, a float or a list of integers, which becomes a constant; or an `Option`
/// of one, where `None` leaves the input out.
#[derive(Clone, Debug)]
pub struct Input(pub(super) InputSource);

#[derive(Clone, Debug)]
pub(super) enum InputSource {
    Value(Value),
    Constant(Tensor),
    Absent,
}

impl Input {
    /// An optional input that is left out.
    pub const ABSENT: Self = Self(InputSource::Absent);
}

macro_rules! input_from {
    ($($from:ty => |$value:ident| $source:expr;)*) => { $(impl From<$from> for Input {
        fn from($value: $from) -> Self {
            Self($source)
        }
    })* };
}

input_from! {
    Value => |value| InputSource::Value(value);
    Tensor => |tensor| InputSource::Constant(tensor);
    Array => |array| InputSource::Constant(array.into());
    f32 => |number| InputSource::Constant(Tensor::scalar(number));
    &[i64] => |list| InputSource::Constant(Tensor::vector(list));
}

impl<const N: usize> From<[i64; N]> for Input {
    fn from(list: [i64; N]) -> Self {
        list.as_slice().into()
    }
}

impl<T: Into<Input>> From<Option<T>> for Input {
    fn from(input: Option<T>) -> Self {
        input.map_or(Self::ABSENT, Into::into)
    }
}

/// The inputs of a node: an array, a vector or a tuple of what makes an [`Input`].
pub trait IntoInputs {
    #[doc(hidden)]
    fn into_inputs(self) -> Vec<Input>;
}

impl<T: Into<Input>> IntoInputs for Vec<T> {
    fn into_inputs(self) -> Vec<Input> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Input>, const N: usize> IntoInputs for [T; N] {
    fn into_inputs(self) -> Vec<Input> {
        Vec::from(self).into_inputs()
    }
}

macro_rules! inputs_from_tuples {
    ($(($($part:ident $index:tt),*))*) => { $(impl<$($part: Into<Input>),*> IntoInputs for ($($part,)*) {
        fn into_inputs(self) -> Vec<Input> {
            vec![$(self.$index.into()),*]
        }
    })* };
}

inputs_from_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));
