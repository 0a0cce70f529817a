//! Any chain of reshapes and Transposes as one permutation of the factors of its source's dims.

use surgec_analysis::NodeRef;
use surgec_ir::Dim;

use super::permutation::{argsort, is_identity, permuted, transpose};
use super::reshaping::Reshaping;
use crate::framework::{IntoOperand, Operand, Patch};

/// Stands for the source's axis in a factor that only repeats.
const REPEAT: usize = usize::MAX;

/// A part of an axis of the source.
#[derive(Clone, Debug)]
struct SubAxis {
    size: Dim,
    /// The source's axis, then 0 or 1 for the outer or inner side of each split. It sorts in the source's order.
    path: Vec<usize>,
}

/// A tensor as a view of a source: each axis is a list of factors, the outermost first. No factor is 1.
#[derive(Clone, Debug)]
pub(super) struct Arrangement {
    source: Vec<Dim>,
    axes: Vec<Vec<SubAxis>>,
}

fn size_of(factors: &[SubAxis]) -> Dim {
    factors.iter().map(|factor| factor.size).product()
}

impl Arrangement {
    pub(super) fn of(source: &[Dim]) -> Self {
        let axis =
            |(axis, &size): (usize, &Dim)| Vec::from_iter((size != 1).then(|| SubAxis { size, path: vec![axis] }));
        Self { source: source.to_vec(), axes: source.iter().enumerate().map(axis).collect() }
    }

    pub(super) fn transposed(self, perm: &[usize]) -> Self {
        Self { axes: permuted(&self.axes, perm), ..self }
    }

    /// Each entry along an axis comes `times` in a row.
    pub(super) fn repeated(mut self, axis: usize, times: Dim) -> Self {
        self.axes[axis].extend((times != 1).then(|| SubAxis { size: times, path: vec![REPEAT] }));
        self
    }

    /// For each axis, the source's axis and how often each entry comes, if that is all that the view does.
    pub(super) fn as_stretches(&self) -> Option<Vec<(usize, i64)>> {
        let mut unit_axes = (0..self.source.len()).filter(|&axis| self.source[axis] == 1);
        let stretch = |factors: &Vec<SubAxis>| {
            let first_repeat = factors.iter().take_while(|factor| factor.path[0] != REPEAT).count();
            let (own, repeats) = factors.split_at(first_repeat);
            let axis = own.first().map(|factor| factor.path[0]).or_else(|| unit_axes.next())?;
            let is_whole = own.iter().all(|factor| factor.path[0] == axis) && size_of(own) == self.source[axis];
            let is_stretch =
                own.is_sorted_by_key(|factor| &factor.path) && repeats.iter().all(|own| own.path[0] == REPEAT);
            let times = size_of(repeats).as_int()?;
            (is_whole && is_stretch && times > 0).then_some((axis, times))
        };
        self.axes.iter().map(stretch).collect()
    }

    /// Fails if a new axis ends inside a factor that it does not divide, as from 2x3 to 3x2.
    pub(super) fn reshaped(self, shape: &[Dim]) -> Option<Self> {
        let mut pending: Vec<SubAxis> = self.axes.into_iter().flatten().rev().collect();
        let mut axes = Vec::new();
        for &dim in shape {
            let mut missing = dim;
            let mut factors = Vec::new();
            while missing != 1 {
                let next = pending.pop().filter(|next| next.size != 0 && missing != 0)?;
                if let Some(rest) = missing.exact_div(next.size) {
                    missing = rest;
                    factors.push(next);
                } else {
                    let side = |size, side| SubAxis { size, path: [&next.path[..], &[side]].concat() };
                    pending.push(side(next.size.exact_div(missing)?, 1));
                    factors.push(side(std::mem::replace(&mut missing, Dim::ONE), 0));
                }
            }
            axes.push(factors);
        }
        pending.is_empty().then_some(Self { axes, source: self.source })
    }

