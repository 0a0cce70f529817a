use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use crate::TensorError;

/// A shorter range is copied through memory, which takes fewer system calls than copying inside the kernel.
const KERNEL_COPY_BYTES: u64 = 32 << 10;

#[derive(Debug)]
enum Access {
    Open(Mutex<File>),
    Reopened { length: u64, modified: Option<SystemTime> },
}

/// A file that holds weights. They are read, not mapped, so that they never count as resident memory.
#[derive(Debug)]
pub struct WeightFile {
    path: PathBuf,
    access: Access,
}

impl WeightFile {
    /// Wraps an open file, which stays good when the output is renamed over the path. `path` is for messages.
    pub fn new(path: &Path, file: File) -> Arc<Self> {
        Arc::new(Self { path: path.into(), access: Access::Open(Mutex::new(file)) })
    }

    /// A file that is opened for each read, since a model may have more files than a process may keep open.
    /// Reads fail once it no longer matches `metadata`.
    pub fn reopened(path: &Path, metadata: &Metadata) -> Arc<Self> {
        let access = Access::Reopened { length: metadata.len(), modified: metadata.modified().ok() };
        Arc::new(Self { path: path.into(), access })
    }

    /// Where the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn at<T>(&self, offset: u64, read: impl FnOnce(&mut File) -> io::Result<T>) -> Result<io::Result<T>, TensorError> {
        let seek_and_read = |file: &mut File| file.seek(SeekFrom::Start(offset)).map(|_| read(file));
        let result = match &self.access {
            Access::Open(file) => seek_and_read(&mut file.lock().unwrap_or_else(PoisonError::into_inner)),
            Access::Reopened { length, modified } => File::open(&self.path).and_then(|mut file| {
                let now = file.metadata()?;
                if (now.len(), now.modified().ok()) != (*length, *modified) {
                    return Err(io::Error::other("the file has changed since the model was read"));
                }
                seek_and_read(&mut file)
            }),
        };
        result.map_err(|cause| self.unreadable(cause))
    }

    fn unreadable(&self, cause: io::Error) -> TensorError {
        TensorError::Read { path: self.path.display().to_string(), cause }
    }

    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), TensorError> {
        self.at(offset, |file| file.read_exact(buffer))?.map_err(|cause| self.unreadable(cause))
    }

    /// Between two files, `io::copy` stays inside the kernel.
    pub(super) fn copy_to<W: Write>(&self, offset: u64, length: u64, out: &mut W) -> Result<(), TensorError> {
        if length < KERNEL_COPY_BYTES {
            let mut buffer = vec![0; length as usize];
            self.read_at(offset, &mut buffer)?;
            return out.write_all(&buffer).map_err(TensorError::Write);
        }
        match self.at(offset, |file| io::copy(&mut file.take(length), out))? {
            Ok(copied) if copied == length => Ok(()),
            Ok(_) => Err(self.unreadable(io::ErrorKind::UnexpectedEof.into())),
            Err(cause) => Err(TensorError::Write(cause)),
        }
    }
}
