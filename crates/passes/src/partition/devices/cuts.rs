//! Where the chain is cut. Each cut goes to the narrowest place near the one that would share the rest equally.

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashSet;
use surgec_analysis::View;

use super::chain::{Balance, Chain, ChainLink};

/// By which share a part may miss its equal share for the sake of a narrower cut.
const SLACK: f64 = 0.15;
/// The same beyond the nearest cut, where one large node allows no cut within that.
const LEAST_SLACK: f64 = 0.01;
/// Each cut takes a sweep over the nodes after it.
pub(super) const MOST_PARTS: usize = 256;

/// What the user asks of a split across devices.
pub(in crate::partition) struct Wish {
    pub(in crate::partition) parts: Option<usize>,
    /// The most bytes of weights in one part.
    pub(in crate::partition) budget: Option<u64>,
    pub(in crate::partition) balance: Balance,
}

/// The bytes of weights that each link adds to a part which starts with the first.
fn added_bytes<'a>(links: impl Iterator<Item = &'a ChainLink>) -> impl Iterator<Item = u64> {
    let mut held = FxHashSet::default();
    links.map(move |link| {
        link.weights
            .iter()
            .filter(|(value, _)| held.insert(*value))
            .fold(0u64, |sum, (_, bytes)| sum.saturating_add(*bytes))
    })
}

/// How many of the links one part can take.
fn fitting<'a>(links: impl Iterator<Item = &'a ChainLink>, budget: u64) -> usize {
    let mut total = 0u64;
    let fits = |bytes: &u64| {
        total = total.saturating_add(*bytes);
        total <= budget
    };
    added_bytes(links).take_while(fits).count()
}

/// For each number of last parts, the first link from which on they can hold everything. It ends with 0.
fn earliest_starts(view: View, links: &[ChainLink], budget: u64) -> Result<Vec<usize>> {
    let mut starts = vec![links.len()];
    while let Some(&end @ 1..) = starts.last() {
        let count = fitting(links[..end].iter().rev(), budget);
        if count == 0 {
            let link = &links[end - 1];
            let bytes: u64 = added_bytes([link].into_iter()).sum();
            bail!("{} alone reads {bytes} bytes of weights, and `max_bytes` is {budget}", view.node(link.node));
        }
        ensure!(starts.len() <= MOST_PARTS, "with {budget} bytes in each, there would be more than {MOST_PARTS} parts");
        starts.push(end - count);
    }
    Ok(starts)
}

/// What each part gets if they share the loads equally, but one that is larger than that has a part to itself.
fn equal_share(loads: &[f64], parts: usize) -> f64 {
    let total: f64 = loads.iter().sum();
    let mut share = total / parts as f64;
    let mut large: Vec<f64> = loads.iter().copied().filter(|&load| load > share / parts as f64).collect();
    large.sort_by(|a, b| b.total_cmp(a));
    let mut rest = total;
    for (load, others) in large.into_iter().zip((1..parts).rev()) {
        if load > share {
            rest -= load;
            share = rest / others as f64;
        }
    }
    share
}

/// The end of each part, as a number of links.
pub(super) fn choose(view: View, chain: &Chain, wish: &Wish) -> Result<Vec<usize>> {
    let links = &chain.links[..];
    let budget = wish.budget.unwrap_or(u64::MAX);
    let starts = earliest_starts(view, links, budget)?;
    let fewest = (starts.len() - 1).max(1);
    let parts = wish.parts.unwrap_or(fewest);
    ensure!(parts >= fewest, "with {budget} bytes of weights in each, the model needs {fewest} parts, not {parts}");
    ensure!(parts <= links.len().max(1), "the model has only {} nodes to share among {parts} parts", links.len());

    let mut ends = Vec::new();
    for later in (1..parts).rev() {
        let start = ends.last().copied().unwrap_or(0);
        let rest = &links[start..];
        let least = starts.get(later).map_or(0, |&first| first.saturating_sub(start)).max(1);
        let most = fitting(rest.iter(), budget).min(rest.len() - later);
        let misses = misses(rest, later + 1);
        // Each length that the part may have, with how far it is from the equal share.
        let allowed: Vec<(usize, f64)> = (1..).zip(misses).take(most).skip(least.min(most) - 1).collect();
        let nearest = allowed.iter().map(|&(_, miss)| miss).fold(f64::INFINITY, f64::min);
        // A budget alone asks for no balance.
        let slack = if wish.parts.is_some() { SLACK.max(nearest + LEAST_SLACK) } else { f64::INFINITY };
        let near = allowed.into_iter().filter(|&(_, miss)| miss <= slack);
        let width = |count: usize| rest[count - 1].width;
        let narrowest =
            near.min_by(|&(a, a_miss), &(b, b_miss)| width(a).cmp(&width(b)).then(a_miss.total_cmp(&b_miss)));
        ends.push(start + narrowest.map_or(most, |(count, _)| count));
    }
    ends.push(links.len());
    Ok(ends)
}

/// What each link adds to a part which starts with the first.
fn loads(links: &[ChainLink]) -> Vec<f64> {
    // Each node counts a little, so that a model without weights is shared too.
    let load = |(link, bytes): (&ChainLink, u64)| link.flops.unwrap_or(bytes) as f64 + 1.0;
    links.iter().zip(added_bytes(links.iter())).map(load).collect()
}

/// For each link, by which share a part that ends with it misses an equal share among `parts`.
fn misses(links: &[ChainLink], parts: usize) -> Vec<f64> {
    let own_loads = loads(links);
    let running_total = |total: &mut f64, load: &f64| {
        *total += load;
        Some(*total)
    };
    let totals: Vec<f64> = own_loads.iter().scan(0.0, running_total).collect();
    // A weight that is read on both sides of the cut, as a tied table of embeddings is, weighs on both.
    let rough_share = equal_share(&own_loads, parts);
    let rough_cut = totals.partition_point(|&total| total <= rough_share).max(1);
    let share = equal_share(&[&own_loads[..rough_cut], &loads(&links[rough_cut..])].concat(), parts);
    totals.into_iter().map(|total| (total - share).abs() / share).collect()
}
