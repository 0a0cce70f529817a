//! Tensors: in raw data, typed fields or other files, dense or sparse.

use bytes::Bytes;
use prost::encoding::decode_varint;
use surgec_ir::{Array, ElemType, Notes, Tensor, Text, element_count};

use super::notes::{notes, text};
use super::types::{check_rank, elem};
use crate::error::{Fault, Result, refuse};
use crate::external::ExternalData;
use crate::field::RawField;
use crate::proto::{EXTERNAL, SparseTensorProto, TensorProto};
use crate::source::Source;

/// A tensor up to this size is copied to memory. Shapes, axes and scalars are, and passes read those again and again.
const IN_MEMORY_BYTES: u64 = 1 << 10;
/// The fields of numbers. They are not left to prost, which would widen each element and load every weight.
const TYPED_FIELDS: [u32; 5] = [
    TensorProto::FLOAT_DATA,
    TensorProto::DOUBLE_DATA,
    TensorProto::INT32_DATA,
    TensorProto::INT64_DATA,
    TensorProto::UINT64_DATA,
];

/// A `TensorProto` or `SparseTensorProto`, read.
pub(super) struct NamedTensor {
    pub(super) name: Text,
    pub(super) tensor: Tensor,
    pub(super) notes: Option<Notes>,
}

pub(super) struct TensorDecoder<'a> {
    source: &'a Source,
    pub(super) external: ExternalData,
}

/// Reads a source that is one `TensorProto`.
pub(crate) fn lone_tensor(source: &Source) -> Result<(Text, Tensor)> {
    TensorDecoder::new(source).dense(std::slice::from_ref(source.bytes())).map(|read| (read.name, read.tensor))
}

impl<'a> TensorDecoder<'a> {
    pub(super) fn new(source: &'a Source) -> Self {
        Self { source, external: ExternalData::new(source.path()) }
    }

    pub(super) fn dense(&mut self, encoded: &[Bytes]) -> Result<NamedTensor> {
        let (proto, raw) = self.source.decode::<TensorProto>(encoded, &TYPED_FIELDS)?;
        let (typed, unmodelled): (Vec<_>, Vec<_>) =
            raw.into_iter().partition(|field| TYPED_FIELDS.contains(&field.number));
        let name = text(&proto.name);
        let tensor = self.elements(&proto, &typed).map_err(|fault| in_tensor(fault, &name))?;
        Ok(NamedTensor { name, tensor, notes: notes(&proto.doc_string, &proto.metadata_props, &unmodelled) })
    }

    pub(super) fn sparse(&mut self, encoded: &[Bytes]) -> Result<NamedTensor> {
        let (proto, _) = self.source.decode::<SparseTensorProto>(encoded, &[])?;
        let values = self.dense(&proto.values)?;
        let indices = match &proto.indices[..] {
            [] => Tensor::vector::<i64>(&[]),
            encoded => self.dense(encoded)?.tensor,
        };
        let sparse = || -> Result<Tensor> {
            let shape = shape(&proto.dims)?;
            check_indices(&shape, &values.tensor, &indices)?;
            Ok(Tensor::sparse(&shape, values.tensor.clone(), indices.clone())?)
        };
        Ok(NamedTensor { tensor: sparse().map_err(|fault| in_tensor(fault, &values.name))?, ..values })
    }

    fn elements(&mut self, proto: &TensorProto, typed: &[RawField]) -> Result<Tensor> {
        let Some(elem) = elem(proto.data_type)? else { refuse!("it has no element type") };
        let shape = shape(&proto.dims)?;
        let Some(count) = element_count(&shape) else { refuse!("{elem}{shape:?} has too many elements") };
        if proto.segment.is_some() {
            refuse!("it is stored in segments, which no runtime reads");
        }
        if proto.data_location == Some(EXTERNAL) {
            let (file, range) = self.external.locate(&proto.external_data, elem.packed_bytes(count))?;
            let tensor = Tensor::in_file(elem, &shape, file, range)?;
            return Ok(if tensor.byte_len() <= IN_MEMORY_BYTES { tensor.load()?.into() } else { tensor });
        }
        if !proto.raw_data.is_empty() {
            return self.raw(elem, &shape, &proto.raw_data);
        }
        if elem == ElemType::String {
            if proto.string_data.len() != count {
                refuse!("{elem}{shape:?} needs {count} values, but has {}", proto.string_data.len());
            }
            return Ok(Array::of_texts(&shape, proto.string_data.iter().map(text).collect()).into());
        }
        self.typed(elem, &shape, count, typed)
    }

