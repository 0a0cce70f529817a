use std::sync::Arc;

use surgec_ir::{ElemType, Module, NodeId, OpName};

use super::{Operator, Traits};

/// The operator table. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct Operators {
    /// By [`OpName::number`].
    rows: Arc<Vec<Option<Operator>>>,
    /// The rows of [`ANY_DOMAIN`].
    by_name: Arc<Vec<OpName>>,
}

/// TensorRT finds its own operators by name, so a row of this domain stands for its name in any domain.
const ANY_DOMAIN: &str = "trt";

impl Operators {
    /// The oldest default-domain opset whose meaning is known.
    pub const OLDEST_OPSET: i64 = 7;
    /// The newest default-domain opset whose meaning is known.
    pub const NEWEST_OPSET: i64 = 29;

    /// Adds a row, or replaces the one of its kind.
    #[doc(hidden)]
    pub fn register(&mut self, operator: Operator) {
        let op = OpName::from(operator.kind);
        let (rows, number) = (Arc::make_mut(&mut self.rows), op.number());
        if op.domain() == ANY_DOMAIN {
            Arc::make_mut(&mut self.by_name).push(op);
        }
        rows.resize(rows.len().max(number + 1), None);
        rows[number] = Some(operator);
    }

    /// The row of this kind.
    pub fn get(&self, kind: &str) -> Option<&Operator> {
        self.numbered(OpName::from(kind).number())
    }

    fn numbered(&self, number: usize) -> Option<&Operator> {
        self.rows.get(number)?.as_ref()
    }

    /// Every row, by kind.
    #[doc(hidden)]
    pub fn all(&self) -> Vec<&Operator> {
        let mut rows: Vec<_> = self.rows.iter().flatten().collect();
        rows.sort_by_key(|row| row.kind);
        rows
    }

    /// Whether a node's result can jump when a float input moves by one rounding error. That holds for the operators
    /// with [`Traits::DISCONTINUOUS`], and for two others in some forms.
    pub(crate) fn is_discontinuous(&self, module: &Module, node: NodeId) -> bool {
        let Some((row, _)) = self.of(module, node) else { return false };
        match row.kind {
            "Cast" => module[node].int("to").and_then(ElemType::from_code).is_none_or(has_steps),
            "MaxPool" => module[node].output(1).is_some(),
            _ => row.is(Traits::DISCONTINUOUS),
        }
    }

    /// The row for a node, with the version of its domain. A call of a local function has none.
    #[doc(hidden)]
    pub fn of(&self, module: &Module, node: NodeId) -> Option<(&Operator, i64)> {
        let node = &module[node];
        let by_name = || self.numbered(self.by_name.iter().find(|op| op.name() == node.op().name())?.number());
        let (row, domain) = (self.numbered(node.op().number()).or_else(by_name)?, node.op().domain());
        let opset = module.opsets_in(node.graph()).get(domain).unwrap_or(0);
        let known = !domain.is_empty() || (Self::OLDEST_OPSET..=Self::NEWEST_OPSET).contains(&opset);
        (known && opset >= row.since && module.function(node.op()).is_none()).then_some((row, opset))
    }
}

/// Whether a cast to this type jumps by more than a rounding: to integers, booleans, or floats of up to 8 bits.
pub(crate) fn has_steps(elem: ElemType) -> bool {
    !elem.is_float() || elem.bits() <= 8
}
