//! Turns text into extents: repeats point at what the pool has, and the rest is appended to it.
//!
//! It first replays the extents that followed the same text before, which costs only a comparison. Failing
//! that, it looks for an anchor that it has seen. A match is always compared, never trusted.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::{HashMap, HashMapExt};

use super::anchors::{Anchors, SPACING, WINDOW};
use super::pool::{CACHE_BYTES, Pool};
use crate::archive::manifest::{Extent, Place};
use crate::scan::count_breaks;

pub const MAX_HISTORY: usize = 1 << 18;
/// A replay that breaks off sooner than this into an extent is not worth another.
const MIN_PARTIAL: usize = 32;
/// A replay ends once it has had this many extents that were, on average, shorter than a window.
const MAX_SHORT_EXTENTS: usize = 16;

/// What came just before a text extent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Context {
    /// Text that ended at this offset of this frame.
    Text(u32, u32),
    Payload(u64),
}

#[derive(Clone, Copy)]
struct Replay {
    /// This counts from the first extent that the history ever had.
    index: usize,
    /// How much of that extent has been matched already.
    done: u32,
}

pub struct Matcher {
    /// Shorter repeats are left to zstd.
    min_match: usize,
    /// For each hash, the frame and the offset of the newest window that has it.
    anchors: HashMap<u64, (u32, u32)>,
    payloads: HashMap<u64, Place>,
    /// The latest text extents, with their line breaks.
    history: VecDeque<(Place, u32)>,
    /// How many extents have left the history.
    forgotten: usize,
    /// For each context, the latest extent of the history that followed it.
    successors: HashMap<Context, usize>,
    context: Option<Context>,
    replay: Option<Replay>,
}

impl Matcher {
    pub fn new(min_match: usize) -> Self {
        Self {
            min_match,
            anchors: HashMap::new(),
            payloads: HashMap::new(),
            history: VecDeque::new(),
            forgotten: 0,
            successors: HashMap::new(),
            context: None,
            replay: None,
        }
    }

    /// Must be called between two texts, so that no extent joins them.
    pub fn start_text(&mut self) {
        self.context = None;
        self.replay = None;
    }

    pub fn push_text(&mut self, mut text: &[u8], pool: &mut Pool, extents: &mut Vec<Extent>) {
        while !text.is_empty() {
            text = &text[self.replay(text, pool, extents)..];
            text = &text[self.search(text, pool, extents)..];
        }
    }

    /// Returns where a small payload's decoded bytes are, after appending them if they are new.
    pub fn place_payload(&mut self, bytes: &[u8], pool: &mut Pool) -> Place {
        let sample = sample(bytes);
        let earlier = self.payloads.get(&sample).copied();
        let place = match earlier {
            Some(place) if place.of(pool.content(place.frame)) == Some(bytes) => place,
            _ => pool.append_payload(bytes),
        };
        pool.mark_used(place.frame);
        self.learn_payload(bytes, place);
        place
    }

    pub fn learn_payload(&mut self, bytes: &[u8], place: Place) {
        self.payloads.insert(sample(bytes), place);
        self.pass_payload(&(place.frame, place.offset));
    }

    /// Notes that the text goes on after the payload that `identity` stands for.
    pub fn pass_payload(&mut self, identity: &impl Hash) {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        self.context = Some(Context::Payload(hasher.finish()));
        self.replay = self.predict().or(self.replay);
    }

    pub fn learn_anchors(&mut self, frame: u32, anchors: impl IntoIterator<Item = (usize, u64)>) {
        self.anchors.extend(anchors.into_iter().map(|(offset, hash)| (hash, (frame, offset as u32))));
    }

    /// Adds a text extent to the history.
    pub fn learn_text(&mut self, place: Place, breaks: u32) {
        let continues = self.context == Some(Context::Text(place.frame, place.offset));
        if let Some((last, last_breaks)) = self.history.back_mut().filter(|_| continues) {
            last.len += place.len;
            *last_breaks += breaks;
        } else {
            if let Some(context) = self.context {
                self.successors.insert(context, self.forgotten + self.history.len());
            }
            self.history.push_back((place, breaks));
            if self.history.len() > MAX_HISTORY {
                self.history.pop_front();
                self.forgotten += 1;
            }
        }
        self.context = Some(Context::Text(place.frame, place.end()));
    }

    /// Forgets what has left the pool's cache or the history, once there is much of it.
    pub fn trim(&mut self, pool: &Pool) {
        if self.anchors.len() > CACHE_BYTES / SPACING * 3 / 2 {
            self.anchors.retain(|_, (frame, _)| !pool.content(*frame).is_empty());
        }
        if self.payloads.len() > MAX_HISTORY {
            self.payloads.retain(|_, place| !pool.content(place.frame).is_empty());
        }
        if self.successors.len() > MAX_HISTORY * 3 / 2 {
            let forgotten = self.forgotten;
            self.successors.retain(|_, index| *index >= forgotten);
        }
    }

