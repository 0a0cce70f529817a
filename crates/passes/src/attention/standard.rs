//! The rules that write the standard Attention, and that let it take over the work of the nodes around it.

use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{Dim, ElemType, Position, ValueId};

use super::OPSET;
use super::block::Block;
use super::elements::element;
use super::factors::{Axis, Factors};
use super::mask::{BlindRows, HIDDEN, any_position};
use super::operands::{Flat, Form, Heads, Operands};
use super::trace::{Passes, results, sources};
use crate::framework::{Operand, Patch, PatchNode};

pub(super) const MASK: usize = 3;
pub(super) const PAST_KEY: usize = 4;
pub(super) const PAST_VALUE: usize = 5;
const KEY_COUNTS: usize = 6;
/// The axis of the positions, in a cache and in an operand of rank 4.
const POSITIONS: usize = 2;

pub(super) fn attention(softmax: NodeRef) -> Option<Patch> {
    let block = Block::around(softmax)?;
    softmax.require(softmax.opset() >= OPSET, "Attention needs opset 23")?;
    let default_scale =
        block.operands.default_scale().or_else(|| softmax.decline("the size of a head is not fixed"))?;
    let sizes = block.sizes();
    block.forms([Flat::None, Flat::All], true).into_iter().find_map(|form| {
        let mut patch = Patch::new(softmax);
        patch.place_at(block.position);
        let [queries, keys, values] = form.read(&mut patch, &sizes, block.position)?;
        let mask = block.mask.emit(&mut patch, &block.operands.factors, &sizes, &form.scores, BlindRows::Zeros)?;
        let node = patch.node("Attention", [queries, keys, values, mask]).like(softmax);
        let mut node = described(node, &form, form.scale(softmax, block.scale)?, default_scale);
        if let Some(softcap) = block.softcap {
            node = node.attr("softcap", softcap as f32);
        }
        if block.is_widened {
            node = node.attr("softmax_precision", ElemType::F32);
        }
        let result = node.one();
        form.give(&mut patch, &sizes, result)?;
        Some(patch)
    })
}

fn described<'p>(node: PatchNode<'p>, form: &Form, scale: f32, default_scale: f64) -> PatchNode<'p> {
    let is_default = (f64::from(scale) / default_scale - 1.0).abs() <= 2.0 * f64::from(f32::EPSILON);
    let node = if is_default { node.without("scale") } else { node.attr("scale", scale) };
    match form.flat {
        Flat::All => node.attr("q_num_heads", form.query_heads).attr("kv_num_heads", form.key_heads),
        _ => node.without("q_num_heads").without("kv_num_heads"),
    }
}

/// Whether what a query sees depends on where it stands among the keys.
pub(super) fn counts_positions(node: NodeRef) -> bool {
    node.flag("is_causal") || has_window(node) || node.input(KEY_COUNTS).is_some()
}

pub(super) fn has_window(node: NodeRef) -> bool {
    ["left_window_size", "right_window_size"].iter().any(|name| node.int(name).is_some_and(|size| size >= 0))
}

/// Puts the outputs of a copy of `node` in place of its own, from the position `first` on.
fn replace_outputs(patch: &mut Patch, node: NodeRef, outputs: &[Operand], first: usize) {
    for (index, &new) in outputs.iter().enumerate().skip(first) {
        node.output(index).into_iter().for_each(|old| patch.replace(old, new));
    }
}

fn present_outputs(node: NodeRef) -> Vec<bool> {
    node.node().outputs().iter().map(Option::is_some).collect()
}

pub(super) fn cache(node: NodeRef) -> Option<Patch> {
    let is_bare = node.input(PAST_KEY).is_none() && node.outputs().count() == 1;
    let appended = |index: usize| {
        let concat = node.input(index).filter(|all| is_bare && all.rank() == Some(4))?.made_by("Concat")?;
        concat.operands::<2>().filter(|_| concat.call().axis(0).is_ok_and(|axis| axis == POSITIONS))
    };
    let [past_keys, keys] = appended(1)?;
    let [past_values, values] = appended(2)?;
    let presents = [node.input(1)?, node.input(2)?];
    node.require(presents[0] != presents[1], "its keys are its values")?;
    node.require(!counts_positions(node), "a cache would shift its causal mask")?;
    node.require(keys.shape()?[POSITIONS] == values.shape()?[POSITIONS], "the two caches may differ in length")?;
    // ONNX Runtime takes an empty past, but no empty step.
    let is_step = keys.shape()?[POSITIONS] == node.input(0)?.shape()?.get(POSITIONS).copied()?;
    node.require(is_step, "what is appended is not one key for each query")?;
    let is_own_input = |present: ValueRef| node.inputs().filter(|&input| input == present).count() == 1;
    let is_read_later = |present: ValueRef| {
        let module = node.view().module();
        let graph = node.node().graph();
        let is_later = |&site: &_| module.user_in(graph, site).is_none_or(|user| !module.precedes(user, node.id()));
        module.graph_of(present.id()) == Some(graph) && module[present.id()].uses().iter().all(is_later)
    };
    node.require(
        presents.into_iter().all(|present| is_own_input(present) && is_read_later(present)),
        "an earlier node reads the cache",
    )?;

    let mut patch = Patch::new(node);
    let copy =
        patch.copy(node).input(1, keys).input(2, values).input(PAST_KEY, past_keys).input(PAST_VALUE, past_values);
    let outputs = copy.many(3);
    patch.replace(presents[0], outputs[1]);
    patch.replace(presents[1], outputs[2]);
    patch.finish(outputs[0])
}

