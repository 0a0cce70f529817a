//! Files that appear whole or not at all: each is written under a temporary name, then renamed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use surgec_frontend_onnx::is_text_path;
use surgec_ir::Module;
use tempfile::TempPath;

use crate::binary::{self, Message, Weights};
use crate::error::{Result, SaveError, writing};
use crate::layout::Layout;
use crate::text::{self, Detail};

/// The largest message that protobuf's own library reads.
const MESSAGE_BYTES: u64 = i32::MAX as u64;
const BUFFER_BYTES: usize = 256 << 10;

/// Files that are written first and then put in place together. Dropping it without a commit leaves nothing behind.
#[derive(Default)]
pub struct Staging {
    renames: Vec<(TempPath, PathBuf)>,
    /// Data files under the temporary names by which models read them halfway through the commit.
    interim_data: Vec<TempPath>,
}

impl Staging {
    /// Stages a model as [`save`](crate::save) writes it.
    pub fn model(&mut self, module: &Module, path: &Path) -> Result<()> {
        self.model_in(Detail::Complete, module, path)
    }

    /// Stages a model as [`save_without_weights`](crate::save_without_weights) writes it.
    pub fn model_without_weights(&mut self, module: &Module, path: &Path) -> Result<()> {
        self.model_in(Detail::Summary, module, path)
    }

    /// Stages any other file.
    pub fn file(&mut self, path: &Path, content: &[u8]) -> Result<()> {
        self.stage(path, |out| Ok(out.write_all(content)?))
    }

    /// Puts the files in place, in the order in which they were staged.
    pub fn commit(self) -> Result<()> {
        let Self { renames, mut interim_data } = self;
        // Should a rename fail, a model that is in place may still be reading one of them.
        interim_data.iter_mut().for_each(|data| data.disable_cleanup(true));
        for (temporary, path) in renames {
            writing(&path, || Ok(temporary.persist(&path).map_err(|failure| failure.error)?))?;
        }
        interim_data.iter_mut().for_each(|data| data.disable_cleanup(false));
        Ok(())
    }

    pub(crate) fn message(&mut self, message: &Message, path: &Path) -> Result<()> {
        self.stage(path, |out| match message.len() {
            ..=MESSAGE_BYTES => message.write_to(out),
            _ => Err(SaveError::new("it would pass protobuf's limit of 2 GB")),
        })
    }

    fn model_in(&mut self, detail: Detail, module: &Module, path: &Path) -> Result<()> {
        writing(path, || {
            spare_source_data(module, path, path)?;
            let layout = Layout::of(module)?;
            if is_text_path(path) {
                return self.file(path, text::model(&layout, detail)?.as_bytes());
            }
            if detail == Detail::Summary {
                return self.message(&binary::model(&layout, Weights::Omitted).message, path);
            }
            let inline = (!module.info().external_data).then(|| binary::model(&layout, Weights::Inline).message);
            match inline.filter(|message| message.len() <= MESSAGE_BYTES) {
                Some(message) => self.message(&message, path),
                None => self.model_and_data(&layout, path),
            }
        })
    }

    /// Two files cannot be renamed at once. So where a data file exists, the model is first replaced by one that reads
    /// the new data under its temporary name. At every moment, the model in place reads the data it was written with.
    fn model_and_data(&mut self, layout: &Layout, path: &Path) -> Result<()> {
        let data_path = path.with_added_extension("data");
        let encoded = binary::model(layout, Weights::External(file_name(&data_path)?));
        if encoded.data.is_empty() {
            return self.message(&encoded.message, path);
        }
        if is_stream(path) || is_stream(&data_path) {
            return Err(SaveError::new("a model with external data needs two regular files"));
        }
        spare_source_data(layout.module, path, &data_path)?;
        let mut data = writing(&data_path, || write_beside(&data_path, |out| encoded.data.write_to(out)))?;
        if data_path.exists() {
            self.message(&binary::model(layout, Weights::External(file_name(&data)?)).message, path)?;
            let duplicate = |to: &Path| match fs::hard_link(&data, to) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::copy(&data, to).map(drop),
                linked => linked,
            };
            let duplicate = create_beside(&data_path, duplicate)?.1;
            self.interim_data.push(std::mem::replace(&mut data, duplicate));
        }
        self.renames.push((data, data_path));
        self.message(&encoded.message, path)
    }

    fn stage(&mut self, path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        writing(path, || {
            if is_stream(path) {
                return fill(File::create(path)?, write);
            }
            self.renames.push((write_beside(path, write)?, path.into()));
            Ok(())
        })
    }
}

