//! Putting another graph, the guest, into a model: before it, after it, beside it or in the place of a region.

mod dims;
mod opsets;
mod pairing;

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use surgec_analysis::Facts;
use surgec_ir::{Fragment, Module, Position, Text, ValueId};

use super::boundary::remove_inputs;
use super::names::{find_outputs, find_tensors};
use super::operation::operate;
use super::region::check_region;
use super::wiring::redirect;
use crate::framework::Context;
use dims::Link;
use pairing::{NamedGraph, pair};

/// Where the guest goes. A map gives inputs of the later graph, each with the tensor of the earlier one that it reads.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// Its outputs feed inputs of the model.
    Before { connect: &'a BTreeMap<String, String> },
    /// It reads tensors of the model. Outputs that it reads are none any more, unless `keep` lists them.
    After { connect: &'a BTreeMap<String, String>, keep: &'a [String] },
    /// It only shares the inputs that have the same name, and only if `shares_inputs`.
    Beside { shares_inputs: bool },
    /// Its first inputs read these tensors, and its first outputs take the place of those.
    Instead { inputs: &'a [String], outputs: &'a [String] },
}

/// A graph to put into a model.
#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub module: &'a Module,
    /// Names it in messages, and goes before those of its inputs and outputs whose name is taken.
    pub label: &'a str,
    /// Whether the model takes the guest's opset if that is newer, even where the guest could take the model's.
    pub raises_opset: bool,
}

/// What the guest's inputs and outputs are in the model. Those that are `None` join its interface.
struct Wiring {
    reads: Vec<Option<ValueId>>,
    replaces: Vec<Option<ValueId>>,
    /// Positions among the model's outputs.
    dropped_outputs: FxHashSet<usize>,
}

/// Puts a guest into the model, as one rewrite of the pass `name`.
pub fn compose(cx: &mut Context, name: &'static str, guest: Guest, place: Place) -> Result<()> {
    let label = Text::from(guest.label);
    let mut module =
        opsets::reconcile(cx, guest).with_context(|| format!("`{label}` does not fit the model's opsets"))?;
    let renamed_dims = dims::set_apart(&mut module, cx.module());
    let guest = Guest { module: &module, ..guest };
    operate(cx, name, |cx, _| {
        let wiring = Wiring::of(cx.module(), guest, place)?;
        let mut remarks = insert(cx, guest, &wiring, place)?;
        remarks.extend(dims::still_apart(cx.module(), renamed_dims).map(|(old, new)| {
            format!("The dim `{old}` of `{label}` is called `{new}`, since nothing shows that it is the model's.")
        }));
        remarks.into_iter().for_each(|remark| cx.outcome().remark(remark));
        Ok(())
    })
}

impl Wiring {
    fn of(model: &Module, guest: Guest, place: Place) -> Result<Self> {
        let graph = &guest.module[guest.module.main()];
        let mut wiring = Self {
            reads: vec![None; graph.inputs().len()],
            replaces: vec![None; graph.outputs().len()],
            dropped_outputs: FxHashSet::default(),
        };
        let label = format!("`{}`", Text::from(guest.label));
        let (own, other) =
            (NamedGraph { module: model, label: "the model" }, NamedGraph { module: guest.module, label: &label });
        match place {
            Place::Before { connect } => {
                for (input, output) in pair(other, own, connect)? {
                    let index = find_outputs(guest.module, &[&output]).context(label.clone())?[0];
                    let earlier = wiring.replaces[index].replace(model[model.main()].inputs()[input].value);
                    ensure!(
                        earlier.is_none(),
                        "the output `{}` of {label} can feed only one input",
                        Text::from(&*output)
                    );
                }
            }
            Place::After { connect, keep } => {
                let kept = find_outputs(model, keep)?;
                for (input, tensor) in pair(own, other, connect)? {
                    wiring.reads[input] = Some(find_tensors(model, &[&tensor])?[0]);
                    let output = find_outputs(model, &[&tensor]).unwrap_or_default();
                    wiring.dropped_outputs.extend(output.into_iter().filter(|index| !kept.contains(index)));
                }
            }
            Place::Beside { .. } => {}
            Place::Instead { inputs, outputs } => {
                let (inputs, outputs) = (find_tensors(model, inputs)?, find_tensors(model, outputs)?);
                ensure!(inputs.len() <= wiring.reads.len(), "{label} has fewer inputs than `inputs` lists");
                ensure!(outputs.len() <= wiring.replaces.len(), "{label} has fewer outputs than `outputs` lists");
                check_region(model, &inputs, &outputs)?;
                wiring.reads.iter_mut().zip(inputs).for_each(|(slot, input)| *slot = Some(input));
                wiring.replaces.iter_mut().zip(outputs).for_each(|(slot, output)| *slot = Some(output));
            }
        }
        if !matches!(place, Place::Beside { shares_inputs: false }) {
            wiring.share_inputs(model, guest.module);
        }
        Ok(wiring)
    }

    /// An input that is left over is the model's input of the same name, if that stays one.
    fn share_inputs(&mut self, model: &Module, guest: &Module) {
        let staying = model[model.main()].inputs().iter().filter(|input| !self.replaces.contains(&Some(input.value)));
        let fed = staying.filter(|input| input.default.is_none());
        let by_name: FxHashMap<&Text, ValueId> = fed.map(|input| (model[input.value].name(), input.value)).collect();
        for (slot, input) in self.reads.iter_mut().zip(guest[guest.main()].inputs()) {
            // Two models may well call their own weights the same.
            if input.default.is_none() {
                *slot = slot.or_else(|| by_name.get(guest[input.value].name()).copied());
            }
        }
    }
}