/// Drops a mask that hides nothing, or exactly the keys after each query. The inputs `ones` hold only 1.
pub(super) fn causal(node: NodeRef, ones: &[ValueId]) -> Option<Patch> {
    let mask = node.input(MASK).filter(|_| node.output(3).is_none() && node.input(KEY_COUNTS).is_none())?;
    let past = node.input(PAST_KEY).map_or(Some(Dim::ZERO), |past| past.shape()?.get(POSITIONS).copied())?;
    let count = |index: usize| node.input(index)?.shape()?.iter().rev().nth(1).copied();
    let &[ref leading @ .., rows, columns] = mask.shape()? else { return None };
    node.require(rows == count(0)? && columns == past + count(1)?, "the mask may not cover the scores")?;
    // ONNX Runtime shows a single query after a past all keys, however many of them are new.
    node.require(past == 0 || count(0) == count(1), "what is appended is not one key for each query")?;

    let is_boolean = mask.elem()? == ElemType::Bool;
    let at =
        |query: Dim, key: Dim| element(mask, &[vec![Dim::UNKNOWN; leading.len()], vec![query, key]].concat(), ones);
    let is_open = |query, key| at(query, key).is(f64::from(is_boolean));
    let is_hidden = |query, key| at(query, key).high <= if is_boolean { 0.0 } else { HIDDEN };
    let query = any_position("query");
    let distance = any_position("distance");
    let hides_nothing = is_open(Dim::UNKNOWN, Dim::UNKNOWN);
    let is_causal = || is_open(query, query + past - distance) && is_hidden(query, query + past + distance + 1);
    node.require(hides_nothing || is_causal(), "its mask is not known to be the causal one")?;

    let mut patch = Patch::new(node);
    let copy = patch.copy(node).input(MASK, Operand::ABSENT);
    let outputs = if hides_nothing { copy } else { copy.attr("is_causal", true) }.some(present_outputs(node));
    replace_outputs(&mut patch, node, &outputs, 0);
    Some(patch)
}

/// The operands of a node whose inputs have rank 4, and its heads.
fn operands_of(node: NodeRef<'_>) -> Option<(Operands<'_>, Heads)> {
    let tensors = [node.input(0)?, node.input(1)?, node.input(2)?];
    let [&[batch, heads, queries, features], &[_, own, keys, _], &[.., value_features]] =
        [tensors[0].shape()?, tensors[1].shape()?, tensors[2].shape()?]
    else {
        return None;
    };
    let mut factors = Factors::default();
    let sizes = [batch, own, heads.exact_div(own)?, queries, keys, features, value_features.as_int()?.into()];
    let [batch, own, sharing, queries, keys, features, value_features] = sizes.map(|size| factors.new_axis(size));
    let heads = Heads { batch, own, sharing };
    let layout = |own: &Axis, positions: &Axis, features: &Axis| {
        vec![heads.batch.clone(), own.clone(), positions.clone(), features.clone()]
    };
    // What goes into a cache must stay as it is.
    let is_free = node.input(PAST_KEY).is_none() && node.output(1).is_none() && node.output(2).is_none();
    let of_values = Passes { repeats: is_free, ..Passes::default() };
    let sources = [
        sources(
            &mut factors,
            tensors[0],
            layout(&heads.all(), &queries, &features),
            Passes { scales: true, ..Passes::default() },
        ),
        sources(
            &mut factors,
            tensors[1],
            layout(&heads.own, &keys, &features),
            Passes { scales: is_free, ..of_values },
        ),
        sources(&mut factors, tensors[2], layout(&heads.own, &keys, &value_features), of_values),
    ];
    let results = results(&mut factors, node.output(0)?, layout(&heads.all(), &queries, &value_features));
    Some((Operands { factors, sources, results, queries, keys, features, value_features }, heads))
}

pub(super) fn heads(node: NodeRef) -> Option<Patch> {
    let (operands, mut heads) = operands_of(node)?;
    heads.own = operands.factors.leaves(&heads.own);
    let repeated = operands.repeated(&heads.own);
    while let Some(innermost) = heads.own.pop_if(|factor| repeated.contains(factor)) {
        heads.sharing.insert(0, innermost);
    }
    let form =
        [Flat::None, Flat::All].into_iter().filter_map(|flat| operands.form(&heads, flat)).min_by_key(Form::cost)?;
    node.require(form.cost() < 0, "no node around it would go")?;

    let default_scale = operands.default_scale()?;
    let scale = form.scale(node, node.float("scale").map_or(default_scale, f64::from))?;
    let sizes = operands.sizes(node, std::iter::empty());
    let mut patch = Patch::new(node);
    let [queries, keys, values] = form.read(&mut patch, &sizes, Position::Before(node.id()))?;
    let copy = patch.copy(node).input(0, queries).input(1, keys).input(2, values);
    let outputs = described(copy, &form, scale, default_scale).some(present_outputs(node));
    form.give(&mut patch, &sizes, outputs[0])?;
    replace_outputs(&mut patch, node, &outputs, 1);
    Some(patch)
}
