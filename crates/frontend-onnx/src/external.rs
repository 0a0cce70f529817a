//! External data: finding the files that a model names, and refusing those it has no business with.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use surgec_ir::{Text, WeightFile};

use crate::error::{Fault, Result, refuse};
use crate::proto::StringStringEntryProto;

/// Files beyond this many are opened for each read. Some systems allow a process only 256.
const OPEN_FILES: usize = 64;

/// The data files of one model.
pub(crate) struct ExternalData {
    model: Option<PathBuf>,
    /// Each location with its file and that file's length.
    files: FxHashMap<Text, (Arc<WeightFile>, u64)>,
}

impl ExternalData {
    pub(crate) fn new(model: Option<&Path>) -> Self {
        Self { model: model.map(Into::into), files: FxHashMap::default() }
    }

    /// The files that have been asked for.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.files.values().map(|(file, _)| file.path().into()).collect();
        paths.sort();
        paths
    }

    /// The place that a tensor's `external_data` names, for a tensor of `needed` bytes.
    pub(crate) fn locate(
        &mut self,
        entries: &[StringStringEntryProto],
        needed: u64,
    ) -> Result<(Arc<WeightFile>, Range<u64>)> {
        let entry = |key: &str| entries.iter().rfind(|entry| entry.key == key).map(|entry| Text::from(&*entry.value));
        let number = |key: &str| {
            let invalid = |text| Fault::new(format!("the {key} `{text}` of its external data is not a number"));
            entry(key).map(|text| text.to_str().trim().parse::<u64>().map_err(|_| invalid(text.clone()))).transpose()
        };
        let Some(location) = entry("location").filter(|location| !location.is_empty()) else {
            refuse!("its external data has no location");
        };
        if !self.files.contains_key(&location) {
            let opened = self.open(Path::new(&*location.to_str()));
            let opened = opened.map_err(|fault| fault.within(format_args!("external data `{location}`")))?;
            self.files.insert(location.clone(), opened);
        }
        let (file, size) = &self.files[&location];
        let start = number("offset")?.unwrap_or(0);
        // Some exporters write a length of 0 for "as much as the tensor needs".
        let end = start.saturating_add(number("length")?.filter(|&length| length != 0).unwrap_or(needed));
        if end > *size {
            refuse!("external data `{location}` is too short: it has {size} bytes, but the tensor ends at {end}");
        }
        Ok((file.clone(), start..end))
    }

    fn open(&self, location: &Path) -> Result<(Arc<WeightFile>, u64)> {
        let Some(model) = &self.model else { refuse!("a model that is not read from a file cannot have any") };
        if !stays_inside(location) {
            refuse!("it is outside the model's folder");
        }
        let folder = fs::canonicalize(std::path::absolute(model)?.with_file_name("."))?;
        let path = folder.join(location);
        let real = fs::canonicalize(&path)?;
        // In a Hugging Face cache, the model and its data are links into a folder `blobs`.
        let beside_real_model = fs::canonicalize(model)?.parent().is_some_and(|folder| real.starts_with(folder));
        if !(real.starts_with(&folder) || beside_real_model || real.iter().any(|part| part == "blobs")) {
            refuse!("it is a link that leads outside the model's folder");
        }
        let metadata = fs::metadata(&real)?;
        if !metadata.is_file() {
            refuse!("it is not a regular file");
        }
        let file = match self.files.len() {
            ..OPEN_FILES => WeightFile::new(&path, File::open(&real)?)?,
            _ => WeightFile::reopened(&path, &metadata),
        };
        Ok((file, metadata.len()))
    }
}

fn stays_inside(location: &Path) -> bool {
    let step = |depth: usize, component| match component {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    location.components().try_fold(0, step).is_some()
}
