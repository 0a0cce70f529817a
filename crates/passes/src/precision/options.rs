//! What the user asks for.

use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::OperatorNames;
use surgec_ir::{ElemType, Module, NodeId};

use super::forms::{Conversion, FloatType};
use super::reason::{Reason, Verdict};
use crate::surgery::stands_for;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ConvertPrecision {
    /// The type to convert to.
    pub(super) to: FloatType,
    /// The type to convert. If left out, it is FP32 or, in a model without that, the type of most weights.
    from: Option<FloatType>,
    /// Inputs and outputs that get the new type too, by name. `*` stands for any text.
    pub(super) interface: Vec<String>,
    /// Operators that keep their type.
    keep_operators: Vec<String>,
    /// Nodes that keep their type, by their own name or that of an output. `*` stands for any text.
    keep_nodes: Vec<String>,
    /// Operators that are converted wherever they can be, against all judgement.
    force_operators: Vec<String>,
    /// Nodes that are converted if they can be, against all judgement.
    force_nodes: Vec<String>,
    /// A tensor keeps its type unless this many times its largest measured value fits the type.
    pub(super) margin: f32,
    /// A sum of more elements, or of a dynamic number of them, stays FP32.
    pub(super) max_reduction: u64,
    /// The error to allow, as `--verify` measures it: 0.02 for FP16, 0.06 for BF16 and 0.001 for FP32 if left out.
    max_error: Option<f64>,
    /// How often more nodes are tried in their old type, to meet `max_error`.
    pub(super) rounds: u8,
    /// Fail unless the error is measured to be within `max_error`.
    pub(super) strict: bool,
    /// How many inputs are generated if none are given. With 0 the model is not run.
    pub(super) samples: u8,
    /// Clamp every mask that only feeds a softmax. Rows that are masked throughout then give other results.
    pub(super) clamp_masks: bool,
}

impl Default for ConvertPrecision {
    fn default() -> Self {
        Self {
            to: FloatType::Float16,
            from: None,
            interface: Vec::new(),
            keep_operators: Vec::new(),
            keep_nodes: Vec::new(),
            force_operators: Vec::new(),
            force_nodes: Vec::new(),
            margin: 8.0,
            max_reduction: 4096,
            max_error: None,
            rounds: 5,
            strict: false,
            samples: 2,
            clamp_masks: false,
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
        self.max_error.unwrap_or(match self.to {
            FloatType::Float16 => 0.02,
            FloatType::Bfloat16 => 0.06,
            FloatType::Float32 | FloatType::Float64 => 1e-3,
        })
    }

    pub(super) fn conversion(&self, module: &Module) -> Conversion {
        let amount = |float: &FloatType| elements_of(module, float.elem());
        let has_fp32 = self.to != FloatType::Float32 && amount(&FloatType::Float32) > 0;
        let others = FloatType::ALL.into_iter().filter(|&other| other != self.to && !has_fp32);
        let most_used = || others.filter(|other| amount(other) > 0).max_by_key(amount);
        let usual = if self.to == FloatType::Float32 { FloatType::Float16 } else { FloatType::Float32 };
        Conversion { from: self.from.or_else(most_used).unwrap_or(usual), to: self.to }
    }

    /// Checks the options.
    pub(super) fn requests(&self, names: &OperatorNames) -> anyhow::Result<Requests<'_>> {
        anyhow::ensure!(self.margin >= 1.0, "`margin` is {}, and must be at least 1", self.margin);
        anyhow::ensure!(self.allowed_error() >= 0.0, "`max_error` must not be negative");
        anyhow::ensure!(self.from != Some(self.to), "`from` and `to` are both {}", self.to.label());
        let keep = Verdict::Keep(Reason::Requested);
        let kinds = |list: &[String]| anyhow::Ok(names.resolve(list)?.into_iter().collect());
        Ok(Requests {
            nodes: [(&self.keep_nodes, keep), (&self.force_nodes, Verdict::Force)],
            operators: [(kinds(&self.keep_operators)?, keep), (kinds(&self.force_operators)?, Verdict::Force)],
        })
    }
}

/// The elements of this type in weights, and one for each input. Vectors, such as a Resize's scales, do not count.
fn elements_of(module: &Module, elem: ElemType) -> usize {
    let used = module.values().map(|value| &module[value]).filter(|value| !value.uses().is_empty());
    let weights = used.filter_map(|value| value.constant()).filter(|tensor| tensor.elem() == elem && tensor.rank() > 1);
    let inputs = module[module.main()].inputs().iter().filter_map(|input| module[input.value].declared()?.elem());
    weights.map(|tensor| tensor.len()).sum::<usize>() + inputs.filter(|&own| own == elem).count()
}

/// Whether a pattern matches the name of a node or of one of its outputs.
pub(crate) fn names_node(pattern: &str, module: &Module, node: NodeId) -> bool {
    let outputs = module[node].outputs().iter().flatten().map(|&output| module[output].name());
    outputs.chain([module[node].name()]).any(|name| stands_for(pattern, name))
}

impl Requests<'_> {
    pub(super) fn of(&self, module: &Module, node: NodeId) -> Option<Verdict> {
        let by_name =
            self.nodes.iter().find(|(patterns, _)| patterns.iter().any(|pattern| names_node(pattern, module, node)));
        let by_operator = || self.operators.iter().find(|(kinds, _)| kinds.contains(module[node].kind()));
        by_name.map(|&(_, verdict)| verdict).or_else(|| Some(by_operator()?.1))
    }

    /// The names that no node has. Earlier passes may have removed it.
    pub(super) fn unmatched(&self, module: &Module) -> Vec<&String> {
        let (nodes, patterns) = (module.walk(module.main()), self.nodes.iter().flat_map(|(patterns, _)| *patterns));
        patterns.filter(|pattern| !nodes.iter().any(|&node| names_node(pattern, module, node))).collect()
    }
}
