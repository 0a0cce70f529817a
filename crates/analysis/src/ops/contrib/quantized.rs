//! Operators on quantized tensors.

use surgec_ir::{Array, ElemType, Tensor};
use surgec_kernels::PackedColumns;

use super::shapes::{as_expanded, like_input};
use crate::operator::{
    Call, Cost, Eval, Expansion, FloatForms, Infer, OpError, OpResult, Operator, Outputs, Term, Traits, normal_axis,
};

pub(super) fn rows() -> Vec<Operator> {
    let unary = |kind| Operator::new(kind, like_input).inputs(2..=5);
    let any = |kind| Operator::new(kind, as_expanded).inputs(2..=9);
    vec![
        Operator::new("com.microsoft::MatMulNBits", nbits_shape)
            .inputs(3..=6)
            .traits(Traits::PRODUCT)
            .floats(FloatForms::ONLY_F16)
            .expansion(nbits)
            .eval(run_nbits),
        Operator::new("com.microsoft::GatherBlockQuantized", blocks_shape)
            .inputs(3..=4)
            .traits(Traits::FALLIBLE | Traits::QUANTIZATION)
            .floats(FloatForms::ONLY_F16)
            .expansion(gather_blocks)
            .cost(|call| Ok(Cost::flops(call.output_elements(0)? * 2))),
        any("com.microsoft::DynamicQuantizeMatMul").expansion(dynamic_matmul),
        Operator::new("com.microsoft::MatMulIntegerToFloat", |cx| typed_as(cx, 2)).inputs(4..=7).expansion(to_float),
        Operator::new("com.microsoft::QGemm", gemm_shape).inputs(6..=9).expansion(gemm),
        any("com.microsoft::QLinearAdd")
            .expansion(|e| e.give_quantized(e.dequantized(0, 1)? + e.dequantized(3, 1)?, 6)),
        any("com.microsoft::QLinearMul")
            .expansion(|e| e.give_quantized(e.dequantized(0, 1)? * e.dequantized(3, 1)?, 6)),
        unary("com.microsoft::QLinearSigmoid").expansion(|e| between(e, "Sigmoid")),
        unary("com.microsoft::QLinearLeakyRelu").expansion(|e| between(e, "LeakyRelu")),
        any("com.microsoft::QLinearAveragePool").expansion(|e| between(e, "AveragePool")),
        any("com.microsoft::QLinearGlobalAveragePool").expansion(|e| between(e, "GlobalAveragePool")),
        Operator::new("com.microsoft::QLinearConcat", |cx| typed_as(cx, 1)).inputs(5..=usize::MAX).expansion(concat),
    ]
}

fn typed_as(cx: &mut Infer, input: usize) -> OpResult {
    cx.set_elem(0, cx.elem(input).ok());
    Ok(())
}

/// A standard operator between a DequantizeLinear and a QuantizeLinear.
fn between(e: &Expansion, kind: &'static str) -> OpResult {
    let (x, attributes) = (e.dequantized(0, 1)?, e.attributes_but(&["channels_last"]));
    let channels = if e.flag("channels_last") { Some(x.rank()?.saturating_sub(1)) } else { None };
    let x = channels.map_or(Ok(x), |axis| x.move_axis(axis, 1))?;
    let counts_overhang = e.flag("ceil_mode") && e.flag("count_include_pad") && may_overhang(e, x);
    e.only_if(!counts_overhang, "ONNX Runtime counts what its last window sees past the padding")?;
    e.only_if(!may_pad_negatively(e), "ONNX Runtime's AveragePool refuses `SAME` padding below 0")?;
    let result = e.node(kind, &[Some(x)], attributes);
    e.give_quantized(channels.map_or(Ok(result), |axis| result.move_axis(1, axis))?, 3)
}

