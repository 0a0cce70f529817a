//! The bytes of values, and the weights that nodes read.

use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{ElemType, NodeId, ValueId};

use super::{Amount, Meter};
use crate::fact::{Container, Fact};
use crate::view::ValueRef;

/// The bytes that a value takes while the model runs.
pub fn bytes_of(value: ValueRef) -> Amount {
    if let Some(tensor) = value.constant() {
        return tensor.byte_len().into();
    }
    bytes_of_fact(value.fact()).unwrap_or_else(|lack| {
        let view = value.view();
        let module = value.view().module();
        let origin = module[value.id()].producer().map(|node| view.node(node)).and_then(|node| {
            let is_known = node.operator().is_some() || module.function(node.node().op()).is_some();
            match view.facts().fault(node.id()) {
                Some(fault) => Some(format!(", since {node} cannot run: {fault}")),
                None => (!is_known).then(|| format!(", since the operator {} is unknown", node.node().op())),
            }
        });
        Amount::unknown(format!("{} {lack}{}", module.describe_value(value.id()), origin.unwrap_or_default()))
    })
}

fn bytes_of_fact(fact: &Fact) -> Result<Amount, &'static str> {
    match (fact.container(), fact.elem()) {
        (Some(Container::Sequence { items: Some(items), .. }), _) => items.iter().map(bytes_of_fact).sum(),
        (Some(Container::Sequence { .. }), _) => Err("is a sequence of unknown length"),
        (Some(Container::Optional { present: Some(false), .. }), _) => Ok(Amount::ZERO),
        (Some(Container::Optional { item, .. }), _) => bytes_of_fact(item),
        (Some(_), _) => Err("is no dense tensor"),
        (None, Some(ElemType::String)) => Err("holds strings of unknown length"),
        (None, _) if fact.shape().is_none() => Err("has no known shape"),
        (None, None) => Err("has no known element type"),
        (None, Some(_)) => fact.bytes().map(Amount::from).ok_or("has a size too large to state"),
    }
}

/// A constant, or an input's default, with the nodes that read it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Weight {
    pub value: ValueId,
    pub elements: u64,
    pub bytes: u64,
    /// In order, each once. A weight in a function's body has the first node that calls the function.
    pub users: Vec<NodeId>,
}

impl Meter<'_> {
    /// The weights that some nodes read, in their bodies and called functions too, each once and in the order of first
    /// use. Their elements are not read.
    pub fn weights(&self, nodes: &[NodeId]) -> Vec<Weight> {
        let module = self.module();
        let mut weights = Vec::<Weight>::new();
        let mut index_of = FxHashMap::default();
        let mut called = FxHashSet::default();
        let mut pending = Vec::new();
        for &user in nodes {
            pending.push(user);
            while let Some(node) = pending.pop() {
                let function = module.function(module[node].op()).map(|function| function.graph);
                let graphs: Vec<_> =
                    module[node].bodies().chain(function.filter(|&graph| called.insert(graph))).collect();
                pending.extend(graphs.iter().flat_map(|&graph| module.nodes(graph)));
                let results = graphs.iter().flat_map(|&graph| module[graph].outputs()).map(|output| output.value());
                let read = module[node].inputs().iter().flatten().copied().chain(results);
                for (value, tensor) in read.filter_map(|value| Some((value, self.stored(value)?))) {
                    let index = *index_of.entry(value).or_insert_with(|| {
                        weights.push(Weight {
                            value,
                            elements: tensor.len() as u64,
                            bytes: tensor.byte_len(),
                            users: vec![],
                        });
                        weights.len() - 1
                    });
                    if weights[index].users.last() != Some(&user) {
                        weights[index].users.push(user);
                    }
                }
            }
        }
        weights
    }
}
