//! The nodes of one rewrite, drawn before and after.

use serde::Serialize;
use surgec_analysis::{SymbolNames, View};
use surgec_ir::{NodeId, ValueId};

use crate::framework::drawing::{Drawing, Pen};

/// Each side of an example has this many nodes at most.
pub(in crate::framework) const DRAWN_NODES: usize = 24;

#[derive(Clone, Debug, Serialize)]
pub(in crate::framework) struct Change {
    pub(in crate::framework) before: Side,
    pub(in crate::framework) after: Side,
}

#[derive(Clone, Debug, Serialize)]
pub(in crate::framework) struct Side {
    #[serde(flatten)]
    pub(super) drawing: Drawing,
    /// Whether the rewrite touched more nodes than are drawn.
    pub(super) is_cut: bool,
}

impl Side {
    pub(in crate::framework) fn of(view: View, nodes: &[NodeId], results: impl IntoIterator<Item = ValueId>) -> Self {
        let symbols = SymbolNames::default();
        let mut pen = Pen::new(view, &symbols);
        nodes.iter().take(DRAWN_NODES).for_each(|&node| pen.node(node));
        results.into_iter().take(DRAWN_NODES).for_each(|value| pen.result(value));
        Self { drawing: pen.finish(), is_cut: nodes.len() > DRAWN_NODES }
    }
}
