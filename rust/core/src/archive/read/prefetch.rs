//! Reads transcripts' files before they are asked for, since many requests to a bucket take no longer than one.

use std::collections::HashMap;

use crate::Result;
use crate::archive::Archive;
use crate::archive::transcript::Transcript;
use crate::work::Work;

const AT_ONCE: usize = 64;

/// Knows the order in which transcripts will be read. It does nothing for a folder.
#[derive(Default)]
pub struct Prefetcher {
    names: Vec<String>,
    positions: HashMap<String, usize>,
    fetched: HashMap<String, Result<Option<Transcript>>>,
}

impl Prefetcher {
    pub fn new(archive: &Archive, names: impl IntoIterator<Item = String>) -> Self {
        if !archive.storage.backend.is_remote() {
            return Self::default();
        }
        let names: Vec<String> = names.into_iter().collect();
        Self { positions: names.iter().cloned().zip(0..).collect(), names, fetched: HashMap::new() }
    }

    /// Reads the files of `name` and of those after it, unless that has been done. Returns whether it has read any.
    pub fn fetch(&mut self, archive: &Archive, name: &str, work: &Work) -> Result<bool> {
        let Some(start) = self.positions.remove(name).filter(|_| !self.fetched.contains_key(name)) else {
            return Ok(false);
        };
        let names = self.names[start..].iter().take(AT_ONCE).collect();
        let read = work.map(names, 0, |(): &mut (), name| Ok((name.clone(), archive.read(name))))?;
        work.check()?;
        self.fetched = read.into_iter().collect();
        Ok(true)
    }

    /// The transcripts that have been fetched, and not yet asked for.
    pub fn fetched(&self) -> impl Iterator<Item = &Transcript> {
        self.fetched.values().flatten().flatten()
    }

    pub fn read(&mut self, archive: &Archive, name: &str, work: &Work) -> Result<Option<Transcript>> {
        self.fetch(archive, name, work)?;
        self.fetched.remove(name).unwrap_or_else(|| archive.read(name))
    }

    /// Drops what has been fetched. Call it after each write, which may have changed those files.
    pub fn forget(&mut self) {
        self.fetched.clear();
    }
}
