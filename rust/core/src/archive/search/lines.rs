//! Finds the lines of a text that match a pattern. Media is neither searched nor read. Other base64 is text.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;

use super::pattern::Pattern;
use super::sieve::{LineStart, MEDIA_MARK, Sieve, is_media};
use crate::archive::read::output::wanted_text;
use crate::archive::read::reader::{Reader, Visit};
use crate::pack::Part;
use crate::scan::count_breaks;
use crate::work::Work;
use crate::{Error, Result};

/// This much text is gathered before it is searched, so that it stays in the CPU's cache.
const SEARCH_AT: usize = 128 << 10;
/// A longer line is searched in parts that overlap, and only the part that matches is shown.
const MAX_LINE: usize = 32 << 20;
const OVERLAP: usize = 64 << 10;
/// This much text is sieved at a time, so that the frames are still cached when its lines are searched.
const SIEVE_AT_ONCE: u64 = 64 << 20;
/// This much text is read at a time, which bounds the output that is held.
const READ_AT_ONCE: u64 = 8 << 20;
const OUTPUT_AT: usize = 256 << 10;

/// What a search gives for the lines that match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// `<label><number>:<line>`, and a line feed.
    Lines,
    /// The same for each match that is not empty, with the match in place of the line.
    Matches,
    /// Nothing. The lines are only counted.
    Count,
    /// Nothing, and the search ends soon after the first line.
    Any,
}

/// The search of one text, which goes on each time it is asked for more.
pub struct Search {
    lines: Lines,
    sieve: Option<Sieve>,
    size: u64,
    /// The stretches of whole lines that are still to be searched: each is a start and the offset of its end.
    stretches: VecDeque<(LineStart, u64)>,
    /// What is left of the current stretch.
    unread: Range<u64>,
    /// Where the latest blob that is not media ends.
    blob_end: u64,
    /// An error waits here until the output from before it has been taken.
    error: Option<Error>,
}

impl Search {
    pub fn new(reader: &Reader, pattern: &Pattern, output: Output, label: &[u8]) -> Self {
        let (sieve, size) = (pattern.literals.clone().map(Sieve::new), reader.size());
        Self {
            lines: Lines::new(pattern.regex.clone(), output, label),
            stretches: sieve.is_none().then_some((LineStart::default(), size)).into_iter().collect(),
            sieve,
            size,
            unread: 0..0,
            blob_end: 0,
            error: None,
        }
    }

    /// The number of lines that have matched so far.
    pub fn count(&self) -> u64 {
        self.lines.count
    }

