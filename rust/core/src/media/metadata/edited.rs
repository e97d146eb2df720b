//! Content that is another's with edits, which are applied as it is read.

use std::io::ErrorKind;
use std::sync::Arc;

use super::edits::Edit;
use crate::media::CHUNK;
use crate::media::content::{Chunks, Content, Seekable};
use crate::media::input::ReadAt;
use crate::{Error, Result};

/// Says where each byte of the result comes from.
pub struct Layout {
    /// Each edit, after the position that it has in the result.
    edits: Vec<(usize, Edit)>,
    pub len: usize,
}

impl Layout {
    /// The edits must be in order and must not overlap.
    pub fn new(edits: Vec<Edit>, source_len: usize) -> Self {
        let mut removed = 0;
        let place = |edit: Edit| {
            let at = edit.range.start - removed;
            removed += edit.range.len() - edit.len;
            (at, edit)
        };
        let edits = edits.into_iter().map(place).collect();
        Self { edits, len: source_len - removed }
    }

    /// Fills `out` with the result from `at` on. `read` is given the source's positions in rising order.
    fn fill(
        &self,
        mut at: usize,
        mut out: &mut [u8],
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        while !out.is_empty() {
            let next = self.edits.partition_point(|(start, _)| *start <= at);
            let latest = self.edits[..next].last();
            let part;
            if let Some((start, edit)) = latest.filter(|(start, edit)| at < start + edit.len) {
                (part, out) = out.split_at_mut(out.len().min(start + edit.len - at));
                let bytes = edit.bytes.get(at - start..).unwrap_or_default();
                let (written, filled) = part.split_at_mut(bytes.len().min(part.len()));
                written.copy_from_slice(&bytes[..written.len()]);
                filled.fill(edit.fill);
            } else {
                let unchanged = self.edits.get(next).map_or(out.len(), |(start, _)| start - at);
                (part, out) = out.split_at_mut(out.len().min(unchanged));
                read(latest.map_or(at, |(start, edit)| edit.range.end + (at - start - edit.len)), part)?;
            }
            at += part.len();
        }
        Ok(())
    }
}

pub struct Edited {
    pub source: Arc<dyn Content>,
    pub layout: Arc<Layout>,
}

impl Content for Edited {
    fn open(self: Arc<Self>) -> Result<Box<dyn Chunks>> {
        let source = SourceChunks { chunks: self.source.clone().open()?, at: 0 };
        Ok(Box::new(EditedChunks { source, layout: self.layout.clone(), at: 0, chunk: Vec::new() }))
    }

    fn is_in_memory(&self) -> bool {
        self.source.is_in_memory()
    }

    fn seekable(self: Arc<Self>) -> Option<Seekable> {
        Some(Arc::new(EditedView { source: self.source.clone().seekable()?, layout: self.layout.clone() }))
    }
}

pub struct EditedView {
    pub source: Seekable,
    pub layout: Arc<Layout>,
}

impl ReadAt for EditedView {
    fn read_exact_at(&self, at: usize, out: &mut [u8]) -> Result<()> {
        self.layout.fill(at, out, |at, out| self.source.read_exact_at(at, out))
    }
}

struct SourceChunks {
    chunks: Box<dyn Chunks>,
    at: usize,
}

impl SourceChunks {
    fn next(&mut self, len: usize) -> Result<&[u8]> {
        let chunk = self.chunks.next_chunk(len)?.filter(|chunk| !chunk.is_empty());
        let chunk = chunk.ok_or_else(|| Error::stream(ErrorKind::UnexpectedEof.into()))?;
        self.at += chunk.len();
        Ok(chunk)
    }

    fn read(&mut self, from: usize, out: &mut [u8]) -> Result<()> {
        while self.at < from {
            self.next(CHUNK.min(from - self.at))?;
        }
        while self.at < from + out.len() {
            let rest = &mut out[self.at - from..];
            let chunk = self.next(rest.len())?;
            rest[..chunk.len()].copy_from_slice(chunk);
        }
        Ok(())
    }
}

struct EditedChunks {
    source: SourceChunks,
    layout: Arc<Layout>,
    at: usize,
    chunk: Vec<u8>,
}

impl Chunks for EditedChunks {
    fn next_chunk(&mut self, len: usize) -> Result<Option<&[u8]>> {
        self.chunk.resize(len.min(self.layout.len - self.at), 0);
        self.layout.fill(self.at, &mut self.chunk, |at, out| self.source.read(at, out))?;
        self.at += self.chunk.len();
        // A blob is verified only at its end, which must be reached even if it has been cut off.
        while self.at == self.layout.len && self.source.chunks.next_chunk(CHUNK)?.is_some() {}
        Ok((!self.chunk.is_empty()).then_some(&self.chunk))
    }
}
