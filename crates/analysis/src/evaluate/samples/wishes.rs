//! The sizes to ask the solver for, and the order in which to try them.

use surgec_ir::Dim;

use crate::sizes::Sizes;
use crate::view::View;

/// Variant 0 has small odd sizes, 1 larger ones, and 2 every dim 1, where broadcasting changes.
pub(super) const ORDINARY_VARIANTS: usize = 3;
const ALL_ONES: usize = 2;
/// The sides of a picture are multiples of this in variant 1, so that the last layers still have several pixels.
const PICTURE_UNIT: i64 = 32;
const MOST_COLOURS: usize = 4;

/// One way to fill in what is open.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    /// Tells the samples of one model apart.
    pub(super) variant: usize,
    pub(super) scale: Scale,
    /// Floats in (0, 1] and integers 1, for a model that takes logarithms or divides.
    pub(super) is_positive: bool,
    /// In a stressing sample, how many times larger than ordinary its floats are.
    pub(super) stress: Option<f32>,
}

/// How the floats of a sample are spread.
#[derive(Clone, Copy)]
pub(super) enum Floats {
    Normal,
    /// Those that decide something get sizes of up to thousands, so that `Floor(x / 97)` has several results.
    Far,
    /// Small whole numbers, which give the exact zeros and ones that masks and guards are about.
    Whole,
}

impl Attempt {
    /// Stressing samples take turns. The first, which is a large model's only one, is normal.
    pub(super) fn floats(self) -> Floats {
        match (self.stress, self.variant % 3) {
            (Some(spread), 1) if spread > 1.0 => Floats::Far,
            (Some(_), 2) => Floats::Whole,
            _ => Floats::Normal,
        }
    }
}

/// How large the dims of one attempt are.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    /// Each dim but a leading one is a multiple of this.
    unit: i64,
    /// Whether dims are alike, with a leading one of 1, for a model that only seems dynamic.
    is_plain: bool,
}

impl Scale {
    pub(super) fn is_smallest(self) -> bool {
        self.unit == 1
    }
}

/// The scales to try, small first. Larger ones serve where inference cannot see what the model demands.
pub(super) fn scales(variant: usize) -> Vec<Scale> {
    let units: &[i64] = if variant == ALL_ONES { &[1] } else { &[1, 8, 32, 112, 256] };
    [false, true].into_iter().flat_map(|is_plain| units.iter().map(move |&unit| Scale { unit, is_plain })).collect()
}

/// Whether a shape is a batch, a few colours, and two dynamic sides, with the colours first or last.
fn is_picture(shape: &[Dim]) -> bool {
    let is_colours = |dim: Dim| dim.as_size().is_some_and(|size| size <= MOST_COLOURS);
    match *shape {
        [_, colours, height, width] | [_, height, width, colours] if is_colours(colours) => {
            height.as_size().is_none() && width.as_size().is_none()
        }
        _ => false,
    }
}

/// A size for each symbol of the inputs, as different from the others as may be.
pub(super) fn wishes(view: View, fixed: &Sizes, attempt: Attempt) -> Sizes {
    let module = view.module();
    let variant = if attempt.stress.is_some() { attempt.variant % 2 } else { attempt.variant };
    let Scale { unit, is_plain } = attempt.scale;
    let mut wished = Sizes::default();
    for shape in module[module.main()].inputs().iter().filter_map(|input| view.value(input.value).shape()) {
        let is_enlarged = attempt.variant == 1 && unit == 1 && is_picture(shape);
        let unit = if is_enlarged { PICTURE_UNIT } else { unit };
        for (axis, dim) in shape.iter().enumerate() {
            for &symbol in dim.symbols().iter().filter(|symbol| !fixed.contains_key(symbol)) {
                let step = (variant + wished.len() % 4) as i64;
                let is_batch = axis == 0 && shape.len() > 1;
                wished.entry(symbol).or_insert(match (is_batch, is_plain) {
                    _ if variant == ALL_ONES => 1,
                    (true, true) => 1,
                    (true, false) => 2 + variant as i64,
                    (false, true) => unit * (2 + variant as i64),
                    (false, false) if is_enlarged => unit * (1 + step),
                    (false, false) if unit == 1 => 5 + 2 * step,
                    (false, false) => unit * (2 + step),
                });
            }
        }
    }
    wished
}
