//! Watches a text as it is written, so that only one that may have a pointer is ever searched for pointers.

use std::collections::HashMap;

use memchr::memmem;

use super::pool::Pool;
use crate::archive::manifest::{Extent, Place};

/// Every pointer has one of these in it, however it is escaped. The second is the first in UTF-16.
const KEYWORDS: [&[u8]; 2] = [b"chatmedia", b"c\0h\0a\0t\0m\0e\0d\0i\0a"];
const REACH: usize = KEYWORDS[1].len();
/// Shorter text is searched sooner than its frame is looked up.
const MIN_SKIPPED: usize = 256;

#[derive(Default)]
pub struct PointerWatch {
    has_seen_keyword: bool,
    /// The last few bytes.
    end: Vec<u8>,
}

impl PointerWatch {
    pub fn after(has_no_pointers: bool) -> Self {
        Self { has_seen_keyword: !has_no_pointers, end: Vec::new() }
    }

    /// Takes the text that `extents` end with. A repeat is not searched again if its frame has no keyword.
    pub fn push(&mut self, text: &[u8], extents: &[Extent], frames: &mut SearchedFrames, pool: &Pool) {
        if self.has_seen_keyword {
            return;
        }
        self.end.extend_from_slice(&text[..text.len().min(REACH)]);
        self.has_seen_keyword = has_keyword(&self.end);
        let (mut end, mut unsearched) = (text.len(), text.len());
        for extent in extents.iter().rev() {
            let (Extent::Text { place, .. }, 1..) = (extent, end) else { break };
            let start = end.saturating_sub(place.len as usize);
            if end - start >= MIN_SKIPPED && frames.has_no_keyword(*place, pool) {
                // A keyword may still lie across either end of the extent.
                self.has_seen_keyword |= has_keyword(&text[end - REACH..unsearched]);
                unsearched = start + REACH;
            }
            end = start;
        }
        self.has_seen_keyword |= has_keyword(&text[..unsearched]);
        if text.len() > REACH {
            self.end.extend_from_slice(&text[text.len() - REACH..]);
        }
        self.end.drain(..self.end.len().saturating_sub(REACH));
    }

    /// The start of a keyword at the very end counts as a pointer, since an append may complete it.
    pub fn has_no_pointers(&self) -> bool {
        let has_start = |keyword: &[u8]| (1..keyword.len()).any(|len| self.end.ends_with(&keyword[..len]));
        !self.has_seen_keyword && !KEYWORDS.into_iter().any(has_start)
    }
}

/// For each of the pool's slots, how much of it has been searched, and whether that has a keyword.
#[derive(Default)]
pub struct SearchedFrames(HashMap<u32, (usize, bool)>);

impl SearchedFrames {
    fn has_no_keyword(&mut self, place: Place, pool: &Pool) -> bool {
        let (searched, found) = self.0.entry(place.frame).or_default();
        if !*found && *searched < place.end() as usize {
            let Some(more) =
                pool.content(place.frame).get(searched.saturating_sub(REACH)..place.end() as usize)
            else {
                return false;
            };
            (*searched, *found) = (place.end() as usize, has_keyword(more));
        }
        !*found
    }
}

fn has_keyword(text: &[u8]) -> bool {
    static FINDERS: once_cell::race::OnceBox<[memmem::Finder; 2]> = once_cell::race::OnceBox::new();
    FINDERS
        .get_or_init(|| KEYWORDS.map(memmem::Finder::new).into())
        .iter()
        .any(|finder| finder.find(text).is_some())
}
