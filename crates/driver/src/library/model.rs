//! The model, its handles, and its way in and out of files.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail, ensure};
use surgec_frontend_onnx::Bytes;
use surgec_ir::{GraphId, ModelInfo, Module, NodeId, Origin, Owner, TypeKind, ValueId};
use surgec_passes::Registry;
use surgec_passes::surgery::redeclare;

use super::facts::FactCache;
use crate::passes::standard_registry;

/// The IR version of a new model. The writer raises it as far as the model needs.
const FIRST_IR_VERSION: i64 = 7;

/// A model to build, search, edit and run.
///
/// Nodes may be added and connected in any order. A call that fails leaves the graph as it was. Its methods list and
/// build in the main graph, and [`Model::edit`] turns them to a body. A model can be sent to and shared by threads.
pub struct Model {
    pub(super) module: Module,
    pub(super) registry: Arc<Registry>,
    identity: u64,
    /// The graph in which nodes are listed and added.
    pub(super) scope: GraphId,
    /// The revision at which the declared types were last right.
    pub(super) settled: u64,
    pub(super) facts: FactCache,
}

/// A node of one [`Model`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node(u64, NodeId);

/// A tensor of one [`Model`]: an input, a constant or a node's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(u64, ValueId);

/// The main graph of one [`Model`], or a body in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Graph(u64, GraphId);

impl Node {
    /// The node in [`Model::module`].
    pub fn id(self) -> NodeId {
        self.1
    }
}

impl Value {
    /// The value in [`Model::module`].
    pub fn id(self) -> ValueId {
        self.1
    }
}

impl Graph {
    /// The graph in [`Model::module`].
    pub fn id(self) -> GraphId {
        self.1
    }
}

impl Model {
    pub(crate) fn of(module: Module, registry: Arc<Registry>) -> Self {
        static MODELS: AtomicU64 = AtomicU64::new(0);
        let identity = MODELS.fetch_add(1, Ordering::Relaxed);
        Self {
            settled: module.revision(),
            scope: module.main(),
            module,
            registry,
            identity,
            facts: FactCache::default(),
        }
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

    /// Reads an encoded `ModelProto`, which cannot have external data. The weights are copied.
    pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + 'static) -> Result<Self> {
        Ok(Self::of(surgec_frontend_onnx::decode(Bytes::from_owner(bytes))?, standard_registry().into()))
    }

    /// Reads ONNX's text syntax.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self::of(surgec_frontend_onnx::parse(text)?, standard_registry().into()))
    }

    /// Uses these passes and operators, in place of the built-in ones.
    pub fn with_registry(mut self, registry: Registry) -> Self {
        self.set_registry(registry.into());
        self
    }

    /// Like [`Model::with_registry`], for a registry that models share.
    pub fn set_registry(&mut self, registry: Arc<Registry>) {
        self.registry = registry;
        self.facts.take();
    }

    /// The passes and operators that the model knows.
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// Writes a file: ONNX text if its name ends in `.onnxtxt`, else protobuf. It may be the one that was loaded.
    ///
    /// After an edit, the types of the outputs are inferred, and a node that cannot run is an error.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Ok(surgec_backend_onnx::save(&*self.finished()?, path.as_ref())?)
    }

    /// What [`Model::save`] writes, as an encoded `ModelProto` with all its weights. It is an error above 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(surgec_backend_onnx::to_bytes(&*self.finished()?)?)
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
        for output in module[main].outputs() {
            if output.declared.as_deref().is_none_or(|own| matches!(own.kind, TypeKind::Tensor { shape: None, .. })) {
                let name = &output.name;
                tracing::warn!("the type or rank of the output `{name}` is not known: `declare` gives it one");
            }
        }
        Ok(Cow::Owned(module))
    }

    pub(super) fn into_finished(self) -> Result<Module> {
        let updated = match self.finished()? {
            Cow::Owned(module) => Some(module),
            Cow::Borrowed(_) => None,
        };
        Ok(updated.unwrap_or(self.module))
    }

    /// The handle of a node of [`Model::module`].
    pub fn node_at(&self, id: NodeId) -> Node {
        self.node_handle(id)
    }

    /// The handle of a value of [`Model::module`].
    pub fn value_at(&self, id: ValueId) -> Value {
        self.value_handle(id)
    }

    /// The handle of a graph of [`Model::module`].
    pub fn graph_at(&self, id: GraphId) -> Graph {
        Graph(self.identity, id)
    }

    pub(super) fn graph_id(&self, Graph(identity, id): Graph) -> Result<GraphId> {
        let module = &self.module;
        ensure!(identity == self.identity, "the graph belongs to another model");
        if let Owner::Node(owner) = module[id].owner() {
            let is_there = !module[owner].is_removed() && module[owner].bodies().any(|body| body == id);
            ensure!(is_there, "the body `{}` has been removed", module[id].name());
        }
        ensure!(module.is_within(id, module.main()), "a function cannot be edited; `inline-functions` spells it out");
        Ok(id)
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
