//! Axes as lists of factors, which keep their identity through reshapes and Transposes.
//!
//! `[batch*heads, time, size]` and `[batch, time, heads*size]` are two layouts of the same four factors. A factor is cut
//! in two when a reshape first shows that it has parts, and the cut holds for every layout that has it.

use surgec_analysis::{NodeRef, Traits};
use surgec_ir::Dim;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Factor(usize);

/// The factors of an axis, the outermost first. An axis of size 1 has none.
pub(super) type Axis = Vec<Factor>;
pub(super) type Layout = Vec<Axis>;

struct FactorEntry {
    size: Dim,
    halves: Option<[Factor; 2]>,
}

#[derive(Default)]
pub(super) struct Factors {
    entries: Vec<FactorEntry>,
}

impl Factors {
    fn add(&mut self, size: Dim) -> Factor {
        self.entries.push(FactorEntry { size, halves: None });
        Factor(self.entries.len() - 1)
    }

    /// An axis that has nothing in common with any other.
    pub(super) fn new_axis(&mut self, size: Dim) -> Axis {
        if size == 1 { Axis::new() } else { vec![self.add(size)] }
    }

    /// The axis with all the cuts that are known by now.
    pub(super) fn leaves(&self, axis: &[Factor]) -> Axis {
        let parts = |&factor: &Factor| match self.entries[factor.0].halves {
            Some(halves) => self.leaves(&halves),
            None => vec![factor],
        };
        axis.iter().flat_map(parts).collect()
    }

    pub(super) fn refined(&self, layout: &[Axis]) -> Layout {
        layout.iter().map(|axis| self.leaves(axis)).collect()
    }

    /// All leaves, in the order of the elements.
    pub(super) fn flat(&self, layout: &[Axis]) -> Axis {
        self.leaves(&layout.concat())
    }

    pub(super) fn size(&self, axis: &[Factor]) -> Dim {
        axis.iter().map(|factor| self.entries[factor.0].size).product()
    }

    pub(super) fn shape(&self, layout: &[Axis]) -> Vec<Dim> {
        layout.iter().map(|axis| self.size(axis)).collect()
    }

    /// Fails if a new axis ends inside a factor that it does not divide, as from 2x3 to 3x2.
    pub(super) fn reshaped(&mut self, layout: &[Axis], shape: &[Dim]) -> Option<Layout> {
        let mut pending = self.flat(layout);
        pending.reverse();
        let mut reshaped = Layout::new();
        for &dim in shape {
            let mut axis = Axis::new();
            let mut missing = dim;
            while missing != 1 {
                let next = pending.pop()?;
                let size = self.entries[next.0].size;
                if size == 0 || missing == 0 {
                    return None;
                }
                if let Some(rest) = missing.exact_div(size) {
                    missing = rest;
                    axis.push(next);
                } else {
                    let inner_size = size.exact_div(missing)?;
                    let outer = self.add(missing);
                    let inner = self.add(inner_size);
                    self.entries[next.0].halves = Some([outer, inner]);
                    axis.push(outer);
                    pending.push(inner);
                    missing = Dim::ONE;
                }
            }
            reshaped.push(axis);
        }
        pending.is_empty().then_some(reshaped)
    }

    /// The layout of the output of a reshape or a Transpose, given that of its input.
    pub(super) fn after(&mut self, node: NodeRef, input: &[Axis]) -> Option<Layout> {
        if node.is(Traits::RESHAPES) {
            return self.reshaped(input, node.output(0)?.shape()?);
        }
        permutation(node)?.into_iter().map(|axis| input.get(axis).cloned()).collect()
    }

    /// The layout of the input of a reshape or a Transpose, given that of its output.
    pub(super) fn before(&mut self, node: NodeRef, output: &[Axis]) -> Option<Layout> {
        if node.is(Traits::RESHAPES) {
            return self.reshaped(output, node.input(0)?.shape()?);
        }
        let mut input = output.to_vec();
        for (axis, source) in output.iter().zip(permutation(node)?) {
            input.get_mut(source)?.clone_from(axis);
        }
        Some(input)
    }
}

fn permutation(node: NodeRef) -> Option<Vec<usize>> {
    if node.kind() == "Transpose" { node.call().permutation().ok() } else { None }
}

/// The factors of `axis` that are among `kept`. Both must be leaves.
pub(super) fn only(axis: &[Factor], kept: &[Factor]) -> Axis {
    axis.iter().copied().filter(|factor| kept.contains(factor)).collect()
}

/// The factors of `axis` that are not among `dropped`. Both must be leaves.
pub(super) fn without(axis: &[Factor], dropped: &[Factor]) -> Axis {
    axis.iter().copied().filter(|factor| !dropped.contains(factor)).collect()
}

/// Whether `held` has some factors of the axis, but not all.
pub(super) fn is_partial(axis: &[Factor], held: &[Factor]) -> bool {
    (1..axis.len()).contains(&only(axis, held).len())
}
