//! Following the batch through the graph, and repairing each node that hard-codes it.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use surgec_analysis::{Fact, Facts, Operators, Traits, View};
use surgec_ir::{Dim, Module, NewNode, NodeId, Position, Symbol, Tensor, Use, ValueId};

use super::Batch;
use super::placement::place;

/// Stands for each other dynamic dim while the batch is placed. Any usual stride divides it.
const SOME_SIZE: i64 = 6720;

/// Where a value has the batch.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub(super) axis: usize,
    /// How much of that axis lies outside the batch: 197 in `[197*batch, 768]` if the tokens lead.
    pub(super) outer: i64,
}

/// A node that is probably why a result is wrong.
#[derive(Clone, Copy)]
pub(super) enum Suspect {
    /// It computes one row from several.
    Mixes(NodeId),
    /// It hard-codes the batch in a way that no repair covers.
    Unrepaired(NodeId),
}

pub(super) struct Repairer<'a> {
    pub(super) module: &'a mut Module,
    pub(super) operators: &'a Operators,
    fixed: &'a Facts,
    /// The facts with a dynamic batch, of the nodes visited so far.
    pub(super) facts: Facts,
    pub(super) batch: &'a Batch,
    symbol: Symbol,
    /// The batch at run time, as a vector of one element.
    measured: Option<ValueId>,
    /// [`Place::outer`], where it is not 1.
    outer_factors: FxHashMap<ValueId, i64>,
    /// For a new value, the one of the original that it stands for.
    originals: FxHashMap<ValueId, ValueId>,
    first_suspect: Option<Suspect>,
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
        Ok(Self {
            module,
            operators,
            fixed,
            facts,
            batch,
            symbol,
            measured: None,
            outer_factors: FxHashMap::default(),
            originals: FxHashMap::default(),
            first_suspect: None,
        })
    }

    pub(super) fn visit(&mut self, node: NodeId) -> Result<()> {
        let row = self.operators.of(self.module, node).map(|(row, _)| row).filter(|_| self.fixed.fault(node).is_none());
        match row.map(|row| row.kind()) {
            Some("Reshape") => self.reshape(node)?,
            Some("Squeeze") => self.squeeze(node)?,
            Some("Resize") => self.sizes(node, 3)?,
            Some("Expand") => self.sizes(node, 1)?,
            Some("Concat") => self.concat(node)?,
            Some("LSTM" | "GRU" | "RNN") => self.recurrent(node)?,
            Some("GatherND" | "ScatterND") => self.index_tuples(node)?,
            Some("Gather") => self.flat_indices(node)?,
            Some("MatMul") => self.broadcast(node, 2)?,
            Some("Gemm") => {
                if !self.module[node].flag("transA") {
                    self.batch_first(node)?;
                }
                if let Some(sum) = self.separate_addend(node)? {
                    return self.visit(sum);
                }
            }
            Some(kind) if takes_images(kind) => self.batch_first(node)?,
            Some(_) if row.is_some_and(|row| row.is(Traits::ELEMENTWISE)) => self.broadcast(node, 0)?,
            _ => {}
        }
        self.facts.update(self.module, self.operators, node);
        if row.is_some() {
            self.uncross(node)?;
        }
        if self.module[node].is_removed() {
            return Ok(());
        }
        let outputs: Vec<ValueId> = self.module[node].outputs().iter().flatten().copied().collect();
        outputs.iter().for_each(|&output| self.inherit_place(node, output));
        let reads_batch = self.module[node].inputs().iter().flatten().any(|&input| self.place(input).is_some());
        let reads_elements = row.is_some_and(|row| !row.is(Traits::SHAPE_ONLY));
        if reads_batch && reads_elements && !outputs.iter().any(|&output| self.depends(output)) {
            self.suspect(Suspect::Unrepaired(node));
        }
        Ok(())
    }

    /// Makes the batch lead each output in which it shares an axis, and gives the first suspect.
    pub(super) fn finish(mut self) -> Result<Option<Suspect>> {
        let main = self.module.main();
        for index in 0..self.module[main].outputs().len() {
            let value = self.module[main].outputs()[index].value();
            if self.place(value).is_none_or(|place| self.is_own_axis(value, place.axis)) {
                continue;
            }
            let anchor = self.module.add_node(Position::End(main), NewNode::new("Identity", [value]))?;
            if let Some(moved) = self.with_batch_first(anchor, value)? {
                self.module.set_use(Use::Output(main, index as u32), moved)?;
            }
            self.module.remove_node(anchor)?;
        }
        Ok(self.first_suspect)
    }

    pub(super) fn suspect(&mut self, suspect: Suspect) {
        self.first_suspect.get_or_insert(suspect);
    }

    pub(super) fn place(&self, value: ValueId) -> Option<Place> {
        Some(Place { axis: self.batch_in(value)?.0, outer: self.outer_factors.get(&value).copied().unwrap_or(1) })
    }

    /// Notes how much lies outside the batch in a result of a node.
    pub(super) fn inherit_place(&mut self, node: NodeId, result: ValueId) {
        let Some((axis, dim)) = self.batch_in(result) else { return };
        let reshapes = self.operators.of(self.module, node).is_some_and(|(row, _)| row.is(Traits::RESHAPES));
        let outer = if reshapes {
            let before = self.old_sizes(result).and_then(|sizes| product(sizes.get(..axis)?, 1));
            let outside = self.module[node].input(0).and_then(|data| self.outside(data));
            outside.zip(before).and_then(|(outside, before)| outside.checked_div(before))
        } else {
            let mut inputs = self.module[node].inputs().iter().flatten();
            let source = inputs.find(|&&input| self.batch_in(input).is_some_and(|(_, own)| own == dim));
            source.and_then(|&source| Some(self.place(source)?.outer))
        };
        self.outer_factors.extend(outer.filter(|&outer| outer > 1).map(|outer| (result, outer)));
    }

    /// How many elements of a value lie outside the batch, in row-major order.
    fn outside(&self, value: ValueId) -> Option<i64> {
        let Place { axis, outer } = self.place(value)?;
        product(self.old_sizes(value)?.get(..axis)?, outer)
    }

    /// Whether the shape or the sizes that a value holds may follow the batch.
    pub(super) fn depends(&self, value: ValueId) -> bool {
        let fact = &self.facts[value];
        let has_lost_sizes = fact.sizes().is_none() && self.old_fact(value).sizes().is_some();
        let mut dims = fact.shape().into_iter().chain(fact.contents()).flatten();
        fact.shape().is_none() || has_lost_sizes || dims.any(|&dim| self.has_batch(dim))
    }

    pub(super) fn stand_in(&mut self, new: ValueId, old: ValueId) {
        self.originals.insert(new, self.originals.get(&old).copied().unwrap_or(old));
    }

    /// What was known of a value in the original.
    pub(super) fn old_fact(&self, value: ValueId) -> &Fact {
        &self.fixed[self.originals.get(&value).copied().unwrap_or(value)]
    }

    pub(super) fn old_dim(&self, value: ValueId, axis: usize) -> Option<i64> {
        self.old_fact(value).shape()?.get(axis)?.as_int()
    }

    /// Whether the batch is all that an axis holds.
    pub(super) fn is_own_axis(&self, value: ValueId, axis: usize) -> bool {
        self.facts[value].shape().and_then(|shape| shape.get(axis)?.as_symbol()) == Some(self.symbol)
    }

    /// Moves the batch to the first axis of a node's data.
    fn batch_first(&mut self, node: NodeId) -> Result<()> {
        let data = self.module[node].input(0).filter(|&data| self.place(data).is_some_and(|place| place.axis > 0));
        match data.map(|data| self.with_batch_first(node, data)).transpose()?.flatten() {
            Some(moved) => self.repair(node, 0, moved),
            None => Ok(()),
        }
    }

    /// A Squeeze of the batch's axis, or of all axes of size 1, becomes a Reshape.
    fn squeeze(&mut self, node: NodeId) -> Result<()> {
        let Some((data, place)) = self.module[node].input(0).and_then(|data| Some((data, self.place(data)?))) else {
            return Ok(());
        };
        let Some(old) = self.old_fact(data).shape().map(<[Dim]>::to_vec) else { return Ok(()) };
        let named = View::new(self.module, &self.facts, self.operators).node(node).call().ints_from("axes", 1);
        let axes: Vec<usize> = match named {
            Ok(Some(axes)) => axes.iter().map(|axis| axis.rem_euclid(old.len() as i64) as usize).collect(),
            Ok(None) => (0..old.len()).filter(|&axis| old[axis] == 1).collect(),
            Err(_) => return Ok(()),
        };
        let kept: Vec<usize> = (0..old.len()).filter(|axis| !axes.contains(axis)).collect();
        if !axes.contains(&place.axis) || kept.is_empty() {
            return Ok(());
        }
        let target = match kept.iter().map(|&axis| old[axis].as_int()).collect::<Option<Vec<i64>>>() {
            Some(sizes) => self.constant(&sizes),
            None => {
                let shape = self.add(node, NewNode::new("Shape", [data]))?;
                let kept = self.constant(&kept.iter().map(|&axis| axis as i64).collect::<Vec<_>>());
                self.add(node, NewNode::new("Gather", [shape, kept]))?
            }
        };
        self.module.set_op(node, "Reshape");
        self.module.set_attr(node, "axes", None)?;
        self.repair(node, 1, target)?;
        self.reshape(node)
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
        self.old_fact(value).shape()?.iter().map(|dim| dim.evaluate(&|_| Some(SOME_SIZE))).collect()
    }

    /// The axis of a Reshape's result that gets the batch.
    fn placed(&self, node: NodeId) -> Option<usize> {
        let (data, result) = (self.module[node].input(0)?, self.module[node].output(0)?);
        Some(place(&self.old_sizes(result)?, self.outside(data)?, self.batch.size)?.0)
    }

    fn reshape(&mut self, node: NodeId) -> Result<()> {
        let Some((axis, target)) = self.placed(node).zip(self.module[node].input(1)) else { return Ok(()) };
        let Some(entries) = self.facts[target].contents().filter(|entries| axis < entries.len()) else { return Ok(()) };
        // A target that is computed from the batch knows better where that goes.
        if entries.iter().any(|&entry| self.has_batch(entry)) {
            return Ok(());
        }
        let copies_batch =
            self.module[node].input(0).and_then(|data| self.place(data)).is_some_and(|own| own.axis == axis);
        let is_hard_coded = entries[axis] != -1 && !(entries[axis] == 0 && copies_batch);
        let sizes = self.module[node].output(0).and_then(|result| self.row_sizes(result));
        let repaired = match sizes {
            _ if !is_hard_coded => return Ok(()),
            Some(mut sizes) => {
                sizes[axis] = -1;
                self.constant(&sizes)
            }
            None => self.scaled(node, target, entries.len(), axis)?,
        };
        self.repair(node, 1, repaired)
    }

    /// Repairs a list of output sizes whose last entry is for the last axis of input 0.
    fn sizes(&mut self, node: NodeId, index: usize) -> Result<()> {
        let found = || {
            let (data, sizes) = (self.module[node].input(0)?, self.module[node].input(index)?);
            let ((axis, _), entries) = (self.batch_in(data)?, self.facts[sizes].contents()?);
            let entry = (axis + entries.len()).checked_sub(self.facts[data].rank()?)?;
            let broadcasts = self.module[node].kind() == "Expand" && entries[entry] == 1;
            let is_old = entries[entry] == *self.old_fact(data).shape()?.get(axis)? && !self.has_batch(entries[entry]);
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
        let Some((axis, _)) = batched.filter(|&(_, dim)| dim.as_symbol().is_some()) else { return Ok(()) };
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

    /// An operand with a row for each of a fixed batch keeps one, which broadcasts. The `kept` last axes do not.
    fn broadcast(&mut self, node: NodeId, kept: usize) -> Result<()> {
        let places = self.places_from_the_end(node);
        let Some(&(batched, place)) = places.first().filter(|(_, place)| place.axis > kept) else { return Ok(()) };
        let old = self.facts[batched].rank().and_then(|rank| self.old_dim(batched, rank - place.axis));
        for index in (0..self.module[node].inputs().len()).filter(|_| self.batch.size > 1) {
            let rank = self.module[node].input(index).and_then(|input| self.facts[input].rank());
            let Some(axis) = rank.and_then(|rank| rank.checked_sub(place.axis)) else { continue };
            let repaired = match old.filter(|&old| old > self.batch.size) {
                Some(merged) => self.repeated_within(node, index, Place { axis, ..place }, merged)?,
                None => self.one_row(node, index, axis)?,
            };
            repaired.into_iter().try_for_each(|value| self.repair(node, index, value))?;
        }
        Ok(())
    }

    /// A constant operand for any batch, if it repeats itself for the old one within an axis of the size `merged`.
    fn repeated_within(&mut self, node: NodeId, index: usize, place: Place, merged: i64) -> Result<Option<ValueId>> {
        let found = || {
            let tensor = self.facts[self.module[node].input(index)?].constant().filter(|own| !own.is_empty())?;
            let mut target: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
            let outside = product(&target[..place.axis], place.outer).filter(|_| target[place.axis] == merged)?;
            let inside = tensor.len() / (outside * self.batch.size) as usize;
            let rows = tensor.reshaped(&[outside as usize, self.batch.size as usize, inside]).ok()?;
            target[place.axis] = -1;
            Some((rows.load().ok()?.sliced(1, 0..1).ok().filter(|_| has_equal_rows(&rows, 1))?, target))
        };
        let Some((row, target)) = found() else { return Ok(None) };
        let row = self.tensor(row.into());
        let shape = self.ones_with_batch(node, 3, 1)?;
        let rows = self.add(node, NewNode::new("Expand", [row, shape]))?;
        let repeated = self.reshaped(node, rows, &target)?;
        self.outer_factors.insert(repeated, place.outer);
        Ok(Some(repeated))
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
    pub(super) fn spread(&mut self, node: NodeId, index: usize, axis: usize) -> Result<()> {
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
    pub(super) fn ones_with_batch(&mut self, before: NodeId, count: usize, entry: usize) -> Result<ValueId> {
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

    pub(super) fn constant(&mut self, entries: &[i64]) -> ValueId {
        self.tensor(Tensor::vector(entries))
    }

    pub(super) fn tensor(&mut self, tensor: Tensor) -> ValueId {
        let constant = self.module.add_constant("", tensor);
        self.facts.note_constant(self.module, constant);
        constant
    }

    pub(super) fn add_node(&mut self, before: NodeId, new: NewNode) -> Result<NodeId> {
        let node = self.module.add_node(Position::Before(before), new)?;
        self.facts.update(self.module, self.operators, node);
        Ok(node)
    }

    pub(super) fn add(&mut self, before: NodeId, new: NewNode) -> Result<ValueId> {
        let node = self.add_node(before, new)?;
        self.module[node].output(0).context("the new node has no output")
    }

    pub(super) fn repair(&mut self, node: NodeId, index: usize, value: ValueId) -> Result<()> {
        tracing::debug!("input {index} of {} hard-coded the batch", self.module.describe_node(node));
        Ok(self.module.set_input(node, index, Some(value))?)
    }
}

fn product(sizes: &[i64], first: i64) -> Option<i64> {
    sizes.iter().try_fold(first, |product, &size| product.checked_mul(size))
}

/// Whether an operator's first input is `[batch, channels, ...]`.
fn takes_images(kind: &str) -> bool {
    let is_norm = matches!(kind, "BatchNormalization" | "GroupNormalization" | "InstanceNormalization" | "LRN");
    is_norm || kind.contains("Conv") || kind.ends_with("Pool") || matches!(kind, "DepthToSpace" | "SpaceToDepth")
}

fn has_equal_rows(tensor: &Tensor, axis: usize) -> bool {
    let width = tensor.shape()[axis + 1..].iter().product::<usize>().max(1);
    let repeats = |block: &[f64]| block.iter().zip(&block[width..]).all(|(a, b)| a.to_bits() == b.to_bits());
    tensor.to_vec::<f64>().is_none_or(|values| values.chunks(width * tensor.shape()[axis]).all(repeats))
}
