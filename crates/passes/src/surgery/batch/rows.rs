//! Running a node on each row of the batch, where it works along the axis that holds the batch.
//!
//! Its operands get the batch as a further first axis, in front of the shape that they had for one row. The node works
//! one axis further back, and its results get their old rank again, with the batch leading their first axis.

use anyhow::{Context, Result};
use surgec_analysis::{NodeRef, Traits, ValueRef, moved_attributes, normal_axis};
use surgec_ir::{Attributes, Dim, NewNode, NodeId, Tensor, ValueId};

use super::repair::{Place, Repairer};

/// A node as it is for one row.
pub(super) struct RowPlan {
    /// How many of the first inputs hold data.
    operands: usize,
    /// The rank that those broadcast to.
    rank: usize,
    attributes: Attributes,
    /// Further inputs that change, by position.
    settings: Vec<(usize, Option<Tensor>)>,
    /// The axes of the first input that the node works along.
    pub(super) axes: Vec<usize>,
    /// Whether it computes one result from all entries along those, as a sum does.
    pub(super) combines: bool,
}

impl RowPlan {
    /// The plan of a node whose axes are known.
    pub(super) fn of(node: NodeRef) -> Option<Self> {
        let call = node.call();
        let rank = node.input(0)?.rank()?;
        let attributes = node.node().attributes().clone();
        let mut plan = Self { operands: 1, rank, attributes, settings: Vec::new(), axes: Vec::new(), combines: false };
        let shifted = |axes: &[usize]| axes.iter().map(|&axis| axis as i64 + 1).collect::<Vec<_>>();
        let default_axis = match node.kind() {
            "Hardmax" | "LogSoftmax" | "Softmax" if node.opset() < 13 => Some(1),
            "Hardmax" | "LayerNormalization" | "LogSoftmax" | "LpNormalization" | "RMSNormalization" | "Softmax"
            | "TopK" => Some(-1),
            "ArgMax" | "ArgMin" | "Concat" | "Gather" | "Split" => Some(0),
            _ => None,
        };
        if let Some(default) = default_axis {
            let axis = call.axis(default).ok()?;
            let spans_the_rest = default == 1 || matches!(node.kind(), "LayerNormalization" | "RMSNormalization");
            plan.attributes.set("axis", axis + 1);
            plan.axes = (axis..if spans_the_rest { rank } else { axis + 1 }).collect();
            plan.combines = !matches!(node.kind(), "Concat" | "Gather" | "Split");
            plan.operands = if node.kind() == "Concat" { node.node().inputs().len() } else { 1 };
            return Some(plan);
        }
        match node.kind() {
            "CumSum" => {
                let axis = normal_axis(*call.input_ints(1).ok()?.first()?, rank).ok()?;
                plan.settings.push((1, Some(Tensor::scalar(axis as i64 + 1))));
                (plan.axes, plan.combines) = (vec![axis], true);
            }
            "Expand" | "Tile" => {
                let entries = call.input_ints(1).ok()?;
                plan.rank = rank.max(entries.len());
                let ones = vec![1; 1 + plan.rank - entries.len()];
                plan.settings.push((1, Some(Tensor::vector(&[&ones, &entries[..]].concat()))));
                let grows = |axis: &usize| (axis + entries.len()).checked_sub(rank).is_some_and(|at| entries[at] != 1);
                plan.axes = (0..rank).filter(grows).collect();
            }
            "Pad" => {
                let amounts = call.pad_amounts().ok()?;
                plan.axes = (0..rank).filter(|&axis| amounts[axis].0 != 0 || amounts[axis].1 != 0).collect();
                let (before, after): (Vec<Dim>, Vec<Dim>) = amounts.into_iter().unzip();
                let pads = [&[Dim::ZERO], &before[..], &[Dim::ZERO], &after[..]].concat();
                plan.set_list(node, "pads", pads.into_iter().map(Dim::as_int).collect::<Option<_>>()?);
                plan.settings.push((3, None));
            }
            "Slice" => {
                let slices = call.slices().ok()?;
                let axes: Vec<usize> = slices.iter().map(|slice| slice.axis).collect();
                plan.set_list(node, "axes", shifted(&axes));
                if let Some((_, list)) = plan.settings.last_mut() {
                    *list = Some(list.as_ref()?.cast(node.input(1)?.elem()?).ok()?);
                }
                let is_fixed = |(start, end): (Dim, Dim)| start.as_int().and(end.as_int()).is_some();
                plan.axes =
                    slices.iter().filter(|own| !own.is_whole() && is_fixed(own.written)).map(|own| own.axis).collect();
            }
            _ if node.is(Traits::REDUCTION) => {
                plan.axes = call.reduced_axes().ok().filter(|axes| !axes.is_empty())?;
                plan.set_list(node, "axes", shifted(&plan.axes));
                plan.combines = true;
            }
            _ if node.is(Traits::ELEMENTWISE) || node.kind() == "MatMul" => {
                let ranks: Vec<usize> = node.inputs().map(ValueRef::rank).collect::<Option<_>>()?;
                plan.operands = node.node().inputs().len();
                plan.rank = ranks.iter().copied().max()?;
                return (node.kind() != "MatMul" || ranks.iter().all(|&rank| rank >= 2)).then_some(plan);
            }
            _ => return None,
        }
        Some(plan)
    }

