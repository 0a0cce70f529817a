//! What a path leads to: a stream, standard output, or the same file as another path.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// Whether a path is something to write into, such as a pipe or standard output, and not a file to replace.
pub fn is_stream(path: &Path) -> bool {
    let names_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd");
    names_descriptor || is_standard_output(path) || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file())
}

/// Whether a path is `-`, or leads to standard output by way of a link, a pipe or a device.
pub fn is_standard_output(path: &Path) -> bool {
    // A file that is named directly is replaced, and so parts from standard output. What is thrown away cannot mix.
    let is_apart = path == Path::new("/dev/null") || fs::symlink_metadata(path).is_ok_and(|own| own.is_file());
    path == Path::new("-") || (!is_apart && leads_to_standard_output(path).unwrap_or(false))
}

/// Opening standard output anew would empty a file that the shell appends to.
pub(crate) fn open_stream(path: &Path) -> io::Result<File> {
    if is_standard_output(path) { standard_output() } else { File::create(path) }
}

#[cfg(unix)]
fn standard_output() -> io::Result<File> {
    Ok(std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?.into())
}

#[cfg(windows)]
fn standard_output() -> io::Result<File> {
    Ok(std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?.into())
}

fn leads_to_standard_output(path: &Path) -> io::Result<bool> {
    Ok(is_same_inode(&fs::metadata(path)?, &standard_output()?.metadata()?))
}

#[cfg(unix)]
fn is_same_inode(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(not(unix))]
fn is_same_inode(_: &fs::Metadata, _: &fs::Metadata) -> bool {
    false
}

/// Whether two paths name one file, however they are spelled or linked. The file need not exist yet.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let are_linked = fs::metadata(a).is_ok_and(|a| fs::metadata(b).is_ok_and(|b| is_same_inode(&a, &b)));
    are_linked || resolved(a).is_some_and(|a| Some(a) == resolved(b))
}

/// The path without links or `..`, as far as it exists.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    fs::canonicalize(&path).ok().or_else(|| Some(resolved(path.parent()?)?.join(path.file_name()?)))
}
