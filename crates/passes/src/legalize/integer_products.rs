//! Convolutions and matrix products on integers.

use surgec_analysis::{Expansion, NodeRef, OpResult, Term, ValueRef};
use surgec_ir::{Dim, ElemType};

use super::repair::{Case, Repair, Stage, expanded, planned};
use crate::framework::Patch;

pub(super) const RUNS_IN_FLOAT: &str =
    "the product runs in floating point, without INT8 speed; its weights stay integers in the file";
pub(super) const MAY_TIP: &str = "a result that lies between two quantization steps may round to the other one";

/// FP32 holds every integer up to this.
const EXACT_UP_TO: i64 = 1 << 24;
/// The most terms of an integer product that are held in memory at once, for each row.
const MOST_TERMS: i64 = 1 << 20;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "integer-product-in-float",
            "MatMulInteger(a, b) = MatMul(a - zero, b - zero) in FP32; likewise ConvInteger",
            "ConvInteger MatMulInteger",
            in_float,
        )
        .rounding()
        .costing(RUNS_IN_FLOAT),
        Repair::expanding(
            "quantized-product",
            "QLinearConv is DequantizeLinear, Conv and QuantizeLinear; likewise QLinearMatMul",
            "QLinearConv QLinearMatMul",
            quantized,
        )
        .lossy()
        .costing(MAY_TIP),
        Repair::expanding("integer-matmul", "a MatMul of integers is Mul and ReduceSum", "MatMul", by_sums)
            .for_types(Stage::Operators),
    ]
}

fn float_product<'a>(e: &'a Expansion) -> OpResult<Term<'a>> {
    let (a, b) = (e.term(0)?, e.term(1)?);
    if e.kind() == "ConvInteger" {
        let operands = [Some(a.centred(e.optional(2), 1, 0)?), Some(b.centred(e.optional(3), 0, 0)?)];
        return Ok(e.node("Conv", &operands, e.attributes_but(&[])));
    }
    Ok(a.centred(e.optional(2), -2, 0)?.binary("MatMul", b.centred(e.optional(3), -1, 0)?))
}

/// Whether no sum can pass what FP32 holds exactly.
fn is_exact(node: NodeRef) -> Option<bool> {
    let terms: Dim = match node.kind() {
        "ConvInteger" => node.input(1)?.shape()?.iter().skip(1).copied().product(),
        _ => *node.input(0)?.shape()?.last()?,
    };
    let reach = |index: usize| {
        let is_centred = node.input(index + 2).is_none_or(|zero| zero.uniform() == Some(0.0));
        if is_centred && node.input(index).and_then(ValueRef::elem) == Some(ElemType::I8) { 128 } else { 255 }
    };
    Some((terms * reach(0) * reach(1)).at_most(EXACT_UP_TO))
}

fn becomes_float(value: ValueRef) -> bool {
    let is_cast = |user: NodeRef| {
        user.kind() == "Cast" && user.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_float)
    };
    !value.is_output()
        && value.users().all(|user| is_cast(user) || (user.kind() == "Add" && user.follower().is_some_and(is_cast)))
}

fn in_float(Case { node, .. }: Case) -> Option<Patch> {
    let cast = node.follower().filter(|user| user.kind() == "Cast").and_then(|cast| cast.output(0));
    if let Some(floats) = cast.filter(|floats| floats.elem() == Some(ElemType::F32)) {
        let (mut patch, results) = planned(node, |e| e.give(0, float_product(e)?))?;
        patch.replace(floats, results.first()?.1);
        return Some(patch);
    }
    node.require(is_exact(node) == Some(true) || becomes_float(node.output(0)?), "its sums may be too large for FP32")?;
    expanded(node, |e| e.give(0, float_product(e)?.cast(ElemType::I32)))
}

fn quantized(e: &Expansion) -> OpResult {
    if e.kind() == "QLinearMatMul" {
        return e.give_quantized(e.dequantized(0, -2)?.binary("MatMul", e.dequantized(3, -1)?), 6);
    }
    let step = e.term(1)? * e.term(4)?;
    let bias = e.optional(8).map(|bias| bias.cast(ElemType::F32) * step);
    e.give_quantized(
        e.node("Conv", &[Some(e.dequantized(0, 1)?), Some(e.dequantized(3, 0)?), bias], e.attributes_but(&[])),
        6,
    )
}

fn by_sums(e: &Expansion) -> OpResult {
    let (a, b) = (e.term(0)?, e.term(1)?);
    e.only_if(a.elem().is_int() && a.rank()? >= 2 && b.rank()? >= 2, "it is on floats or vectors")?;
    e.only_if((b.dim(-1)? * b.dim(-2)?).at_most(MOST_TERMS), "its terms would take too much memory")?;
    e.give(0, (a.unsqueeze(&[-1]) * b.unsqueeze(&[-3])).reduce("ReduceSum", &[-2], false))
}
