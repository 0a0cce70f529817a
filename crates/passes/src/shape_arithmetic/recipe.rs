//! Ways to compute given symbolic numbers from what the graph already has, and the search for a short one.

use std::ops::Range;

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType, Tensor};

use super::sources::Sources;
use crate::framework::{Operand, Patch};

/// The first opset in which Shape has `start` and `end`.
const SHAPE_RANGE_OPSET: i64 = 15;
/// How many additions and multiplications one entry may take.
const ARITHMETIC_STEPS: usize = 2;
/// A longer vector is not worth the search.
const LONGEST_VECTOR: usize = 16;

#[derive(Clone)]
pub(super) enum Recipe<'a> {
    Existing(ValueRef<'a>),
    Constant(Tensor),
    Shape(ValueRef<'a>, Range<usize>),
    /// Gather, Concat, Add or Mul.
    Node(&'static str, Vec<Recipe<'a>>),
    Unsqueeze(ValueRef<'a>),
}

impl<'a> Recipe<'a> {
    fn constant(values: &[i64], scalar: bool) -> Self {
        Self::Constant(if scalar { Tensor::scalar(values[0]) } else { Tensor::vector(values) })
    }

    /// A Gather of the `wanted` entries from this vector, which has the entries `held`.
    fn gathered(self, held: &[Dim], wanted: &[Dim], scalar: bool) -> Option<Self> {
        let position = |entry: &Dim| Some(held.iter().position(|own| own == entry)? as i64);
        let positions: Vec<i64> = wanted.iter().map(position).collect::<Option<_>>()?;
        Some(Self::Node("Gather", vec![self, Self::constant(&positions, scalar)]))
    }

    /// The number of nodes that it adds.
    pub(super) fn nodes(&self) -> usize {
        match self {
            Self::Existing(_) | Self::Constant(_) => 0,
            Self::Shape(..) | Self::Unsqueeze(_) => 1,
            Self::Node(_, inputs) => 1 + inputs.iter().map(Self::nodes).sum::<usize>(),
        }
    }

    /// The values of the graph that it reads.
    pub(super) fn reads(&self) -> Vec<ValueRef<'a>> {
        match self {
            Self::Existing(value) | Self::Shape(value, _) | Self::Unsqueeze(value) => vec![*value],
            Self::Constant(_) => Vec::new(),
            Self::Node(_, inputs) => inputs.iter().flat_map(Self::reads).collect(),
        }
    }

    pub(super) fn emit(&self, patch: &mut Patch) -> Operand {
        match self {
            Self::Existing(value) => (*value).into(),
            Self::Constant(tensor) => patch.operand(tensor.clone()),
            Self::Unsqueeze(scalar) => patch.node("Unsqueeze", [*scalar]).list("axes", &[0]).one(),
            Self::Shape(tensor, axes) => {
                let ends = [("start", axes.start, 0), ("end", axes.end, tensor.rank().unwrap_or(0))];
                let given = ends.into_iter().filter(|(_, axis, default)| axis != default);
                given.fold(patch.node("Shape", [*tensor]), |shape, (name, axis, _)| shape.attr(name, axis)).one()
            }
            Self::Node(kind, inputs) => {
                let inputs: Vec<Operand> = inputs.iter().map(|input| input.emit(patch)).collect();
                let node = patch.node(*kind, inputs);
                if *kind == "Concat" { node.attr("axis", 0).one() } else { node.one() }
            }
        }
    }
}

/// The search for a recipe that can stand before one node.
pub(super) struct RecipeSearch<'a, 's> {
    pub(super) at: NodeRef<'a>,
    pub(super) sources: &'s Sources,
    /// Tensors whose shape may be read, beside those of `sources`.
    pub(super) tensors: &'s [ValueRef<'a>],
    /// How many nodes live on only because a value is read.
    pub(super) kept_alive: &'s dyn Fn(ValueRef) -> usize,
}

