//! A pin is a set of immutable pieces.
//!
//! A piece is named by its content, so writers never meet, packing the same thing twice adds nothing, and damage shows.

use std::collections::{BTreeSet, HashSet};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::merge::{OwnPiece, OwnPieces};
use crate::backend::json::{damaged, parse_versioned, to_json};
use crate::backend::{Listing, Lock, Storage};
use crate::fork::without_fork;
use crate::hash::{Algorithm, Digest};
use crate::store::{PINS, Store};
use crate::work::Work;
use crate::{Error, Result};

const VERSION: u32 = 1;
pub(super) const BLOBS_PER_PIECE: usize = 50_000;
/// Fewer pieces are listed in under a millisecond.
const CACHE_LISTING_FROM: usize = 1000;
/// A listing of `pins/` is used for this many times as long as it took to make.
const LISTING_LIFE: u32 = 20;

/// The pin that a pack writes to.
#[derive(Clone, Copy)]
pub enum Pin<'a> {
    /// A name that the caller chose. It collects the blobs of any number of documents.
    Shared(&'a str),
    /// The path of one packed file. `replaces` says that there is a file at that path now.
    OfFile { path: &'a str, replaces: bool },
}

/// What this process remembers of `pins/`.
#[derive(Default)]
pub(crate) struct KeyCache {
    /// All keys, and when they expire. Without it, packing a folder would list them for each file.
    listing: Mutex<Option<(BTreeSet<String>, Instant)>>,
    pub(super) own: Mutex<OwnPieces>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    version: u32,
    pub name: String,
    pub blobs: Vec<String>,
}

impl Store {
    pub(crate) fn pin_prefix(&self, name: &str) -> String {
        format!("{PINS}/{}-", self.storage.short_name("pin", name.as_bytes()))
    }

    fn piece_key(&self, name: &str, json: &[u8]) -> String {
        let extension = if self.storage.is_encrypted() { "" } else { ".json" };
        format!("{}{}{extension}", self.pin_prefix(name), self.storage.short_name("piece", json))
    }

    fn with_listing<T>(&self, action: impl FnOnce(&mut BTreeSet<String>) -> T) -> Option<T> {
        without_fork(|| {
            let mut listing = self.pin_keys.listing.lock();
            listing.take_if(|(_, expiry)| Instant::now() >= *expiry);
            listing.as_mut().map(|(keys, _)| action(keys))
        })
    }

    pub(super) fn write_piece(&self, storage: &Storage, name: &str, digests: &[Digest]) -> Result<OwnPiece> {
        let blobs = digests.iter().map(|digest| self.blobs.reference(digest)).collect();
        let json = to_json(&Piece { version: VERSION, name: name.into(), blobs });
        let key = self.piece_key(name, &json);
        storage.with_parity().write_file(&key, &json)?;
        self.with_listing(|keys| keys.insert(key.clone()));
        Ok(OwnPiece { key, size: storage.protected_json_size(json.len()), digests: digests.into() })
    }

    pub(crate) fn remove_pieces(&self, keys: &[String], work: &Work) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        self.storage.remove_files(PINS, keys.into(), work)?;
        self.with_listing(|listed| keys.iter().for_each(|key| _ = listed.remove(key)));
        Ok(())
    }

    /// Writes pieces for the digests, and returns their keys.
    fn add_to_pin(&self, name: &str, digests: &BTreeSet<Digest>) -> Result<Vec<String>> {
        let digests: Vec<_> = digests.iter().copied().collect();
        digests
            .chunks(BLOBS_PER_PIECE)
            .map(|part| Ok(self.write_piece(&self.storage, name, part)?.key))
            .collect()
    }

    /// Must be called within a step.
    pub(crate) fn write_pin(&self, pin: Pin, digests: &BTreeSet<Digest>, work: &Work) -> Result<()> {
        let (path, replaces) = match pin {
            Pin::Shared(name) => return self.add_to_shared_pin(name, digests, work),
            Pin::OfFile { path, replaces } => (path, replaces),
        };
        let prefix = self.pin_prefix(path);
        let _lock = self.storage.lock(Lock::File(&prefix), work)?;
        let (mut earlier_keys, earlier) = self.read_pin(path, work)?;
        // Unless this file only grew, the document that had its path may live on under another name.
        if !(replaces && earlier.is_subset(digests)) {
            self.add_to_pin(&earlier_pin(path, &earlier), &earlier)?;
        }
        let keys = self.add_to_pin(path, digests)?;
        earlier_keys.retain(|key| !keys.contains(key));
        self.remove_pieces(&earlier_keys, work)
    }

    /// The keys of a pin's pieces that are sound, and their blobs.
    fn read_pin(&self, name: &str, work: &Work) -> Result<(Vec<String>, BTreeSet<Digest>)> {
        let (mut keys, mut blobs) = (Vec::new(), BTreeSet::new());
        for key in self.piece_keys(name)? {
            work.check()?;
            let json = self.storage.unless_damaged(&key, self.storage.read_whole(&key))?;
            // A damaged piece stays where it is, and stops prune until it is repaired or removed.
            if let Some(Ok(piece)) = json.map(|json| self.parse_piece(&key, json)) {
                blobs.extend(piece.blobs.iter().filter_map(|blob| self.blobs.digest_of(blob)));
                keys.push(key);
            }
        }
        Ok((keys, blobs))
    }

    /// Lists a pin's pieces. In a folder, it may miss a piece that another process has written a moment ago.
    pub(crate) fn piece_keys(&self, name: &str) -> Result<Vec<String>> {
        let prefix = self.pin_prefix(name);
        let cached = self.with_listing(|keys| keys_starting(keys, &prefix));
        // A piece that is gone may have been merged into one that the cache lacks.
        let are_there =
            |keys: &Vec<String>| keys.iter().all(|key| matches!(self.storage.files.size(key), Ok(Some(_))));
        cached.filter(are_there).map_or_else(|| self.list_pieces(&prefix), Ok)
    }

    fn list_pieces(&self, prefix: &str) -> Result<Vec<String>> {
        if let Some(keys) =
            self.storage.backend.keys_starting(prefix).map_err(self.storage.failed("list", PINS))?
        {
            return Ok(keys);
        }
        let started = Instant::now();
        let all: BTreeSet<_> = self.storage.keys_in(PINS)?.into_iter().collect();
        let keys = keys_starting(&all, prefix);
        let expiry = Instant::now() + LISTING_LIFE * started.elapsed();
        let listing = (all.len() >= CACHE_LISTING_FROM).then_some((all, expiry));
        without_fork(|| *self.pin_keys.listing.lock() = listing);
        Ok(keys)
    }

    pub(crate) fn has_pin(&self, name: &str) -> Result<bool> {
        Ok(!self.piece_keys(name)?.is_empty())
    }

    /// The pin of the packed file at `path`, which needs `digests`. Another file may have taken the path's pin.
    pub(crate) fn pin_of_file(&self, path: &str, digests: &BTreeSet<Digest>, work: &Work) -> Result<String> {
        let earlier = earlier_pin(path, digests);
        let has_moved = self.has_pin(&earlier)? && self.read_pin(path, work)?.1 != *digests;
        Ok(if has_moved { earlier } else { path.into() })
    }

    /// A piece that has been merged since it was listed reads as its whole pin, so that a reader without a lock
    /// misses no blob.
    pub(crate) fn read_piece(&self, key: &str) -> Result<Option<Piece>> {
        if let Some(piece) = self.read_exact_piece(key)? {
            return Ok(Some(piece));
        }
        let (mut whole, mut seen) = (None::<Piece>, HashSet::new());
        loop {
            let mut keys = self.list_pieces(prefix_of(key))?;
            if seen.is_empty() && keys.iter().any(|listed| listed == key) {
                return Ok(None);
            }
            keys.retain(|key| seen.insert(key.clone()));
            let mut is_complete = true;
            for key in keys {
                Work::current().check()?;
                match (self.read_exact_piece(&key)?, &mut whole) {
                    (Some(piece), Some(whole)) => whole.blobs.extend(piece.blobs),
                    (Some(piece), None) => whole = Some(piece),
                    (None, _) => is_complete = false,
                }
            }
            if is_complete {
                return Ok(whole);
            }
        }
    }

    fn read_exact_piece(&self, key: &str) -> Result<Option<Piece>> {
        self.storage.read_file(key)?.map(|json| self.parse_piece(key, json)).transpose()
    }

    fn parse_piece(&self, key: &str, mut json: Vec<u8>) -> Result<Piece> {
        let piece: Piece = parse_versioned(&json, VERSION, &self.storage.describe(key))?;
        // A checkout on Windows may have added carriage returns.
        json.retain(|byte| *byte != b'\r');
        if self.piece_key(&piece.name, &json) != key {
            return Err(damaged(&self.storage.describe(key), "its content does not match its name"));
        }
        Ok(piece)
    }

    /// Writes a piece again without some blobs. It needs prune's lock.
    pub(crate) fn remove_from_piece(&self, key: &str, digests: &BTreeSet<Digest>, work: &Work) -> Result<()> {
        let Some(Piece { name, blobs, .. }) = self.read_exact_piece(key)? else { return Ok(()) };
        let others = blobs
            .iter()
            .filter_map(|blob| self.blobs.digest_of(blob))
            .filter(|other| !digests.contains(other));
        self.add_to_pin(&name, &others.collect())?;
        self.remove_pieces(&[key.into()], work)
    }

    pub fn pins(&self, work: &Work) -> Result<Listing<String>> {
        let mut keys = self.storage.keys_in(PINS)?;
        // One piece of each pin is enough to learn its name.
        keys.dedup_by(|later, earlier| prefix_of(later) == prefix_of(earlier));
        let mut names = self
            .storage
            .read_each(PINS, keys, work, |key| Ok(self.read_piece(key)?.map(|piece| piece.name)))?;
        names.found.sort();
        Ok(names)
    }

    pub(crate) fn remove_pin(&self, name: &str, work: &Work) -> Result<()> {
        let prefix = self.pin_prefix(name);
        if self.list_pieces(&prefix)?.is_empty() {
            return Err(Error::Store(format!(
                "{} has no pin {name:?}; `pins` lists them",
                self.storage.location()
            )));
        }
        self.storage.upgrade_unless_full(work)?;
        // Without the locks, a merge could bring the pin back.
        let _step = self.storage.lock(Lock::Step, work)?;
        let _lock = self.storage.lock(Lock::File(&prefix), work)?;
        self.remove_pieces(&self.list_pieces(&prefix)?, work)
    }
}

/// The start of a piece's key, which all pieces of its pin share.
pub(super) fn prefix_of(key: &str) -> &str {
    key.split_inclusive('-').next().unwrap_or(key)
}

fn keys_starting(keys: &BTreeSet<String>, prefix: &str) -> Vec<String> {
    keys.range(prefix.to_owned()..).take_while(|key| key.starts_with(prefix)).cloned().collect()
}

/// The name under which a document keeps its blobs once another has taken its path.
fn earlier_pin(path: &str, digests: &BTreeSet<Digest>) -> String {
    let mut hasher = Algorithm::Sha256.hasher();
    for digest in digests {
        hasher.update(&digest.0);
    }
    format!("{path}#{}", hex::encode(&hasher.finish().0[..6]))
}
