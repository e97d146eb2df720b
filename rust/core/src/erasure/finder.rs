//! Finds each place where a stored text holds a file: as a blob, as base64 in any spelling, or as its own bytes.
//!
//! The search is on the text as it reads back, so it also finds a copy that was stored in several parts.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::needle::{HEAD_LEN, Needle};
use super::needles::{Match, Needles};
use crate::blobs::{Blob, Blobs, FileType, Head};
use crate::hash::Digest;
use crate::pack::{Part, stream_text};
use crate::scan::{CharSet, Pointer, placeholder_text, spell};
use crate::work::Work;
use crate::{Error, Result};

const SEARCH_AT: usize = 1 << 20;

pub struct Occurrence {
    pub range: Range<u64>,
    pub replacement: Vec<u8>,
}

#[derive(Default)]
pub struct Occurrences {
    pub found: Vec<Occurrence>,
    /// The blobs that hold a part of one of them.
    pub fragments: BTreeSet<Digest>,
    /// The needles for those of them that are cut off.
    pub cut_off: Vec<Needle>,
    /// Whether the text holds another file that begins like one of the needles.
    pub has_partial: bool,
}

/// Takes the parts of one text after another.
pub struct Finder<'a> {
    needles: &'a Needles,
    blobs: &'a Blobs,
    /// The blobs in which no copy starts.
    cleared: HashSet<Digest>,
    text: Text,
}

#[derive(Default)]
struct Text {
    /// The text that is not decided yet, and where it starts.
    buffer: Vec<u8>,
    offset: u64,
    /// How much of the buffer was left by the last search.
    left: usize,
    /// Whether the buffer starts with what may be a copy.
    is_inside: bool,
    has_signature: bool,
    /// The blobs that have been read as text, and where each lies.
    expanded: Vec<(Range<u64>, Digest)>,
    occurrences: Occurrences,
}

impl<'a> Finder<'a> {
    pub fn new(needles: &'a Needles, blobs: &'a Blobs) -> Self {
        Self { needles, blobs, cleared: HashSet::new(), text: Text::default() }
    }

    /// Starts a text. The one before may have been given up at any point.
    pub fn start(&mut self) {
        self.text = Text::default();
    }

    pub fn push(&mut self, part: Part, work: &Work) -> Result<()> {
        match part {
            Part::Text(text) => self.push_text(text),
            Part::Small { bytes, spelling, .. } => self.push_text(spell(bytes, spelling, &mut Vec::new())),
            Part::Stored { pointer, size, .. } => self.push_blob(pointer, size, work)?,
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Occurrences {
        self.search(true);
        let Text { expanded, mut occurrences, .. } = std::mem::take(&mut self.text);
        for (range, digest) in expanded {
            let next = occurrences.found.partition_point(|each| each.range.end <= range.start);
            if occurrences.found.get(next).is_some_and(|each| each.range.start < range.end) {
                occurrences.fragments.insert(digest);
            }
        }
        occurrences
    }

    fn push_blob(&mut self, pointer: &Pointer, size: u64, work: &Work) -> Result<()> {
        let blob = &pointer.blob;
        let is_wanted = self.needles.blobs.contains(&blob.digest);
        if !is_wanted && self.must_read(blob)? {
            let start = self.text.offset + self.text.buffer.len() as u64;
            self.text.has_signature = false;
            let read = stream_text(self.blobs, pointer, work, |text| {
                self.push_text(text);
                Ok(())
            });
            // A blob that is gone holds nothing.
            if !matches!(read, Err(Error::Missing { .. })) {
                read?;
                self.search(false);
                self.cleared.extend((!self.text.has_signature).then_some(blob.digest));
                let end = self.text.offset + self.text.buffer.len() as u64;
                self.text.expanded.push((start..end, blob.digest));
                return Ok(());
            }
        }
        self.search(true);
        let Text { offset, occurrences, .. } = &mut self.text;
        if is_wanted {
            let replacement = placeholder_text(blob.file_type, pointer.spelling.url_safe);
            occurrences.found.push(Occurrence { range: *offset..*offset + size, replacement });
        }
        *offset += size;
        Ok(())
    }

    /// Whether a blob's text may hold a copy, or a part of one.
    fn must_read(&mut self, blob: &Blob) -> Result<bool> {
        // The base64 of a private key is stored like a file, but only the text around it shows what it is.
        if !self.needles.texts.is_empty() && blob.file_type == FileType::UNKNOWN {
            return Ok(true);
        } else if self.needles.all.is_empty() {
            return Ok(false);
        }
        self.search(false);
        // A flush may have cut a copy anywhere, also within its signature.
        let follows_symbol =
            self.text.buffer.last().is_some_and(|byte| CharSet::EITHER_ALPHABET.contains(*byte));
        if self.text.is_inside || follows_symbol {
            return Ok(true);
        } else if self.cleared.contains(&blob.digest) {
            return Ok(false);
        }
        // Letters before a copy shift its base64, so its blob has other bytes and no known type.
        if blob.file_type == FileType::UNKNOWN {
            return Ok(true);
        }
        if self.needles.all.iter().any(|needle| needle.file_type() == blob.file_type) {
            let mut needles = self.needles.all.iter();
            let may_be_copy = match self.blobs.head(blob)? {
                Head::Bytes(head) => head.len() < HEAD_LEN || needles.any(|needle| needle.has_head(&head)),
                Head::Sha256(hash) => needles.any(|needle| needle.may_have_head(&hash)),
            };
            if may_be_copy {
                return Ok(true);
            }
        }
        self.cleared.insert(blob.digest);
        Ok(false)
    }

    fn push_text(&mut self, text: &[u8]) {
        self.text.buffer.extend_from_slice(text);
        // An undecided copy is compared from its start again, so the steps grow with it.
        if self.text.buffer.len() >= SEARCH_AT.max(2 * self.text.left) {
            self.search(false);
        }
    }

    /// Drops the text that is decided.
    fn search(&mut self, last: bool) {
        let text = &mut self.text;
        let search = self.needles.search(&text.buffer, last);
        for Match { range, replacement, cut_off } in search.matches {
            let range = text.offset + range.start as u64..text.offset + range.end as u64;
            text.occurrences.found.push(Occurrence { range, replacement });
            text.occurrences.cut_off.extend(cut_off);
        }
        text.occurrences.has_partial |= search.has_partial;
        text.has_signature |= search.has_signature;
        text.buffer.drain(..search.done);
        (text.left, text.is_inside) = (text.buffer.len(), search.is_inside);
        text.offset += search.done as u64;
    }
}
