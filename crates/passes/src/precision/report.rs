//! What kept its type, why, and the error.

use std::collections::BTreeMap;

use serde::Serialize;
use surgec_ir::{Module, NodeId, SideTable};

use super::forms::{Conversion, FloatType};
use super::reason::{Reason, Verdict};
use super::units::Units;

/// The report's field `precision`.
#[derive(Serialize)]
pub(super) struct Report {
    from: FloatType,
    to: FloatType,
    converted_nodes: usize,
    pub(super) casts: usize,
    reasons: BTreeMap<Reason, usize>,
    /// Each of those reasons in words.
    explanations: BTreeMap<Reason, &'static str>,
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
    /// Those that the error is measured on.
    pub(super) samples: Vec<String>,
    /// How many samples the ranges come from.
    pub(super) range_samples: usize,
    pub(super) generated: bool,
    /// The converted nodes that no sample gave a number to compute, as in a branch that none took.
    pub(super) unmeasured_nodes: usize,
    pub(super) max_error: f64,
    /// Of the best plan after each round. One that is not finite is written as `null`.
    pub(super) errors: Vec<f64>,
    pub(super) error: f64,
    /// Whether the conversion meets `max_error`.
    pub(super) met: bool,
    /// Whether even the best plan was useless, so that only what was forced is converted.
    pub(super) gave_up: bool,
}

impl Report {
    pub(super) fn new(module: &Module, units: &Units, verdicts: &[Verdict], plan: &[bool], evidence: Evidence) -> Self {
        let Conversion { from, to } = units.conversion;
        let verdicts = &units.ties.spread(verdicts);
        let mut report = Self {
            from,
            to,
            converted_nodes: 0,
            casts: 0,
            reasons: BTreeMap::new(),
            explanations: BTreeMap::new(),
            kept: Vec::new(),
            evidence,
        };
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
            report.explanations.insert(reason, reason.phrase());
            report.kept.push(Kept { node: name.to_str().into(), operator: node.kind().into(), reason });
        }
        report
    }

    pub(super) fn is_measured(&self) -> bool {
        matches!(self.evidence, Evidence::Measured(_))
    }

    /// Why the conversion is not known to meet `max_error`.
    pub(super) fn shortfall(&self) -> Option<String> {
        let label = self.to.label();
        match &self.evidence {
            Evidence::NotMeasured(_) if self.is_widening() => None,
            Evidence::NotMeasured(cause) => Some(format!("the error of {label} was not measured: {cause}")),
            Evidence::Measured(measured) if measured.met => (measured.unmeasured_nodes > 0).then(|| {
                let count = measured.unmeasured_nodes;
                format!(
                    "the error of {label} was not measured for {count} of the converted nodes, which no sample reached"
                )
            }),
            Evidence::Measured(Measured { errors, max_error, .. }) => Some(format!(
                "the best conversion to {label} has an error of {:.1e}, which misses `max_error` of {max_error:.1e}",
                errors.last()?
            )),
        }
    }

    fn is_widening(&self) -> bool {
        Conversion { from: self.from, to: self.to }.is_widening()
    }

    pub(super) fn remark(&self) -> String {
        let total = self.converted_nodes + self.kept.len();
        let mut text =
            format!("{}: {} of {total} float nodes, with {} Casts.", self.to.label(), self.converted_nodes, self.casts);
        if !self.kept.is_empty() {
            let reasons = self.reasons.iter().map(|(reason, count)| format!("{count} {}", reason.phrase()));
            text += &format!(" Kept in {}: {}.", self.from.label(), reasons.collect::<Vec<_>>().join(", "));
        }
        let measured = match &self.evidence {
            Evidence::Measured(measured) => measured,
            Evidence::NotMeasured(_) if self.is_widening() => return text,
            Evidence::NotMeasured(cause) => {
                return format!(
                    "{text} Ranges and error were not measured, so only operators and constants were judged: {cause}."
                );
            }
        };
        let inputs = match measured.samples.len() {
            _ if measured.generated => "generated inputs; --input gives real ones".into(),
            judged if judged < measured.range_samples && self.converted_nodes > 0 => {
                format!("the first {judged} of the given inputs")
            }
            _ => "the given inputs".into(),
        };
        let Measured { error, max_error, unmeasured_nodes, .. } = measured;
        if *unmeasured_nodes > 0 {
            text +=
                &format!(" No sample reached {unmeasured_nodes} of the converted nodes, so their error is unknown.");
        }
        if measured.gave_up {
            let best = measured.errors.last().unwrap_or(error);
            format!("{text} The conversion was given up: its error was at best {best:.1e}, on {inputs}.")
        } else if !measured.met {
            format!("{text} The error is {error:.1e}, which misses `max_error` of {max_error:.1e}, on {inputs}.")
        } else if self.converted_nodes == 0 {
            format!("{text} The ranges were measured on {inputs}.")
        } else {
            format!("{text} The error is {error:.1e}, on {inputs}.")
        }
    }
}
