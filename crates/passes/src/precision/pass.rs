use surgec_analysis::{NodeRef, OperatorNames, Samples, ValueRef, View};
use surgec_ir::{SideTable, ValueId};

use super::convert::convert;
use super::forms::Half;
use super::judge::judge;
use super::masks;
use super::measure::{Reference, Trial};
use super::options::{ConvertPrecision, Requests};
use super::plan::{Verdict, plan};
use super::reason::Reason;
use super::report::{Evidence, Measured, Report};
use super::units::{Unit, Units};
use crate::framework::{Context, Effect, Pass, Patch, Rule};

const NARROW: &str = "narrow-node";
const CLAMP: &str = "clamp-mask";

impl Pass for ConvertPrecision {
    const NAME: &'static str = "convert-precision";
    const DESCRIPTION: &'static str =
        "Converts FP32 to FP16 or BF16, except where that would overflow or lose too much";

    fn effect(&self) -> Effect {
        Effect::Lossy
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::direct(CLAMP, "Softmax(Where(c, x, -3.4e38)) = Softmax(Where(c, x, -20000))").rounding(),
            Rule::direct(NARROW, "a node and its weights get the 16-bit type").rounding(),
            self.idle_casts(),
        ]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let requests = self.requests(&OperatorNames::new(cx.operators()).and_those_of(cx.module()))?;
        if !cx.may_round() || cx.settings().skipped_rules.iter().any(|rule| rule == NARROW) {
            cx.outcome().remark(format!(
                "Nothing became {}: floats must stay exact, or `{NARROW}` is skipped.",
                self.to.label()
            ));
            return Ok(());
        }
        for name in requests.unmatched(cx.module()) {
            cx.outcome().remark(format!("No node is named `{}` when {} runs.", name.escape_debug(), Self::NAME));
        }
        let scores = self.clamp_masks(cx)?;
        let samples = cx.samples();
        let (facts, protected) = (cx.fresh_facts(), cx.protected());
        let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
        let units = Units::of(view, self.to, cx.settings().target.as_deref());
        let mut verdicts = self.verdicts(view, &units, &requests);
        let evidence = self.measure(view, &units, &samples, &scores, &mut verdicts)?;
        let mut plan = plan(view, &units, &verdicts);
        for (unit, converted) in units.list.iter().zip(&mut plan) {
            *converted = *converted && cx.permit(NARROW, |module| module.describe_node(unit.node));
        }
        let mut report = Report::new(cx.module(), &units, &verdicts, &plan, self.to, evidence);
        report.casts = convert(cx.module_mut(), &units, &plan, self.to)?;
        cx.outcome().remark(report.remark());
        cx.outcome().report("precision", report);
        cx.rewrite(vec![self.idle_casts()])
    }
}

