//! The tables of cosines and sines. Exporters repeat each angle for both features of a pair, and the operator wants it
//! once, so the two must be proved equal.

use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::{Array, Tensor, ValueId};

use super::lanes::{Lane, Tail};
use crate::framework::{Operand, Patch};

/// How many nodes are followed back from a table.
const MOST_STEPS: usize = 10;
/// A larger stored table is not read.
const LARGEST_READ: usize = 1 << 25;

/// Two lanes of one tensor with the same `id` are equal, or opposite if only one is negated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub(super) id: usize,
    pub(super) is_negated: bool,
}

/// The classes of the tables that a run of the pass has met. All layers read the same ones.
#[derive(Default)]
pub(super) struct Tables {
    known: FxHashMap<(ValueId, usize), Vec<Class>>,
}

fn is_elementwise(node: &NodeRef) -> bool {
    (node.is(Traits::ELEMENTWISE) || node.kind() == "Cast") && node.is_deterministic()
}

impl Tables {
    pub(super) fn class(&mut self, lane: Lane) -> Class {
        self.class_within(lane, MOST_STEPS)
    }

    fn class_within(&mut self, lane: Lane, steps: usize) -> Class {
        let key = (lane.tail.value.id(), lane.tail.axes);
        if !self.known.contains_key(&key) {
            let classes = self.classify(lane.tail, steps).unwrap_or_default();
            self.known.insert(key, classes);
        }
        self.known[&key].get(lane.index).copied().unwrap_or(Class { id: lane.index, is_negated: false })
    }

    fn classify(&mut self, tail: Tail, steps: usize) -> Option<Vec<Class>> {
        let width = tail.width()?;
        if let Some(tensor) = tail.value.constant() {
            return of_constant(tensor, width);
        }
        let steps = steps.checked_sub(1)?;
        let node = tail.value.producer()?;
        let (operands, is_odd) = match is_elementwise(&node) {
            true => {
                let is_odd = matches!(node.kind(), "Mul" | "Div" | "Neg" | "Sin") && tail.value.elem()?.is_float();
                (node.inputs().map(|input| tail.repeating(input)).collect::<Option<_>>()?, is_odd)
            }
            false => (vec![tail.sources()?], true),
        };
        let mut ids = FxHashMap::default();
        let class = |index: usize| {
            let mut is_negated = false;
            let mut key = Vec::new();
            for lane in operands.iter().map(|lanes| lanes[index]) {
                let mut class = self.class_within(lane, steps);
                is_negated ^= is_odd && std::mem::take(&mut class.is_negated);
                key.push((lane.tail.value.id(), class));
            }
            Class { id: *ids.entry(key).or_insert(index), is_negated }
        };
        Some((0..width).map(class).collect())
    }
}

fn of_constant(tensor: &Tensor, width: usize) -> Option<Vec<Class>> {
    let is_narrow = tensor.elem().is_float() && tensor.elem().bits() <= 32;
    let values: Vec<f32> = (is_narrow && tensor.len() <= LARGEST_READ).then(|| tensor.to_vec())??;
    // From the last row, since the first has the angle 0 in every lane.
    let matches = |a: usize, b: usize, sign: f32| values.rchunks(width).all(|row| row[a] == sign * row[b]);
    let class = |index: usize| {
        let like =
            |id| [false, true].into_iter().find(|&is_negated| matches(index, id, if is_negated { -1.0 } else { 1.0 }));
        let earlier = (0..index).find_map(|id| Some(Class { id, is_negated: like(id)? }));
        earlier.unwrap_or(Class { id: index, is_negated: false })
    };
    Some((0..width).map(class).collect())
}

/// Some lanes of a table with a tail of one axis. Where it can, it computes only those.
pub(super) fn narrowed(patch: &mut Patch, table: Tail, indices: &[usize]) -> Option<Operand> {
    narrowed_within(patch, table, indices, MOST_STEPS)
}

fn narrowed_within(patch: &mut Patch, table: Tail, indices: &[usize], steps: usize) -> Option<Operand> {
    let width = table.width()?;
    if indices.iter().copied().eq(0..width) {
        return Some(table.value.into());
    }
    if let Some(node) = table.value.producer().filter(|_| steps > 0 && table.value.constant().is_none()) {
        // An operand whose last dim is dynamic may have all lanes, or one.
        let has_fixed_width = |value: ValueRef| value.rank() == Some(0) || Tail { value, axes: 1 }.width().is_some();
        if is_elementwise(&node) && node.inputs().all(has_fixed_width) {
            let mut inputs = Vec::new();
            for at in 0..node.node().inputs().len() {
                let operand = node.input(at).map(|value| Tail { value, axes: 1 });
                if let Some(wide) = operand.filter(|operand| operand.width() == Some(width)) {
                    inputs.push((at, narrowed_within(patch, wide, indices, steps - 1)?));
                }
            }
            let copy = inputs.into_iter().fold(patch.copy(node), |copy, (at, input)| copy.input(at, input));
            return Some(copy.one());
        }
        let picked: Vec<Lane> =
            table.sources().map(|all| indices.iter().map(|&index| all[index]).collect()).unwrap_or_default();
        let source = picked
            .first()
            .map(|lane| lane.tail)
            .filter(|&tail| tail.axes == 1 && picked.iter().all(|lane| lane.tail == tail));
        let inner: Vec<usize> = picked.iter().map(|lane| lane.index).collect();
        match (source, node.kind()) {
            (Some(source), "Concat") => return narrowed_within(patch, source, &inner, steps - 1),
            (Some(source), "Unsqueeze") if width > 1 => {
                let input = narrowed_within(patch, source, &inner, steps - 1)?;
                return Some(patch.copy(node).input(0, input).one());
            }
            _ => {}
        }
    }
    let indices: Vec<i64> = indices.iter().map(|&index| index as i64).collect();
    Some(patch.node("Gather", (table.value, Array::vector(&indices))).attr("axis", -1).one())
}
