//! Following the batch through the graph, and repairing each node that hard-codes it.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use surgec_analysis::{Facts, Operators, Traits};
use surgec_ir::{Dim, Module, NewNode, NodeId, Position, Symbol, Tensor, ValueId};

use super::Batch;
use super::placement::place;

/// Stands for each other dynamic dim while the batch is placed. Any usual stride divides it.
const SOME_SIZE: i64 = 6720;

pub(super) struct Repairer<'a> {
    module: &'a mut Module,
    operators: &'a Operators,
    fixed: &'a Facts,
    /// The facts with a dynamic batch, of the nodes visited so far.
    facts: Facts,
    batch: &'a Batch,
    symbol: Symbol,
    /// The batch at run time, as a vector of one element.
    measured: Option<ValueId>,
    /// For a dim such as `197*batch`, how much of it lay outside the batch when a Reshape last made it.
    outer_factors: FxHashMap<Dim, i64>,
}

impl<'a> Repairer<'a> {
    pub(super) fn new(
        module: &'a mut Module,
        operators: &'a Operators,
        fixed: &'a Facts,
        facts: Facts,
        batch: &'a Batch,
    ) -> Result<Self> {
        let (input, axis) = batch.axes[0];
        let symbol =
            facts[input].shape().and_then(|shape| shape[axis].as_symbol()).context("the input has no shape")?;
        Ok(Self { module, operators, fixed, facts, batch, symbol, measured: None, outer_factors: Default::default() })
    }

    pub(super) fn visit(&mut self, node: NodeId) -> Result<()> {
        let row = self.operators.of(self.module, node).map(|(row, _)| row);
        let mut outer_factor = None;
        match row.map(|row| row.kind()).filter(|_| self.fixed.fault(node).is_none()) {
            Some("Reshape") => outer_factor = self.reshape(node)?,
            Some("Resize") => self.sizes(node, 3)?,
            Some("Expand") => self.sizes(node, 1)?,
            Some("Concat") => self.concat(node)?,
            Some("LSTM" | "GRU" | "RNN") => self.recurrent(node)?,
            Some(_) if row.is_some_and(|row| row.is(Traits::ELEMENTWISE)) => self.elementwise(node)?,
            _ => {}
        }
        self.facts.update(self.module, self.operators, node);
        let made = self.module[node].output(0).and_then(|output| self.batch_in(output));
        self.outer_factors.extend(made.map(|(_, dim)| dim).zip(outer_factor));
        Ok(())
    }

    fn has_batch(&self, dim: Dim) -> bool {
        dim.symbols().contains(&self.symbol)
    }

    /// The one axis of a value that grows with the batch, and its dim.
    fn batch_in(&self, value: ValueId) -> Option<(usize, Dim)> {
        let mut axes = self.facts[value].shape()?.iter().copied().enumerate().filter(|&(_, dim)| self.has_batch(dim));
        axes.next().filter(|_| axes.next().is_none())
    }

    fn old_sizes(&self, value: ValueId) -> Option<Vec<i64>> {
        self.fixed[value].shape()?.iter().map(|dim| dim.evaluate(&|_| Some(SOME_SIZE))).collect()
    }

    /// The axis of a Reshape's result that gets the batch, and how much of that axis lies outside it.
    fn placed(&self, node: NodeId) -> Option<(usize, i64)> {
        let (data, result) = (self.module[node].input(0)?, self.module[node].output(0)?);
        let ((axis, dim), sizes) = (self.batch_in(data)?, self.old_sizes(data)?);
        let within = self.outer_factors.get(&dim).copied().unwrap_or(1);
        let outer = sizes.get(..axis)?.iter().try_fold(within, |outer, &size| outer.checked_mul(size))?;
        place(&self.old_sizes(result)?, outer, self.batch.size)
    }

