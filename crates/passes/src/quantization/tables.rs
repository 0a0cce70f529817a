//! Tables of embeddings in int8, with a scale for each row.

use anyhow::{Context, Result};
use surgec_analysis::{NodeRef, ValueRef};
use surgec_ir::{ElemType, Module, NewNode, NodeId, Tensor, ValueId, limits};
use surgec_quantizer::{Noise, round_rows};

use super::edit::{add_before, add_quantized, replace_node};
use super::report::Treatment;
use super::storage::{MatrixReader, Spool, pieces};

/// A smaller table is not worth the nodes.
const LEAST_ELEMENTS: usize = 1 << 14;
/// Shorter rows hold no embeddings, but biases or constants of a formula.
const LEAST_WIDTH: usize = 32;

/// A constant whose rows are looked up.
pub(super) struct Table {
    value: ValueId,
    tensor: Tensor,
    pub(super) lookups: Vec<NodeId>,
}

/// A table's levels and scales.
pub(super) struct RoundedTable {
    codes: Tensor,
    scales: Tensor,
    noise: Noise,
}

/// Whether a node of the model itself, and not of a function, looks up rows of this value.
pub(super) fn looks_up_rows(node: NodeRef, table: ValueRef) -> bool {
    let module = node.view().module();
    node.kind() == "Gather"
        && node.input(0) == Some(table)
        && node.call().axis(0).is_ok_and(|axis| axis == 0)
        && module.is_within(node.node().graph(), module.main())
}

impl Table {
    /// The table that this node is the first to look up, in the order of its uses. All that read it in another way
    /// must be `tolerated`.
    pub(super) fn read_by(node: NodeRef, tolerated: impl Fn(NodeRef) -> bool) -> Option<Self> {
        let table = node.input(0).filter(|&table| looks_up_rows(node, table))?;
        let is_lookup = |user: &NodeRef| looks_up_rows(*user, table) && user.is_rewritable();
        if table.users().find(is_lookup) != Some(node) {
            return None;
        }
        let tensor = table.stored().filter(|tensor| matches!(tensor.elem(), ElemType::F32 | ElemType::F16))?;
        let is_large = matches!(tensor.shape(), &[_, width] if width >= LEAST_WIDTH) && tensor.len() >= LEAST_ELEMENTS;
        let is_free = !table.is_output() && table.users().all(|user| is_lookup(&user) || tolerated(user));
        let is_readable = tensor.file_range().is_some() || limits::is_at_hand(tensor.len());
        (is_large && is_readable && is_free).then(|| Self {
            value: table.id(),
            tensor: tensor.clone(),
            lookups: table.users().filter(is_lookup).map(NodeRef::id).collect(),
        })
    }

    /// It gives nothing if an element is not finite or close to overflow.
    pub(super) fn round(&self, spool: &mut Spool) -> Result<Option<RoundedTable>> {
        let reader = MatrixReader::new(&self.tensor)?;
        if reader.peak()?.is_none() {
            return Ok(None);
        }
        let elem = self.tensor.elem();
        let mut scales = Vec::with_capacity(reader.rows);
        let mut noise = Noise::default();
        for rows in pieces(reader.rows, reader.columns, 1) {
            let values = reader.read(rows, 0..reader.columns)?;
            let (codes, own_scales, own_noise) = round_rows(&values, reader.columns, elem == ElemType::F16);
            spool.write(&codes)?;
            scales.extend(own_scales);
            noise += own_noise;
        }
        let codes = spool.finish(ElemType::I8, self.tensor.shape())?;
        spool.write_floats(elem, scales)?;
        Ok(Some(RoundedTable { codes, scales: spool.finish(elem, &[reader.rows, 1])?, noise }))
    }

    /// Only the rows that are looked up become floats.
    pub(super) fn write(&self, rounded: &RoundedTable, module: &mut Module) -> Result<Treatment> {
        let codes = add_quantized(module, self.value, rounded.codes.clone());
        let scales = module.add_constant("", rounded.scales.clone());
        for &lookup in &self.lookups {
            let indices = module[lookup].input(1).context("a Gather has no indices")?;
            let name = module[lookup].name().clone();
            let levels = add_before(module, lookup, NewNode::new("Gather", [codes, indices]).named(name))?;
            let floats = add_before(module, lookup, NewNode::new("Cast", [levels]).attr("to", self.tensor.elem()))?;
            let row_scales = add_before(module, lookup, NewNode::new("Gather", [scales, indices]))?;
            let rows = add_before(module, lookup, NewNode::new("Mul", [floats, row_scales]))?;
            replace_node(module, lookup, rows)?;
        }
        Ok(Treatment { error: rounded.noise.relative(), ..Treatment::default() })
    }
}
