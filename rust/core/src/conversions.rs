//! Conversions: a cache of what has been made from each blob. An entry lives exactly as long as its blob.

use std::io::Write;
use std::time::SystemTime;

use crate::backend::{Entry, Guard, Lifetime};
use crate::blobs::Stem;
use crate::erasure::{ErasedTexts, Tombstones};
use crate::hash::Digest;
use crate::media::Media;
use crate::store::{CONVERSIONS, Store};
use crate::work::Work;
use crate::{Error, Result};

const CHECKSUM_LEN: usize = 32;
const CHUNK: usize = 4 << 20;

pub(crate) struct ConversionFile {
    /// The blob that it was made from.
    pub stem: Stem,
    key: String,
    pub stored_size: u64,
    pub modified: SystemTime,
}

impl Store {
    /// Returns what was saved for an attachment under a key, or `None` if that is absent or damaged.
    pub fn load_conversion(&self, media: &Media, key: &str, work: &Work) -> Result<Option<Vec<u8>>> {
        let key = self.conversion_key(media, key, work)?;
        let file = self.storage.unless_damaged(&key, self.storage.read_whole(&key))?;
        let Some(mut content) = file.filter(|file| file.len() >= CHECKSUM_LEN) else { return Ok(None) };
        let checksum = content.split_off(content.len() - CHECKSUM_LEN);
        Ok((checksum == self.conversion_checksum(&key, &content).0).then_some(content))
    }

    /// Keeps something that was made from an attachment. It does nothing unless the store has that attachment,
    /// or if it holds an erased secret.
    pub fn save_conversion(&self, media: &Media, key: &str, content: &[u8], work: &Work) -> Result<()> {
        let key = self.conversion_key(media, key, work)?;
        let (checksum, failed) =
            (self.conversion_checksum(&key, content), self.storage.failed("write", &key));
        // No blob is removed during a step, so whoever removes this one later finds the entry.
        let mut commit = self.blobs.commit();
        let step = commit.step(work)?;
        let erased = Tombstones::read(&self.blobs, work)?.needles;
        if self.find_media(media)?.is_none() || !erased.texts.find(content).is_empty() {
            return Ok(());
        }
        let mut staged = self.storage.files.stage(Lifetime::Step).map_err(&failed)?;
        for chunk in content.chunks(CHUNK).chain([&checksum.0[..]]) {
            work.check()?;
            staged.write_all(chunk).map_err(&failed)?;
        }
        step.confirm()?;
        staged.publish(&key, false).map_err(&failed)?;
        if step.confirm().is_err() {
            // The lease has lapsed, so an erasure may have passed while the entry was on its way.
            self.storage.backend.remove(&key).map_err(&failed)?;
        }
        Ok(())
    }

    fn conversion_key(&self, media: &Media, key: &str, work: &Work) -> Result<String> {
        let Some(key) = Digest::from_hex(key.to_ascii_lowercase().as_bytes()) else {
            return Err(Error::Argument("a conversion's key must be 64 hex digits".into()));
        };
        let digest = media.digest(self.blobs.algorithm(), work)?;
        let name = self.storage.short_name("conversion", &[digest.0, key.0].concat());
        Ok(format!("{CONVERSIONS}/{}-{name}", self.blobs.stem(&digest)))
    }

    /// It covers the key too, so that an entry under another's name counts as damaged.
    fn conversion_checksum(&self, key: &str, content: &[u8]) -> Digest {
        let mut hasher = self.blobs.algorithm().hasher();
        hasher.update(key.as_bytes());
        hasher.update(content);
        hasher.finish()
    }

    /// Whether an entry holds one of the texts, or cannot be read.
    pub(crate) fn conversion_has(&self, file: &ConversionFile, texts: &ErasedTexts) -> bool {
        let has_text = |content: Vec<u8>| !texts.find(&content).is_empty();
        !texts.is_empty()
            && self.storage.read_whole(&file.key).map_or(true, |content| content.is_some_and(has_text))
    }

    /// Lists the entries, with the copies of them that a program which syncs folders may have left.
    pub(crate) fn conversions(&self) -> Result<Vec<ConversionFile>> {
        let parse = |Entry { key, size, modified, .. }| {
            let stem = Stem::parse(key.get(CONVERSIONS.len() + 1..)?.split_once('-')?.0)?;
            Some(ConversionFile { stem, key, stored_size: size, modified })
        };
        Ok(self.storage.entries(CONVERSIONS)?.into_iter().filter_map(parse).collect())
    }

    /// Removes entries. `prune_lock` must be the lock that keeps all writers out.
    pub(crate) fn remove_conversions(
        &self,
        files: Vec<ConversionFile>,
        prune_lock: &dyn Guard,
        work: &Work,
    ) -> Result<()> {
        let removed = work.map(files, 0, |(): &mut (), file| {
            let removed = prune_lock.confirm().and_then(|()| self.storage.backend.remove(&file.key));
            removed.map_err(self.storage.failed("remove", &file.key))
        })?;
        if removed.is_empty() { Ok(()) } else { self.storage.sync_folder(CONVERSIONS) }
    }
}
