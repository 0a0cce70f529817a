//! The names of the equalities that the search uses.

/// A family of equalities, which `--skip` can turn off.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Law {
    GatherConstants,
    GatherFactors,
    GatherBounds,
    GatherAcrossLayout,
    CommonFactor,
    ConstantQuotient,
    CancelNegation,
}

impl Law {
    pub(super) const ALL: [Self; 7] = [
        Self::GatherConstants,
        Self::GatherFactors,
        Self::GatherBounds,
        Self::GatherAcrossLayout,
        Self::CommonFactor,
        Self::ConstantQuotient,
        Self::CancelNegation,
    ];

    /// The rule's name and equation.
    pub(super) fn text(self) -> (&'static str, &'static str) {
        match self {
            Self::GatherConstants => ("gather-constants", "(x*a + b)*c + (y*a*c + d) = (x + y)*a*c + (b*c + d)"),
            Self::GatherFactors => ("gather-factors", "(x*a) * (y*b) = (x*y) * (a*b), also for Div"),
            Self::GatherBounds => ("gather-bounds", "Max(Max(x, a), b) = Max(x, Max(a, b)), also for Min"),
            Self::GatherAcrossLayout => {
                ("gather-across-layout", "Reshape(x*a + b) = Reshape(x)*a' + b', also Transpose")
            }
            Self::CommonFactor => ("common-factor", "x*z + y*z = (x + y)*z, also for Sub and Div"),
            Self::ConstantQuotient => ("constant-quotient", "(a/x)*b = (a*b)/x"),
            Self::CancelNegation => ("cancel-negation", "-(-x) = x, x + -y = x - y, -x*a = x*(-a)"),
        }
    }

    /// Whether it keeps every bit of a float.
    pub(super) fn is_exact(self) -> bool {
        matches!(self, Self::GatherBounds | Self::CancelNegation)
    }
}

/// A set of laws.
#[derive(Clone, Copy, Default)]
pub(super) struct Laws(u8);

impl Laws {
    pub(super) fn has(self, law: Law) -> bool {
        self.0 & (1 << law as u8) != 0
    }

    pub(super) fn add(&mut self, law: Law) {
        self.0 |= 1 << law as u8;
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Law> {
        Law::ALL.into_iter().filter(move |&law| self.has(law))
    }
}

impl FromIterator<Law> for Laws {
    fn from_iter<I: IntoIterator<Item = Law>>(laws: I) -> Self {
        Self(laws.into_iter().fold(0, |set, law| set | (1 << law as u8)))
    }
}
