//! Splitting a model across devices: stretches of its nodes in their order, cut where little passes.

mod chain;
mod cuts;
mod light;

use anyhow::{Result, ensure};
use surgec_analysis::View;
use surgec_ir::{NodeId, SideTable};

use crate::framework::{Context, PipelineError};
pub(super) use chain::Balance;
use chain::Chain;
use cuts::MOST_PARTS;
pub(super) use cuts::Wish;
use light::Light;
pub(super) use light::RECOMPUTE;

/// The part of each node of the main graph, and the number of parts. It may add and remove shape arithmetic.
pub(super) fn place(cx: &mut Context, wish: &Wish) -> Result<(SideTable<NodeId, u32>, u32)> {
    ensure!(
        wish.parts.is_none_or(|parts| (1..=MOST_PARTS).contains(&parts)),
        PipelineError(format!("`parts` must be from 1 to {MOST_PARTS}"))
    );
    let facts = cx.fresh_facts();
    let view = View::new(cx.module(), &facts, cx.operators());
    let mut light = Light::of(view);
    let chain = Chain::of(view, &light, wish.balance);
    let ends = cuts::choose(view, &chain, wish)?;
    let mut start = 0;
    for (part, &end) in (0..).zip(&ends) {
        for link in &chain.links[start..end] {
            light.part_of[link.node] = part;
        }
        start = end;
    }
    light.place_at_sources(view);
    for recomputed in light.recomputations(view) {
        light.apply(cx, recomputed)?;
    }
    if cx.times_fired(RECOMPUTE.0) > 0 {
        light.sweep(cx)?;
    }
    Ok((light.place_before_readers(cx.module(), ends.len() as u32), ends.len() as u32))
}
