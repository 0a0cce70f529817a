//! Writing a folder of parts. Its manifest says which of the files in it are surgec's.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, bail};
use surgec_backend_onnx::StagedFolder;
use surgec_ir::Module;

use super::build::Split;
use super::drawings;
use super::manifest::{self, ListedPart, Manifest};

fn interface(module: &Module) -> (Vec<String>, Vec<String>) {
    let main = &module[module.main()];
    let inputs = main.inputs().iter().filter(|input| input.default.is_none()).map(|input| module[input.value].name());
    let outputs = main.outputs().iter().map(|output| &output.name);
    (inputs.map(|name| name.to_str().into()).collect(), outputs.map(|name| name.to_str().into()).collect())
}

/// The files of an earlier run.
fn earlier_files(folder: &Path) -> BTreeSet<String> {
    Manifest::read(folder).map(|manifest| manifest.files().collect()).unwrap_or_default()
}

/// The name of the model's file, or of one with its weights, if that is in `folder` and would be lost.
fn endangered_source(module: &Module, folder: &Path, is_lost: impl Fn(&str) -> bool) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let sources =
        module.info().source.iter().chain(&module.info().data_files).filter_map(|path| path.canonicalize().ok());
    let inside = sources.filter(|path| path.parent() == Some(&folder));
    inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).find(|name| is_lost(name))
}

/// Writes the parts, in the place of those of an earlier run. The drawings are called after `name`.
pub(crate) fn write(split: &Split, folder: &Path, name: &str) -> anyhow::Result<()> {
    let mut staged = StagedFolder::new(folder)?;
    let mut parts = Vec::new();
    for (index, (module, summary)) in split.modules().zip(&split.summary.parts).enumerate() {
        let file = format!("subgraph_{index}.onnx");
        let module = module?;
        staged.model(&module, &file)?;
        let (inputs, outputs) = interface(&module);
        parts.push(ListedPart {
            file,
            inputs,
            outputs,
            summary: serde_json::from_value(serde_json::to_value(summary)?)?,
        });
    }
    let name = if manifest::is_file_name(name) { name } else { "model" };
    let drawn = [
        (format!("{name}_summary.xml"), drawings::graphml(split)),
        (format!("{name}.dot"), drawings::nodes_dot(split)),
        (format!("{name}_summary.dot"), drawings::parts_dot(split)),
    ];
    drawn.iter().try_for_each(|(file, text)| staged.file(file, text.as_bytes()))?;
    let (inputs, outputs) = interface(split.module);
    let drawings = drawn.map(|(file, _)| file).into();
    let unsupported = serde_json::to_value(&split.summary.unsupported)?;
    let manifest = Manifest { version: manifest::VERSION, inputs, outputs, parts, drawings, unsupported };
    staged.file(manifest::FILE, (serde_json::to_string_pretty(&manifest)? + "\n").as_bytes())?;

    let earlier = earlier_files(folder);
    let is_lost = |name: &str| earlier.contains(name) || manifest.files().any(|file| file == name);
    if let Some(source) = endangered_source(split.module, folder, is_lost) {
        bail!("the parts would replace {}, which was read: choose another folder", folder.join(source).display());
    }
    Ok(staged.commit(|name| earlier.contains(name))?)
}

/// Removes the parts that an earlier run wrote, and their folder if nothing else is in it.
pub(crate) fn remove_stale(module: &Module, folder: &Path) -> anyhow::Result<()> {
    let earlier = earlier_files(folder);
    if earlier.is_empty() || endangered_source(module, folder, |name| earlier.contains(name)).is_some() {
        return Ok(());
    }
    // Without its manifest, what an interruption leaves cannot pass for a model.
    let paths = [manifest::FILE.to_owned()].into_iter().chain(earlier).map(|name| folder.join(name));
    for path in paths.filter(|path| path.is_file()) {
        std::fs::remove_file(&path).with_context(|| format!("cannot remove the stale {}", path.display()))?;
    }
    // This fails if the user keeps files there.
    let _ = std::fs::remove_dir(folder);
    Ok(())
}
