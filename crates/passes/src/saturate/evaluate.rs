//! Computes the winner's constants, if their type can hold them.

use rustc_hash::FxHashMap;
use surgec_analysis::View;
use surgec_ir::{Array, ElemType, Lane};

use super::constants::{ConstantExpr, ConstantPool, Handle, padded};
use super::term::Op;

type OrDeclined<T> = Result<T, &'static str>;
const UNREADABLE: &str = "a constant cannot be read";

/// Computes in 64 bits, so that each constant is rounded once. Integers wrap, as they do in the model.
pub(super) struct ConstantEvaluator<'a> {
    constants: &'a ConstantPool,
    view: View<'a>,
    elem: ElemType,
    done: FxHashMap<Handle, Array>,
}

fn zipped<T: Lane>(a: &Array, b: &Array, mut op: impl FnMut(T, T) -> T) -> Option<Array> {
    let values = a.values().ok()?.iter().zip(b.values().ok()?.iter()).map(|(&a, &b)| op(a, b)).collect();
    Some(Array::new(a.shape(), values))
}

impl<'a> ConstantEvaluator<'a> {
    pub(super) fn new(constants: &'a ConstantPool, view: View<'a>, elem: ElemType) -> Self {
        Self { constants, view, elem, done: FxHashMap::default() }
    }

    /// The constant in the tree's element type.
    pub(super) fn result(&mut self, handle: Handle) -> OrDeclined<Array> {
        self.wide(handle)?.cast(self.elem).map_err(|_| UNREADABLE)
    }

    fn wide(&mut self, handle: Handle) -> OrDeclined<Array> {
        if let Some(array) = self.done.get(&handle) {
            return Ok(array.clone());
        }
        let lane = if self.elem.is_float() { ElemType::F64 } else { ElemType::I64 };
        let array = match *self.constants.recipe(handle) {
            ConstantExpr::Given(value) => {
                self.view.value(value).stored().and_then(|given| given.load().ok()?.cast(lane).ok())
            }
            ConstantExpr::One => Array::scalar(1i64).cast(lane).ok(),
            ConstantExpr::Negated(source) => match self.wide(source)? {
                source if self.elem.is_float() => zipped(&source, &source, |value: f64, _| -value),
                source => zipped(&source, &source, |value: i64, _| value.wrapping_neg()),
            },
            ConstantExpr::Combined(op, a, b) => {
                let shape = self.constants.shape(handle);
                let mut spread = |operand| self.wide(operand)?.broadcast_to(shape).map_err(|_| UNREADABLE);
                let (a, b) = (spread(a)?, spread(b)?);
                if self.elem.is_float() { Some(self.floats(op, &a, &b)?) } else { integers(op, &a, &b) }
            }
            ConstantExpr::Moved { source, ref perm, ref shape } => match (self.wide(source)?, perm) {
                (source, Some(perm)) => {
                    source.reshaped(&padded(source.shape(), perm.len())).and_then(|source| source.transposed(perm))
                }
                (source, None) => Ok(source),
            }
            .and_then(|moved| moved.reshaped(shape))
            .ok(),
        };
        Ok(self.done.entry(handle).or_insert(array.ok_or(UNREADABLE)?).clone())
    }

    fn floats(&self, op: Op, a: &Array, b: &Array) -> OrDeclined<Array> {
        let normal = match self.elem {
            ElemType::F64 => f64::MIN_POSITIVE..=f64::MAX,
            _ => f32::MIN_POSITIVE.into()..=f32::MAX.into(),
        };
        let mut in_range = true;
        let result = zipped(a, b, |a: f64, b: f64| {
            let (result, is_safe) = match op {
                Op::Add => (a + b, (a + b).abs() <= *normal.end()),
                Op::Sub => (a - b, (a - b).abs() <= *normal.end()),
                Op::Mul => (a * b, a == 0.0 || b == 0.0),
                Op::Div => (a / b, a == 0.0 && b != 0.0),
                Op::Min => (a.min(b), true),
                Op::Max => (a.max(b), true),
            };
            in_range &= is_safe || normal.contains(&result.abs());
            result
        });
        result.filter(|_| in_range).ok_or("a constant would overflow or underflow")
    }
}

fn integers(op: Op, a: &Array, b: &Array) -> Option<Array> {
    let apply = match op {
        Op::Add => i64::wrapping_add,
        Op::Sub => i64::wrapping_sub,
        Op::Mul => i64::wrapping_mul,
        Op::Min => i64::min,
        Op::Max => i64::max,
        Op::Div => return None,
    };
    zipped(a, b, apply)
}
