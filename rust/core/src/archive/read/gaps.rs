//! Gaps: the ranges of a text that cannot be read, since a frame or a blob is missing or damaged.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use super::reader::Reader;
use crate::archive::Archive;
use crate::archive::manifest::{Extent, Manifest, Page};
use crate::blobs::{BlobKind, FileType, Verifier};
use crate::hash::Digest;
use crate::scan::{Pointer, count_breaks};
use crate::work::Work;
use crate::{Error, Result};

const COMPARE_AT_ONCE: u64 = 4 << 20;

pub struct Gap {
    pub range: Range<u64>,
    pub breaks: u64,
    /// The payload, if the gap is that of a blob.
    pub pointer: Option<Pointer>,
}

/// A frame or a blob.
type File = (BlobKind, Digest);

fn files_of(page: &Page, with_media: bool) -> impl Iterator<Item = (File, FileType)> {
    let frames = page.frames.iter().map(|frame| ((BlobKind::Frame, frame.digest()), FileType::UNKNOWN));
    let blobs =
        page.pointers.iter().map(|pointer| ((BlobKind::Media, pointer.blob.digest), pointer.blob.file_type));
    frames.chain(blobs.filter(move |_| with_media))
}

/// Finds the gaps of many texts, and verifies each file only once.
#[derive(Default)]
pub struct Prober {
    pub verifier: Verifier,
    /// Whether each file is intact.
    known: HashMap<File, bool>,
}

impl Prober {
    pub fn new(verifier: Verifier) -> Self {
        Self { verifier, known: HashMap::new() }
    }

    /// Has the files that were not intact verified again, and returns the frames among them.
    pub fn take_damaged(&mut self) -> Vec<Digest> {
        let damaged = self.known.extract_if(|_, is_intact| !*is_intact);
        damaged.filter_map(|((kind, digest), _)| (kind == BlobKind::Frame).then_some(digest)).collect()
    }

    /// Returns the gaps in order. Without `with_media`, no blob is looked at.
    pub fn gaps(
        &mut self,
        archive: &Archive,
        manifest: &Manifest,
        with_media: bool,
        work: &Work,
    ) -> Result<Vec<Gap>> {
        let (mut gaps, mut offset) = (Vec::new(), 0);
        for page in &manifest.pages {
            match archive.read_page(*page) {
                Err(Error::Damaged(_)) => {
                    self.known.insert((BlobKind::Frame, page.frame.digest()), false);
                    gaps.push(Gap {
                        range: offset..offset + page.totals.size,
                        breaks: page.totals.breaks,
                        pointer: None,
                    });
                }
                read => gaps.extend(self.gaps_of_page(archive, &read?, offset, with_media, work)?),
            }
            offset += page.totals.size;
        }
        gaps.extend(self.gaps_of_page(archive, &manifest.last_page, offset, with_media, work)?);
        Ok(gaps)
    }

    /// Verifies at once what the last pages of many texts need, so that [`Self::gaps`] seldom has to wait.
    pub fn look_ahead<'a>(
        &mut self,
        archive: &Archive,
        manifests: impl Iterator<Item = &'a Manifest>,
        work: &Work,
    ) -> Result<()> {
        self.verify(
            archive,
            &manifests.flat_map(|manifest| files_of(&manifest.last_page, true)).collect(),
            work,
        )
    }

    fn verify(&mut self, archive: &Archive, files: &HashMap<File, FileType>, work: &Work) -> Result<()> {
        let unknown = files.iter().filter(|(file, _)| !self.known.contains_key(file)).collect();
        let verified = work.map(unknown, usize::MAX, |(): &mut (), (file, file_type)| {
            let blobs = if file.0 == BlobKind::Frame { &archive.frames } else { &archive.media };
            Ok((*file, self.verifier.is_intact(blobs, file.1, *file_type, work)?))
        })?;
        self.known.extend(verified);
        Ok(())
    }

    fn gaps_of_page(
        &mut self,
        archive: &Archive,
        page: &Page,
        mut offset: u64,
        with_media: bool,
        work: &Work,
    ) -> Result<Vec<Gap>> {
        let files: HashMap<_, _> = files_of(page, with_media).collect();
        self.verify(archive, &files, work)?;
        let is_lost = |file: File| files.contains_key(&file) && !self.known[&file];
        let mut gaps = Vec::new();
        if !files.keys().copied().any(is_lost) {
            return Ok(gaps);
        }
        for extent in &page.extents {
            let (file, pointer) = match *extent {
                Extent::Text { place, .. } | Extent::Encoded { place, .. } => {
                    let frame = place.frame.checked_sub(1).map(|index| page.frames[index as usize]);
                    (frame.map(|frame| (BlobKind::Frame, frame.digest())), None)
                }
                Extent::Media { pointer, .. } => {
                    let pointer = &page.pointers[pointer as usize];
                    (Some((BlobKind::Media, pointer.blob.digest)), Some(pointer))
                }
            };
            let totals = extent.totals();
            if file.is_some_and(is_lost) {
                gaps.push(Gap {
                    range: offset..offset + totals.size,
                    breaks: totals.breaks,
                    pointer: pointer.cloned(),
                });
            }
            offset += totals.size;
        }
        Ok(gaps)
    }
}

/// How far a stream agrees with a text that may have gaps.
pub struct Agreement {
    /// The length of the text that the stream covers.
    pub covered: u64,
    /// How much of that could be compared byte by byte. Of a gap, only the line feeds can be counted.
    pub compared: u64,
}

impl Reader {
    /// Compares the text with the beginning of a stream. Returns `None` if they differ.
    pub(in crate::archive) fn agreement(
        &mut self,
        gaps: &[Gap],
        other: &mut dyn Read,
        work: &Work,
    ) -> Result<Option<Agreement>> {
        let (mut agreement, work) = (Agreement { covered: 0, compared: 0 }, &work.without_progress());
        let (size, mut buffer) = (self.size(), Vec::new());
        for gap in gaps.iter().map(Some).chain([None]) {
            let end = gap.map_or(size, |gap| gap.range.start);
            while agreement.covered < end {
                let start = agreement.covered;
                let len = read_some(other, end - start, &mut buffer, work)?;
                let (mut left, mut agrees) = (&buffer[..], true);
                self.read(start..start + len, work, |text| {
                    agrees &= left.split_off(..text.len()) == Some(text);
                    Ok(())
                })?;
                if !agrees || len == 0 {
                    return Ok(agrees.then_some(agreement));
                }
                agreement = Agreement { covered: start + len, compared: agreement.compared + len };
            }
            let Some(gap) = gap else { break };
            let (mut left, mut breaks) = (gap.range.end - gap.range.start, 0);
            while left > 0 {
                match read_some(other, left, &mut buffer, work)? {
                    0 => return Ok(Some(agreement)),
                    len => left -= len,
                }
                breaks += count_breaks(&buffer);
            }
            if breaks != gap.breaks {
                return Ok(None);
            }
            agreement.covered = gap.range.end;
        }
        Ok(Some(agreement))
    }
}

/// Fills `buffer` with a few megabytes, but no more than `limit`. Returns their length, which is 0 at the end.
pub(in crate::archive) fn read_some(
    source: &mut dyn Read,
    limit: u64,
    buffer: &mut Vec<u8>,
    work: &Work,
) -> Result<u64> {
    work.check()?;
    buffer.clear();
    let read = source.take(limit.min(COMPARE_AT_ONCE)).read_to_end(buffer);
    Ok(read.map_err(|error: io::Error| error.downcast().unwrap_or_else(Error::stream))? as u64)
}
