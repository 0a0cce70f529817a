//! Choosing the name of a model's data file. Models name their data by path, so a copy of a model shares the data of
//! the original, and would silently compute other results if that were replaced.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use surgec_ir::Module;

use crate::paths::is_same_file;

const COMPARED_BYTES: usize = 256 << 10;

/// Where new data goes.
pub(crate) enum Place {
    Free(PathBuf),
    /// Over the data of the model that is being replaced.
    Replace(PathBuf),
    /// Nowhere: this file holds the same bytes already.
    Reuse(PathBuf),
}

/// The usual name of the data of the model at `model`.
pub(crate) fn usual_path(model: &Path) -> PathBuf {
    model.with_added_extension("data")
}

/// The first of `MODEL.data`, `MODEL.1.data` and so on that can hold the bytes of the file `staged`, without changing
/// what the input or another model reads.
pub(crate) fn choose_place(module: &Module, model: &Path, staged: &Path) -> Place {
    let mut path = usual_path(model);
    let expendable = std::cell::LazyCell::new(|| expendable_data(module, model));
    let mut number = 0;
    loop {
        if fs::symlink_metadata(&path).is_err() {
            return Place::Free(path);
        }
        if expendable.iter().any(|data| is_same_file(data, &path)) {
            return Place::Replace(path);
        }
        if have_same_bytes(&path, staged).unwrap_or(false) {
            return Place::Reuse(path);
        }
        number += 1;
        path = model.with_added_extension(format!("{number}.data"));
    }
}

/// The data files of an earlier output at `model`, unless the input reads them or that output has been copied.
fn expendable_data(module: &Module, model: &Path) -> Vec<PathBuf> {
    let is_read = |data: &Path| module.info().data_files.iter().any(|own| is_same_file(own, data));
    if has_copy(model) {
        return Vec::new();
    }
    let Ok(earlier) = surgec_frontend_onnx::load(model) else { return Vec::new() };
    earlier.info().data_files.iter().filter(|data| !is_read(data)).cloned().collect()
}

/// Whether another file in its folder has the same bytes.
fn has_copy(model: &Path) -> bool {
    let Ok(entries) = std::path::absolute(model).and_then(|path| fs::read_dir(path.with_file_name(""))) else {
        return false;
    };
    entries.flatten().any(|entry| {
        let is_other_file = Some(&*entry.file_name()) != model.file_name() && !entry.path().is_symlink();
        is_other_file && have_same_bytes(&entry.path(), model).unwrap_or(false)
    })
}

fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let (first, second) = (fs::metadata(a)?, fs::metadata(b)?);
    if !first.is_file() || !second.is_file() || first.len() != second.len() {
        return Ok(false);
    }
    let mut a = BufReader::with_capacity(COMPARED_BYTES, File::open(a)?);
    let mut b = BufReader::with_capacity(COMPARED_BYTES, File::open(b)?);
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
