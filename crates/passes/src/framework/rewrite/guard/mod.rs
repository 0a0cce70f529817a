//! The numerical guard: the one place that judges whether a patch may round floats differently.
//!
//! It objects to a patch of a [rounding](super::Rule::rounding) rule if
//!
//! 1. the result decides an integer or a comparison, where its last bit counts;
//! 2. the graph tests the result for NaN or infinity, and the patch changes where those arise;
//! 3. the result may lie at the very end of a function's domain, where one rounding leads to NaN;
//! 4. it regroups a chain in FP16 or BF16;
//! 5. large terms cancel, before or after it, so that its result would move by more than a little.

mod arithmetic;
mod channels;
mod layers;
mod objection;
mod probes;
mod program;
mod readers;
mod region;

use surgec_analysis::{NodeRef, Traits, ValueRef, View};

use super::apply::Staged;
use super::patch::Cancellation;
use crate::matching::{among, only_copies};
use arithmetic::{is_arithmetic, is_float, is_half};
use layers::is_trained_layer;
use objection::{CANCELS, Objection, largest_ratio};
use readers::{Readers, Reading};
use region::{Region, kinds, maker_among};

/// The sum in a trained layer is rounded anyway, so a term that cancels it may be this many times larger.
const HEADROOM_OF_TRAINED_LAYERS: f64 = 16.0;
/// A factor of this size may be there to make a large number infinite.
const OVERFLOWING_FACTOR: f64 = 65536.0;

/// Judges the patches of one run of the rewriter.
#[derive(Default)]
pub(super) struct Guard {
    /// Found when the first patch is judged.
    readers: Option<Readers>,
}

impl Guard {
    pub(super) fn objection(&mut self, view: View, staged: &Staged) -> Option<Objection> {
        let readers = self.readers.get_or_insert_with(|| Readers::find(view));
        let reading = staged.replacements.iter().fold(Reading::empty(), |all, &(old, _)| all | readers.of(old));
        let region = Region::of(view, staged);
        if changes_a_decision(&region, reading) {
            Some("its result decides an integer or a comparison, where the last bit counts")
        } else if reading.contains(Reading::TESTED) && changes_what_is_finite(&region) {
            Some("the graph tests its result for NaN or infinity, which would arise elsewhere")
        } else if may_leave_a_domain(&region, reading) {
            Some("its result may lie where the domain of a root, a logarithm or the like ends")
        } else if regroups_halves(&region) {
            Some("FP16 and BF16 have too few digits and too little range to be regrouped")
        } else if staged.claims.cancellations.is_empty() {
            probes::objection(&region)
        } else {
            cancels_too_much(&region, &staged.claims.cancellations).then_some(CANCELS)
        }
    }

    /// Takes note of a patch that is about to be committed, whether it rounds or not.
    pub(super) fn note(&mut self, view: View, staged: &Staged) {
        if let Some(readers) = &mut self.readers {
            readers.extend(view, &staged.nodes, &staged.replacements);
        }
    }
}

fn changes_a_decision(region: &Region, reading: Reading) -> bool {
    let is_rounded_here = |input: ValueRef| {
        is_float(input) && region.old_maker(input).is_some_and(|maker| !only_copies(maker) && maker.kind() != "Cast")
    };
    let inner = region.old.iter().filter(|node| node.inputs().any(is_rounded_here));
    let reading = inner.fold(reading, |all, &node| all | Reading::by(node));
    reading.contains(Reading::DECIDES) || (reading.contains(Reading::QUANTIZED) && !is_irregular(region))
}

/// Whether the result meets any one number, such as the middle between two steps, only by chance.
fn is_irregular(region: &Region) -> bool {
    region.old.iter().any(|&node| among(node.kind(), "Erf Exp Log Sigmoid Softmax Sqrt Tanh") || is_trained_layer(node))
}

fn may_leave_a_domain(region: &Region, reading: Reading) -> bool {
    let has = |nodes: &[NodeRef], kinds| nodes.iter().any(|node| among(node.kind(), kinds));
    let ends_at_zero = reading.contains(Reading::ENDS_AT_ZERO);
    // ONNX Runtime's Sigmoid is 0 below about -18.
    if ends_at_zero && has(&region.new, "Sigmoid") && !has(&region.old, "Sigmoid") {
        return true;
    }
    // Products keep a 0 and every sign, however they are grouped.
    let may_move = reading.contains(Reading::ENDS_ELSEWHERE) || (ends_at_zero && has(&region.old, "Add Sub Sum"));
    may_move && !region.old.iter().any(|node| node.is(Traits::REDUCTION)) && !is_irregular(region)
}