    fn reshape(&mut self, node: NodeId) -> Result<Option<i64>> {
        let Some(((axis, within), target)) = self.placed(node).zip(self.module[node].input(1)) else { return Ok(None) };
        let Some(entries) = self.facts[target].contents().filter(|entries| axis < entries.len()) else {
            return Ok(None);
        };
        // A target that is computed from the batch knows better where that goes.
        if let Some(own) = entries.iter().position(|&entry| self.has_batch(entry)) {
            return Ok((own == axis).then_some(within));
        }
        let is_hard_coded = entries[axis] != -1 && entries[axis] != 0;
        let sizes = self.module[node].output(0).and_then(|result| self.fixed[result].sizes());
        let repaired = match sizes.filter(|sizes| !sizes.contains(&0)) {
            _ if !is_hard_coded => return Ok(Some(within)),
            Some(sizes) => {
                let entry = |(own, size)| if own == axis { -1 } else { size as i64 };
                self.constant(&sizes.into_iter().enumerate().map(entry).collect::<Vec<_>>())
            }
            None => self.scaled(node, target, entries.len(), axis)?,
        };
        self.repair(node, 1, repaired).map(|()| Some(within))
    }

    /// Repairs a list of output sizes whose last entry is for the last axis of input 0.
    fn sizes(&mut self, node: NodeId, index: usize) -> Result<()> {
        let found = || {
            let (data, sizes) = (self.module[node].input(0)?, self.module[node].input(index)?);
            let ((axis, _), entries) = (self.batch_in(data)?, self.facts[sizes].contents()?);
            let entry = (axis + entries.len()).checked_sub(self.facts[data].rank()?)?;
            let broadcasts = self.module[node].kind() == "Expand" && entries[entry] == 1;
            let is_old = entries[entry] == *self.fixed[data].shape()?.get(axis)? && !self.has_batch(entries[entry]);
            (is_old && !broadcasts && self.module[node].attr("axes").is_none()).then_some((sizes, entries.len(), entry))
        };
        let Some((sizes, count, entry)) = found() else { return Ok(()) };
        let repaired = self.scaled(node, sizes, count, entry)?;
        self.repair(node, index, repaired)
    }

    /// Operands such as a class token must have the batch that the others have.
    fn concat(&mut self, node: NodeId) -> Result<()> {
        let batched = self.module[node].inputs().iter().flatten().find_map(|&input| {
            let rank = self.facts[input].rank()? as i64;
            self.batch_in(input)
                .filter(|&(axis, _)| self.module[node].int("axis").map(|own| own.rem_euclid(rank)) != Some(axis as i64))
        });
        let Some((axis, _)) = batched else { return Ok(()) };
        (0..self.module[node].inputs().len()).try_for_each(|index| self.spread(node, index, axis))
    }

    fn recurrent(&mut self, node: NodeId) -> Result<()> {
        let axis = usize::from(!self.module[node].flag("layout"));
        if self.module[node].input(0).and_then(|data| self.batch_in(data)).is_some_and(|(own, _)| own == axis) {
            // The sequence lengths, and the initial states.
            [(4, 0), (5, axis), (6, axis)].into_iter().try_for_each(|(index, axis)| self.spread(node, index, axis))?;
        }
        Ok(())
    }

    /// An operand with a row for each of a fixed batch keeps one, which broadcasts.
    fn elementwise(&mut self, node: NodeId) -> Result<()> {
        let from_end = |&input: &ValueId| Some(self.facts[input].rank()? - self.batch_in(input)?.0);
        let Some(from_end) = self.module[node].inputs().iter().flatten().find_map(from_end) else { return Ok(()) };
        for index in (0..self.module[node].inputs().len()).filter(|_| self.batch.size > 1) {
            let rank = self.module[node].input(index).and_then(|input| self.facts[input].rank());
            let Some(axis) = rank.and_then(|rank| rank.checked_sub(from_end)) else { continue };
            if let Some(row) = self.one_row(node, index, axis)? {
                self.repair(node, index, row)?;
            }
        }
        Ok(())
    }

