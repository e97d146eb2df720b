//! Replaces short ranges of a text by cutting its extents, so that no other text is written again.

use super::pool::Pool;
use crate::Result;
use crate::archive::Archive;
use crate::archive::frames::{FrameRef, MAX_CONTENT};
use crate::archive::manifest::{Extent, MAX_EXTENTS, Manifest, Page, Place, TAIL};
use crate::blobs::Commit;
use crate::erasure::Occurrence;
use crate::scan::count_breaks;
use crate::work::Work;

const LEVEL: i32 = 3;

pub struct Splicer {
    archive: Archive,
    pool: Pool,
    /// It claims the new frames.
    pub commit: Commit,
}

impl Splicer {
    pub fn new(archive: &Archive) -> Self {
        Self { archive: archive.clone(), pool: Pool::new(0), commit: archive.media.commit() }
    }

    /// Returns `None` unless each occurrence lies in plain text, and has a replacement of its own length.
    pub fn splice(
        &mut self,
        old: &Manifest,
        occurrences: &[Occurrence],
        work: &Work,
    ) -> Result<Option<Manifest>> {
        let len: usize = occurrences.iter().map(|each| each.replacement.len()).sum();
        let keeps_length =
            |each: &Occurrence| each.range.end - each.range.start == each.replacement.len() as u64;
        if len > MAX_CONTENT || !occurrences.iter().all(keeps_length) {
            return Ok(None);
        }
        let (mut manifest, mut start) = (Manifest { is_compact: false, ..old.clone() }, 0);
        for reference in &mut manifest.pages {
            let within = overlapping(occurrences, start, start + reference.totals.size);
            if !within.is_empty() {
                let page = self.archive.read_page(*reference)?;
                let Some(page) = self.splice_page(&page, &[], start, within, work)? else { return Ok(None) };
                reference.frame = self.write_frame(page.encode(), work)?;
            }
            start += reference.totals.size;
        }
        let within = overlapping(occurrences, start, u64::MAX);
        if !within.is_empty() {
            let Some(page) = self.splice_page(&old.last_page, &old.tail, start, within, work)? else {
                return Ok(None);
            };
            manifest.last_page = page;
        }
        Ok(Some(manifest))
    }

    /// `start` is the page's offset in the text.
    fn splice_page(
        &mut self,
        old: &Page,
        tail: &[u8],
        mut start: u64,
        occurrences: &[Occurrence],
        work: &Work,
    ) -> Result<Option<Page>> {
        let (mut page, mut replacements) = (Page { extents: Vec::new(), ..old.clone() }, Vec::new());
        let new_frame = old.frames.len() as u32 + 1;
        for extent in &old.extents {
            let end = start + extent.totals().size;
            match (*extent, overlapping(occurrences, start, end)) {
                (_, []) => page.extents.push(*extent),
                (Extent::Text { place, .. }, within) => {
                    let frame = (place.frame != TAIL).then(|| old.frames[place.frame as usize - 1]);
                    let content = frame.map(|frame| self.archive.shared_frame(frame)).transpose()?;
                    let text = place.of(content.as_ref().map_or(tail, |content| content)).unwrap_or_default();
                    let mut done = 0;
                    for Occurrence { range, replacement } in within {
                        let (first, last) = (range.start.max(start), range.end.min(end));
                        let kept = &text[done..(first - start) as usize];
                        page.extents.extend(extent_of(kept, place.frame, place.offset as usize + done));
                        let new = &replacement[(first - range.start) as usize..(last - range.start) as usize];
                        page.extents.extend(extent_of(new, new_frame, replacements.len()));
                        replacements.extend_from_slice(new);
                        done = (last - start) as usize;
                    }
                    page.extents.extend(extent_of(&text[done..], place.frame, place.offset as usize + done));
                }
                _ => return Ok(None),
            }
            start = end;
        }
        if page.extents.len() > MAX_EXTENTS || page.totals() != old.totals() {
            return Ok(None);
        }
        page.frames.push(self.write_frame(replacements, work)?);
        drop_unused_frames(&mut page);
        Ok(Some(page))
    }

    fn write_frame(&mut self, content: Vec<u8>, work: &Work) -> Result<FrameRef> {
        let slot = self.pool.add_frame(content);
        self.pool.flush(&self.archive, &mut self.commit, LEVEL, work)?;
        Ok(self.pool.stored(slot).expect("a flush stores each whole frame"))
    }
}

/// `occurrences` must be in order.
fn overlapping(occurrences: &[Occurrence], start: u64, end: u64) -> &[Occurrence] {
    let rest = &occurrences[occurrences.partition_point(|each| each.range.end <= start)..];
    &rest[..rest.partition_point(|each| each.range.start < end)]
}

fn extent_of(text: &[u8], frame: u32, offset: usize) -> Option<Extent> {
    let place = Place { frame, offset: offset as u32, len: text.len() as u32 };
    (!text.is_empty()).then(|| Extent::Text { place, breaks: count_breaks(text) as u32 })
}

/// Drops the frames that no extent uses. Prune keeps every listed frame, even one that held only the secret.
fn drop_unused_frames(page: &mut Page) {
    let (old, mut numbers) =
        (std::mem::take(&mut page.frames), std::collections::HashMap::from([(TAIL, TAIL)]));
    for place in page.extents.iter_mut().filter_map(Extent::place_mut) {
        place.frame = *numbers.entry(place.frame).or_insert_with(|| {
            page.frames.push(old[place.frame as usize - 1]);
            page.frames.len() as u32
        });
    }
}
