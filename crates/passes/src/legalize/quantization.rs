//! QuantizeLinear and DequantizeLinear, for targets that have them only with signed types and no zero point.

use surgec_analysis::{Expansion, NodeRef, OpError, OpResult, Term, ValueRef};
use surgec_ir::{Array, ElemType, Tensor};

use super::repair::{Case, Repair, Stage, planned};
use crate::framework::{Operand, Patch};
use crate::matching::only_copies;

const EMULATED: &str = "the quantization is computed in floating point, with the same results but without INT8 speed";

pub(super) fn repairs() -> Vec<Repair> {
    const DEQUANTIZE: &str = "DequantizeLinear";
    vec![
        Repair::expanding(
            "dequantized-bias",
            "DequantizeLinear of an int32 constant is a float constant",
            DEQUANTIZE,
            bias,
        )
        .for_types(Stage::Operators),
        Repair::patching(
            "signed-weights",
            "DequantizeLinear(w, s, 128) = DequantizeLinear(w - 128, s)",
            DEQUANTIZE,
            |case| signed_weights(case, true),
        )
        .for_types(Stage::Operators),
        Repair::patching(
            "asymmetric-weights",
            "DequantizeLinear(w, s, z) = DequantizeLinear(w, s) - z * s",
            DEQUANTIZE,
            |case| signed_weights(case, false),
        )
        .for_types(Stage::Operators)
        .rounding()
        .costing("the weights stay integers in the file, but are no longer multiplied with INT8 speed"),
        Repair::patching(
            "quantize-after-moving",
            "Transpose(QuantizeLinear(x)) = QuantizeLinear(Transpose(x)), and so on",
            "",
            quantize_later,
        )
        .for_types(Stage::Pairs),
        Repair::patching(
            "dequantize-before-moving",
            "DequantizeLinear(Gather(w, i)) = Gather(DequantizeLinear(w), i), and so on",
            "",
            dequantize_earlier,
        )
        .for_types(Stage::Pairs),
        Repair::patching(
            "signed-pair",
            "a uint8 pair with zero point 128 is an int8 pair with zero point 0",
            DEQUANTIZE,
            signed_pair,
        )
        .for_types(Stage::Pairs),
        Repair::patching(
            "emulated-pair",
            "any other pair is Clip(Round(x / s), low - z, high - z) * s",
            DEQUANTIZE,
            emulated_pair,
        )
        .for_types(Stage::Pairs)
        .costing(EMULATED),
        Repair::expanding(
            "emulated-dynamic-quantization",
            "DynamicQuantizeLinear is reductions, a Round and a Clip",
            "DynamicQuantizeLinear",
            dynamic,
        )
        .costing(EMULATED),
        Repair::expanding(
            "emulated-quantization",
            "QuantizeLinear(x, s, z) = Clip(Round(x / s) + z)",
            "QuantizeLinear",
            quantize,
        )
        .for_types(Stage::Types)
        .costing(EMULATED),
        Repair::expanding("emulated-dequantization", "DequantizeLinear(q, s, z) = (q - z) * s", DEQUANTIZE, dequantize)
            .for_types(Stage::Types),
    ]
}

/// The node's axis and block size.
fn layout(e: &Expansion) -> (i64, i64) {
    (e.int("axis").unwrap_or(1), e.int("block_size").unwrap_or(0))
}

/// A scale or zero point as FP32, in a shape that broadcasts to the data.
fn spread<'a>(e: &'a Expansion, parameter: Term<'a>) -> OpResult<Term<'a>> {
    let (axis, block) = layout(e);
    parameter.cast(ElemType::F32).spread_over(e.term(0)?, axis, block)
}

fn result_type(e: &Expansion) -> OpResult<ElemType> {
    e.output(0)?.elem().ok_or(OpError::Unknown)
}

fn bias(e: &Expansion) -> OpResult {
    e.only_if(e.elem(0)? == ElemType::I32 && e.constant(0).is_ok(), "it is no bias")?;
    dequantize(e)
}

fn dequantize(e: &Expansion) -> OpResult {
    let (q, (axis, block)) = (e.term(0)?, layout(e));
    e.only_if(q.elem().is_int(), "it is on floats")?;
    // Weights become floats through a DequantizeLinear by 1, which is not to be written out as itself.
    let q = if e.term(1)?.is_all(1.0) { q.cast(ElemType::F32) } else { q };
    e.give(0, (q.centred(e.optional(2), axis, block)? * spread(e, e.term(1)?)?).cast(result_type(e)?))
}

/// The input of a QuantizeLinear in whole steps, and the range of its result's type.
fn steps<'a>(e: &'a Expansion) -> OpResult<(Term<'a>, [f64; 2])> {
    let elem = result_type(e)?;
    let (low, high) = elem.int_range().filter(|_| elem.bits() <= 16).ok_or(OpError::Unknown)?;
    e.only_if(e.elem_attr("precision")?.is_none_or(|own| own == ElemType::F32), "it divides in another precision")?;
    Ok(((e.term(0)?.cast(ElemType::F32) / spread(e, e.term(1)?)?).unary("Round"), [low as f64, high as f64]))
}

fn quantize(e: &Expansion) -> OpResult {
    let (steps, [low, high]) = steps(e)?;
    let zero = e.optional(2).filter(|zero| !zero.is_all(0.0)).map(|zero| spread(e, zero)).transpose()?;
    e.give(0, steps.plus(zero).clip(low, high).cast(result_type(e)?))
}

/// What a QuantizeLinear gives once it is dequantized with the same scale and zero point.
fn round_trip(e: &Expansion) -> OpResult {
    let (steps, [low, high]) = steps(e)?;
    let zero = e.floats_from("", 2)?.and_then(|zero| zero.first().copied()).unwrap_or(0.0);
    e.give(0, steps.clip(low - zero, high - zero) * spread(e, e.term(1)?)?)
}

