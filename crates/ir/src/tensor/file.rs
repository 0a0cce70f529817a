use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use crate::TensorError;

/// Bytes that are copied at a time. They stay in the processor's cache between reading and writing.
const COPY_BYTES: u64 = 256 << 10;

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

    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), TensorError> {
        let mut read = |file: &mut File| file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(buffer));
        let result = match &self.access {
            Access::Open(file) => read(&mut file.lock().unwrap_or_else(PoisonError::into_inner)),
            Access::Reopened { length, modified } => File::open(&self.path).and_then(|mut file| {
                let now = file.metadata()?;
                if (now.len(), now.modified().ok()) != (*length, *modified) {
                    return Err(io::Error::other("the file has changed since the model was read"));
                }
                read(&mut file)
            }),
        };
        result.map_err(|cause| TensorError::Read { path: self.path.display().to_string(), cause })
    }

    /// Weights are rarely aligned to pages, and then a copy inside the kernel takes half as long again as this.
    pub(super) fn copy_to<W: Write>(&self, offset: u64, length: u64, out: &mut W) -> Result<(), TensorError> {
        let mut buffer = vec![0; length.min(COPY_BYTES) as usize];
        for done in (0..length).step_by(COPY_BYTES as usize) {
            let chunk = &mut buffer[..(length - done).min(COPY_BYTES) as usize];
            crate::interrupt::checkpoint();
            self.read_at(offset + done, chunk)?;
            out.write_all(chunk).map_err(TensorError::Write)?;
        }
        Ok(())
    }
}
