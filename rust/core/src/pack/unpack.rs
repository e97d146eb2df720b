//! Plans an unpack: reads the pointers, finds their blobs and works out the exact size of the result.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::plan::{Missing, Placeholder, Plan, Segment};
use super::{advice, render};
use crate::backend::LOOKUP_COST;
use crate::blobs::Blobs;
use crate::hash::Algorithm;
use crate::scan::pointer;
use crate::scan::{END, KEYWORD, KEYWORDS, MAX_POINTER_LEN, PREFIX, Pointer, placeholder_text};
use crate::work::{Work, batches};
use crate::{Error, Result};

/// Packed text is searched and copied in sections of this size, on several threads.
const SECTION: usize = 2 << 20;

/// Plans to unpack a whole document. Nothing is allocated by a size that a pointer states.
pub fn unpack<'a>(blobs: &'a Blobs, text: &'a [u8], max_size: u64, work: &Work) -> Result<Plan<'a>> {
    unpack_with(blobs, text, max_size, Missing::Error, work)
}

pub fn unpack_with<'a>(
    blobs: &'a Blobs,
    text: &'a [u8],
    max_size: u64,
    missing: Missing,
    work: &Work,
) -> Result<Plan<'a>> {
    let plan = Plan::with(blobs, text, 0, missing, work)?;
    let size = plan.size();
    if size > max_size {
        return Err(Error::Limit(format!(
            "the unpacked document would be {size} bytes, more than max_size ({max_size}); \
             raise max_size, or stream it with unpack_file"
        )));
    }
    Ok(plan)
}

impl<'a> Plan<'a> {
    /// `offset` is the place of `text` in the whole input, for error messages.
    pub(super) fn new(blobs: &'a Blobs, text: &'a [u8], offset: u64, work: &Work) -> Result<Self> {
        Self::with(blobs, text, offset, Missing::Error, work)
    }

    pub(super) fn with(
        blobs: &'a Blobs,
        text: &'a [u8],
        offset: u64,
        missing: Missing,
        work: &Work,
    ) -> Result<Self> {
        Self::without_advice(blobs, text, offset, missing, work).map_err(|error| {
            // A compressor leaves some of its input as it is, which then looks like a broken pointer.
            let advice = (offset == 0).then(|| advice::encoding_advice(text)).flatten();
            match (error, advice) {
                (Error::Store(cause), Some(advice)) => Error::Store(format!("{advice} ({cause})")),
                (error, _) => error,
            }
        })
    }

    fn without_advice(
        blobs: &'a Blobs,
        text: &'a [u8],
        offset: u64,
        missing: Missing,
        work: &Work,
    ) -> Result<Self> {
        let mut cuts: Vec<usize> =
            (0..text.len()).step_by(SECTION).map(|at| pointer::cut_before(text, at)).collect();
        cuts.push(text.len());
        let sections = cuts.windows(2).map(|cut| cut[0]..cut[1]).collect();
        let split = work.map(sections, text.len(), |(): &mut (), section| {
            split_section(text, section, offset, blobs.algorithm())
        })?;
        let disguised = split.iter().map(|section| section.disguised).sum();

        let mut segments = Vec::new();
        let mut indices = HashMap::new();
        let mut distinct = Vec::new();
        for (literal, place) in split.into_iter().flat_map(|section| section.found) {
            segments.push(literal);
            if let Some(place) = place {
                segments.push(Segment::Payload(*indices.entry(&text[place.clone()]).or_insert_with(|| {
                    distinct.push(place);
                    distinct.len() - 1
                })));
            }
        }
        let cost = distinct.len() * LOOKUP_COST;
        let together = (distinct.len() / (4 * work.threads())).clamp(1, 64);
        let located =
            work.map(batches(distinct, together, usize::MAX, |_| 0), cost, |(): &mut (), places| {
                let locate = |place: Range<usize>| {
                    let body = &text[place.start + PREFIX.len()..place.end - 1];
                    let pointer =
                        Pointer::parse(body).map_err(|cause| bad_pointer(offset, place.start, &cause))?;
                    let kind = (pointer.blob.file_type, pointer.spelling.url_safe);
                    match render::locate(blobs, pointer, work) {
                        Err(error @ Error::Missing { .. }) if missing == Missing::Placeholder => {
                            Ok(Err((kind, error.to_string())))
                        }
                        other => other.map(Ok),
                    }
                };
                places.into_iter().map(locate).collect::<Result<Vec<_>>>()
            })?;

        let (mut payloads, mut placeholders, mut texts) = (Vec::new(), Vec::new(), HashMap::new());
        let to_segment = |found| match found {
            Ok(located) => {
                payloads.push(located);
                Segment::Payload(payloads.len() - 1)
            }
            Err((kind @ (file_type, url_safe), cause)) => {
                let text = texts.entry(kind).or_insert_with(|| placeholder_text(file_type, url_safe).into());
                placeholders.push(Placeholder { text: Arc::clone(text), cause });
                Segment::Placeholder(placeholders.len() - 1)
            }
        };
        let resolved: Vec<_> = located.into_iter().flatten().map(to_segment).collect();
        for segment in &mut segments {
            if let Segment::Payload(index) = *segment {
                *segment = resolved[index].clone();
            }
        }
        Ok(Self { blobs, text, segments, payloads, placeholders, disguised })
    }

    /// Fills `out`, which must be [`Self::size`] bytes long, and verifies every blob.
    pub fn write_into(&self, out: &mut [u8], work: &Work) -> Result<()> {
        render::render(self, &self.segments, out, work)
    }

    pub fn to_vec(&self, work: &Work) -> Result<Vec<u8>> {
        let mut out = vec![0; self.size() as usize];
        self.write_into(&mut out, work)?;
        Ok(out)
    }
}

struct SplitSection {
    /// Stretches of text, each with the place of the pointer that follows it.
    found: Vec<(Segment, Option<Range<usize>>)>,
    disguised: u64,
}

fn split_section(
    text: &[u8],
    section: Range<usize>,
    offset: u64,
    algorithm: Algorithm,
) -> Result<SplitSection> {
    let (mut found, mut disguised) = (Vec::new(), 0);
    let (mut start, mut escapes) = (section.start, 0);
    for at in KEYWORDS.find_iter(&text[section.clone()]).map(|at| section.start + at) {
        if !text[at..section.end].starts_with(PREFIX) {
            disguised += u64::from(pointer::disguised(&text[at + KEYWORD.len()..], algorithm).is_some());
            continue;
        }
        let body = &text[at + PREFIX.len()..section.end.min(at + MAX_POINTER_LEN)];
        // No pointer holds a `+`, so stopping at one keeps it from running into the next.
        match memchr::memchr2(END, b'+', body).filter(|end| body[*end] == END) {
            Some(0) => escapes += 1,
            Some(len) => {
                let end = at + PREFIX.len() + len + 1;
                found.push((Segment::Text(start..at, at - start - escapes), Some(at..end)));
                (start, escapes) = (end, 0);
            }
            None => return Err(bad_pointer(offset, at, "it has no end")),
        }
    }
    found.push((Segment::Text(start..section.end, section.end - start - escapes), None));
    Ok(SplitSection { found, disguised })
}

fn bad_pointer(offset: u64, at: usize, cause: &str) -> Error {
    Error::Store(format!(
        "the pointer at byte {} cannot be read: {cause}; the text was edited, cut off, never packed, \
         or packed by a newer chatmedia",
        offset + at as u64
    ))
}
