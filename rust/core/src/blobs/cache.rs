//! Keeps the verified bytes of remote attachments in memory, since every turn sends them again.
//!
//! It only serves reads. Whether a blob is in the store is always asked of the store.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::Mutex;

use super::reader::CHUNK;
use super::{Blob, Blobs, Stem};
use crate::fork::without_fork;
use crate::hash::Digest;
use crate::work::Work;
use crate::{Error, Result};

/// A larger blob is streamed.
const MAX_BLOB: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct Cache<const CAPACITY: usize = { 64 << 20 }>(Mutex<State>);

#[derive(Default)]
struct State {
    contents: BTreeMap<Stem, Bytes>,
    size: usize,
    /// How often a blob has been forgotten. A download that overlaps with that is not kept.
    removals: u64,
}

impl State {
    fn remove(&mut self, stem: Stem) {
        self.size -= self.contents.remove(&stem).map_or(0, |content| content.len());
    }

    fn insert(&mut self, stem: Stem, content: Bytes, capacity: usize) {
        self.remove(stem);
        // The next hash is as good as a random one. Turns read their attachments in a cycle, so dropping the
        // oldest would leave a conversation that is larger than the cache without a single hit.
        while self.size + content.len() > capacity
            && let Some((&next, _)) = self.contents.range(stem..).chain(&self.contents).next()
        {
            self.remove(next);
        }
        self.size += content.len();
        self.contents.insert(stem, content);
    }
}

impl<const CAPACITY: usize> Cache<CAPACITY> {
    fn with<T>(&self, job: impl FnOnce(&mut State) -> T) -> T {
        without_fork(|| job(&mut self.0.lock()))
    }

    pub fn get_or_make<E>(
        &self,
        stem: Stem,
        make: impl FnOnce() -> std::result::Result<Bytes, E>,
    ) -> std::result::Result<Bytes, E> {
        let (cached, removals) = self.with(|state| (state.contents.get(&stem).cloned(), state.removals));
        cached.map_or_else(|| make().inspect(|content| self.keep(stem, content, removals)), Ok)
    }

    /// `removals` is their count from before the content was read.
    fn keep(&self, stem: Stem, content: &Bytes, removals: u64) {
        self.with(|state| {
            if state.removals == removals {
                state.insert(stem, content.clone(), CAPACITY);
            }
        });
    }

    pub fn clear(&self) {
        self.with(|state| *state = State { removals: state.removals + 1, ..State::default() });
    }

    pub fn forget(&self, stem: Stem) {
        self.with(|state| {
            state.remove(stem);
            state.removals += 1;
        });
    }
}

impl Blobs {
    /// The verified content of a described blob, or `None` if it is not one to keep in memory.
    pub(crate) fn read_cached(&self, described: &Blob, work: &Work) -> Result<Option<Bytes>> {
        if !self.storage.backend.is_remote() || described.size > MAX_BLOB {
            return Ok(None);
        }
        let stem = self.stem(&described.digest);
        let (cached, removals) =
            self.cache.with(|state| (state.contents.get(&stem).cloned(), state.removals));
        if let Some(content) = cached.filter(|content| content.len() as u64 == described.size) {
            return Ok(Some(content));
        }
        // The described type is nearly always right, and trying it first saves a request.
        let mut reader = match self.reader(described) {
            Err(Error::Missing { .. }) => self.reader(&self.locate(self.algorithm(), described)?)?,
            other => other?,
        };
        let mut content = Vec::with_capacity(described.size as usize);
        while let Some(chunk) = reader.next_chunk(CHUNK)? {
            content.extend_from_slice(chunk);
            work.check()?;
        }
        let content = Bytes::from(content);
        self.cache.keep(stem, &content, removals);
        Ok(Some(content))
    }

    /// Makes the next read of a blob come from the store.
    pub(crate) fn forget(&self, digest: &Digest) {
        self.cache.forget(self.stem(digest));
    }
}
