//! Reading a folder of parts.

use std::path::Path;

use anyhow::Context;
use rustc_hash::FxHashMap;
use surgec_ir::{Fragment, Module, Position, Text, ValueId};

use super::build::import_functions;
use super::manifest::Manifest;

/// The parts in the order in which they run, and before them one module that joins them all.
pub(crate) fn load(folder: &Path) -> anyhow::Result<(Module, Vec<Module>)> {
    let manifest = Manifest::read(folder)?;
    let parts = manifest.parts.iter().map(|part| surgec_frontend_onnx::load(&folder.join(&part.file)));
    let parts: Vec<Module> = parts.collect::<Result<_, _>>()?;
    Ok((join(&manifest, &parts).with_context(|| folder.display().to_string())?, parts))
}

fn join(manifest: &Manifest, parts: &[Module]) -> anyhow::Result<Module> {
    let mut whole = Module::new(parts.first().context("it lists no parts")?.info().clone());
    let main = whole.main();
    let inputs = parts.iter().flat_map(|part| part[part.main()].inputs().iter().map(move |input| (part, input)));
    let declared: FxHashMap<&Text, _> =
        inputs.map(|(part, input)| (part[input.value].name(), part[input.value].declared())).collect();
    let mut values: FxHashMap<Text, ValueId> = FxHashMap::default();
    for name in manifest.inputs.iter().map(|name| Text::from(name.as_str())) {
        let value = whole.add_input(main, &name, declared.get(&name).copied().flatten().cloned(), None);
        values.insert(name, value);
    }
    for (part, entry) in parts.iter().zip(&manifest.parts) {
        append(&mut whole, part, &entry.file, &mut values)?;
    }
    for name in manifest.outputs.iter().map(|name| Text::from(name.as_str())) {
        let value = *values.get(&name).with_context(|| format!("no part gives the output `{name}`"))?;
        whole.add_output(main, name, value)?;
    }
    Ok(whole)
}

/// Adds the nodes of one part. `values` has the tensors so far by name, and gains the part's outputs.
fn append(whole: &mut Module, part: &Module, file: &str, values: &mut FxHashMap<Text, ValueId>) -> anyhow::Result<()> {
    let main = whole.main();
    let graph = &part[part.main()];
    let mut renaming = FxHashMap::default();
    import_functions(whole, part, part.functions())?;
    for input in graph.inputs() {
        let name = part[input.value].name();
        if input.default.is_some() && !values.contains_key(name) {
            let declared = part[input.value].declared().cloned();
            values.insert(name.clone(), whole.add_input(main, name, declared, input.default.clone()));
        }
        let value = values.get(name).with_context(|| format!("{file} reads `{name}`, which nothing gives"))?;
        renaming.insert(input.value, Some(*value));
    }
    whole.import(Position::End(main), &Fragment::of_graph(part, part.main()), &mut renaming)?;
    for output in graph.outputs() {
        let constant = || Some(whole.add_constant(&output.name, part[output.value()].constant()?.clone()));
        let value = renaming.get(&output.value()).copied().flatten().or_else(constant);
        values.extend(value.map(|value| (output.name.clone(), value)));
    }
    Ok(())
}
