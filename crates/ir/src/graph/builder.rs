use smallvec::SmallVec;

use super::OpName;
use crate::{AttrValue, Attributes, Text, ValueId};

/// A node to be added with [`Module::add_node`](super::Module::add_node). It has one unnamed output unless told otherwise.
#[derive(Clone, Debug)]
pub struct NewNode {
    pub(super) op: OpName,
    pub(super) name: Text,
    pub(super) inputs: SmallVec<[Option<ValueId>; 4]>,
    pub(super) attributes: Attributes,
    pub(super) outputs: SmallVec<[Option<Text>; 1]>,
}

impl NewNode {
    /// Applies `op` to `inputs`, which are values or optional values.
    pub fn new<V: Into<Option<ValueId>>>(op: impl Into<OpName>, inputs: impl IntoIterator<Item = V>) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        let outputs = SmallVec::from_buf([Some(Text::default())]);
        Self { op: op.into(), name: Text::default(), inputs, attributes: Attributes::default(), outputs }
    }

    /// Names the node.
    pub fn named(self, name: impl Into<Text>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets one attribute. Bodies are added afterwards, with [`Module::add_body`](super::Module::add_body).
    pub fn attr(mut self, name: &str, value: impl Into<AttrValue>) -> Self {
        self.attributes.set(name, value);
        self
    }

    /// Replaces all attributes.
    pub fn attributes(self, attributes: Attributes) -> Self {
        Self { attributes, ..self }
    }

    /// Gives the node this many unnamed outputs.
    pub fn outputs(self, count: usize) -> Self {
        self.named_outputs(std::iter::repeat_n(Some(Text::default()), count))
    }

    /// Gives the node these outputs; `None` leaves an optional one out.
    pub fn named_outputs(self, names: impl IntoIterator<Item = Option<Text>>) -> Self {
        Self { outputs: names.into_iter().collect(), ..self }
    }
}