    fn raw(&self, elem: ElemType, shape: &[usize], raw: &[u8]) -> Result<Tensor> {
        Ok(match self.source.file_range(raw).filter(|_| raw.len() as u64 > IN_MEMORY_BYTES) {
            Some((file, range)) => Tensor::in_file(elem, shape, file, range)?,
            None => Array::from_raw(elem, shape, raw)?.into(),
        })
    }

    /// Packed or not, the values of a repeated field are the same bytes once they are put end to end.
    fn typed(&self, elem: ElemType, shape: &[usize], count: usize, fields: &[RawField]) -> Result<Tensor> {
        let (number, width) = match elem {
            ElemType::F32 | ElemType::Complex64 => (TensorProto::FLOAT_DATA, 4),
            ElemType::F64 | ElemType::Complex128 => (TensorProto::DOUBLE_DATA, 8),
            ElemType::I64 => (TensorProto::INT64_DATA, 8),
            ElemType::U32 | ElemType::U64 => (TensorProto::UINT64_DATA, elem.bits() / 8),
            _ => (TensorProto::INT32_DATA, elem.bits().div_ceil(8)),
        };
        let runs: Vec<Bytes> = fields.iter().filter(|field| field.number == number).map(RawField::value).collect();
        let raw: Bytes = match (number, &runs[..]) {
            (TensorProto::FLOAT_DATA | TensorProto::DOUBLE_DATA, [run]) => run.clone(),
            (TensorProto::FLOAT_DATA | TensorProto::DOUBLE_DATA, _) => runs.concat().into(),
            _ => self.varints(&runs, elem, width)?.into(),
        };
        // Of the types narrower than a byte, only those of 6 bits have a value for each element.
        let needed = if elem.bits() == 6 { count as u64 } else { elem.packed_bytes(count) };
        if raw.len() as u64 != needed {
            refuse!("{elem}{shape:?} needs {} values, but has {}", needed / width as u64, raw.len() / width);
        }
        if elem.bits() == 6 {
            let group = |codes: &[u8]| codes.iter().rfold(0u32, |bits, &code| bits << 6 | u32::from(code & 63));
            let packed = raw.chunks(4).flat_map(|codes| group(codes).to_le_bytes().into_iter().take(3));
            return self.raw(elem, shape, &packed.take(elem.packed_bytes(count) as usize).collect::<Vec<_>>());
        }
        self.raw(elem, shape, &raw)
    }

    fn varints(&self, runs: &[Bytes], elem: ElemType, width: usize) -> Result<Vec<u8>> {
        let mut raw = Vec::new();
        for mut rest in runs.iter().map(|run| &run[..]) {
            while !rest.is_empty() {
                self.source.visit(rest);
                let value = decode_varint(&mut rest)?;
                let value = if elem == ElemType::Bool { u64::from(value != 0) } else { value };
                raw.extend_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        Ok(raw)
    }
}

fn in_tensor(fault: Fault, name: &Text) -> Fault {
    if name.is_empty() { fault.within("its tensor") } else { fault.within(format_args!("the tensor `{name}`")) }
}

fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    check_rank(dims.len())?;
    let sizes: Option<_> = dims.iter().map(|&size| usize::try_from(size).ok()).collect();
    sizes.ok_or_else(|| Fault::new(format!("its shape {dims:?} has a negative size")))
}

fn check_indices(shape: &[usize], values: &Tensor, indices: &Tensor) -> Result<()> {
    let bounds = match (values.shape(), indices.shape()) {
        ([count], [positions]) if count == positions => vec![element_count(shape).unwrap_or(0)],
        ([count], [positions, rank]) if count == positions && *rank == shape.len() => shape.to_vec(),
        _ => refuse!("{:?} sparse values do not go with {:?} indices", values.shape(), indices.shape()),
    };
    let array = indices.load()?;
    let inside = |(&index, &bound): (&i64, &usize)| usize::try_from(index).is_ok_and(|index| index < bound);
    if !indices.elem().is_int() || !array.values::<i64>()?.iter().zip(bounds.iter().cycle()).all(inside) {
        refuse!("a sparse index is no position in the shape {shape:?}");
    }
    Ok(())
}
