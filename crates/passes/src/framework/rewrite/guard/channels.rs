//! The constants of a patch, and the channels in which they are worth a look of their own.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::ValueId;

use super::arithmetic::{is_float, is_understood};
use super::region::Region;

/// A constant with more elements is not read, and counts as a value from outside.
const LARGEST_READ: usize = 1 << 20;
/// Each channel of a constant of up to this many elements is looked at. Of a larger one, only the extremes are.
const FEW_ELEMENTS: usize = 16;

/// A place in a result, as its indices from the last axis on. Missing ones are 0.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Channel(Vec<usize>);

pub(super) struct Elements {
    shape: Vec<usize>,
    values: Vec<f64>,
}

impl Elements {
    /// The element that is broadcast to a channel.
    pub(super) fn at(&self, channel: &Channel) -> f64 {
        let (mut place, mut stride) = (0, 1);
        for (&size, &index) in self.shape.iter().rev().zip(&channel.0) {
            place += index.min(size - 1) * stride;
            stride *= size;
        }
        self.values[place]
    }

    /// The finite element that has the largest `effect`.
    pub(super) fn with_largest(&self, effect: fn(f64) -> f64) -> Option<f64> {
        self.place_of_largest(effect).map(|place| self.values[place])
    }

    fn place_of_largest(&self, effect: fn(f64) -> f64) -> Option<usize> {
        let finite = (0..self.values.len()).filter(|&place| self.values[place].is_finite());
        finite.max_by(|&a, &b| effect(self.values[a]).total_cmp(&effect(self.values[b])))
    }

    fn channel_of(&self, mut place: usize) -> Channel {
        let mut indices = Vec::new();
        for &size in self.shape.iter().rev() {
            indices.push(place % size);
            place /= size;
        }
        Channel(indices)
    }

    fn telling_places(&self) -> Vec<usize> {
        let effects: [fn(f64) -> f64; 2] = [f64::abs, |value| -value.abs()];
        match self.values.len() {
            1 => Vec::new(),
            count @ ..=FEW_ELEMENTS => (0..count).collect(),
            _ => effects.into_iter().filter_map(|effect| self.place_of_largest(effect)).collect(),
        }
    }
}

/// Each is read once.
pub(super) struct Constants(FxHashMap<ValueId, Elements>);

impl Constants {
    pub(super) fn read(region: &Region) -> Self {
        // A program takes only the data of an operator that it does not understand.
        let operands = |&node: &NodeRef<'_>| if is_understood(node) { usize::MAX } else { 1 };
        let inputs = region.old.iter().chain(&region.new).flat_map(|node| node.inputs().take(operands(node)));
        let mut constants = FxHashMap::default();
        for value in inputs.chain(region.results.iter().map(|&(_, new)| new)).filter(|&value| is_float(value)) {
            let tensor = value.constant().filter(|tensor| (1..=LARGEST_READ).contains(&tensor.len()));
            if let Some(tensor) = tensor.filter(|_| !constants.contains_key(&value.id()))
                && let Some(values) = tensor.to_vec()
            {
                constants.insert(value.id(), Elements { shape: tensor.shape().to_vec(), values });
            }
        }
        Self(constants)
    }

    pub(super) fn of(&self, value: ValueRef) -> Option<&Elements> {
        self.0.get(&value.id())
    }

    /// The channels in which some constant is at an extreme. There are none if all constants are single numbers.
    pub(super) fn channels(&self) -> Vec<Channel> {
        let of_each = self
            .0
            .values()
            .flat_map(|elements| elements.telling_places().into_iter().map(|place| elements.channel_of(place)));
        let mut channels: Vec<Channel> = of_each.collect();
        channels.sort_unstable();
        channels.dedup();
        channels
    }
}
