//! Carries blobs safely from being written to being named by a root.
//!
//! A writer works in short steps, during which no prune runs. Before a step ends it claims the blobs that it
//! wrote or found. Prune spares what a living writer has claimed, so a long pack neither blocks it nor
//! loses to it.

use std::io::Write;

use super::{Blob, Store};
use crate::Result;
use crate::hash::Digest;
use crate::work::Work;

/// Syncing this many blobs at once keeps the list of their names short.
const SYNC_EVERY: usize = 50_000;

pub struct Commit<'a> {
    store: &'a Store,
    claim: Option<Box<dyn Write + Send + Sync>>,
    unsynced: Vec<String>,
}

pub struct Step<'c, 'a> {
    commit: &'c mut Commit<'a>,
    _lock: Box<dyn Send>,
}

impl Store {
    pub fn commit(&self) -> Commit<'_> {
        Commit { store: self, claim: None, unsynced: Vec::new() }
    }
}

impl<'a> Commit<'a> {
    pub fn step<'c>(&'c mut self, work: &Work) -> Result<Step<'c, 'a>> {
        if self.unsynced.len() >= SYNC_EVERY {
            self.sync_blobs()?;
        }
        Ok(Step { _lock: self.store.backend.lock_shared(work)?, commit: self })
    }

    fn sync_blobs(&mut self) -> Result<()> {
        self.store
            .backend
            .sync(&std::mem::take(&mut self.unsynced))
            .map_err(self.store.failed("sync", "blobs"))
    }

    /// Adds claimed blobs to a pin, after they have reached the disk.
    pub fn pin<'d>(
        &mut self,
        name: &str,
        digests: impl Iterator<Item = &'d Digest>,
        work: &Work,
    ) -> Result<()> {
        let mut digests = digests.peekable();
        if digests.peek().is_none() {
            return Ok(());
        }
        self.sync_blobs()?;
        let store = self.store;
        let _step = self.step(work)?;
        store.write_pin(name, digests)
    }
}

impl Step<'_, '_> {
    pub fn claim<'b>(&mut self, blobs: impl IntoIterator<Item = &'b Blob>) -> Result<()> {
        let Commit { store, claim, unsynced } = self.commit;
        let keys: Vec<String> =
            blobs.into_iter().map(|blob| store.blob_key(&blob.digest, blob.file_type)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        let claim = match claim {
            Some(claim) => claim,
            None => claim.insert(store.backend.claim().map_err(store.failed("write", "a claim"))?),
        };
        claim.write_all((keys.join("\n") + "\n").as_bytes()).map_err(store.failed("write", "a claim"))?;
        if store.durable {
            // Reused blobs too: whoever wrote them may not have synced yet.
            unsynced.extend(keys);
        }
        Ok(())
    }
}
