//! The frames that one writer knows: the one that it is filling, those that it has yet to write, and a cache.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

use crate::archive::Archive;
use crate::archive::frames::{FrameRef, MAX_CONTENT, compress, encode};
use crate::archive::manifest::Place;
use crate::blobs::{Blob, Commit, FileType};
use crate::hash::Digest;
use crate::work::Work;
use crate::{Error, Result};

/// A repeat of text that has left the cache goes unnoticed.
pub const CACHE_BYTES: usize = 64 << 20;
/// This level stores what does not compress at several gigabytes a second.
const FASTEST_LEVEL: i32 = -1;

pub type CreatedFrames = Arc<Mutex<Vec<Digest>>>;

#[derive(Clone, Default)]
struct Slot {
    /// It is known once the frame is in the store.
    stored: Option<FrameRef>,
    /// It is empty unless the frame is in memory, and a commit keeps prune from it.
    content: Vec<u8>,
    /// How much of the content is decoded payloads.
    binary_len: usize,
    last_used: u64,
}

impl Slot {
    fn is_mostly_binary(&self) -> bool {
        self.binary_len > self.content.len() / 4 * 3
    }
}

/// A place's `frame` is an index into the slots here, until a page gives it a number of its own.
pub struct Pool {
    slots: Vec<Slot>,
    by_frame: HashMap<FrameRef, u32>,
    open: u32,
    unwritten: Vec<u32>,
    cached: Vec<u32>,
    /// The files of unwritten frames that are being made on threads of their own.
    compressing: HashMap<u32, JoinHandle<Vec<u8>>>,
    frame_size: usize,
    clock: u64,
    /// The length of all that has been appended.
    pub appended: u64,
    /// The size of the files that were new to the store.
    pub bytes_stored: u64,
}

impl Pool {
    pub fn new(frame_size: usize) -> Self {
        Self {
            slots: vec![Slot::default()],
            by_frame: HashMap::new(),
            open: 0,
            unwritten: Vec::new(),
            cached: Vec::new(),
            compressing: HashMap::new(),
            frame_size,
            clock: 0,
            appended: 0,
            bytes_stored: 0,
        }
    }

    fn add_slot(&mut self, slot: Slot) -> u32 {
        self.slots.push(slot);
        (self.slots.len() - 1) as u32
    }

    /// The slot of a frame that is in the store.
    pub fn slot_of(&mut self, frame: FrameRef) -> u32 {
        if let Some(slot) = self.by_frame.get(&frame) {
            return *slot;
        }
        let slot = self.add_slot(Slot { stored: Some(frame), ..Slot::default() });
        self.by_frame.insert(frame, slot);
        slot
    }

    /// Returns `None` for a frame that is not in the store yet.
    pub fn stored(&self, slot: u32) -> Option<FrameRef> {
        self.slots[slot as usize].stored
    }

    /// Returns nothing for a frame that is not in memory.
    pub fn content(&self, slot: u32) -> &[u8] {
        &self.slots[slot as usize].content
    }

    pub fn open_content(&self) -> &[u8] {
        self.content(self.open)
    }

    /// Takes the content of a frame that has been claimed.
    pub fn cache(&mut self, slot: u32, content: Vec<u8>) {
        self.slots[slot as usize].content = content;
        self.mark_used(slot);
        self.cached.push(slot);
    }

    pub fn mark_used(&mut self, slot: u32) {
        self.clock += 1;
        self.slots[slot as usize].last_used = self.clock;
    }

    /// Where the next byte will go.
    pub fn end(&mut self) -> (u32, u32) {
        if self.open_content().len() >= self.frame_size {
            self.seal();
        }
        (self.open, self.open_content().len() as u32)
    }

    /// Appends as much of `text` as fits into the open frame.
    pub fn append_some(&mut self, text: &[u8]) -> Place {
        let (_, offset) = self.end();
        self.append_whole(&text[..text.len().min(self.frame_size - offset as usize)])
    }

    /// The frame may become longer than others for this.
    pub fn append_whole(&mut self, bytes: &[u8]) -> Place {
        let (frame, offset) = self.end();
        self.slots[frame as usize].content.extend_from_slice(bytes);
        self.appended += bytes.len() as u64;
        Place { frame, offset, len: bytes.len() as u32 }
    }

    pub fn append_payload(&mut self, bytes: &[u8]) -> Place {
        let place = self.append_whole(bytes);
        self.slots[place.frame as usize].binary_len += bytes.len();
        place
    }

    /// Ends the open frame.
    pub fn seal(&mut self) {
        let len = self.open_content().len();
        if len > 0 {
            self.mark_used(self.open);
            self.unwritten.push(self.open);
            // A writer that has filled one frame is likely to fill the next.
            let content = Vec::with_capacity(if len >= self.frame_size { len + (32 << 10) } else { 0 });
            self.open = self.add_slot(Slot { content, ..Slot::default() });
        }
    }

