//! Reads transcripts. `reader` walks a manifest, and the other files build on it.

pub(super) mod gaps;
pub(super) mod mentions;
pub(super) mod output;
pub(super) mod prefetch;
pub(super) mod reader;
pub(super) mod restore;
pub(super) mod salvage;
pub(super) mod stream;
