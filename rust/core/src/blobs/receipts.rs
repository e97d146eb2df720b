//! Receipts: short hashes that each stand for one state of a file. A hint in `cache/` lists those that need no more work.

use std::collections::HashSet;

use crate::backend::Storage;
use crate::hash::Algorithm;

pub(super) type Receipt = [u8; 16];

/// `state` is anything that changes when the file does, such as its tag.
pub(super) fn receipt(key: &str, state: &str) -> Receipt {
    let hash = Algorithm::Blake3.hash(format!("{key} {state}").as_bytes()).0;
    hash.as_chunks().0[0]
}

/// Reads a hint. One that cannot be read is empty.
pub(super) fn read_receipts(storage: &Storage, key: &str) -> HashSet<Receipt> {
    let hint = storage.read_file(key).ok().flatten().unwrap_or_default();
    hint.as_chunks().0.iter().copied().collect()
}

/// Writes a hint. Losing it costs only time, so it is neither synced nor worth an error.
pub(super) fn write_receipts(storage: &Storage, key: &str, receipts: HashSet<Receipt>) {
    let _ = storage.unsynced().write_file(key, Vec::from_iter(receipts).as_flattened());
}