impl<'a> RecipeSearch<'a, '_> {
    /// The cheapest recipe found for a scalar or a vector of 64-bit integers.
    pub(super) fn find(&self, entries: &[Dim], scalar: bool) -> Option<Recipe<'a>> {
        self.at.require(entries.len() <= LONGEST_VECTOR, "the vector is too long to search")?;
        let whole = self.run(entries, scalar, ARITHMETIC_STEPS);
        self.cheapest(whole.into_iter().chain((entries.len() > 1).then(|| self.joined(entries)).flatten()))
    }

    fn cost(&self, recipe: &Recipe) -> usize {
        recipe.nodes() + recipe.reads().into_iter().map(self.kept_alive).sum::<usize>()
    }

    fn cheapest(&self, recipes: impl IntoIterator<Item = Recipe<'a>>) -> Option<Recipe<'a>> {
        recipes.into_iter().min_by_key(|recipe| self.cost(recipe))
    }

    /// The Concat of the cheapest runs.
    fn joined(&self, entries: &[Dim]) -> Option<Recipe<'a>> {
        let mut best: Vec<Option<(usize, Vec<Recipe>)>> = vec![Some((0, Vec::new()))];
        for end in 1..=entries.len() {
            let ending_here = (0..end).filter(|&start| end - start < entries.len()).filter_map(|start| {
                let (cost, runs) = best[start].as_ref()?;
                let run = self.run(&entries[start..end], false, ARITHMETIC_STEPS)?;
                Some((cost + self.cost(&run), [&runs[..], &[run]].concat()))
            });
            best.push(ending_here.min_by_key(|(cost, runs)| (*cost, runs.len())));
        }
        Some(Recipe::Node("Concat", best.pop()??.1))
    }

    /// Entries that all come from one source.
    fn run(&self, entries: &[Dim], scalar: bool, steps: usize) -> Option<Recipe<'a>> {
        let Some(&key) = entries.iter().find(|entry| entry.as_int().is_none()) else {
            let numbers: Vec<i64> = entries.iter().filter_map(|entry| entry.as_int()).collect();
            return Some(Recipe::constant(&numbers, scalar));
        };
        let existing = |shape: &[Dim]| self.sources.equal(self.at, ElemType::I64, shape, entries);
        let length = [entries.len().into()];
        let mut found = Vec::from_iter(existing(if scalar { &[] } else { &length }).map(Recipe::Existing));
        if found.first().is_some_and(|recipe| self.cost(recipe) == 0) {
            return found.pop();
        }
        for vector in self.sources.vectors_with(key, self.at) {
            let Some(held) = vector.fact().contents() else { continue };
            found.extend(Recipe::Existing(vector).gathered(held, entries, scalar));
        }
        for tensor in self.sources.tensors_with(key, self.at).chain(self.tensors.iter().copied()) {
            let Some(dims) = tensor.shape().filter(|dims| dims.contains(&key)) else { continue };
            found.extend(self.read_from_shape(tensor, dims, entries, scalar));
        }
        if entries.len() == 1 {
            found.extend(self.by_arithmetic(key, scalar, steps));
            if !scalar {
                found.extend(existing(&[]).map(Recipe::Unsqueeze));
            }
        }
        self.cheapest(found)
    }

    /// A Shape of the right axes, or else a Gather from the whole shape.
    fn read_from_shape(&self, tensor: ValueRef<'a>, dims: &[Dim], entries: &[Dim], scalar: bool) -> Option<Recipe<'a>> {
        let sliceable = !scalar && (self.at.opset() >= SHAPE_RANGE_OPSET || dims.len() == entries.len());
        match dims.windows(entries.len()).position(|run| run == entries) {
            Some(start) if sliceable => Some(Recipe::Shape(tensor, start..start + entries.len())),
            _ => Recipe::Shape(tensor, 0..dims.len()).gathered(dims, entries, scalar),
        }
    }

    /// The ways to get one entry as a product or a sum with a size that the graph has, in at most `steps` operations.
    fn by_arithmetic(&self, entry: Dim, scalar: bool, steps: usize) -> Vec<Recipe<'a>> {
        let mut found = Vec::new();
        if steps == 0 {
            return found;
        }
        for base in self.sources.relatives(entry) {
            let factor = entry.exact_div(base);
            let addend = Some(entry - base).filter(|rest| rest.size() < entry.size());
            for (kind, other) in [("Mul", factor), ("Add", addend)] {
                if let Some(other) = other
                    && let Some(other) = self.run(&[other], scalar, 0)
                    && let Some(base) = self.run(&[base], scalar, steps - 1)
                {
                    found.push(Recipe::Node(kind, vec![base, other]));
                }
            }
        }
        found
    }
}
