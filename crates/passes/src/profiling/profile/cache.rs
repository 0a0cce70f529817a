//! A decoder's key-value cache, and what it makes of the cost of a prompt and of one more token.

use serde::Serialize;
use surgec_analysis::{Amount, CacheEntry, Figure, SizeSolver, Sizes, View, cache_entries};
use surgec_ir::{Dim, Owner, ValueId};

use super::runs::{Run, decoder_wishes};
use crate::profiling::naming::{Label, Speller};

/// The report's `profile.cache`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cache {
    pub tensors: Vec<CacheTensor>,
    /// By how much one more token makes all of them grow.
    pub bytes_per_token: Figure,
    /// The first run, on an empty cache. A model that takes only one token at a time has none.
    pub prompt: Option<Phase>,
    /// The run for one token after that prompt.
    pub token: Option<Phase>,
}

/// An input, and the output that the next run gets in its place.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CacheTensor {
    pub input: Label,
    pub output: Label,
    /// The axis along which it grows.
    pub axis: usize,
}

/// One run of a decoder.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Phase {
    pub past_tokens: i64,
    pub new_tokens: i64,
    /// The bytes of the cache after it.
    pub cache_bytes: Option<i64>,
    #[serde(flatten)]
    pub run: Run,
}

impl Cache {
    pub(super) fn of(view: View, prompt_tokens: i64, speller: &mut Speller) -> Option<Self> {
        let module = view.module();
        let entries = cache_entries(view);
        let first = entries.first()?;
        let bytes_per_token: Amount = entries.iter().map(|entry| token_bytes(view, entry)).sum();
        let switch = Switch::of(view, first);
        let mut phase = |past: i64, new: i64| {
            let facts = switch.map(|switch| view.facts().with_truth(switch.input, switch.with_cache == (past > 0)));
            let view = facts.as_ref().map_or(view, |facts| View::new(module, facts, view.operators()));
            let solver = SizeSolver::new(view);
            let wished = decoder_wishes(view, &solver, &entries, past, new);
            let sizes = solver.solve(&Sizes::default(), &wished)?;
            let size_of = |symbol| sizes.get(&symbol).copied();
            let past_tokens = first.past_length.evaluate(&size_of)?;
            let new_tokens = first.new_length.evaluate(&size_of)?;
            let cache_bytes = bytes_per_token.times(Dim::from(past_tokens) + new_tokens).evaluate(&size_of);
            Some(Phase { past_tokens, new_tokens, cache_bytes, run: Run::at(view, &solver, &sizes, speller) })
        };
        let prompt = if first.new_length == 1 { None } else { phase(0, prompt_tokens) };
        let token = phase(prompt_tokens, 1);
        let tensor = |entry: &CacheEntry| CacheTensor {
            input: module[entry.past].name().into(),
            output: (&module[module.main()].outputs()[entry.present].name).into(),
            axis: entry.axis,
        };
        let tensors = entries.iter().map(tensor).collect();
        Some(Self { tensors, bytes_per_token: speller.figure(&bytes_per_token), prompt, token })
    }
}

fn token_bytes(view: View, entry: &CacheEntry) -> Amount {
    let past = view.value(entry.past);
    let others = past.shape().unwrap_or_default().iter().enumerate().filter(|&(axis, _)| axis != entry.axis);
    let elements: Dim = others.map(|(_, &dim)| dim).product();
    (elements * past.elem().map_or(0, |elem| elem.bits())).ceil_div(8).into()
}

/// The input that chooses between a decoder's branch for the first run and that for all others.
#[derive(Clone, Copy)]
struct Switch {
    input: ValueId,
    /// The truth that chooses the branch with the cache.
    with_cache: bool,
}

impl Switch {
    fn of(view: View, entry: &CacheEntry) -> Option<Self> {
        let module = view.module();
        let body = view.value(entry.past).users().next()?.node().graph();
        let Owner::Node(owner) = module[body].owner() else { return None };
        let choice = Some(view.node(owner)).filter(|node| node.kind() == "If")?;
        let condition = choice.input(0).filter(|condition| condition.fact().count() == Some(Dim::ONE))?;
        let is_input = module[module.main()].inputs().iter().any(|input| input.value == condition.id());
        is_input.then(|| Self { input: condition.id(), with_cache: choice.body("then_branch") == Some(body) })
    }
}
