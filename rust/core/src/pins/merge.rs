//! Keeps pins small. A writer adds only what a pin lacks and merges its own pieces, and prune merges the rest.
//!
//! A merged piece is written before those that it replaces are removed, so a crash only leaves a blob named twice.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::pieces::{BLOBS_PER_PIECE, prefix_of};
use crate::backend::{Guard, LOOKUP_COST, Lock};
use crate::fork::without_fork;
use crate::hash::Digest;
use crate::store::{PINS, Store};
use crate::work::Work;
use crate::{Error, Result};

/// A writer merges this many pieces of like size.
const MERGED_AT_ONCE: usize = 32;
/// A blob's name is merged at most this often. By then its piece fills many blocks of a disk.
const MERGE_LEVELS: u32 = 2;
/// A writer forgets its pieces once they take about this much memory.
const MAX_REMEMBERED_BYTES: usize = 16 << 20;

/// A piece that this process has written. Its key follows from its content, so if a file has that key, it still
/// pins these blobs.
pub(crate) struct OwnPiece {
    pub key: String,
    pub size: u64,
    /// These are sorted.
    pub digests: Vec<Digest>,
}

impl OwnPiece {
    pub fn holds(&self, digest: &Digest) -> bool {
        self.digests.binary_search(digest).is_ok()
    }

    fn level(&self) -> u32 {
        self.digests.len().max(1).ilog(MERGED_AT_ONCE)
    }

    fn memory(&self) -> usize {
        512 + size_of_val(&self.digests[..])
    }
}

/// By the name of their pin, the oldest first.
#[derive(Default)]
pub(crate) struct OwnPieces {
    by_pin: HashMap<String, Vec<Arc<OwnPiece>>>,
    memory: usize,
}

impl OwnPieces {
    /// Returns the pieces that are now due to be merged, and forgets those.
    fn add(&mut self, name: &str, piece: OwnPiece) -> Vec<Arc<OwnPiece>> {
        if self.memory > MAX_REMEMBERED_BYTES {
            *self = Self::default();
        }
        self.memory += piece.memory();
        let (level, pieces) = (piece.level(), self.by_pin.entry(name.into()).or_default());
        pieces.push(piece.into());
        let is_due = pieces.iter().filter(|piece| piece.level() == level).count() >= MERGED_AT_ONCE;
        self.take(name, |piece| is_due && level < MERGE_LEVELS && piece.level() == level)
    }

    fn take(&mut self, name: &str, wanted: impl Fn(&OwnPiece) -> bool) -> Vec<Arc<OwnPiece>> {
        let Some(pieces) = self.by_pin.get_mut(name) else { return Vec::new() };
        let taken: Vec<_> = pieces.extract_if(.., |piece| wanted(piece)).collect();
        self.memory -= taken.iter().map(|piece| piece.memory()).sum::<usize>();
        taken
    }
}

impl Store {
    fn with_own_pieces<T>(&self, action: impl FnOnce(&mut OwnPieces) -> T) -> T {
        without_fork(|| action(&mut self.pin_keys.own.lock()))
    }

    /// The pieces of a pin that this process has written.
    /// Another process may have removed any of them. [`Self::not_yet_pinned`] finds that out.
    pub(crate) fn own_pieces(&self, name: &str) -> Vec<Arc<OwnPiece>> {
        self.with_own_pieces(|own| own.by_pin.get(name).cloned().unwrap_or_default())
    }

