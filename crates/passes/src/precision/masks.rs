//! Attention masks of -3.4e38, which FP16 cannot hold, made small enough where a softmax cannot tell.

use surgec_analysis::{NodeRef, ValueRef, View};
use surgec_ir::{Array, AttrValue, ElemType, Module, NodeId, SideTable, Tensor, Use, ValueId};

use super::constants::{Span, filling};
use super::forms::FloatType;
use crate::matching::{among, only_copies};

/// Far below any score that stays FP16, and three such masks still add up to a finite number.
const MASKED: f32 = -20000.0;
/// An entry of a constant mask above this hides nothing.
const VISIBLE: f32 = -1000.0;

/// The values whose elements reach nothing but the input of a softmax, by being moved, selected, added or scaled.
pub(super) fn feeding_only_softmax(view: View) -> SideTable<ValueId, bool> {
    let (module, mut feeds) = (view.module(), SideTable::<ValueId, bool>::default());
    for node in module.walk(module.main()).into_iter().rev() {
        for &output in module[node].outputs().iter().flatten() {
            let leads_there = |site: &Use| {
                let Use::Node(user, index) = *site else { return false };
                let user = view.node(user);
                matches!((user.kind(), index), ("Softmax" | "Shape" | "Size", 0) | ("Attention", 3))
                    || (carries_mask(user) && user.outputs().all(|output| feeds[output.id()]))
            };
            let verdict = module[output].uses().iter().all(leads_there);
            feeds[output] = verdict;
        }
    }
    feeds
}

fn carries_mask(node: NodeRef) -> bool {
    (only_copies(node) || among(node.kind(), "Add Mul Where Concat Trilu ScatterND Cast ConstantOfShape"))
        && node.output(0).and_then(ValueRef::elem) == Some(ElemType::F32)
}

/// A constant to be clamped: an input of a node or, without an index, what a ConstantOfShape repeats.
pub(super) struct MaskConstant {
    pub(super) node: NodeId,
    input: Option<(usize, ValueId)>,
    tensor: Tensor,
}

/// The masks that can be clamped with no effect or, if `all`, with none on any row that has a visible position.
pub(super) fn find(view: View, feeds: &SideTable<ValueId, bool>, all: bool) -> Vec<MaskConstant> {
    let (module, mut masks) = (view.module(), Vec::new());
    let mut verdicts: SideTable<ValueId, Option<bool>> = SideTable::default();
    for node in module.walk(module.main()).into_iter().map(|node| view.node(node)) {
        if !node.is_rewritable() || !carries_mask(node) || !node.outputs().all(|output| feeds[output.id()]) {
            continue;
        }
        let filled = filling(node).filter(|tensor| all && is_mask(tensor));
        masks.extend(filled.map(|tensor| MaskConstant { node: node.id(), input: None, tensor: tensor.clone() }));
        for (index, input) in (0..node.node().inputs().len()).filter_map(|index| Some((index, node.input(index)?))) {
            let Some(tensor) = input.stored() else { continue };
            if *verdicts[input.id()].get_or_insert_with(|| is_mask(tensor)) && (all || is_harmless(node, input, tensor))
            {
                masks.push(MaskConstant { node: node.id(), input: Some((index, input.id())), tensor: tensor.clone() });
            }
        }
    }
    masks
}

fn is_mask(tensor: &Tensor) -> bool {
    let values = (tensor.elem() == ElemType::F32).then(|| tensor.to_vec::<f32>()).flatten();
    values.is_some_and(|values| Span::of_values(&values).low < -FloatType::Float16.largest())
}

/// In FP32 a huge mask swallows the scores, so a row that is masked throughout comes out uniform. A clamped one does
/// the same only if it replaces the scores. If it is added, no row may be masked throughout.
fn is_harmless(node: NodeRef, mask: ValueRef, tensor: &Tensor) -> bool {
    let mut others = node.inputs().filter(|&input| input != mask && input.elem() == Some(ElemType::F32));
    let (Some(scores), Some(output)) = (others.next(), node.output(0)) else { return false };
    let spans_last_axis = |softmax: NodeRef| {
        softmax.opset() < 13 || softmax.call().axis(-1).ok().is_some_and(|axis| Some(axis + 1) == output.rank())
    };
    let shows_each_row = || {
        let (values, width) = (tensor.to_vec::<f32>().unwrap_or_default(), tensor.shape().last().map_or(1, |&n| n));
        values.chunks(width.max(1)).all(|row| row.iter().any(|&entry| entry > VISIBLE))
    };
    is_unmasked(scores)
        && output.users().all(|user| user.kind() == "Softmax")
        && match node.kind() {
            "Where" => tensor.uniform().is_some(),
            "Add" => output.users().all(spans_last_axis) && shows_each_row(),
            _ => false,
        }
}

/// Whether a value is a matrix product, perhaps scaled.
fn is_unmasked(scores: ValueRef) -> bool {
    let is_product = |value: ValueRef| value.made_by("MatMul").is_some();
    let is_scale = |value: ValueRef| value.uniform().is_some_and(|scale| (1e-3..1e3).contains(&scale));
    let scaling = scores.made_by("Mul").or_else(|| scores.made_by("Div")).and_then(NodeRef::operands);
    is_product(scores) || scaling.is_some_and(|[product, scale]| is_product(product) && is_scale(scale))
}

impl MaskConstant {
    /// `clamped` holds the constants that are done, so that a shared one stays shared.
    pub(super) fn clamp(
        self,
        module: &mut Module,
        clamped: &mut SideTable<ValueId, Option<ValueId>>,
    ) -> anyhow::Result<()> {
        let tensor = Tensor::deferred(ElemType::F32, self.tensor.shape(), vec![self.tensor.clone()], |arrays| {
            let clamp = |&entry: &f32| if entry.is_finite() { entry.max(MASKED) } else { entry };
            Ok(Array::new(arrays[0].shape(), arrays[0].values::<f32>()?.iter().map(clamp).collect()))
        })?;
        match self.input {
            None => module.set_attr(self.node, "value", Some(AttrValue::Tensor(tensor)))?,
            Some((index, old)) => {
                let new = *clamped[old].get_or_insert_with(|| module.add_constant(module[old].name().clone(), tensor));
                module.set_input(self.node, index, Some(new))?;
            }
        }
        Ok(())
    }
}
