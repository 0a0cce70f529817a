//! Language models read one matrix as their table of embeddings and, transposed, as their last layer. Exporters store it
//! twice.

use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use surgec_analysis::NodeRef;
use surgec_ir::{Module, NewNode, NodeId, Position, Use, ValueId};

use crate::framework::{Context, Effect, Pass, Patch, Rule};

const TRANSPOSE: (&str, &str) = ("tied-transpose", "a weight that is another transposed becomes a Transpose of that");
const LOOKUP: (&str, &str) =
    ("tied-lookup", "a very large table gives way to its transpose, whose columns are looked up");
/// A matrix is compared with this many others that have its fingerprint, so that time stays linear.
const MOST_LOOKALIKES: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct TieWeights {
    /// A smaller matrix is not worth a node.
    min_bytes: u64,
    /// The largest Transpose that the runtime computes when it loads the model.
    max_transposed_bytes: u64,
}

impl Default for TieWeights {
    fn default() -> Self {
        Self { min_bytes: 1 << 20, max_transposed_bytes: 1 << 30 }
    }
}

/// A matrix that only products read, and the one that it is the transpose of.
struct Tie {
    copy: ValueId,
    original: ValueId,
    bytes: u64,
}

impl Pass for TieWeights {
    const NAME: &'static str = "tie-weights";
    const DESCRIPTION: &'static str = "Stores a matrix once where the model holds it both plain and transposed";

    fn effect(&self) -> Effect {
        Effect::Exact
    }

    fn rules(&self) -> Vec<Rule<'_>> {
        vec![Rule::direct(TRANSPOSE.0, TRANSPOSE.1), Rule::direct(LOOKUP.0, LOOKUP.1)]
    }

    fn run(&self, cx: &mut Context) -> anyhow::Result<()> {
        let mut columns = FxHashMap::default();
        for Tie { copy, original, bytes } in self.ties(cx.module()) {
            if bytes > self.max_transposed_bytes {
                if is_read_only_by(cx.module(), original, &["Gather"]) {
                    columns.entry(original).or_insert(copy);
                }
            } else if let Some(reader) = first_reader(cx.module(), copy)
                && cx.permit(TRANSPOSE.0, |module| module.describe_value(copy))
            {
                let module = cx.module_mut();
                let name = module[copy].name().clone();
                let transpose = NewNode::new("Transpose", [original]).attr("perm", [1, 0]).named_outputs([Some(name)]);
                let node = module.add_node(Position::Before(reader), transpose)?;
                module[node].output(0).map_or(Ok(()), |transposed| module.replace_uses(copy, transposed))?;
            }
        }
        if columns.is_empty() {
            return Ok(());
        }
        cx.rewrite(vec![Rule::new(LOOKUP.0, LOOKUP.1, |node| look_up_columns(node, &columns)).on(&["Gather"])])
    }
}

impl TieWeights {
    fn ties(&self, module: &Module) -> Vec<Tie> {
        let used = module.values().filter(|&value| !module[value].uses().is_empty());
        let mut matrices: Vec<_> = used.filter_map(|value| Some((value, module[value].constant()?))).collect();
        matrices.retain(|(_, tensor)| tensor.elem().is_float() && tensor.byte_len() >= self.min_bytes);
        let may_go = |value: ValueId| is_read_only_by(module, value, &["MatMul", "Gemm"]);
        // Those that must stay come first, so that the others find them.
        matrices.sort_by_cached_key(|&(value, _)| may_go(value));

        let mut kept: FxHashMap<u64, Vec<_>> = FxHashMap::default();
        let mut ties = Vec::new();
        for (value, tensor) in matrices {
            let Some(fingerprint) = tensor.diagonal_fingerprint() else { continue };
            let lookalikes = kept.entry(fingerprint).or_default();
            let mut compared = lookalikes.iter().take(if may_go(value) { MOST_LOOKALIKES } else { 0 });
            // An equal copy, as of a symmetric matrix, is merged without a node.
            match compared.find(|(_, other)| !tensor.same_as(other) && tensor.is_transpose_of(other)) {
                Some(&(original, _)) => ties.push(Tie { copy: value, original, bytes: tensor.byte_len() }),
                None => lookalikes.push((value, tensor.clone())),
            }
        }
        ties
    }
}

/// Whether only such nodes read the value, and none of them in a local function.
fn is_read_only_by(module: &Module, value: ValueId, kinds: &[&str]) -> bool {
    let is_such =
        |node: NodeId| kinds.contains(&module[node].kind()) && module.is_within(module[node].graph(), module.main());
    module[value].uses().iter().all(|&site| matches!(site, Use::Node(node, _) if is_such(node)))
}

/// The first node of the main graph that reads the value, itself or in a body.
fn first_reader(module: &Module, value: ValueId) -> Option<NodeId> {
    let readers = module[value].uses().iter().filter_map(|&site| module.user_in(module.main(), site));
    readers.reduce(|a, b| if module.precedes(a, b) { a } else { b })
}

fn look_up_columns(gather: NodeRef, transposes: &FxHashMap<ValueId, ValueId>) -> Option<Patch> {
    let [table, indices] = gather.operands()?;
    let transposed = *transposes.get(&table.id())?;
    gather.require(gather.call().axis(0).ok()? == 0, "it does not look up rows")?;
    let perm: Vec<usize> = (1..=indices.rank()?).chain([0]).collect();
    let mut patch = Patch::new(gather);
    let columns = patch.copy(gather).input(0, transposed).attr("axis", 1).one();
    let rows = patch.node("Transpose", [columns]).attr("perm", perm).one();
    patch.finish(rows)
}