/// The names of the model's interface, which each new input and output must differ from.
struct InterfaceNames<'a> {
    taken: FxHashSet<Text>,
    label: &'a str,
    remarks: Vec<String>,
}

impl InterfaceNames<'_> {
    fn free_name(&mut self, wanted: &Text) -> Text {
        let mut name = wanted.clone();
        while !self.taken.insert(name.clone()) {
            name = format!("{}_{}", self.label, name.to_str()).into();
        }
        if name != *wanted {
            let label = Text::from(self.label);
            self.remarks.push(format!("`{wanted}` of `{label}` is called `{name}`, since its name is taken."));
        }
        name
    }
}

/// Copies the guest in and connects it. Gives what the user should be told.
fn insert(cx: &mut Context, guest: Guest, wiring: &Wiring, place: Place) -> Result<Vec<String>> {
    let operators = cx.operators();
    let (model, source) = (cx.module_mut(), guest.module);
    let (main, graph) = (model.main(), &source[source.main()]);
    let is_in_front = matches!(place, Place::Before { .. });
    let old_inputs: Vec<ValueId> = model[main].inputs().iter().map(|input| input.value).collect();
    let is_fed = |input: &ValueId| wiring.replaces.contains(&Some(*input));
    model.retain_outputs(main, |index| !wiring.dropped_outputs.contains(&index));
    let names = old_inputs.iter().filter(|input| !is_fed(input)).map(|&input| model[input].name());
    let taken = names.chain(model[main].outputs().iter().map(|output| &output.name)).cloned().collect();
    let mut interface = InterfaceNames { taken, label: guest.label, remarks: Vec::new() };

    let mut copies = FxHashMap::default();
    let mut links = Vec::new();
    for (input, &read) in graph.inputs().iter().zip(&wiring.reads) {
        let (name, declared) = (source[input.value].name(), source[input.value].declared().cloned());
        let value = match read {
            Some(value) => {
                let input = format!("the input `{name}` of `{}`", Text::from(guest.label));
                links.push(Link { value, input, declared, is_read_by_guest: true });
                value
            }
            None => model.add_input(main, interface.free_name(name), declared, input.default.clone()),
        };
        copies.insert(input.value, Some(value));
    }
    let at = if is_in_front { Position::Start(main) } else { Position::End(main) };
    let first_node = model.import(at, &Fragment::of_graph(source, source.main()), &mut copies)?.first().copied();

    let mut replacements = Vec::new();
    for (output, &replaced) in graph.outputs().iter().zip(&wiring.replaces) {
        let value = match (copies.get(&output.value()).copied().flatten(), source[output.value()].constant()) {
            (Some(value), _) => value,
            (None, tensor) => model.add_constant(&output.name, tensor.context("an output is not computed")?.clone()),
        };
        let is_new = model[value].producer().zip(first_node).is_some_and(|(node, first)| node >= first);
        if is_new && model[value].declared().is_none() {
            // Behind an unknown operator, nothing else tells the type.
            model.declare(value, output.declared.clone());
        }
        let Some(old) = replaced else {
            let added = model.add_output(main, interface.free_name(&output.name), value)?;
            (added.declared, added.notes) = (output.declared.clone(), output.notes.clone());
            continue;
        };
        if is_in_front {
            let input = format!("the model's input `{}`", model[old].name());
            links.push(Link { value, input, declared: model[old].declared().cloned(), is_read_by_guest: false });
        } else if is_new {
            model.rename_value(value, "");
        }
        replacements.push((old, value));
    }
    let facts = Facts::infer(model, operators);
    interface.remarks.extend(dims::connect(model, &facts, &links)?);
    for (old, new) in replacements.into_iter().filter(|(old, new)| old != new) {
        redirect(model, old, new)?;
    }
    if let Some(first) = old_inputs.iter().position(is_fed) {
        let (fed, later): (Vec<ValueId>, Vec<ValueId>) = old_inputs[first..].iter().partition(|input| is_fed(input));
        remove_inputs(model, &fed)?;
        move_to_the_end(model, &later)?;
    }
    let (info, other) = (model.info_mut(), source.info());
    info.external_data |= other.external_data;
    info.source_has_metadata |= other.source_has_metadata;
    info.data_files.extend(other.data_files.iter().cloned());
    Ok(interface.remarks)
}

/// Puts these inputs after all others.
fn move_to_the_end(model: &mut Module, inputs: &[ValueId]) -> Result<()> {
    let main = model.main();
    let moved: FxHashSet<ValueId> = inputs.iter().copied().collect();
    for input in model[main].inputs().to_vec().into_iter().filter(|input| moved.contains(&input.value)) {
        let old = &model[input.value];
        let (name, declared, notes) = (old.name().clone(), old.declared().cloned(), old.notes().cloned());
        let new = model.add_input(main, name, declared, input.default);
        notes.into_iter().for_each(|notes| *model.value_notes_mut(new) = notes);
        model.replace_uses(input.value, new)?;
    }
    remove_inputs(model, inputs)
}
