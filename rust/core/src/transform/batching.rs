//! How blobs are shared out: jobs for the threads and, within a job, batches for the hash.

use crate::store::Store;
use crate::work::{Work, batches};

/// A larger blob streams, and is hashed alone.
pub const LARGEST_IN_BATCH: usize = 8 << 20;
/// Several huge pages, so that two threads seldom clear the same one.
const JOB_BYTES: usize = 12 << 20;
const LANE_BYTES: usize = 2 << 20;
/// Once the lanes are full, a batch is best kept in the core's own cache.
const CACHE_BYTES: usize = 256 << 10;

/// Consecutive items, few enough to keep every thread busy to the end. `size` is that of an item's text.
pub fn jobs<T>(items: Vec<T>, lanes: usize, work: &Work, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let total = items.iter().fold(0, |total, item| size(item).saturating_add(total));
    // Many lanes need many blobs more than they need an even finish.
    let shares = if lanes > 2 { work.threads() } else { 4 * work.threads() - 3 };
    batches(items, usize::MAX, total.div_ceil(shares).min(JOB_BYTES.max(lanes * LANE_BYTES)), size)
}

/// Splits a job. An item that must stream is a batch by itself.
pub fn hash_batches<T>(store: &Store, job: Vec<T>, size: impl Fn(&T) -> usize) -> Vec<Vec<T>> {
    let lanes = store.algorithm().lanes();
    let (mut all, mut bytes, mut longest) = (Vec::<Vec<T>>::new(), 0, 0);
    for item in job {
        let added = size(&item);
        // Lanes of equal load: as much for each as the longest blob has.
        let is_full =
            bytes >= CACHE_BYTES.max(lanes.saturating_mul(longest)) || longest.max(added) > LARGEST_IN_BATCH;
        match all.last_mut() {
            Some(batch) if !is_full => batch.push(item),
            _ => {
                (bytes, longest) = (0, 0);
                all.push(vec![item]);
            }
        }
        (bytes, longest) = (added.saturating_add(bytes), longest.max(added));
    }
    all
}
