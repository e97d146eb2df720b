//! Writes blobs once, and reads them back verified.

use std::io::{self, Read};

use super::Store;
use super::backend::{Existing, Staged};
use super::file_type::{FileType, SIGNATURE_LEN};
use crate::hash::{Algorithm, Digest, Hasher};
use crate::work::Work;
use crate::{Error, Result};

const CHUNK: usize = 256 << 10;
const WRONG_HASH: &str = "its bytes do not match its hash";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blob {
    pub digest: Digest,
    pub file_type: FileType,
    pub size: u64,
}

impl Store {
    #[allow(clippy::unused_self)]
    pub(super) fn blob_key(&self, digest: &Digest, file_type: FileType) -> String {
        format!("media/{digest}.{}", file_type.extension())
    }

    /// Names a blob as pointers, pins and messages do.
    pub fn reference(&self, digest: &Digest) -> String {
        format!("{}:{digest}", self.algorithm.name())
    }

    fn missing(&self, algorithm: Algorithm, blob: &Blob) -> Error {
        let blob = format!("blob {}:{} ({})", algorithm.name(), blob.digest, blob.file_type.mime_type());
        Error::Missing { blob, store: self.location() }
    }

    fn corrupt(&self, blob: &Blob, cause: impl Into<String>) -> Error {
        let blob = format!("blob {} ({})", self.reference(&blob.digest), blob.file_type.mime_type());
        Error::Corrupt { blob, store: self.location(), cause: cause.into() }
    }

    fn wrong_size(&self, blob: &Blob, found: u64) -> Error {
        self.corrupt(blob, format!("it has {found} bytes where {} are expected", blob.size))
    }

    /// Looks for a blob under the likely extension first. The hash alone is its identity.
    fn find(&self, digest: Digest, likely: FileType) -> Result<Option<Blob>> {
        for file_type in [likely].into_iter().chain(FileType::all().filter(|other| *other != likely)) {
            let key = self.blob_key(&digest, file_type);
            if let Some(size) = self.backend.size(&key).map_err(self.failed("read", &key))? {
                return Ok(Some(Blob { digest, file_type, size }));
            }
        }
        Ok(None)
    }

    /// The stored blob that an untrusted description names, once its size has proved right.
    pub fn locate(&self, algorithm: Algorithm, claimed: &Blob) -> Result<Blob> {
        match self.find(claimed.digest, claimed.file_type)?.filter(|_| algorithm == self.algorithm) {
            None => Err(self.missing(algorithm, claimed)),
            Some(found) if found.size != claimed.size => Err(self.wrong_size(claimed, found.size)),
            Some(found) => Ok(found),
        }
    }

    /// Those of the given blobs that are in the store.
    pub fn existing(
        &self,
        digests: impl Iterator<Item = (Digest, FileType)>,
        work: &Work,
    ) -> Result<Vec<Blob>> {
        let find = |(digest, likely)| work.check().and_then(|()| self.find(digest, likely)).transpose();
        digests.filter_map(find).collect()
    }

    /// Stores a blob. One that is already there is compared, and replaced if it is damaged.
    pub fn write_blob(&self, blob: &Blob, content: &[u8]) -> Result<()> {
        let key = self.blob_key(&blob.digest, blob.file_type);
        let write = || {
            let existing = match self.backend.open(&key)? {
                None => Existing::Keep,
                Some(mut file) => {
                    if file.size == blob.size && equals(&mut file.reader, content) {
                        return Ok(true);
                    }
                    Existing::Replace
                }
            };
            let mut staged = self.backend.stage()?;
            staged.write_all(content)?;
            // If the name has been taken meanwhile, another writer has just stored the same bytes.
            staged.publish(&key, existing)
        };
        write().map(drop).map_err(self.failed("write", &key))
    }

