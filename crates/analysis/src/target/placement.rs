//! Requirements on where a node stands and on what reads it, and on the sizes of windows and scales.

use rustc_hash::FxHashSet;
use surgec_ir::{Attributes, ElemType, Owner};

use super::requirements::Requirement;
use super::sizes::{carried_inputs, size_inputs};
use crate::operator::Traits;
use crate::view::NodeRef;

/// A pool's window must have fewer elements.
const WINDOW_VOLUME: i64 = 100_000;
/// Arithmetic on sizes has no more nodes than this.
const SIZE_NODES: usize = 256;

pub(super) const PLACEMENT: &[Requirement] = &[
    Requirement { name: "outside-bodies", breach: in_body },
    Requirement { name: "gives-no-size", breach: gives_size },
    Requirement { name: "one-varying-axis", breach: varies_beside_dynamic_axis },
    Requirement { name: "no-widened-sequence", breach: reads_widened_sequence },
    Requirement { name: "window-volume", breach: large_window },
    Requirement { name: "positive-or-4-bit-scales", breach: scale_without_sign },
];

fn in_body(node: NodeRef, _: &Attributes) -> Option<String> {
    let Owner::Node(owner) = node.view().module()[node.node().graph()].owner() else { return None };
    let is_open = node.outputs().any(|output| output.fact().sizes().is_none());
    is_open.then(|| {
        format!("its size depends on the data, which no body of {} may have", node.view().node(owner).node().op())
    })
}

fn gives_size(node: NodeRef, _: &Attributes) -> Option<String> {
    let mut pending: Vec<_> = node.outputs().collect();
    let mut seen = FxHashSet::default();
    while let Some(value) = pending.pop().filter(|_| seen.len() < SIZE_NODES) {
        for user in value.users() {
            if size_inputs(user).any(|input| input == value) {
                return Some("a size must not be computed from its result".into());
            }
            if carried_inputs(user, true).contains(&value) && seen.insert(user.id()) {
                pending.extend(user.outputs());
            }
        }
    }
    None
}

impl NodeRef<'_> {
    /// Whether a recurrence breaks the requirement `no-widened-sequence`.
    #[doc(hidden)]
    pub fn reads_widened_sequence(self) -> bool {
        reads_widened_sequence(self, &self).is_some()
    }

    /// The outputs of an If that may differ between its branches along one axis, and are dynamic in both along another.
    #[doc(hidden)]
    pub fn outputs_varying_beside_dynamic_axes(self) -> Vec<usize> {
        let shape = |branch: &str, index: usize| {
            self.view().value(self.view().module()[self.body(branch)?].outputs().get(index)?.value()).shape()
        };
        let varies = |index: usize| {
            let (first, second) = (shape("then_branch", index)?, shape("else_branch", index)?);
            let axes = 0..Some(first.len()).filter(|&rank| rank == second.len())?;
            let is_dynamic = |axis: usize| first[axis].as_int().is_none() && second[axis].as_int().is_none();
            let mut differing = axes.clone().filter(|&axis| first[axis] != second[axis]);
            Some(differing.any(|axis| axes.clone().any(|other| other != axis && is_dynamic(other))))
        };
        (0..self.node().outputs().len()).filter(|&index| varies(index) == Some(true)).collect()
    }
}

fn varies_beside_dynamic_axis(node: NodeRef, _: &Attributes) -> Option<String> {
    let index = *node.outputs_varying_beside_dynamic_axes().first()?;
    Some(format!("output {index} differs between its branches, and must then have no other dynamic axis"))
}

fn reads_widened_sequence(node: NodeRef, _: &Attributes) -> Option<String> {
    let sequence = node.input(0)?;
    let only_moves = |mover: &NodeRef| mover.is(Traits::RESHAPES | Traits::SELECTS);
    let sources = std::iter::successors(Some(sequence), |value| value.producer().filter(only_moves)?.input(0));
    let narrow = sources.take(SIZE_NODES).last()?.made_by("Cast")?.input(0)?.elem()?;
    let has_fixed_steps = sequence.shape()?.first()?.as_int()? > 1;
    (has_fixed_steps && matches!(narrow, ElemType::F16 | ElemType::BF16) && sequence.elem()?.bits() > 16)
        .then(|| format!("a sequence of fixed length must not come straight from a Cast of {narrow}"))
}

fn large_window(_: NodeRef, attributes: &Attributes) -> Option<String> {
    let volume = attributes.ints("kernel_shape")?.iter().copied().fold(1, i64::saturating_mul);
    (volume >= WINDOW_VOLUME)
        .then(|| format!("its window has {volume} elements, and must have fewer than {WINDOW_VOLUME}"))
}

fn scale_without_sign(node: NodeRef, _: &Attributes) -> Option<String> {
    let may_be_negative = node.kind() == "DequantizeLinear" && node.input(0)?.elem() == Some(ElemType::I4);
    let scales = node.input(1).filter(|_| !may_be_negative)?.constant()?.to_vec::<f32>()?;
    let scale = scales.into_iter().find(|&scale| scale <= 0.0 || scale.is_nan())?;
    Some(format!("it has the scale {scale}, and only those of int4 weights need not be positive"))
}
