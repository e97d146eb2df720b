//! Writes files again whose parity has had to correct them, or that have none.

use std::sync::Arc;

use crate::archive::{TRANSCRIPTS, is_key};
use crate::backend::{CONFIG, Health, HealthLog};
use crate::blobs::Verifier;
use crate::snapshots::Body;
use crate::store::{PINS, SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

impl Store {
    /// The same store, which notes the files that it reads and that are not intact.
    pub(super) fn with_health_log(&self) -> (Self, Arc<HealthLog>) {
        let (storage, health_log) = self.storage.with_health_log();
        (Self::new(storage), health_log)
    }

    /// Renews the files that parity has corrected, and returns how many they are.
    pub(super) fn renew_corrected(&self, health_log: &HealthLog, work: &Work) -> Result<usize> {
        let keys = health_log.take(Health::Corrected);
        self.blobs.renew_parity(&keys, work).map(|()| keys.len())
    }

    /// Gives parity to the files that lack it, and returns how many they are. One that is damaged looks the same,
    /// so each is verified first.
    pub(super) fn protect_older_files(&self, health_log: &HealthLog, work: &Work) -> Result<usize> {
        let keys = health_log.take(Health::Unprotected);
        if keys.is_empty() {
            return Ok(0);
        }
        let is_retired = self.retired()?;
        let frames = self.archive.frames.list()?;
        let keys = work.map(keys, usize::MAX, |buffer: &mut Vec<u8>, key| {
            let is_valid = match key.split('/').next() {
                Some(CONFIG) => Ok(true),
                Some(TRANSCRIPTS) => self.archive.read_key(&key).map(|read| read.is_some() && is_key(&key)),
                Some(PINS) => self.read_piece(&key).map(|piece| piece.is_some()),
                Some(SNAPSHOTS) => self
                    .read_snapshot_file(&key)
                    .map(|file| file.is_some_and(|file| matches!(file.body, Body::Long(_)))),
                _ => match frames.binary_search_by(|file| file.key.cmp(&key)) {
                    Ok(index) => {
                        let damage =
                            Verifier::default().damage(&self.archive.frames, &frames[index], buffer, work);
                        damage.map(|cause| cause.is_none())
                    }
                    Err(_) => Ok(false),
                },
            };
            match is_valid {
                Err(Error::Damaged(_)) => Ok(None),
                is_valid => Ok(is_valid?.then_some(key)),
            }
        })?;
        let keys: Vec<String> = keys.into_iter().flatten().filter(|key| !is_retired(key)).collect();
        self.blobs.renew_parity(&keys, work).map(|()| keys.len())
    }
}
