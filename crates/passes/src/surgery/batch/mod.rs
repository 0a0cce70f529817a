//! Making a fixed batch dynamic. Which numbers in a graph mean the batch is a judgement, so the caller checks the
//! result by running it.

mod crossing;
mod indices;
mod pass;
mod placement;
mod repair;
mod rows;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use surgec_analysis::{Facts, Operators, ValueRef, View, is_anonymous_dim};
use surgec_ir::{DeclaredDim, Extent, Module, Text, Type, TypeKind, ValueId};

use super::names::find_inputs;
pub(super) use pass::DynamicBatch;
use repair::{Repairer, Suspect};

/// Where a model's inputs have their batch.
pub struct Batch {
    /// Each input with its axis.
    pub axes: Vec<(ValueId, usize)>,
    /// The size that is hard-coded.
    pub size: i64,
}

impl Batch {
    /// The batch on these axes of these inputs. Without any, it is axis 0 of the first input that has a fixed one, and
    /// of those that agree with it.
    pub fn find(module: &Module, named: &[(&str, usize)]) -> Result<Self> {
        let size = |&(input, axis): &(ValueId, usize)| match module[input].declared()?.shape()?.get(axis)?.extent {
            Extent::Fixed(size @ 1..) => Some(size),
            _ => None,
        };
        let inputs = find_inputs(module, &named.iter().map(|pair| pair.0).collect::<Vec<_>>())?;
        let mut axes: Vec<_> = inputs.into_iter().zip(named.iter().map(|pair| pair.1)).collect();
        if named.is_empty() {
            let fed = module[module.main()].inputs().iter().filter(|input| input.default.is_none());
            axes.extend(fed.map(|input| (input.value, 0)));
            let first = axes.iter().find_map(size);
            axes.retain(|place| first.is_some() && size(place) == first);
        }
        let first = size(axes.first().context("no input has a fixed size on axis 0")?);
        match (first, axes.iter().find(|place| size(place).is_none() || size(place) != first)) {
            (Some(size), None) => Ok(Self { axes, size }),
            (_, odd) => {
                let (input, axis) = *odd.unwrap_or(&axes[0]);
                bail!("axis {axis} of {} must have a fixed size, the same in each input", module.describe_value(input))
            }
        }
    }

    /// Fails if a body cannot take a batch of `size`, which no run shows unless it enters that body. `fixed` are the
    /// facts from before the batch was made dynamic.
    pub fn check_bodies(&self, module: &Module, operators: &Operators, fixed: &Facts, size: i64) -> Result<()> {
        let mut module = module.clone();
        self.declare(&mut module, &Extent::Fixed(size));
        let facts = Facts::infer(&module, operators);
        let view = View::new(&module, &facts, operators);
        let mut graphs = vec![module.main()];
        while let Some(graph) = graphs.pop() {
            for node in module.nodes(graph).map(|node| view.node(node)) {
                let shown = || module.describe_node(node.id());
                if let Some(cause) = facts.fault(node.id()).filter(|_| fixed.fault(node.id()).is_none()) {
                    bail!("{} cannot run: {cause}", shown());
                }
                let Some(branches) = node.body("then_branch").zip(node.body("else_branch")) else {
                    graphs.extend(node.bodies());
                    continue;
                };
                if let Some(condition) = node.input(0).and_then(ValueRef::uniform) {
                    graphs.push(if condition == 0.0 { branches.1 } else { branches.0 });
                    continue;
                }
                for (a, b) in module[branches.0].outputs().iter().zip(module[branches.1].outputs()) {
                    let differ = |facts: &Facts| facts[a.value()].contradicts(&facts[b.value()]);
                    ensure!(differ(fixed) || !differ(&facts), "only one branch of {} follows the batch", shown());
                }
                graphs.extend(node.bodies());
            }
        }
        Ok(())
    }

    fn declare(&self, module: &mut Module, extent: &Extent) {
        for &(input, axis) in &self.axes {
            let declared = module[input].declared().map(|old| edited(old, |dims| dims[axis].extent = extent.clone()));
            module.declare(input, declared);
        }
    }
}

/// Names the batch axes, and repairs the nodes that hard-code their size. `fixed` are the facts from before. If a node
/// remains that may make the result wrong, it gives the words that say so.
pub fn make_batch_dynamic(
    module: &mut Module,
    operators: &Operators,
    fixed: &Facts,
    batch: &Batch,
    name: &str,
) -> Result<Option<String>> {
    let (main, name) = (module.main(), Text::from(name.trim()));
    ensure!(!is_anonymous_dim(&name), "`{name}` is no name for a dim");
    forget_declared_batches(module, batch.size);
    batch.declare(module, &Extent::Named(name));
    // Inference of the whole graph would learn from the first Reshape that the batch has its old size.
    let (nodes, mut bare) = (Vec::from_iter(module.nodes(main)), module.clone());
    bare.retain_outputs(main, |_| false);
    nodes.iter().rev().try_for_each(|&node| bare.remove_node(node))?;
    let mut repairer = Repairer::new(module, operators, fixed, Facts::infer(&bare, operators), batch)?;
    nodes.into_iter().try_for_each(|node| repairer.visit(node))?;
    Ok(repairer.finish()?.map(|suspect| match suspect {
        Suspect::Mixes(node) => {
            format!("{} works along the batch, so the model mixes its rows", module.describe_node(node))
        }
        Suspect::Unrepaired(node) => format!("{} hard-codes the batch, and has no repair", module.describe_node(node)),
    }))
}

fn edited(declared: &Type, edit: impl FnOnce(&mut [DeclaredDim])) -> Arc<Type> {
    let mut declared = declared.clone();
    if let TypeKind::Tensor { shape: Some(dims), .. } = &mut declared.kind {
        edit(dims);
    }
    Arc::new(declared)
}

/// Behind an unknown operator, inference would believe a declared batch.
fn forget_declared_batches(module: &mut Module, size: i64) {
    let forget = |old: &Arc<Type>| {
        edited(old, |dims| {
            let leading = dims.first_mut().filter(|dim| dim.extent == Extent::Fixed(size));
            leading.into_iter().for_each(|dim| dim.extent = Extent::Unknown);
        })
    };
    let main = module.main();
    for value in module.values().filter(|&value| module[value].producer().is_some()).collect::<Vec<_>>() {
        module.declare(value, module[value].declared().map(forget));
    }
    for index in 0..module[main].outputs().len() {
        if let Some(output) = module.output_mut(main, index) {
            output.declared = output.declared.as_ref().map(forget);
        }
    }
}
