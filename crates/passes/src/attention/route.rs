//! The nodes that take a tensor from one layout to another.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Dim;

use super::factors::{Axis, Factors, Layout, is_partial, only};
use crate::framework::{Operand, Patch};
use crate::layout::Reshaping;
use crate::size_recipe::{Holder, SizeRecipe};

/// What nodes weigh when forms are compared. A reshape moves no element.
pub(super) const RESHAPE_WEIGHT: i32 = 1;
pub(super) const COPY_WEIGHT: i32 = 2;
/// How many of the model's inputs are searched for a size.
const SEARCHED_INPUTS: usize = 32;
const ALLOWZERO_OPSET: i64 = 14;

enum RouteMove {
    Reshape { from: Vec<Dim>, to: Vec<Dim> },
    Transpose(Vec<usize>),
    Expand(Vec<Dim>),
}

pub(super) struct Route {
    moves: Vec<RouteMove>,
    /// The shape after the last move.
    shape: Vec<Dim>,
}

impl Route {
    /// The tensor is repeated along the factors that only `to` has. There is no route that drops a factor.
    pub(super) fn between(factors: &Factors, from: &[Axis], to: &[Axis]) -> Option<Self> {
        let from = factors.refined(from);
        let to = factors.refined(to);
        let held = from.concat();
        let ordered = only(&to.concat(), &held);
        if ordered.len() != held.len() {
            return None;
        }
        let is_cut = to.iter().any(|axis| is_partial(axis, &held));
        let wide: Layout =
            if is_cut { to.concat().into_iter().map(|factor| vec![factor]).collect() } else { to.clone() };
        let narrow: Layout = wide.iter().map(|axis| only(axis, &held)).collect();

        let mut route = Self { moves: Vec::new(), shape: factors.shape(&from) };
        if ordered != held {
            let whole_axes = order_of(&from, &narrow).map(|perm| (from.clone(), perm));
            let (runs, perm) = whole_axes.or_else(|| runs(&from, &ordered))?;
            route.reshape(factors.shape(&runs));
            route.shape = perm.iter().map(|&axis| route.shape[axis]).collect();
            route.moves.push(RouteMove::Transpose(perm));
        }
        route.reshape(factors.shape(&narrow));
        if narrow != wide {
            let size = |(narrow, wide): (&Axis, &Axis)| if narrow == wide { Dim::ONE } else { factors.size(wide) };
            route.moves.push(RouteMove::Expand(narrow.iter().zip(&wide).map(size).collect()));
            route.shape = factors.shape(&wide);
        }
        route.reshape(factors.shape(&to));
        Some(route)
    }

    fn reshape(&mut self, to: Vec<Dim>) {
        if self.shape != to {
            let from = std::mem::replace(&mut self.shape, to.clone());
            self.moves.push(RouteMove::Reshape { from, to });
        }
    }

    pub(super) fn weight(&self) -> i32 {
        self.moves
            .iter()
            .map(|each| if let RouteMove::Reshape { .. } = each { RESHAPE_WEIGHT } else { COPY_WEIGHT })
            .sum()
    }

    pub(super) fn emit(&self, patch: &mut Patch, sizes: &Sizes, input: Operand) -> Option<Operand> {
        self.moves.iter().try_fold(input, |input, each| match each {
            RouteMove::Reshape { from, to } => sizes.reshape(patch, input, from, to),
            RouteMove::Transpose(perm) => Some(patch.node("Transpose", [input]).attr("perm", perm.clone()).one()),
            RouteMove::Expand(shape) => sizes.expand(patch, input, shape),
        })
    }
}

/// The permutation that makes `to` of `from`, if they have the same axes.
fn order_of(from: &[Axis], to: &[Axis]) -> Option<Vec<usize>> {
    let mut perm = Vec::new();
    for axis in to {
        perm.push((0..from.len()).find(|at| from[*at] == *axis && !perm.contains(at))?);
    }
    (perm.len() == from.len()).then_some(perm)
}

/// The axes of `from`, cut where neighbours part, and the permutation that puts them in order.
fn runs(from: &[Axis], ordered: &Axis) -> Option<(Layout, Vec<usize>)> {
    let place = |factor| ordered.iter().position(|&own| own == factor);
    let stay = |&a: &_, &b: &_| place(a).map(|at| at + 1) == place(b);
    let runs: Layout = from.iter().flat_map(|axis| axis.chunk_by(stay)).map(<[_]>::to_vec).collect();
    let mut perm: Vec<usize> = (0..runs.len()).collect();
    perm.sort_by_key(|&run| place(runs[run][0]));
    (!runs.is_empty()).then_some((runs, perm))
}

/// The tensors from whose shapes a patch may read dynamic sizes.
pub(super) struct Sizes<'a> {
    root: NodeRef<'a>,
    holders: Vec<Holder<'a>>,
}

impl<'a> Sizes<'a> {
    /// The model's inputs come first, since a Shape of any other tensor keeps that alive.
    pub(super) fn new(root: NodeRef<'a>, tensors: impl IntoIterator<Item = ValueRef<'a>>) -> Self {
        let module = root.view().module();
        let inputs = module[module.main()].inputs().iter().take(SEARCHED_INPUTS);
        let inputs = inputs.map(|input| root.view().value(input.value));
        Self { root, holders: inputs.chain(tensors).filter_map(Holder::of).collect() }
    }

    pub(super) fn expand(&self, patch: &mut Patch, input: Operand, shape: &[Dim]) -> Option<Operand> {
        let shape = self.vector(patch, shape)?;
        Some(patch.op("Expand", [input, shape]))
    }

    fn reshape(&self, patch: &mut Patch, input: Operand, from: &[Dim], to: &[Dim]) -> Option<Operand> {
        if let Some(reshaping) = Reshaping::between(self.root, from, to) {
            return Some(reshaping.emit(patch, input));
        }
        let target = self.vector(patch, to)?;
        let has_allowzero = patch.opset() >= ALLOWZERO_OPSET;
        let reshape = patch.node("Reshape", [input, target]);
        Some(if has_allowzero { reshape.attr("allowzero", true) } else { reshape }.one())
    }

    pub(super) fn vector(&self, patch: &mut Patch, dims: &[Dim]) -> Option<Operand> {
        let recipe = SizeRecipe::vector(dims, &self.holders);
        Some(recipe.or_else(|| self.root.decline("no tensor at hand has a size that the new nodes need"))?.emit(patch))
    }
}
