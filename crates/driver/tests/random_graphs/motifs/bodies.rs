//! If and Loop with captures, and sequences. They are added first, and then tried by running the whole graph.

use std::sync::Arc;

use surgec_analysis::{Budget, Interpreter, standard_operators};
use surgec_ir::{ElemType, GraphId, NewNode, NodeId, Position, Type, ValueId};

use super::{Motif, any_family, arithmetic, logic, shapes, step};
use crate::builder::{Arrays, Builder, Known, SCENARIOS, Val, is_ordinary};
use crate::constants::Numbers;

pub(super) const ALL: &[Motif] = &[branches, branches, repetition, sequence];

fn add(g: &Builder, new: NewNode) -> NodeId {
    g.module.borrow_mut().add_node(Position::End(g.graph.get()), new).unwrap()
}

fn result(g: &Builder, node: NodeId) -> ValueId {
    g.module.borrow()[node].output(0).unwrap()
}

/// Evaluates the last of these nodes of the main graph, and takes them all out again if that fails.
fn try_out<'a>(g: &'a Builder, nodes: &[NodeId]) -> Option<Val<'a>> {
    let (id, mut module) = (result(g, *nodes.last()?), g.module.borrow().clone());
    module.add_output(module.main(), "", id).unwrap();
    let run = |scenario| {
        let mut interpreter = Interpreter::new(&module, standard_operators(), Budget::new(1 << 12, 1 << 24));
        interpreter.run(g.feed(scenario)).ok()?.pop()?.as_array().cloned().filter(is_ordinary)
    };
    let arrays: Arrays = (0..SCENARIOS).map(|scenario| g.runs.get()[scenario].then(|| run(scenario))?).collect();
    if g.settle(|scenario| arrays[scenario].is_some()).is_none() {
        nodes.iter().rev().for_each(|&node| g.module.borrow_mut().remove_node(node).unwrap());
        return None;
    }
    let exact = arrays.iter().flatten().all(|array| !array.elem().is_float());
    Some(g.note(id, "v", Known { arrays, exact })).inspect(|&value| g.offer(value))
}

/// Builds a body, whose values are out of reach afterwards.
fn in_body<T>(g: &Builder, node: NodeId, name: &str, build: impl FnOnce(GraphId) -> T) -> T {
    let body = g.module.borrow_mut().add_body(node, name).unwrap();
    g.module.borrow_mut().rename_graph(body, name);
    let (outer, pool) = (g.graph.replace(body), g.pool.borrow().clone());
    let built = build(body);
    g.graph.set(outer);
    g.pool.replace(pool);
    built
}

fn is_in_main(g: &Builder) -> bool {
    g.graph.get() == g.module.borrow().main()
}

fn condition(x: Val) -> Option<Val> {
    let g = x.g;
    match g.below(5) {
        0 => Some(g.input(ElemType::Bool, &[], Numbers::Any, false)),
        1 => Some(g.filled(ElemType::Bool, &[], g.below(2) as f64)),
        _ => {
            let size = shapes::size_of(x, x.axis()?)?;
            logic::compare(size, g.filled(ElemType::I64, &[], g.pick(&[0.0, 1.0, 2.0, 3.0])))
        }
    }
}

/// The branches have one type and rank. From opset 11 they may differ in size.
fn branches(x: Val) -> Option<Val> {
    let (g, condition) = (x.g, condition(x)?);
    let node = add(g, NewNode::new("If", [condition.id]));
    let [then, otherwise] = ["then_branch", "else_branch"].map(|name| {
        in_body(g, node, name, |body| {
            let y = (0..g.below(3)).fold(x, |y, _| step(y, any_family(g)));
            let fits = y.is_like(x) || (g.opset >= 11 && (y.elem(), y.rank()) == (x.elem(), x.rank()));
            let y = if fits { y } else { x };
            g.output(body, format!("out{}", usize::from(body)), y);
            g.known.borrow()[y.id].arrays.clone()
        })
    });
    let taken = |scenario: usize| {
        let holds = g.known.borrow()[condition.id].arrays[scenario].as_ref()?.as_bytes() != [0];
        (if holds { &then } else { &otherwise })[scenario].clone()
    };
    let known = Known { arrays: (0..SCENARIOS).map(taken).collect(), exact: !x.is_float() };
    Some(g.note(result(g, node), "v", known)).inspect(|&value| g.offer(value))
}

fn repetition(x: Val) -> Option<Val> {
    let g = x.g;
    super::require(is_in_main(g))?;
    let trips =
        if g.chance(0.8) { g.tensor(ElemType::I64, &[], &[g.below(3) as i64]) } else { shapes::size_of(x, x.axis()?)? };
    let goes = g.filled(ElemType::Bool, &[], g.mostly(1.0, 0.0));
    let node = add(g, NewNode::new("Loop", [trips.id, goes.id, x.id]));
    in_body(g, node, "body", |body| {
        let formal = |like: Val, declared: Arc<Type>| {
            let (id, known) =
                (g.module.borrow_mut().add_input(body, "", Some(declared), None), g.known.borrow()[like.id].clone());
            g.note(id, "p", Known { exact: !like.is_float(), ..known })
        };
        let [_, goes, state] = [trips, goes, x].map(|like| formal(like, like.loose_type()));
        let next = g.pick(&[arithmetic::chain as Motif, arithmetic::terms])(state).filter(|next| next.is_like(x));
        g.output(body, format!("goes{}", usize::from(body)), goes);
        g.output(body, format!("next{}", usize::from(body)), next.unwrap_or(state));
    });
    try_out(g, &[node])
}

fn sequence(x: Val) -> Option<Val> {
    let (g, axis) = (x.g, x.axis().filter(|_| x.g.opset >= 11 && is_in_main(x.g))?);
    let (other, position) =
        (g.find(|other| other.is_like(x))?, || g.tensor(ElemType::I64, &[], &[g.pick(&[0, 1, -1, -2])]).id);
    let (splits, flag) = (g.chance(0.5), || g.below(2) as i64);
    let first = match splits {
        true => NewNode::new("SplitToSequence", [x.id]).attr("axis", x.spell(axis)).attr("keepdims", flag()),
        false => NewNode::new("SequenceConstruct", [x.id, other.id]),
    };
    let mut nodes = vec![add(g, first)];
    let mut extend = |make: &dyn Fn(ValueId) -> NewNode| nodes.push(add(g, make(result(g, nodes[nodes.len() - 1]))));
    match g.below(3) {
        0 if !splits => extend(&|list| NewNode::new("SequenceInsert", [list, other.id, position()])),
        1 => extend(&|list| NewNode::new("SequenceErase", [list, position()])),
        _ => {}
    }
    match g.below(5) {
        0 => extend(&|list| NewNode::new("SequenceLength", [list])),
        1 | 2 => extend(&|list| NewNode::new("SequenceAt", [list, position()])),
        _ => extend(&|list| {
            NewNode::new("ConcatFromSequence", [list]).attr("axis", axis as i64).attr("new_axis", flag())
        }),
    }
    try_out(g, &nodes)
}
