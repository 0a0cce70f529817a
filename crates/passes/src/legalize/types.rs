//! Computing in a type that the target has, between Casts. `casts` then removes those that meet.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, ElemType, Tensor};

use super::casts::{cast, is_narrow, wrapped};
use super::ranges::only_chooses;
use super::repair::{Case, Repair, Stage};
use crate::framework::{Operand, Patch};
use crate::matching::{among, only_copies};

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching(
            "widened-integers",
            "an operator on narrow or unsigned integers runs on wider numbers",
            "",
            integers,
        )
        .for_types(Stage::Types),
        Repair::patching("widened-floats", "an operator that the target lacks in 16 bits runs in FP32", "", |case| {
            floats(case, &[ElemType::F16, ElemType::BF16])
        })
        .for_types(Stage::Types)
        .rounding(),
        Repair::patching("narrowed-doubles", "an operator on doubles runs in FP32", "", |case| {
            floats(case, &[ElemType::F64])
        })
        .for_types(Stage::Types)
        .lossy()
        .costing("doubles are computed with the 7 digits and the range of FP32"),
    ]
}

fn integers(case: Case) -> Option<Patch> {
    let (node, narrow) = (case.node, case.refused_types().find(|&elem| is_narrow(elem) || elem == ElemType::Bool)?);
    let computes = node.is(Traits::WRAPS);
    node.require(
        computes || only_chooses(node) || node.is(Traits::COMPARES),
        "it may give other results in a wider type",
    )?;
    node.require(narrow != ElemType::Bool || !among(node.kind(), "Compress Where"), "its condition must stay boolean")?;
    // An int64 has the bits of a uint64, but not its order.
    let keeps_bits = only_copies(node) || among(node.kind(), "Add Concat Equal Mul Shape Size Sub Where");
    node.require(narrow != ElemType::U64 || keeps_bits, "no type holds every uint64")?;
    let wide = match narrow.bits() {
        32.. => ElemType::I64,
        // Floats are what images end up as, and what every operator has.
        _ if !computes && (narrow.bits() <= 8 || among(node.kind(), "MaxPool Resize")) => ElemType::F32,
        _ => ElemType::I32,
    };
    carried(node, narrow, wide, computes)
}

fn floats(case: Case, types: &[ElemType]) -> Option<Patch> {
    let (node, own) = (case.node, case.refused_types().find(|elem| types.contains(elem))?);
    node.require(
        !node.is(Traits::TYPED | Traits::QUANTIZATION) && node.bodies().next().is_none(),
        "its type is part of what it does",
    )?;
    let reads_it = node.inputs().any(|input| input.elem() == Some(own)) || node.tensor("value").is_some();
    node.require(reads_it, "an attribute names its type")?;
    let overflows = |tensor: &Tensor| {
        tensor.to_vec::<f64>().is_none_or(|all| all.iter().any(|x| x.is_finite() && (*x as f32).is_infinite()))
    };
    let mut scalars = node
        .inputs()
        .filter_map(ValueRef::constant)
        .chain(node.tensor("value"))
        .filter(|tensor| tensor.elem() == own && tensor.rank() <= 1);
    node.require(!scalars.any(overflows), "a constant is too large for FP32")?;
    carried(node, own, ElemType::F32, false)
}

/// The node with `wide` in place of `own`, between Casts.
fn carried(node: NodeRef, own: ElemType, wide: ElemType, wraps: bool) -> Option<Patch> {
    node.require(
        node.inputs().chain(node.outputs()).all(|value| value.fact().container().is_none()),
        "it handles a sequence",
    )?;
    let mut patch = Patch::new(node);
    let mut widen = |input: ValueRef| match input.stored() {
        _ if input.elem() != Some(own) => input.into(),
        // Weights stay small in the file.
        Some(tensor) if own.is_int() && own.bits() == 8 && tensor.rank() >= 2 && node.opset() >= 10 => {
            let floats = patch.op("DequantizeLinear", (input, Array::scalar(1f32)));
            cast(&mut patch, floats, ElemType::F32, wide)
        }
        _ => cast(&mut patch, input.into(), own, wide),
    };
    let inputs: Vec<Option<Operand>> =
        (0..node.node().inputs().len()).map(|index| node.input(index).map(&mut widen)).collect();
    let mut copy =
        inputs.into_iter().enumerate().fold(patch.copy(node), |copy, (index, input)| copy.input(index, input));
    if let Some(filling) = node.tensor("value").filter(|filling| filling.elem() == own) {
        copy = copy.attr("value", filling.cast(wide).ok()?);
    }
    let mut results = copy.some(node.node().outputs().iter().map(Option::is_some).collect());
    for (_, result) in
        results.iter_mut().enumerate().filter(|(index, _)| node.output(*index).and_then(ValueRef::elem) == Some(own))
    {
        // The greatest of no elements is the least value of the type.
        let may_be_empty = || node.input(0).and_then(|x| x.fact().count()).is_none_or(|count| !count.at_least(1));
        if let Some((low, high)) =
            own.int_range().filter(|_| among(node.kind(), "ReduceMax ReduceMin") && may_be_empty())
        {
            let [low, high] = [low, high].map(|bound| Array::from_values(wide, &[], vec![bound as i64]).ok());
            *result = patch.op("Clip", (*result, low?, high?));
        }
        let exact = if wraps { wrapped(&mut patch, *result, wide, own)? } else { *result };
        *result = cast(&mut patch, exact, wide, own);
    }
    patch.finish_all(node, results)
}