    /// Returns those of the pieces that are still in the store, and forgets the others.
    fn still_there(&self, name: &str, pieces: Vec<Arc<OwnPiece>>, work: &Work) -> Result<Vec<Arc<OwnPiece>>> {
        let cost = pieces.len() * LOOKUP_COST / 8;
        let found = work.map(pieces, cost, |(): &mut (), piece| {
            let size =
                self.storage.backend.size(&piece.key).map_err(self.storage.failed("read", &piece.key))?;
            if size == Some(piece.size) {
                return Ok(Some(piece));
            }
            self.with_own_pieces(|own| own.take(name, |other| other.key == piece.key));
            Ok(None)
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Returns, in order, the digests that none of this process's pieces pins at this moment.
    pub(crate) fn not_yet_pinned(
        &self,
        name: &str,
        digests: &BTreeSet<Digest>,
        work: &Work,
    ) -> Result<Vec<Digest>> {
        let mut rest: Vec<_> = digests.iter().copied().collect();
        let mut pieces = self.own_pieces(name);
        pieces.retain(|piece| {
            if piece.digests.len() < rest.len() {
                piece.digests.iter().any(|digest| digests.contains(digest))
            } else {
                rest.iter().any(|digest| piece.holds(digest))
            }
        });
        for piece in self.still_there(name, pieces, work)? {
            rest.retain(|digest| !piece.holds(digest));
        }
        Ok(rest)
    }

    /// Adds the digests that a pin may lack. Must be called within a step.
    pub(crate) fn add_to_shared_pin(
        &self,
        name: &str,
        digests: &BTreeSet<Digest>,
        work: &Work,
    ) -> Result<()> {
        for digests in self.not_yet_pinned(name, digests, work)?.chunks(BLOBS_PER_PIECE) {
            let mut newest = Some(self.write_piece(&self.storage, name, digests)?);
            while let Some(piece) = newest {
                let due = self.with_own_pieces(|own| own.add(name, piece));
                newest = if due.is_empty() { None } else { self.merge_own_pieces(name, due, work)? };
            }
        }
        Ok(())
    }

    /// Replaces pieces with one that holds all of them, so writers that merge at once lose nothing.
    fn merge_own_pieces(
        &self,
        name: &str,
        pieces: Vec<Arc<OwnPiece>>,
        work: &Work,
    ) -> Result<Option<OwnPiece>> {
        // The lock keeps a merge from bringing back what an unpin is removing.
        let _lock = self.storage.lock(Lock::File(&self.pin_prefix(name)), work)?;
        let pieces = self.still_there(name, pieces, work)?;
        let digests: BTreeSet<_> = pieces.iter().flat_map(|piece| &piece.digests).copied().collect();
        if digests.is_empty() {
            return Ok(None);
        }
        let merged = self.write_piece(&self.storage, name, &Vec::from_iter(digests))?;
        let replaced = pieces.iter().map(|piece| piece.key.clone()).filter(|key| *key != merged.key);
        self.remove_pieces(&replaced.collect::<Vec<_>>(), work)?;
        Ok(Some(merged))
    }

    /// Gives each pin the fewest pieces that hold it.
    pub(crate) fn merge_pins(&self, prune_lock: &dyn Guard, work: &Work) -> Result<()> {
        // The pieces that are replaced may have reached the disk, so a power cut must not take the new ones.
        let mut durable = self.storage.clone();
        durable.durable = true;
        let keys = self.storage.keys_in(PINS)?;
        for keys in keys.chunk_by(|a, b| prefix_of(a) == prefix_of(b)).filter(|keys| keys.len() > 1) {
            let (mut name, mut digests) = (String::new(), BTreeSet::new());
            let pieces = self.storage.read_each(PINS, keys.into(), work, |key| self.read_piece(key))?;
            if let Some((_, cause)) = pieces.unreadable.into_iter().next() {
                return Err(Error::Store(cause));
            }
            for piece in pieces.found {
                name = piece.name;
                digests.extend(piece.blobs.iter().filter_map(|blob| self.blobs.digest_of(blob)));
            }
            if keys.len() <= digests.len().div_ceil(BLOBS_PER_PIECE) {
                continue;
            }
            let mut replaced = keys.to_vec();
            for digests in Vec::from_iter(digests).chunks(BLOBS_PER_PIECE) {
                prune_lock.confirm().map_err(self.storage.failed("merge", PINS))?;
                let merged = self.write_piece(&durable, &name, digests)?;
                replaced.retain(|key| *key != merged.key);
            }
            prune_lock.confirm().map_err(self.storage.failed("merge", PINS))?;
            self.remove_pieces(&replaced, work)?;
        }
        Ok(())
    }
}
