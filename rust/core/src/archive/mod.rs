//! The archive: whole transcripts, each a manifest of extents into a shared pool of compressed text.

mod expiry;
mod filter;
mod frames;
mod inventory;
mod manifest;
mod names;
mod read;
mod search;
mod transcript;
mod usage;
mod write;

pub use filter::{filtered, restored};
pub(crate) use frames::FrameRef;
pub(crate) use inventory::Inventory;
pub use manifest::Manifest;
pub(crate) use read::gaps::Prober;
pub(crate) use read::prefetch::Prefetcher;
pub use read::reader::{Reader, Visit};
pub use read::restore::RestoreGroup;
pub(crate) use read::stream::TextStream;
pub use search::lines::{Output, Search};
pub use search::pattern::Pattern;
pub use transcript::Header;
pub(crate) use transcript::{Transcript, is_key, nanoseconds};
pub(crate) use usage::Coverage;
pub use write::batch::{Added, Batch};
pub(crate) use write::encoder::{Effort, Encoder};
pub(crate) use write::heal::{Healer, Original};
pub(crate) use write::import::{Erased, Importer, Relation};
pub(crate) use write::input::Input;
pub(crate) use write::pool::CreatedFrames;
pub(crate) use write::rewrite::{Rewriter, Stretch, without};
pub(crate) use write::splice::Splicer;
pub(crate) use write::trim::Trimmer;
pub use write::writer::{Mode, Writer};

use std::sync::Arc;

use crate::backend::{Lock, Storage, Summaries};
use crate::blobs::Blobs;
use crate::work::Work;
use crate::{Error, Result};

pub(crate) const TRANSCRIPTS: &str = "archive";

#[derive(Clone)]
pub struct Archive {
    pub(crate) storage: Storage,
    pub(crate) media: Blobs,
    pub(crate) frames: Blobs,
    frame_cache: Option<Arc<frames::FrameCache>>,
    /// It notes the frames that are written through this handle and were not there before.
    created: Option<CreatedFrames>,
}

impl Archive {
    pub fn new(storage: Storage) -> Self {
        let (media, frames) = (Blobs::media(storage.clone()), Blobs::frames(&storage));
        Self { storage, media, frames, frame_cache: None, created: None }
    }

    /// The same archive, whose readers share the frames that they read. It is for one job, since a cached frame
    /// would hide later damage.
    pub(crate) fn caching_frames(&self) -> Self {
        Self { frame_cache: Some(self.frame_cache.clone().unwrap_or_default()), ..self.clone() }
    }

    /// The same archive, which notes the frames that it adds to the store.
    pub(crate) fn noting_created(&self) -> (Self, CreatedFrames) {
        let created = CreatedFrames::default();
        (Self { created: Some(created.clone()), ..self.clone() }, created)
    }

    /// Takes the store to the current format, and returns whether it had an earlier one.
    pub fn upgrade(&self, work: &Work) -> Result<bool> {
        if !self.storage.upgrade(work)? {
            return Ok(false);
        }
        // Earlier formats have no inventory.
        let _lock = self.storage.lock(Lock::Prune, work)?;
        self.take_inventory(work).map(|()| true)
    }

    /// The headers of a bucket's transcripts, from which they are listed.
    pub(crate) fn summaries(&self) -> Summaries<'_> {
        Summaries::for_listing(&self.storage, TRANSCRIPTS)
    }

    /// Names a transcript in a message.
    fn describe(&self, name: &str) -> String {
        format!("the transcript {name:?} in {}", self.storage.location())
    }

    fn not_found(&self, name: &str) -> Error {
        let location = self.storage.location();
        Error::TranscriptNotFound(format!("{location} has no transcript {name:?}; `archive ls` lists them"))
    }

    fn exists(&self, name: &str) -> Error {
        Error::TranscriptExists(format!("{} exists already; use another name", self.describe(name)))
    }
}

#[cfg(test)]
mod tests;
