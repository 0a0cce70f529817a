//! What a model carries besides its computation.

use std::path::PathBuf;

use crate::{AttrValue, Attributes, GraphId, OpName, Text};

/// The doc string and metadata of an entity.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Notes {
    pub doc: Text,
    pub props: Vec<(Text, Text)>,
    /// Encoded protobuf fields of the entity that are not modelled, written back as they came.
    #[doc(hidden)]
    pub opaque: Vec<u8>,
}

impl Notes {
    /// Sets one of the `metadata_props`.
    pub fn set_prop(&mut self, key: &str, value: impl Into<Text>) {
        match self.props.iter_mut().find(|(own, _)| own == key) {
            Some(entry) => entry.1 = value.into(),
            None => self.props.push((key.into(), value.into())),
        }
    }
}

/// The version of each imported domain, in the file's order. The default domain is `""`, also spelled `ai.onnx`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opsets(Vec<(Text, i64)>);

impl Opsets {
    fn position(&self, domain: &str) -> Option<usize> {
        let default = |domain: &[u8]| domain.is_empty() || domain == b"ai.onnx";
        let is_default = default(domain.as_bytes());
        self.0.iter().position(|(own, _)| if is_default { default(own.as_bytes()) } else { own == domain })
    }

    /// The version of a domain.
    pub fn get(&self, domain: &str) -> Option<i64> {
        self.position(domain).map(|index| self.0[index].1)
    }

    /// Imports a domain, or changes its version.
    pub fn set(&mut self, domain: &str, version: i64) {
        match self.position(domain) {
            Some(index) => self.0[index].1 = version,
            None => self.0.push((domain.into(), version)),
        }
    }

    /// Drops the import of a domain.
    #[doc(hidden)]
    pub fn remove(&mut self, domain: &str) {
        self.position(domain).map(|index| self.0.remove(index));
    }

    /// Each domain with its version.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, i64)> {
        self.0.iter().map(|(domain, version)| (domain, *version))
    }
}

/// The header of a model.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ModelInfo {
    pub ir_version: i64,
    pub opsets: Opsets,
    pub producer_name: Text,
    pub producer_version: Text,
    pub domain: Text,
    pub model_version: Option<i64>,
    pub notes: Notes,
    /// Encoded `TrainingInfoProto`s. They refer to the graph's tensors by name.
    #[doc(hidden)]
    pub training_info: Vec<Vec<u8>>,
    /// Whether the model kept weights in other files, and so is written that way.
    pub external_data: bool,
    /// The default domain's version when the model was read. Only a later one can call for a later IR version.
    #[doc(hidden)]
    pub source_opset: i64,
    /// Whether graphs, nodes or values had `metadata_props` when the model was read, whatever its IR version.
    #[doc(hidden)]
    pub source_has_metadata: bool,
    /// The file that the model was read from.
    #[doc(hidden)]
    pub source: Option<PathBuf>,
    /// The files of its external data. They are overwritten only together with `source`.
    #[doc(hidden)]
    pub data_files: Vec<PathBuf>,
}

impl ModelInfo {
    /// From this IR version on, an initializer need not be an input, and one that is an input is a default.
    #[doc(hidden)]
    pub const FREE_INITIALIZERS: i64 = 4;
}

/// A local function. Its body is a graph that captures nothing but constants.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    pub op: OpName,
    pub graph: GraphId,
    pub opsets: Opsets,
    /// Attributes without a default.
    pub parameters: Vec<Text>,
    pub defaults: Attributes,
}

impl Function {
    /// Whether a default is carried unread, as a graph is. It may refer to tensors and functions by name.
    #[doc(hidden)]
    pub fn has_opaque_default(&self) -> bool {
        self.defaults.all_attrs().iter().any(|default| matches!(default.value, AttrValue::Opaque(_)))
    }

    /// What the body's attribute references mean in a call with these attributes.
    #[doc(hidden)]
    pub fn arguments(&self, call: &Attributes) -> Attributes {
        let mut arguments = self.defaults.clone();
        call.all_attrs().iter().for_each(|given| arguments.set(&given.name, given.value.clone()));
        arguments
    }
}
