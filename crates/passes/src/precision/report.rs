//! What stayed FP32, why, and the error.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_ir::{Module, NodeId, SideTable};

use super::forms::Half;
use super::plan::Verdict;
use super::reason::Reason;
use super::units::Units;

/// The report's field `precision`.
#[derive(Serialize)]
pub(super) struct Report {
    to: Half,
    converted_nodes: usize,
    pub(super) casts: usize,
    reasons: BTreeMap<Reason, usize>,
    kept: Vec<Kept>,
    #[serde(flatten)]
    evidence: Evidence,
}

#[derive(Serialize)]
struct Kept {
    node: String,
    operator: String,
    reason: Reason,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Evidence {
    Measured(Measured),
    /// With the cause.
    NotMeasured(String),
}

#[derive(Serialize)]
pub(super) struct Measured {
    pub(super) samples: Vec<String>,
    pub(super) generated: bool,
    pub(super) max_error: f64,
    /// Of each plan that was tried. The last is the model's, and one that is not finite is written as `null`.
    pub(super) errors: Vec<f64>,
    pub(super) error: f64,
    /// Whether no plan met `max_error`, so that only what was forced is converted.
    pub(super) gave_up: bool,
}

impl Report {
    pub(super) fn new(
        module: &Module,
        units: &Units,
        verdicts: &[Verdict],
        plan: &[bool],
        to: Half,
        evidence: Evidence,
    ) -> Self {
        let mut report =
            Self { to, converted_nodes: 0, casts: 0, reasons: BTreeMap::new(), kept: Vec::new(), evidence };
        let mut seen: SideTable<NodeId, bool> = SideTable::default();
        for ((unit, verdict), &converted) in units.list.iter().zip(verdicts).zip(plan) {
            if std::mem::replace(&mut seen[unit.node], true) {
                continue;
            }
            if converted {
                report.converted_nodes += 1;
                continue;
            }
            let node = &module[unit.node];
            let reason = if let Verdict::Keep(reason) = *verdict { reason } else { Reason::FewerCasts };
            let name =
                node.output(0).filter(|_| node.name().is_empty()).map_or(node.name(), |output| module[output].name());
            *report.reasons.entry(reason).or_default() += 1;
            report.kept.push(Kept { node: name.to_str().into(), operator: node.kind().into(), reason });
        }
        report
    }

    pub(super) fn remark(&self) -> String {
        let (label, total) = (self.to.label(), self.converted_nodes + self.kept.len());
        let mut text = format!("{label}: {} of {total} float nodes, with {} Casts.", self.converted_nodes, self.casts);
        if !self.kept.is_empty() {
            let reasons = self.reasons.iter().map(|(reason, count)| format!("{count} {}", reason.phrase()));
            text += &format!(" Kept in FP32: {}.", reasons.collect::<Vec<_>>().join(", "));
        }
        let measured = match &self.evidence {
            Evidence::Measured(measured) => measured,
            Evidence::NotMeasured(cause) => {
                return format!(
                    "{text} Ranges and error were not measured, so only operators and constants were judged: {cause}."
                );
            }
        };
        if measured.gave_up {
            let tried = measured.errors[..measured.errors.len() - 1].iter().map(|error| format!("{error:.1e}"));
            text += &format!(
                " The conversion was given up: its errors were {}, and `--set convert-precision.max_error` allows {:.1e}.",
                tried.collect::<Vec<_>>().join(", "),
                measured.max_error
            );
        }
        let inputs = if measured.generated { "generated inputs; --input gives real ones" } else { "the given inputs" };
        format!("{text} The error is {:.1e} of an output's largest value, on {inputs}.", measured.error)
    }
}
