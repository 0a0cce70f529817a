use std::fmt;
use std::hash::BuildHasher;
use std::io::Write;
use std::sync::Arc;

use smallvec::SmallVec;

use super::movement::permuted;
use super::packing::check_raw_length;
use super::{Array, Element, Lane, WeightFile, element_count, strides_of};
use crate::{ElemType, TensorError, limits};

/// A computation whose inputs and result are no larger than this is done at once.
const EAGER_BYTES: u64 = 16 << 10;
/// A longer chain of deferred computations is done at once, since evaluation recurses along it.
const DEFERRED_DEPTH: u32 = 24;
/// Bytes of a file that are compared at a time.
const CHUNK_BYTES: u64 = 256 << 10;
/// Elements of a file that are looked at together. They fill whole bytes, however narrow they are.
const CHUNK_ELEMENTS: usize = 1 << 16;

type Compute = dyn Fn(Vec<Array>) -> Result<Array, TensorError> + Send + Sync;

/// The stored parts of a sparse tensor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sparse {
    pub values: Tensor,
    /// Flat positions `[count]`, or coordinates `[count, rank]`.
    pub indices: Tensor,
}

#[derive(Clone)]
enum Storage {
    Memory(Array),
    File { file: Arc<WeightFile>, offset: u64 },
    Splat(Array),
    Sparse(Sparse),
    Deferred { inputs: Vec<Tensor>, compute: Arc<Compute>, depth: u32 },
}

struct Parts {
    elem: ElemType,
    shape: SmallVec<[usize; 4]>,
    storage: Storage,
}

/// A constant tensor: in memory, a range of a file, one repeated element, sparse, or computed when it is needed.
/// Clones are cheap.
#[derive(Clone)]
pub struct Tensor(Arc<Parts>);

impl From<Array> for Tensor {
    fn from(array: Array) -> Self {
        Self(Arc::new(Parts { elem: array.elem(), shape: array.shape().into(), storage: Storage::Memory(array) }))
    }
}

impl Tensor {
    fn stored(elem: ElemType, shape: &[usize], storage: Storage) -> Result<Self, TensorError> {
        element_count(shape).ok_or_else(|| TensorError::Invalid(format!("{elem}{shape:?} has too many elements")))?;
        Ok(Self(Arc::new(Parts { elem, shape: shape.into(), storage })))
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Array::scalar(value).into()
    }

    /// A tensor of rank 1.
    pub fn vector<T: Element>(values: &[T]) -> Self {
        Array::vector(values).into()
    }

    /// A tensor whose `raw_data` is a range of a file.
    #[doc(hidden)]
    pub fn in_file(
        elem: ElemType,
        shape: &[usize],
        file: Arc<WeightFile>,
        range: std::ops::Range<u64>,
    ) -> Result<Self, TensorError> {
        check_raw_length(elem, shape, range.end.saturating_sub(range.start))?;
        Self::stored(elem, shape, Storage::File { file, offset: range.start })
    }

    /// A tensor that repeats the one element of `element`.
    pub fn splat(element: &Array, shape: &[usize]) -> Result<Self, TensorError> {
        Self::stored(element.elem(), shape, Storage::Splat(element.reshaped(&[])?))
    }

    /// A tensor that is zero except for `values` at `indices`.
    #[doc(hidden)]
    pub fn sparse(shape: &[usize], values: Tensor, indices: Tensor) -> Result<Self, TensorError> {
        Self::stored(values.elem(), shape, Storage::Sparse(Sparse { values, indices }))
    }

    /// A tensor that `compute` makes from `inputs` whenever it is read or written, so that rewritten weights are
    /// never all in memory. A small one is computed at once. `compute` must not fail on account of the values.
    pub fn deferred(
        elem: ElemType,
        shape: &[usize],
        inputs: Vec<Tensor>,
        compute: impl Fn(Vec<Array>) -> Result<Array, TensorError> + Send + Sync + 'static,
    ) -> Result<Self, TensorError> {
        let depth = inputs.iter().fold(1u32, |depth, input| depth.saturating_add(input.pending_steps()));
        let small = inputs.iter().all(|input| input.byte_len() <= EAGER_BYTES);
        let tensor = Self::stored(elem, shape, Storage::Deferred { inputs, compute: Arc::new(compute), depth })?;
        let now = depth > DEFERRED_DEPTH || elem == ElemType::String || (small && tensor.byte_len() <= EAGER_BYTES);
        Ok(if now { tensor.load()?.into() } else { tensor })
    }

    fn pending_steps(&self) -> u32 {
        if let Storage::Deferred { depth, .. } = self.0.storage { depth } else { 0 }
    }

