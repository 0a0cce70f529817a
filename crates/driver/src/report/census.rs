//! How many nodes of each operator a model has, before and after a run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use surgec_ir::{Module, OpName};

/// The report's `operators`. Nodes in bodies and functions count.
#[derive(Default)]
pub(crate) struct Census(BTreeMap<OpName, [usize; 2]>);

#[derive(Serialize)]
pub(crate) struct Count<'a> {
    #[serde(rename = "operator")]
    pub(crate) op: &'a str,
    pub(crate) before: usize,
    pub(crate) after: usize,
}

impl Census {
    pub(crate) fn before(module: &Module) -> Self {
        Self::default().count(module, 0)
    }

    pub(crate) fn after(self, module: &Module) -> Self {
        self.count(module, 1)
    }

    fn count(mut self, module: &Module, column: usize) -> Self {
        let roots = std::iter::once(module.main()).chain(module.functions().iter().map(|function| function.graph));
        for node in roots.flat_map(|graph| module.walk(graph)) {
            self.0.entry(module[node].op().clone()).or_default()[column] += 1;
        }
        self
    }

    /// The most frequent first.
    pub(crate) fn counts(&self) -> Vec<Count<'_>> {
        let mut counts: Vec<_> =
            self.0.iter().map(|(op, &[before, after])| Count { op: op.kind(), before, after }).collect();
        counts.sort_by_key(|count| Reverse(count.before.max(count.after)));
        counts
    }
}

impl Serialize for Census {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.counts().serialize(serializer)
    }
}
