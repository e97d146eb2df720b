//! Finds blobs, and reads them verified.

use std::io::{self, Read};

use super::stored::under_either_key;
use super::{Blob, Blobs, FileType};
use crate::backend::{LOOKUP_COST, Opened};
use crate::hash::{Algorithm, Digest, Hasher};
use crate::memory::front;
use crate::work::Work;
use crate::{Error, Result};

pub(super) const CHUNK: usize = 256 << 10;
pub(super) const WRONG_HASH: &str = "its bytes do not match its hash";

impl Blob {
    fn in_words(&self, algorithm: Algorithm) -> String {
        format!("blob {}:{} ({})", algorithm.name(), self.digest, self.file_type.mime_type())
    }
}

impl Blobs {
    fn missing(&self, algorithm: Algorithm, blob: &Blob) -> Error {
        Error::Missing { blob: blob.in_words(algorithm), store: self.storage.location() }
    }

    fn corrupt(&self, blob: &Blob, cause: impl Into<String>) -> Error {
        Error::Corrupt {
            blob: blob.in_words(self.algorithm()),
            store: self.storage.location(),
            cause: cause.into(),
        }
    }

    fn wrong_size(&self, blob: &Blob, found: u64) -> Error {
        self.corrupt(blob, format!("it has {found} bytes where {} are expected", blob.size))
    }

    /// Looks for a blob under the likely extension first. The hash alone is its identity.
    pub(crate) fn find(&self, digest: Digest, likely: FileType) -> Result<Option<Blob>> {
        self.find_file(digest, likely)?.map(|file| self.measure(file)).transpose()
    }

    /// Like [`Self::find`], but quicker if the description is right.
    pub(crate) fn find_described(&self, described: &Blob) -> Result<Option<Blob>> {
        let file = self.find_file(described.digest, described.file_type)?;
        file.map(|file| if file.size == described.size { Ok(file) } else { self.measure(file) }).transpose()
    }

    /// Replaces the size of a blob's file with that of the blob.
    fn measure(&self, file: Blob) -> Result<Blob> {
        Ok(Blob { size: self.blob_size(&self.key(&file.digest, file.file_type), file.size)?, ..file })
    }

    /// Like [`Self::find`], but the size is that of the file.
    fn find_file(&self, digest: Digest, likely: FileType) -> Result<Option<Blob>> {
        let found = self.find_as(digest, likely)?;
        if found.is_some() || self.storage.is_encrypted() {
            return Ok(found);
        }
        let folder = self.kind.folder();
        let stem = format!("{folder}/{digest}.");
        let Some(keys) =
            self.storage.backend.keys_starting(&stem).map_err(self.storage.failed("list", folder))?
        else {
            let mut others = FileType::all().filter(|other| *other != likely);
            return others.find_map(|file_type| self.find_as(digest, file_type).transpose()).transpose();
        };
        for (key, (_, file_type)) in keys.iter().filter_map(|key| Some((key, self.parse_key(key)?))) {
            if let Some(size) = self.storage.files.size(key).map_err(self.storage.failed("read", key))? {
                return Ok(Some(Blob { digest, file_type, size }));
            }
        }
        Ok(None)
    }

    pub(super) fn find_as(&self, digest: Digest, file_type: FileType) -> Result<Option<Blob>> {
        let (key, size) = (self.key(&digest, file_type), |key: &str| self.storage.files.size(key));
        let size = if self.renames_recompressed() { under_either_key(&key, size) } else { size(&key) };
        Ok(size.map_err(self.storage.failed("read", &key))?.map(|size| Blob { digest, file_type, size }))
    }

    /// The stored blob that an untrusted description names, once its size has proved right.
    pub fn locate(&self, algorithm: Algorithm, described: &Blob) -> Result<Blob> {
        match self.find_described(described)?.filter(|_| algorithm == self.algorithm()) {
            None => Err(self.missing(algorithm, described)),
            Some(found) if found.size != described.size => Err(self.wrong_size(described, found.size)),
            Some(found) => Ok(found),
        }
    }

    /// Returns those of the given blobs that are in the store, each with the size of its file.
    pub fn existing(
        &self,
        digests: impl Iterator<Item = (Digest, FileType)>,
        work: &Work,
    ) -> Result<Vec<Blob>> {
        let digests: Vec<_> = digests.collect();
        let cost = digests.len() * LOOKUP_COST;
        let found =
            work.map(digests, cost, |(): &mut (), (digest, likely)| self.find_file(digest, likely))?;
        Ok(found.into_iter().flatten().collect())
    }