    /// The element type.
    pub fn elem(&self) -> ElemType {
        self.0.elem
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        element_count(self.shape()).unwrap_or(0)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes that the elements take in a file when stored densely.
    pub fn byte_len(&self) -> u64 {
        match self.as_array().and_then(Array::as_texts) {
            Some(texts) => texts.iter().map(|text| text.as_bytes().len() as u64 + 2).sum(),
            None => self.elem().packed_bytes(self.len()),
        }
    }

    /// The elements, if they are in memory already.
    #[doc(hidden)]
    pub fn as_array(&self) -> Option<&Array> {
        if let Storage::Memory(array) = &self.0.storage { Some(array) } else { None }
    }

    /// The stored parts, if the tensor is sparse.
    #[doc(hidden)]
    pub fn as_sparse(&self) -> Option<&Sparse> {
        if let Storage::Sparse(sparse) = &self.0.storage { Some(sparse) } else { None }
    }

    /// Whether a pass may look at the elements, which it may not of a large sparse tensor.
    #[doc(hidden)]
    pub fn may_be_read(&self) -> bool {
        self.as_sparse().is_none() || self.len() <= limits::SPARSE_ELEMENTS
    }

    /// The file and the offset in it, if the tensor is a range of a file.
    #[doc(hidden)]
    pub fn file_range(&self) -> Option<(&Arc<WeightFile>, u64)> {
        if let Storage::File { file, offset } = &self.0.storage { Some((file, *offset)) } else { None }
    }

    /// Whether the elements are still to be computed.
    #[doc(hidden)]
    pub fn is_deferred(&self) -> bool {
        self.pending_steps() > 0
    }

    /// Reads or computes the elements. Nothing is cached.
    pub fn load(&self) -> Result<Array, TensorError> {
        crate::interrupt::checkpoint();
        match &self.0.storage {
            Storage::Memory(array) => Ok(array.clone()),
            Storage::File { file, offset } => {
                Array::filled(self.elem(), self.shape(), |raw| file.read_at(*offset, raw))
            }
            Storage::Splat(element) => element.broadcast_to(self.shape()),
            Storage::Sparse(sparse) => self.densified(sparse),
            Storage::Deferred { inputs, compute, .. } => {
                let array = compute(inputs.iter().map(Self::load).collect::<Result<_, _>>()?)?;
                if array.elem() != self.elem() {
                    return Err(TensorError::Invalid(format!("computed {}, not {}", array.elem(), self.elem())));
                }
                array.reshaped(self.shape())
            }
        }
    }

    fn densified(&self, sparse: &Sparse) -> Result<Array, TensorError> {
        if !limits::is_at_hand(self.len()) {
            return Err(TensorError::Invalid(format!("the sparse tensor {self:?} does not fit into memory")));
        }
        let strides = if sparse.indices.rank() == 2 && self.rank() > 0 { strides_of(self.shape()) } else { vec![1] };
        let flat = |at: &[u64]| {
            at.iter()
                .zip(&strides)
                .fold(0usize, |sum, (&i, &stride)| sum.saturating_add(stride.saturating_mul(i as usize)))
        };
        let positions: Vec<usize> = sparse.indices.load()?.values()?.chunks(strides.len()).map(flat).collect();
        Array::zeros(self.elem(), self.shape()).scattered(&positions, &sparse.values.load()?)
    }

    /// The elements in a lane type, or `None` if they are no real numbers or cannot be read.
    pub fn to_vec<T: Lane>(&self) -> Option<Vec<T>> {
        match self.as_array() {
            Some(array) => Some(array.values().ok()?.into_owned()),
            None => Some(self.load().ok()?.values().ok()?.into_owned()),
        }
    }

    /// The one element that the tensor repeats, as a scalar. Large deferred tensors are not looked into.
    pub fn uniform(&self) -> Option<Array> {
        let repeats = |array: &Array| {
            let bytes = array.as_bytes();
            let width = array.elem().bits().div_ceil(8);
            (!bytes.is_empty() && bytes[width..] == bytes[..bytes.len() - width])
                .then(|| array.gathered(&[], &[0], 1).ok())?
        };
        match &self.0.storage {
            Storage::Memory(array) => repeats(array),
            Storage::Splat(element) => (!self.is_empty()).then(|| element.clone()),
            Storage::File { file, offset } => {
                let repeated = |start: usize, count: usize| {
                    let read = |raw: &mut [u8]| file.read_at(offset + self.elem().packed_bytes(start), raw);
                    repeats(&Array::filled(self.elem(), &[count.min(self.len() - start)], read).ok()?)
                };
                // Most weights show themselves in their first elements, but a table may start with a row of zeros.
                let mut chunks = (0..self.len()).step_by(CHUNK_ELEMENTS);
                repeated(0, 16)
                    .filter(|first| chunks.all(|start| repeated(start, CHUNK_ELEMENTS).as_ref() == Some(first)))
            }
            Storage::Sparse(_) | Storage::Deferred { .. } => None,
        }
    }

    /// The same elements in another shape, without reading them.
    pub fn reshaped(&self, shape: &[usize]) -> Result<Self, TensorError> {
        match &self.0.storage {
            _ if element_count(shape) != Some(self.len()) => {
                Err(TensorError::Invalid(format!("{:?} cannot be reshaped to {shape:?}", self.shape())))
            }
            Storage::Memory(array) => Ok(array.reshaped(shape)?.into()),
            Storage::Sparse(_) => {
                Self::deferred(self.elem(), shape, vec![self.clone()], |mut dense| Ok(dense.remove(0)))
            }
            storage => Self::stored(self.elem(), shape, storage.clone()),
        }
    }

    /// The tensor with its axes permuted, deferred if it is large.
    pub fn transposed(&self, perm: &[usize]) -> Result<Self, TensorError> {
        let shape = permuted(self.shape(), perm)?;
        let perm = perm.to_vec();
        Self::deferred(self.elem(), &shape, vec![self.clone()], move |arrays| arrays[0].transposed(&perm))
    }

    /// The tensor in another real type, deferred if it is large.
    pub fn cast(&self, elem: ElemType) -> Result<Self, TensorError> {
        Array::zeros(self.elem(), &[]).cast(elem)?;
        Self::deferred(elem, self.shape(), vec![self.clone()], move |arrays| arrays[0].cast(elem))
    }

    /// Writes the elements in `raw_data` layout.
    #[doc(hidden)]
    pub fn write_raw<W: Write>(&self, out: &mut W) -> Result<(), TensorError> {
        match &self.0.storage {
            Storage::File { file, offset } => file.copy_to(*offset, self.byte_len(), out),
            _ => out.write_all(&self.load()?.to_raw()).map_err(TensorError::Write),
        }
    }

    /// Part of the `raw_data`, if it is at hand without computing.
    fn raw_window(&self, start: u64, length: u64) -> Option<SmallVec<[u8; 256]>> {
        let length = length.min(self.elem().packed_bytes(self.len()) - start) as usize;
        match &self.0.storage {
            Storage::Memory(array) => Some(array.to_raw()[start as usize..][..length].into()),
            Storage::File { file, offset } => {
                let mut window = SmallVec::from_elem(0, length);
                file.read_at(offset + start, &mut window).ok().map(|()| window)
            }
            _ => None,
        }
    }

    /// A hash from a sample of the elements. Tensors that are [`Tensor::same_as`] each other have the same.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        let hasher = rustc_hash::FxBuildHasher;
        let middle = self.elem().packed_bytes(self.len()) / 2;
        hasher.hash_one((self.elem(), self.shape()))
            ^ match &self.0.storage {
                Storage::Splat(element) => hasher.hash_one(element.as_bytes()),
                Storage::Sparse(_) | Storage::Deferred { .. } => hasher.hash_one(Arc::as_ptr(&self.0)),
                _ if self.elem() == ElemType::String => hasher.hash_one(self.as_array().and_then(Array::as_texts)),
                _ => hasher.hash_one(self.raw_window(middle.saturating_sub(128), 256)),
            }
    }

    /// Whether both are known to have the same type, shape and bits. Deferred and sparse tensors equal only themselves.
    pub fn same_as(&self, other: &Self) -> bool {
        let alike = (self.elem(), self.shape()) == (other.elem(), other.shape());
        let same_window = |start| {
            self.raw_window(start, CHUNK_BYTES)
                .is_some_and(|window| other.raw_window(start, CHUNK_BYTES) == Some(window))
        };
        Arc::ptr_eq(&self.0, &other.0)
            || alike
                && match (&self.0.storage, &other.0.storage) {
                    (Storage::Memory(a), Storage::Memory(b)) | (Storage::Splat(a), Storage::Splat(b)) => a == b,
                    _ => {
                        self.elem() != ElemType::String
                            && (0..self.byte_len()).step_by(CHUNK_BYTES as usize).all(same_window)
                    }
                }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.elem(), self.shape())?;
        match (self.len() <= 8).then(|| self.to_vec::<f64>()).flatten() {
            Some(_) if self.elem().is_int() => write!(f, " {:?}", self.to_vec::<i64>().unwrap_or_default()),
            Some(values) => write!(f, " {values:?}"),
            None => Ok(()),
        }
    }
}
