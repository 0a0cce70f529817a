use serde::Serialize;

/// Why a node keeps its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reason {
    Requested,
    NoForm,
    Opset,
    Target,
    Quantization,
    LargeConstant,
    Guard,
    SmallConstant,
    Norm,
    LongReduction,
    Growth,
    Positions,
    Decision,
    LargeValues,
    SmallValues,
    Error,
    FewerCasts,
}

impl Reason {
    /// Completes "N nodes stay FP32 ...".
    pub(super) fn phrase(self) -> &'static str {
        match self {
            Self::Requested => "on request",
            Self::NoForm => "for lack of a form in that type",
            Self::Opset => "until the opset is raised",
            Self::Target => "for the target",
            Self::Quantization => "beside quantization",
            Self::LargeConstant => "for a mask or another large constant",
            Self::Guard => "behind a bound that would round onto what it guards",
            Self::SmallConstant => "for an epsilon or another small constant",
            Self::Norm => "in spelled-out norms",
            Self::LongReduction => "for long sums",
            Self::Growth => "for powers and exponentials",
            Self::Positions => "in shape and position arithmetic",
            Self::Decision => "to round or rank",
            Self::LargeValues => "for large measured values",
            Self::SmallValues => "for small measured values",
            Self::Error => "to lower the measured error",
            Self::FewerCasts => "because converting them would save no Cast",
        }
    }
}

/// What is settled about a unit before Casts are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Keep(Reason),
    Force,
    Open,
}
