//! Repairs that no patch can make: of a node that has a body, and of the model's inputs and outputs.

use std::sync::Arc;

use surgec_analysis::{ENDLESS_TRIPS, NodeRef, Port, RefusalKind, Target, ValueRef, View, normal_axis};
use surgec_ir::{Array, AttrValue, Attribute, ElemType, Extent, Module, NewNode, NodeId, Position, Tensor};
use surgec_ir::{Type, TypeKind, Use, ValueId};

use super::flat_branches::FlatOutput;
use super::repair::Repair;
use crate::framework::Context;

const PINNED_INPUT: &str = "pinned-input";
const CAST_OUTPUT: &str = "cast-output";
const TRUE_CONDITION: &str = "true-condition";
const BOUNDED_LOOP: &str = "bounded-loop";
const FLAT_OUTPUT: &str = "flat-branch-output";
const FENCED_CAPTURE: &str = "fenced-capture";
const FORWARD_AXES: &str = "forward-scan-axes";

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::in_place(PINNED_INPUT, "a dynamic dim of an input that can have only one size is declared with it")
            .costing("an input declares the only size of a dim at which the model runs"),
        Repair::in_place(CAST_OUTPUT, "an output that is an 8-bit constant is a Cast of floats"),
        Repair::in_place(TRUE_CONDITION, "a Loop's body reads true for a condition that always holds"),
        Repair::in_place(BOUNDED_LOOP, "a Loop without a trip count that reads its counter gets the greatest count")
            .costing("the Loop ends after 2^31 - 2 trips at the latest"),
        Repair::in_place(FLAT_OUTPUT, "an output whose shape depends on the branch leaves the If as a vector"),
        Repair::in_place(FENCED_CAPTURE, "a Loop's body reads Max(x, x) in place of an If's output x"),
        Repair::in_place(FORWARD_AXES, "the axes of a Scan count from the front"),
    ]
}

enum InPlaceEdit {
    Declare { input: ValueId, declared: Type },
    CastOutput { index: usize, floats: Tensor, to: ElemType },
    ReadTrue { condition: ValueId, value: Array },
    CountTrips { node: NodeId },
    Flatten(FlatOutput),
    Fence { node: NodeId, capture: ValueId },
    SetAxes { node: NodeId, name: &'static str, axes: Vec<i64> },
}

impl InPlaceEdit {
    fn rule(&self) -> &'static str {
        match self {
            Self::Declare { .. } => PINNED_INPUT,
            Self::CastOutput { .. } => CAST_OUTPUT,
            Self::ReadTrue { .. } => TRUE_CONDITION,
            Self::CountTrips { .. } => BOUNDED_LOOP,
            Self::Flatten(_) => FLAT_OUTPUT,
            Self::Fence { .. } => FENCED_CAPTURE,
            Self::SetAxes { .. } => FORWARD_AXES,
        }
    }

    fn place(&self, module: &Module) -> String {
        match *self {
            Self::Declare { input: value, .. } | Self::ReadTrue { condition: value, .. } => {
                module.describe_value(value)
            }
            Self::CastOutput { index, .. } => format!("output {index}"),
            Self::CountTrips { node }
            | Self::Fence { node, .. }
            | Self::Flatten(FlatOutput { node, .. })
            | Self::SetAxes { node, .. } => module.describe_node(node),
        }
    }

    fn apply(self, module: &mut Module) -> anyhow::Result<()> {
        match self {
            Self::Declare { input, declared } => module.declare(input, Some(Arc::new(declared))),
            Self::CastOutput { index, floats, to } => {
                let floats = module.add_constant("", floats);
                let cast = NewNode::new("Cast", [floats]).attributes([Attribute::new("to", to)].into_iter().collect());
                let cast = module.add_node(Position::End(module.main()), cast)?;
                if let Some(result) = module[cast].output(0) {
                    module.set_use(Use::Output(module.main(), index as u32), result)?;
                }
            }
            Self::ReadTrue { condition, value } => {
                let value = module.add_constant("", value);
                module.replace_uses(condition, value)?;
            }
            Self::CountTrips { node } => {
                let count = module.add_constant("", Tensor::scalar(ENDLESS_TRIPS - 1));
                module.set_input(node, 0, Some(count))?;
            }
            Self::Flatten(output) => output.apply(module)?,
            Self::Fence { node, capture } => fence(module, node, capture)?,
            Self::SetAxes { node, name, axes } => module.set_attr(node, name, Some(AttrValue::Ints(axes)))?,
        }
        Ok(())
    }
}