    fn open_blob(&self, blob: &Blob) -> Result<Box<dyn Read + Send>> {
        match self.open_expecting(blob, Some(blob.size))? {
            file if file.size != blob.size => Err(self.wrong_size(blob, file.size)),
            file => Ok(file.reader),
        }
    }

    fn open_expecting(&self, blob: &Blob, size: Option<u64>) -> Result<Opened> {
        let file = self.open_content(&self.key(&blob.digest, blob.file_type), size);
        file.map_err(|cause| self.unreadable(blob, cause))?
            .ok_or_else(|| self.missing(self.algorithm(), blob))
    }

    fn unreadable(&self, blob: &Blob, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.corrupt(blob, "it is cut short"),
            io::ErrorKind::InvalidData => self.corrupt(blob, cause.to_string()),
            _ => self.storage.failed("read", &self.key(&blob.digest, blob.file_type))(cause),
        }
    }

    /// Reads located blobs into `buffer` and verifies them together.
    pub fn read_batch<'b>(&self, blobs: &[Blob], buffer: &'b mut Vec<u8>) -> Result<Vec<&'b [u8]>> {
        let total = blobs.iter().map(|blob| blob.size as usize).sum();
        let mut rest = front(buffer, total);
        let mut contents = Vec::with_capacity(blobs.len());
        for blob in blobs {
            let content;
            (content, rest) = rest.split_at_mut(blob.size as usize);
            self.open_blob(blob)?.read_exact(content).map_err(|cause| self.unreadable(blob, cause))?;
            contents.push(&*content);
        }
        for (blob, digest) in blobs.iter().zip(self.algorithm().hash_many(&contents)) {
            if blob.digest != digest {
                return Err(self.corrupt(blob, WRONG_HASH));
            }
        }
        Ok(contents)
    }

    pub fn reader(&self, blob: &Blob) -> Result<BlobReader> {
        Ok(self.verifying(*blob, self.open_blob(blob)?))
    }

    /// Like [`Self::reader`], for a blob that is known only from a listing.
    pub(super) fn reader_of_any_size(&self, blob: &Blob) -> Result<BlobReader> {
        let file = self.open_expecting(blob, None)?;
        Ok(self.verifying(Blob { size: file.size, ..*blob }, file.reader))
    }

    fn verifying(&self, blob: Blob, reader: Box<dyn Read + Send>) -> BlobReader {
        let hasher = Some(self.algorithm().hasher());
        BlobReader { blobs: self.clone(), blob, reader, hasher, left: blob.size, chunk: Vec::new() }
    }

    /// Fills `out` from a position in a located blob, without verifying it. It must not be a PNG.
    pub(crate) fn read_unverified(&self, blob: &Blob, at: u64, out: &mut [u8]) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let key = self.key(&blob.digest, blob.file_type);
        let part = self.storage.files.read_range(&key, at..at + out.len() as u64);
        let part = part.map_err(|cause| self.unreadable(blob, cause))?;
        let part = part.ok_or_else(|| self.missing(self.algorithm(), blob))?;
        part.bytes.as_slice().read_exact(out).map_err(|cause| self.unreadable(blob, cause))
    }

    pub fn verify(&self, blob: &Blob, work: &Work) -> Result<()> {
        let mut reader = self.reader(blob)?;
        while reader.next_chunk(CHUNK)?.is_some() {
            work.check()?;
        }
        Ok(())
    }
}

/// Reads a blob in chunks. The last one is handed out only if the whole matches its hash.
pub struct BlobReader {
    blobs: Blobs,
    blob: Blob,
    reader: Box<dyn Read + Send>,
    hasher: Option<Hasher>,
    left: u64,
    chunk: Vec<u8>,
}

impl BlobReader {
    /// The next `len` bytes, or fewer at the end.
    pub fn next_chunk(&mut self, len: usize) -> Result<Option<&[u8]>> {
        let Some(hasher) = &mut self.hasher else { return Ok(None) };
        self.chunk.resize(self.left.min(len as u64) as usize, 0);
        self.reader.read_exact(&mut self.chunk).map_err(|cause| self.blobs.unreadable(&self.blob, cause))?;
        hasher.update(&self.chunk);
        self.left -= self.chunk.len() as u64;
        if self.left == 0 && self.hasher.take().is_some_and(|hasher| hasher.finish() != self.blob.digest) {
            return Err(self.blobs.corrupt(&self.blob, WRONG_HASH));
        }
        Ok(Some(&self.chunk))
    }
}
