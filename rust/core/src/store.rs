//! The store: its media, its archive, and what a process remembers of it. `docs/format.md` describes its files.

use std::sync::Arc;

use crate::archive::Archive;
use crate::backend::Storage;
use crate::blobs::Blobs;
use crate::pins::KeyCache;
use crate::snapshots::StoredMedia;

pub(crate) const CONVERSIONS: &str = "conversions";
pub(crate) const PINS: &str = "pins";
pub(crate) const SNAPSHOTS: &str = "snapshots";

#[derive(Clone)]
pub struct Store {
    pub storage: Storage,
    pub blobs: Blobs,
    pub archive: Archive,
    pub(crate) pin_keys: Arc<KeyCache>,
    pub(crate) stored_media: Arc<StoredMedia>,
}

impl Store {
    pub fn new(storage: Storage) -> Self {
        let blobs = Blobs::media(storage.clone());
        Self {
            archive: Archive::new(storage.clone()),
            storage,
            blobs,
            pin_keys: Arc::default(),
            stored_media: Arc::default(),
        }
    }

    /// The same store, whose readers share the frames that they read. It is for one job.
    pub(crate) fn caching_frames(&self) -> Self {
        Self { archive: self.archive.caching_frames(), ..self.clone() }
    }
}
