use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::TensorError;

/// Bytes that are copied at a time. They stay in the processor's cache between reading and writing.
const COPY_BYTES: u64 = 256 << 10;

/// What tells one content of a file from the next.
#[derive(Debug, PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
}

impl From<&Metadata> for Stamp {
    fn from(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok() }
    }
}

/// A file that holds weights. They are read, not mapped, so that they never count as resident memory.
///
/// Reads fail once the file has been written to, as when a script exports to the path that it loaded.
#[derive(Debug)]
pub struct WeightFile {
    path: PathBuf,
    /// `None` if it is opened for each read.
    file: Option<File>,
    /// `None` if it may grow.
    stamp: Option<Stamp>,
}

impl WeightFile {
    /// Wraps an open file, which stays good when the output is renamed over the path. `path` is for messages.
    pub fn new(path: &Path, file: File) -> io::Result<Arc<Self>> {
        let stamp = Some(Stamp::from(&file.metadata()?));
        Ok(Arc::new(Self { path: path.into(), file: Some(file), stamp }))
    }

    /// A file that is opened for each read, since a model may have more files than a process may keep open.
    pub fn reopened(path: &Path, metadata: &Metadata) -> Arc<Self> {
        Arc::new(Self { path: path.into(), file: None, stamp: Some(metadata.into()) })
    }

    /// A file that only this process has, and only appends to.
    #[doc(hidden)]
    pub fn growing(path: &Path, file: File) -> Arc<Self> {
        Arc::new(Self { path: path.into(), file: Some(file), stamp: None })
    }

    /// Where the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<(), TensorError> {
        let mut read = |file: &File| {
            let result = read_exact_at(file, buffer, offset);
            // Asking afterwards also catches a write during the read.
            if let Some(stamp) = &self.stamp
                && *stamp != Stamp::from(&file.metadata()?)
            {
                return Err(io::Error::other("the file has changed since the model was read"));
            }
            result
        };
        let result = match &self.file {
            Some(file) => read(file),
            None => File::open(&self.path).and_then(|file| read(&file)),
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

/// It leaves the file's position alone, which the children of a fork share with their parent.
#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    use std::io::{Read, Seek, SeekFrom};
    use std::sync::{Mutex, PoisonError};

    static POSITION: Mutex<()> = Mutex::new(());
    let _held = POSITION.lock().unwrap_or_else(PoisonError::into_inner);
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
