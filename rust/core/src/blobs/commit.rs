//! Carries blobs safely from being written to being named by a root.
//!
//! A writer works in short steps, during which no prune runs. Before a step ends it claims the blobs that it
//! wrote or found. Prune spares what a living writer has claimed, so a long pack neither blocks it nor
//! loses to it.

use super::{Blob, BlobKind, Blobs, FileType};
use crate::backend::{Claim, Guard, Lock};
use crate::hash::Digest;
use crate::work::Work;
use crate::{Error, Result};

/// Syncing this many blobs at once keeps the list of their names short.
const SYNC_EVERY: usize = 50_000;
const RENEWED_IN_A_STEP: usize = 64;

pub struct Commit {
    blobs: Blobs,
    claim: Option<Box<dyn Claim>>,
    /// The keys of the files that must reach the disk before a root names them.
    unsynced: Vec<String>,
    /// All that the claim names, so that it can be written again.
    claimed: Vec<Digest>,
    /// The claimed files that were in the store.
    required: Vec<(BlobKind, Digest, FileType)>,
}

pub struct Step<'c> {
    commit: &'c mut Commit,
    lock: Box<dyn Guard>,
}

impl Blobs {
    pub fn commit(&self) -> Commit {
        Commit {
            blobs: self.clone(),
            claim: None,
            unsynced: Vec::new(),
            claimed: Vec::new(),
            required: Vec::new(),
        }
    }

    /// Makes blobs survive a power cut, if the store is durable.
    pub(crate) fn sync(&self, blobs: &[Blob]) -> Result<()> {
        let mut commit = self.commit();
        commit.sync_later(self, blobs);
        commit.sync_blobs()
    }

    /// Writes verified files again with new parity.
    pub(crate) fn renew_parity(&self, keys: &[String], work: &Work) -> Result<()> {
        let mut commit = self.commit();
        for keys in keys.chunks(RENEWED_IN_A_STEP) {
            let step = commit.step(work)?;
            work.map(keys.iter().collect(), usize::MAX, |(): &mut (), key| {
                step.confirm()?;
                self.storage.renew_parity(key, work)
            })?;
        }
        Ok(())
    }
}

impl Commit {
    pub(crate) fn step(&mut self, work: &Work) -> Result<Step<'_>> {
        if self.unsynced.len() >= SYNC_EVERY {
            self.sync_blobs()?;
        }
        self.blobs.storage.upgrade(work)?;
        let lock = self.blobs.storage.lock(Lock::Step, work)?;
        if self.claim.as_ref().is_some_and(|claim| claim.is_lost()) {
            self.claim_again()?;
        }
        Ok(Step { lock, commit: self })
    }

    /// Replaces a claim that has been removed, unless a prune has taken one of its files since.
    fn claim_again(&mut self) -> Result<()> {
        let storage = &self.blobs.storage;
        let frames = Blobs::frames(storage);
        for (kind, digest, file_type) in &self.required {
            let key = &if *kind == BlobKind::Frame { &frames } else { &self.blobs }.key(digest, *file_type);
            if self.blobs.present_key(key).map_err(storage.failed("read", key))?.is_none() {
                return Err(Error::Store(format!(
                    "{} was pruned while it was being written, since tmp/ had been emptied; try again",
                    storage.describe(key)
                )));
            }
        }
        let failed = storage.failed("write", "a claim");
        self.claim
            .insert(storage.backend.claim().map_err(&failed)?)
            .add(&lines(&self.blobs, &self.claimed))
            .map_err(failed)
    }

    /// Notes claimed files that must still be there when a root names them.
    pub(crate) fn require(&mut self, folder: &Blobs, files: impl IntoIterator<Item = (Digest, FileType)>) {
        self.required.extend(files.into_iter().map(|(digest, file_type)| (folder.kind, digest, file_type)));
    }

    fn sync_later<'b>(&mut self, folder: &Blobs, blobs: impl IntoIterator<Item = &'b Blob>) {
        if folder.storage.durable {
            self.unsynced.extend(blobs.into_iter().map(|blob| folder.key(&blob.digest, blob.file_type)));
        }
    }

    /// Fails if a prune may have taken this writer for dead.
    pub(crate) fn confirm(&self) -> Result<()> {
        let confirmed = self.claim.as_ref().map_or(Ok(()), |claim| claim.confirm());
        confirmed.map_err(self.blobs.storage.failed("finish", "a commit"))
    }

    /// Must be called before a root names the blobs.
    pub(crate) fn sync_blobs(&mut self) -> Result<()> {
        let storage = &self.blobs.storage;
        self.blobs.sync_keys(&std::mem::take(&mut self.unsynced)).map_err(storage.failed("sync", "blobs"))
    }
}

/// The format spells a claimed digest like a blob's key. Prune ignores the extension.
fn lines(blobs: &Blobs, digests: &[Digest]) -> Vec<u8> {
    digests.iter().flat_map(|digest| (blobs.key_of(digest) + "\n").into_bytes()).collect()
}

impl Step<'_> {
    /// Claims blobs that a root is going to name. Those that were there already are synced too, since whoever
    /// wrote them may not have done so yet.
    pub(crate) fn add<'b>(&mut self, blobs: impl IntoIterator<Item = &'b Blob> + Clone) -> Result<()> {
        self.add_in(&self.commit.blobs.clone(), blobs)
    }

    /// Like [`Self::add`], for the files of another folder than the commit's.
    pub(crate) fn add_in<'b>(
        &mut self,
        folder: &Blobs,
        blobs: impl IntoIterator<Item = &'b Blob> + Clone,
    ) -> Result<()> {
        self.commit.sync_later(folder, blobs.clone());
        self.commit.require(folder, blobs.clone().into_iter().map(|blob| (blob.digest, blob.file_type)));
        self.claim(blobs.into_iter().map(|blob| &blob.digest))
    }

    /// Keeps prune from removing these, until the commit is dropped.
    pub(crate) fn claim<'d>(&mut self, digests: impl IntoIterator<Item = &'d Digest>) -> Result<()> {
        let Commit { blobs, claim, claimed, .. } = self.commit;
        let digests: Vec<Digest> = digests.into_iter().copied().collect();
        if digests.is_empty() {
            return Ok(());
        }
        let failed = blobs.storage.failed("write", "a claim");
        let claim = match claim {
            Some(claim) => claim,
            None => claim.insert(blobs.storage.backend.claim().map_err(&failed)?),
        };
        claim.add(&lines(blobs, &digests)).map_err(failed)?;
        claimed.extend(digests);
        self.confirm()
    }

    /// Fails if a prune may have taken this writer for dead.
    pub(crate) fn confirm(&self) -> Result<()> {
        self.commit.confirm()?;
        self.lock.confirm().map_err(self.commit.blobs.storage.failed("finish", "a commit"))
    }
}
