use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::TensorError;

/// An open file that holds weights. They are read, not mapped, so that they never count as resident memory, and the
/// handle stays good when the output is renamed over the path.
#[derive(Debug)]
pub struct WeightFile {
    path: PathBuf,
    file: Mutex<File>,
}

impl WeightFile {
    /// Wraps an open file. `path` is for messages.
    pub fn new(path: &Path, file: File) -> Arc<Self> {
        Arc::new(Self { path: path.into(), file: Mutex::new(file) })
    }

    /// Where the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn at<T>(&self, offset: u64, read: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        read(&mut file)
    }

    fn unreadable(&self, cause: io::Error) -> TensorError {
        TensorError::Read { path: self.path.display().to_string(), cause }
    }

    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), TensorError> {
        self.at(offset, |file| file.read_exact(buffer)).map_err(|cause| self.unreadable(cause))
    }

    /// Between two files, `io::copy` stays inside the kernel.
    pub(super) fn copy_to<W: Write>(&self, offset: u64, length: u64, out: &mut W) -> Result<(), TensorError> {
        match self.at(offset, |file| io::copy(&mut file.take(length), out)) {
            Ok(copied) if copied == length => Ok(()),
            Ok(_) => Err(self.unreadable(io::ErrorKind::UnexpectedEof.into())),
            Err(cause) => Err(TensorError::Write(cause)),
        }
    }
}
