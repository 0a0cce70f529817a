//! Runs both sides of a patch on a few numbers, and compares their rounding errors.
//!
//! Ordinary inputs show a constant that rounds on purpose, as in `x + 12582912 - 12582912`. The inputs at which an old
//! sum is 0 show what its exactness protects: the terms beside a mask, a centred feature, the epsilon in `1 - p + 1e-7`.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::ElemType;

use super::arithmetic::{is_float, is_understood};
use super::channels::{Channel, Constants};
use super::objection::{CANCELS, Objection, largest_ratio};
use super::program::{Estimate, Precision, Program, Translator};
use super::region::{Region, kinds};
use crate::matching::among;

/// Inputs of ordinary size.
const ORDINARY: [f64; 2] = [0.613, -1.371];
/// The size of the other inputs while one makes a sum cancel.
const SMALL: f64 = 0.0173;
/// The size of two inputs whose difference is small, as that of two times or places is.
const LARGE: f64 = 131072.0;
/// The first leaves, which are the only ones that are moved to make a sum cancel.
const MOST_LEAVES: usize = 64;

pub(super) fn objection(region: &Region) -> Option<Objection> {
    let adds = |node: &NodeRef| among(node.kind(), "Add Sub Sum HardSigmoid");
    let combines_constants = |node: &NodeRef| node.inputs().all(|input| input.constant().is_some());
    if !region.old.iter().chain(&region.new).any(adds) && !region.new.iter().any(combines_constants) {
        return None;
    }
    let constants = Constants::read(region);
    // Once elements have moved, one index no longer means one channel.
    let keeps_places = region.old.iter().chain(&region.new).all(|node| node.is(Traits::ELEMENTWISE));
    let channels = if keeps_places { constants.channels() } else { Vec::new() };
    let mut floats = region.results.iter().filter(|&&(old, _)| is_float(old));
    floats.find_map(|&result| {
        let sides = |channel| Sides::of(region, &constants, channel, result);
        // The extremes of several constants together can hide that a mean is large beside its own channel's spread.
        let spoils = |channel| sides(Some(channel)).is_some_and(|sides| sides.spoils_a_channel());
        sides(None)?.objection().or_else(|| channels.iter().any(spoils).then_some(CANCELS))
    })
}

struct Sides {
    old: Program,
    new: Program,
    leaves: usize,
    /// Whether they compute the same numbers. Otherwise only their losses of digits can be compared.
    are_alike: bool,
    precision: Precision,
    largest_ratio: f64,
}

