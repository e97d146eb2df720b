//! Removing transcripts for their age. A marker for each keeps `collect` from storing the same state again.

use std::collections::BTreeSet;

use super::transcript::Header;
use super::{Archive, TRANSCRIPTS};
use crate::backend::{Lock, Storage, Summaries};
use crate::hash::Algorithm;
use crate::work::Work;
use crate::{Error, Result};

const EXPIRED: &str = "expired";
const MARKERS_IN_A_STEP: usize = 256;

impl Archive {
    /// Deletes a transcript, unless it has changed since `before`, in nanoseconds since 1970. Returns whether it did
    /// delete it.
    pub fn expire(&self, name: &str, before: i128, work: &Work) -> Result<bool> {
        self.storage.upgrade_unless_full(work)?;
        let _step = self.storage.lock(Lock::Step, work)?;
        let (_lock, key) = (self.lock_to_change(name, false, work)?, self.key_of(name));
        let Some(header) = self.header(name)?.filter(|header| header.modified < before) else {
            return Ok(false);
        };
        self.note_expired(&hash_of(name, &state_of(&header)), work)?;
        self.note_deleted(&key, work)?;
        self.storage.remove_files(TRANSCRIPTS, vec![key], work).map(|()| true)
    }

    /// Returns the name of the marker that expiring this state of a transcript leaves.
    /// `state` is a file's `<size>:<time in nanoseconds>`, or the size of a text that was no file.
    pub fn expiry_marker(&self, name: &str, state: &str) -> String {
        self.marker_of(&hash_of(name, state))
    }

    fn marker_of(&self, hash: &str) -> String {
        if self.storage.is_encrypted() {
            self.storage.short_name("expired", hash.as_bytes())
        } else {
            hash.into()
        }
    }

    /// Writes a marker, and must be called within a step. An encrypted marker holds its hash, from which a copy
    /// derives the name in another store.
    fn note_expired(&self, hash: &str, work: &Work) -> Result<()> {
        let marker = self.marker_of(hash);
        if self.storage.is_encrypted() {
            match self.storage.write_file(&format!("{EXPIRED}/{marker}"), hash.as_bytes()) {
                // An empty marker can be written on a full disk.
                Err(Error::Full(_)) => {}
                written => return written,
            }
        }
        self.storage.write_markers(EXPIRED, vec![marker], work)
    }

    /// Gives another store the markers that it lacks.
    pub(crate) fn send_expiry_markers(&self, target: &Self, work: &Work) -> Result<()> {
        let mut hashes = self.expiry_markers()?;
        if hashes.is_empty() {
            return Ok(());
        }
        if self.storage.is_encrypted() {
            hashes = self.read_expiry_markers(&target.storage, work)?;
        }
        let there = BTreeSet::from_iter(target.expiry_markers()?);
        hashes.retain(|hash| is_hash(hash) && !there.contains(&target.marker_of(hash)));
        for hashes in hashes.chunks(MARKERS_IN_A_STEP) {
            let _step = target.storage.lock(Lock::Step, work)?;
            work.map(hashes.iter().collect(), 0, |(): &mut (), hash| target.note_expired(hash, work))?;
        }
        Ok(())
    }

    /// Returns the hashes that encrypted markers hold. If one cannot be read, its log may only be collected again.
    fn read_expiry_markers(&self, keeper: &Storage, work: &Work) -> Result<Vec<String>> {
        let read = |key: &str| {
            Ok(self.storage.read_file(key)?.map(|hash| String::from_utf8_lossy(&hash).into_owned()))
        };
        let all = Summaries::for_copy(&self.storage, EXPIRED, keeper).all(work, read)?;
        Ok(all.found.into_iter().map(|(_, hash)| hash).collect())
    }

    pub fn expiry_markers(&self) -> Result<Vec<String>> {
        Ok(self.storage.keys_in(EXPIRED)?.iter().map(|key| key[EXPIRED.len() + 1..].into()).collect())
    }
}

fn hash_of(name: &str, state: &str) -> String {
    hex::encode(&Algorithm::Sha256.hash(format!("{name}\n{state}").as_bytes()).0[..16])
}

fn is_hash(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn state_of(header: &Header) -> String {
    match &header.fingerprint {
        Some(fingerprint) => fingerprint.split(':').take(2).collect::<Vec<_>>().join(":"),
        None => header.size.to_string(),
    }
}