impl ConvertPrecision {
    /// The model's own Casts from and to the 16-bit type may have lost their FP32 side.
    fn idle_casts(&self) -> Rule<'_> {
        let apply = |cast: NodeRef| {
            let is_half = |value: &ValueRef| value.elem() == Some(self.to.elem());
            Patch::forward(cast, cast.output(0).filter(is_half).and(cast.input(0).filter(is_half))?)
        };
        Rule::new("idle-cast", "Cast(x) = x, where both have come to be 16 bits", apply).on(&["Cast"])
    }

    /// Gives the values that only feed a softmax.
    fn clamp_masks(&self, cx: &mut Context) -> anyhow::Result<SideTable<ValueId, bool>> {
        let (facts, protected) = (cx.facts(), cx.protected());
        let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
        let (scores, mut clamped) = (masks::feeding_only_softmax(view), SideTable::default());
        for mask in masks::find(view, &scores, self.clamp_masks) {
            if self.to == Half::Float16 && cx.permit(CLAMP, |module| module.describe_node(mask.node)) {
                mask.clamp(cx.module_mut(), &mut clamped)?;
            }
        }
        Ok(scores)
    }

    fn verdicts(&self, view: View, units: &Units, requests: &Requests) -> Vec<Verdict> {
        let verdict = |(unit, reason): (&Unit, Option<Reason>)| {
            let request = requests.of(view.module(), unit.node).filter(|_| unit.obstacle.is_none());
            request.or(reason.map(Verdict::Keep)).unwrap_or(Verdict::Open)
        };
        units.list.iter().zip(judge(view, units, self.to, self.max_reduction)).map(verdict).collect()
    }

    /// Keeps what is measured to be out of range, and then what adds the most error until that is small enough.
    fn measure(
        &self,
        view: View,
        units: &Units,
        samples: &Samples,
        scores: &SideTable<ValueId, bool>,
        verdicts: &mut [Verdict],
    ) -> anyhow::Result<Evidence> {
        if self.samples == 0 {
            return Ok(Evidence::NotMeasured("`samples` is 0".into()));
        }
        let mut reference = match Reference::draw(view, samples, self.samples.into()) {
            Ok(reference) => reference,
            Err(cause) if !samples.is_generated() => anyhow::bail!("the given samples cannot be used: {cause}"),
            Err(cause) => return Ok(Evidence::NotMeasured(cause.to_string())),
        };
        for (unit, verdict) in units.list.iter().zip(&mut *verdicts).filter(|(_, verdict)| **verdict == Verdict::Open) {
            let reason = unit.values().filter_map(|value| self.out_of_range(&reference, value, scores[value])).min();
            *verdict = reason.map_or(Verdict::Open, Verdict::Keep);
        }
        reference.measure_sensitivity(self.allowed_error());
        let (max_error, mut errors, mut gave_up) = (self.allowed_error(), Vec::new(), false);
        loop {
            let (plan, mut converted) = (plan(view, units, verdicts), view.module().clone());
            convert(&mut converted, units, &plan, self.to)?;
            let trial = if plan.contains(&true) { reference.try_out(&converted) } else { Trial::default() };
            tracing::debug!("round {}: the error is {:.1e}", errors.len(), trial.error);
            errors.push(trial.error);
            if trial.error <= max_error || gave_up {
                let (samples, generated, error) = (reference.describe(), samples.is_generated(), trial.error);
                return Ok(Evidence::Measured(Measured { samples, generated, max_error, errors, error, gave_up }));
            }
            // Each round moves twice the share of the one before, and the last a half.
            let rounds_left = (usize::from(self.rounds) + 1).saturating_sub(errors.len());
            let quota = plan.iter().filter(|&&converted| converted).count() >> rounds_left.min(31);
            gave_up = rounds_left == 0 || move_back(units, &plan, &trial, quota.max(1), verdicts) == 0;
            for verdict in verdicts.iter_mut().filter(|verdict| gave_up && **verdict == Verdict::Open) {
                *verdict = Verdict::Keep(Reason::Error);
            }
        }
    }

    fn out_of_range(&self, reference: &Reference, value: ValueId, feeds_only_softmax: bool) -> Option<Reason> {
        let span = reference.span(value);
        // A score or mask that is far below the others needs no room to grow.
        let low_margin = if feeds_only_softmax { 1.0 } else { f64::from(self.margin) };
        let is_large = (span.high * f64::from(self.margin)).max(-span.low * low_margin) > self.to.largest();
        is_large.then_some(Reason::LargeValues).or(span.underflows(self.to).then_some(Reason::SmallValues))
    }
}

/// Keeps the worst offenders with the units that feed them, since a node also magnifies the rounding of what it
/// reads. Gives the number of converted units that it moved, which is about `quota` if there are that many.
fn move_back(units: &Units, plan: &[bool], trial: &Trial, quota: usize, verdicts: &mut [Verdict]) -> usize {
    let mut moved = 0;
    for offender in trial.offenders(units) {
        if moved >= quota {
            break;
        }
        let feeders = units.list[offender].inputs().filter_map(|input| units.definer(input));
        for unit in feeders.chain([offender]) {
            if verdicts[unit] == Verdict::Open {
                verdicts[unit] = Verdict::Keep(Reason::Error);
                moved += usize::from(plan[unit]);
            }
        }
    }
    moved
}
