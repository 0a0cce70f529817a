use anyhow::{Result, bail, ensure};
use surgec_analysis::{NodeRef, OperatorNames, Samples, ValueRef, View};
use surgec_ir::{SideTable, ValueId};

use super::convert::convert;
use super::forms::{Conversion, FloatType};
use super::interface::Interface;
use super::judge::judge;
use super::masks;
use super::measure::Reference;
use super::options::{ConvertPrecision, Requests};
use super::plan::plan;
use super::reason::{Reason, Verdict};
use super::report::{Evidence, Measured, Report};
use super::search::Search;
use super::units::{Unit, Units};
use crate::framework::{Context, Effect, Pass, Patch, Rule};

const NARROW: &str = "narrow-node";
const CLAMP: &str = "clamp-mask";
const INTERFACE: &str = "convert-interface";

impl Pass for ConvertPrecision {
    const NAME: &'static str = "convert-precision";
    const DESCRIPTION: &'static str =
        "Converts FP32 to FP16, or any float type to another, except where that would overflow or lose too much";

    fn effect(&self) -> Effect {
        Effect::Lossy
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![
            Rule::direct(CLAMP, "Softmax(Where(c, x, -3.4e38)) = Softmax(Where(c, x, -20000))").rounding(),
            Rule::direct(NARROW, "a node and its weights get the new type").rounding(),
            Rule::direct(INTERFACE, "the inputs and outputs that `interface` names get the new type").rounding(),
            self.idle_casts(),
        ]
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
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
        let conversion = self.conversion(cx.module());
        let scores = self.clamp_masks(cx, conversion)?;
        let samples = cx.samples();
        let converts_interface = !self.interface.is_empty() && cx.permit(INTERFACE, |_| "the model".into());
        let (facts, protected) = (cx.fresh_facts(), cx.protected());
        let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
        let patterns = if converts_interface { self.interface.as_slice() } else { &[] };
        let interface = Interface::find(view, conversion.from.elem(), patterns)?;
        let units = Units::of(view, conversion, interface, cx.settings().target.as_deref());
        let mut verdicts = self.verdicts(view, &units, &requests);
        let evidence = self.measure(view, &units, &samples, &scores, &mut verdicts)?;
        let mut plan = plan(view, &units, &verdicts);
        for (unit, converted) in units.list.iter().zip(&mut plan) {
            *converted = *converted && cx.permit(NARROW, |module| module.describe_node(unit.node));
        }
        let mut report = Report::new(cx.module(), &units, &verdicts, &plan, evidence);
        if let Some(shortfall) = report.shortfall() {
            ensure!(!self.strict, "{shortfall}, and `strict` is set");
            if report.is_measured() {
                tracing::warn!("{shortfall}");
            }
        }
        report.casts = convert(cx.module_mut(), &units, &plan)?;
        cx.outcome().remark(report.remark());
        cx.outcome().report("precision", report);
        cx.rewrite(vec![self.idle_casts()])
    }
}

