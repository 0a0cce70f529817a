//! Putting a function's nodes in place of a match.

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;
use surgec_analysis::{NodeRef, did_you_mean};
use surgec_ir::{AttrValue, Function, Module, OpName, Position, Text, ValueId};

use super::matching::Pattern;
use crate::framework::{Operand, Patch};

/// A pattern, and the function that stands in for it.
pub struct Replacement {
    pattern: Pattern,
    function: Function,
    /// Each input of the function, with the pattern's input of that name.
    inputs: Vec<(ValueId, ValueId)>,
}

fn references<'a>(module: &'a Module, function: &Function) -> impl Iterator<Item = &'a Text> {
    let attributes = module.nodes(function.graph).flat_map(|node| module[node].all_attrs());
    attributes.filter_map(|own| if let AttrValue::Reference { name, .. } = &own.value { Some(name) } else { None })
}

impl Replacement {
    /// Checks that `function`, which is in the pattern's module, can stand in for it.
    pub fn new(pattern: Pattern, function: Function) -> Result<Self> {
        let module = &*pattern.module;
        let (own, theirs) = (&module[function.graph], &module[pattern.function.graph]);
        let (count, wanted) = (own.outputs().len(), theirs.outputs().len());
        ensure!(count == wanted, "the replacement has {count} outputs, and the pattern has {wanted}");
        ensure!(module.graphs_in(function.graph).len() == 1, "a node of a replacement cannot have a body");
        let mut inputs = Vec::new();
        for input in own.inputs() {
            let (name, offered) = (module[input.value].name(), theirs.inputs().iter().map(|input| input.value));
            let Some(source) = offered.clone().find(|&source| module[source].name() == name) else {
                let hint = did_you_mean(&name.to_str(), offered.map(|source| module[source].name().to_str()));
                bail!("the pattern has no input `{name}`{hint}");
            };
            inputs.push((input.value, source));
        }
        let bound: Vec<_> = references(module, &pattern.function).map(Text::to_str).collect();
        if let Some(name) = references(module, &function).find(|name| !bound.contains(&name.to_str())) {
            bail!("the pattern has no `@{name}`{}", did_you_mean(&name.to_str(), &bound));
        }
        Ok(Self { pattern, function, inputs })
    }

    /// The pattern.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// The operators that it adds, each with the version of its domain that the function imports, or else 1.
    pub fn operators(&self) -> impl Iterator<Item = (&OpName, i64)> {
        let module = &*self.pattern.module;
        let ops = module.nodes(self.function.graph).map(|node| module[node].op());
        ops.map(|op| (op, self.function.opsets.get(op.domain()).unwrap_or(1)))
    }

    /// The patch for the match at `root`, if there is one.
    pub fn patch(&self, root: NodeRef) -> Option<Patch> {
        let (found, own, model) = (self.pattern.match_at(root)?, &*self.pattern.module, root.view().module());
        let (outputs, arguments) = (self.pattern.outputs(&found), self.pattern.arguments(&found));
        // An output from inside the match may be read before the root.
        let early = outputs.iter().filter(|&&output| model[output].producer() != Some(root.id()));
        let readers = early.flat_map(|&output| model[output].uses());
        let readers = readers.filter_map(|&site| model.user_in(root.node().graph(), site));
        let at = Position::Before(readers.fold(root.id(), |a, b| if model.precedes(a, b) { a } else { b }));
        let mut patch = Patch::new(root);
        patch.place_at(at);
        let mut operands: FxHashMap<ValueId, Operand> = FxHashMap::default();
        for (input, source) in self.inputs.iter().map(|&(input, source)| (input, found.values[&source])) {
            let is_ready = model.is_visible(source, at) && !outputs.contains(&source);
            root.require(is_ready, "an input of the match is computed after one of its outputs is read")?;
            operands.insert(input, source.into());
        }
        let operand = |operands: &mut FxHashMap<_, _>, patch: &mut Patch, value: ValueId| {
            *operands.entry(value).or_insert_with(|| patch.operand(own[value].constant().cloned()))
        };
        for node in own.nodes(self.function.graph).map(|node| &own[node]) {
            let inputs = node.inputs().iter().map(|input| Some(operand(&mut operands, &mut patch, (*input)?)));
            let inputs: Vec<Option<Operand>> = inputs.collect();
            let mut new = patch.node(node.op().clone(), inputs);
            for attribute in node.bound(&arguments).all_attrs() {
                new = new.attr(&attribute.name.to_str(), attribute.value.clone());
            }
            let results = new.some(node.outputs().iter().map(Option::is_some).collect());
            operands.extend(node.outputs().iter().zip(results).filter_map(|(own, new)| Some(((*own)?, new))));
        }
        for (&old, new) in outputs.iter().zip(own[self.function.graph].outputs()) {
            let new = operand(&mut operands, &mut patch, new.value());
            patch.replace(old, new);
        }
        Some(patch)
    }
}