/// Whether a value stays away from 0: a constant, or the root of a sum with an epsilon.
fn avoids_zero(value: ValueRef) -> bool {
    const DEPTH: usize = 4;
    let sources = std::iter::successors(Some(value), |value| {
        value.producer().filter(|node| among(node.kind(), "Cast Pow Sqrt"))?.input(0)
    });
    let has_epsilon = |sum: NodeRef| sum.inputs().any(|term| term.uniform().is_some_and(|epsilon| epsilon > 0.0));
    sources.take(DEPTH).any(|source| source.constant().is_some() || source.made_by("Add").is_some_and(has_epsilon))
}

/// Whether a node can make NaN or infinity out of finite numbers.
fn may_leave_the_finite(node: NodeRef) -> bool {
    let may_be_zero = |index| node.input(index).is_some_and(|input| is_float(input) && !avoids_zero(input));
    let is_natural = |exponent: f64| exponent >= 0.0 && exponent.fract() == 0.0;
    let size = |index| node.input(index).and_then(ValueRef::uniform).map(f64::abs);
    match node.kind() {
        "Exp" => true,
        "Mul" => [0, 1].into_iter().filter_map(size).any(|factor| factor >= OVERFLOWING_FACTOR),
        "Log" | "Reciprocal" | "Sqrt" => may_be_zero(0),
        "Div" => may_be_zero(1) || size(1).is_some_and(|divisor| divisor.recip() >= OVERFLOWING_FACTOR),
        "Pow" => may_be_zero(0) && !node.input(1).and_then(ValueRef::uniform).is_some_and(is_natural),
        "ReduceSum" | "ReduceSumSquare" => node.input(0).is_some_and(is_half),
        _ => false,
    }
}

fn changes_what_is_finite(region: &Region) -> bool {
    let count = |nodes: &[NodeRef]| nodes.iter().filter(|&&node| may_leave_the_finite(node)).count();
    count(&region.old) != count(&region.new)
        || joins_like_terms(region)
        || kinds(&region.old, may_leave_the_finite) != kinds(&region.new, may_leave_the_finite)
}

/// Whether plain arithmetic comes to read its operands less often. `2*x - x` is NaN for an infinite `x`.
fn joins_like_terms<'a>(region: &Region<'a>) -> bool {
    let reads = |nodes: &[NodeRef<'a>]| {
        let inputs = nodes.iter().flat_map(|node| node.inputs());
        inputs.filter(|&input| input.constant().is_none() && maker_among(nodes, input).is_none()).count()
    };
    let is_plain = |&node: &NodeRef| is_arithmetic(node) || node.kind() == "Neg";
    region.old.iter().chain(&region.new).all(is_plain) && reads(&region.old) > reads(&region.new).max(1)
}

/// Whether elementwise arithmetic in 16 bits becomes other such arithmetic, and not an operator that stands for it.
fn regroups_halves(region: &Region) -> bool {
    let steps = |nodes: &[NodeRef]| {
        nodes.iter().filter(|&&node| is_arithmetic(node) && node.output(0).is_some_and(is_half)).count()
    };
    let is_other = |node: NodeRef| !is_arithmetic(node) && !only_copies(node) && node.kind() != "Neg";
    steps(&region.old) > 1
        && steps(&region.new) > 0
        && region.old.iter().all(|&node| node.is(Traits::ELEMENTWISE) || only_copies(node))
        && kinds(&region.old, is_other) == kinds(&region.new, is_other)
}

fn cancels_too_much(region: &Region, cancellations: &[Cancellation]) -> bool {
    let Some((result, _)) = region.results.first() else { return false };
    let limit = result.elem().map_or(0.0, largest_ratio);
    let is_harmless = |&Cancellation { ratio, layer }: &Cancellation| {
        let is_rounded_anyway = || layer.is_some_and(|layer| layers::rounds_anyway(result.view().node(layer)));
        ratio <= limit || (ratio <= limit * HEADROOM_OF_TRAINED_LAYERS && is_rounded_anyway())
    };
    !cancellations.iter().all(is_harmless)
}
