//! Files and folders under hidden names. The process keeps a list of them, so that a signal can remove them all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

static LIVE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
/// Held while files are put in place. It is taken before `LIVE`.
static COMMIT: Mutex<()> = Mutex::new(());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes [`discard_staged_files`] wait until the guard is dropped.
pub(crate) fn committing() -> MutexGuard<'static, ()> {
    lock(&COMMIT)
}

/// For a process that is about to end: lets a commit finish, removes all that is staged, and blocks any further writing.
pub fn discard_staged_files() {
    let commit = committing();
    let live = lock(&LIVE);
    for path in live.iter() {
        remove(path);
    }
    std::mem::forget((commit, live));
}

/// It may have been renamed, and there is no one to tell of any other failure.
fn remove(path: &Path) {
    let _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
}

/// A hidden name. Whatever still has it when this is dropped is removed.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// Has `create` make something under a new name in `folder`.
    pub(crate) fn new<T>(folder: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, Self)> {
        let mut live = lock(&LIVE);
        let made = tempfile::Builder::new().prefix(".surgec-").suffix(".tmp").make_in(folder, create)?;
        let (created, path) = made.keep()?;
        live.insert(path.clone());
        Ok((created, Self(path)))
    }

    pub(crate) fn folder(within: &Path) -> io::Result<Self> {
        Ok(Self::new(within, |path| fs::create_dir(path))?.1)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves the file where it is.
    pub(crate) fn keep(self) {
        lock(&LIVE).remove(&self.0);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = lock(&LIVE);
        if live.remove(&self.0) {
            remove(&self.0);
        }
    }
}
