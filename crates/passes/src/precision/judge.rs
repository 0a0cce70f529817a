//! What must stay FP32, as far as operators and constants tell.

use surgec_analysis::{Magnitude, NodeRef, Traits, ValueRef, View};
use surgec_ir::{ElemType, SideTable, ValueId};

use super::constants::Constants;
use super::forms::{FloatType, numerics};
use super::reason::Reason;
use super::units::{Unit, Units};

/// For each unit, why it keeps its type.
pub(super) fn judge(view: View, units: &Units, max_reduction: u64) -> Vec<Option<Reason>> {
    let mut constants = Constants::new(units.conversion.to);
    if units.conversion.is_widening() {
        return units.list.iter().map(|unit| unit.obstacle).collect();
    }
    // Sums, powers and positions are at home in FP32.
    if units.conversion.to == FloatType::Float32 {
        return units
            .list
            .iter()
            .map(|unit| unit.obstacle.or(constants.objection(view.node(unit.node), unit)))
            .collect();
    }
    // Values that must not be rounded before the nodes that finish with them have run.
    let mut delicate: SideTable<ValueId, Option<Reason>> = SideTable::default();
    let judged = units.list.iter().map(|unit| {
        let node = view.node(unit.node);
        let own = constants.objection(node, unit).or_else(|| by_operator(node, max_reduction));
        let (inherited, passed_on) = inherit(node, unit, &delicate);
        let started = own.filter(|&reason| outlasts(node, unit, reason));
        let carried = [started, passed_on].into_iter().flatten().min().filter(|_| !is_bounded(node));
        unit.defines.iter().for_each(|&value| delicate[value] = carried);
        unit.obstacle.or(inherited.into_iter().chain(own).min())
    });
    let mut reasons: Vec<_> = judged.collect();
    keep_sources_of_positions(view, units, &mut reasons);
    reasons
}

fn is_bounded(node: NodeRef) -> bool {
    numerics(node).magnitude == Magnitude::Bounded
}

fn by_operator(node: NodeRef, max_reduction: u64) -> Option<Reason> {
    let kind = node.kind();
    let is_power = kind == "Pow" || (kind == "Mul" && node.input(0) == node.input(1));
    let is_summed = || node.outputs().flat_map(ValueRef::users).any(|user| user.is(Traits::REDUCTION));
    let is_wide_integer = |input: ValueRef| input.elem().is_some_and(|elem| elem.is_int() && elem.bits() > 8);
    let is_long = || terms(node).is_none_or(|terms| terms > max_reduction);
    match numerics(node).magnitude {
        Magnitude::SumOfSquares => return Some(Reason::Norm),
        _ if is_power && is_summed() => return Some(Reason::Norm),
        Magnitude::RunningSum => return Some(Reason::LongReduction),
        Magnitude::Sum | Magnitude::ScaledSum if is_long() => return Some(Reason::LongReduction),
        Magnitude::Growing => return Some(Reason::Growth),
        _ => {}
    }
    match kind {
        "ScatterElements" | "ScatterND" if node.text("reduction").is_some_and(|how| how != "none") => {
            Some(Reason::LongReduction)
        }
        "Cast" | "CastLike" if node.input(0).is_some_and(is_wide_integer) => Some(Reason::Positions),
        _ if kind == "Range" || node.is(Traits::SAMPLES) => Some(Reason::Positions),
        // A quantizer is made to round.
        _ => (node.is(Traits::DISCONTINUOUS) && !node.is(Traits::QUANTIZATION)).then_some(Reason::Decision),
    }
}

/// How many elements a reduction adds for each result, if that is a number.
fn terms(node: NodeRef) -> Option<u64> {
    let (shape, axes) = (node.input(0)?.shape()?, node.call().reduced_axes().ok()?);
    axes.into_iter().try_fold(1u64, |terms, axis| terms.checked_mul(shape[axis].as_size()? as u64))
}

/// Whether what keeps a node FP32 holds for its results too.
fn outlasts(node: NodeRef, unit: &Unit, reason: Reason) -> bool {
    match reason {
        _ if unit.is_product || node.is(Traits::QUANTIZATION) => false,
        Reason::LongReduction => numerics(node).magnitude != Magnitude::ScaledSum,
        Reason::Positions => !node.is(Traits::SAMPLES),
        Reason::Decision => false,
        _ => true,
    }
}

/// Why a unit's inputs keep it FP32, and whether that goes on to its results.
fn inherit(
    node: NodeRef,
    unit: &Unit,
    delicate: &SideTable<ValueId, Option<Reason>>,
) -> (Option<Reason>, Option<Reason>) {
    let Some(reason) = unit.inputs().filter_map(|input| delicate[input]).min() else { return (None, None) };
    let mut inputs = unit.inputs().map(|input| node.view().value(input));
    // Once it meets other data, a statistic has been put to use.
    let is_unmixed =
        unit.inputs().all(|input| delicate[input].is_some() || node.view().value(input).constant().is_some());
    match reason {
        Reason::LargeConstant | Reason::Guard => (Some(reason), (!unit.is_product).then_some(reason)),
        _ if unit.is_product => (None, None),
        _ if is_unmixed => (Some(reason), Some(reason)),
        // An integer that meets data is mostly a mask of 0 and 1. A size may be too large.
        Reason::Positions => (
            inputs.any(|input| input.constant().is_none() && input.fact().contents().is_some()).then_some(reason),
            None,
        ),
        _ => (Some(reason), None),
    }
}

/// The floats that a node needs to the last bit: angles, sizes, coordinates, and what becomes an integer.
fn exact_inputs<'a>(node: NodeRef<'a>) -> impl Iterator<Item = ValueRef<'a>> {
    let indices = match node.kind() {
        "Cast" if node.output(0).and_then(ValueRef::elem).is_some_and(ElemType::is_int) => 0..1,
        _ => numerics(node).exact_inputs,
    };
    indices.filter_map(move |index| node.input(index))
}

/// Keeps all that leads to such a float, back to the nearest convolution or matrix product.
fn keep_sources_of_positions(view: View, units: &Units, reasons: &mut [Option<Reason>]) {
    let mut exact: SideTable<ValueId, bool> = SideTable::default();
    let nodes = view.module().walk(view.module().main());
    nodes.into_iter().flat_map(|node| exact_inputs(view.node(node))).for_each(|input| exact[input.id()] = true);
    for (unit, reason) in units.list.iter().zip(reasons).rev() {
        let node = view.node(unit.node);
        let is_source = unit.defines.iter().any(|&value| exact[value]) && !unit.is_product && !is_bounded(node);
        if is_source || matches!(node.kind(), "Sin" | "Cos") {
            reason.get_or_insert(Reason::Positions);
            unit.inputs().for_each(|input| exact[input] = true);
        }
    }
}
