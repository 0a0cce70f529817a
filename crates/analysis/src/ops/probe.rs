//! A single node for the tests of rows.

use surgec_ir::{Array, AttrValue, Attributes, Dim, Symbol};

use crate::fact::Fact;
use crate::operator::{Budget, Call, OpError, OpResult, Operator};
use crate::standard_operators;

/// A node outside any graph.
pub(super) struct Probe {
    row: &'static Operator,
    opset: i64,
    attributes: Attributes,
}

pub(super) fn node(kind: &str, opset: i64) -> Probe {
    Probe { row: standard_operators().get(kind).unwrap(), opset, attributes: Attributes::default() }
}

impl Probe {
    pub(super) fn with(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.attributes.set(name, value);
        self
    }

    pub(super) fn infer<T>(&self, inputs: &[Fact], read: impl FnOnce(&Call) -> T) -> OpResult<T> {
        let call = Call {
            kind: self.row.kind(),
            attributes: &self.attributes,
            opset: self.opset,
            inputs: inputs.iter().cloned().map(Some).collect(),
            outputs: vec![Some(Fact::default()); self.outputs()].into(),
        };
        let solver = &mut ();
        let (call, outcome) = self.row.infer(call, solver);
        outcome.map(|()| read(&call))
    }

    pub(super) fn shape(&self, inputs: &[Fact]) -> Vec<Dim> {
        self.infer(inputs, |call| call.output(0).unwrap().shape().unwrap().to_vec()).unwrap()
    }

    pub(super) fn macs(&self, inputs: &[Fact]) -> Dim {
        self.infer(inputs, |call| self.row.cost_of(call).unwrap().macs).unwrap()
    }

    pub(super) fn pads(&self, inputs: &[Fact]) -> Option<Vec<i64>> {
        self.infer(inputs, |call| call.window().unwrap().pads()).unwrap()
    }

    pub(super) fn refusal(&self, inputs: &[Fact]) -> String {
        match self.infer(inputs, |_| ()) {
            Err(OpError::Invalid(cause)) => cause,
            other => panic!("{} is not refused: {other:?}", self.row.kind()),
        }
    }

    /// Output 0.
    pub(super) fn apply(&self, inputs: &[Array], budget: Budget) -> OpResult<Array> {
        let inputs = inputs.iter().cloned().map(Some);
        Ok(self.row.apply(&self.attributes, self.opset, inputs, self.outputs(), budget)?.remove(0))
    }

    pub(super) fn run(&self, inputs: &[Array]) -> OpResult<Vec<f64>> {
        Ok(self.apply(inputs, Budget::new(1 << 22, 1 << 28))?.values()?.into_owned())
    }

    fn outputs(&self) -> usize {
        (*self.row.outputs.start()).max(1)
    }
}

pub(super) fn named(name: &str) -> Dim {
    Symbol::named(name).into()
}
