//! A topological order for nodes that the file has in another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_ir::{Text, limits};

use super::attribute::bodies;
use super::notes::text;
use crate::error::{Fault, Result, refuse};
use crate::proto::{AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, ValueInfoProto};
use crate::source::Source;

/// The names that a node reads, with those that its bodies capture, and the names that it defines.
struct Footprint {
    reads: Vec<Text>,
    defines: Vec<Text>,
}

/// The indices of `nodes` in an order that runs, and otherwise keeps the file's. `is_known` tells the names that have
/// a value before the first node.
pub(super) fn order(source: &Source, nodes: &[Bytes], is_known: impl Fn(&Text) -> bool) -> Result<Vec<usize>> {
    let footprints = nodes.iter().map(|node| footprint(source, node, 0)).collect::<Result<Vec<_>>>()?;
    let mut producers = FxHashMap::default();
    for (index, node) in footprints.iter().enumerate().rev() {
        producers.extend(node.defines.iter().map(|name| (name, index)));
    }
    // A name that is shadowed only later in the list still means the outer value.
    let is_known = &is_known;
    let awaited = |index: usize| {
        let local = footprints[index].reads.iter().filter_map(|name| Some((name, *producers.get(name)?)));
        local.filter(move |&(name, producer)| producer < index || !is_known(name))
    };
    let (mut waiting, mut readers) = (vec![0usize; nodes.len()], vec![Vec::new(); nodes.len()]);
    for (index, count) in waiting.iter_mut().enumerate() {
        *count = awaited(index).inspect(|&(_, producer)| readers[producer].push(index)).count();
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &reader in &readers[index] {
            waiting[reader] -= 1;
            ready.extend((waiting[reader] == 0).then_some(Reverse(reader)));
        }
    }
    // Every node that is left waits for another, so following them leads into a cycle.
    let mut stuck = waiting.iter().position(|&count| count > 0);
    let mut seen = FxHashSet::default();
    while let Some((name, producer)) = stuck.and_then(|index| awaited(index).find(|&(_, other)| waiting[other] > 0)) {
        if !seen.insert(producer) {
            refuse!("the graph has a cycle: the tensor `{name}` is computed from itself");
        }
        stuck = Some(producer);
    }
    Ok(order)
}

fn footprint(source: &Source, encoded: &Bytes, depth: usize) -> Result<Footprint> {
    let (node, _) = source.decode_one::<NodeProto>(encoded)?;
    let names = |names: &[Bytes]| names.iter().filter(|name| !name.is_empty()).map(text).collect::<Vec<_>>();
    let mut reads = names(&node.input);
    for attribute in &node.attribute {
        for body in bodies(&source.decode_one::<AttributeProto>(attribute)?.0) {
            reads.extend(captures(source, body, depth + 1)?);
        }
    }
    Ok(Footprint { reads, defines: names(&node.output) })
}

fn captures(source: &Source, encoded: &[Bytes], depth: usize) -> Result<Vec<Text>> {
    if depth > limits::NESTING {
        return Err(Fault::too_deep());
    }
    let (graph, _) = source.decode::<GraphProto>(encoded, &[])?;
    let port_name = |port| Ok(text(&source.decode_one::<ValueInfoProto>(port)?.0.name));
    let tensor_name = |tensor: &[Bytes]| -> Result<_> { Ok(text(&source.decode::<TensorProto>(tensor, &[])?.0.name)) };
    let mut defined = graph.input.iter().map(port_name).collect::<Result<FxHashSet<_>>>()?;
    let mut reads = graph.output.iter().map(port_name).collect::<Result<Vec<_>>>()?;
    for dense in graph.initializer.chunks(1) {
        defined.insert(tensor_name(dense)?);
    }
    for sparse in &graph.sparse_initializer {
        defined.insert(tensor_name(&source.decode_one::<SparseTensorProto>(sparse)?.0.values)?);
    }
    for node in &graph.node {
        let footprint = footprint(source, node, depth)?;
        reads.extend(footprint.reads);
        defined.extend(footprint.defines);
    }
    reads.retain(|name| defined.insert(name.clone()));
    Ok(reads)
}
