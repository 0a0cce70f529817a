//! A folder of files that belong together.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use surgec_ir::Module;

use crate::error::{Result, SaveError, writing};
use crate::scratch::{Scratch, committing};
use crate::staging::Staging;

/// A folder that is filled under a temporary name, and then takes the place of an earlier one, so that files of two
/// runs never mix. Dropping it without a commit leaves nothing behind.
pub struct StagedFolder {
    path: PathBuf,
    scratch: Scratch,
    /// The name of the last file added, which is put in place last.
    last: OsString,
}

impl StagedFolder {
    /// Starts the folder `path`, which need not exist.
    pub fn new(path: &Path) -> Result<Self> {
        writing(path, || {
            if path.exists() && !path.is_dir() {
                return Err(SaveError::new("it is a file, not a folder"));
            }
            let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
            // A folder that exists may be a mount, or lie in one that is read-only.
            let within = if path.exists() { &path } else { path.parent().unwrap_or(&path) };
            fs::create_dir_all(within)?;
            Ok(Self { scratch: Scratch::folder(within)?, path, last: OsString::new() })
        })
    }

    /// Adds a model, as [`save`](crate::save) writes it.
    pub fn model(&mut self, module: &Module, name: &str) -> Result<()> {
        self.add(name, |staging, path| staging.model(module, path))
    }

    /// Adds any other file. Add the one that lists the others last.
    pub fn file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        self.add(name, |staging, path| staging.file(path, content))
    }

    fn add(&mut self, name: &str, stage: impl FnOnce(&mut Staging, &Path) -> Result<()>) -> Result<()> {
        self.last = name.into();
        let mut staging = Staging::default();
        let staged = stage(&mut staging, &self.scratch.path().join(name));
        staged.and_then(|()| staging.commit()).map_err(|error| error.at(&self.path.join(name)))
    }

    /// Puts the folder in place. Of an earlier folder's files, those go that have a new version or for whose name
    /// `is_stale` holds. All others stay.
    pub fn commit(self, is_stale: impl Fn(&str) -> bool) -> Result<()> {
        let _whole = committing();
        writing(&self.path, || {
            if !self.path.exists() {
                return Ok(fs::rename(self.scratch.path(), &self.path)?);
            }
            let mut new = names(self.scratch.path())?;
            let mut old = names(&self.path)?;
            old.retain(|name| Some(name.as_os_str()) != self.scratch.path().file_name());
            let (mut replaced, kept): (Vec<_>, Vec<_>) = old.into_iter().partition(|name| {
                self.path.join(name).is_file() && (new.binary_search(name).is_ok() || is_stale(&name.to_string_lossy()))
            });
            if kept.is_empty() && !replaced.is_empty() && self.exchange()? {
                return Ok(());
            }
            // One file at a time. Until the last is back, the folder does not pass for complete.
            replaced.sort_by_key(|name| *name != self.last);
            replaced.iter().try_for_each(|name| fs::remove_file(self.path.join(name)))?;
            new.sort_by_key(|name| *name == self.last);
            Ok(new.iter().try_for_each(|name| fs::rename(self.scratch.path().join(name), self.path.join(name)))?)
        })
    }

    /// Swaps the new folder with the old in one step, if that can be done and leaves no shell in a deleted folder.
    #[cfg(any(target_os = "linux", target_vendor = "apple"))]
    fn exchange(&self) -> io::Result<bool> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};

        let parent = self.path.parent().filter(|_| std::env::current_dir().is_ok_and(|current| current != self.path));
        let Some(beside) = parent.and_then(|parent| Scratch::folder(parent).ok()) else { return Ok(false) };
        if fs::rename(self.scratch.path(), beside.path()).is_err() {
            return Ok(false);
        }
        fs::set_permissions(beside.path(), fs::metadata(&self.path)?.permissions())?;
        match renameat_with(CWD, beside.path(), CWD, &self.path, RenameFlags::EXCHANGE) {
            Ok(()) => Ok(true),
            Err(_) => fs::rename(beside.path(), self.scratch.path()).map(|()| false),
        }
    }

    #[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
    fn exchange(&self) -> io::Result<bool> {
        Ok(false)
    }
}

fn names(folder: &Path) -> io::Result<Vec<OsString>> {
    let mut names = fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