impl Sides {
    fn of<'a>(
        region: &Region<'a>,
        constants: &Constants,
        channel: Option<&Channel>,
        (old, new): (ValueRef<'a>, ValueRef<'a>),
    ) -> Option<Self> {
        let is_foreign = |node: NodeRef| !is_understood(node);
        let are_alike = kinds(&region.old, is_foreign) == kinds(&region.new, is_foreign);
        let elem = old.elem()?;
        let mut translator = Translator::new(region, constants, channel, are_alike);
        Some(Self {
            old: translator.program(&region.old, old),
            new: translator.program(&region.new, new),
            leaves: translator.leaf_count(),
            are_alike,
            precision: if elem == ElemType::F64 { Precision::Double } else { Precision::Single },
            // A fused operator in 16 bits computes in 32.
            largest_ratio: largest_ratio(if are_alike || elem == ElemType::F64 { elem } else { ElemType::F32 }),
        })
    }

    /// Numbers of about this size. They differ, so that no two cancel.
    fn inputs(&self, size: f64) -> Vec<f64> {
        (0..self.leaves).map(|leaf| size * (1.0 + (0.618 * leaf as f64).fract() / 2.0)).collect()
    }

    fn objection(&self) -> Option<Objection> {
        let at_ordinary = ORDINARY.into_iter().find_map(|size| self.at_ordinary_inputs(&self.inputs(size)));
        at_ordinary.or_else(|| (self.are_alike && self.spoils_a_cancellation()).then_some(CANCELS))
    }

    fn at_ordinary_inputs(&self, inputs: &[f64]) -> Option<Objection> {
        let old = self.old.result(inputs, self.precision);
        let new = self.new.result(inputs, self.precision);
        if old.noise.is_infinite() || new.noise.is_infinite() {
            return self.are_alike.then_some("a product would overflow or underflow on one side only");
        }
        let least = if self.are_alike { self.unit(inputs) } else { 1.0 };
        let is_noisier =
            |a: Estimate, b: Estimate| a.noise > self.largest_ratio * b.noise.max(a.value.abs()).max(least);
        if is_noisier(old, new) {
            Some("a large term is added and taken away again, which rounds on purpose")
        } else {
            is_noisier(new, old).then_some(CANCELS)
        }
    }

    /// The size of an ordinary result near these inputs: how far it moves with one of them, and 1 at most.
    fn unit(&self, inputs: &[f64]) -> f64 {
        let here = self.old.result(inputs, Precision::Double).value;
        let steps = (0..self.leaves.min(MOST_LEAVES)).map(|leaf| {
            let moved = with_input(inputs, leaf, inputs[leaf] + 1.0);
            (self.old.result(&moved, Precision::Double).value - here).abs()
        });
        let largest = steps.fold(0.0, f64::max);
        if largest == 0.0 { 1.0 } else { largest.min(1.0) }
    }

    fn spoils_a_cancellation(&self) -> bool {
        self.cancelling_inputs().iter().any(|inputs| self.is_spoilt(inputs, 0.0))
            || self.close_inputs().any(|inputs| self.is_spoilt(&inputs, self.unit(&inputs)))
    }

    /// One channel's constants may be small by chance, so it is held only to the size of an ordinary result.
    fn spoils_a_channel(&self) -> bool {
        self.are_alike && self.cancelling_inputs().iter().any(|inputs| self.is_spoilt(inputs, self.unit(inputs)))
    }

    /// Whether the new result has lost too many digits beside the old one, which counts as of size `least` or more.
    fn is_spoilt(&self, inputs: &[f64], least: f64) -> bool {
        let old = self.old.result(inputs, self.precision);
        let new = self.new.result(inputs, self.precision);
        let size = old.noise.max(old.value.abs()).max(least);
        let size = if size == 0.0 { self.unit(inputs) } else { size };
        old.value.is_finite() && new.noise > self.largest_ratio * size
    }

    /// For each old difference of two leaves, inputs at which both are large and equal.
    fn close_inputs(&self) -> impl Iterator<Item = Vec<f64>> {
        self.old.differences().map(|[a, b]| with_input(&with_input(&self.inputs(SMALL), a, LARGE), b, LARGE))
    }

    /// For each old sum, inputs that make it 0, if it is linear in the leaf that moves it most.
    fn cancelling_inputs(&self) -> Vec<Vec<f64>> {
        let small = self.inputs(SMALL);
        let trace_with = |leaf, input| self.old.trace(&with_input(&small, leaf, input), Precision::Double);
        let leaves = 0..self.leaves.min(MOST_LEAVES);
        let traces: Vec<_> = leaves.clone().map(|leaf| [1.0, 2.0].map(|input| trace_with(leaf, input))).collect();
        let cancelling = |sum: usize| {
            let slope = |leaf: usize| traces[leaf][1][sum].value - traces[leaf][0][sum].value;
            let leaf = leaves.clone().max_by(|&a, &b| slope(a).abs().total_cmp(&slope(b).abs()))?;
            let root = 1.0 - traces[leaf][0][sum].value / slope(leaf);
            self.precision.round(root).is_finite().then(|| with_input(&small, leaf, root))
        };
        self.old.sums().filter_map(cancelling).collect()
    }
}

fn with_input(inputs: &[f64], leaf: usize, input: f64) -> Vec<f64> {
    let mut inputs = inputs.to_vec();
    inputs[leaf] = input;
    inputs
}