/// Whether a path is something to write into, such as a pipe or `/dev/stdout`, and not a file to replace.
pub fn is_stream(path: &Path) -> bool {
    let names_descriptor = path == Path::new("/dev/stdout") || path.starts_with("/dev/fd");
    names_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

fn file_name(path: &Path) -> Result<&str> {
    path.file_name().and_then(|name| name.to_str()).ok_or_else(|| SaveError::new("the file's name is not UTF-8"))
}

/// Makes temporary names.
pub(crate) fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".surgec-").suffix(".tmp");
    builder
}

/// Creates something under a hidden name in the folder of `path`, from where a rename can take it to `path`.
fn create_beside<T>(path: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> Result<(T, TempPath)> {
    let folder = std::path::absolute(path)?.with_file_name("");
    if !folder.is_dir() {
        return Err(SaveError::new(format!("there is no folder {}", folder.display())));
    }
    Ok(hidden().make_in(folder, create)?.into_parts())
}

fn write_beside(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<TempPath> {
    let (file, temporary) = create_beside(path, |temporary| File::create_new(temporary))?;
    if let Ok(replaced) = fs::metadata(path) {
        // Some file systems have no permissions, and refuse.
        let _ = file.set_permissions(replaced.permissions());
    }
    fill(file, write).map(|()| temporary)
}

fn fill(file: File, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, file);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Refuses to write `file`, for the model at `model`, over data that the source model goes on needing. That happens
/// when a model is renamed, and then compiled to its former name.
fn spare_source_data(module: &Module, model: &Path, file: &Path) -> Result<()> {
    let entry = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?))
    };
    let info = module.info();
    let (Some(source), Some(target)) = (&info.source, entry(file).filter(|_| file.exists())) else { return Ok(()) };
    let is_target = |data: &PathBuf| [entry(data), fs::canonicalize(data).ok()].contains(&Some(target.clone()));
    if entry(source) != entry(model) && info.data_files.iter().any(is_target) {
        let (file, source) = (file.display(), source.display());
        return Err(SaveError::new(format!("{file} holds the weights of {source}: choose another name")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use surgec_frontend_onnx::{load, parse};
    use surgec_ir::Tensor;

    use super::*;

    /// A model whose one output repeats `length` that many times, so that no two fit each other's data file.
    fn model(length: i64) -> Module {
        let mut module = parse(r#"<ir_version: 8, opset_import: ["": 18]> g () => () {}"#).unwrap();
        let weight = module.add_constant("w", Tensor::vector(&vec![length as f64; length as usize]));
        module.add_output(module.main(), "w", weight).unwrap();
        module.info_mut().external_data = true;
        module
    }

    #[test]
    fn a_model_reads_its_own_data_after_every_rename() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.onnx");
        crate::save(&model(200), &path).unwrap();
        let mut staging = Staging::default();
        staging.model(&model(300), &path).unwrap();
        let weight = || {
            let module = load(&path).unwrap();
            module[module[module.main()].outputs()[0].value()].constant().unwrap().to_vec::<i64>().unwrap()
        };
        assert_eq!(weight(), [200; 200]);
        for (temporary, target) in staging.renames.drain(..) {
            temporary.persist(target).unwrap();
            assert_eq!(weight(), [300; 300]);
        }
    }
}
