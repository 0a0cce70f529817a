//! Constants as handles. The search only knows how each is made and its shape; the winner's alone are computed.

use rustc_hash::FxHashMap;
use surgec_ir::{Dim, ValueId};

use super::term::Op;

/// Broadcasting may make a constant of this many elements out of smaller ones.
const FREE_ELEMENTS: usize = 256;

/// An index into [`ConstantPool`].
pub(super) type Handle = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum ConstantExpr {
    Given(ValueId),
    One,
    Negated(Handle),
    Combined(Op, Handle, Handle),
    /// The source, transposed if there is a permutation, in this shape.
    Moved {
        source: Handle,
        perm: Option<Vec<usize>>,
        shape: Vec<usize>,
    },
}

/// A Transpose, or a node that only changes the shape.
pub(super) struct Rearrangement {
    pub(super) from: Vec<Dim>,
    pub(super) to: Vec<Dim>,
    pub(super) perm: Option<Vec<usize>>,
}

/// `shape` with leading 1s up to `rank`.
pub(super) fn padded(shape: &[usize], rank: usize) -> Vec<usize> {
    std::iter::repeat_n(1, rank.saturating_sub(shape.len())).chain(shape.iter().copied()).collect()
}

impl Rearrangement {
    /// The shape in which a constant meets the same elements after the move.
    fn carry(&self, shape: &[usize]) -> Option<Vec<usize>> {
        if shape.len() > self.from.len() {
            return None;
        }
        let shape = padded(shape, self.from.len());
        let Some(first) = shape.iter().position(|&size| size != 1) else { return Some(Vec::new()) };
        if let Some(perm) = &self.perm {
            return Some(perm.iter().map(|&axis| shape[axis]).collect());
        }
        // The constant must fill a run of axes, and the result must have a run of that size and stride.
        let end = shape.iter().rposition(|&size| size != 1)? + 1;
        if (first..end).any(|axis| self.from[axis] != shape[axis] as i64) {
            return None;
        }
        let count = |dims: &[Dim]| dims.iter().copied().product::<Dim>();
        let to_end = (0..=self.to.len()).rev().find(|&at| count(&self.to[at..]) == count(&self.from[end..]))?;
        let to_first = (0..to_end).rev().find(|&at| count(&self.to[at..to_end]) == count(&self.from[first..end]))?;
        (to_first..self.to.len()).map(|axis| if axis < to_end { self.to[axis].as_size() } else { Some(1) }).collect()
    }
}

#[derive(Default)]
pub(super) struct ConstantPool {
    entries: Vec<(ConstantExpr, Vec<usize>)>,
    handles: FxHashMap<ConstantExpr, Handle>,
}

impl ConstantPool {
    fn intern(&mut self, recipe: ConstantExpr, shape: Vec<usize>) -> Handle {
        *self.handles.entry(recipe).or_insert_with_key(|recipe| {
            self.entries.push((recipe.clone(), shape));
            self.entries.len() - 1
        })
    }

    pub(super) fn recipe(&self, handle: Handle) -> &ConstantExpr {
        &self.entries[handle].0
    }

    pub(super) fn shape(&self, handle: Handle) -> &[usize] {
        &self.entries[handle].1
    }

    pub(super) fn given(&mut self, value: ValueId, shape: &[usize]) -> Handle {
        self.intern(ConstantExpr::Given(value), shape.to_vec())
    }

    pub(super) fn one(&mut self) -> Handle {
        self.intern(ConstantExpr::One, Vec::new())
    }

    pub(super) fn negated(&mut self, handle: Handle) -> Handle {
        match *self.recipe(handle) {
            ConstantExpr::Negated(original) => original,
            _ => self.intern(ConstantExpr::Negated(handle), self.shape(handle).to_vec()),
        }
    }

    /// `a op b`, unless broadcasting would make it much larger than both.
    pub(super) fn combined(&mut self, op: Op, a: Handle, b: Handle) -> Option<Handle> {
        let rank = self.shape(a).len().max(self.shape(b).len());
        let (left, right) = (padded(self.shape(a), rank), padded(self.shape(b), rank));
        let broadcast = |(&a, &b): (&usize, &usize)| (a == b || a == 1 || b == 1).then_some(a.max(b));
        let shape: Vec<usize> = left.iter().zip(&right).map(broadcast).collect::<Option<_>>()?;
        let count = |shape: &[usize]| shape.iter().product::<usize>();
        (count(&shape) <= count(&left).max(count(&right)).max(FREE_ELEMENTS))
            .then(|| self.intern(ConstantExpr::Combined(op, a, b), shape))
    }

    /// Like [`ConstantPool::combined`], where a missing operand is the neutral one. The outer `None` is a refusal.
    pub(super) fn joined(&mut self, op: Op, a: Option<Handle>, b: Option<Handle>) -> Option<Option<Handle>> {
        Some(match (a, b) {
            (a, None) => a,
            (None, Some(b)) if op == Op::Sub => Some(self.negated(b)),
            (None, Some(b)) if op != Op::Div => Some(b),
            (a, Some(b)) => {
                let a = a.unwrap_or_else(|| self.one());
                Some(self.combined(op, a, b)?)
            }
        })
    }

    pub(super) fn moved(&mut self, source: Handle, by: &Rearrangement) -> Option<Handle> {
        let shape = by.carry(self.shape(source))?;
        Some(self.intern(ConstantExpr::Moved { source, perm: by.perm.clone(), shape: shape.clone() }, shape))
    }
}
