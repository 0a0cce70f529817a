//! Conversion between element types, through the four types that kernels compute in.

use std::borrow::Cow;

use bytemuck::cast_slice;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::array::{Array, Cells, Element};
use super::minifloat::{Minifloat, decode_exponent, encode_exponent};
use crate::{ElemType, TensorError};

/// A type that kernels compute in: `f32`, `f64`, `i64` or `u64`. Narrower types widen to one and round back, so
/// that a kernel exists four times at most. Conversions are those of `as`.
pub trait Lane: Element + PartialOrd + Default + std::fmt::Debug + Send + Sync {
    /// Converts from `f64`.
    fn from_f64(value: f64) -> Self;
    /// Converts from `i64`.
    fn from_i64(value: i64) -> Self;
    /// Converts from `u64`.
    fn from_u64(value: u64) -> Self;
    /// Converts to `f32`.
    fn to_f32(self) -> f32;
    /// Converts to `f64`.
    fn to_f64(self) -> f64;
    /// Converts to `i64`.
    fn to_i64(self) -> i64;
    /// Converts to `u64`.
    fn to_u64(self) -> u64;
}

macro_rules! lanes {
    ($($lane:ty),*) => { $(impl Lane for $lane {
        lanes!(@from from_f64 f64, from_i64 i64, from_u64 u64);
        lanes!(@to to_f32 f32, to_f64 f64, to_i64 i64, to_u64 u64);
    })* };
    (@from $($name:ident $other:ty),*) => { $(#[inline] fn $name(value: $other) -> Self { value as Self })* };
    (@to $($name:ident $other:ty),*) => { $(#[inline] fn $name(self) -> $other { self as $other })* };
}

lanes!(f32, f64, i64, u64);

fn not_a_number(elem: ElemType) -> TensorError {
    TensorError::Invalid(format!("{elem} elements are not real numbers"))
}

fn widen<T: Lane>(array: &Array) -> Result<Vec<T>, TensorError> {
    use ElemType as E;
    macro_rules! each {
        ($stored:ty, $from:ident, $value:ident => $wide:expr) => {
            array.view::<$stored>().iter().map(|&$value| T::$from($wide)).collect()
        };
    }
    let elem = array.elem();
    Ok(match elem {
        E::F32 => each!(f32, from_f64, x => x.into()),
        E::F64 => each!(f64, from_f64, x => x),
        E::F16 if T::ELEM == E::F32 => bytemuck::cast_vec(array.view::<f16>().to_f32_vec()),
        E::F16 => each!(f16, from_f64, x => x.into()),
        E::BF16 => each!(bf16, from_f64, x => x.to_f32().into()),
        E::I64 => each!(i64, from_i64, x => x),
        E::I32 => each!(i32, from_i64, x => x.into()),
        E::I16 => each!(i16, from_i64, x => x.into()),
        E::I8 | E::I4 | E::I2 => {
            let unused = 8 - elem.bits();
            each!(i8, from_i64, x => (x << unused >> unused).into())
        }
        E::U64 => each!(u64, from_u64, x => x),
        E::U32 => each!(u32, from_i64, x => x.into()),
        E::U16 => each!(u16, from_i64, x => x.into()),
        E::U8 | E::U4 | E::U2 => each!(u8, from_i64, x => x.into()),
        E::Bool => each!(u8, from_i64, x => (x != 0).into()),
        E::F8E8M0 => each!(u8, from_f64, x => decode_exponent(x)),
        _ => {
            let format = Minifloat::of(elem).ok_or_else(|| not_a_number(elem))?;
            each!(u8, from_f64, x => format.decode(x.into()))
        }
    })
}

fn narrow<T: Lane>(elem: ElemType, values: &[T], saturate: bool) -> Result<Cells, TensorError> {
    use ElemType as E;
    macro_rules! each {
        ($value:ident => $stored:expr) => {
            Cells::of(values.iter().map(|&$value| $stored).collect())
        };
    }
    let floats = (T::ELEM == E::F32).then(|| cast_slice::<T, f32>(values));
    Ok(match (elem, floats) {
        (E::F32, _) => each!(x => x.to_f32()),
        (E::F64, _) => each!(x => x.to_f64()),
        (E::F16, Some(floats)) => {
            let mut halves = vec![f16::ZERO; floats.len()];
            halves.convert_from_f32_slice(floats);
            Cells::of(halves)
        }
        (E::BF16, Some(_)) => each!(x => bf16::from_f32(x.to_f32())),
        (E::I64, _) => each!(x => x.to_i64()),
        (E::U64, _) => each!(x => x.to_u64()),
        (E::I32 | E::U32, _) => each!(x => x.to_i64() as u32),
        (E::I16 | E::U16, _) => each!(x => x.to_i64() as u16),
        (E::I8 | E::U8 | E::I4 | E::U4 | E::I2 | E::U2, _) => {
            let mask = u8::MAX >> (8 - elem.bits());
            each!(x => x.to_i64() as u8 & mask)
        }
        (E::Bool, _) => each!(x => u8::from(x != T::default())),
        (E::F8E8M0, _) => each!(x => encode_exponent(x.to_f64(), saturate)),
        _ => match Minifloat::of(elem).ok_or_else(|| not_a_number(elem))? {
            format if elem.bits() == 16 => each!(x => format.encode(x.to_f64(), false)),
            format => each!(x => format.encode(x.to_f64(), saturate) as u8),
        },
    })
}

/// Entry points that are not generic, so that the loops are compiled here, once.
macro_rules! converters {
    ($($lane:ty, $elem:ident, $widen:ident, $narrow:ident;)*) => {
        $(#[inline(never)]
        fn $widen(array: &Array) -> Result<Vec<$lane>, TensorError> {
            widen(array)
        }

        #[inline(never)]
        fn $narrow(elem: ElemType, values: &[$lane], saturate: bool) -> Result<Cells, TensorError> {
            narrow(elem, values, saturate)
        })*

        fn widened<T: Lane>(array: &Array) -> Result<Vec<T>, TensorError> {
            match T::ELEM {
                $(ElemType::$elem => Ok(bytemuck::cast_vec($widen(array)?)),)*
                other => Err(not_a_number(other)),
            }
        }

        fn narrowed<T: Lane>(elem: ElemType, values: &[T], saturate: bool) -> Result<Cells, TensorError> {
            match T::ELEM {
                $(ElemType::$elem => $narrow(elem, cast_slice(values), saturate),)*
                other => Err(not_a_number(other)),
            }
        }
    };
}

converters! {
    f32, F32, widen_f32, narrow_f32;
    f64, F64, widen_f64, narrow_f64;
    i64, I64, widen_i64, narrow_i64;
    u64, U64, widen_u64, narrow_u64;
}

impl Array {
    /// The elements in a lane type, borrowed if they have it already. Fails for strings and complex numbers.
    pub fn values<T: Lane>(&self) -> Result<Cow<'_, [T]>, TensorError> {
        Ok(match self.as_slice() {
            Some(values) => Cow::Borrowed(values),
            None => Cow::Owned(widened(self)?),
        })
    }

    /// Rounds `values` to `elem`. Floats round to nearest even, float8 saturates, and integers truncate and wrap.
    pub fn from_values<T: Lane>(elem: ElemType, shape: &[usize], values: Vec<T>) -> Result<Self, TensorError> {
        if super::element_count(shape) != Some(values.len()) {
            return Err(TensorError::Invalid(format!("{} values do not fill the shape {shape:?}", values.len())));
        }
        if elem == T::ELEM {
            return Ok(Self::new(shape, values));
        }
        Ok(Self::of_cells(elem, shape, narrowed(elem, &values, true)?))
    }

    /// Converts between real types, as [`Array::from_values`] does.
    pub fn cast(&self, elem: ElemType) -> Result<Self, TensorError> {
        self.cast_with(elem, true)
    }

    /// Like [`Array::cast`]. Without `saturate`, a value past a float8's range becomes an infinity or NaN.
    #[doc(hidden)]
    pub fn cast_with(&self, elem: ElemType, saturate: bool) -> Result<Self, TensorError> {
        let cells = match self.elem() {
            same if same == elem => return Ok(self.clone()),
            ElemType::F64 => narrowed(elem, &self.values::<f64>()?, saturate),
            ElemType::U64 => narrowed(elem, &self.values::<u64>()?, saturate),
            float if float.is_float() => narrowed(elem, &self.values::<f32>()?, saturate),
            _ => narrowed(elem, &self.values::<i64>()?, saturate),
        };
        Ok(Self::of_cells(elem, self.shape(), cells?))
    }
}
