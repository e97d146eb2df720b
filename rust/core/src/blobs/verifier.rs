//! Verifies blobs and frames, without downloading the same object every night.
//!
//! A file in a folder is read once in every run, since a disk can change it without a trace. An object in a bucket is read
//! again only when its tag has changed. The tags that have passed are a hint in `cache/`.

use std::collections::HashSet;

use parking_lot::Mutex;

use super::reader::WRONG_HASH;
use super::receipts::{Receipt, read_receipts, receipt, write_receipts};
use super::{BlobFile, Blobs, FileType};
use crate::Result;
use crate::backend::{CACHE, Storage};
use crate::hash::Digest;
use crate::work::Work;

#[derive(Default)]
pub struct Verifier {
    /// The storage and the key of the hint.
    hint: Option<(Storage, String)>,
    earlier: HashSet<Receipt>,
    passed: Mutex<HashSet<Receipt>>,
}

impl Verifier {
    /// Verifies the files of `subject`, and keeps the hint in `keeper`. The default one reads everything.
    pub fn remembering(subject: &Storage, keeper: &Storage) -> Self {
        if !subject.backend.is_remote() {
            return Self::default();
        }
        let key =
            format!("{CACHE}/verified-{}", keeper.short_name("verified", subject.location().as_bytes()));
        let earlier = read_receipts(keeper, &key);
        Self { hint: Some((keeper.clone(), key)), earlier, passed: Mutex::default() }
    }

    /// Returns why a listed file is damaged. One that is gone by now is not.
    pub fn damage(
        &self,
        blobs: &Blobs,
        file: &BlobFile,
        buffer: &mut Vec<u8>,
        work: &Work,
    ) -> Result<Option<String>> {
        if self.knows(receipt(&file.key, file.tag.as_deref().unwrap_or_default())) {
            return Ok(None);
        }
        match blobs.hash_file(&file.key, [blobs.algorithm()], buffer, work) {
            Ok(None) => Ok(None),
            Ok(Some([digest])) if blobs.stem(&digest) == file.stem => {
                self.trust(file);
                Ok(None)
            }
            Ok(Some(_)) => Ok(Some(WRONG_HASH.into())),
            Err(cause) if cause.kind() == std::io::ErrorKind::InvalidData => Ok(Some(cause.to_string())),
            Err(cause) => Err(blobs.storage.failed("read", &file.key)(cause)),
        }
    }

    /// Whether a blob or a frame is there, and matches its hash.
    pub fn is_intact(&self, blobs: &Blobs, digest: Digest, file_type: FileType, work: &Work) -> Result<bool> {
        let (storage, key) = (&blobs.storage, blobs.key(&digest, file_type));
        let receipt =
            storage.backend.tag(&key).map_err(storage.failed("read", &key))?.map(|tag| receipt(&key, &tag));
        if receipt.is_some_and(|receipt| self.knows(receipt)) {
            return Ok(true);
        }
        let hashed = blobs.hash_file(&key, [blobs.algorithm()], &mut Vec::new(), work);
        let is_intact = storage.unless_damaged(&key, hashed)? == Some([digest]);
        self.passed.lock().extend(receipt.filter(|_| is_intact));
        Ok(is_intact)
    }

    fn knows(&self, receipt: Receipt) -> bool {
        let mut passed = self.passed.lock();
        passed.extend(self.earlier.get(&receipt));
        passed.contains(&receipt)
    }

    /// Takes a file as intact, since it has just been written or read.
    pub fn trust(&self, file: &BlobFile) {
        self.passed.lock().insert(receipt(&file.key, file.tag.as_deref().unwrap_or_default()));
    }

    /// Writes the hint. With `has_seen_all`, it drops the files that were not met.
    pub fn save(&self, has_seen_all: bool) {
        let Some((keeper, key)) = &self.hint else { return };
        let mut receipts = self.passed.lock().clone();
        if !has_seen_all {
            receipts.extend(&self.earlier);
        }
        if receipts != self.earlier {
            write_receipts(keeper, key, receipts);
        }
    }
}
