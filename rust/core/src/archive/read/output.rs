//! Gives any range of a text back: as it was, or with pointers in place of blobs. Also finds its lines.

use std::io::Write;
use std::ops::Range;

use super::reader::{PayloadStream, Reader, Visit};
use crate::archive::manifest::Extent;
use crate::blobs::Blobs;
use crate::error::REPAIR;
use crate::pack::{Part, PayloadReader};
use crate::scan::{Escaper, Pointer, count_breaks, spell};
use crate::work::Work;
use crate::{Error, Result};

/// Short extents are gathered, in a buffer that stays in the CPU's cache.
const WRITE_AT: usize = 256 << 10;

fn wrong_size() -> Error {
    Error::Damaged(format!("a payload does not have the size that its manifest gives; {REPAIR}"))
}

impl Reader {
    /// Hands the bytes of a range to `sink`, all of them verified.
    pub fn read(
        &mut self,
        range: Range<u64>,
        work: &Work,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (media, mut stream) = (self.archive.media.clone(), self.stream.take());
        let mut spelled = Vec::new();
        self.walk(range, true, work, |visit| match (visit.part, visit.media_text) {
            (Part::Stored { pointer, .. }, None) => {
                stream_payload(&mut stream, &media, pointer, visit.wanted, work, &mut sink)
            }
            _ => sink(wanted_text(&visit, &mut spelled)?),
        })?;
        self.stream = stream;
        Ok(())
    }

    /// Like [`Self::read`], but gives packed text and reads no blob. Ranges that adjoin give texts that adjoin.
    pub fn read_packed(
        &mut self,
        range: Range<u64>,
        work: &Work,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut escaper = Escaper::default();
        // A prefix that needs its escape may begin before the range.
        let before = range.start.saturating_sub(Escaper::CONTEXT as u64)..range.start;
        self.read_escaped(before, &mut escaper, work, &mut |_| Ok(()))?;
        self.read_escaped(range, &mut escaper, work, &mut sink)
    }

    fn read_escaped(
        &mut self,
        range: Range<u64>,
        escaper: &mut Escaper,
        work: &Work,
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut spelled = Vec::new();
        self.walk(range, false, work, |visit| {
            let Part::Stored { pointer, .. } = visit.part else {
                return escaper.write(wanted_text(&visit, &mut spelled)?, sink);
            };
            *escaper = Escaper::default();
            if visit.wanted.start == 0 { sink(pointer.to_string().as_bytes()) } else { Ok(()) }
        })
    }

    pub fn read_to_vec(&mut self, range: Range<u64>, pointers: bool, work: &Work) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let gather = |bytes: &[u8]| {
            text.try_reserve(bytes.len()).map_err(|cause| Error::stream(cause.into()))?;
            text.extend_from_slice(bytes);
            Ok(())
        };
        if pointers { self.read_packed(range, work, gather) } else { self.read(range, work, gather) }?;
        Ok(text)
    }

    /// After an error, `target` has a correct beginning.
    pub fn copy_to(
        &mut self,
        range: Range<u64>,
        pointers: bool,
        target: &mut dyn Write,
        work: &Work,
    ) -> Result<()> {
        let mut buffer = Vec::with_capacity(WRITE_AT);
        let write = |bytes: &[u8]| {
            if buffer.len() + bytes.len() > WRITE_AT {
                target.write_all(&buffer).map_err(Error::stream)?;
                buffer.clear();
            }
            if bytes.len() > WRITE_AT {
                return target.write_all(bytes).map_err(Error::stream);
            }
            buffer.extend_from_slice(bytes);
            Ok(())
        };
        if pointers { self.read_packed(range, work, write) } else { self.read(range, work, write) }?;
        target.write_all(&buffer).and_then(|()| target.flush()).map_err(Error::stream)
    }

    pub fn line_count(&self, pointers: bool) -> u64 {
        self.manifest.lines(pointers)
    }

    /// Returns the offset at which a line starts, counting from 0, or the size for a line past the last.
    /// With `pointers`, line breaks within a blob's text do not count.
    pub fn line_start(&mut self, line: u64, pointers: bool, work: &Work) -> Result<u64> {
        if line == 0 {
            return Ok(0);
        }
        if line > self.totals().breaks(pointers) {
            return Ok(self.size());
        }
        let (open, index) = self.retrying(|reader| reader.find(|totals| totals.breaks(pointers) >= line))?;
        let (start, end) = (open.starts[index], open.starts[index + 1]);
        let mut left = line - start.breaks(pointers);
        // A long payload is searched in parts, so that its reading can stop early.
        let part_len =
            if matches!(open.page.extents[index], Extent::Media { .. }) { 4 << 20 } else { u64::MAX };
        let (mut offset, mut found) = (start.size, None);
        while found.is_none() && offset < end.size {
            self.read(offset..offset.saturating_add(part_len).min(end.size), work, |text| {
                let breaks = count_breaks(text);
                if found.is_none() && left <= breaks {
                    let at = memchr::memchr_iter(b'\n', text).nth(left as usize - 1);
                    found = at.map(|at| offset + at as u64 + 1);
                }
                left = left.saturating_sub(breaks);
                offset += text.len() as u64;
                Ok(())
            })?;
        }
        found.ok_or_else(|| self.damaged(&format!("it has fewer lines than its manifest says; {REPAIR}")))
    }
}

/// Returns the wanted range of a part's text. For a blob, the visit must have that text.
pub(in crate::archive) fn wanted_text<'a>(visit: &Visit<'a>, spelled: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let text = match visit.part {
        Part::Text(text) => text,
        Part::Small { bytes, spelling, .. } => spell(bytes, spelling, spelled),
        Part::Stored { .. } => visit.media_text.unwrap_or_default(),
    };
    let wanted = text.get(visit.wanted.start as usize..visit.wanted.end as usize);
    wanted.filter(|_| text.len() as u64 == visit.part.size()).ok_or_else(wrong_size)
}

fn stream_payload(
    stream: &mut Option<PayloadStream>,
    media: &Blobs,
    pointer: &Pointer,
    mut wanted: Range<u64>,
    work: &Work,
    sink: &mut impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let open = match stream.take().filter(|open| open.pointer == *pointer) {
        Some(open) if open.offset <= wanted.start => open,
        verified => {
            // A blob's hash proves only the whole, and a part must not be handed out before that.
            if verified.is_none() {
                media.verify(&pointer.blob, work)?;
            }
            let reader = PayloadReader::new(media, pointer)?;
            PayloadStream { pointer: pointer.clone(), reader, chunk: Vec::new(), offset: 0 }
        }
    };
    let open = stream.insert(open);
    while !wanted.is_empty() {
        let chunk_end = open.offset + open.chunk.len() as u64;
        if wanted.start < chunk_end {
            let end = wanted.end.min(chunk_end);
            sink(&open.chunk[(wanted.start - open.offset) as usize..(end - open.offset) as usize])?;
            wanted.start = end;
        } else {
            work.check()?;
            open.offset = chunk_end;
            open.chunk.clear();
            open.chunk.extend_from_slice(open.reader.next_chunk()?.ok_or_else(wrong_size)?);
        }
    }
    Ok(())
}
