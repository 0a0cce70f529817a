//! The `profile` pass: what each node, operator and fusion group costs.

mod cache;
mod costs;
mod groups;
mod nodes;
mod runs;

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use surgec_analysis::{Meter, View, did_you_mean};

use super::UsedMemory;
use super::naming::Speller;
use crate::framework::{Context, Effect, Pass};
pub use cache::{Cache, CacheTensor, Phase};
pub use costs::Costs;
pub use groups::{Bound, CriticalPath, Device, GroupRow, Groups};
use nodes::Measured;
pub use nodes::{Coverage, NodeRow, OperatorRow, SharedWeight, Uncounted};
pub use runs::Run;
pub(super) use runs::ordinary_sizes;

/// What the main graph costs: the report's `profile`. A node stands for its bodies and the function that it calls.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The sums over all nodes, hidden ones too. The arithmetic of nodes that `coverage` names is left out.
    #[serde(flatten)]
    pub totals: Costs,
    /// The bytes of all weights that nodes read, each counted once.
    pub weight_bytes: u64,
    pub coverage: Coverage,
    /// The operators of the model that `nodes` leaves out.
    pub hidden: Vec<String>,
    /// One row for each operator, the most FLOPs first.
    pub operators: Vec<OperatorRow>,
    pub nodes: Vec<NodeRow>,
    pub shared_weights: Vec<SharedWeight>,
    #[serde(flatten)]
    pub groups: Groups,
    /// A run at stated sizes, if a formula for the arithmetic or the peak is long.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ProfilePass {
    /// Operators to leave out of the table of nodes. The totals still include them.
    hide: Vec<String>,
    /// The device's peak FLOPs per second, such as 10e12. With `bandwidth`, each group gets a bound on its time.
    #[serde(deserialize_with = "rate")]
    peak_flops: Option<f64>,
    /// The device's memory bandwidth in bytes per second, such as 200e9.
    #[serde(deserialize_with = "rate")]
    bandwidth: Option<f64>,
    /// For a model with a key-value cache, the length of the prompt whose cost is given. 128 if left out.
    prompt_tokens: Option<NonZeroU32>,
}

const PROMPT_TOKENS: u32 = 128;

fn rate<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(rate) if rate <= 0.0 => Err(D::Error::custom("a rate must be above 0")),
        rate => Ok(rate),
    }
}

impl Pass for ProfilePass {
    const NAME: &'static str = "profile";
    const DESCRIPTION: &'static str = "Reports the arithmetic, weights and traffic of each node and fusion group";

    fn effect(&self) -> Effect {
        Effect::Annotates
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let device =
            self.peak_flops.zip(self.bandwidth).map(|(peak_flops, bandwidth)| Device { peak_flops, bandwidth });
        if self.peak_flops.is_some() != self.bandwidth.is_some() {
            cx.outcome().remark("Bounds on time need both profile.peak_flops and profile.bandwidth.");
        }
        let (facts, hidden) = (cx.fresh_facts(), self.hidden(cx));
        let has_long_peak = cx.outcome().get::<UsedMemory>().is_some_and(|memory| memory.peak_bytes.is_long());
        let view = View::new(cx.module(), &facts, cx.operators());
        let (mut meter, mut speller) = (Meter::new(view), Speller::new(cx.module(), &facts));
        let measured = Measured::of(view, &mut meter);
        let totals = measured.totals.figures(&mut speller);
        let needs_example = has_long_peak || totals.macs.is_long() || totals.flops.is_long();
        let prompt_tokens = self.prompt_tokens.map_or(PROMPT_TOKENS, NonZeroU32::get);
        let profile = Profile {
            totals,
            example: needs_example.then(|| Run::example(view, &mut speller)).flatten(),
            cache: Cache::of(view, prompt_tokens.into(), &mut speller),
            weight_bytes: measured.weight_bytes(),
            coverage: measured.coverage(),
            operators: measured.operator_rows(&mut speller),
            // Its working memory is free again before the table of nodes is made.
            groups: Groups::of(&meter, &measured, device, &mut speller),
            nodes: measured.node_rows(&hidden, &mut speller),
            hidden,
            shared_weights: measured.shared_weights(),
        };
        cx.outcome().report("profile", profile);
        speller.report_symbols(cx);
        Ok(())
    }
}

impl ProfilePass {
    /// The model's operators that `hide` names, in any letter case. A name that no operator has gets a remark.
    fn hidden(&self, cx: &mut Context) -> Vec<String> {
        let (module, mut hidden) = (cx.module(), BTreeSet::new());
        let nodes = module.nodes(module.main()).filter(|_| !self.hide.is_empty());
        let present: BTreeSet<String> = nodes.map(|node| module[node].kind().to_owned()).collect();
        let known = cx.operators().all().into_iter().map(|operator| operator.kind()).chain(["Constant"]);
        let names: Vec<&str> = known.chain(present.iter().map(String::as_str)).collect();
        for wanted in self.hide.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty()) {
            hidden.extend(present.iter().filter(|kind| kind.eq_ignore_ascii_case(wanted)).cloned());
            if !names.iter().any(|kind| kind.eq_ignore_ascii_case(wanted)) {
                let hint = did_you_mean(wanted, &names);
                cx.outcome().remark(format!("There is no operator `{}` to hide{hint}", wanted.escape_debug()));
            }
        }
        hidden.into_iter().collect()
    }
}