    fn set_list(&mut self, node: NodeRef, name: &str, values: Vec<i64>) {
        match moved_attributes(node.kind()).find(|moved| moved.name == name && moved.since <= node.opset()) {
            Some(moved) => self.settings.push((moved.input, Some(Tensor::vector(&values)))),
            None => self.attributes.set(name, values),
        }
    }
}

impl Repairer<'_> {
    /// Replaces a node by one that works on each row. It is false if that cannot be done: the old batch must be 1,
    /// since constants may treat the rows of a larger one differently, and the other sizes must be fixed.
    pub(super) fn by_rows(&mut self, node: NodeId, plan: RowPlan) -> Result<bool> {
        let mut inputs = self.module[node].inputs().to_vec();
        let outputs = self.module[node].outputs().to_vec();
        let has_rows = |value: &ValueId| self.row_sizes(*value).is_some();
        let (operands, others) = inputs.split_at(plan.operands);
        let is_ready = operands
            .iter()
            .flatten()
            .all(|input| has_rows(input) && (self.place(*input).is_some() || !self.depends(*input)))
            && others.iter().flatten().all(|&input| !self.depends(input))
            && outputs.iter().flatten().all(|output| self.row_sizes(*output).is_some_and(|sizes| !sizes.is_empty()));
        if self.batch.size != 1 || !is_ready {
            return Ok(false);
        }
        let is_concat = self.module[node].kind() == "Concat";
        for input in inputs[..plan.operands].iter_mut().flatten() {
            if self.place(*input).is_some() {
                *input = self.unfolded(node, *input, plan.rank)?;
            } else if is_concat {
                let shape = self.ones_with_batch(node, plan.rank + 1, 0)?;
                *input = self.add(node, NewNode::new("Expand", [*input, shape]))?;
            }
        }
        for (index, tensor) in plan.settings {
            inputs.resize(inputs.len().max(index + 1), None);
            inputs[index] = tensor.map(|tensor| self.tensor(tensor));
        }
        inputs.truncate(inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        let old = &self.module[node];
        let new = NewNode::new(old.op().clone(), inputs).named(old.name()).attributes(plan.attributes);
        let new =
            self.add_node(node, new.named_outputs(outputs.iter().map(|output| output.map(|_| Default::default()))))?;
        for (old, new) in outputs.into_iter().zip(self.module[new].outputs().to_vec()) {
            if let Some((old, new)) = old.zip(new) {
                let folded = self.folded(node, new, old)?;
                self.module.rename_value(folded, self.module[old].name().clone());
                self.module.replace_uses(old, folded)?;
            }
        }
        self.module.remove_node(node)?;
        Ok(true)
    }

    /// The shape that a value had in the original, if that is fixed and not empty.
    pub(super) fn row_sizes(&self, value: ValueId) -> Option<Vec<i64>> {
        let sizes = self.old_fact(value).sizes().filter(|sizes| !sizes.contains(&0))?;
        Some(sizes.into_iter().map(|size| size as i64).collect())
    }

    /// The value as `[batch, *row]`, where the row has `rank` axes.
    fn unfolded(&mut self, before: NodeId, value: ValueId, rank: usize) -> Result<ValueId> {
        let (Place { axis, outer }, sizes) = self.place(value).zip(self.row_sizes(value)).context("it has no rows")?;
        let outside = outer * sizes[..axis].iter().product::<i64>();
        let inside = sizes.iter().product::<i64>() / outside;
        let mut rows = value;
        if outside > 1 {
            let around = self.reshaped(before, value, &[outside, -1, inside])?;
            rows = self.add(before, NewNode::new("Transpose", [around]).attr("perm", [1, 0, 2]))?;
        }
        self.reshaped(before, rows, &[vec![-1], vec![1; rank.saturating_sub(sizes.len())], sizes].concat())
    }

    /// `[batch, *row]` in the rank of the value that it stands for.
    fn folded(&mut self, before: NodeId, rows: ValueId, stands_for: ValueId) -> Result<ValueId> {
        let mut target = self.row_sizes(stands_for).filter(|sizes| !sizes.is_empty()).context("it has no rows")?;
        target[0] = -1;
        let folded = self.reshaped(before, rows, &target)?;
        self.stand_in(folded, stands_for);
        Ok(folded)
    }

    /// The value with the batch leading its first axis, if it is elsewhere and can be moved.
    pub(super) fn with_batch_first(&mut self, before: NodeId, value: ValueId) -> Result<Option<ValueId>> {
        let is_elsewhere = self.place(value).is_some_and(|place| place != Place { axis: 0, outer: 1 });
        let Some(sizes) = self.row_sizes(value).filter(|_| is_elsewhere && self.batch.size == 1) else {
            return Ok(None);
        };
        let rows = self.unfolded(before, value, sizes.len())?;
        self.folded(before, rows, value).map(Some)
    }

    pub(super) fn reshaped(&mut self, before: NodeId, value: ValueId, target: &[i64]) -> Result<ValueId> {
        let target = self.constant(target);
        self.add(before, NewNode::new("Reshape", [value, target]))
    }
}
