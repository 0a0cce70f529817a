//! Files that appear whole or not at all: each is written under a temporary name, then renamed.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use surgec_frontend_onnx::is_text_path;
use surgec_ir::Module;

use crate::binary::{self, Message, Weights};
use crate::data_file::{self, Place};
use crate::error::{Result, SaveError, writing};
use crate::layout::Layout;
use crate::paths::{is_same_file, is_stream, open_stream};
use crate::scratch::{Scratch, committing};
use crate::text::{self, Detail};

/// The largest message that protobuf's own library reads.
const MESSAGE_BYTES: u64 = i32::MAX as u64;
const BUFFER_BYTES: usize = 256 << 10;

/// Files that are written first and then put in place together. Dropping it without a commit leaves nothing behind.
#[derive(Default)]
pub struct Staging {
    renames: Vec<(Scratch, PathBuf)>,
    /// Data files under the temporary names by which models read them halfway through the commit.
    interim_data: Vec<Scratch>,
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
        self.stream(path, |out| out.write_all(content))
    }

    /// Stages a file whose content is made while it is written.
    pub fn stream(&mut self, path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
        self.stage(path, |out| Ok(write(out)?))
    }

    /// Puts the files in place, in the order in which they were staged.
    pub fn commit(self) -> Result<()> {
        let _whole = committing();
        for (temporary, path) in &self.renames {
            if let Err(error) = fs::rename(temporary.path(), path) {
                // A model that is in place may be reading one of them.
                self.interim_data.into_iter().for_each(Scratch::keep);
                return Err(SaveError::from(error).at(path));
            }
        }
        Ok(())
    }

    pub(crate) fn message(&mut self, message: &Message, path: &Path) -> Result<()> {
        writing(path, || check_length(message))?;
        self.stage(path, |out| message.write_to(out))
    }

    fn model_in(&mut self, detail: Detail, module: &Module, path: &Path) -> Result<()> {
        writing(path, || {
            spare_source_data(module, path)?;
            let layout = Layout::of(module)?;
            if is_text_path(path) {
                return self.file(path, text::model(&layout, detail)?.as_bytes());
            }
            if detail == Detail::Summary {
                return self.message(&binary::model(&layout, Weights::Omitted).message, path);
            }
            // A stream has no folder for a second file.
            let wants_data_file = module.info().external_data && !is_stream(path);
            let inline = (!wants_data_file).then(|| binary::model(&layout, Weights::Inline).message);
            match inline.filter(|message| message.len() <= MESSAGE_BYTES) {
                Some(message) => self.message(&message, path),
                None => self.model_and_data(&layout, path),
            }
        })
    }

    fn model_and_data(&mut self, layout: &Layout, path: &Path) -> Result<()> {
        let reading = |data: &Path| Ok::<_, SaveError>(binary::model(layout, Weights::External(file_name(data)?)));
        let usual = data_file::usual_path(path);
        let encoded = reading(&usual)?;
        if encoded.data.is_empty() {
            return self.message(&encoded.message, path);
        }
        if is_stream(path) {
            return Err(SaveError::new("a model above 2 GB needs a data file, and so cannot go to a stream"));
        }
        let data = writing(&usual, || write_beside(&usual, |out| encoded.data.write_to(out)))?;
        let data_path = match data_file::choose_place(layout.module, path, data.path()) {
            Place::Reuse(data_path) => data_path,
            Place::Free(data_path) => {
                self.renames.push((data, data_path.clone()));
                data_path
            }
            // Two files cannot be renamed at once. So the model is first replaced by one that reads the new data under
            // its temporary name. At every moment, the model in place reads the data that it was written with.
            Place::Replace(data_path) => {
                self.message(&reading(data.path())?.message, path)?;
                self.renames.push((duplicate(data.path())?, data_path.clone()));
                self.interim_data.push(data);
                data_path
            }
        };
        if data_path == usual {
            return self.message(&encoded.message, path);
        }
        let (kept, new) = (usual.display(), data_path.display());
        tracing::warn!("another model may read {kept}, so that stays as it is and the weights go to {new}");
        self.message(&reading(&data_path)?.message, path)
    }

    fn stage(&mut self, path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        writing(path, || {
            if is_stream(path) {
                return fill(open_stream(path)?, write);
            }
            self.renames.push((write_beside(path, write)?, path.into()));
            Ok(())
        })
    }
}

pub(crate) fn check_length(message: &Message) -> Result<()> {
    match message.len() {
        ..=MESSAGE_BYTES => Ok(()),
        _ => Err(SaveError::new("it would pass protobuf's limit of 2 GB")),
    }
}

fn file_name(path: &Path) -> Result<&str> {
    path.file_name().and_then(|name| name.to_str()).ok_or_else(|| SaveError::new("the file's name is not UTF-8"))
}

/// A second hidden name for a file: a link, or a copy where the file system has no links.
fn duplicate(file: &Path) -> Result<Scratch> {
    if let Ok(((), link)) = create_beside(file, |link| fs::hard_link(file, link)) {
        return Ok(link);
    }
    write_beside(file, |out| Ok(io::copy(&mut File::open(file)?, out).map(drop)?))
}

/// Creates something under a hidden name in the folder of `path`, from where a rename can take it to `path`.
fn create_beside<T>(path: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> Result<(T, Scratch)> {
    let folder = std::path::absolute(path)?.with_file_name("");
    if !folder.is_dir() {
        return Err(SaveError::new(format!("there is no folder {}", folder.display())));
    }
    Ok(Scratch::new(&folder, create)?)
}

fn write_beside(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<Scratch> {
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

/// Refuses to write a model over the data of the one that it was read from.
fn spare_source_data(module: &Module, path: &Path) -> Result<()> {
    let info = module.info();
    match info.source.as_ref().filter(|_| info.data_files.iter().any(|data| is_same_file(data, path))) {
        Some(source) => {
            Err(SaveError::new(format!("it holds the weights of {}: choose another name", source.display())))
        }
        None => Ok(()),
    }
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
            fs::rename(temporary.path(), target).unwrap();
            assert_eq!(weight(), [300; 300]);
        }
    }
}
