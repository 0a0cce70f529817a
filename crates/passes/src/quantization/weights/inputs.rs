//! What each weight multiplies. All samples advance from one layer to the next together, so only one layer's weights
//! and statistics are in memory at a time.

use std::ops::ControlFlow;

use anyhow::Result;
use surgec_analysis::{Feed, Lockstep, Operators};
use surgec_ir::{Module, NodeId, ValueId};
use surgec_quantizer::{Feedback, Moments, Patches};

use super::weight::Weight;
use crate::quantization::calibration::{Calibration, Role, SampleCounts, refusal};
use crate::quantization::edit::remove_unused;

/// The activations of all samples together take no more than this. Beyond it, the last samples are given up.
const ACTIVATION_BYTES: u64 = 1 << 30;
/// The rows that one sample gives a layer to be fitted to.
const FITTED_ROWS: usize = 2048;
/// The rows of all samples that a layer is judged on.
const JUDGED_ROWS: usize = 192;
/// No more inputs of a layer than this are compared with each other.
const WIDEST_SPAN: usize = 4096;

/// The samples, in memory.
#[derive(Default)]
pub(super) struct Feeds {
    pub(super) fitted: Vec<Feed>,
    pub(super) judged: Vec<Feed>,
    pub(super) counts: SampleCounts,
}

impl Feeds {
    /// Reads the first `most` samples.
    pub(super) fn read(module: &Module, operators: &Operators, calibration: &Calibration, most: usize) -> Result<Self> {
        let mut feeds = Self::default();
        let take = |role: Role, feed: Feed| {
            feeds.counts.add(role);
            if role.is_first_held_back() {
                feeds.judged.clear();
            }
            feeds.judged.extend(role.judges().then(|| feed.clone()));
            feeds.fitted.extend((!role.is_held_back()).then_some(feed));
            let is_enough = feeds.counts.calibration_samples + feeds.counts.held_back_samples >= most;
            if is_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        calibration.fold(module, operators, |_, feed| Ok(feed.clone()), take)?;
        Ok(feeds)
    }
}

/// The model with a constant of its own for each product. Else each run would hold its own transpose of a weight.
pub(super) fn with_plain_weights<'a>(module: &Module, weights: impl Iterator<Item = &'a Weight>) -> Result<Module> {
    let mut plain = module.clone();
    for weight in weights {
        for &product in &weight.products {
            let Some(old) = module[product].input(1).filter(|&old| old != weight.value) else { continue };
            let is_turned = weight.is_transposed != module[product].flag("transB");
            let tensor = if is_turned { weight.tensor.transposed(&[1, 0])? } else { weight.tensor.clone() };
            let constant = plain.add_constant("", tensor.cast(weight.elem)?);
            plain.set_input(product, 1, Some(constant))?;
            remove_unused(&mut plain, old)?;
        }
    }
    Ok(plain)
}

/// What is known of one activation.
pub(super) struct Inputs {
    value: ValueId,
    block: Option<usize>,
    pub(super) feedback: Feedback,
    pub(super) held_back: Patches,
}

/// The runs of the samples.
pub(super) struct Runs<'a> {
    module: &'a Module,
    fitted: Lockstep<'a>,
    judged: Lockstep<'a>,
    /// Those of the last layer, which the next may share.
    latest: Option<Inputs>,
}

impl<'a> Runs<'a> {
    pub(super) fn new(module: &'a Module, operators: &'a Operators, feeds: &Feeds) -> Result<Self> {
        let start = |feeds: &[Feed]| Lockstep::new(module, operators, feeds.into(), ACTIVATION_BYTES).map_err(refusal);
        Ok(Self { module, fitted: start(&feeds.fitted)?, judged: start(&feeds.judged)?, latest: None })
    }

    /// How many samples all layers so far were fitted to.
    pub(super) fn fitted_count(&self) -> usize {
        self.fitted.run_count()
    }

    /// What a weight multiplies, if that is one tensor of the main graph. Weights must be asked for in their order.
    pub(super) fn inputs_of(&mut self, weight: &Weight, block: Option<usize>) -> Result<Option<&Inputs>> {
        let Some((product, value)) = self.sole_input(weight) else { return Ok(None) };
        if self.latest.as_ref().is_some_and(|latest| latest.value == value && latest.block == block) {
            return Ok(self.latest.as_ref());
        }
        self.latest = None;
        self.fitted.advance_to(product).map_err(refusal)?;
        self.judged.advance_to(product).map_err(refusal)?;
        let depth = weight.depth();
        let mut moments = Moments::new(1, depth, WIDEST_SPAN, block.unwrap_or(1));
        for array in self.fitted.values(value).filter_map(|datum| datum.as_array()) {
            moments.add(&Patches::of_rows(&array.values()?, depth, FITTED_ROWS));
        }
        let mut held_back = Patches::default();
        let share = JUDGED_ROWS.div_ceil(self.judged.run_count().max(1));
        for array in self.judged.values(value).filter_map(|datum| datum.as_array()) {
            held_back.extend(&Patches::of_rows(&array.values()?, depth, share), share);
        }
        if moments.count() > 0 && held_back.count() > 0 {
            self.latest = Some(Inputs { value, block, feedback: Feedback::new(&moments, block), held_back });
        }
        Ok(self.latest.as_ref())
    }

    /// Feedback makes the single weights worse, so it is not for a table whose rows are read as they are.
    fn sole_input(&self, weight: &Weight) -> Option<(NodeId, ValueId)> {
        let &[product] = weight.products.as_slice() else { return None };
        let node = &self.module[product];
        let is_plain = node.graph() == self.module.main() && !node.flag("transA") && weight.lookups.is_empty();
        node.input(0).filter(|_| is_plain).map(|input| (product, input))
    }
}
