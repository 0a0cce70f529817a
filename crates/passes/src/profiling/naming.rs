//! How reports spell the names and amounts of a model.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use surgec_analysis::{Amount, Facts, Figure, SymbolNames};
use surgec_ir::{Module, NodeId, Text, ValueId};

use crate::framework::{Context, node_label, value_label};

/// A name from the model. It is a string in JSON, and is displayed with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label(Text);

impl Label {
    pub(super) fn of_node(module: &Module, node: NodeId) -> Self {
        Self(node_label(module, node))
    }

    pub(super) fn of_value(module: &Module, value: ValueId) -> Self {
        Self(value_label(module, value))
    }

    /// The memory that a node's body or function needs.
    pub(super) fn of_workspace(module: &Module, node: NodeId) -> Self {
        format!("body of {}", Self::of_node(module, node).0.to_str()).into()
    }

    /// The name as the model has it.
    pub fn text(&self) -> &Text {
        &self.0
    }
}

impl<T: Into<Text>> From<T> for Label {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_str())
    }
}

/// Turns amounts into figures. Equal formulas, of which a model has many, share one string.
pub(super) struct Speller {
    pub(super) names: SymbolNames,
    formulas: FxHashMap<Amount, Figure>,
}

impl Speller {
    pub(super) fn new(module: &Module, facts: &Facts) -> Self {
        Self { names: SymbolNames::new(module, facts), formulas: FxHashMap::default() }
    }

    pub(super) fn figure(&mut self, amount: &Amount) -> Figure {
        let spell = || amount.figure(&|symbol| self.names.name(symbol));
        if amount.symbols().next().is_none() {
            return spell();
        }
        self.formulas.entry(amount.clone()).or_insert_with(spell).clone()
    }

    /// Tells the report where the generated symbols in its formulas come from.
    pub(super) fn report_symbols(self, cx: &mut Context) {
        cx.outcome().report("symbols", self.names);
    }
}
