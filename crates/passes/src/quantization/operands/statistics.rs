//! One run of the samples through the float model. What it keeps does not grow with their number.

use std::ops::ControlFlow;

use anyhow::Result;
use rustc_hash::FxHashMap;
use surgec_analysis::{Datum, Feed, Observer, Session, View};
use surgec_ir::{Array, ElemType, Module, Node, NodeId, ValueId};
use surgec_quantizer::{Distribution, Moments, Patches, WindowAxis};

use super::layer::{Layer, Sampling, Weighted};
use super::placement::Placement;
use crate::quantization::calibration::{Calibration, Role, SampleCounts};
use crate::quantization::judge::{Case, Judge};
use crate::quantization::report::Reason;
use crate::quantization::values::is_far_from_overflow;

/// The patches that one sample gives a layer to be fitted to, and to be judged on.
const FITTED_PATCHES: usize = 192;
const JUDGED_PATCHES: usize = 48;
/// The second moments of all layers together have about this many elements at most.
const MOMENT_ELEMENTS: usize = 1 << 25;
/// So many inputs of a layer are compared with each other, at least and at most.
const SPAN_WIDTHS: [usize; 2] = [64, 1536];

/// What one or more layers multiply.
pub(super) struct Inputs {
    pub(super) moments: Moments,
    pub(super) held_back: Patches,
}

pub(super) struct Statistics {
    /// For each site, on two halves of the samples.
    pub(super) distributions: Vec<[Distribution; 2]>,
    inputs: Vec<Inputs>,
    inputs_of: FxHashMap<NodeId, usize>,
    pub(super) judge: Judge,
    pub(super) counts: SampleCounts,
}

/// The layers whose patches are drawn, each with its place among the inputs.
type Sampled<'a> = FxHashMap<NodeId, (usize, &'a Weighted)>;

impl Statistics {
    pub(super) fn gather(
        view: View,
        layers: &[Layer],
        placement: &Placement,
        calibration: &Calibration,
    ) -> Result<Self> {
        let (mut statistics, sampled) = Self::empty(view.module(), layers, placement);
        let session = Session::new(view.module(), view.operators());
        let run = |role: Role, feed: &Feed| {
            let mut watcher = Watcher { placement, sampled: &sampled, role, seen: Seen::default() };
            let outputs = session.observe(feed, 0, &mut watcher)?;
            let case = role.judges().then(|| Case { inputs: feed.clone(), outputs });
            Ok(Seen { case, ..watcher.seen })
        };
        calibration.fold(view.module(), view.operators(), run, |role, seen| {
            statistics.absorb(role, seen);
            ControlFlow::Continue(())
        })?;
        Ok(statistics)
    }

    fn empty<'a>(module: &Module, layers: &'a [Layer], placement: &Placement) -> (Self, Sampled<'a>) {
        let mut sources: Vec<(NodeId, &Weighted)> = Vec::new();
        let mut of_rows: FxHashMap<Option<ValueId>, usize> = FxHashMap::default();
        let mut inputs_of = FxHashMap::default();
        for (node, weighted) in layers.iter().filter_map(|layer| Some((layer.node, layer.weighted.as_ref()?))) {
            let index = match weighted.sampling {
                Sampling::Rows => *of_rows.entry(module[node].input(0)).or_insert(sources.len()),
                Sampling::Windows => sources.len(),
                Sampling::Nothing => continue,
            };
            if index == sources.len() {
                sources.push((node, weighted));
            }
            inputs_of.insert(node, index);
        }
        let rows: usize = sources.iter().map(|(_, weighted)| weighted.depth()).sum();
        let widest = (MOMENT_ELEMENTS / rows.max(1)).clamp(SPAN_WIDTHS[0], SPAN_WIDTHS[1]);
        let inputs = sources.iter().map(|(_, weighted)| Inputs {
            moments: Moments::new(weighted.groups, weighted.depth(), widest, weighted.taps),
            held_back: Patches::default(),
        });
        let statistics = Self {
            distributions: vec![Default::default(); placement.sites.len()],
            inputs: inputs.collect(),
            inputs_of,
            judge: Judge::default(),
            counts: SampleCounts::default(),
        };
        let sampled = sources.into_iter().enumerate().map(|(index, (node, weighted))| (node, (index, weighted)));
        (statistics, sampled.collect())
    }

    fn absorb(&mut self, role: Role, seen: Seen) {
        self.counts.add(role);
        if role.is_first_held_back() {
            self.judge.cases.clear();
            self.inputs.iter_mut().for_each(|inputs| inputs.held_back = Patches::default());
        }
        self.judge.cases.extend(seen.case);
        for (site, distribution) in seen.distributions {
            self.distributions[site][role.half()].absorb(&distribution);
        }
        for (index, patches) in seen.patches {
            if role.judges() {
                self.inputs[index].held_back.extend(&patches, JUDGED_PATCHES);
            }
            if !role.is_held_back() {
                self.inputs[index].moments.add(&patches);
            }
        }
    }

    pub(super) fn inputs_of(&self, layer: NodeId) -> Option<&Inputs> {
        self.inputs_of.get(&layer).map(|&index| &self.inputs[index])
    }

    /// Why a site has no range.
    pub(super) fn obstacle(&self, site: usize) -> Option<Reason> {
        let halves = &self.distributions[site];
        let has_range =
            |half: &Distribution| !half.has_non_finite() && is_far_from_overflow(half.range().peak(), ElemType::F32);
        if !halves.iter().all(has_range) {
            return Some(Reason::NotFinite);
        }
        halves.iter().all(|half| !half.range().peak().is_normal()).then_some(Reason::AlwaysZero)
    }
}

