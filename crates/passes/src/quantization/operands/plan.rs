//! The grid of each activation, and the factors that even out its channels, for one set of layers.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef, View};
use surgec_ir::{NodeId, Use, ValueId};
use surgec_quantizer::{Activation, ChosenGrid, Grid, Range, choose_ranges};

use super::layer::{Channels, Layer, Weighted, is_product};
use super::pass::Formats;
use super::placement::Placement;
use super::region::{Layers, Region};
use super::statistics::Statistics;
use crate::matching::only_copies;

/// Factors that need a Mul must remove this much noise, as a share of the signal.
const GAIN_FOR_A_NODE: f64 = 3e-5;
/// How many nodes are looked through for the weights that a tensor ends in.
const LOOK_AHEAD: usize = 4;

/// What the channels of a tensor are divided by.
pub(super) type Factors = Rc<[f32]>;

/// Where a Mul stands, if the factors cannot be folded into constants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Multiply {
    /// It divides, before the QuantizeLinear.
    Before,
    /// It restores, after the DequantizeLinear.
    After,
}

/// A pair of QuantizeLinear and DequantizeLinear.
pub(super) struct Quantizer {
    pub(super) value: ValueId,
    pub(super) channels: Option<Channels>,
    pub(super) readers: Vec<Use>,
    /// Those of the readers that are, or lead to, a layer that stays in float.
    pub(super) float_readers: Vec<Use>,
    pub(super) chosen: ChosenGrid,
    pub(super) factors: Option<Factors>,
    pub(super) multiply: Option<Multiply>,
}

#[derive(Default)]
pub(super) struct Plan {
    /// By site.
    pub(super) quantizers: BTreeMap<usize, Quantizer>,
    /// What the results of layers are divided by.
    pub(super) output_factors: FxHashMap<NodeId, Factors>,
    /// The regions that are divided.
    pub(super) regions: Vec<(Region, Factors)>,
}

/// Who reads the quantized form of a site.
#[derive(Default)]
struct Demand {
    readers: Vec<Use>,
    /// Whether it is a layer's output, so that all do.
    is_output: bool,
}

struct Planner<'a> {
    view: View<'a>,
    layers: Layers<'a>,
    /// All layers that have a weight, chosen or not.
    weights: FxHashMap<NodeId, &'a Weighted>,
    demands: BTreeMap<usize, Demand>,
    placement: &'a Placement,
    statistics: &'a Statistics,
    formats: Formats,
}

impl Plan {
    pub(super) fn new(
        view: View,
        layers: &[Layer],
        chosen: &[usize],
        placement: &Placement,
        statistics: &Statistics,
        formats: Formats,
    ) -> Result<Self> {
        let weighted = |index: usize| Some((layers[index].node, layers[index].weighted.as_ref()?));
        let chosen_weights = || chosen.iter().copied().filter_map(weighted);
        let planner = Planner {
            view,
            layers: Layers {
                by_node: chosen_weights().collect(),
                by_result: chosen_weights().map(|(node, weighted)| (weighted.result, (node, weighted))).collect(),
            },
            weights: (0..layers.len()).filter_map(weighted).collect(),
            demands: demands(view, placement, chosen),
            placement,
            statistics,
            formats,
        };
        let mut plan = Self::default();
        for &site in planner.demands.keys() {
            if !plan.quantizers.contains_key(&site) {
                surgec_ir::interrupt::checkpoint();
                planner.choose(site, &mut plan)?;
            }
        }
        planner.share_grids(&mut plan);
        Ok(plan)
    }
}

fn demands(view: View, placement: &Placement, chosen: &[usize]) -> BTreeMap<usize, Demand> {
    let mut demands: BTreeMap<usize, Demand> = BTreeMap::new();
    for need in chosen.iter().flat_map(|&layer| &placement.needs[layer]) {
        let demand = demands.entry(need.site).or_default();
        demand.readers.extend(need.reader);
        demand.is_output |= need.reader.is_none();
    }
    for (&site, demand) in demands.iter_mut().filter(|(_, demand)| demand.is_output) {
        demand.readers = view.module()[placement.sites[site].value].uses().into();
    }
    demands
}

