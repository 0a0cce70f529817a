//! What was done to each layer, and the errors.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_ir::{Module, NodeId};

use super::calibration::SampleCounts;

/// Above this error of the outputs, the user is told how to lower it.
const LARGE_ERROR: f64 = 0.1;

/// Why a layer stays in float.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Reason {
    Requested,
    ErrorBudget,
    Target,
    Form,
    #[serde(rename = "form")]
    InputDefault,
    Type,
    QuantizedAlready,
    InBody,
    SharedWeight,
    NotFinite,
    AlwaysZero,
}

impl Reason {
    fn phrase(self) -> &'static str {
        match self {
            Self::Requested => "on request",
            Self::ErrorBudget => "to meet `max_error`",
            Self::Target => "by the target's rules",
            Self::Form => "in a form that has no quantized kernel",
            Self::InputDefault => "with a weight that is an input's default (`freeze-initializers` makes it constant)",
            Self::Type => "of another type than FP32 (`convert-precision` gives that)",
            Self::QuantizedAlready => "quantized already",
            Self::InBody => "in a branch or loop",
            Self::SharedWeight => "with a weight that other operators read too",
            Self::NotFinite => "with an infinity, a NaN or a number close to overflow",
            Self::AlwaysZero => "with a tensor that was 0 in every sample",
        }
    }
}

/// What made a layer more accurate than plain rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Method {
    Clipping,
    Equalization,
    Smoothing,
    RangeSearch,
    ErrorFeedback,
    BiasCorrection,
}

/// How a layer was quantized.
#[derive(Clone, Default, Serialize)]
pub(super) struct Treatment {
    pub(super) methods: Vec<Method>,
    /// What its first input holds without clipping.
    pub(super) range: Option<[f32; 2]>,
    /// That of the layer's own results or, without data, of its weight.
    pub(super) error: Option<f64>,
}

#[derive(Serialize)]
pub(super) struct LayerRow {
    node: String,
    operator: String,
    pub(super) kept: Option<Reason>,
    #[serde(flatten)]
    pub(super) treatment: Treatment,
    /// That of the model's outputs if this layer alone is quantized.
    pub(super) output_error: Option<f64>,
}

impl LayerRow {
    pub(super) fn new(module: &Module, node: NodeId, kept: Option<Reason>) -> Self {
        let node = &module[node];
        let name =
            node.output(0).filter(|_| node.name().is_empty()).map_or(node.name(), |output| module[output].name());
        let treatment = Treatment::default();
        Self { node: name.to_str().into(), operator: node.kind().into(), kept, treatment, output_error: None }
    }
}

/// The report's field `quantization`.
#[derive(Serialize)]
pub(super) struct Report {
    pub(super) format: &'static str,
    #[serde(flatten)]
    pub(super) counts: SampleCounts,
    pub(super) error: Option<f64>,
    pub(super) decibels: Option<f64>,
    pub(super) max_error: Option<f64>,
    pub(super) met: Option<bool>,
    pub(super) quantized_layers: usize,
    pub(super) kept_layers: usize,
    pub(super) layers: Vec<LayerRow>,
}

impl Report {
    /// `unmeasured` is why there is no error.
    pub(super) fn remark(&self, unmeasured: Option<&str>) -> String {
        if self.layers.is_empty() {
            return "Nothing was quantized: the model has no float layer that this pass takes.".into();
        }
        let mut text =
            format!("Quantized {} of {} layers ({}).", self.quantized_layers, self.layers.len(), self.format);
        let mut reasons: BTreeMap<Reason, usize> = BTreeMap::new();
        self.layers.iter().filter_map(|layer| layer.kept).for_each(|reason| *reasons.entry(reason).or_default() += 1);
        if !reasons.is_empty() {
            let reasons = reasons.iter().map(|(reason, count)| format!("{count} {}", reason.phrase()));
            text += &format!(" Left as they were: {}.", reasons.collect::<Vec<_>>().join(", "));
        }
        if let Some(cause) = unmeasured.filter(|_| self.quantized_layers > 0) {
            text += &format!(" The error was not measured: {cause}.");
        }
        let Some((error, decibels)) = self.error.zip(self.decibels) else { return text };
        let SampleCounts { calibration_samples, held_back_samples } = self.counts;
        let samples = match held_back_samples {
            0 => "the calibration data, which has too few samples to hold any back".into(),
            held_back => format!("{held_back} of {} samples, which were held back", calibration_samples + held_back),
        };
        text += &format!(" The error of the outputs is {error:.1e} ({decibels:.1} dB) on {samples}.");
        if error > LARGE_ERROR && self.max_error.is_none() {
            text += " The option `max_error` leaves the worst layers in float.";
        }
        text
    }
}
