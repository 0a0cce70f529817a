//! `DequantizePacked`: the block formats of GGUF files.

mod block;
mod codebooks;
mod formats;
mod lattice;

use surgec_ir::{Dim, ElemType};

use self::block::EncodedBlock;
use self::formats::{BlockFormat, FORMATS};
use super::lanes::output;
use crate::operator::{Call, Eval, Infer, OpError, OpResult, Operator, Outputs, Traits};
use crate::ops::costs::per_output;
use crate::require;

pub(super) fn rows() -> Vec<Operator> {
    vec![Operator::new("DequantizePacked", shape).since(29).traits(Traits::QUANTIZATION).cost(per_output).eval(decode)]
}

fn format(cx: &Call) -> OpResult<&'static BlockFormat> {
    let name = cx.text("format").unwrap_or_default();
    let format = FORMATS.iter().find(|format| name.strip_prefix("gguf:") == Some(format.name));
    format.ok_or_else(|| OpError::Invalid(format!("{name:?} is no packed format")))
}

fn shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, cx.elem_attr("output_dtype")?.unwrap_or(ElemType::F32));
    let format = format(cx)?;
    let sizes = cx.ints("shape").unwrap_or_default();
    let whole_blocks = sizes.last().is_some_and(|last| last % format.elements as i64 == 0);
    require!(whole_blocks, "the last axis of {sizes:?} must hold whole blocks of {}", format.elements);
    cx.set_shape(0, sizes.iter().map(|&size| Dim::from(size)).collect::<Vec<_>>());
    require!(cx.elem(0)? == ElemType::U8, "its input must be uint8");
    let [given] = cx.shape_of_rank(0)?;
    let needed = cx.output_elements(0)?.floor_div(format.elements) * format.bytes;
    cx.unify(given, needed).map(drop)
}

fn decode(cx: &mut Eval) -> Outputs {
    let format = format(cx)?;
    let bytes = cx.array(0)?.as_bytes();
    let count = cx.output_elements(0)?.as_size();
    require!(count == Some(bytes.len() / format.bytes * format.elements), "its input does not fill its shape");
    let blocks = bytes.chunks_exact(format.bytes).map(EncodedBlock);
    output(cx, blocks.flat_map(|block| (0..format.elements).map(move |at| (format.element)(block, at))).collect())
}