/// Makes those of these repairs that the target needs.
pub(super) fn repair(cx: &mut Context, target: &Target) -> anyhow::Result<()> {
    let (facts, protected) = (cx.facts(), cx.protected());
    let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
    let module = view.module();
    let inputs = module[module.main()].inputs().iter().filter(|_| target.needs_declared_sizes());
    let mut edits: Vec<InPlaceEdit> = inputs.filter_map(|input| pinned(view.value(input.value))).collect();
    edits.extend(target.model_refusals(view).iter().filter_map(|refusal| cast_output(view, &refusal.kind)));
    for node in module.walk(module.main()).into_iter().map(|node| view.node(node)) {
        if !matches!(node.kind(), "If" | "Loop" | "Scan") || !node.is_rewritable() {
            continue;
        }
        for refusal in target.own_refusals(node) {
            if refusal.kind == RefusalKind::Requirement("one-varying-axis") {
                edits.extend(FlatOutput::all(node).into_iter().flatten().map(InPlaceEdit::Flatten));
            }
            if refusal.kind == RefusalKind::Requirement("no-captured-branch-results") {
                edits.extend(node.captured_branch_results().into_iter().filter_map(|capture| fenced(node, capture)));
            }
            edits.extend(match refusal.kind {
                RefusalKind::Requirement("given-condition") => true_condition(node),
                RefusalKind::Requirement("given-count") => counted(node),
                RefusalKind::Attribute(name) => forward_axes(node, &name),
                _ => None,
            });
        }
    }
    drop(facts);
    for edit in edits {
        if cx.permit(edit.rule(), |module| edit.place(module)) {
            edit.apply(cx.module_mut())?;
        }
    }
    Ok(())
}

fn pinned(input: ValueRef) -> Option<InPlaceEdit> {
    let old = input.view().module()[input.id()].declared()?;
    let mut declared = Type::clone(old);
    let TypeKind::Tensor { shape: Some(dims), .. } = &mut declared.kind else { return None };
    for (dim, size) in dims.iter_mut().zip(input.shape()?) {
        if let Some(size) = size.as_int() {
            dim.extent = Extent::Fixed(size);
        }
    }
    (declared.shape() != old.shape()).then_some(InPlaceEdit::Declare { input: input.id(), declared })
}

fn cast_output(view: View, refused: &RefusalKind) -> Option<InPlaceEdit> {
    let &RefusalKind::ElemType(Port::Output(index), to @ (ElemType::I8 | ElemType::U8)) = refused else { return None };
    let output = view.module()[view.module().main()].outputs().get(index)?.value();
    Some(InPlaceEdit::CastOutput { index, floats: view.value(output).stored()?.cast(ElemType::F32).ok()?, to })
}

fn true_condition(node: NodeRef) -> Option<InPlaceEdit> {
    node.require(node.condition_always_holds(), "its body may end it")?;
    let condition = node.view().module()[node.body("body")?].inputs().get(1)?.value;
    let rank = node.view().module()[condition].declared().and_then(|declared| declared.shape()).map_or(0, <[_]>::len);
    Some(InPlaceEdit::ReadTrue { condition, value: Array::of_bools(&vec![1; rank], [true]) })
}

fn counted(node: NodeRef) -> Option<InPlaceEdit> {
    let carried = node.node().inputs().len().checked_sub(2)?;
    node.require(node.node().outputs().len() <= carried, "its scan outputs would get that length")?;
    node.require(!node.condition_always_holds(), "nothing but the count ends it")?;
    Some(InPlaceEdit::CountTrips { node: node.id() })
}

fn fenced(node: NodeRef, capture: ValueId) -> Option<InPlaceEdit> {
    let elem = node.view().value(capture).elem()?;
    let has_integers = matches!(elem, ElemType::I32 | ElemType::I64) && node.opset() >= 12;
    let has_max = has_integers || matches!(elem, ElemType::F16 | ElemType::F32 | ElemType::F64);
    node.require(has_max && node.view().value(capture).rank().is_some(), "Max does not take what its body reads")?;
    Some(InPlaceEdit::Fence { node: node.id(), capture })
}

/// Lets a Loop read a copy of `capture` that TensorRT computes.
fn fence(module: &mut Module, node: NodeId, capture: ValueId) -> anyhow::Result<()> {
    let graph = module[node].graph();
    let mut sites = module[capture].uses().to_vec();
    sites.retain(|&site| module.user_in(graph, site) == Some(node));
    let copy = module.add_node(Position::Before(node), NewNode::new("Max", [capture, capture]))?;
    if let Some(copy) = module[copy].output(0) {
        for site in sites {
            module.set_use(site, copy)?;
        }
    }
    Ok(())
}

fn forward_axes(node: NodeRef, refused: &str) -> Option<InPlaceEdit> {
    let (name, values): (_, Vec<ValueRef>) = match refused {
        "scan_input_axes" => ("scan_input_axes", node.inputs().collect()),
        "scan_output_axes" => ("scan_output_axes", node.outputs().collect()),
        _ => return None,
    };
    let written = node.ints(name)?;
    let scanned = &values[values.len().checked_sub(written.len())?..];
    let axis = |(&axis, value): (&i64, &ValueRef)| Some(normal_axis(axis, value.rank()?).ok()? as i64);
    let axes: Vec<i64> = written.iter().zip(scanned).map(axis).collect::<Option<_>>()?;
    (axes != written).then_some(InPlaceEdit::SetAxes { node: node.id(), name, axes })
}
