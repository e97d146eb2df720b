//! Copies blobs to another store, which may have another key and another hash.

use std::collections::{HashMap, HashSet};

use super::reader::{CHUNK, WRONG_HASH};
use super::{Blob, BlobFile, Blobs, Commit, Stem, Verifier};
use crate::Result;
use crate::backend::json::damaged;
use crate::hash::Digest;
use crate::work::Work;

pub struct Transfer<'a> {
    source: &'a Blobs,
    target: &'a Blobs,
    /// It verifies the blobs that the target has already.
    verifier: &'a Verifier,
    /// Whether the target has erased a blob, by the hash that it has there.
    is_erased: Box<dyn Fn(&Digest) -> bool + Sync + 'a>,
    /// It keeps the target's prune from the copies until their roots are there.
    commit: Commit,
    /// For each blob that is in the target now, the hash that it has there.
    pub digests: HashMap<Digest, Digest>,
    /// The blobs that were not sent, since the target has erased them.
    pub erased: HashSet<Digest>,
    /// Why each of these files could not be read.
    pub failures: HashMap<Stem, String>,
    pub sent: usize,
    pub bytes_sent: u64,
}

impl<'a> Transfer<'a> {
    pub fn new(
        source: &'a Blobs,
        target: &'a Blobs,
        verifier: &'a Verifier,
        is_erased: impl Fn(&Digest) -> bool + Sync + 'a,
    ) -> Self {
        let ((digests, erased, failures), is_erased) = (Default::default(), Box::new(is_erased));
        let commit = target.commit();
        Self {
            source,
            target,
            verifier,
            is_erased,
            commit,
            digests,
            erased,
            failures,
            sent: 0,
            bytes_sent: 0,
        }
    }

    /// Takes each file with its hash, where that is known. The progress counts the files' sizes.
    pub fn send(&mut self, files: Vec<(BlobFile, Option<Digest>)>, work: &Work) -> Result<()> {
        let (source, target) = (self.source, self.target);
        let identified = work.map(files, usize::MAX, |buffer: &mut Vec<u8>, (file, digest)| {
            let identified = self.identify(&file, digest, buffer, work);
            Ok((file, identified))
        })?;
        work.check()?;
        let mut wanted = Vec::new();
        for (file, identified) in identified {
            match identified {
                Ok(Some((blob, digest))) if (self.is_erased)(&digest) => {
                    self.erased.insert(blob.digest);
                }
                Ok(Some((blob, digest))) => wanted.push((file, blob, digest)),
                Ok(None) => {}
                Err(error) => drop(self.failures.insert(file.stem, error.to_string())),
            }
        }
        if wanted.is_empty() {
            return Ok(());
        }
        // The claim comes first, so that what the listing shows is sure to stay.
        self.commit.step(work)?.claim(wanted.iter().map(|(.., digest)| digest))?;
        let there: HashMap<Stem, BlobFile> =
            target.list()?.into_iter().map(|file| (file.stem, file)).collect();
        work.set_done(0);
        let verifier = self.verifier;
        let results = work.map(wanted, usize::MAX, |buffer: &mut Vec<u8>, (file, blob, digest)| {
            let result = match there.get(&target.stem(&digest)) {
                Some(found) if matches!(verifier.damage(target, found, buffer, work), Ok(None)) => {
                    Ok((target.blob_of(found, digest), false))
                }
                _ => copy(source, &blob, target, work)?.map(|copy| (copy, true)),
            };
            work.add_done(file.stored_size);
            Ok((file.stem, blob.digest, result))
        })?;
        let mut copies = Vec::new();
        for (stem, digest, result) in results {
            match result {
                Ok((copy, is_sent)) => {
                    self.digests.insert(digest, copy.digest);
                    self.sent += usize::from(is_sent);
                    self.bytes_sent += if is_sent { copy.size } else { 0 };
                    copies.push(copy);
                }
                Err(error) => drop(self.failures.insert(stem, error.to_string())),
            }
        }
        target.sync(&copies)
    }

    /// Fails if the target's prune may have taken this writer for dead.
    pub fn confirm(&self) -> Result<()> {
        self.commit.confirm()
    }

    /// Returns the blob and its hash in the target, or `None` if it has been pruned meanwhile.
    fn identify(
        &self,
        file: &BlobFile,
        digest: Option<Digest>,
        buffer: &mut Vec<u8>,
        work: &Work,
    ) -> Result<Option<(Blob, Digest)>> {
        let (source, algorithms) = (self.source, [self.source.algorithm(), self.target.algorithm()]);
        let digest = digest.or((!source.storage.is_encrypted()).then_some(file.stem.0));
        if let Some(digest) = digest.filter(|_| algorithms[0] == algorithms[1]) {
            return Ok(Some((source.blob_of(file, digest), digest)));
        }
        match source
            .hash_file(&file.key, algorithms, buffer, work)
            .map_err(source.storage.failed("read", &file.key))?
        {
            Some([own, _]) if source.stem(&own) != file.stem => {
                Err(damaged(&source.storage.describe(&file.key), WRONG_HASH))
            }
            hashed => Ok(hashed.map(|[own, other]| (source.blob_of(file, own), other))),
        }
    }
}

/// The inner error is the source's, and concerns only this blob.
fn copy(source: &Blobs, blob: &Blob, target: &Blobs, work: &Work) -> Result<Result<Blob>> {
    let mut writer = target.writer()?;
    let mut reader = match source.reader_of_any_size(blob) {
        Ok(reader) => reader,
        Err(error) => return Ok(Err(error)),
    };
    loop {
        work.check()?;
        match reader.next_chunk(CHUNK) {
            Ok(Some(chunk)) => writer.write(chunk)?,
            Ok(None) => break,
            Err(error) => return Ok(Err(error)),
        }
    }
    let copy = writer.blob();
    writer.finish(work)?;
    Ok(Ok(copy))
}