impl<'a> Planner<'a> {
    fn value(&self, site: usize) -> ValueRef<'a> {
        self.view.value(self.placement.sites[site].value)
    }

    /// The chosen layers that multiply a site's channels.
    fn weighted_readers(&self, site: usize) -> Vec<&'a Weighted> {
        let reader = |reader: &Use| match *reader {
            Use::Node(node, 0) => self.layers.by_node.get(&node).copied(),
            _ => None,
        };
        let readers = self.demands[&site].readers.iter().filter_map(reader);
        readers.filter(|weighted| Some(weighted.inputs) == self.placement.sites[site].channels).collect()
    }

    /// Plans a site, and all that must share its factors.
    fn choose(&self, site: usize, plan: &mut Plan) -> Result<()> {
        let (region, multiply) = self.way_to_scale(site);
        let sites = match (&region, multiply) {
            (Some(region), None) => self.sites_in(region),
            _ => vec![site],
        };
        let least_gain = match multiply {
            Some(_) => Some(GAIN_FOR_A_NODE),
            None => region.as_ref().map(|_| 0.0),
        };
        let activations: Vec<Activation> = sites.iter().map(|&site| self.activation(site)).collect::<Result<_>>()?;
        let choice =
            choose_ranges(&activations, self.formats.activation_levels, self.formats.weight_levels, least_gain);
        let factors: Option<Factors> = choice.factors.map(Into::into);
        for (site, mut chosen) in sites.into_iter().zip(choice.grids) {
            if factors.is_none() {
                chosen.grid = within_clip(self.value(site), chosen.grid);
            }
            let readers = &self.demands[&site].readers;
            let quantizer = Quantizer {
                value: self.placement.sites[site].value,
                channels: self.placement.sites[site].channels,
                readers: readers.clone(),
                float_readers: readers.iter().copied().filter(|&reader| self.reaches_float_layer(reader)).collect(),
                chosen,
                factors: factors.clone(),
                multiply: multiply.filter(|_| factors.is_some()),
            };
            plan.quantizers.insert(site, quantizer);
        }
        if let Some((region, factors)) = region.zip(factors) {
            plan.output_factors.extend(region.layers.iter().map(|&layer| (layer, factors.clone())));
            plan.regions.push((region, factors));
        }
        Ok(())
    }

    fn is_float_layer(&self, node: NodeRef) -> bool {
        let has_weight = is_product(node.kind()) && node.input(1).is_some_and(|right| right.constant().is_some());
        has_weight && !self.layers.by_node.contains_key(&node.id())
    }

    /// Whether a value, pooled or moved on the way, is multiplied with a weight that stays in float.
    fn reaches_float_layer(&self, reader: Use) -> bool {
        let mut pending = vec![reader];
        while let Some(reader) = pending.pop() {
            let Use::Node(node, 0) = reader else { continue };
            let node = self.view.node(node);
            if self.is_float_layer(node) {
                return true;
            }
            if let Some(moved) = node.output(0).filter(|_| moves(node)) {
                pending.extend(self.view.module()[moved.id()].uses());
            }
        }
        false
    }

    /// What can be divided for a site's channels to be, and the Mul that this takes.
    fn way_to_scale(&self, site: usize) -> (Option<Region>, Option<Multiply>) {
        let Some(channels) = self.placement.sites[site].channels else { return (None, None) };
        let agrees = |&(value, channels): &(ValueId, Channels)| {
            self.placement.site_of.get(&value).is_none_or(|&site| self.placement.sites[site].channels == Some(channels))
        };
        let region = Region::around(self.value(site), channels, &self.layers);
        if let Some(region) = region.filter(|region| region.values.iter().all(agrees)) {
            return (Some(region), None);
        }
        let (demand, weights) = (&self.demands[&site], self.weighted_readers(site));
        if !demand.is_output {
            let all_absorb = weights.len() == demand.readers.len() && weights.iter().all(|weight| !weight.is_shared);
            return (None, all_absorb.then_some(Multiply::Before));
        }
        // A Mul in front of a quantized layer, a sum or a pool would keep that from running in integers.
        let is_float = |user: NodeRef| {
            (user.is(Traits::ELEMENTWISE) && user.kind() != "Add") || only_copies(user) || self.is_float_layer(user)
        };
        let goes_on_in_float = self.value(site).users().all(is_float) && self.next_site(site).is_none();
        let region = Region::before(self.value(site), channels, &self.layers)
            .filter(|region| goes_on_in_float && self.sites_in(region) == [site]);
        let multiply = region.as_ref().map(|_| Multiply::After);
        (region, multiply)
    }

    fn sites_in(&self, region: &Region) -> Vec<usize> {
        let sites = region.values.iter().filter_map(|(value, _)| self.placement.site_of.get(value).copied());
        sites.filter(|site| self.demands.contains_key(site)).collect()
    }

    fn activation(&self, site: usize) -> Result<Activation<'a>> {
        let readers = self.weighted_readers(site);
        let later = if readers.is_empty() { self.later_readers(site) } else { Vec::new() };
        Ok(Activation {
            halves: &self.statistics.distributions[site],
            has_others: !readers.is_empty() && readers.len() < self.demands[&site].readers.len(),
            weights: readers.into_iter().map(Weighted::matrix).collect::<Result<_>>()?,
            later_weights: later.into_iter().map(Weighted::matrix).collect::<Result<_>>()?,
        })
    }

    /// The nearest layers that read a site's channels through activation functions, sums and pools.
    fn later_readers(&self, site: usize) -> Vec<&'a Weighted> {
        let mut values = vec![self.value(site)];
        for _ in 0..LOOK_AHEAD {
            let mut users: Vec<NodeRef> = values.iter().flat_map(|value| value.users()).collect();
            users.sort_by_key(|user| user.id());
            users.dedup();
            let layers = users.iter().filter_map(|user| self.weights.get(&user.id()).copied());
            let layers: Vec<_> =
                layers.filter(|layer| Some(layer.inputs) == self.placement.sites[site].channels).collect();
            if !layers.is_empty() {
                return layers;
            }
            users.retain(|user| user.is(Traits::ELEMENTWISE | Traits::HOMOGENEOUS));
            values = users.into_iter().filter_map(|user| user.output(0)).collect();
        }
        Vec::new()
    }

    /// The site that a site turns into when it is only pooled or moved.
    fn next_site(&self, site: usize) -> Option<usize> {
        let next = |value: &ValueRef<'a>| value.sole_user().filter(|&user| moves(user))?.output(0);
        let moved = std::iter::successors(Some(self.value(site)), next);
        let mut sites = moved.skip(1).filter_map(|value| self.placement.site_of.get(&value.id()).copied());
        sites.find(|site| self.demands.contains_key(site))
    }

    /// A layer's output takes the grid of such a next site. The nodes between them can then work on the integers, and
    /// nothing is rounded twice.
    fn share_grids(&self, plan: &mut Plan) {
        for (&site, _) in self.demands.iter().filter(|(_, demand)| demand.is_output) {
            let Some(next) = self.next_site(site).map(|next| &plan.quantizers[&next]) else { continue };
            if next.multiply.is_none() && next.readers.len() == self.view.value(next.value).use_count() {
                let chosen = next.chosen;
                plan.quantizers.entry(site).and_modify(|quantizer| quantizer.chosen = chosen);
            }
        }
    }
}

/// Whether a node can work on the integers, since it only picks elements.
fn moves(node: NodeRef) -> bool {
    (only_copies(node) || node.kind() == "MaxPool") && node.outputs().count() == 1
}

/// A runtime drops a Clip before a QuantizeLinear only if the grid lies within its bounds.
fn within_clip(value: ValueRef, grid: Grid) -> Grid {
    let Some(clip) = value.made_by("Clip") else { return grid };
    let bound = |index: usize| clip.input(index).and_then(ValueRef::uniform).map(|bound| bound as f32);
    match (bound(1), bound(2)) {
        (Some(0.0), Some(high)) if high > 0.0 && high < grid.range().high => {
            Grid::covering(Range { low: 0.0, high }, grid.levels)
        }
        _ => grid,
    }
}