impl ConvertPrecision {
    /// The model's own Casts from and to the new type may have lost their other side.
    fn idle_casts(&self) -> Rule<'_> {
        let apply = |cast: NodeRef| {
            let is_new = |value: &ValueRef| value.elem() == Some(self.to.elem());
            Patch::forward(cast, cast.output(0).filter(is_new).and(cast.input(0).filter(is_new))?)
        };
        Rule::new("idle-cast", "Cast(x) = x, where both have come to be of the new type", apply).on(&["Cast"])
    }

    /// Gives the values that only feed a softmax.
    fn clamp_masks(&self, cx: &mut Context, conversion: Conversion) -> Result<SideTable<ValueId, bool>> {
        let (facts, protected) = (cx.facts(), cx.protected());
        let view = View::new(cx.module(), &facts, cx.operators()).protecting(&protected);
        let (scores, mut clamped) = (masks::feeding_only_softmax(view), SideTable::default());
        let must_clamp = conversion == Conversion { from: FloatType::Float32, to: FloatType::Float16 };
        for mask in masks::find(view, &scores, self.clamp_masks) {
            if must_clamp && cx.permit(CLAMP, |module| module.describe_node(mask.node)) {
                mask.clamp(cx.module_mut(), &mut clamped)?;
            }
        }
        Ok(scores)
    }

    fn verdicts(&self, view: View, units: &Units, requests: &Requests) -> Vec<Verdict> {
        let usual = if units.conversion.is_widening() { Verdict::Force } else { Verdict::Open };
        let verdict = |(unit, reason): (&Unit, Option<Reason>)| {
            let request = requests.of(view.module(), unit.node).filter(|_| unit.obstacle.is_none());
            request.or(reason.map(Verdict::Keep)).unwrap_or(usual)
        };
        units.list.iter().zip(judge(view, units, self.max_reduction)).map(verdict).collect()
    }

    /// Keeps what is measured to be out of range, and then what adds the most error until that is small enough.
    fn measure(
        &self,
        view: View,
        units: &Units,
        samples: &Samples,
        scores: &SideTable<ValueId, bool>,
        verdicts: &mut Vec<Verdict>,
    ) -> Result<Evidence> {
        if units.conversion.is_widening() {
            return Ok(Evidence::NotMeasured("the new type holds every value of the old".into()));
        }
        if self.samples == 0 {
            return Ok(Evidence::NotMeasured("`samples` is 0".into()));
        }
        let reference = match Reference::draw(view, samples, self.samples.into()) {
            Ok(reference) => reference,
            Err(cause) if !samples.is_generated() => bail!("the given samples cannot be used: {cause}"),
            Err(cause) => return Ok(Evidence::NotMeasured(cause.to_string())),
        };
        if let Some(value) =
            units.interface.values().find(|&value| reference.span(value).magnitude() > self.to.largest())
        {
            let (name, largest) = (view.module().describe_value(value), reference.span(value).magnitude());
            bail!("`interface`: {name} reaches {largest:.1e}, which {} cannot hold", self.to.label());
        }
        for (unit, verdict) in units.list.iter().zip(&mut *verdicts).filter(|(_, verdict)| **verdict == Verdict::Open) {
            let reason = unit.values().filter_map(|value| self.out_of_range(&reference, value, scores[value])).min();
            *verdict = reason.map_or(Verdict::Open, Verdict::Keep);
        }
        let max_error = self.allowed_error();
        let mut search = Search { view, units, reference, max_error, rounds: self.rounds.into() };
        let found = search.run(std::mem::take(verdicts))?;
        *verdicts = found.verdicts;
        let is_seen = |unit: &Unit| {
            unit.defines.is_empty() || unit.defines.iter().any(|&value| search.reference.is_judged(value))
        };
        let converted = units.list.iter().zip(found.plan).filter(|&(_, is_converted)| is_converted);
        Ok(Evidence::Measured(Measured {
            unmeasured_nodes: converted.filter(|(unit, _)| !is_seen(unit)).count(),
            samples: search.reference.describe(),
            range_samples: search.reference.sample_count,
            generated: samples.is_generated(),
            max_error,
            gave_up: found.is_abandoned,
            met: !found.is_abandoned && found.error <= max_error,
            errors: found.errors,
            error: found.error,
        }))
    }

    fn out_of_range(&self, reference: &Reference, value: ValueId, feeds_only_softmax: bool) -> Option<Reason> {
        let span = reference.span(value);
        let margin = f64::from(self.margin);
        // A score or mask that is far below the others needs no room to grow.
        let low_margin = if feeds_only_softmax { 1.0 } else { margin };
        let is_large = (span.high * margin).max(-span.low * low_margin) > self.to.largest();
        is_large.then_some(Reason::LargeValues).or(span.underflows(self.to).then_some(Reason::SmallValues))
    }
}