    /// Starts a blob that is too large to hold in memory.
    pub fn blob_writer(&self) -> Result<BlobWriter<'_>> {
        let staged = self.backend.stage().map_err(self.failed("write", "a blob"))?;
        Ok(BlobWriter { store: self, staged, hasher: self.algorithm.hasher(), head: Vec::new(), size: 0 })
    }

    fn open_blob(&self, blob: &Blob) -> Result<Box<dyn Read + Send>> {
        let key = self.blob_key(&blob.digest, blob.file_type);
        match self.backend.open(&key).map_err(|cause| self.unreadable(blob, cause))? {
            None => Err(self.missing(self.algorithm, blob)),
            Some(file) if file.size != blob.size => Err(self.wrong_size(blob, file.size)),
            Some(file) => Ok(file.reader),
        }
    }

    fn unreadable(&self, blob: &Blob, cause: io::Error) -> Error {
        match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.corrupt(blob, "it is cut short"),
            _ => self.failed("read", &self.blob_key(&blob.digest, blob.file_type))(cause),
        }
    }

    /// Reads located blobs into `buffer` and verifies them together.
    pub fn read_blobs<'b>(&self, blobs: &[Blob], buffer: &'b mut Vec<u8>) -> Result<Vec<&'b [u8]>> {
        let total = blobs.iter().map(|blob| blob.size as usize).sum();
        buffer.resize(buffer.len().max(total), 0);
        let mut rest = &mut buffer[..];
        let mut contents = Vec::with_capacity(blobs.len());
        for blob in blobs {
            let content;
            (content, rest) = rest.split_at_mut(blob.size as usize);
            self.open_blob(blob)?.read_exact(content).map_err(|cause| self.unreadable(blob, cause))?;
            contents.push(&*content);
        }
        match blobs
            .iter()
            .zip(self.algorithm.hash_many(&contents))
            .find(|(blob, found)| blob.digest != *found)
        {
            Some((blob, _)) => Err(self.corrupt(blob, WRONG_HASH)),
            None => Ok(contents),
        }
    }

    pub fn blob_reader(&self, blob: &Blob) -> Result<BlobReader> {
        let (reader, hasher) = (self.open_blob(blob)?, Some(self.algorithm.hasher()));
        Ok(BlobReader {
            store: self.clone(),
            blob: *blob,
            reader,
            hasher,
            left: blob.size,
            chunk: Vec::new(),
        })
    }

    pub fn verify_blob(&self, blob: &Blob, work: &Work) -> Result<()> {
        let mut reader = self.blob_reader(blob)?;
        while reader.next_chunk(CHUNK)?.is_some() {
            work.check()?;
        }
        Ok(())
    }
}

/// A file that cannot be read is not equal, so that writing it again repairs it.
fn equals(file: &mut dyn Read, content: &[u8]) -> bool {
    let mut buffer = vec![0; content.len().min(CHUNK)];
    content
        .chunks(CHUNK)
        .all(|chunk| file.read_exact(&mut buffer[..chunk.len()]).is_ok() && buffer.starts_with(chunk))
}

pub struct BlobWriter<'a> {
    store: &'a Store,
    staged: Box<dyn Staged>,
    hasher: Hasher,
    head: Vec<u8>,
    size: u64,
}

impl BlobWriter<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.head.extend(bytes.iter().take(SIGNATURE_LEN - self.head.len()));
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.staged.write_all(bytes).map_err(self.store.failed("write", "a blob"))
    }

    /// Names the blob, unless the caller has `stored` it already or a sound copy is there.
    pub fn finish(mut self, stored: impl FnOnce(&Digest) -> bool, work: &Work) -> Result<Blob> {
        let blob =
            Blob { digest: self.hasher.finish(), file_type: FileType::of(&self.head), size: self.size };
        let key = self.store.blob_key(&blob.digest, blob.file_type);
        let mut publish =
            |existing| self.staged.publish(&key, existing).map_err(self.store.failed("write", &key));
        if !stored(&blob.digest) && !publish(Existing::Keep)? {
            match self.store.verify_blob(&blob, work) {
                Ok(()) => {}
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(_) => drop(publish(Existing::Replace)?),
            }
        }
        Ok(blob)
    }
}

/// Reads a blob in chunks. The last one is handed out only if the whole matches its hash.
pub struct BlobReader {
    store: Store,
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
        self.reader.read_exact(&mut self.chunk).map_err(|cause| self.store.unreadable(&self.blob, cause))?;
        hasher.update(&self.chunk);
        self.left -= self.chunk.len() as u64;
        if self.left == 0 && self.hasher.take().is_some_and(|hasher| hasher.finish() != self.blob.digest) {
            return Err(self.store.corrupt(&self.blob, WRONG_HASH));
        }
        Ok(Some(&self.chunk))
    }
}
