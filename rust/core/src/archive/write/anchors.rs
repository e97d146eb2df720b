//! Anchors: the places in a text where a cheap hash of a few bytes has one value. Equal texts have them at the same places.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

/// Whether a place is an anchor, and its hash, depend on this many bytes.
pub const WINDOW: usize = 64;
/// About one place in this many is an anchor, since the cheap hash has eight bits.
pub const SPACING: usize = 256;
/// A run of one byte could otherwise have an anchor at every place.
const MIN_GAP: usize = 32;
/// The bytes of a window that choose it. They lie apart, so that no common word decides alone.
const SAMPLED: [usize; 6] = [0, 7, 18, 31, 45, WINDOW - 1];
/// Any other value would do, since no anchor is ever stored.
const CHOSEN: u8 = 0x9d;
/// This many places are hashed together, which the compiler does with vector instructions.
const BLOCK: usize = 128;

/// Yields the start of each anchor's window, and the hash of all of it.
pub struct Anchors<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Anchors<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }
}

fn cheap_hash(text: &[u8], start: usize) -> u8 {
    SAMPLED.iter().fold(0, |hash: u8, offset| hash.wrapping_mul(3).wrapping_add(text[start + offset]))
}

/// Returns the start of the first anchor's window.
fn first_anchor(text: &[u8]) -> Option<usize> {
    let mut start = 0;
    while let Some(block) = text[start..].first_chunk::<{ BLOCK + WINDOW }>() {
        let mut hashes = [0; BLOCK];
        for (place, hash) in hashes.iter_mut().enumerate() {
            *hash = cheap_hash(block, place);
        }
        if let Some(place) = memchr::memchr(CHOSEN, &hashes) {
            return Some(start + place);
        }
        start += BLOCK;
    }
    (start..=text.len().checked_sub(WINDOW)?).find(|start| cheap_hash(text, *start) == CHOSEN)
}

impl Iterator for Anchors<'_> {
    type Item = (usize, u64);

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.at + first_anchor(&self.text[self.at..])?;
        self.at = start + MIN_GAP;
        Some((start, FixedState::default().hash_one(&self.text[start..start + WINDOW])))
    }
}
