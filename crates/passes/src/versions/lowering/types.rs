//! Nodes of an element type that their operator gained later. They run in a type that holds every value of theirs.

use surgec_analysis::{Expansion, NodeRef, OpError, OpResult, Port, Term, Traits, ValueRef};
use surgec_ir::ElemType;

use super::history::lacks_type;
use crate::framework::{Operand, Patch};
use crate::legalize::expand;

/// The greatest integer power that becomes a product.
const MOST_FACTORS: i64 = 8;

/// The node without the type `own` at a port, which opset `to` does not allow there.
pub(super) fn without_type(node: NodeRef, to: i64, port: Port, own: ElemType) -> Option<Patch> {
    let has_cast = !lacks_type("Cast", to, Port::Input(0), own.name());
    node.require(has_cast, "no Cast of that opset takes its type")?;
    let is_long_int = own.is_int() && own.bits() >= 32;
    match node.kind() {
        "Pow" if own != ElemType::BF16 => expand(node, power),
        "Equal" if own.is_float() || own.bits() == 64 => expand(node, equal_by_order),
        "Clip" | "Max" | "Min" | "Relu" if is_long_int => expand(node, extreme_by_order),
        "ReduceMax" | "ReduceMin" if own == ElemType::Bool => expand(node, any_or_all),
        "Add" | "Div" | "Mul" | "Sub" if own.is_int() => widened(node, own, ElemType::I32),
        "Equal" if own.is_int() => widened(node, own, ElemType::I64),
        _ if matches!(own, ElemType::F16 | ElemType::BF16) => {
            let is_own_result = node.inputs().any(|input| input.elem() == Some(own));
            let names_a_type = matches!(node.kind(), "BitCast" | "Cast" | "CastLike" | "EyeLike");
            let is_plain = is_own_result && !names_a_type && !node.is(Traits::QUANTIZATION | Traits::RANDOM);
            node.require(is_plain, "its results depend on the type")?;
            widened(node, own, ElemType::F32)
        }
        "Clip" | "Max" | "MaxPool" | "Min" | "Pad" | "ReduceMax" | "ReduceMin" | "Relu" | "TopK" => {
            let is_exact = (own.is_int() || own == ElemType::Bool) && own.bits() <= 32;
            node.require(is_exact, "no float holds every value of its type")?;
            let has_elements = node.input(0)?.fact().count().is_some_and(|count| count.at_least(1));
            node.require(
                has_elements || !node.is(Traits::REDUCTION),
                "the extreme of no elements depends on the type",
            )?;
            let wide = if own.bits() <= 16 { ElemType::F32 } else { ElemType::F64 };
            node.require(!lacks_type(node.kind(), to, port, wide.name()), "the operator lacks floats too")?;
            widened(node, own, wide)
        }
        _ => None,
    }
}

/// The node with `wide` in place of `own`, between Casts. One to a narrower integer keeps the low bits, as overflow does.
fn widened(node: NodeRef, own: ElemType, wide: ElemType) -> Option<Patch> {
    let is_plain = node.bodies().next().is_none() && node.inputs().all(|input| input.fact().container().is_none());
    node.require(is_plain && own != wide, "it has a body, or handles a sequence")?;
    let has_own = |value: Option<ValueRef>| value.and_then(ValueRef::elem) == Some(own);
    let mut patch = Patch::new(node);
    let mut casts = Vec::new();
    for index in (0..node.node().inputs().len()).filter(|&index| has_own(node.input(index))) {
        casts.push((index, patch.node("Cast", [node.input(index)]).attr("to", wide).one()));
    }
    let copy = casts.into_iter().fold(patch.copy(node), |copy, (index, cast)| copy.input(index, cast));
    let mut results: Vec<Operand> = copy.some(node.node().outputs().iter().map(Option::is_some).collect());
    for (_, result) in results.iter_mut().enumerate().filter(|&(index, _)| has_own(node.output(index))) {
        *result = patch.node("Cast", [*result]).attr("to", own).one();
    }
    patch.finish_all(node, results)
}

fn power(e: &Expansion) -> OpResult {
    let (base, exponent) = (e.term(0)?, e.term(1)?);
    let own = base.elem();
    let factors = (1..=MOST_FACTORS).find(|&count| exponent.is_all(count as f64));
    if let Some(factors) = factors.filter(|_| own.is_int() && exponent.rank().is_ok_and(|rank| rank == 0)) {
        return e.give(0, (1..factors).fold(base, |product, _| product * base));
    }
    e.only_if(own != ElemType::I64, "a double does not hold every int64")?;
    let is_held = own == ElemType::F32 && (exponent.elem().bits() <= 16 || factors.is_some());
    let wide = if is_held { ElemType::F32 } else { ElemType::F64 };
    e.give(0, base.cast(wide).binary("Pow", exponent.cast(wide)).cast(own))
}

fn equal_by_order(e: &Expansion) -> OpResult {
    let (a, b) = (e.term(0)?, e.term(1)?);
    let mut differ = a.binary("Less", b).binary("Or", a.binary("Greater", b));
    if a.elem().is_float() {
        differ = differ.binary("Or", a.unary("IsNaN")).binary("Or", b.unary("IsNaN"));
    }
    e.give(0, differ.unary("Not"))
}

fn extreme_by_order(e: &Expansion) -> OpResult {
    fn pick<'a>(comparison: &'static str, a: Term<'a>, b: Term<'a>) -> Term<'a> {
        a.where_(a.binary(comparison, b), b)
    }
    let x = e.term(0)?;
    let others = || (1..e.input_count()).filter_map(|index| e.optional(index));
    let result = match e.kind() {
        "Max" => others().fold(x, |most, other| pick("Greater", most, other)),
        "Min" => others().fold(x, |least, other| pick("Less", least, other)),
        "Relu" => pick("Greater", x, x.number(0.0)),
        _ => {
            let raised = e.optional(1).map_or(x, |low| pick("Greater", x, low));
            e.optional(2).map_or(raised, |high| pick("Less", raised, high))
        }
    };
    e.give(0, result)
}

/// The least and the greatest int32, which no elements give, compare as the right booleans too.
fn any_or_all(e: &Expansion) -> OpResult {
    let kind = ["ReduceMax", "ReduceMin"].into_iter().find(|&kind| kind == e.kind()).ok_or(OpError::Unknown)?;
    let numbers = e.term(0)?.cast(ElemType::I32);
    e.give(0, e.node(kind, &[Some(numbers), e.optional(1)], e.attributes_but(&[])).binary("Greater", 0.0))
}