    fn predict(&self) -> Option<Replay> {
        self.successors.get(&self.context?).map(|index| Replay { index: *index, done: 0 })
    }

    fn emit(&mut self, place: Place, breaks: u32, pool: &mut Pool, extents: &mut Vec<Extent>) {
        pool.mark_used(place.frame);
        self.learn_text(place, breaks);
        match extents.last_mut() {
            Some(Extent::Text { place: last, breaks: last_breaks })
                if (last.frame, last.end()) == (place.frame, place.offset) =>
            {
                last.len += place.len;
                *last_breaks += breaks;
            }
            _ => extents.push(Extent::Text { place, breaks }),
        }
    }

    /// Returns how much of `text` it has matched.
    fn replay(&mut self, text: &[u8], pool: &mut Pool, extents: &mut Vec<Extent>) -> usize {
        let (mut matched, mut count) = (0, 0);
        while matched < text.len()
            && let Some(Replay { index, done }) = self.replay.take()
            && let Some(&(whole, whole_breaks)) =
                index.checked_sub(self.forgotten).and_then(|index| self.history.get(index))
            && (count < MAX_SHORT_EXTENTS || matched >= count * WINDOW)
        {
            let expected = Place { offset: whole.offset + done, len: whole.len - done, ..whole };
            let rest = &text[matched..];
            let len = common_prefix(expected.of(pool.content(whole.frame)).unwrap_or_default(), rest);
            let (is_complete, is_cut_by_end) = (len == expected.len as usize, len == rest.len());
            if len == 0 || (len < MIN_PARTIAL && !is_complete && !is_cut_by_end) {
                break;
            }
            let breaks =
                if is_complete && done == 0 { whole_breaks } else { count_breaks(&rest[..len]) as u32 };
            self.emit(Place { len: len as u32, ..expected }, breaks, pool, extents);
            self.replay = if is_complete {
                Some(Replay { index: index + 1, done: 0 })
            } else if is_cut_by_end {
                Some(Replay { index, done: done + len as u32 })
            } else {
                self.predict()
            };
            matched += len;
            count += 1;
        }
        matched
    }

    /// Appends text to the pool until it finds a repeat, and takes that too. Returns how much it has taken.
    fn search(&mut self, text: &[u8], pool: &mut Pool, extents: &mut Vec<Extent>) -> usize {
        let mut appended = 0;
        for (start, hash) in Anchors::new(text) {
            if let Some(&(frame, offset)) = self.anchors.get(&hash)
                && let Some((before, after)) = pool.content(frame).split_at_checked(offset as usize)
            {
                let back = common_suffix(before, &text[appended..start]);
                let forward = common_prefix(after, &text[start..]);
                if forward >= WINDOW && back + forward >= self.min_match {
                    self.append(&text[appended..start - back], pool, extents);
                    let place = Place { frame, offset: offset - back as u32, len: (back + forward) as u32 };
                    self.emit(
                        place,
                        count_breaks(&text[start - back..start + forward]) as u32,
                        pool,
                        extents,
                    );
                    self.replay = self.predict();
                    return start + forward;
                }
            }
            // The text goes into the pool at once, so that it can be matched within this very call.
            self.append(&text[appended..start], pool, extents);
            appended = start;
            self.anchors.insert(hash, pool.end());
        }
        self.append(&text[appended..], pool, extents);
        text.len()
    }

    fn append(&mut self, mut text: &[u8], pool: &mut Pool, extents: &mut Vec<Extent>) {
        while !text.is_empty() {
            let place = pool.append_some(text);
            let (taken, rest) = text.split_at(place.len as usize);
            self.emit(place, count_breaks(taken) as u32, pool, extents);
            text = rest;
        }
    }
}

fn sample(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytes.len().hash(&mut hasher);
    for quarter in 1..=4 {
        let end = bytes.len() * quarter / 4;
        bytes[end.saturating_sub(32)..end].hash(&mut hasher);
    }
    hasher.finish()
}

fn common_prefix(one: &[u8], other: &[u8]) -> usize {
    let len = one.len().min(other.len());
    let mut done = 0;
    // Comparing slices is much faster than comparing their bytes one by one.
    for block in [len.max(1), 1024, 32] {
        while done + block <= len && one[done..done + block] == other[done..done + block] {
            done += block;
        }
    }
    done + one[done..len].iter().zip(&other[done..len]).take_while(|(one, other)| one == other).count()
}

fn common_suffix(one: &[u8], other: &[u8]) -> usize {
    one.iter().rev().zip(other.iter().rev()).take_while(|(one, other)| one == other).count()
}
