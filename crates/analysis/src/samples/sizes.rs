//! Sizes for the dynamic dims.

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, Symbol};

use crate::view::View;

/// How large the dims of one attempt are.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// Each dim but a leading one is a multiple of this, as strided networks need.
    unit: i64,
    /// Whether dims are alike, with a leading one of 1, for a model that only seems dynamic.
    plain: bool,
    /// Which dim is the sum of the others, as a mask's length is that of the cache plus the new tokens.
    total: Option<usize>,
}

/// How many dims are tried as the sum of the others.
const TOTALS: usize = 4;

impl Scale {
    pub(super) fn is_first(self) -> bool {
        self.unit == 1
    }
}

/// The scales to try, small first. The third sample has every dim 1, where broadcasting changes, or is not drawn.
pub(super) fn ladder(variant: usize) -> impl Iterator<Item = Scale> {
    let units: &[i64] = if variant == 2 { &[1] } else { &[1, 8, 32, 112, 256] };
    let sized = [false, true]
        .into_iter()
        .flat_map(move |plain| units.iter().map(move |&unit| Scale { unit, plain, total: None }));
    let summed = (0..TOTALS).map(|total| Scale { unit: 1, plain: false, total: Some(total) });
    sized.clone().take(1).chain(summed).chain(sized.skip(1))
}

/// Adds a size for each symbol of the inputs that has none.
pub(super) fn choose(
    view: View,
    bound: &FxHashMap<Symbol, i64>,
    variant: usize,
    scale: Scale,
) -> Option<FxHashMap<Symbol, i64>> {
    let module = view.module();
    let shapes = module[module.main()].inputs().iter().filter_map(|input| view.value(input.value).shape());
    let dims = shapes.flat_map(|shape| shape.iter().enumerate().map(|(axis, dim)| (axis == 0 && shape.len() > 1, dim)));
    let (mut sizes, mut open) = (bound.clone(), Vec::new());
    let mut lengths = Vec::new();
    for (leading, &symbol) in dims.flat_map(|(leading, dim)| dim.symbols().iter().map(move |symbol| (leading, symbol)))
    {
        if !leading && lengths.len() <= TOTALS && !lengths.contains(&symbol) {
            lengths.push(symbol);
        }
        let step = (variant + open.len() % 4) as i64;
        sizes.entry(symbol).or_insert_with(|| {
            open.push(symbol);
            match (leading, scale.plain) {
                _ if variant == 2 => 1,
                (true, true) => 1,
                (true, false) => 2 + variant as i64,
                (false, true) => scale.unit * (2 + variant as i64),
                (false, false) if scale.is_first() => 5 + 2 * step,
                (false, false) => scale.unit * (2 + step),
            }
        });
    }
    if let Some(total) = scale.total {
        let total = *lengths.get(total).filter(|total| lengths.len() > 2 && open.contains(total))?;
        let others = lengths.iter().filter(|&&length| length != total).map(|length| sizes[length]);
        sizes.insert(total, others.fold(0, i64::saturating_add));
    }
    // Dims that are broadcast together may differ only if one is 1, so they are meant to be equal.
    for &(a, b) in view.facts().likely_equal() {
        let value = |dim: Dim| dim.evaluate(&|symbol| sizes.get(&symbol).copied());
        let solve = |(dim, other): (Dim, Dim)| {
            let symbol = dim.as_symbol().filter(|symbol| open.contains(symbol) && !other.symbols().contains(symbol))?;
            Some((symbol, value(other)?))
        };
        if let Some((symbol, size)) = [(b, a), (a, b)].into_iter().find_map(solve).filter(|_| value(a) != value(b)) {
            open.retain(|&other| other != symbol);
            sizes.insert(symbol, size);
        }
    }
    sizes.values().all(|&size| size >= 0).then_some(sizes)
}