    /// Adds a frame with exactly this content.
    pub fn add_frame(&mut self, content: Vec<u8>) -> u32 {
        let slot = self.add_slot(Slot { content, ..Slot::default() });
        self.unwritten.push(slot);
        slot
    }

    pub fn unwritten(&self) -> usize {
        self.unwritten.len()
    }

    /// How many of the unwritten frames, from the oldest on, no thread is working on.
    pub fn idle(&self) -> usize {
        let is_idle = |slot: &&u32| self.compressing.get(slot).is_none_or(JoinHandle::is_finished);
        self.unwritten.iter().take_while(is_idle).count()
    }

    /// Starts to compress the frames that have been ended, on at most `threads` threads, while the caller goes on.
    pub fn compress_ahead(&mut self, level: i32, threads: usize) {
        for index in &self.unwritten {
            if self.compressing.values().filter(|thread| !thread.is_finished()).count() >= threads {
                return;
            }
            if let Entry::Vacant(entry) = self.compressing.entry(*index) {
                let slot = self.slots[*index as usize].clone();
                // If the system refuses a thread, the flush does its work.
                if let Ok(thread) = thread::Builder::new().spawn(move || compress_slot(&slot, level)) {
                    entry.insert(thread);
                }
            }
        }
    }

    /// Writes and claims the frames that have been ended.
    pub fn flush(&mut self, archive: &Archive, commit: &mut Commit, level: i32, work: &Work) -> Result<()> {
        self.flush_oldest(self.unwritten.len(), archive, commit, level, work)
    }

    /// Writes and claims the first `count` of the frames that have been ended.
    pub fn flush_oldest(
        &mut self,
        count: usize,
        archive: &Archive,
        commit: &mut Commit,
        level: i32,
        work: &Work,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let slots: Vec<&Slot> =
            self.unwritten[..count].iter().map(|slot| &self.slots[*slot as usize]).collect();
        if slots.iter().any(|slot| slot.content.len() > MAX_CONTENT) {
            return Err(Error::Store("a frame would be too long to read back; please report this".into()));
        }
        let bytes = slots.iter().map(|slot| slot.content.len()).sum();
        // Compressing comes before the step, so that prune does not have to wait for it.
        let jobs = slots.into_iter().zip(self.unwritten.iter().map(|slot| self.compressing.remove(slot)));
        let files = work.on_cores().map(jobs.collect(), bytes, |(): &mut (), (slot, thread)| {
            let file =
                thread.and_then(|thread| thread.join().ok()).unwrap_or_else(|| compress_slot(slot, level));
            let digest = archive.storage.algorithm.hash(&file);
            Ok((Blob { digest, file_type: FileType::UNKNOWN, size: file.len() as u64 }, file))
        })?;
        let mut step = commit.step(work)?;
        let added = work.map(files.iter().collect(), bytes, |(): &mut (), (blob, file)| {
            let added = archive.frames.write_batch([(blob, &file[..])])?;
            if let Some(created) = archive.created.as_ref().filter(|_| added > 0) {
                created.lock().push(blob.digest);
            }
            Ok(if added > 0 { archive.storage.protected_size(file.len()) } else { 0 })
        })?;
        step.add_in(&archive.frames, files.iter().map(|(blob, _)| blob))?;
        self.bytes_stored += added.iter().sum::<u64>();
        for (index, (blob, _)) in self.unwritten.drain(..count).zip(&files) {
            let slot = &mut self.slots[index as usize];
            let frame = FrameRef::new(blob.digest, slot.content.len());
            slot.stored = Some(frame);
            self.by_frame.insert(frame, index);
            self.cached.push(index);
        }
        self.evict();
        Ok(())
    }

    /// Drops the least recently used frames. Payloads get less room, so that they do not push out all the text.
    pub fn evict(&mut self) {
        let slots = &mut self.slots;
        self.cached.sort_unstable_by_key(|slot| std::cmp::Reverse(slots[*slot as usize].last_used));
        let (mut kept, mut kept_binary) = (0, 0);
        self.cached.retain(|index| {
            let slot = &mut slots[*index as usize];
            let (len, binary_len) = (slot.content.len(), slot.binary_len);
            let stays = kept + len <= CACHE_BYTES
                && (!slot.is_mostly_binary() || kept_binary + binary_len <= CACHE_BYTES / 4);
            if stays {
                kept += len;
                kept_binary += binary_len;
            } else {
                slot.content = Vec::new();
            }
            stays
        });
    }
}

fn compress_slot(slot: &Slot, level: i32) -> Vec<u8> {
    if slot.is_mostly_binary() {
        // Most payloads are compressed already, and a short sample shows whether these are.
        let sample = &slot.content[..slot.content.len().min(64 << 10)];
        if compress(sample, 1).len() > sample.len() / 10 * 9 {
            return compress(&slot.content, FASTEST_LEVEL);
        }
    }
    encode(&slot.content, level)
}