/// Whether `ceil_mode` may give a pool a further window, which reaches past the padding.
fn may_overhang(e: &Expansion, x: Term) -> bool {
    let kernel = e.ints("kernel_shape").unwrap_or_default();
    kernel.iter().enumerate().any(|(at, &size)| {
        let (stride, pads) = (e.entry("strides", at, 1), [at, kernel.len() + at].map(|at| e.entry("pads", at, 0)));
        let room = x.dim(at as i64 + 2).ok().and_then(|length| (length + pads[0] + pads[1] - size).as_int());
        stride > 1 && room.is_none_or(|room| room % stride != 0)
    })
}

/// Whether `SAME` padding may come out below 0, since the window skips elements.
fn may_pad_negatively(e: &Expansion) -> bool {
    let mut kernel = e.ints("kernel_shape").unwrap_or_default().iter().enumerate();
    e.text("auto_pad").is_some_and(|mode| mode.starts_with("SAME"))
        && kernel.any(|(at, &size)| e.entry("strides", at, 1) > size)
}

fn concat(e: &Expansion) -> OpResult {
    let others = (5..e.input_count()).step_by(3).map(|input| e.dequantized(input, 1)).collect::<OpResult<Vec<_>>>()?;
    e.give_quantized(e.dequantized(2, 1)?.concat(&others, e.required_int("axis")?), 0)
}

fn gemm_shape(cx: &mut Infer) -> OpResult {
    cx.set_elem(0, if cx.has_input(8) { cx.elem(8).ok() } else { Some(ElemType::F32) });
    Ok(())
}

fn gemm(e: &Expansion) -> OpResult {
    let (a, b) = (e.dequantized(0, 1)?, e.dequantized(3, (!e.flag("transB")).into())?);
    let step = (e.term(1)? * e.term(4)?).scaled(e.float("alpha").unwrap_or(1.0).into());
    let bias = e.optional(6).map(|bias| bias.cast(ElemType::F32) * step);
    let sum = e.node("Gemm", &[Some(a), Some(b), bias], e.attributes_but(&[]));
    if e.has_input(7) { e.give_quantized(sum, 7) } else { e.give(0, sum) }
}

/// A vector's product lacks the axis of rows that the scales of a batch of matrices have.
fn require_rows(e: &Expansion) -> OpResult {
    let is_vector = e.rank(0).is_ok_and(|rank| rank == 1);
    e.only_if(!is_vector || e.rank(1)? <= 2, "it multiplies a vector by a batch of matrices")
}

fn dynamic_matmul(e: &Expansion) -> OpResult {
    require_rows(e)?;
    let [values, scale, zero] = e.term(0)?.dynamically_quantized();
    let product = (values - zero).binary("MatMul", e.term(1)?.centred(e.optional(3), -1, 0)?);
    e.give(0, (product * (scale * e.term(2)?)).plus(e.optional(4)))
}

fn to_float(e: &Expansion) -> OpResult {
    require_rows(e)?;
    let (a_scale, b_scale) = (e.term(2)?, e.term(3)?);
    e.only_if(a_scale.fact().small_count(1) == Some(1), "its first input has several scales")?;
    let [a, b] = [0, 1].map(|index| e.term(index)?.centred(e.optional(4 + index), -1, 0));
    let product = a?.binary("MatMul", b?) * (a_scale.cast(ElemType::F32) * b_scale.cast(ElemType::F32));
    e.give(0, product.cast(a_scale.elem()).plus(e.optional(6)))
}

fn nbits_shape(cx: &mut Infer) -> OpResult {
    let mut shape = cx.shape(0)?;
    *shape.last_mut().ok_or(OpError::Unknown)? = cx.int("N").filter(|&n| n > 0).ok_or(OpError::Unknown)?.into();
    cx.set_shape(0, shape);
    Ok(())
}

