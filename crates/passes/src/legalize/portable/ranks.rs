//! Tensors with more axes than the target allows.
//!
//! A node runs on operands whose axes are merged wherever it treats neighbours alike, between Reshapes. Those still touch
//! the large tensors, until the nodes on both sides of one are repaired and the two Reshapes there become one.

use std::ops::Range;

use surgec_analysis::{NodeRef, Refusal, RefusalKind, Traits, ValueRef};
use surgec_ir::{Dim, Tensor};

use super::movement::constant_target;
use crate::framework::{Operand, Patch};
use crate::legalize::computed_shapes;
use crate::legalize::repair::{Case, Repair};

/// Any Transpose can be made of those with this many axes, and no tensor with fewer is thought too large.
const SMALL_RANK: usize = 4;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::patching("bypassed-axes", "Reshape(Reshape(x)) = Reshape(x), without the tensor between", "", bypassed),
        Repair::patching("merged-axes", "neighbouring axes that a node treats alike become one", "", merged),
        Repair::patching("transpose-in-steps", "a Transpose of many axes is several of four", "Transpose", in_steps),
    ]
}

fn is_about_rank(refusal: &Refusal) -> bool {
    matches!(refusal.kind, RefusalKind::Rank(_))
}

/// Whether this is a Reshape that a repair leaves beside a tensor with too many axes.
pub(in crate::legalize) fn is_seam(node: NodeRef, refusals: &[Refusal]) -> bool {
    node.kind() == "Reshape" && refusals.iter().all(is_about_rank)
}