    /// Returns the next whole lines of output, which are empty only at the end.
    pub fn next_chunk(&mut self, reader: &mut Reader, work: &Work) -> Result<Vec<u8>> {
        while self.error.is_none() && self.lines.written.len() < OUTPUT_AT {
            work.check()?;
            match self.step(reader, work) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => self.error = Some(error),
            }
        }
        let chunk = std::mem::take(&mut self.lines.written);
        self.error.take_if(|_| chunk.is_empty()).map_or(Ok(chunk), Err)
    }

    /// Returns false at the end.
    fn step(&mut self, reader: &mut Reader, work: &Work) -> Result<bool> {
        if self.lines.output == Output::Any && self.lines.count > 0 {
            return Ok(false);
        }
        if !self.unread.is_empty() {
            if self.unread.start < self.blob_end {
                self.read_blob(reader, work)?;
            } else {
                self.read_extents(reader, work)?;
            }
            if self.unread.is_empty() {
                self.lines.finish();
            }
        } else if let Some((start, end)) = self.stretches.pop_front() {
            self.lines.number = start.number.saturating_add(1);
            self.unread = start.offset..end.min(self.size);
        } else if let Some(sieve) = self.sieve.as_mut().filter(|sieve| sieve.offset < self.size) {
            // The sieve takes the last extent whole, even if the range ends within it.
            let range = sieve.offset..sieve.offset.saturating_add(SIEVE_AT_ONCE);
            reader.walk(range, false, work, |visit| {
                sieve.add(&visit);
                Ok(())
            })?;
            self.stretches = sieve.take_candidates(sieve.offset >= self.size).into();
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn next_range(&self) -> Range<u64> {
        self.unread.start..self.unread.end.min(self.unread.start.saturating_add(READ_AT_ONCE))
    }

    fn read_blob(&mut self, reader: &mut Reader, work: &Work) -> Result<()> {
        let Range { start, end } = self.next_range();
        self.unread.start = end.min(self.blob_end);
        reader.read(start..self.unread.start, work, |text| {
            self.lines.push_text(text);
            Ok(())
        })
    }

    /// Takes whole extents, up to the first blob that is not media.
    fn read_extents(&mut self, reader: &mut Reader, work: &Work) -> Result<()> {
        let mut spelled = Vec::new();
        reader.walk(self.next_range(), false, work, |visit| {
            if self.unread.start < self.blob_end {
                return Ok(());
            }
            let len = (visit.part.size() - visit.wanted.start).min(self.unread.end - self.unread.start);
            let visit = Visit { wanted: visit.wanted.start..visit.wanted.start + len, ..visit };
            match visit.part {
                Part::Stored { pointer, breaks, .. } if is_media(&visit.part) => {
                    let shown = pointer.to_string();
                    self.lines.push_media(shown.as_bytes(), breaks);
                }
                Part::Stored { .. } => {
                    self.blob_end = self.unread.start + len;
                    return Ok(());
                }
                Part::Small { breaks, .. } if is_media(&visit.part) => {
                    self.lines.push_media(wanted_text(&visit, &mut spelled)?, breaks.into());
                }
                _ => self.lines.push_text(wanted_text(&visit, &mut spelled)?),
            }
            self.unread.start += len;
            Ok(())
        })
    }
}

/// Media in the gathered text.
struct Mark {
    at: usize,
    /// A pointer, or the own text of small media.
    shown: Vec<u8>,
    /// The line feeds that the mark hides.
    breaks: u64,
}

/// Gathers text, and searches it whenever there is enough.
struct Lines {
    regex: Arc<Regex>,
    output: Output,
    label: Vec<u8>,
    written: Vec<u8>,
    text: Vec<u8>,
    marks: Vec<Mark>,
    /// The length of the gathered text and of its media at which the next search is due.
    due_at: usize,
    mark_bytes: usize,
    /// The number of the first gathered line, counting from 1.
    number: u64,
    /// Whether the gathered text starts within an overlong line and, if so, whether that has been shown.
    continued: Option<bool>,
    count: u64,
}

impl Lines {
    fn new(regex: Arc<Regex>, output: Output, label: &[u8]) -> Self {
        Self {
            regex,
            output,
            label: label.into(),
            written: Vec::new(),
            text: Vec::new(),
            marks: Vec::new(),
            due_at: SEARCH_AT,
            mark_bytes: 0,
            number: 1,
            continued: None,
            count: 0,
        }
    }

    fn push_text(&mut self, text: &[u8]) {
        self.text.extend_from_slice(text);
        self.search_if_due();
    }

    /// Wrapped media ends the line before it, and begins the line after it. Its other lines are only counted.
    fn push_media(&mut self, shown: &[u8], breaks: u64) {
        let mut rows = shown.split(|byte| *byte == b'\n');
        if let Some(hidden) = breaks.checked_sub(1) {
            let first = rows.next().unwrap_or_default();
            self.mark(first, hidden);
            self.text.push(b'\n');
            self.mark(rows.next_back().unwrap_or(first), 0);
        } else {
            self.mark(shown, 0);
        }
        self.search_if_due();
    }

    fn mark(&mut self, shown: &[u8], breaks: u64) {
        self.mark_bytes += shown.len();
        self.marks.push(Mark { at: self.text.len(), shown: shown.into(), breaks });
        self.text.push(MEDIA_MARK);
    }

    fn search_if_due(&mut self) {
        if self.text.len() + self.mark_bytes < self.due_at {
            return;
        }
        if let Some(last_break) = memchr::memrchr(b'\n', &self.text) {
            self.search(last_break + 1, false);
            self.continued = None;
            self.drop_before(last_break + 1);
        } else if self.text.len() + self.mark_bytes >= MAX_LINE {
            let was_shown = self.search(self.text.len(), false) || self.continued == Some(true);
            self.continued = Some(was_shown);
            self.drop_before(self.text.len() - OVERLAP.min(self.text.len() / 2));
        }
        let left = self.text.len() + self.mark_bytes;
        self.due_at = (2 * left).min(MAX_LINE).max(left + SEARCH_AT);
    }

    /// Searches all that is left of a stretch.
    fn finish(&mut self) {
        self.search(self.text.len(), self.text.last().is_some_and(|last| *last != b'\n'));
        self.continued = None;
        self.drop_before(self.text.len());
    }

    /// Searches the text before `end`, and moves on the line number. Returns whether any line matched.
    /// With `ends_line`, a line without a line feed ends there.
    fn search(&mut self, end: usize, ends_line: bool) -> bool {
        let (count_before, mut counted) = (self.count, 0);
        let limit = end + usize::from(ends_line);
        // A search that starts after the first byte cannot take that for the start of a line.
        let mut from = match self.continued {
            Some(true) => memchr::memchr(b'\n', &self.text[..end]).map_or(limit, |at| at + 1),
            Some(false) => 1,
            None => 0,
        };
        while let Some(found) = self.find(from, end).filter(|found| found.start < limit) {
            let start = memchr::memrchr(b'\n', &self.text[..found.start]).map_or(0, |at| at + 1);
            let stop = memchr::memchr(b'\n', &self.text[found.end..end]).map_or(end, |at| found.end + at);
            self.number = self.number.saturating_add(self.breaks_in(counted..start));
            counted = start;
            self.count += 1;
            match self.output {
                Output::Lines => self.show(start..stop),
                Output::Matches => self.show_matches(found.start..stop),
                Output::Count | Output::Any => {}
            }
            from = stop + 1;
        }
        self.number = self.number.saturating_add(self.breaks_in(counted..end));
        self.count > count_before
    }

    /// Finds the first match that is more than a mark, which `[^ -~]` would take for a control character.
    fn find(&self, mut from: usize, end: usize) -> Option<Range<usize>> {
        while from <= end {
            let found = self.regex.find_at(&self.text[..end], from)?.range();
            if found.len() != 1 || self.marks_in(&found).is_empty() {
                return Some(found);
            }
            from = found.end;
        }
        None
    }

    fn marks_in(&self, range: &Range<usize>) -> Range<usize> {
        self.marks.partition_point(|mark| mark.at < range.start)
            ..self.marks.partition_point(|mark| mark.at < range.end)
    }

    fn breaks_in(&self, range: Range<usize>) -> u64 {
        let in_media = self.marks[self.marks_in(&range)].iter().map(|mark| mark.breaks);
        in_media.fold(count_breaks(&self.text[range]), u64::saturating_add)
    }

    fn show_matches(&mut self, Range { start: mut from, end }: Range<usize>) {
        while let Some(found) = self.find(from, end) {
            from = found.end + usize::from(found.is_empty());
            if !found.is_empty() {
                self.show(found);
            }
        }
    }

    fn show(&mut self, range: Range<usize>) {
        self.written.extend_from_slice(&self.label);
        // Writing to memory cannot fail.
        let _ = write!(self.written, "{}:", self.number);
        let mut done = range.start;
        for mark in &self.marks[self.marks_in(&range)] {
            self.written.extend_from_slice(&self.text[done..mark.at]);
            self.written.extend_from_slice(&mark.shown);
            done = mark.at + 1;
        }
        self.written.extend_from_slice(&self.text[done..range.end]);
        self.written.push(b'\n');
    }

    fn drop_before(&mut self, end: usize) {
        self.text.drain(..end);
        self.marks.retain(|mark| mark.at >= end);
        for mark in &mut self.marks {
            mark.at -= end;
        }
        self.mark_bytes = self.marks.iter().map(|mark| mark.shown.len()).sum();
    }
}
