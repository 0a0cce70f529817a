//! The key-value cache of a decoder: inputs that come back as outputs, longer by the new tokens.

use surgec_ir::{Dim, Owner, Use, ValueId};

use crate::view::{NodeRef, ValueRef, View};

/// How many copies and bodies may lie between an input and its output.
const MAX_STEPS: usize = 8;
/// A tensor of the cache has a batch or heads, positions, and features.
const LEAST_RANK: usize = 3;

/// One tensor of the cache.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CacheEntry {
    /// The input.
    pub past: ValueId,
    /// The position of the output that is fed back to it.
    pub present: usize,
    /// The axis along which it grows.
    pub axis: usize,
    /// The number of tokens in the input.
    pub past_length: Dim,
    /// The number of tokens that one run adds. It may be unknown.
    pub new_length: Dim,
}

/// The tensors of a model's cache, in the order of its inputs.
pub fn cache_entries(view: View) -> Vec<CacheEntry> {
    let holds_features = |entry: &CacheEntry| {
        let past = view.value(entry.past);
        past.elem().is_some_and(|elem| elem.is_float()) && past.rank() >= Some(LEAST_RANK)
    };
    growing_inputs(view).filter(holds_features).collect()
}

/// All inputs that come back longer: the cache, and also a list of tokens or a mask.
pub(crate) fn growing_inputs(view: View<'_>) -> impl Iterator<Item = CacheEntry> {
    let module = view.module();
    let inputs = module[module.main()].inputs().iter().map(move |input| view.value(input.value));
    inputs.filter_map(|past| past.users().find_map(|user| entry(past, user)))
}

fn entry(past: ValueRef, user: NodeRef) -> Option<CacheEntry> {
    let position = user.node().inputs().iter().position(|&input| input == Some(past.id()))?;
    // An attention operator's queries have the tokens second to last, and its cache on axis 2.
    let queries = || user.input(0)?.shape()?.iter().rev().nth(1).copied();
    let (output, axis, new_length) = match (user.kind(), position) {
        ("Concat", 0) => {
            let axis = user.call().axis(0).ok()?;
            (0, axis, user.input(1)?.shape().and_then(|shape| shape.get(axis).copied()))
        }
        ("Attention", 4 | 5) => (position - 3, 2, queries()),
        ("com.microsoft::GroupQueryAttention", 3 | 4) => (position - 2, 2, queries()),
        ("com.microsoft::MultiHeadAttention", 6 | 7) => (position - 5, 2, queries()),
        _ => return None,
    };
    let past_length = *past.shape()?.get(axis)?;
    let present = main_output(user.output(output)?)?;
    let new_length = new_length.unwrap_or(Dim::UNKNOWN);
    past_length.as_size().is_none().then_some(CacheEntry { past: past.id(), present, axis, past_length, new_length })
}

/// The position among the model's outputs that a value reaches unchanged, perhaps out of the branch of an If.
fn main_output(mut value: ValueRef) -> Option<usize> {
    let view = value.view();
    let module = view.module();
    for _ in 0..MAX_STEPS {
        let as_output = module[value.id()].uses().iter().find_map(|&site| match site {
            Use::Output(graph, index) => Some((module[graph].owner(), index as usize)),
            Use::Node(..) => None,
        });
        value = match as_output {
            Some((Owner::Model, index)) => return Some(index),
            Some((Owner::Node(node), index)) if module[node].kind() == "If" => view.node(node).output(index)?,
            _ => value.users().find(|user| user.kind() == "Identity")?.output(0)?,
        };
    }
    None
}
