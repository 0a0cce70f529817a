//! Tensors in `.npy`, `.npz` and `.pb` files.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, bail};
use surgec_analysis::Feed;
use surgec_backend_onnx::Staging;
use surgec_ir::{Array, Text};

use super::npy;

pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Reads a `.npz`, a `.npy`, a `.pb`, or a folder of `PREFIX_k.pb`. A tensor without a name takes that of its position.
pub(crate) fn read(path: &Path, prefix: &str, names: &[Text]) -> anyhow::Result<Feed> {
    let tensors = match extension(path).as_str() {
        _ if path.is_dir() => {
            let files = (0..).map(|index| path.join(format!("{prefix}_{index}.pb"))).take_while(|file| file.exists());
            files.map(|file| read_proto(&file)).collect::<anyhow::Result<_>>()?
        }
        "pb" => vec![read_proto(path)?],
        "npy" => vec![(Text::default(), npy::decode(&std::fs::read(path)?)?)],
        "npz" => read_archive(path)?,
        _ => bail!("it is no .npy, .npz or .pb file, and no folder of {prefix}_0.pb, {prefix}_1.pb, ..."),
    };
    let named = tensors.into_iter().enumerate().map(|(index, (name, array))| {
        let positional = name.is_empty() || (name == format!("arr_{index}").as_str() && !names.contains(&name));
        let name = if positional {
            names.get(index).context("there are more tensors than the model has names for")?
        } else {
            &name
        };
        Ok((name.clone(), array.into()))
    });
    named.collect()
}

fn read_proto(path: &Path) -> anyhow::Result<(Text, Array)> {
    let (name, tensor) = surgec_frontend_onnx::load_tensor(path)?;
    Ok((name, tensor.load()?))
}

fn read_archive(path: &Path) -> anyhow::Result<Vec<(Text, Array)>> {
    let mut archive = zip::ZipArchive::new(File::open(path)?)?;
    let entries = (0..archive.len()).map(|index| {
        let (mut entry, mut bytes) = (archive.by_index(index)?, Vec::new());
        (&mut entry).take(npy::MAX_BYTES).read_to_end(&mut bytes)?;
        let name = Text::from(entry.name().strip_suffix(".npy").unwrap_or(entry.name()));
        Ok((name.clone(), npy::decode(&bytes).with_context(|| format!("`{name}`"))?))
    });
    entries.collect()
}

/// Writes a `.npz`, or else a folder of `output_k.pb`.
pub(crate) fn write(path: &Path, outputs: &Feed) -> anyhow::Result<()> {
    let arrays = outputs.iter().map(|(name, datum)| {
        Ok((name, datum.as_array().with_context(|| format!("the output `{name}` is not a tensor"))?))
    });
    let arrays: Vec<(&Text, &Array)> = arrays.collect::<anyhow::Result<_>>()?;
    if extension(path) != "npz" {
        std::fs::create_dir_all(path).with_context(|| format!("cannot write {}", path.display()))?;
        return arrays.iter().enumerate().try_for_each(|(index, &(name, array))| {
            Ok(surgec_backend_onnx::save_tensor(name, &array.clone().into(), &path.join(format!("output_{index}.pb")))?)
        });
    }
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let options =
        zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true);
    let mut written = rustc_hash::FxHashSet::default();
    for (name, array) in arrays.into_iter().filter(|(name, _)| written.insert(*name)) {
        archive.start_file(format!("{name}.npy"), options)?;
        archive.write_all(&npy::encode(array).with_context(|| format!("the output `{name}`"))?)?;
    }
    let mut staging = Staging::default();
    staging.file(path, &archive.finish()?.into_inner())?;
    Ok(staging.commit()?)
}
