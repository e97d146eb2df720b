//! What a cache that Python keeps needs: which files have changed, a key, and a place for hints.

use std::time::{Duration, SystemTime};

use crate::Result;
use crate::backend::{CACHE, Entry, holds_content};
use crate::store::Store;

/// A second write within this time may leave a file's time as it is.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

impl Store {
    /// Lists a folder's keys, each with a stamp that changes with its content. A file that was just written has none.
    pub fn stamps(&self, folder: &str) -> Result<Vec<(String, Option<String>)>> {
        let entries = self.storage.entries(folder)?.into_iter().filter(|entry| holds_content(&entry.key));
        Ok(entries.map(|entry| (entry.key.clone(), stamp(entry))).collect())
    }

    /// Returns 64 hex digits. For an encrypted store, only those who have its key can know them.
    pub fn cache_key(&self) -> String {
        [b"first", b"other"].map(|half| self.storage.short_name("cache", half)).concat()
    }

    /// Reads what was last written under this subject. A hint that cannot be read is absent.
    pub fn read_hint(&self, subject: &str) -> Option<Vec<u8>> {
        self.storage.read_file(&self.hint_key(subject)).ok().flatten()
    }

    pub fn write_hint(&self, subject: &str, content: &[u8]) -> Result<()> {
        self.storage.unsynced().write_file(&self.hint_key(subject), content)
    }

    fn hint_key(&self, subject: &str) -> String {
        format!("{CACHE}/hint-{}", self.storage.short_name("hint", subject.as_bytes()))
    }
}

fn stamp(entry: Entry) -> Option<String> {
    let age = entry.modified.elapsed().unwrap_or_else(|ahead| ahead.duration());
    let time = entry.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
    entry.tag.or_else(|| (age > SETTLED_AFTER).then(|| format!("{} {time}", entry.size)))
}
