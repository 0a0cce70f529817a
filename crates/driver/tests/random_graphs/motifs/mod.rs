//! The patterns that graphs are made of. A motif builds on one value, and gives `None` if it does not fit.
//! To have a new rule tested, add a motif with its pattern and near misses to one of the families.

mod arithmetic;
mod bodies;
mod edges;
mod hazards;
mod layers;
mod layout;
mod logic;
mod shapes;
mod spelled;

use surgec_ir::ElemType;

use crate::builder::{Builder, Val};

pub(crate) type Motif = for<'a> fn(Val<'a>) -> Option<Val<'a>>;
type Family = &'static [Motif];

pub(crate) fn any_family(g: &Builder) -> Family {
    let (often, rarely) =
        ([arithmetic::ALL, layout::ALL, shapes::ALL, layers::ALL, spelled::ALL], [logic::ALL, bodies::ALL]);
    match g.below(20) {
        0..15 => g.pick(&often),
        15..18 => g.pick(&rarely),
        _ => g.pick(&[hazards::ALL, hazards::ALL, edges::ALL]),
    }
}

/// Builds one motif on a value, half of the time from the favourite family, since rules meet in chains.
pub(crate) fn step(x: Val<'_>, favourite: Family) -> Val<'_> {
    let g = x.g;
    let family = || match x.elem() {
        ElemType::F16 | ElemType::F32 | ElemType::F64 | ElemType::I32 | ElemType::I64 if g.chance(0.5) => favourite,
        ElemType::F16 | ElemType::F32 | ElemType::F64 | ElemType::I32 | ElemType::I64 => any_family(g),
        _ => g.pick(&[logic::ALL, layout::ALL]),
    };
    let attempt = |_| g.pick(family())(x).filter(|y| g.pool.borrow().contains(&y.id));
    (0..6).find_map(attempt).unwrap_or(x)
}

/// Goes on if the motif fits.
fn require(holds: bool) -> Option<()> {
    holds.then_some(())
}
