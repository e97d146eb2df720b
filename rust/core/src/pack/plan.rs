//! The plan of an unpack: the stretches of text, and the payloads between them.

use std::ops::Range;
use std::sync::Arc;

use crate::blobs::Blobs;
use crate::scan::Pointer;

#[derive(Clone)]
pub enum Segment {
    /// Text to copy, and its length once the escapes are gone.
    Text(Range<usize>, usize),
    /// An index into [`Plan::payloads`].
    Payload(usize),
    /// An index into [`Plan::placeholders`].
    Placeholder(usize),
}

/// What becomes of a pointer whose blob is not in the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    Error,
    Placeholder,
}

/// What stands in for a distinct pointer whose blob is missing.
pub struct Placeholder {
    pub text: Arc<[u8]>,
    /// The message of the error that it replaces.
    pub cause: String,
}

/// A distinct pointer whose blob exists, with the length of its text.
pub struct Located {
    pub pointer: Pointer,
    pub len: u64,
}

/// Unpacked text that has yet to be written, so that the caller can choose where.
pub struct Plan<'a> {
    pub(super) blobs: &'a Blobs,
    pub(super) text: &'a [u8],
    pub(super) segments: Vec<Segment>,
    pub(super) payloads: Vec<Located>,
    pub(super) placeholders: Vec<Placeholder>,
    /// The number of pointers whose prefix another program has escaped. Pack leaves such text alone, so unpack
    /// must too.
    pub(super) disguised: u64,
}

impl Plan<'_> {
    pub(super) fn len_of(&self, segment: &Segment) -> u64 {
        match segment {
            Segment::Text(_, len) => *len as u64,
            Segment::Payload(index) => self.payloads[*index].len,
            Segment::Placeholder(index) => self.placeholders[*index].text.len() as u64,
        }
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().fold(0, |size, segment| self.len_of(segment).saturating_add(size))
    }

    /// Whether the result is the input itself.
    pub fn is_unchanged(&self) -> bool {
        self.payloads.is_empty() && self.placeholders.is_empty() && self.size() == self.text.len() as u64
    }
}
