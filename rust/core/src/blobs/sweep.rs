//! Goes through all the blobs: to list them, to hash them, and to remove those that nothing needs.

use std::collections::HashSet;
use std::io::{self, Read};
use std::time::SystemTime;

use super::reader::CHUNK;
use super::stored::twin_of;
use super::{Blob, BlobKind, Blobs, FileType, Stem};
use crate::Result;
use crate::backend::{Entry, Guard};
use crate::hash::{Algorithm, Digest, Hasher};
use crate::work::Work;

#[derive(Clone)]
pub struct BlobFile {
    pub kind: BlobKind,
    pub stem: Stem,
    pub key: String,
    file_type: FileType,
    /// The size of the file, which differs from that of the blob if it is encrypted or recompressed.
    pub stored_size: u64,
    pub modified: SystemTime,
    pub tag: Option<String>,
}

impl Blobs {
    /// Lists the files in the order of their keys. Those that the store did not write are left out.
    pub(crate) fn list(&self) -> Result<Vec<BlobFile>> {
        let mut files = self.list_once()?;
        if self.renames_recompressed() {
            // A PNG that is recompressed while its folder is listed can be missed under both names.
            let (folder, stems) = (self.kind.folder(), files.iter().map(|file| file.stem));
            let stems: HashSet<Stem> = stems.collect();
            let is_missed = |key: &String| {
                self.parse_key(key).is_some_and(|(stem, _)| !stems.contains(&stem)) && twin_of(key).is_some()
            };
            if self.storage.keys_in(folder)?.iter().any(is_missed) {
                files.extend(self.list_once()?.into_iter().filter(|file| is_missed(&file.key)));
            }
        }
        files.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(files)
    }

    fn list_once(&self) -> Result<Vec<BlobFile>> {
        let blob_file = |Entry { key, size, modified, tag }| {
            let (stem, file_type) = self.parse_key(&key)?;
            Some(BlobFile { kind: self.kind, stem, key, file_type, stored_size: size, modified, tag })
        };
        Ok(self.storage.entries(self.kind.folder())?.into_iter().filter_map(blob_file).collect())
    }

    /// Describes the blob in a listed file. It gets the file's size, which is too small if that is recompressed.
    pub(crate) fn blob_of(&self, file: &BlobFile, digest: Digest) -> Blob {
        Blob { digest, file_type: file.file_type, size: self.storage.files.content_size(file.stored_size) }
    }

    /// Makes the removal of files survive a power cut.
    pub(crate) fn sync_folder(&self) -> Result<()> {
        self.storage.sync_folder(self.kind.folder())
    }

    /// Hashes a file's content in several ways at once. Returns `None` if the file is no longer there.
    pub(crate) fn hash_file<const N: usize>(
        &self,
        key: &str,
        algorithms: [Algorithm; N],
        buffer: &mut Vec<u8>,
        work: &Work,
    ) -> io::Result<Option<[Digest; N]>> {
        let Some(mut file) = self.open_content(key, None)? else { return Ok(None) };
        let mut hashers = algorithms.map(Algorithm::hasher);
        buffer.resize(CHUNK, 0);
        loop {
            let len = file.reader.read(buffer)?;
            if len == 0 {
                return Ok(Some(hashers.map(Hasher::finish)));
            }
            for hasher in &mut hashers {
                hasher.update(&buffer[..len]);
            }
            work.check().map_err(io::Error::other)?;
        }
    }

    /// Returns the blobs that living writers have claimed, and the files that dead writers have left.
    pub(crate) fn claims(&self) -> Result<(HashSet<Stem>, Vec<Entry>)> {
        let writers = self.storage.backend.writers().map_err(self.storage.failed("read", "the claims"))?;
        let lines = String::from_utf8_lossy(&writers.claimed);
        let claimed = lines.lines().filter_map(|line| Some(self.parse_key(line)?.0)).collect();
        Ok((claimed, writers.leftovers))
    }

    /// Removes files. `prune_lock` must be the lock that keeps all writers out.
    pub(crate) fn remove(&self, files: Vec<BlobFile>, prune_lock: &dyn Guard, work: &Work) -> Result<()> {
        self.rebuilt.clear();
        work.map(files, 0, |(): &mut (), file| {
            let removed = prune_lock.confirm().and_then(|()| self.storage.backend.remove(&file.key));
            self.cache.forget(file.stem);
            removed.map_err(self.storage.failed("remove", &file.key))
        })?;
        Ok(())
    }
}
