//! Constant indices that count the rows of the old batch, as assignments in place and strided views are exported.

use anyhow::Result;
use surgec_ir::{Array, NewNode, NodeId, Tensor, ValueId};

use super::repair::Repairer;

/// The first row of some indices whose first axis is the old batch, if each further row is that plus `step` more than
/// the one before. `step` repeats along a row.
fn first_row(indices: &Tensor, rows: i64, step: &[i64]) -> Option<Tensor> {
    let (&count, rest) = indices.shape().split_first()?;
    let all: Vec<i64> = indices.to_vec().filter(|all| count as i64 == rows && !all.is_empty())?;
    let length = all.len() / count;
    let follows = |at: usize| all[at - length].checked_add(step[at % step.len()]) == Some(all[at]);
    (length..all.len()).all(follows).then(|| Array::new(&[&[1], rest].concat(), all[..length].to_vec()).into())
}

impl Repairer<'_> {
    /// Whether the batch is all of a value's first axis.
    fn leads(&self, value: ValueId) -> bool {
        self.place(value).is_some_and(|place| place.axis == 0 && self.is_own_axis(value, 0))
    }

    /// The indices of a node, as constants. They may have been computed from the old sizes.
    fn old_indices(&self, node: NodeId) -> Option<Tensor> {
        let indices = self.module[node].input(1).filter(|&indices| !self.depends(indices))?;
        self.facts[indices].constant().cloned()
    }

    /// Repairs a ScatterND or GatherND in whose tuples the first entry is the row.
    pub(super) fn index_tuples(&mut self, node: NodeId) -> Result<()> {
        let [Some(data), Some(indices), ..] = *self.module[node].inputs() else { return Ok(()) };
        let updates = self.module[node].input(2);
        let is_batched = self.leads(data) || updates.is_some_and(|updates| self.leads(updates));
        let Some(&[count, .., depth]) = self.facts[indices].sizes().as_deref() else { return Ok(()) };
        if !is_batched || self.module[node].flag("batch_dims") || count as i64 != self.batch.size || depth == 0 {
            return Ok(());
        }
        let step: Vec<i64> = (0..depth).map(|entry| i64::from(entry == 0)).collect();
        let row = match self.old_indices(node) {
            _ if self.batch.size == 1 => indices,
            Some(all) => match first_row(&all, self.batch.size, &step) {
                Some(row) => self.tensor(row),
                None => return Ok(()),
            },
            None => return Ok(()),
        };
        let rank = self.facts[indices].rank().unwrap_or(2);
        let numbers = self.row_numbers(node)?;
        let numbers = self.reshaped(node, numbers, &[vec![-1], vec![1; rank - 1]].concat())?;
        let step = self.constant(&step);
        let offsets = self.add(node, NewNode::new("Mul", [numbers, step]))?;
        let all_rows = self.add(node, NewNode::new("Add", [row, offsets]))?;
        self.repair(node, 1, all_rows)?;
        [0, 2].into_iter().filter(|_| updates.is_some()).try_for_each(|index| self.spread(node, index, 0))
    }

    /// Repairs a Gather from a tensor that was flattened with its batch.
    pub(super) fn flat_indices(&mut self, node: NodeId) -> Result<()> {
        let found = || {
            let data = self.module[node].input(0)?;
            let [length] = self.row_sizes(data)?[..] else { return None };
            let length =
                Some(length / self.batch.size).filter(|_| self.place(data).is_some_and(|own| own.outer == 1))?;
            let row = first_row(&self.old_indices(node)?, self.batch.size, &[length])?;
            let is_within = row.to_vec::<i64>()?.iter().all(|index| (0..length).contains(index));
            Some((data, length, row.reshaped(&row.shape()[1..]).ok().filter(|_| is_within)?))
        };
        let Some((data, length, row)) = found() else { return Ok(()) };
        let rows = self.reshaped(node, data, &[-1, length])?;
        let row = self.tensor(row);
        self.repair(node, 0, rows)?;
        self.repair(node, 1, row)?;
        self.module.set_attr(node, "axis", Some(1.into()))?;
        Ok(())
    }

    /// 0, 1, 2 and so on, one for each row.
    fn row_numbers(&mut self, before: NodeId) -> Result<ValueId> {
        let batch = self.ones_with_batch(before, 1, 0)?;
        let count = self.reshaped(before, batch, &[])?;
        let [zero, one] = [0i64, 1].map(|number| self.tensor(Tensor::scalar(number)));
        self.add(before, NewNode::new("Range", [zero, count, one]))
    }
}
