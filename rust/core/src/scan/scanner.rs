//! Finds the payloads in a window of text.
//!
//! The result is defined by [`Scanner::examine`], applied from left to right. Two short cuts give the same
//! result faster, and both rest on *barriers*: bytes that no payload or escape can contain, so that every
//! left-to-right scan passes through them. Text is probed only once per `min_size` bytes, and a window is
//! cut at barriers into sections for several threads.

use std::ops::Range;

use super::alphabet::CharSet;
use super::repeats::PayloadTable;
use super::run::{Run, RunEnd, backslashes, symbol_at};
use super::spelling::{MAX_BACKSLASHES, MIN_WIDTH};
use crate::Result;
use crate::work::Work;

/// More than any one decision needs to see ahead: a separator and a group of escapes, or a pointer's hash.
pub const LOOKAHEAD: usize = 1024;
const CHECK_EVERY: usize = 1 << 20;

pub struct Scanner<'a> {
    pub text: &'a [u8],
    /// Whether the input ends with this window.
    pub last: bool,
    pub min_size: usize,
}

enum Decision {
    Skip(usize),
    /// Its end, and its index among the distinct ones.
    Payload(usize, usize),
    NeedMore,
}

impl<'a> Scanner<'a> {
    /// Past this position, nothing can be decided without the next window.
    pub fn limit(&self) -> usize {
        if self.last { usize::MAX } else { self.text.len().saturating_sub(LOOKAHEAD) }
    }

    /// Cuts the text from `start` on into sections of about `size` bytes that can be scanned separately.
    pub fn sections(&self, mut start: usize, size: usize) -> Vec<Range<usize>> {
        // A section that ends well before the limit never has to wait for the next window.
        let latest_cut = self.limit().min(self.text.len()).saturating_sub(LOOKAHEAD);
        let mut sections = Vec::new();
        while let Some(cut) = self.next_barrier(start + size..latest_cut.min(start + 2 * size)) {
            sections.push(start..cut);
            start = cut;
        }
        sections.push(start..self.text.len());
        sections
    }

    /// Reports each payload in `section`, and returns where the scan got to.
    pub fn scan(
        &self,
        section: Range<usize>,
        distinct: &PayloadTable<'a>,
        work: &Work,
        mut found: impl FnMut(Range<usize>, usize),
    ) -> Result<usize> {
        let end = section.end.min(self.limit());
        let (mut at, mut checked) = (section.start, section.start);
        while at < end {
            // Any payload that starts between `at` and the probe is long enough to cover the probe.
            let probe = at.saturating_add(self.min_size - 1).min(end - 1);
            at = self.after_last_barrier(at..probe);
            while at <= probe {
                match self.examine(at, distinct) {
                    Decision::Skip(next) => at = next,
                    Decision::Payload(next, index) => {
                        found(at..next, index);
                        at = next;
                    }
                    Decision::NeedMore => return Ok(at),
                }
            }
            if at - checked > CHECK_EVERY {
                work.check()?;
                checked = at;
            }
        }
        Ok(at)
    }

    fn examine(&self, at: usize, distinct: &PayloadTable<'a>) -> Decision {
        let rest = &self.text[at..];
        if symbol_at(self.text, at).is_none_or(|(symbol, _)| symbol == b'=') {
            return Decision::Skip(at + escape_len(rest));
        }
        let head = &rest[..rest.len().min(MIN_WIDTH)];
        let word = CharSet::EITHER_ALPHABET.span(head);
        if word < MIN_WIDTH && rest.get(word) != Some(&b'\\') || is_number_or_hex(head) {
            return Decision::Skip(at + word);
        }
        // The probe keeps the many short runs from taking the table's lock.
        let may_be_long = rest.get(self.min_size).is_some() && !self.is_barrier(at + self.min_size - 1);
        if let Some((len, index)) = may_be_long.then(|| distinct.recognise(rest)).flatten()
            && at + len <= self.limit()
        {
            return Decision::Payload(at + len, index);
        }
        let mut run = Run::new(self.min_size);
        match run.follow(self.text, at, self.limit()) {
            RunEnd::Paused { .. } => Decision::NeedMore,
            RunEnd::Ended { end, .. } if run.is_payload() => {
                let before_quote = self.text.get(end) == Some(&b'"');
                Decision::Payload(end, distinct.index_of(&self.text[at..end], run.spelling, before_quote))
            }
            RunEnd::Ended { retry, .. } => Decision::Skip(retry),
        }
    }

    fn is_barrier(&self, at: usize) -> bool {
        let after = |allowed: fn(u8) -> bool| at > 0 && allowed(self.text[at - 1]);
        match self.text[at] {
            b'\\' | b'=' | b'"' | b'\n' | b'\r' | b'\t' => false,
            // Inside a separator, these follow a quote, a comma, a blank or an escaped newline.
            b' ' | b',' => after(|before| before != b'n' && CharSet::EITHER_ALPHABET.contains(before)),
            byte => !CharSet::EITHER_ALPHABET.contains(byte),
        }
    }

    fn next_barrier(&self, mut within: Range<usize>) -> Option<usize> {
        while within.start < within.end {
            within.start += CharSet::EITHER_ALPHABET.span(&self.text[within.clone()]);
            if within.start < within.end && self.is_barrier(within.start) {
                return Some(within.start);
            }
            within.start += 1;
        }
        None
    }

    fn after_last_barrier(&self, mut within: Range<usize>) -> usize {
        loop {
            within.end -= CharSet::EITHER_ALPHABET.span_back(&self.text[within.clone()]);
            if within.is_empty() || self.is_barrier(within.end - 1) {
                return within.end;
            }
            within.end -= 1;
        }
    }
}

/// How far to skip from a byte that starts no payload. An escape goes as a whole, or the `n` of `\n`
/// could start a payload and leave its backslash in front of the pointer.
fn escape_len(text: &[u8]) -> usize {
    match backslashes(text) {
        0 => 1,
        count if count > MAX_BACKSLASHES => MAX_BACKSLASHES,
        count => match &text[count..] {
            [b'b' | b'f' | b'n' | b'r' | b't', ..] => count + 1,
            [b'u', digits @ ..] => {
                count + 1 + digits.iter().take(4).take_while(|b| b.is_ascii_hexdigit()).count()
            }
            _ => count,
        },
    }
}

/// A long number must stay a number for JSON to stay valid, and lists of hashes are not media.
fn is_number_or_hex(head: &[u8]) -> bool {
    head.iter().all(|byte| byte.is_ascii_hexdigit() || matches!(byte, b'+' | b'-'))
        && !head.iter().all(u8::is_ascii_alphabetic)
}
