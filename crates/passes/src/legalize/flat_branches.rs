//! An output of an If that leaves it as a vector, and gets its shape back outside.
//!
//! A shape cannot be computed from the elements of an If's output. So each size that the branches do not fix alike leaves
//! as the length of a further output.

use anyhow::Context;
use surgec_analysis::NodeRef;
use surgec_ir::{GraphId, Module, NewNode, NodeId, Position, Tensor, Use, ValueId};

pub(super) struct FlatOutput {
    pub(super) node: NodeId,
    index: usize,
    /// For each axis, the size that it has in both branches.
    sizes: Vec<Option<i64>>,
}

impl FlatOutput {
    pub(super) fn all(node: NodeRef) -> Option<Vec<Self>> {
        node.require(node.opset() >= 15, "the shape of one axis needs opset 15")?;
        let flat = |index: usize| {
            let shape = node.output(index)?.shape()?;
            Some(Self { node: node.id(), index, sizes: shape.iter().map(|dim| dim.as_int()).collect() })
        };
        Some(node.outputs_varying_beside_dynamic_axes().into_iter().filter_map(flat).collect())
    }

    pub(super) fn apply(self, module: &mut Module) -> anyhow::Result<()> {
        let branches: Vec<GraphId> = module[self.node].bodies().collect();
        for branch in branches {
            self.flatten_in(module, branch)?;
        }
        let flat = module[self.node].output(self.index).context("the output is left out")?;
        let readers = module[flat].uses().to_vec();
        let mut at = Position::After(self.node);
        let mut entries = Vec::new();
        for size in &self.sizes {
            entries.push(match *size {
                Some(size) => module.add_constant("", Tensor::vector(&[size])),
                None => {
                    let ruler = module.add_node_output(self.node)?;
                    add(module, &mut at, NewNode::new("Shape", [ruler]))?
                }
            });
        }
        let shape = add(module, &mut at, NewNode::new("Concat", entries).attr("axis", 0))?;
        let restored = add(module, &mut at, NewNode::new("Reshape", [flat, shape]).attr("allowzero", true))?;
        // The name and the declaration stay with the tensor that they describe.
        module.rename_value(restored, module[flat].name().clone());
        module.declare(restored, module[flat].declared().cloned());
        module.rename_value(flat, "");
        module.declare(flat, None);
        Ok(readers.into_iter().try_for_each(|site| module.set_use(site, restored))?)
    }

    fn flatten_in(&self, module: &mut Module, branch: GraphId) -> anyhow::Result<()> {
        let result = module[branch].outputs()[self.index].value();
        let mut at = Position::End(branch);
        for axis in (0..self.sizes.len()).filter(|&axis| self.sizes[axis].is_none()) {
            let size = add(module, &mut at, NewNode::new("Shape", [result]).attr("start", axis).attr("end", axis + 1))?;
            let ruler = add(module, &mut at, NewNode::new("ConstantOfShape", [size]))?;
            module.add_output(branch, "", ruler)?;
        }
        let any_length = module.add_constant("", Tensor::vector(&[-1i64]));
        let flat = add(module, &mut at, NewNode::new("Reshape", [result, any_length]))?;
        module.set_use(Use::Output(branch, self.index as u32), flat)?;
        if let Some(output) = module.output_mut(branch, self.index) {
            (output.name, output.declared) = Default::default();
        }
        Ok(())
    }
}

/// Adds a node with one output, and moves `at` behind it.
fn add(module: &mut Module, at: &mut Position, new: NewNode) -> anyhow::Result<ValueId> {
    let node = module.add_node(*at, new)?;
    *at = Position::After(node);
    module[node].output(0).context("the node has no output")
}
