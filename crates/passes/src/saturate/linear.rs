//! The form `base*scale + base*scale + ... + offset`, which stands in for associativity and commutativity.

use egg::Id;
use smallvec::{SmallVec, smallvec};

use super::constants::{ConstantPool, Handle};
use super::term::{Op, Term};

#[derive(Clone, Copy, Debug)]
pub(super) struct Summand {
    pub(super) base: Id,
    /// `None` is 1.
    pub(super) scale: Option<Handle>,
    pub(super) negated: bool,
}

impl Summand {
    fn signed_scale(self, constants: &mut ConstantPool) -> Handle {
        let scale = self.scale.unwrap_or_else(|| constants.one());
        if self.negated { constants.negated(scale) } else { scale }
    }
}

type LikeTerms = (Option<Handle>, Vec<(Id, bool)>);

/// No summand or constant is ever dropped from it, so it broadcasts to the same shape as what it describes.
#[derive(Clone, Debug)]
pub(super) struct Linear {
    pub(super) summands: SmallVec<[Summand; 2]>,
    pub(super) offset: Option<Handle>,
}

impl Linear {
    pub(super) fn variable(base: Id) -> Self {
        Self { summands: smallvec![Summand { base, scale: None, negated: false }], offset: None }
    }

    pub(super) fn constant(handle: Handle) -> Self {
        Self { summands: SmallVec::new(), offset: Some(handle) }
    }

    pub(super) fn negated(mut self, constants: &mut ConstantPool) -> Self {
        for summand in &mut self.summands {
            summand.negated ^= true;
        }
        Self { offset: self.offset.map(|offset| constants.negated(offset)), ..self }
    }

    /// The sum, with like terms joined.
    pub(super) fn plus(mut self, other: Self, constants: &mut ConstantPool) -> Option<Self> {
        for summand in other.summands {
            match self.summands.iter_mut().find(|own| own.base == summand.base) {
                Some(own) => {
                    let (a, b) = (own.signed_scale(constants), summand.signed_scale(constants));
                    *own = Summand { scale: Some(constants.combined(Op::Add, a, b)?), negated: false, ..summand };
                }
                None => self.summands.push(summand),
            }
        }
        Some(Self { offset: constants.joined(Op::Add, self.offset, other.offset)?, ..self })
    }

    /// This form multiplied or divided by a constant.
    pub(super) fn scaled(mut self, op: Op, by: Handle, constants: &mut ConstantPool) -> Option<Self> {
        for summand in &mut self.summands {
            summand.scale = constants.joined(op, summand.scale, Some(by))?;
        }
        if let Some(offset) = &mut self.offset {
            *offset = constants.combined(op, *offset, by)?;
        }
        Some(self)
    }

    /// Takes out the scale that all summands share, and the sign if all are negated.
    pub(super) fn take_common_factor(&mut self) -> (Option<Handle>, bool) {
        let first = self.summands.first().and_then(|first| first.scale);
        let scale = first.filter(|_| self.summands.iter().all(|summand| summand.scale == first));
        let negated = self.summands.iter().all(|summand| summand.negated);
        for summand in &mut self.summands {
            summand.scale = summand.scale.filter(|_| scale.is_none());
            summand.negated ^= negated;
        }
        (scale, negated)
    }

    /// The `(base, negated)` of each distinct scale. A scale takes the sign if all its bases are negated.
    pub(super) fn groups(&self, constants: &mut ConstantPool) -> Vec<LikeTerms> {
        let mut groups: Vec<LikeTerms> = Vec::new();
        for &Summand { base, scale, negated } in &self.summands {
            match groups.iter_mut().find(|group| group.0 == scale) {
                Some(group) => group.1.push((base, negated)),
                None => groups.push((scale, vec![(base, negated)])),
            }
        }
        for (scale, members) in &mut groups {
            if let Some(scale) = scale.as_mut().filter(|_| members.iter().all(|&(_, negated)| negated)) {
                *scale = constants.negated(*scale);
                for (_, negated) in members.iter_mut() {
                    *negated = false;
                }
            }
        }
        groups
    }
}

/// Spells a sum of `(operand, negated)` with Add and Sub alone, and tells whether the whole is still to be negated.
pub(super) fn signed_sum(operands: Vec<(Id, bool)>, add: &mut impl FnMut(Term) -> Id) -> Option<(Id, bool)> {
    operands.into_iter().reduce(|(sum, sum_negated), (next, negated)| match (sum_negated, negated) {
        (false, true) => (add(Term::Sub([sum, next])), false),
        (true, false) => (add(Term::Sub([next, sum])), false),
        _ => (add(Term::Add([sum, next])), negated),
    })
}
