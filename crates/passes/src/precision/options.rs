//! What the user asks for.

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::OperatorNames;
use surgec_ir::{Module, NodeId};

use super::forms::Half;
use super::plan::Verdict;
use super::reason::Reason;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ConvertPrecision {
    /// The type to convert to.
    pub(super) to: Half,
    /// Operators that stay FP32.
    keep_operators: Vec<String>,
    /// Nodes that stay FP32, by their own name or that of an output. A final `*` stands for any rest.
    keep_nodes: Vec<String>,
    /// Operators that are converted wherever they can be, against all judgement.
    force_operators: Vec<String>,
    /// Nodes that are converted if they can be, against all judgement.
    force_nodes: Vec<String>,
    /// A tensor stays FP32 unless this many times its largest measured value fits the type.
    pub(super) margin: f32,
    /// A sum of more elements, or of a dynamic number of them, stays FP32.
    pub(super) max_reduction: u64,
    /// The error to allow, as a share of an output's largest value: 0.02 for FP16 and 0.06 for BF16 if left out.
    max_error: Option<f64>,
    /// How often nodes are moved back to FP32 to meet `max_error`, before the conversion is given up.
    pub(super) rounds: u8,
    /// How many inputs are generated if none are given. With 0 the model is not run.
    pub(super) samples: u8,
    /// Clamp every mask that only feeds a softmax. Rows that are masked throughout then give other results.
    pub(super) clamp_masks: bool,
}

impl Default for ConvertPrecision {
    fn default() -> Self {
        let (to, keep_operators, keep_nodes, force_operators, force_nodes, max_error, clamp_masks) = Default::default();
        let (margin, max_reduction, rounds, samples) = (8.0, 4096, 5, 2);
        Self {
            to,
            keep_operators,
            keep_nodes,
            force_operators,
            force_nodes,
            margin,
            max_reduction,
            max_error,
            rounds,
            samples,
            clamp_masks,
        }
    }
}

/// The lists of operators and nodes, ready for look-up.
pub(super) struct Requests<'a> {
    /// In the order in which they count: a node before an operator, and keeping before forcing.
    nodes: [(&'a [String], Verdict); 2],
    operators: [(FxHashSet<String>, Verdict); 2],
}

impl ConvertPrecision {
    pub(super) fn allowed_error(&self) -> f64 {
        self.max_error.unwrap_or(if self.to == Half::Float16 { 0.02 } else { 0.06 })
    }

    /// Checks the options.
    pub(super) fn requests(&self, names: &OperatorNames) -> anyhow::Result<Requests<'_>> {
        anyhow::ensure!(self.margin >= 1.0, "`margin` is {}, and must be at least 1", self.margin);
        anyhow::ensure!(self.allowed_error() >= 0.0, "`max_error` must not be negative");
        let keep = Verdict::Keep(Reason::Requested);
        let kinds = |list: &[String]| anyhow::Ok(names.resolve(list)?.into_iter().collect());
        Ok(Requests {
            nodes: [(&self.keep_nodes, keep), (&self.force_nodes, Verdict::Force)],
            operators: [(kinds(&self.keep_operators)?, keep), (kinds(&self.force_operators)?, Verdict::Force)],
        })
    }
}

fn names(pattern: &str, module: &Module, node: NodeId) -> bool {
    let outputs = module[node].outputs().iter().flatten().map(|&output| module[output].name());
    outputs.chain([module[node].name()]).any(|name| match pattern.trim().strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => !name.is_empty() && name == pattern.trim(),
    })
}

impl Requests<'_> {
    pub(super) fn of(&self, module: &Module, node: NodeId) -> Option<Verdict> {
        let by_name =
            self.nodes.iter().find(|(patterns, _)| patterns.iter().any(|pattern| names(pattern, module, node)));
        let by_operator = || self.operators.iter().find(|(kinds, _)| kinds.contains(module[node].kind()));
        by_name.map(|&(_, verdict)| verdict).or_else(|| Some(by_operator()?.1))
    }

    /// The names that no node has. Earlier passes may have removed it.
    pub(super) fn unmatched(&self, module: &Module) -> Vec<&String> {
        let (nodes, patterns) = (module.walk(module.main()), self.nodes.iter().flat_map(|(patterns, _)| *patterns));
        patterns.filter(|pattern| !nodes.iter().any(|&node| names(pattern, module, node))).collect()
    }
}
