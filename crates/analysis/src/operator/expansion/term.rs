//! The values of an expansion, with the arithmetic and the data movement that formulas are made of.

use surgec_ir::{AttrValue, Attribute, Attributes, Dim, ElemType};

use super::Expansion;
use crate::fact::Fact;
use crate::operator::{OpError, OpResult, moved_attributes, normal_axis};

/// A value of an [`Expansion`]. `+`, `-`, `*` and `/` add a node, and turn a number into a constant of the same type.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub(super) expansion: &'a Expansion<'a>,
    pub(super) step: usize,
}

/// A second operand: a term, or a number.
pub trait IntoTerm<'a> {
    /// The operand that goes with `first`.
    fn beside(self, first: Term<'a>) -> Term<'a>;
}

impl<'a> IntoTerm<'a> for Term<'a> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'a> IntoTerm<'a> for f64 {
    fn beside(self, first: Term<'a>) -> Term<'a> {
        first.number(self)
    }
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => { $(impl<'a, T: IntoTerm<'a>> std::ops::$name<T> for Term<'a> {
        type Output = Self;

        fn $method(self, other: T) -> Self {
            self.binary(stringify!($name), other)
        }
    })* };
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<'a> Term<'a> {
    /// What is known of the value.
    pub fn fact(self) -> Fact {
        self.expansion.written.borrow().facts[self.step].clone()
    }

    /// The element type. If it is not known, the expansion fails.
    pub fn elem(self) -> ElemType {
        self.expansion.or_note(self.fact().elem().map(Some).ok_or(OpError::Unknown)).unwrap_or(ElemType::F32)
    }

    /// The number of axes.
    pub fn rank(self) -> OpResult<usize> {
        self.fact().rank().ok_or(OpError::Unknown)
    }

    /// The size of an axis, as a formula.
    pub fn dim(self, axis: i64) -> OpResult<Dim> {
        let fact = self.fact();
        let shape = fact.shape().ok_or(OpError::Unknown)?;
        Ok(shape[normal_axis(axis, shape.len())?])
    }

    /// The size of an axis that must be fixed.
    pub fn fixed(self, axis: i64) -> OpResult<i64> {
        self.dim(axis)?.as_int().ok_or(OpError::Unknown)
    }

    /// The size of an axis, as a vector of one element.
    pub fn size(self, axis: i64) -> Self {
        match self.fixed(axis) {
            Ok(size) => self.expansion.vector(&[size]),
            Err(_) => self.unary("Shape").gather(self.expansion.vector(&[axis]), 0),
        }
    }

    /// A scalar constant of the same type.
    pub fn number(self, value: f64) -> Self {
        self.expansion.numbers(self.elem(), &[], vec![value])
    }

    /// Whether the value is a constant that repeats this number.
    pub fn is_all(self, value: f64) -> bool {
        let uniform = self.fact().constant().and_then(|tensor| tensor.uniform());
        uniform.is_some_and(|uniform| uniform.values::<f64>().is_ok_and(|values| values.first() == Some(&value)))
    }

    /// An operator on this and further inputs, with attributes.
    pub fn apply(self, kind: &'static str, others: &[Self], attributes: &[(&str, AttrValue)]) -> Self {
        let inputs: Vec<_> = std::iter::once(self).chain(others.iter().copied()).map(Some).collect();
        let attributes = attributes.iter().map(|(name, value)| Attribute::new(*name, value.clone())).collect();
        self.expansion.node(kind, &inputs, attributes)
    }

    /// An operator with one input.
    pub fn unary(self, kind: &'static str) -> Self {
        self.apply(kind, &[], &[])
    }

    /// An operator with two inputs.
    pub fn binary(self, kind: &'static str, other: impl IntoTerm<'a>) -> Self {
        let other = other.beside(self);
        match kind {
            "Max" if self.lacks_extremes() => self.where_(self.binary("Greater", other), other),
            "Min" if self.lacks_extremes() => self.where_(self.binary("Less", other), other),
            _ => self.apply(kind, &[other], &[]),
        }
    }

    /// Min, Max and Clip take integers only from opset 12 on.
    fn lacks_extremes(self) -> bool {
        self.expansion.standard_opset() < 12 && self.fact().elem().is_some_and(ElemType::is_int)
    }

    /// The sum with a term that may be left out.
    pub fn plus(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| self + other)
    }

    /// The product with a number, which takes no node if that is 1.
    pub fn scaled(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    /// This value where `condition` holds, and `otherwise` elsewhere.
    pub fn where_(self, condition: Self, otherwise: impl IntoTerm<'a>) -> Self {
        let otherwise = otherwise.beside(self);
        // ONNX Runtime has no Where for these types. The Casts there and back keep every bit.
        let carrier = match self.elem() {
            ElemType::I16 | ElemType::U16 => ElemType::I32,
            ElemType::U64 => ElemType::I64,
            _ => return condition.apply("Where", &[self, otherwise], &[]),
        };
        condition.apply("Where", &[self.cast(carrier), otherwise.cast(carrier)], &[]).cast(self.elem())
    }

    /// The value between two bounds.
    pub fn clip(self, low: f64, high: f64) -> Self {
        if self.lacks_extremes() {
            return self.binary("Max", low).binary("Min", high);
        }
        self.apply("Clip", &[self.number(low), self.number(high)], &[])
    }

    /// The value in another type, which takes no node if it has that.
    pub fn cast(self, to: ElemType) -> Self {
        if self.fact().elem() == Some(to) { self } else { self.apply("Cast", &[], &[("to", to.into())]) }
    }

    /// A Reshape, in which 0 copies a size. A constant is reshaped on the spot.
    pub fn reshape(self, shape: &[i64]) -> Self {
        let sizes: Option<Vec<usize>> = shape.iter().map(|&size| size.try_into().ok().filter(|_| size > 0)).collect();
        let fact = self.fact();
        if sizes.is_some() && sizes == fact.sizes() {
            return self;
        }
        match fact.constant().zip(sizes).and_then(|(tensor, sizes)| tensor.reshaped(&sizes).ok()) {
            Some(tensor) => self.expansion.tensor(tensor),
            None => self.binary("Reshape", self.expansion.vector(shape)),
        }
    }

    /// A Reshape to sizes that are computed. Each part is a vector. From opset 14 on, a size may be 0 on any axis.
    pub fn reshape_to(self, parts: &[Self]) -> Self {
        let Some((first, others)) = parts.split_first() else { return self.reshape(&[]) };
        let literal = (self.expansion.standard_opset() >= 14).then(|| ("allowzero", true.into()));
        self.apply("Reshape", &[first.concat(others, 0)], literal.as_slice())
    }

    /// A Transpose, which takes no node if it changes nothing.
    pub fn transpose(self, perm: &[usize]) -> Self {
        if perm.is_sorted() { self } else { self.apply("Transpose", &[], &[("perm", perm.to_vec().into())]) }
    }

    /// The value with one axis moved to another place.
    pub fn move_axis(self, from: usize, to: usize) -> OpResult<Self> {
        let mut perm: Vec<usize> = (0..self.rank()?).collect();
        crate::require!(from.max(to) < perm.len(), "axis {} is outside rank {}", from.max(to), perm.len());
        perm.remove(from);
        perm.insert(to, from);
        Ok(self.transpose(&perm))
    }

    /// This value and others, joined along an axis.
    pub fn concat(self, others: &[Self], axis: i64) -> Self {
        if others.is_empty() { self } else { self.apply("Concat", others, &[("axis", axis.into())]) }
    }

    /// The entries at `indices` along an axis.
    pub fn gather(self, indices: Self, axis: i64) -> Self {
        self.apply("Gather", &[indices], &[("axis", axis.into())])
    }

    /// The entries from `start` to before `end` along an axis.
    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.apply("Slice", &[start, end, axis].map(|entry| self.expansion.vector(&[entry])), &[])
    }

    /// Like [`Term::slice`], taking every `step`th entry.
    pub fn strided(self, axis: i64, start: i64, end: i64, step: i64) -> Self {
        self.apply("Slice", &[start, end, axis, step].map(|entry| self.expansion.vector(&[entry])), &[])
    }

    /// 0, 1, 2 and so on, up to before this vector's one element.
    pub fn count_up(self) -> Self {
        self.number(0.0).apply("Range", &[self.reshape(&[]), self.number(1.0)], &[])
    }

    fn over_axes(self, kind: &'static str, axes: &[i64], mut attributes: Attributes) -> Self {
        let is_input = moved_attributes(kind).any(|moved| moved.since <= self.expansion.standard_opset());
        if !is_input {
            attributes.set("axes", axes);
        }
        self.expansion.node(kind, &[Some(self), is_input.then(|| self.expansion.vector(axes))], attributes)
    }

    /// The value with further axes of size 1.
    pub fn unsqueeze(self, axes: &[i64]) -> Self {
        if axes.is_empty() { self } else { self.over_axes("Unsqueeze", axes, Attributes::default()) }
    }

    /// The value without these axes of size 1.
    pub fn squeeze(self, axes: &[i64]) -> Self {
        self.over_axes("Squeeze", axes, Attributes::default())
    }

    /// A reduction, such as `ReduceSum`.
    pub fn reduce(self, kind: &'static str, axes: &[i64], keep_dims: bool) -> Self {
        self.over_axes(kind, axes, [Attribute::new("keepdims", keep_dims)].into_iter().collect())
    }
}