    /// The first row of an operand, if it has the old size of the batch on this axis.
    fn one_row(&mut self, node: NodeId, index: usize, axis: usize) -> Result<Option<ValueId>> {
        let size = |input: &ValueId| self.facts[*input].shape()?.get(axis)?.as_int();
        match self.module[node].input(index).filter(|input| size(input) == Some(self.batch.size)) {
            Some(input) if self.batch.size > 1 => {
                // A run would not notice if only a branch that it does not take reads the result.
                let is_repeated = self.facts[input].constant().is_none_or(|tensor| has_equal_rows(tensor, axis));
                ensure!(is_repeated, "{} differs from row to row of the batch", self.module.describe_value(input));
                let first = self.constant(&[0]);
                self.add(node, NewNode::new("Gather", [input, first]).attr("axis", axis)).map(Some)
            }
            input => Ok(input),
        }
    }

    /// Repeats an operand's row for the whole batch.
    fn spread(&mut self, node: NodeId, index: usize, axis: usize) -> Result<()> {
        let Some(row) = self.one_row(node, index, axis)? else { return Ok(()) };
        let shape = self.ones_with_batch(node, self.facts[row].rank().unwrap_or(0), axis)?;
        let spread = self.add(node, NewNode::new("Expand", [row, shape]))?;
        self.repair(node, index, spread)
    }

    /// `list`, with one of its `count` entries grown as the batch has.
    fn scaled(&mut self, before: NodeId, list: ValueId, count: usize, entry: usize) -> Result<ValueId> {
        let (factors, size) = (self.ones_with_batch(before, count, entry)?, self.batch.size);
        let divisors = self.constant(&Vec::from_iter((0..count).map(|own| if own == entry { size } else { 1 })));
        let unit = if size == 1 { list } else { self.add(before, NewNode::new("Div", [list, divisors]))? };
        self.add(before, NewNode::new("Mul", [unit, factors]))
    }

    /// A list of `count` ones, but for the batch at `entry`.
    fn ones_with_batch(&mut self, before: NodeId, count: usize, entry: usize) -> Result<ValueId> {
        let batch = match self.measured {
            Some(batch) => batch,
            None => {
                let (input, axis) = self.batch.axes[0];
                let (shape, axis) = (self.add(before, NewNode::new("Shape", [input]))?, self.constant(&[axis as i64]));
                self.add(before, NewNode::new("Gather", [shape, axis]))?
            }
        };
        self.measured = Some(batch);
        let mut ones = |count: usize| (count > 0).then(|| self.constant(&vec![1; count]));
        let parts = [ones(entry), Some(batch), ones(count.saturating_sub(entry + 1))];
        self.add(before, NewNode::new("Concat", parts.into_iter().flatten()).attr("axis", 0))
    }

    fn constant(&mut self, entries: &[i64]) -> ValueId {
        let constant = self.module.add_constant("", Tensor::vector(entries));
        self.facts.note_constant(self.module, constant);
        constant
    }

    fn add(&mut self, before: NodeId, new: NewNode) -> Result<ValueId> {
        let node = self.module.add_node(Position::Before(before), new)?;
        self.facts.update(self.module, self.operators, node);
        self.module[node].output(0).context("the new node has no output")
    }

    fn repair(&mut self, node: NodeId, index: usize, value: ValueId) -> Result<()> {
        tracing::debug!("input {index} of {} hard-coded the batch", self.module.describe_node(node));
        Ok(self.module.set_input(node, index, Some(value))?)
    }
}

fn has_equal_rows(tensor: &Tensor, axis: usize) -> bool {
    let width = tensor.shape()[axis + 1..].iter().product::<usize>().max(1);
    let repeats = |block: &[f64]| block.iter().zip(&block[width..]).all(|(a, b)| a.to_bits() == b.to_bits());
    tensor.to_vec::<f64>().is_none_or(|values| values.chunks(width * tensor.shape()[axis]).all(repeats))
}
