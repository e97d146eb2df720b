//! Holds new blobs back, so that a bucket gets many in one step and at once.

use parking_lot::Mutex;

use super::{Blob, Blobs, Commit};
use crate::Result;
use crate::work::Work;

const MAX_BYTES: u64 = 32 << 20;

/// Blobs that wait in memory. They are neither stored nor claimed until the queue has been flushed.
#[derive(Default)]
pub struct Queue(Mutex<Vec<(Blob, Vec<u8>)>>);

impl Queue {
    pub fn extend<'a>(&self, blobs: impl IntoIterator<Item = (&'a Blob, &'a [u8])>) {
        self.0.lock().extend(blobs.into_iter().map(|(blob, content)| (*blob, content.into())));
    }

    pub fn is_full(&self) -> bool {
        self.0.lock().iter().map(|(blob, _)| blob.size).sum::<u64>() >= MAX_BYTES
    }

    /// Writes and claims the blobs, and returns the size of those that were new. After an error it still has them all.
    pub fn flush(&mut self, blobs: &Blobs, commit: &mut Commit, work: &Work) -> Result<u64> {
        let queued = self.0.get_mut();
        if queued.is_empty() {
            return Ok(0);
        }
        queued.sort_by_key(|(blob, _)| blob.digest);
        queued.dedup_by_key(|(blob, _)| blob.digest);
        let mut step = commit.step(work)?;
        let added = work.map(queued.iter().collect(), usize::MAX, |(): &mut (), (blob, content)| {
            blobs.write_batch([(blob, &content[..])])
        })?;
        step.add(queued.iter().map(|(blob, _)| blob))?;
        queued.clear();
        Ok(added.into_iter().sum())
    }
}