/// What one sample has shown.
#[derive(Default)]
struct Seen {
    distributions: Vec<(usize, Distribution)>,
    patches: Vec<(usize, Patches)>,
    case: Option<Case>,
}

struct Watcher<'a> {
    placement: &'a Placement,
    sampled: &'a Sampled<'a>,
    role: Role,
    seen: Seen,
}

impl Observer for Watcher<'_> {
    fn value(&mut self, _: &Module, value: ValueId, datum: &mut Datum) {
        let Some(&index) = self.placement.site_of.get(&value).filter(|_| !self.role.is_held_back()) else { return };
        let Some((array, values)) = datum.as_array().and_then(|array| Some((array, array.as_slice()?))) else { return };
        let site = &self.placement.sites[index];
        let (count, run) = match site.channels {
            Some(channels) => (channels.count, array.shape().iter().rev().take(channels.trailing).product()),
            None => (1, values.len()),
        };
        self.seen.distributions.push((index, Distribution::of(values, count, run, site.limits)));
    }

    fn node(&mut self, module: &Module, node: NodeId, inputs: &[Option<Datum>], outputs: &[Datum]) {
        let Some(&(index, weighted)) = self.sampled.get(&node) else { return };
        let input = inputs.first().and_then(|input| input.as_ref()?.as_array());
        let patches = input.zip(outputs.first().and_then(Datum::as_array));
        let patches = patches.and_then(|(input, output)| patches_of(&module[node], weighted, input, output));
        self.seen.patches.extend(patches.map(|patches| (index, patches)));
    }
}

fn patches_of(node: &Node, weighted: &Weighted, input: &Array, output: &Array) -> Option<Patches> {
    let values = input.as_slice()?;
    if weighted.sampling == Sampling::Rows {
        return Some(Patches::of_rows(values, weighted.inputs.count, FITTED_PATCHES));
    }
    let axis = |index: usize| {
        let entry = |name: &str, usual: i64| node.ints(name).and_then(|list| list.get(index).copied()).unwrap_or(usual);
        let mut axis = WindowAxis {
            input: input.shape()[index + 2],
            output: output.shape()[index + 2],
            kernel: weighted.tensor.shape()[index + 2],
            stride: entry("strides", 1) as usize,
            dilation: entry("dilations", 1) as usize,
            pad: 0,
        };
        let covered = axis.output.saturating_sub(1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
        let padding = covered.saturating_sub(axis.input) as isize;
        axis.pad = match node.text("auto_pad") {
            Some("SAME_UPPER") => padding / 2,
            Some("SAME_LOWER") => padding - padding / 2,
            Some("VALID") => 0,
            _ => entry("pads", 0) as isize,
        };
        axis
    };
    let axes: Vec<WindowAxis> = (0..weighted.inputs.trailing).map(axis).collect();
    Some(Patches::of_windows(values, weighted.inputs.count, &axes, FITTED_PATCHES))
}
