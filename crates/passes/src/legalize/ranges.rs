//! Bounds on the elements of a value, from the few nodes before it.

use surgec_analysis::{NodeRef, Traits, ValueRef};
use surgec_ir::ElemType;

use crate::matching::only_copies;

/// The values that one question may look at.
const LOOKS: usize = 64;
/// A larger constant is judged by its type.
const LARGEST_READ: usize = 4096;

/// Whether a node only chooses among elements, so that it does the same in any type that holds them.
pub(super) fn only_chooses(node: NodeRef) -> bool {
    only_copies(node)
        || (node.is(Traits::CHOOSES) && node.text("reduction").is_none_or(|how| how == "none"))
        || (node.kind() == "Resize"
            && node.text("mode").is_none_or(|mode| mode == "nearest")
            && node.float("extrapolation_value").is_none_or(|fill| fill == 0.0))
}

#[derive(Clone, Copy)]
pub(super) struct Range {
    low: f64,
    high: f64,
    is_whole: bool,
}

impl Range {
    const ZERO: Self = Self { low: 0.0, high: 0.0, is_whole: true };

    pub(super) fn of(value: ValueRef) -> Self {
        Self::looking(value, &mut { LOOKS })
    }

    /// Whether every element is one of this integer type.
    pub(super) fn fits(self, elem: ElemType) -> bool {
        let own = Self::of_type(Some(elem));
        self.is_whole && self.low >= own.low && self.high <= own.high
    }

    fn of_type(elem: Option<ElemType>) -> Self {
        match elem.and_then(ElemType::int_range) {
            Some((low, high)) => Self { low: low as f64, high: high as f64, is_whole: true },
            None => Self { low: f64::NEG_INFINITY, high: f64::INFINITY, is_whole: false },
        }
    }

    fn either(self, other: Self) -> Self {
        Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            is_whole: self.is_whole && other.is_whole,
        }
    }

    fn looking(value: ValueRef, looks: &mut usize) -> Self {
        let elements =
            value.constant().filter(|tensor| tensor.len() <= LARGEST_READ).and_then(|tensor| tensor.to_vec::<f64>());
        let found = match elements {
            Some(elements) => {
                elements.into_iter().map(|x| Self { low: x, high: x, is_whole: x.fract() == 0.0 }).reduce(Self::either)
            }
            None if *looks == 0 => None,
            None => {
                *looks -= 1;
                value
                    .producer()
                    .filter(|node| node.output(0) == Some(value) || node.kind() == "Split")
                    .and_then(|node| Self::of_result(node, looks))
            }
        };
        // Integers wrap, and narrow floats round whole numbers.
        let holds = |range: &Self| {
            value.elem().is_some_and(|elem| if elem.is_float() { elem.bits() >= 32 } else { range.fits(elem) })
        };
        found.filter(holds).unwrap_or(Self::of_type(value.elem()))
    }

    fn of_result(node: NodeRef, looks: &mut usize) -> Option<Self> {
        node.operator()?;
        let elem = node.output(0)?.elem()?;
        let mut input = |index| Some(Self::looking(node.input(index)?, looks));
        Some(match node.kind() {
            "Cast" => input(0)?,
            "DequantizeLinear" if node.input(1)?.uniform() == Some(1.0) && node.input(2).is_none() => input(0)?,
            "Round" | "Floor" | "Ceil" => {
                input(0).map(|x| Self { low: x.low.floor(), high: x.high.ceil(), is_whole: true })?
            }
            "Add" | "Sub" => {
                let (a, b) = (input(0)?, input(1)?);
                let (low, high) = if node.kind() == "Add" { (b.low, b.high) } else { (-b.high, -b.low) };
                Self { low: a.low + low, high: a.high + high, is_whole: a.is_whole && b.is_whole }
            }
            "Mod" if elem.is_int() && !node.flag("fmod") => {
                Self { high: input(1).filter(|modulus| modulus.low > 0.0)?.high - 1.0, ..Self::ZERO }
            }
            "Clip" if node.inputs().count() == 3 => {
                let (low, high, x) = (input(1)?, input(2)?, input(0)?);
                Self { is_whole: x.is_whole && low.is_whole && high.is_whole, ..low.either(high) }
            }
            // Older opsets have bounds and fillings in attributes.
            _ if only_chooses(node) && node.opset() >= 11 && node.node().inputs().len() <= LOOKS => {
                let count = if only_copies(node) || node.kind() == "Resize" { 1 } else { LOOKS };
                let sources = node.inputs().take(count).filter(|source| source.elem() == Some(elem));
                sources.fold(Self::ZERO, |all, source| all.either(Self::looking(source, looks)))
            }
            _ => return None,
        })
    }
}