/// The `[length, columns]` matrix whose columns lie in `packed` one after the other, `bits` for each entry.
fn unpacked<'a>(e: &'a Expansion, packed: &Tensor, bits: usize, [length, columns]: [usize; 2]) -> OpResult<Term<'a>> {
    let stride = packed.len() / columns;
    let fits = packed.elem() == ElemType::U8 && stride * columns == packed.len() && length <= stride * (8 / bits);
    e.only_if(fits, "its weights or zero points are not packed as usual")?;
    let elem = if bits <= 4 && e.standard_opset() >= 21 { ElemType::U4 } else { ElemType::U8 };
    let tensor = Tensor::deferred(elem, &[length, columns], vec![packed.clone()], move |arrays| {
        let bytes = arrays[0].as_bytes();
        let entry = |bit: usize, column: usize| (bytes[column * stride + bit / 8] >> (bit % 8)) & (0xff >> (8 - bits));
        let entries = (0..length).flat_map(|row| (0..columns).map(move |column| f32::from(entry(row * bits, column))));
        Array::from_values(elem, &[length, columns], entries.collect())
    });
    Ok(e.tensor(tensor?))
}

fn nbits(e: &Expansion) -> OpResult {
    let size =
        |name| e.int(name).and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0).ok_or(OpError::Unknown);
    let (length, columns, block, bits) = (size("K")?, size("N")?, size("block_size")?, size("bits").unwrap_or(4));
    e.only_if(
        matches!(bits, 2 | 4 | 8) && !e.has_input(4) && !e.flag("weight_prepacked"),
        "its weights are in another layout",
    )?;
    let weights = unpacked(e, e.constant(1)?, bits, [length, columns])?;
    let blocks = length.div_ceil(block);
    let scale = match e.constant(2) {
        Ok(scale) => e.tensor(scale.reshaped(&[columns, blocks])?.transposed(&[1, 0])?),
        Err(_) => e.term(2)?.reshape(&[columns as i64, blocks as i64]).transpose(&[1, 0]),
    };
    let zero = match e.has_input(3) {
        true => unpacked(e, e.constant(3)?, bits, [blocks, columns])?,
        false => {
            let middle = Array::from_values(weights.elem(), &[], vec![1i64 << (bits - 1)])?;
            e.tensor(Tensor::splat(&middle, &[blocks, columns])?)
        }
    };
    e.give(0, e.term(0)?.binary("MatMul", weights.dequantized(scale, Some(zero), 0, block as i64)?).plus(e.optional(5)))
}

/// What the expansion computes, without ever holding the whole weight as floats.
fn run_nbits(cx: &mut Eval) -> Outputs {
    let size = |name| cx.int(name).and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0);
    let needed = |name| size(name).ok_or_else(|| OpError::Invalid(format!("`{name}` must be positive")));
    let (rows, columns, block) = (needed("K")?, needed("N")?, needed("block_size")?);
    let bits = size("bits").unwrap_or(4);
    let (left, codes, zeros) = (cx.array(0)?, cx.array(1)?, cx.optional(3)?);
    let scales = cx.array(2)?.values::<f32>()?;
    let blocks = rows.div_ceil(block);
    let holds = |packed: &Array, count: usize| {
        packed.elem() == ElemType::U8
            && packed.len().is_multiple_of(columns)
            && count <= packed.len() / columns * 8 / bits
    };
    let is_usual = matches!(bits, 2 | 4 | 8) && !cx.has_input(4) && !cx.flag("weight_prepacked");
    if !is_usual || !holds(codes, rows) || !zeros.is_none_or(|zeros| holds(zeros, blocks)) {
        return Err(OpError::Unsupported("its weights or zero points are not packed as usual".into()));
    }
    crate::require!(left.shape().last() == Some(&rows), "its input does not have rows of {rows} elements");
    crate::require!(blocks.checked_mul(columns) == Some(scales.len()), "it does not have a scale for each block");
    let zeros = zeros.map(Array::as_bytes);
    let weight = PackedColumns { codes: codes.as_bytes(), scales: &scales, zeros, bits, block, rows, columns };
    let mut sums = weight.multiply(&left.values()?);
    if let Some(bias) = cx.optional(5)? {
        crate::require!(bias.len() == columns, "its bias does not have {columns} elements");
        sums.iter_mut().zip(bias.values::<f32>()?.iter().cycle()).for_each(|(sum, bias)| *sum += bias);
    }
    Ok(vec![Array::from_values(left.elem(), &cx.output_sizes(0)?, sums)?.into()])
}

