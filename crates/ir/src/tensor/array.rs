use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut, cast_vec};
use half::{bf16, f16};
use smallvec::SmallVec;

use super::element_count;
use crate::{ElemType, TensorError, Text};

/// Elements by their width, so that data movement is written once for all types.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cells {
    W1(Vec<u8>),
    W2(Vec<u16>),
    W4(Vec<u32>),
    W8(Vec<u64>),
    W16(Vec<[u64; 2]>),
    Texts(Vec<Text>),
}

impl Cells {
    pub(super) fn zeroed(elem: ElemType, count: usize) -> Self {
        match elem.bits() {
            0 => Self::Texts(vec![Text::default(); count]),
            1..=8 => Self::W1(vec![0; count]),
            16 => Self::W2(vec![0; count]),
            32 => Self::W4(vec![0; count]),
            64 => Self::W8(vec![0; count]),
            _ => Self::W16(vec![[0; 2]; count]),
        }
    }

    pub(super) fn of<T: Pod>(values: Vec<T>) -> Self {
        match size_of::<T>() {
            1 => Self::W1(cast_vec(values)),
            2 => Self::W2(cast_vec(values)),
            4 => Self::W4(cast_vec(values)),
            _ => Self::W8(cast_vec(values)),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::W1(cells) => cells.len(),
            Self::W2(cells) => cells.len(),
            Self::W4(cells) => cells.len(),
            Self::W8(cells) => cells.len(),
            Self::W16(cells) => cells.len(),
            Self::Texts(cells) => cells.len(),
        }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        match self {
            Self::W1(cells) => cells,
            Self::W2(cells) => cast_slice(cells),
            Self::W4(cells) => cast_slice(cells),
            Self::W8(cells) => cast_slice(cells),
            Self::W16(cells) => cast_slice(cells),
            Self::Texts(_) => &[],
        }
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::W1(cells) => cells,
            Self::W2(cells) => cast_slice_mut(cells),
            Self::W4(cells) => cast_slice_mut(cells),
            Self::W8(cells) => cast_slice_mut(cells),
            Self::W16(cells) => cast_slice_mut(cells),
            Self::Texts(_) => &mut [],
        }
    }
}

mod sealed {
    pub trait Sealed: bytemuck::Pod {}
}

/// A Rust type that is laid out as one [`ElemType`]. The trait is sealed.
pub trait Element: sealed::Sealed {
    /// That type.
    const ELEM: ElemType;
}

macro_rules! elements {
    ($($rust:ty => $elem:ident),*) => { $(
        impl sealed::Sealed for $rust {}
        impl Element for $rust { const ELEM: ElemType = ElemType::$elem; }
    )* };
}

elements!(f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);
elements!(f16 => F16, bf16 => BF16);

/// A dense row-major tensor in memory. Clones share the elements. Types narrower than a byte take one byte each.
///
/// Equality is by bits. Constructors panic if the number of elements does not fit the shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    elem: ElemType,
    shape: SmallVec<[usize; 4]>,
    pub(super) cells: Arc<Cells>,
}

impl Array {
    pub(super) fn of_cells(elem: ElemType, shape: &[usize], cells: Cells) -> Self {
        assert_eq!(element_count(shape), Some(cells.len()), "the elements do not fill the shape {shape:?}");
        Self { elem, shape: shape.into(), cells: Arc::new(cells) }
    }

    /// An array of the Rust type's own element type. It panics unless the values fill the shape, which
    /// [`Array::from_values`] reports as an error.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::of_cells(T::ELEM, shape, Cells::of(values))
    }

    /// An array of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self::new(&[], vec![value])
    }

    /// An array of rank 1.
    pub fn vector<T: Element>(values: &[T]) -> Self {
        Self::new(&[values.len()], values.to_vec())
    }

    /// An array of booleans.
    pub fn of_bools(shape: &[usize], values: impl IntoIterator<Item = bool>) -> Self {
        Self::of_cells(ElemType::Bool, shape, Cells::W1(values.into_iter().map(u8::from).collect()))
    }

    /// An array of strings.
    pub fn of_texts(shape: &[usize], values: Vec<Text>) -> Self {
        Self::of_cells(ElemType::String, shape, Cells::Texts(values))
    }

    /// An array whose bits are all 0, or of empty strings.
    pub fn zeros(elem: ElemType, shape: &[usize]) -> Self {
        Self::of_cells(elem, shape, Cells::zeroed(elem, element_count(shape).unwrap_or(0)))
    }

    /// The element type.
    pub fn elem(&self) -> ElemType {
        self.elem
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements, if they have exactly this type.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        (self.elem == T::ELEM).then(|| self.view())
    }

    /// The elements for writing, if they have exactly this type. Shared elements are copied first.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        (self.elem == T::ELEM).then(|| cast_slice_mut(Arc::make_mut(&mut self.cells).bytes_mut()))
    }

    /// The elements, if they are strings.
    pub fn as_texts(&self) -> Option<&[Text]> {
        match &*self.cells {
            Cells::Texts(texts) => Some(texts),
            _ => None,
        }
    }

    /// The elements' bytes, with a byte for each element of a narrower type. Empty for strings.
    pub fn as_bytes(&self) -> &[u8] {
        self.cells.bytes()
    }

    pub(super) fn view<T: Pod>(&self) -> &[T] {
        cast_slice(self.cells.bytes())
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self, TensorError> {
        if element_count(shape) != Some(self.len()) {
            return Err(TensorError::Invalid(format!("{:?} cannot be reshaped to {shape:?}", self.shape())));
        }
        Ok(Self { shape: shape.into(), ..self.clone() })
    }

    /// The same bits as another type of the same width.
    #[doc(hidden)]
    pub fn reinterpreted(&self, elem: ElemType) -> Result<Self, TensorError> {
        if elem.bits() != self.elem.bits() {
            return Err(TensorError::Invalid(format!("{} and {elem} differ in width", self.elem)));
        }
        Ok(Self { elem, ..self.clone() })
    }
}