    /// The fewest nodes that make this view of the source.
    pub(super) fn shortest(&self, node: NodeRef) -> Option<ShuffleSteps> {
        let target: Vec<Dim> = self.axes.iter().map(|factors| size_of(factors)).collect();
        let factors: Vec<(usize, &SubAxis)> =
            self.axes.iter().enumerate().flat_map(|(axis, factors)| factors.iter().map(move |f| (axis, f))).collect();
        let mut in_source: Vec<usize> = (0..factors.len()).collect();
        in_source.sort_by_key(|&at| &factors[at].1.path);
        let ranks = argsort(&in_source);
        // Factors that stay neighbours move as one axis. Keeping the axes of either end saves that end's Reshape.
        let route = |keep_source: bool, keep_target: bool| {
            let mut runs: Vec<(usize, Dim)> = Vec::new();
            for (at, &(axis, factor)) in factors.iter().enumerate() {
                let joins = at.checked_sub(1).is_some_and(|before| {
                    let (previous_axis, previous) = factors[before];
                    let starts_source_axis = previous.path[0] != factor.path[0];
                    let starts_target_axis = previous_axis != axis;
                    let stays_apart = (keep_source && starts_source_axis) || (keep_target && starts_target_axis);
                    ranks[before] + 1 == ranks[at] && !stays_apart
                });
                match runs.last_mut().filter(|_| joins) {
                    Some((_, size)) => *size = *size * factor.size,
                    None => runs.push((ranks[at], factor.size)),
                }
            }
            let (starts, sizes): (Vec<usize>, Vec<Dim>) = runs.into_iter().unzip();
            let order = argsort(&starts);
            ShuffleSteps::through(node, [&self.source, &permuted(&sizes, &order), &target], &argsort(&order))
        };
        let routes = [route(true, true), route(true, false), route(false, true), route(false, false)];
        routes.into_iter().flatten().min_by_key(ShuffleSteps::nodes)
    }
}

/// A reshape, a Transpose and a reshape, any of which may do nothing.
pub(super) struct ShuffleSteps {
    before: Reshaping,
    perm: Vec<usize>,
    after: Reshaping,
}

impl ShuffleSteps {
    /// The route that transposes `middle`, which has no axes of size 1. It gets those of an end where that saves a node.
    fn through(node: NodeRef, [source, middle, target]: [&[Dim]; 3], perm: &[usize]) -> Option<Self> {
        if is_identity(perm) {
            let before = Reshaping::between(node, source, target)?;
            return Some(Self { before, perm: Vec::new(), after: Reshaping::Nothing });
        }
        let route = |middle: &[Dim], perm: Vec<usize>| {
            let before = Reshaping::between(node, source, middle)?;
            Some(Self { before, after: Reshaping::between(node, &permuted(middle, &perm), target)?, perm })
        };
        let ones = |shape: &[Dim]| shape.iter().filter(|&&dim| dim == 1).count();
        // The shape with `count` axes of size 1: those of `like` if it is otherwise the same, else leading ones.
        let padded = |plain: &[Dim], like: &[Dim], count: usize| {
            let fits = ones(like) == count && like.iter().filter(|&&dim| dim != 1).eq(plain);
            if fits { like.to_vec() } else { [&vec![Dim::ONE; count], plain].concat() }
        };
        let with_ones = |count: usize| {
            let from = padded(middle, source, count);
            let to = padded(&permuted(middle, perm), target, count);
            let (unit, sized): (Vec<usize>, Vec<usize>) = (0..from.len()).partition(|&axis| from[axis] == 1);
            let mut unit = unit.into_iter();
            let mut sized = permuted(&sized, perm).into_iter();
            route(
                &from,
                to.iter().map(|&dim| if dim == 1 { unit.next() } else { sized.next() }).collect::<Option<_>>()?,
            )
        };
        [0, ones(source), ones(target)].into_iter().filter_map(with_ones).min_by_key(Self::nodes)
    }

    pub(super) fn nodes(&self) -> usize {
        self.before.nodes() + usize::from(self.transposes()) + self.after.nodes()
    }

    pub(super) fn transposes(&self) -> bool {
        !is_identity(&self.perm)
    }

    pub(super) fn emit(&self, patch: &mut Patch, source: impl IntoOperand) -> Operand {
        let middle = self.before.emit(patch, source);
        let moved = transpose(patch, middle, &self.perm);
        self.after.emit(patch, moved)
    }
}
