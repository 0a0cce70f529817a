//! What a repair is: a rule that is tried only on nodes which the target refuses.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use surgec_analysis::{Expand, Expanded, NodeRef, Refusal, RefusalKind, Step, Target, standard_operators};
use surgec_ir::{ElemType, Tensor, ValueId};

use crate::framework::{Effect, Operand, Patch};
use crate::matching::among;

/// When a repair joins in. A later one would destroy what an earlier one looks for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Operators become others, which may leave QuantizeLinear and DequantizeLinear pairs.
    Operators,
    /// Those pairs are kept for the target, where it has them in some form.
    Pairs,
    /// What is left of refused types is computed in others.
    Types,
}

/// A refused node.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) node: NodeRef<'a>,
    pub(super) target: &'a Target,
    pub(super) refusals: &'a [Refusal],
    /// Weights that have been converted, so that all their readers get the same tensor.
    pub(super) converted: &'a RefCell<FxHashMap<(ValueId, ElemType), Tensor>>,
}

impl Case<'_> {
    /// The element types that the target refuses at this node.
    pub(super) fn refused_types(&self) -> impl Iterator<Item = ElemType> {
        self.refusals
            .iter()
            .filter_map(|refusal| if let RefusalKind::ElemType(_, elem) = refusal.kind { Some(elem) } else { None })
    }
}

enum RepairMethod {
    Expand(Expand),
    Patch(fn(Case) -> Option<Patch>),
}

pub(super) struct Repair {
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    /// The operators, split by spaces. None stands for all.
    pub(super) kinds: &'static str,
    pub(super) stage: Stage,
    pub(super) effect: Effect,
    /// What the user gives up.
    pub(super) price: Option<&'static str>,
    cures_types: bool,
    /// Whether it is also tried on a node that the target accepts.
    pub(super) is_preventive: bool,
    replaces_operator: bool,
    method: RepairMethod,
}

impl Repair {
    fn new(name: &'static str, summary: &'static str, kinds: &'static str, method: RepairMethod) -> Self {
        Self {
            name,
            summary,
            kinds,
            method,
            stage: Stage::Operators,
            effect: Effect::Exact,
            price: None,
            cures_types: false,
            is_preventive: false,
            replaces_operator: false,
        }
    }

    /// A repair that writes the node out in other operators.
    pub(super) fn expanding(name: &'static str, summary: &'static str, kinds: &'static str, expand: Expand) -> Self {
        Self::new(name, summary, kinds, RepairMethod::Expand(expand))
    }

    /// A repair that looks at the graph around the node.
    pub(super) fn patching(
        name: &'static str,
        summary: &'static str,
        kinds: &'static str,
        patch: fn(Case) -> Option<Patch>,
    ) -> Self {
        Self::new(name, summary, kinds, RepairMethod::Patch(patch))
    }

    /// A repair that `in_place` makes. It is here to be listed and reported with the others.
    pub(super) fn in_place(name: &'static str, summary: &'static str) -> Self {
        Self::new(name, summary, "", RepairMethod::Patch(|_| None))
    }

    /// Marks a repair that helps even if the target objects to nothing but types.
    pub(super) fn for_types(self, stage: Stage) -> Self {
        Self { cures_types: true, stage, ..self }
    }

    /// Marks a repair of a node that may be accepted itself, but keeps a refused one alive or spoils the engine.
    pub(super) fn preventive(self) -> Self {
        Self { is_preventive: true, ..self }
    }

    /// Marks a repair that is worth its nodes only if the target lacks the operator altogether.
    pub(super) fn if_missing(self) -> Self {
        Self { replaces_operator: true, ..self }
    }

    pub(super) fn rounding(self) -> Self {
        Self { effect: Effect::Rounding, ..self }
    }

    pub(super) fn lossy(self) -> Self {
        Self { effect: Effect::Lossy, ..self }
    }

    pub(super) fn costing(self, price: &'static str) -> Self {
        Self { price: Some(price), ..self }
    }

    pub(super) fn attempt(&self, case: Case) -> Option<Patch> {
        let is_for_it = self.kinds.is_empty() || among(case.node.kind(), self.kinds);
        let helps = self.cures_types || self.is_preventive || case.refused_types().count() < case.refusals.len();
        if !is_for_it || case.node.operator().is_none() {
            return None;
        }
        case.node.require(helps, "only its types are refused, which this repair does not change")?;
        if self.replaces_operator && case.target.has_operator(case.node.kind()) {
            return None;
        }
        match self.method {
            RepairMethod::Expand(expand) => expanded(case.node, expand),
            RepairMethod::Patch(patch) => patch(case),
        }
    }
}

/// The patch that puts an expansion in a node's place.
pub(crate) fn expanded(node: NodeRef, expand: Expand) -> Option<Patch> {
    let (mut patch, results) = planned(node, expand)?;
    results.into_iter().for_each(|(old, new)| patch.replace(old, new));
    Some(patch)
}

/// The patch that puts an operator's definition in a node's place, in the forms of another opset.
pub(crate) fn defined_in(node: NodeRef, opset: i64) -> Option<Patch> {
    let (mut patch, results) = planned_in(node, node.operator()?.definition()?, opset)?;
    results.into_iter().for_each(|(old, new)| patch.replace(old, new));
    Some(patch)
}

/// The nodes of an expansion, and what they give for each output that is used.
pub(super) fn planned(node: NodeRef, expand: Expand) -> Option<(Patch, Vec<(ValueId, Operand)>)> {
    planned_in(node, expand, node.opset())
}

fn planned_in(node: NodeRef, expand: Expand, opset: i64) -> Option<(Patch, Vec<(ValueId, Operand)>)> {
    let expansion = Expanded::new(standard_operators(), expand, &node.call(), opset)
        .map_or_else(|why| node.decline(&why.to_string()), Some)?;
    let used = (0..node.node().outputs().len())
        .filter_map(|index| Some((index, node.output(index).filter(|output| output.use_count() > 0)?)));
    let results: Option<Vec<_>> = used.map(|(index, output)| Some((output.id(), expansion.result(index)?))).collect();
    let results = results.or_else(|| node.decline("an output is used that the expansion does not give"))?;

    let steps = expansion.steps();
    let mut is_live = vec![false; steps.len()];
    results.iter().for_each(|&(_, step)| is_live[step] = true);
    for (index, step) in steps.iter().enumerate().rev() {
        if let (true, Step::Node { inputs, .. }) = (is_live[index], step) {
            inputs.iter().flatten().for_each(|&input| is_live[input] = true);
        }
    }
    let (mut patch, mut operands) = (Patch::new(node), vec![Operand::ABSENT; steps.len()]);
    for (index, step) in steps.iter().enumerate().filter(|&(index, _)| is_live[index]) {
        operands[index] = match step {
            Step::Input(input) => node.input(*input)?.into(),
            Step::Constant(tensor) => patch.operand(tensor.clone()),
            Step::Node { kind, inputs, attributes } => {
                let new = patch
                    .node(*kind, inputs.iter().map(|input| input.map(|input| operands[input])).collect::<Vec<_>>());
                attributes
                    .all_attrs()
                    .iter()
                    .fold(new, |new, own| new.attr(&own.name.to_str(), own.value.clone()))
                    .one()
            }
            _ => return None,
        };
    }
    Some((patch, results.into_iter().map(|(old, step)| (old, operands[step])).collect()))
}
