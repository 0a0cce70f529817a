//! Casts that change nothing.

use surgec_analysis::NodeRef;
use surgec_ir::ElemType::{self, BF16, Bool, F16, F32, F64};

use crate::framework::{Patch, Rule};

pub(super) fn rules() -> Vec<Rule<'static>> {
    vec![
        Rule::new("same-type", "a Cast to the input's own type is the input", same_type).on(&["Cast", "CastLike"]),
        Rule::new("cast-like", "CastLike(x, y) = Cast(x), if the type of y is known", cast_like).on(&["CastLike"]),
        Rule::new("cast-chain", "Cast(Cast(x)) = Cast(x), if the first loses nothing", chain).on(&["Cast"]),
    ]
}

pub(crate) fn same_type(node: NodeRef) -> Option<Patch> {
    let input = node.input(0)?;
    (input.elem()? == node.output(0)?.elem()?).then(|| Patch::forward(node, input))?
}

pub(crate) fn cast_like(node: NodeRef) -> Option<Patch> {
    let mut patch = Patch::new(node);
    let cast = patch.node("Cast", [node.input(0)?]).attr("to", node.input(1)?.elem()?);
    let result = node.all_attrs().iter().fold(cast, |cast, own| cast.attr(&own.name.to_str(), own.value.clone())).one();
    patch.finish(result)
}

/// The bits of a float's significand and exponent.
fn float_bits(elem: ElemType) -> Option<(u32, u32)> {
    [(F16, (11, 5)), (BF16, (8, 8)), (F32, (24, 8)), (F64, (53, 11))]
        .into_iter()
        .find(|&(own, _)| own == elem)
        .map(|(_, bits)| bits)
}

/// Whether every value of `narrow` is one of `wide`.
fn holds(wide: ElemType, narrow: ElemType) -> bool {
    match (wide.int_range(), narrow.int_range(), float_bits(wide), float_bits(narrow)) {
        (Some((floor, ceiling)), Some((least, greatest)), ..) => floor <= least && greatest <= ceiling,
        (_, Some((least, greatest)), Some((digits, _)), _) => greatest.max(-least) <= 1 << digits,
        (.., Some((digits, range)), Some((narrow_digits, narrow_range))) => {
            digits >= narrow_digits && range >= narrow_range
        }
        _ => false,
    }
}

fn chain(node: NodeRef) -> Option<Patch> {
    let source = node.input(0)?.made_by("Cast")?.input(0)?;
    let types @ [from, through, to] = [source.elem()?, node.input(0)?.elem()?, node.output(0)?.elem()?];
    let ordinary = |elem: &ElemType| float_bits(*elem).is_some() || (elem.int_range().is_some() && elem.bits() >= 8);
    node.require(types.iter().all(ordinary) && holds(through, from), "the first Cast may change a value")?;
    // An integer that is out of range wraps, but as a float it does not.
    let wraps = from.is_int() && through.is_float() && !to.is_float() && to != Bool && !holds(to, from);
    node.require(!wraps, "the integer may not fit")?;
    let mut patch = Patch::new(node);
    let result = if from == to { source.into() } else { patch.copy(node).input(0, source).one() };
    patch.finish(result)
}