fn emulated_pair(Case { node, .. }: Case) -> Option<Patch> {
    let quantize = node.input(0)?.made_by("QuantizeLinear").filter(|own| is_per_tensor(own) && is_per_tensor(&node))?;
    let parameters = |node: NodeRef| [1, 2].map(|index| node.input(index).map_or(Some(0.0), ValueRef::uniform));
    node.require(parameters(quantize) == parameters(node), "the pair has two scales or zero points")?;
    node.require(node.output(0)?.elem() == Some(ElemType::F32), "its result is not FP32")?;
    let (mut patch, results) = planned(quantize, round_trip)?;
    patch.replace(node.output(0)?, results.first()?.1);
    Some(patch)
}

fn dynamic(e: &Expansion) -> OpResult {
    let [values, scale, zero] = e.term(0)?.dynamically_quantized();
    e.give(1, scale)?;
    e.give(2, zero.cast(ElemType::U8))?;
    e.give(0, values.cast(ElemType::U8))
}

/// The signed type of the same width, and what is taken from each value to get there.
fn signed(elem: ElemType) -> Option<(ElemType, f32)> {
    match elem {
        ElemType::U8 => Some((ElemType::I8, 128.0)),
        ElemType::U4 => Some((ElemType::I4, 8.0)),
        ElemType::I8 | ElemType::I4 => Some((elem, 0.0)),
        _ => None,
    }
}

/// What is taken from weights once they are signed and have no zero point.
fn weight_offset(e: &Expansion) -> OpResult {
    let (_, shift) = signed(e.elem(0)?).ok_or(OpError::Unknown)?;
    let (scale, (axis, block)) = (e.term(1)?.cast(ElemType::F32), layout(e));
    let zero = e.optional(2).map_or(scale.number(0.0), |zero| zero.cast(ElemType::F32));
    e.give(0, ((zero - f64::from(shift)) * scale).cast(result_type(e)?).spread_over(e.term(0)?, axis, block)?)
}

fn signed_weights(Case { node, converted, .. }: Case, symmetric: bool) -> Option<Patch> {
    let (weights, stored) = (node.input(0)?, node.input(0)?.stored()?);
    let (elem, shift) = signed(stored.elem())?;
    let zero = node.input(2).map_or(Some(0.0), ValueRef::uniform);
    node.require(
        (zero == Some(shift.into())) == symmetric && (shift > 0.0 || !symmetric),
        "its zero point calls for another repair",
    )?;
    let (mut patch, offset) = if symmetric { (Patch::new(node), Vec::new()) } else { planned(node, weight_offset)? };
    let mut operand = weights.into();
    if shift > 0.0 {
        let shifted = Tensor::deferred(elem, stored.shape(), vec![stored.clone()], move |arrays| {
            Array::from_values(
                elem,
                arrays[0].shape(),
                arrays[0].values::<f32>()?.iter().map(|value| value - shift).collect(),
            )
        });
        operand =
            patch.weight(weights, converted.borrow_mut().entry((weights.id(), elem)).or_insert(shifted.ok()?).clone());
    }
    let floats = patch.copy(node).input(0, operand).input(2, Operand::ABSENT).one();
    let result = offset.iter().fold(floats, |floats, &(_, offset)| patch.op("Sub", [floats, offset]));
    patch.finish(result)
}

/// Whether a QuantizeLinear or DequantizeLinear has one constant, positive scale, and so keeps the order of values.
fn is_per_tensor(node: &NodeRef) -> bool {
    let is_single = |value: ValueRef| value.stored().is_some_and(|tensor| tensor.len() == 1 && tensor.rank() <= 1);
    node.inputs().skip(1).all(is_single)
        && node.input(1).and_then(ValueRef::uniform).is_some_and(|scale| scale > 0.0)
        && !node.flag("block_size")
}

fn only_moves(node: NodeRef) -> bool {
    (only_copies(node) || node.kind() == "MaxPool") && node.node().outputs().len() == 1
}

fn quantize_later(Case { node, .. }: Case) -> Option<Patch> {
    let quantize =
        node.input(0)?.made_by("QuantizeLinear").filter(|quantize| only_moves(node) && is_per_tensor(quantize))?;
    let mut patch = Patch::new(node);
    let moved = patch.copy(node).input(0, quantize.input(0)?).one();
    let result = patch.copy(quantize).input(0, moved).without("axis").one();
    patch.finish(result)
}

fn dequantize_earlier(Case { node, .. }: Case) -> Option<Patch> {
    let dequantize =
        node.follower().filter(|user| only_moves(node) && user.kind() == "DequantizeLinear" && is_per_tensor(user))?;
    let mut patch = Patch::new(node);
    let floats = patch.copy(dequantize).input(0, node.input(0)?).without("axis").one();
    let result = patch.copy(node).input(0, floats).one();
    patch.replace(dequantize.output(0)?, result);
    Some(patch)
}

fn signed_pair(Case { node, .. }: Case) -> Option<Patch> {
    let quantize = node.input(0)?.made_by("QuantizeLinear")?;
    let zero = |node: NodeRef| {
        let zero = node.input(2).filter(|zero| zero.elem() == Some(ElemType::U8) && zero.uniform() == Some(128.0))?;
        Some(Array::zeros(ElemType::I8, zero.constant()?.shape()))
    };
    let mut patch = Patch::new(node);
    let integers = patch.copy(quantize).input(2, zero(quantize)?).without("output_dtype").one();
    let floats = patch.copy(node).input(0, integers).input(2, zero(node)?).one();
    patch.finish(floats)
}
