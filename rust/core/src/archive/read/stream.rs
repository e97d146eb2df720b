//! A stored text as a stream, for code that compares it or feeds it to an encoder.

use std::borrow::BorrowMut;
use std::io::{self, Read};

use super::reader::Reader;
use crate::Error;
use crate::archive::Archive;
use crate::archive::manifest::Manifest;
use crate::work::Work;

/// Reads a range of a text. `R` is a [`Reader`], or a reference to one.
pub struct TextStream<R> {
    pub reader: R,
    pub range: std::ops::Range<u64>,
    pub work: Work,
}

impl TextStream<Reader> {
    pub fn whole(archive: &Archive, manifest: &Manifest, work: &Work) -> Self {
        let reader = Reader::new(archive, None, manifest.clone());
        Self { range: 0..reader.size(), reader, work: work.without_progress() }
    }
}

impl<R: BorrowMut<Reader>> Read for TextStream<R> {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.start..self.range.end.min(self.range.start + buffer.len() as u64);
        let copy = |text: &[u8]| io::Write::write_all(&mut buffer, text).map_err(Error::stream);
        self.reader.borrow_mut().read(wanted.clone(), &self.work, copy).map_err(io::Error::other)?;
        self.range.start = wanted.end;
        Ok((wanted.end - wanted.start) as usize)
    }
}
