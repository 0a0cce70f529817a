//! What one run costs at stated sizes: in the place of formulas that are too long, and for the phases of a decoder.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_analysis::{Amount, CacheEntry, Figure, Liveness, Meter, SizeSolver, Sizes, View, cache_entries};
use surgec_ir::{NodeId, SideTable, Symbol};

use crate::profiling::naming::Speller;

/// What a dynamic dim is wished to be, unless it is the first of an input.
const ORDINARY_SIZE: i64 = 64;

/// The costs of one run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The size of each dynamic dim of the inputs.
    pub sizes: BTreeMap<String, i64>,
    pub macs: Figure,
    pub flops: Figure,
    /// The bytes that its nodes read and write, but for those that compute on weights alone.
    pub moved_bytes: Figure,
    pub peak_bytes: Figure,
}

impl Run {
    /// A run at the [ordinary sizes](ordinary_sizes).
    pub(super) fn example(view: View, speller: &mut Speller) -> Option<Self> {
        let solver = SizeSolver::new(view);
        let sizes = ordinary_sizes(view, &solver)?;
        Some(Self::at(view, &solver, &sizes, speller))
    }

    pub(super) fn at(view: View, solver: &SizeSolver, sizes: &Sizes, speller: &mut Speller) -> Self {
        let module = view.module();
        let facts = solver.facts_at(sizes);
        let mut meter = Meter::new(View::new(module, &facts, view.operators()));
        let [mut macs, mut flops, mut moved_bytes] = [Amount::ZERO; 3];
        let mut is_of_weights: SideTable<NodeId, bool> = SideTable::default();
        for node in module.nodes(module.main()) {
            let is_weight =
                |value| meter.stored(value).is_some() || module[value].producer().is_some_and(|own| is_of_weights[own]);
            is_of_weights[node] = module.operands(node).all(is_weight) && view.node(node).is_deterministic();
            let work = meter.work(node);
            macs += &work.macs;
            flops += &work.flops;
            if !is_of_weights[node] {
                moved_bytes += &meter.moved_within(node);
            }
        }
        let named = |&symbol: &Symbol| Some((speller.names.name(symbol), *sizes.get(&symbol)?));
        Self {
            sizes: solver.symbols().iter().filter_map(named).collect(),
            macs: speller.figure(&macs),
            flops: speller.figure(&flops),
            moved_bytes: speller.figure(&moved_bytes),
            peak_bytes: speller.figure(Liveness::of_graph(&mut meter, module.main()).peak()),
        }
    }
}

/// Sizes that the model accepts, as near as can be to a batch of 1 and ordinary other dims.
pub(crate) fn ordinary_sizes(view: View, solver: &SizeSolver) -> Option<Sizes> {
    let cache = cache_entries(view);
    let wished = match cache.first() {
        Some(entry) => {
            let new_tokens = entry.new_length.as_int().unwrap_or(ORDINARY_SIZE);
            decoder_wishes(view, solver, &cache, ORDINARY_SIZE, new_tokens)
        }
        None => wishes(view, solver, ORDINARY_SIZE),
    };
    solver.solve(&Sizes::default(), &wished)
}

/// For a run of a decoder on `new` tokens after `past`. Any other dim, such as a mask's, is taken to cover them all.
pub(super) fn decoder_wishes(view: View, solver: &SizeSolver, cache: &[CacheEntry], past: i64, new: i64) -> Sizes {
    let mut wished = wishes(view, solver, past.saturating_add(new));
    for entry in cache {
        wished.extend(entry.past_length.as_symbol().map(|symbol| (symbol, past)));
        wished.extend(entry.new_length.as_symbol().map(|symbol| (symbol, new)));
    }
    wished
}

/// 1 for the first dim of each input, and `size` for all others.
fn wishes(view: View, solver: &SizeSolver, size: i64) -> Sizes {
    let module = view.module();
    let inputs = module[module.main()].inputs().iter().map(|input| view.value(input.value));
    let batches = inputs.filter_map(|input| input.shape().filter(|shape| shape.len() > 1)?[0].as_symbol());
    solver.symbols().iter().map(|&symbol| (symbol, size)).chain(batches.map(|symbol| (symbol, 1))).collect()
}
