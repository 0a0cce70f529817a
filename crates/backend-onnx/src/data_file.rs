//! Choosing the name of a model's data file. Models name their data by path, so a copy of a model shares the data of
//! the original, and would silently compute other results if that were replaced.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use surgec_ir::Module;

use crate::paths::is_same_file;

const COMPARED_BYTES: usize = 256 << 10;
/// A model whose weights are in a data file is small, so a larger one is not opened to see which it reads.
const LARGEST_NEIGHBOUR: u64 = 64 << 20;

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

/// The data files of an earlier output at `model`, unless the input or another model in its folder reads them.
fn expendable_data(module: &Module, model: &Path) -> Vec<PathBuf> {
    let neighbours = neighbours(model);
    if neighbours.iter().any(|other| have_same_bytes(other, model).unwrap_or(false)) {
        return Vec::new();
    }
    let is_small_model = |path: &&PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
            && fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= LARGEST_NEIGHBOUR)
    };
    let of_neighbours = neighbours.iter().filter(is_small_model).flat_map(|other| data_files(other));
    let read: Vec<PathBuf> = of_neighbours.chain(module.info().data_files.iter().cloned()).collect();
    data_files(model).into_iter().filter(|data| !read.iter().any(|other| is_same_file(other, data))).collect()
}

fn data_files(model: &Path) -> Vec<PathBuf> {
    surgec_frontend_onnx::load(model).map(|module| module.info().data_files.clone()).unwrap_or_default()
}

/// The other entries of its folder, but for links.
fn neighbours(model: &Path) -> Vec<PathBuf> {
    let entries = std::path::absolute(model).and_then(|path| fs::read_dir(path.with_file_name("")));
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.file_name() != model.file_name() && !path.is_symlink()).collect()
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
