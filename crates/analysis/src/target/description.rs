use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::{Map, Value};
use surgec_ir::ElemType;

use super::conditions::Conditions;
use super::faults::Fault;
use super::quantization::QuantizationRules;
use super::refusal::Port;
use super::types::TypeRules;
use crate::view::NodeRef;

/// The versions of the default domain that a target reads.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct OpsetRange {
    pub(super) min: Option<i64>,
    pub(super) max: Option<i64>,
    /// Whether a model outside the range is read all the same.
    pub(super) advisory: bool,
}

/// What a runtime or an accelerator supports.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub(super) name: String,
    pub(super) opset: OpsetRange,
    pub(super) types: TypeRules,
    pub(super) ranked_inputs: bool,
    pub(super) fuses_attention: bool,
    pub(super) integer_sizes: bool,
    pub(super) valid_nodes: bool,
    pub(super) ignores_domains: bool,
    pub(super) declared_sizes: bool,
    pub(super) constant_initializers: bool,
    pub(super) doubles_as_floats: bool,
    pub(super) build_program: Option<String>,
    pub(super) build_flags: Vec<String>,
    pub(super) quantization: QuantizationRules,
    /// Those as written, which a target that extends this one overrides key by key.
    pub(super) written_quantization: Map<String, Value>,
    /// `None` supports every operator that is not `unsupported`.
    pub(super) supported: Option<FxHashSet<String>>,
    pub(super) unsupported: FxHashSet<String>,
    pub(super) plugins: FxHashSet<String>,
    pub(super) discouraged: FxHashSet<String>,
    pub(super) conditions: FxHashMap<String, Conditions>,
    /// The conditions as written, which a target that extends this one overrides key by key.
    pub(super) written: BTreeMap<String, Map<String, Value>>,
    /// By their names, which a target that extends this one replaces or lifts.
    pub(super) faults: BTreeMap<String, Fault>,
    /// The names of each operator's faults.
    pub(super) faults_by_kind: FxHashMap<String, Vec<String>>,
}

impl Target {
    /// A target that supports everything.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Takes operators away. A kind is `Name`, or `domain::Name`.
    pub fn without(mut self, kinds: impl IntoIterator<Item = String>) -> Self {
        self.unsupported.extend(kinds);
        self
    }

    /// Takes away every operator but these.
    pub fn with_only(mut self, kinds: impl IntoIterator<Item = String>) -> Self {
        let kinds: FxHashSet<String> = kinds.into_iter().collect();
        self.plugins.retain(|kind| kinds.contains(kind));
        self.supported = Some(kinds.into_iter().filter(|kind| self.has_operator(kind)).collect());
        self
    }

    /// Takes a type away from every operator. An input or output of the model may still have it, next to a Cast.
    pub fn without_type(mut self, elem: surgec_ir::ElemType) -> Self {
        self.types.withdrawn.push(elem);
        self
    }

    /// The name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The program that builds an engine of a model. It takes the options of `trtexec`, which is the default.
    pub fn build_program(&self) -> &str {
        self.build_program.as_deref().unwrap_or("trtexec")
    }

    /// Whether the target names its own program for that, as those of TensorRT do.
    pub fn names_build_program(&self) -> bool {
        self.build_program.is_some()
    }

    /// What that program needs besides the files and the sizes, one word each.
    pub fn build_flags(&self) -> &[String] {
        &self.build_flags
    }

    /// Whether the target reads doubles, and computes them as floats without a word.
    pub fn computes_doubles_as_floats(&self) -> bool {
        self.doubles_as_floats
    }

    /// Whether the target takes each dim that an input declares as dynamic to have several sizes.
    #[doc(hidden)]
    pub fn needs_declared_sizes(&self) -> bool {
        self.declared_sizes
    }

    /// Whether an initializer is a constant to the target, also when it is listed as an input.
    pub fn has_constant_initializers(&self) -> bool {
        self.constant_initializers
    }

    /// Where the target wants quantization, and in what form.
    #[doc(hidden)]
    pub fn quantization(&self) -> &QuantizationRules {
        &self.quantization
    }

    /// The newest default-domain opset that the target is made for.
    pub fn max_opset(&self) -> Option<i64> {
        self.opset.max
    }

    /// Whether the target has an operator at all, built in or as a plugin. A node of it may still be refused.
    pub fn has_operator(&self, kind: &str) -> bool {
        !self.unsupported.contains(kind)
            && (self.plugins.contains(kind) || self.supported.as_ref().is_none_or(|kinds| kinds.contains(kind)))
    }

    /// Whether the target builds an operator worse than the nodes that it would replace.
    #[doc(hidden)]
    pub fn discourages(&self, kind: &str) -> bool {
        self.discouraged.contains(kind)
    }

    /// Whether an operator may have a float type at one of its inputs or outputs.
    pub fn takes(&self, kind: &str, port: Port, elem: ElemType) -> bool {
        let listed = self.conditions.get(kind).and_then(|conditions| conditions.types_at(port));
        listed.or(self.types.general.as_ref()).is_none_or(|types| types.has(elem))
    }

    pub(super) fn faults_of(&self, kind: &str) -> impl Iterator<Item = &Fault> {
        self.faults_by_kind.get(kind).into_iter().flatten().filter_map(|name| self.faults.get(name))
    }

    /// Whether a node would have one of the target's faults with `half` in place of FP32.
    #[doc(hidden)]
    pub fn fails_in(&self, node: NodeRef, half: ElemType) -> bool {
        self.faults_of(node.kind()).any(|fault| fault.would_strike_in(node, half))
    }

    /// The first later opset in which the target would refuse or misread a node for being of that opset.
    #[doc(hidden)]
    pub fn first_failing_opset(&self, node: NodeRef) -> Option<i64> {
        let is_standard = node.node().op().domain().is_empty();
        let newest = self.conditions.get(node.kind()).and_then(|conditions| conditions.opset.max);
        let too_new = newest.map(|newest| newest as i64 + 1).filter(|&opset| is_standard && opset > node.opset());
        self.faults_of(node.kind()).filter_map(|fault| fault.later_opset(node)).chain(too_new).min()
    }

    /// Whether any operator needs an input whose value is known before the model runs.
    pub fn needs_known_inputs(&self) -> bool {
        self.conditions.values().any(|conditions| !conditions.known_inputs.is_empty())
    }

    /// Whether the rank of each input of a model, or of a part, must be known.
    pub fn needs_ranked_inputs(&self) -> bool {
        self.ranked_inputs
    }

    /// Whether MatMul, Softmax and MatMul become one kernel, provided that nothing follows the Softmax but the product.
    pub fn fuses_attention(&self) -> bool {
        self.fuses_attention
    }

    /// The kind under which the target lists a node. An operator that is found by name alone has that of its row.
    pub(super) fn kind_of<'a>(&self, node: crate::NodeRef<'a>) -> &'a str {
        let own = node.kind();
        let is_listed = || {
            let lists = [Some(&self.unsupported), Some(&self.plugins), self.supported.as_ref()];
            lists.into_iter().flatten().any(|kinds| kinds.contains(own))
        };
        node.operator().map(|row| row.kind()).filter(|&kind| kind != own && !is_listed()).unwrap_or(own)
    }

    /// Whether an input that decides a size must be an integer tensor.
    pub fn needs_integer_sizes(&self) -> bool {
        self.integer_sizes
    }
}
