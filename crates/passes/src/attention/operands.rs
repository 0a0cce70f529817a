//! The queries, keys, values and result of an attention, and the ways to hand them to one operator.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::Position;

use super::factors::{Axis, Factors, Layout, without};
use super::route::Sizes;
use super::trace::{Link, Place, Splits};
use crate::framework::{Operand, Patch};

pub(super) struct Operands<'a> {
    pub(super) factors: Factors,
    /// Where the queries, the keys and the values can be read.
    pub(super) sources: [Vec<Place<'a>>; 3],
    pub(super) results: Vec<Place<'a>>,
    /// The axis that counts the queries, and the one that counts the keys.
    pub(super) queries: Axis,
    pub(super) keys: Axis,
    /// The features of a head of queries or keys, and those of a head of values.
    pub(super) features: Axis,
    pub(super) value_features: Axis,
}

/// What the other factors of the scores are to the operator.
#[derive(Clone)]
pub(super) struct Heads {
    pub(super) batch: Axis,
    /// The heads of the keys and values.
    pub(super) own: Axis,
    /// The heads of the queries that share one of those.
    pub(super) sharing: Axis,
}

impl Heads {
    pub(super) fn all(&self) -> Axis {
        [&self.own[..], &self.sharing].concat()
    }
}

/// Which operands are `[batch, positions, heads*size]`, and not `[batch, heads, positions, size]`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flat {
    None,
    /// And the result.
    Queries,
    All,
}

/// One way to hand the operands over.
pub(super) struct Form<'a> {
    pub(super) flat: Flat,
    pub(super) query_heads: i64,
    pub(super) key_heads: i64,
    /// `[batch, heads, queries, keys]`.
    pub(super) scores: Layout,
    inputs: [Link<'a>; 3],
    output: Link<'a>,
}

impl<'a> Operands<'a> {
    /// Those of the factors along which both keys and values only repeat, if they have a fixed size.
    pub(super) fn repeated(&self, candidates: &Axis) -> Axis {
        let deepest = self.sources[1..].iter().filter_map(|sources| sources.last());
        let held: Axis = deepest.flat_map(|place| self.factors.flat(&place.layout)).collect();
        let mut repeated = without(candidates, &held);
        repeated.retain(|&factor| self.factors.size(&[factor]).as_int().is_some());
        repeated
    }

    pub(super) fn form(&self, heads: &Heads, flat: Flat) -> Option<Form<'a>> {
        let factors = &self.factors;
        let layout = |is_flat: bool, own: &Axis, positions: &Axis, features: &Axis| match is_flat {
            true => vec![heads.batch.clone(), positions.clone(), [&own[..], features].concat()],
            false => vec![heads.batch.clone(), own.clone(), positions.clone(), features.clone()],
        };
        let all = heads.all();
        let queries = layout(flat != Flat::None, &all, &self.queries, &self.features);
        let keys = layout(flat == Flat::All, &heads.own, &self.keys, &self.features);
        let values = layout(flat == Flat::All, &heads.own, &self.keys, &self.value_features);
        let result = layout(flat != Flat::None, &all, &self.queries, &self.value_features);
        let read = |index: usize, layout: &Layout| Link::reading(factors, &self.sources[index], layout);
        Some(Form {
            flat,
            query_heads: factors.size(&all).as_int().filter(|&count| count > 0)?,
            key_heads: factors.size(&heads.own).as_int()?,
            scores: factors.refined(&layout(false, &all, &self.queries, &self.keys)),
            inputs: [read(0, &queries)?, read(1, &keys)?, read(2, &values)?],
            output: Link::giving(factors, &self.results, &result)?,
        })
    }

    /// The sizes that a patch can read without keeping the scores alive.
    pub(super) fn sizes(&self, root: NodeRef<'a>, others: impl Iterator<Item = ValueRef<'a>>) -> Sizes<'a> {
        let operands = self.sources.iter().flat_map(|sources| sources.iter().rev()).map(|place| place.value);
        Sizes::new(root, others.chain(operands))
    }

    /// What the operator scales by if it is not told.
    pub(super) fn default_scale(&self) -> Option<f64> {
        Some((self.factors.size(&self.features).as_size().filter(|&size| size > 0)? as f64).sqrt().recip())
    }
}

impl Form<'_> {
    /// What it adds to the graph's weight, which may be less than nothing.
    pub(super) fn cost(&self) -> i32 {
        self.inputs.iter().chain([&self.output]).map(Link::cost).sum()
    }

    /// The `scale` of the operator, given that of the products. ONNX Runtime takes only one above 0.
    pub(super) fn scale(&self, root: NodeRef, of_products: f64) -> Option<f32> {
        let scale = (of_products * self.inputs[0].place.scale * self.inputs[1].place.scale) as f32;
        root.require(scale.is_normal() && scale > 0.0, "the scale is not a positive number")?;
        Some(scale)
    }

    /// The queries, keys and values, for a patch whose nodes go to `at`.
    pub(super) fn read(&self, patch: &mut Patch, sizes: &Sizes, at: Position) -> Option<[Operand; 3]> {
        let mut splits = Splits::new(at);
        let [queries, keys, values] = self.inputs.each_ref().map(|link| link.read(patch, sizes, &mut splits));
        Some([queries?, keys?, values?])
    }

    pub(super) fn give(&self, patch: &mut Patch, sizes: &Sizes, result: Operand) -> Option<()> {
        self.output.give(patch, sizes, result)
    }
}
