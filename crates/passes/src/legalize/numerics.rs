//! Operators that a parser turns into a formula which is wrong for some of their constants.

use surgec_analysis::{Expansion, Gate, OpError, OpResult, RefusalKind};
use surgec_ir::Tensor;

use super::repair::{Case, Repair};
use crate::framework::Patch;

pub(super) fn repairs() -> Vec<Repair> {
    vec![
        Repair::expanding("crossed-bounds", "Clip(x, a, b) = Clip(x, b, b) if a > b", "Clip", crossed_bounds),
        Repair::patching(
            "separate-mean",
            "a large mean is taken from the data before a BatchNormalization scales it",
            "BatchNormalization",
            separate_mean,
        )
        .rounding(),
    ]
}

fn crossed_bounds(e: &Expansion) -> OpResult {
    let bound = |index: usize| e.constant(index)?.to_vec::<f64>().ok_or(OpError::Unknown);
    e.only_if(bound(1)? > bound(2)?, "its bounds are in order")?;
    let high = e.term(2)?;
    e.give(0, e.term(0)?.apply("Clip", &[high, high], &[]))
}

fn separate_mean(Case { node, refusals, .. }: Case) -> Option<Patch> {
    let is_misread = matches!(refusals, [only] if only.kind == RefusalKind::Fault(Gate::Reading));
    node.require(is_misread, "something else than its mean is refused")?;
    node.require(!node.flag("training_mode") && node.outputs().count() == 1, "it is in training mode")?;
    let (data, mean) = (node.input(0)?, node.input(3)?);
    let means = mean.stored().filter(|means| means.rank() == 1)?;
    node.require(mean.uniform() != Some(0.0), "its mean is 0")?;
    node.require(data.elem() == Some(means.elem()), "its mean has another type than its data")?;
    let mut shape = vec![1; data.rank()?.saturating_sub(1).max(1)];
    shape[0] = means.len();

    let mut patch = Patch::new(node);
    let column = patch.weight(mean, means.reshaped(&shape).ok()?);
    let centred = patch.op("Sub", (data, column));
    let zeros = Tensor::vector(&vec![0f32; means.len()]).cast(means.elem()).ok()?;
    let result = patch.copy(node).input(0, centred).input(3, zeros).one();
    patch.finish(result)
}