/// The node, if the target objects to the number of its axes, and they are many.
fn oversized(case: Case<'_>) -> Option<NodeRef<'_>> {
    let node = case.node;
    let most = node.inputs().chain(node.outputs()).filter_map(ValueRef::rank).max()?;
    node.require(most >= SMALL_RANK && case.refusals.iter().any(is_about_rank), "it has few enough axes")?;
    Some(node)
}

fn reshape(patch: &mut Patch, node: NodeRef, value: Operand, from: &[Dim], to: &[Dim]) -> Option<Operand> {
    if from == to {
        return Some(value);
    }
    match constant_target(from, to) {
        Some(target) => Some(patch.op("Reshape", (value, Tensor::vector(&target)))),
        None => computed_shapes::reshaped(patch, node, value, to),
    }
}

/// A value of the graph in another shape. A constant is reshaped on the spot.
fn reshape_input(patch: &mut Patch, node: NodeRef, value: ValueRef, to: &[Dim]) -> Option<Operand> {
    match value.stored().filter(|_| value.shape() != Some(to)) {
        Some(tensor) => {
            let sizes: Vec<usize> = to.iter().map(|dim| dim.as_size()).collect::<Option<_>>()?;
            Some(patch.weight(value, tensor.reshaped(&sizes).ok()?))
        }
        None => reshape(patch, node, value.into(), value.shape()?, to),
    }
}

fn bypassed(case: Case) -> Option<Patch> {
    let node = oversized(case).filter(|node| node.is(Traits::RESHAPES))?;
    let between = node.input(0)?;
    let source = between.producer().filter(|maker| maker.is(Traits::RESHAPES))?.input(0)?;
    let mut patch = Patch::new(node);
    let result = reshape_input(&mut patch, node, source, node.output(0)?.shape()?)?;
    patch.finish(result)
}

/// Runs of neighbouring axes, each of which becomes one axis.
struct Groups(Vec<Range<usize>>);

impl Groups {
    /// Neighbours join if they have the same role. An axis without a role stays alone, and one that is `idle` joins any.
    fn by<Role: PartialEq>(rank: usize, role: impl Fn(usize) -> Option<Role>, idle: impl Fn(usize) -> bool) -> Self {
        let mut groups: Vec<Range<usize>> = Vec::new();
        let mut current: Option<Option<Role>> = None;
        for axis in 0..rank {
            let own = role(axis);
            let joins = match &current {
                _ if own.is_none() => false,
                Some(previous) => previous.is_some() && (idle(axis) || *previous == own),
                None => true,
            };
            match groups.last_mut().filter(|_| joins) {
                Some(group) => group.end = axis + 1,
                None => groups.push(axis..axis + 1),
            }
            if !joins || !idle(axis) {
                current = (own.is_none() || !idle(axis)).then_some(own);
            }
        }
        Self(groups)
    }

    /// All axes join, except these.
    fn around(rank: usize, kept: &[usize]) -> Self {
        Self::by(rank, |axis| (!kept.contains(&axis)).then_some(()), |_| false)
    }

    fn rank(&self) -> usize {
        self.0.last().map_or(0, |last| last.end)
    }

    /// The merged dims of a shape, which broadcasts to the groups' rank.
    fn merge(&self, shape: &[Dim]) -> Vec<Dim> {
        let shape = with_rank(shape, self.rank());
        self.0.iter().map(|group| shape[group.clone()].iter().copied().product()).collect()
    }

    fn place_of(&self, axis: usize) -> i64 {
        self.0.iter().take_while(|group| group.end <= axis).count() as i64
    }
}

fn with_rank(shape: &[Dim], rank: usize) -> Vec<Dim> {
    [&vec![Dim::ONE; rank.saturating_sub(shape.len())], shape].concat()
}

/// The groups for operands that broadcast to `result`. Its last `kept` axes stay.
fn broadcast_groups(operands: &[ValueRef], result: &[Dim], kept: usize) -> Option<Groups> {
    let shapes: Vec<Vec<Dim>> =
        operands.iter().map(|operand| Some(with_rank(operand.shape()?, result.len()))).collect::<Option<_>>()?;
    let role = |axis: usize| {
        let is_decided = |shape: &Vec<Dim>| shape[axis] == 1 || shape[axis] == result[axis];
        let spans = || shapes.iter().map(|shape| shape[axis] != 1).collect::<Vec<bool>>();
        (axis + kept < result.len() && shapes.iter().all(is_decided)).then(spans)
    };
    Some(Groups::by(result.len(), role, |axis| result[axis] == 1))
}

/// How a node runs on fewer axes.
struct Plan {
    groups: Groups,
    /// How many of the first inputs have the merged axes.
    operands: usize,
    setting: Setting,
}

/// What names the axes that the node works along.
enum Setting {
    Nothing,
    Axis(usize),
    Axes(Vec<usize>),
    Pads(Vec<(Dim, Dim)>),
}

impl Plan {
    fn of(node: NodeRef) -> Option<Self> {
        let call = node.call();
        let operands: Vec<ValueRef> = node.inputs().collect();
        let result = node.output(0)?.shape()?;
        let rank = node.input(0)?.rank()?;
        let along = |default: i64, operands: usize| {
            let axis = call.axis(default).ok()?;
            Some(Self { groups: Groups::around(rank, &[axis]), operands, setting: Setting::Axis(axis) })
        };
        let broadcasting = |kept: usize| {
            let groups = broadcast_groups(&operands, result, kept)?;
            Some(Self { groups, operands: node.node().inputs().len(), setting: Setting::Nothing })
        };
        match node.kind() {
            _ if node.is(Traits::ELEMENTWISE) => broadcasting(0),
            "MatMul" if operands.iter().all(|operand| operand.rank() >= Some(2)) => broadcasting(2),
            "Concat" => along(0, operands.len()),
            "ArgMax" | "ArgMin" | "Gather" | "Split" => along(0, 1),
            "TopK" => along(-1, 1),
            "LogSoftmax" | "Softmax" if node.opset() >= 13 => along(-1, 1),
            "LogSoftmax" | "Softmax" if call.axis(1).ok()? + 1 == rank => along(1, 1),
            "LayerNormalization" | "RMSNormalization" if node.outputs().count() == 1 => {
                let axis = call.axis(-1).ok()?;
                let is_per_row =
                    operands[1..].iter().all(|operand| operand.rank().is_some_and(|own| own <= rank - axis));
                let groups = Groups::around(rank, &(axis..rank).collect::<Vec<_>>());
                is_per_row.then_some(Self { groups, operands: 1, setting: Setting::Axis(axis) })
            }
            "Slice" if node.opset() >= 10 => {
                let axes: Vec<usize> = call.slices().ok()?.iter().map(|slice| slice.axis).collect();
                Some(Self { groups: Groups::around(rank, &axes), operands: 1, setting: Setting::Axes(axes) })
            }
            "Pad" => {
                let pads = call.pad_amounts().ok()?;
                let padded: Vec<usize> = (0..rank).filter(|&axis| pads[axis].0 != 0 || pads[axis].1 != 0).collect();
                Some(Self { groups: Groups::around(rank, &padded), operands: 1, setting: Setting::Pads(pads) })
            }
            _ if node.is(Traits::REDUCTION) => {
                let axes = call.reduced_axes().ok().filter(|axes| !axes.is_empty())?;
                let groups = Groups::by(rank, |axis| Some(axes.contains(&axis)), |_| false);
                Some(Self { groups, operands: 1, setting: Setting::Axes(axes) })
            }
            _ => None,
        }
    }

    /// The shape in which the node gives an output.
    fn result_shape(&self, node: NodeRef, output: &[Dim]) -> Option<Vec<Dim>> {
        let merged = || Some(self.groups.merge(node.input(0)?.shape()?));
        let place = |axis: usize| self.groups.place_of(axis) as usize;
        match &self.setting {
            Setting::Axis(axis) if node.kind() == "Gather" => {
                let merged = merged()?;
                let indices = node.input(1)?.fact().count()?;
                Some([&merged[..place(*axis)], &[indices], &merged[place(*axis) + 1..]].concat())
            }
            Setting::Axis(axis) if output.len() < self.groups.rank() => Some(
                merged()?.into_iter().enumerate().filter(|(at, _)| *at != place(*axis)).map(|(_, dim)| dim).collect(),
            ),
            Setting::Axes(axes) if output.len() < self.groups.rank() => {
                let is_kept = |at: usize| axes.iter().all(|&axis| place(axis) != at);
                Some(merged()?.into_iter().enumerate().filter(|(at, _)| is_kept(*at)).map(|(_, dim)| dim).collect())
            }
            _ => Some(self.groups.merge(output)),
        }
    }
}

fn merged(case: Case) -> Option<Patch> {
    let node = oversized(case)?;
    if node.kind() == "Transpose" {
        let moves = Moves::of(node)?;
        node.require(moves.order.len() < node.input(0)?.rank()?, "no axes move together")?;
        return moves.emit(node, std::slice::from_ref(&moves.order));
    }
    let plan = Plan::of(node)?;
    let groups = &plan.groups;
    let indices = node.input(1).filter(|indices| node.kind() == "Gather" && indices.rank() != Some(1));
    let has_many_indices = indices.is_some_and(|indices| indices.rank() > Some(1));
    node.require(groups.0.len() < groups.rank() || has_many_indices, "it treats no two axes alike")?;

    let mut patch = Patch::new(node);
    let mut inputs = Vec::new();
    for (index, input) in (0..plan.operands).filter_map(|index| Some((index, node.input(index)?))) {
        let mut shape = groups.merge(input.shape()?);
        // What broadcasts keeps its few axes, so that a weight stays a matrix and a bound a scalar.
        let spare = shape.len().saturating_sub(input.rank()?);
        shape.drain(..spare);
        inputs.push((index, reshape_input(&mut patch, node, input, &shape)?));
    }
    if let Some(indices) = indices {
        inputs.push((1, reshape_input(&mut patch, node, indices, &[indices.fact().count()?])?));
    }
    let copy = inputs.into_iter().fold(patch.copy(node), |copy, (index, input)| copy.input(index, input));
    let places = |axes: &[usize]| axes.iter().map(|&axis| groups.place_of(axis)).collect::<Vec<i64>>();
    let copy = match &plan.setting {
        Setting::Nothing => copy,
        Setting::Axis(axis) => copy.attr("axis", groups.place_of(*axis)),
        Setting::Axes(axes) if node.kind() == "Slice" => {
            copy.input(3, Tensor::vector(&places(axes)).cast(node.input(1)?.elem()?).ok()?)
        }
        Setting::Axes(axes) => {
            let mut places = places(axes);
            places.dedup();
            copy.list("axes", &places)
        }
        Setting::Pads(pads) => {
            let (before, after): (Vec<Dim>, Vec<Dim>) = groups.0.iter().map(|group| pads[group.start]).unzip();
            let pads: Vec<i64> = before.into_iter().chain(after).map(Dim::as_int).collect::<Option<_>>()?;
            copy.input(3, Operand::ABSENT).list("pads", &pads)
        }
    };
    let results = copy.some(node.node().outputs().iter().map(Option::is_some).collect());
    for (index, result) in results.into_iter().enumerate() {
        let Some(output) = node.output(index) else { continue };
        let restored = reshape(&mut patch, node, result, &plan.result_shape(node, output.shape()?)?, output.shape()?)?;
        patch.replace(output, restored);
    }
    Some(patch)
}

/// A Transpose without its axes of size 1, and with those that stay neighbours as one.
struct Moves {
    sizes: Vec<Dim>,
    order: Vec<usize>,
}

impl Moves {
    fn of(transpose: NodeRef) -> Option<Self> {
        let shape = transpose.input(0)?.shape()?;
        let mut perm = transpose.call().permutation().ok()?;
        perm.retain(|&axis| shape[axis] != 1);
        let follows = |a: &usize, b: &usize| a < b && (a + 1..*b).all(|between| shape[between] == 1);
        let runs: Vec<&[usize]> = perm.chunk_by(follows).collect();
        let mut in_source = runs.clone();
        in_source.sort_unstable();
        let sizes = in_source.iter().map(|run| run.iter().map(|&axis| shape[axis]).product()).collect();
        let order = runs.iter().map(|run| in_source.partition_point(|other| other < run)).collect();
        Some(Self { sizes, order })
    }

    /// The patch that takes the axes through these orders, with one Transpose for each. That merges what it can.
    fn emit(&self, node: NodeRef, orders: &[Vec<usize>]) -> Option<Patch> {
        let source = node.input(0)?;
        let mut patch = Patch::new(node);
        let mut value = Operand::from(source);
        let mut shape = source.shape()?.to_vec();
        let mut current: Vec<usize> = (0..self.sizes.len()).collect();
        for order in orders.iter().filter(|order| order.len() > 1) {
            let place = |axis: usize| current.iter().position(|&own| own == axis);
            let runs: Vec<&[usize]> = order.chunk_by(|&a, &b| place(a).map(|at| at + 1) == place(b)).collect();
            let mut before = runs.clone();
            before.sort_by_key(|run| place(run[0]));
            let sizes = |runs: &[&[usize]]| -> Vec<Dim> {
                runs.iter().map(|run| run.iter().map(|&axis| self.sizes[axis]).product()).collect()
            };
            let perm: Vec<usize> =
                runs.iter().map(|run| before.iter().position(|other| other == run)).collect::<Option<_>>()?;
            value = reshape(&mut patch, node, value, &shape, &sizes(&before))?;
            value = patch.node("Transpose", [value]).attr("perm", perm).one();
            shape = sizes(&runs);
            current = order.clone();
        }
        let result = reshape(&mut patch, node, value, &shape, node.output(0)?.shape()?)?;
        patch.finish(result)
    }
}

/// Each step brings the next axes forward past those in their way: `[done, others, next, rest]` has four axes.
fn in_steps(case: Case) -> Option<Patch> {
    let node = oversized(case)?;
    let moves = Moves::of(node)?;
    node.require(moves.order.len() > SMALL_RANK, "it has few enough axes")?;
    let mut current: Vec<usize> = (0..moves.order.len()).collect();
    let mut orders = Vec::new();
    for (place, wanted) in moves.order.iter().enumerate() {
        let found = current.iter().position(|axis| axis == wanted)?;
        if found > place {
            let length = current[found..].iter().zip(&moves.order[place..]).take_while(|(a, b)| a == b).count();
            current[place..found + length].rotate_right(length);
            orders.push(current.clone());
        }
    }
    moves.emit(node, &orders)
}