/// The bits of each entry, if the data of a GatherBlockQuantized packs them into bytes along its last axis.
fn packed_bits(call: &Call) -> OpResult<Option<usize>> {
    let bits = call.int("bits").unwrap_or(4);
    crate::require!(matches!(bits, 2 | 4 | 8), "`bits` must be 2, 4 or 8");
    Ok((call.elem(0)? == ElemType::U8).then_some(bits as usize))
}

fn blocks_shape(cx: &mut Infer) -> OpResult {
    typed_as(cx, 2)?;
    let mut shape = cx.shape(0)?;
    let axis = normal_axis(cx.int("gather_axis").unwrap_or(0), shape.len())?;
    if let (Some(bits), Some(last)) = (packed_bits(cx)?, shape.last_mut()) {
        *last = *last * (8 / bits);
    }
    shape.splice(axis..=axis, cx.shape(1)?);
    cx.set_shape(0, shape);
    Ok(())
}

/// The first `length` entries of each row of `packed`.
fn unpacked_rows<'a>(e: &'a Expansion, packed: &Tensor, bits: usize, length: usize) -> OpResult<Term<'a>> {
    let (&stride, rows) = packed.shape().split_last().ok_or(OpError::Unknown)?;
    let fits = packed.elem() == ElemType::U8 && stride > 0 && length <= stride * (8 / bits);
    e.only_if(fits, "its weights or zero points are not packed as usual")?;
    let elem = if bits <= 4 && e.standard_opset() >= 21 { ElemType::U4 } else { ElemType::U8 };
    let shape = [rows, &[length]].concat();
    let tensor = Tensor::deferred(elem, &shape.clone(), vec![packed.clone()], move |arrays| {
        let entry = move |row: &[u8], bit: usize| f32::from((row[bit / 8] >> (bit % 8)) & (0xff >> (8 - bits)));
        let entries =
            arrays[0].as_bytes().chunks(stride).flat_map(|row| (0..length).map(move |at| entry(row, at * bits)));
        Array::from_values(elem, &shape, entries.collect())
    });
    Ok(e.tensor(tensor?))
}

fn gather_blocks(e: &Expansion) -> OpResult {
    e.only_if(e.elem(0)?.is_int(), "its table has floats")?;
    let (scale, block) = (e.term(2)?, e.int("block_size").unwrap_or(128));
    let axis = normal_axis(e.int("quantize_axis").unwrap_or(1), e.rank(0)?)?;
    e.only_if(block > 0, "it has no blocks")?;
    let (table, zero) = match packed_bits(e)? {
        None => (e.term(0)?, e.optional(3)),
        Some(bits) => {
            e.only_if(axis + 1 == e.rank(0)?, "its bytes are not quantized along the last axis")?;
            let table = unpacked_rows(e, e.constant(0)?, bits, e.constant(0)?.shape()[axis] * (8 / bits))?;
            let blocks = scale.fact().sizes().ok_or(OpError::Unknown)?;
            let zero = match e.has_input(3) {
                true => unpacked_rows(e, e.constant(3)?, bits, *blocks.last().ok_or(OpError::Unknown)?)?,
                false => {
                    e.tensor(Tensor::splat(&Array::from_values(table.elem(), &[], vec![1i64 << (bits - 1)])?, &blocks)?)
                }
            };
            (table, Some(zero))
        }
    };
    e.give(0, table.dequantized(scale, zero, axis as i64, block)?.gather(e.term(1)?, e.int("gather_axis").unwrap_or(0)))
}
