//! `rewrite`: the user's own rules, in ONNX text.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_ir::NodeId;
use surgec_passes::surgery::{Replacement, import_domain, redeclare};
use surgec_passes::{Context, Effect, Pass, PipelineError, Rule};

use super::rule_text::parse_rules;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Rewrite {
    /// A file of rules: functions `NAME_pattern` and `NAME_replacement` in ONNX text.
    #[schemars(with = "Option<String>")]
    rules: RuleFile,
    /// Rules written in place, which are tried after the file's.
    #[schemars(with = "Option<String>")]
    text: Rules,
    /// How far the rules may change the results. `--verify` checks all but "meaning".
    effect: Claim,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Claim {
    Exact,
    #[default]
    Rounding,
    Lossy,
    Meaning,
}

/// Rules are read with the pipeline, so that a mistake shows before the model is read, and `--skip` knows their names.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Rules(Vec<(&'static str, Replacement)>);

impl TryFrom<String> for Rules {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rules = parse_rules(&text).map_err(|cause| format!("{cause:#}"))?;
        // Reports name rules after their pass is gone.
        Ok(Self(rules.into_iter().map(|(name, rule)| (&*name.leak(), rule)).collect()))
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "PathBuf")]
struct RuleFile(Rules);

impl TryFrom<PathBuf> for RuleFile {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        let text =
            std::fs::read_to_string(&path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))?;
        text.try_into().map(Self).map_err(|cause| format!("{}: {cause}", path.display()))
    }
}

/// The rules that have fired in the pipeline so far. In a group's last round none does, which is no news.
#[derive(Clone, Default)]
struct Fired(BTreeSet<&'static str>);

impl Rewrite {
    fn all(&self) -> impl Iterator<Item = &(&'static str, Replacement)> {
        self.rules.0.0.iter().chain(&self.text.0)
    }

    /// A node after `newest` is no root, since a replacement often holds its own pattern.
    fn rules_up_to(&self, newest: Option<NodeId>) -> Vec<Rule<'_>> {
        let rules = self.all().map(|(name, rule)| {
            let rule = Rule::new(name, "a rule of the user's", move |root| {
                (Some(root.id()) <= newest).then(|| rule.patch(root))?
            })
            .on(&[rule.pattern().root_kind()]);
            if matches!(self.effect(), Effect::Rounding | Effect::Lossy) { rule.rounding() } else { rule }
        });
        rules.collect()
    }
}

impl Pass for Rewrite {
    const NAME: &'static str = "rewrite";
    const DESCRIPTION: &'static str = "Applies your own pattern and replacement pairs, written in ONNX text";

    fn effect(&self) -> Effect {
        match self.effect {
            Claim::Exact => Effect::Exact,
            Claim::Rounding => Effect::Rounding,
            Claim::Lossy => Effect::Lossy,
            Claim::Meaning => Effect::Meaning,
        }
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        self.rules_up_to(None)
    }

    fn run(&self, cx: &mut Context) -> Result<()> {
        PipelineError::require(self.all().next().is_some(), "`rules` or `text`")?;
        let (operators, newest) = (cx.operators(), cx.module().walk(cx.module().main()).into_iter().max());
        cx.rewrite(self.rules_up_to(newest))?;
        let mut fired = cx.outcome().get::<Fired>().cloned().unwrap_or_default();
        for (name, rule) in self.all() {
            if cx.times_fired(name) > 0 {
                fired.0.insert(name);
                let import = |(op, version)| import_domain(cx.module_mut(), operators, op, version);
                rule.operators().try_for_each(import).with_context(|| format!("the rule `{name}`"))?;
            } else if !fired.0.contains(name) && !cx.settings().skipped_rules.iter().any(|skipped| skipped == name) {
                cx.outcome()
                    .remark(format!("`{name}` rewrote nothing on its first run; RUST_LOG=rewrite=trace says why."));
            }
        }
        cx.outcome().publish(fired);
        if self.effect() == Effect::Meaning {
            redeclare(cx.module_mut(), operators);
        }
        Ok(())
    }
}
