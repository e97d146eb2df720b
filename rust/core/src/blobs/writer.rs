//! Writes each blob once. One that is already there is compared, and replaced if it is damaged.

use std::io::{self, Read};

use super::file_type::{FileType, SIGNATURE_LEN};
use super::reader::CHUNK;
use super::stored::twin_of;
use super::{Blob, Blobs};
use crate::backend::{Condition, Lifetime, Outcome, Staged};
use crate::hash::Hasher;
use crate::work::Work;
use crate::{Error, Result};

/// A smaller file costs more to make than to fill, and reaches the disk faster together with others.
const LARGE: usize = 128 << 10;

impl Blobs {
    /// Must be called within a step. Returns the size of the blobs that were new to the store.
    pub fn write_batch<'a>(&self, blobs: impl IntoIterator<Item = (&'a Blob, &'a [u8])>) -> Result<u64> {
        // New blobs come in runs, and looking for a small one costs a good part of writing it.
        let (mut is_new, mut added) = (false, 0);
        for (blob, content) in blobs {
            let key = self.key(&blob.digest, blob.file_type);
            if !is_new
                || content.len() >= LARGE
                || !matches!(self.recompressed_twin(&key), Ok(None))
                || self.storage.files.try_create(&key, content) != Outcome::Written
            {
                is_new =
                    self.write_unless_there(&key, content).map_err(self.storage.failed("write", &key))?;
            }
            if is_new {
                added += blob.size;
            }
        }
        Ok(added)
    }

    /// Returns whether the name was new.
    fn write_unless_there(&self, key: &str, content: &[u8]) -> io::Result<bool> {
        let file = match self.storage.files.open(key)? {
            None => self.recompressed_twin(key)?.map_or(Ok(None), |twin| self.storage.files.open(&twin))?,
            file => file,
        };
        let size = content.len() as u64;
        let found = match file.map(|file| self.content_of(key, file, Some(size))) {
            Some(Ok(mut file)) => Some(file.size == size && equals(&mut file.reader, content)),
            // Ctrl-C during a rebuild says nothing of the file.
            Some(Err(_)) => Work::current().check().map(|()| Some(false)).map_err(io::Error::other)?,
            None => None,
        };
        if found != Some(true) {
            let mut staged = self.storage.files.stage(Lifetime::Step)?;
            staged.write_all(content)?;
            staged.complete(key)?;
            if self.storage.durable && content.len() >= LARGE {
                staged.write_back_soon();
            }
            self.publish_blob(&mut *staged, key, found.is_some())?;
        }
        Ok(found.is_none())
    }

    fn publish_blob(&self, staged: &mut dyn Staged, key: &str, replace: bool) -> io::Result<()> {
        if !replace
            && !self.storage.backend.is_remote()
            && staged.publish_if(key, &Condition::Absent, false)? == Outcome::Written
        {
            return Ok(());
        }
        // What is replaced may be a sound copy that has reached the disk, so a power cut must not take both.
        staged.publish(key, self.storage.durable)?;
        if replace && let Some(twin) = self.recompressed_twin(key)? {
            self.storage.backend.sync(&[key.into()])?;
            self.storage.backend.remove(&twin)?;
        }
        Ok(())
    }

    /// The key of the file that has taken the place of a PNG's, if there is one. Within a step or under a claim,
    /// no PNG is replaced.
    fn recompressed_twin(&self, key: &str) -> io::Result<Option<String>> {
        let Some(twin) = twin_of(key).filter(|_| self.renames_recompressed()) else { return Ok(None) };
        Ok(self.storage.backend.size(&twin)?.map(|_| twin))
    }

    /// Makes a blob as young as a new one, where that is cheap.
    pub(crate) fn touch(&self, blob: &Blob) -> Result<()> {
        let key = self.key(&blob.digest, blob.file_type);
        let backend = &self.storage.backend;
        let touched = match (backend.touch(&key), twin_of(&key)) {
            (Err(cause), Some(twin)) if cause.kind() == io::ErrorKind::NotFound => backend.touch(&twin),
            (touched, _) => touched,
        };
        touched.map_err(self.storage.failed("write", &key))
    }

    /// Starts a blob that is too large to hold in memory.
    pub fn writer(&self) -> Result<BlobWriter> {
        let staged =
            self.storage.files.stage(Lifetime::Long).map_err(self.storage.failed("write", "a blob"))?;
        Ok(BlobWriter {
            blobs: self.clone(),
            staged,
            hasher: self.algorithm().hasher(),
            head: Vec::new(),
            size: 0,
        })
    }
}

/// A file that cannot be read is not equal, so that writing it again repairs it.
fn equals(file: &mut dyn Read, content: &[u8]) -> bool {
    let mut buffer = vec![0; content.len().min(CHUNK)];
    content
        .chunks(CHUNK)
        .all(|chunk| file.read_exact(&mut buffer[..chunk.len()]).is_ok() && buffer.starts_with(chunk))
}

pub struct BlobWriter {
    blobs: Blobs,
    staged: Box<dyn Staged>,
    hasher: Hasher,
    head: Vec<u8>,
    size: u64,
}

impl BlobWriter {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.head.extend(bytes.iter().take(SIGNATURE_LEN - self.head.len()));
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        self.staged.write_all(bytes).map_err(self.blobs.storage.failed("write", "a blob"))
    }

    /// Describes what has been written so far.
    pub fn blob(&self) -> Blob {
        Blob { digest: self.hasher.clone().finish(), file_type: FileType::of(&self.head), size: self.size }
    }

    /// Names the blob, unless a sound copy is there. It must be claimed already, or a step must be running.
    /// Returns its size if it was new to the store, and else 0.
    pub fn finish(mut self, work: &Work) -> Result<u64> {
        let (blobs, blob) = (&self.blobs, self.blob());
        let key = blobs.key(&blob.digest, blob.file_type);
        let found = blobs.find_as(blob.digest, blob.file_type)?;
        if found.is_some_and(|file| file.size == blob.size || blobs.may_be_recompressed(&key, file.size)) {
            let verified = blobs.verify(&blob, work);
            if matches!(verified, Ok(()) | Err(Error::Interrupted)) {
                return verified.map(|()| 0);
            }
        }
        blobs
            .publish_blob(&mut *self.staged, &key, found.is_some())
            .map_err(blobs.storage.failed("write", &key))?;
        Ok(if found.is_none() { blob.size } else { 0 })
    }
}
