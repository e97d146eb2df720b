//! Teaches a new encoder the stored text that its input is likely to repeat.
//!
//! There is no index of the pool. An encoder reads the frames of the text that it continues, or of the transcripts
//! that were written last, as far as the size of its input makes that worthwhile.

use std::collections::HashSet;

use super::anchors::Anchors;
use super::draft::Draft;
use super::encoder::Encoder;
use super::matcher::MAX_HISTORY;
use super::pool::CACHE_BYTES;
use super::recent::MIN_INPUT;
use crate::archive::frames::FrameRef;
use crate::archive::manifest::{Extent, Manifest, Page, TAIL};
use crate::blobs::FileType;
use crate::work::Work;
use crate::{Error, Result};

/// For each byte of input, up to this much stored text is read.
const READ_FACTOR: u64 = 32;
const MAX_REMOTE_FRAMES: usize = 128;
const MAX_PAGES: usize = 64;

impl Encoder {
    /// Starts a text that begins with all that `manifest` holds.
    pub fn resume(&mut self, manifest: &Manifest) -> Draft {
        self.start();
        Draft::after(manifest, &self.adopt(manifest))
    }

    /// Returns the manifest's last page with the pool's slots as its frames. Its tail joins the open frame.
    pub(crate) fn adopt(&mut self, manifest: &Manifest) -> Page {
        let tail = self.pool.append_whole(&manifest.tail);
        let anchors = Anchors::new(&manifest.tail);
        self.matcher.learn_anchors(tail.frame, anchors.map(|(at, hash)| (tail.offset as usize + at, hash)));
        let mut page = manifest.last_page.clone();
        for place in page.extents.iter_mut().filter_map(Extent::place_mut) {
            if place.frame == TAIL {
                (place.frame, place.offset) = (tail.frame, tail.offset + place.offset);
            } else {
                place.frame = self.pool.slot_of(page.frames[place.frame as usize - 1]);
            }
        }
        page
    }

    /// Reads the latest text of these manifests, the likeliest first, for an input of about `input_len` bytes.
    pub fn recall(&mut self, manifests: &[&Manifest], input_len: u64, work: &Work) -> Result<()> {
        if input_len < MIN_INPUT {
            return Ok(());
        }
        let pages = self.latest_pages(manifests)?;
        let frames = self.frames_to_read(&pages, input_len.saturating_mul(READ_FACTOR));
        self.read_frames(frames, work)?;
        for page in pages.iter().rev() {
            self.learn(page);
        }
        self.matcher.start_text();
        Ok(())
    }

    /// Recalls the transcripts that were written last.
    pub(in crate::archive) fn recall_recent(&mut self, input_len: u64, work: &Work) -> Result<()> {
        if input_len < MIN_INPUT {
            return Ok(());
        }
        let archive = &self.archive;
        let keys = archive.recent_keys();
        let found = work.map(keys, 0, |(): &mut (), key| unless_interrupted(archive.read_key(&key)))?;
        let manifests: Vec<&Manifest> =
            found.iter().flatten().flatten().map(|stored| &stored.manifest).collect();
        self.recall(&manifests, input_len, work)
    }

    /// Returns the newest first.
    fn latest_pages(&self, manifests: &[&Manifest]) -> Result<Vec<Page>> {
        let (mut pages, mut extents) = (Vec::new(), 0);
        for manifest in manifests {
            let mut earlier = manifest.pages.iter().rev();
            let mut next = Some(manifest.last_page.clone());
            while let Some(page) = next.take() {
                extents += page.extents.len();
                pages.push(page);
                if extents >= MAX_HISTORY / 2 || pages.len() >= MAX_PAGES {
                    return Ok(pages);
                }
                if let Some(page) = earlier.next() {
                    next = unless_interrupted(self.archive.read_page(*page))?;
                }
            }
        }
        Ok(pages)
    }

    /// Returns the frames that are not in memory, the most recently used first.
    fn frames_to_read(&mut self, pages: &[Page], budget: u64) -> Vec<FrameRef> {
        let max_count = if self.archive.storage.backend.is_remote() { MAX_REMOTE_FRAMES } else { usize::MAX };
        let mut room = budget.min(CACHE_BYTES as u64 * 3 / 4);
        let (mut seen, mut frames) = (HashSet::new(), Vec::new());
        for page in pages {
            for place in page.extents.iter().rev().filter_map(|extent| extent.place()) {
                let Some(frame) = place.frame.checked_sub(1).map(|index| page.frames[index as usize]) else {
                    continue;
                };
                if !seen.insert(frame) {
                    continue;
                }
                if room == 0 || frames.len() == max_count {
                    return frames;
                }
                room = room.saturating_sub(frame.len.into());
                let slot = self.pool.slot_of(frame);
                if self.pool.content(slot).is_empty() {
                    frames.push(frame);
                }
            }
        }
        frames
    }

    fn read_frames(&mut self, frames: Vec<FrameRef>, work: &Work) -> Result<()> {
        if frames.is_empty() {
            return Ok(());
        }
        // The claim comes first, so that a frame which can be read afterwards is sure to stay.
        let digests: Vec<_> = frames.iter().map(FrameRef::digest).collect();
        self.commit.step(work)?.claim(&digests)?;
        let archive = &self.archive;
        let bytes = frames.iter().map(|frame| frame.len as usize).sum();
        let read = work.map(frames, bytes, |(): &mut (), frame| {
            let Some(content) = unless_interrupted(archive.read_frame(frame))? else { return Ok(None) };
            let anchors: Vec<_> = Anchors::new(&content).collect();
            Ok(Some((frame, content, anchors)))
        })?;
        for (frame, content, anchors) in read.into_iter().flatten().rev() {
            self.commit.require(&self.archive.frames, [(frame.digest(), FileType::UNKNOWN)]);
            let slot = self.pool.slot_of(frame);
            self.pool.cache(slot, content);
            self.matcher.learn_anchors(slot, anchors);
        }
        self.pool.evict();
        self.matcher.trim(&self.pool);
        Ok(())
    }

    /// Adds a page's extents to the matcher's history.
    fn learn(&mut self, page: &Page) {
        let slots: Vec<u32> = page.frames.iter().map(|frame| self.pool.slot_of(*frame)).collect();
        self.matcher.start_text();
        for mut extent in page.extents.iter().copied() {
            if let Some(place) = extent.place_mut() {
                // A tail is found by its anchors, if it has been adopted.
                let Some(index) = place.frame.checked_sub(1) else { continue };
                place.frame = slots[index as usize];
            }
            match extent {
                Extent::Text { place, breaks } => self.matcher.learn_text(place, breaks),
                Extent::Encoded { place, .. } => {
                    if let Some(bytes) = place.of(self.pool.content(place.frame)) {
                        self.matcher.learn_payload(bytes, place);
                    }
                }
                Extent::Media { pointer, .. } => {
                    self.matcher.pass_payload(&page.pointers[pointer as usize].blob.digest);
                }
            }
        }
    }
}

/// What cannot be read is only not matched.
fn unless_interrupted<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Interrupted) => Err(Error::Interrupted),
        other => Ok(other.ok()),
    }
}
