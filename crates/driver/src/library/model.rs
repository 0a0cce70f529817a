//! The model, its handles, and its way in and out of files.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail, ensure};
use surgec_analysis::Facts;
use surgec_ir::{ModelInfo, Module, NodeId, Origin, ValueId};
use surgec_passes::Registry;
use surgec_passes::surgery::redeclare;

use crate::passes::standard_registry;

/// The IR version of a new model. The writer raises it as far as the model needs.
const FIRST_IR_VERSION: i64 = 7;

/// A model to build, search, edit and run.
///
/// Nodes may be added and connected in any order. A call that fails leaves the graph as it was. Handles reach the main
/// graph; a [`Pass`](crate::Pass) or the `rewrite` pass reaches into bodies too.
pub struct Model {
    pub(super) module: Module,
    pub(super) registry: Rc<Registry>,
    identity: u64,
    /// The revision at which the declared types were last right.
    pub(super) settled: u64,
    /// Facts, with the revision that they describe.
    pub(super) facts: RefCell<Option<(u64, Facts)>>,
}

/// A node of one [`Model`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(u64, NodeId);

/// A tensor of one [`Model`]: an input, a constant or a node's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u64, ValueId);

impl Model {
    pub(super) fn of(module: Module, registry: Rc<Registry>) -> Self {
        static MODELS: AtomicU64 = AtomicU64::new(0);
        let identity = MODELS.fetch_add(1, Ordering::Relaxed);
        Self { settled: module.revision(), module, registry, identity, facts: RefCell::default() }
    }

    /// An empty model at this version of ONNX's operators.
    pub fn new(opset: i64) -> Self {
        let mut info = ModelInfo::default();
        (info.ir_version, info.producer_name) = (FIRST_IR_VERSION, "surgec".into());
        info.opsets.set("", opset);
        Self::of(Module::new(info), standard_registry().into())
    }

    /// Reads a file: ONNX text if its name ends in `.onnxtxt`, else protobuf. The weights stay on disk.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::of(surgec_frontend_onnx::load(path.as_ref())?, standard_registry().into()))
    }

    /// Reads ONNX's text syntax.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::of(surgec_frontend_onnx::parse(text)?, standard_registry().into()))
    }

    /// Uses these passes and operators, in place of the built-in ones.
    pub fn with_registry(self, registry: Registry) -> Self {
        Self { registry: registry.into(), facts: RefCell::default(), ..self }
    }

    /// Writes a file: ONNX text if its name ends in `.onnxtxt`, else protobuf. It may be the one that was loaded.
    ///
    /// After an edit, the types of the outputs are inferred, and a node that cannot run is an error.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(surgec_backend_onnx::save(&*self.finished()?, path.as_ref())?)
    }

    /// What [`Model::save`] writes, in ONNX's text syntax.
    pub fn to_text(&self) -> Result<String> {
        Ok(surgec_backend_onnx::to_text(&*self.finished()?)?)
    }

    /// The IR, for reading what the handles do not show.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The module with its declarations up to date.
    pub(super) fn finished(&self) -> Result<Cow<'_, Module>> {
        let main = self.module.main();
        ensure!(!self.module[main].outputs().is_empty(), "the model has no outputs: `add_output` makes one");
        if self.module.revision() == self.settled {
            return Ok(Cow::Borrowed(&self.module));
        }
        let mut module = self.module.clone();
        let facts = redeclare(&mut module, self.registry.operators());
        if let Some((node, cause)) = facts.faults().find(|&(node, _)| module[node].graph() == main) {
            bail!("{} cannot run: {cause}", module.describe_node(node));
        }
        Ok(Cow::Owned(module))
    }

    pub(super) fn node_handle(&self, id: NodeId) -> Node {
        Node(self.identity, id)
    }

    pub(super) fn value_handle(&self, id: ValueId) -> Value {
        Value(self.identity, id)
    }

    pub(super) fn node_id(&self, Node(identity, id): Node) -> Result<NodeId> {
        ensure!(identity == self.identity, "the node belongs to another model");
        ensure!(!self.module[id].is_removed(), "{} has been removed", self.module.describe_node(id));
        Ok(id)
    }

    pub(super) fn value_id(&self, Value(identity, id): Value) -> Result<ValueId> {
        ensure!(identity == self.identity, "the value belongs to another model");
        let is_removed = matches!(self.module[id].origin(), Origin::Removed);
        ensure!(!is_removed, "{} has been removed", self.module.describe_value(id));
        Ok(id)
    }
}

/// A clone shares the weights. It is another model, with handles of its own.
impl Clone for Model {
    fn clone(&self) -> Self {
        Self { settled: self.settled, ..Self::of(self.module.clone(), self.registry.clone()) }
    }
}

/// The graph as it is now, in ONNX's text syntax and without its large tensors.
impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&surgec_backend_onnx::to_summary_text(&self.module).unwrap_or_else(|cause| cause.to_string()))
    }
}
