//! The bytes of a model, and decoding from them without keeping them resident.

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use prost::encoding::{DecodeContext, decode_key};
use surgec_ir::WeightFile;

use crate::error::{Result, refuse};
use crate::field::RawField;
use crate::proto::Schema;

/// The most that the kernel maps around one byte that is read.
const FAULT_AROUND: usize = 2 << 20;
/// Mapped pages are given back whenever this much may have become resident.
const RESIDENT_BYTES: usize = 8 << 20;

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// An encoded message: a mapped file, or bytes in memory.
pub(crate) struct Source {
    bytes: Bytes,
    path: Option<PathBuf>,
    mapped: Option<(Arc<Mmap>, Arc<WeightFile>)>,
    last_visit: Cell<usize>,
    resident: Cell<usize>,
}

impl Source {
    pub(crate) fn in_memory(bytes: Bytes, path: Option<&Path>) -> Self {
        Self { bytes, path: path.map(Into::into), mapped: None, last_visit: Cell::new(0), resident: Cell::new(0) }
    }

    #[allow(unsafe_code)]
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::standard_input();
        }
        let mut file = File::open(path)?;
        let source = if file.metadata()?.is_file() {
            // SAFETY: the map is only read, and only while the model is imported. surgec replaces files by renaming,
            // so only another program that changes the file at that moment could change the mapped bytes.
            let map = Arc::new(unsafe { Mmap::map(&file) }?);
            let bytes = Bytes::from_owner(SharedMap(map.clone()));
            Self { mapped: Some((map, WeightFile::new(path, file)?)), ..Self::in_memory(bytes, Some(path)) }
        } else {
            let mut piped = Vec::new();
            file.read_to_end(&mut piped)?;
            Self::in_memory(piped.into(), Some(path))
        };
        if source.bytes.is_empty() {
            refuse!("the file is empty");
        }
        Ok(source)
    }

    fn standard_input() -> Result<Self> {
        let mut piped = Vec::new();
        if std::io::stdin().read_to_end(&mut piped)? == 0 {
            refuse!("standard input is empty");
        }
        Ok(Self::in_memory(piped.into(), None))
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Where a slice of the source is in its file, if it has one.
    pub(crate) fn file_range(&self, part: &[u8]) -> Option<(Arc<WeightFile>, Range<u64>)> {
        let (map, file) = self.mapped.as_ref()?;
        let start = part.as_ptr().addr().checked_sub(map.as_ptr().addr()).filter(|&start| start < map.len())?;
        Some((file.clone(), start as u64..(start + part.len()) as u64))
    }

    /// Decodes a message from its occurrences, which merge. Fields that the schema lacks, and those in `keep_raw`,
    /// are returned beside it.
    pub(crate) fn decode<M: Schema>(&self, occurrences: &[Bytes], keep_raw: &[u32]) -> Result<(M, Vec<RawField>)> {
        let mut message = M::default();
        self.merge(&mut message, occurrences, keep_raw).map(|raw| (message, raw))
    }

    /// Like [`Source::decode`], into a message whose lists have room already.
    pub(crate) fn merge<M: Schema>(
        &self,
        message: &mut M,
        occurrences: &[Bytes],
        keep_raw: &[u32],
    ) -> Result<Vec<RawField>> {
        let mut raw = Vec::new();
        for encoded in occurrences {
            let mut rest = encoded.clone();
            while !rest.is_empty() {
                self.visit(&rest);
                let start = encoded.len() - rest.len();
                let (number, wire_type) = decode_key(&mut rest)?;
                if M::FIELDS.contains(&number) && !keep_raw.contains(&number) {
                    message.merge_field(number, wire_type, &mut rest, DecodeContext::default())?;
                } else {
                    let field = RawField::first_of(&encoded.slice(start..))?;
                    rest = encoded.slice(start + field.encoded.len()..);
                    raw.push(field);
                }
            }
        }
        Ok(raw)
    }

    /// Decodes a message that occurs once, with the fields that the schema lacks.
    pub(crate) fn decode_one<M: Schema>(&self, encoded: &Bytes) -> Result<(M, Vec<RawField>)> {
        self.decode(std::slice::from_ref(encoded), &[])
    }

    /// Notes that the start of `part` is about to be read. Each read maps the pages around it, so that walking over
    /// the headers of many tensors would make the whole file resident.
    pub(crate) fn visit(&self, part: &[u8]) {
        let address = part.as_ptr().addr();
        let resident = self.resident.get() + self.last_visit.replace(address).abs_diff(address).min(FAULT_AROUND);
        self.resident.set(resident);
        if resident > RESIDENT_BYTES {
            self.release();
        }
    }

    #[allow(unsafe_code)]
    fn release(&self) {
        self.resident.set(0);
        #[cfg(unix)]
        if let Some((map, _)) = &self.mapped {
            // SAFETY: the map is shared and read-only, so its pages come back from the file with the same bytes.
            // A refusal only costs memory.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}
