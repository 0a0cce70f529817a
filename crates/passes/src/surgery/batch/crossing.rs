//! Nodes that work along the axis that holds the batch, or whose operands hold it in different places.

use anyhow::Result;
use surgec_analysis::{Traits, View};
use surgec_ir::{NewNode, NodeId, Position, ValueId};

use super::repair::{Place, Repairer, Suspect};
use super::rows::RowPlan;

impl Repairer<'_> {
    /// Repairs such a node, or else notes it as a suspect.
    pub(super) fn uncross(&mut self, node: NodeId) -> Result<()> {
        let view = View::new(self.module, &self.facts, self.operators).node(node);
        let broadcasts = view.is(Traits::ELEMENTWISE);
        let Some(plan) = RowPlan::of(view) else { return Ok(()) };
        let first = self.module[node].input(0).and_then(|data| Some((data, self.place(data)?)));
        let crossed = first.filter(|(_, place)| plan.axes.contains(&place.axis));
        let is_crossing = match self.module[node].kind() {
            _ if broadcasts => !self.agree(node, 0),
            "MatMul" => !self.multiplies_rows(node),
            "Concat" => !self.joins_rows(node, plan.axes[0]),
            // Sizes that agree with the data's have been repaired.
            "Expand" => crossed.is_some_and(|(data, place)| self.old_dim(data, place.axis) == Some(1)),
            _ => crossed.is_some(),
        };
        if !is_crossing {
            return Ok(());
        }
        if plan.combines && crossed.is_some_and(|(data, place)| self.is_own_axis(data, place.axis)) {
            self.suspect(Suspect::Mixes(node));
        } else if !self.by_rows(node, plan)? {
            self.suspect(Suspect::Unrepaired(node));
        }
        Ok(())
    }

    /// Each input that has the batch, with its place. The axis counts from the end, where the last is 1.
    pub(super) fn places_from_the_end(&self, node: NodeId) -> Vec<(ValueId, Place)> {
        let from_the_end = |&input: &ValueId| {
            let place = self.place(input)?;
            Some((input, Place { axis: self.facts[input].rank()? - place.axis, ..place }))
        };
        self.module[node].inputs().iter().flatten().filter_map(from_the_end).collect()
    }

    /// Whether the operands broadcast as they did: all that have the batch have it in one place, before the `kept` last
    /// axes, and the others have one entry there.
    fn agree(&self, node: NodeId, kept: usize) -> bool {
        let places = self.places_from_the_end(node);
        let Some(&(first, place)) = places.first() else { return true };
        let dim_at = |value: ValueId| self.facts[value].shape()?.iter().rev().nth(place.axis - 1).copied();
        let fits = |&input: &ValueId| match places.iter().find(|(own, _)| *own == input) {
            Some(&(_, own)) => own == place && dim_at(input) == dim_at(first),
            None => self.depends(input) || dim_at(input).is_none_or(|dim| dim == 1),
        };
        place.axis > kept && self.module[node].inputs().iter().flatten().all(fits)
    }

    /// Whether a MatMul's batch lies among its stacked matrices, or in the rows or columns of its result alone.
    fn multiplies_rows(&self, node: NodeId) -> bool {
        let free_axis = |input: ValueId| if self.module[node].input(0) == Some(input) { 2 } else { 1 };
        matches!(self.places_from_the_end(node)[..], [(input, place)] if place.axis == free_axis(input))
            || self.agree(node, 2)
    }

    /// Whether all operands of a Concat have the batch in one place, which is not on its axis.
    fn joins_rows(&self, node: NodeId, axis: usize) -> bool {
        let places: Vec<Option<Place>> =
            self.module[node].inputs().iter().flatten().map(|&own| self.place(own)).collect();
        let is_unclear =
            self.module[node].inputs().iter().flatten().any(|&own| self.place(own).is_none() && self.depends(own));
        is_unclear || places.iter().all(|&place| place == places[0] && place.is_none_or(|place| place.axis != axis))
    }

    /// Gives a Gemm's addend a node of its own if it has an entry for each row of a matrix that now holds the batch.
    pub(super) fn separate_addend(&mut self, node: NodeId) -> Result<Option<NodeId>> {
        let gemm = &self.module[node];
        let (Some(rows), Some(addend), Some(result)) = (gemm.input(0), gemm.input(2), gemm.output(0)) else {
            return Ok(None);
        };
        let has_rows = self.facts[addend].shape().is_some_and(|dims| dims.len() == 2 && dims[0] != 1);
        let is_plain = gemm.float("beta").is_none_or(|beta| beta == 1.0) && self.module.opset() >= 11;
        if !(has_rows && is_plain && (self.place(rows).is_some() || self.place(addend).is_some())) {
            return Ok(None);
        }
        let inputs = gemm.inputs()[..2].to_vec();
        let product = NewNode::new("Gemm", inputs).named(gemm.name()).attributes(gemm.attributes().clone());
        let product = self.add(node, product)?;
        self.stand_in(product, result);
        self.inherit_place(node, product);
        let sum = self.module.add_node(Position::Before(node), NewNode::new("Add", [product, addend]))?;
        if let Some(new) = self.module[sum].output(0) {
            self.stand_in(new, result);
            self.module.rename_value(new, self.module[result].name().clone());
            self.module.replace_uses(result, new)?;
        }
        self.module.remove_node(node)?;
        Ok(Some(sum))
    }
}
