//! The layers that the user keeps or forces, and the error budget.

use anyhow::{Result, ensure};
use surgec_analysis::{NodeRef, OperatorNames};
use surgec_ir::{Module, NodeId};

use super::report::Reason;
use crate::framework::{Context, PipelineError};
use crate::precision::names_node;

/// The options that both passes have.
pub(super) struct Requests<'a> {
    pub(super) keep_operators: Vec<String>,
    pub(super) keep_nodes: &'a [String],
    pub(super) force_operators: Vec<String>,
    pub(super) force_nodes: &'a [String],
    pub(super) max_error: Option<f64>,
}

/// Whether a layer is quantized.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    /// It is, unless the error budget needs it in float.
    Open,
    Force,
    Keep(Reason),
}

impl Verdict {
    pub(super) fn reason(self) -> Option<Reason> {
        if let Self::Keep(reason) = self { Some(reason) } else { None }
    }
}

impl Requests<'_> {
    /// Checks the options, and tells of names that no node has.
    pub(super) fn checked(mut self, cx: &mut Context, pass: &str) -> Result<Self> {
        let is_valid = self.max_error.is_none_or(|most| most >= 0.0);
        ensure!(is_valid, PipelineError("`max_error` must not be negative".into()));
        let names = OperatorNames::new(cx.operators()).and_those_of(cx.module());
        self.keep_operators = names.resolve(&self.keep_operators)?;
        self.force_operators = names.resolve(&self.force_operators)?;
        let nodes = cx.module().walk(cx.module().main());
        for name in self.keep_nodes.iter().chain(self.force_nodes) {
            if !nodes.iter().any(|&node| names_node(name, cx.module(), node)) {
                cx.outcome().remark(format!("No node is named `{}` when {pass} runs.", name.escape_debug()));
            }
        }
        Ok(self)
    }

    /// A node counts before an operator, and keeping before forcing.
    pub(super) fn verdict(&self, node: NodeRef) -> Verdict {
        let (module, kept) = (node.view().module(), Verdict::Keep(Reason::Requested));
        let has_kind = |kinds: &[String]| kinds.iter().any(|kind| kind == node.kind());
        if !node.is_rewritable() || is_named(self.keep_nodes, module, node.id()) {
            kept
        } else if is_named(self.force_nodes, module, node.id()) {
            Verdict::Force
        } else if has_kind(&self.keep_operators) {
            kept
        } else if has_kind(&self.force_operators) {
            Verdict::Force
        } else {
            Verdict::Open
        }
    }
}

fn is_named(patterns: &[String], module: &Module, node: NodeId) -> bool {
    patterns.iter().any(|pattern| names_node(pattern, module, node))
}
