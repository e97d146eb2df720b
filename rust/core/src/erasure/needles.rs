//! A set of files and secrets that are searched for together.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::ops::Range;

use regex::bytes::{Regex, RegexBuilder};

use super::base64::{symbol_pattern, symbols_of};
use super::needle::{Needle, RunStart, Verdict, is_whole_file};
use super::texts::ErasedTexts;
use crate::blobs::FileType;
use crate::hash::Digest;
use crate::scan::LOOKAHEAD;
use crate::secrets::{blank, escape_start};

#[derive(Default)]
pub struct Needles {
    pub all: Vec<Needle>,
    /// The blobs that are these files, by the store's hash.
    pub blobs: HashSet<Digest>,
    /// The blobs that are known to hold a part of one.
    pub parts: HashSet<Digest>,
    /// The SHA-256 of each file, by which a message names it.
    pub sha256: BTreeSet<Digest>,
    pub texts: ErasedTexts,
    /// Matches any of the signatures, as bytes or as base64.
    signatures: Option<Regex>,
}

pub struct Match {
    pub range: Range<usize>,
    pub replacement: Vec<u8>,
    /// The needle for this copy, if it is only a beginning.
    pub cut_off: Option<Needle>,
}

#[derive(Default)]
pub struct Search {
    pub matches: Vec<Match>,
    /// Whether another file begins like one of these.
    pub has_partial: bool,
    pub has_signature: bool,
    /// The length of the text that is decided. The next search must start with the rest.
    pub done: usize,
    /// Whether that rest starts with what may be a copy.
    pub is_inside: bool,
}

impl Needles {
    pub fn new(
        all: Vec<Needle>,
        blobs: HashSet<Digest>,
        parts: HashSet<Digest>,
        sha256: BTreeSet<Digest>,
        texts: ErasedTexts,
    ) -> Self {
        let mut patterns = BTreeSet::new();
        for needle in &all {
            patterns.insert(needle.signature.iter().fold(String::new(), |mut pattern, byte| {
                let _ = write!(pattern, "\\x{byte:02x}");
                pattern
            }));
            patterns.insert(symbols_of(&needle.signature).into_iter().map(symbol_pattern).collect());
        }
        let signatures = (!all.is_empty()).then(|| {
            let mut builder = RegexBuilder::new(&Vec::from_iter(patterns).join("|"));
            builder.unicode(false).size_limit(usize::MAX).build().expect("it has only literals and classes")
        });
        Self { all, blobs, parts, sha256, texts, signatures }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_content() && self.blobs.is_empty()
    }

    /// Whether any is found by its content, and not only by a blob's hash.
    pub fn has_content(&self) -> bool {
        !(self.all.is_empty() && self.texts.is_empty())
    }

    /// Whether a blob is one of the files, or a part of one.
    pub fn has_blob(&self, digest: &Digest) -> bool {
        self.blobs.contains(digest) || self.parts.contains(digest)
    }

    /// Whether a blob holds one of the files or a part of one, and is no other file.
    pub fn is_part(&self, content: &[u8]) -> bool {
        let is_known_type = FileType::of(content) != FileType::UNKNOWN;
        if !is_known_type && !self.texts.is_empty() && self.texts.has_part(content) {
            return true;
        }
        let search = self.search_files(&symbols_of(content), true);
        let is_other_file = if is_known_type { is_whole_file(content) } else { search.has_partial };
        let is_part_of = |needle: &Needle| {
            (!is_known_type || (content.len() as u64) < needle.size()) && needle.has_part(content)
        };
        !search.matches.is_empty() || (!is_other_file && self.all.iter().any(is_part_of))
    }

    /// With `last`, nothing follows that could go on with a copy.
    pub fn search(&self, text: &[u8], last: bool) -> Search {
        let mut search = self.search_files(text, last);
        if self.texts.is_empty() {
            return search;
        }
        let mut secrets = self.texts.find(text);
        if !last {
            search.done = escape_start(text, search.done.min(text.len().saturating_sub(self.texts.reach)));
        }
        // A file's placeholder takes the place of a secret that lies in it.
        let files: Vec<Range<usize>> = search.matches.iter().map(|each| each.range.clone()).collect();
        secrets
            .retain(|secret| files.iter().all(|file| file.end <= secret.start || secret.end <= file.start));
        let mut blanked = if secrets.is_empty() { Vec::new() } else { text.to_vec() };
        for range in secrets {
            blank(&mut blanked, range.clone());
            search.matches.push(Match { replacement: blanked[range.clone()].into(), range, cut_off: None });
        }
        search.matches.sort_by_key(|each| each.range.start);
        // A copy that the end of the decided text would cut waits for the next search, with the byte before it.
        while let Some(cut) = search.matches.pop_if(|each| each.range.end > search.done) {
            search.done = search.done.min(escape_start(text, cut.range.start.saturating_sub(1)));
        }
        search
    }

    fn search_files(&self, text: &[u8], last: bool) -> Search {
        let Some(signatures) = &self.signatures else {
            return Search { done: text.len(), ..Search::default() };
        };
        let (mut search, mut at) = (Search::default(), 0);
        while let Some(signature) = signatures.find_at(text, at) {
            search.has_signature = true;
            let start = signature.start();
            match self.compare(text, signature.range(), last) {
                Verdict::Undecided => {
                    // The byte before stays, since it may be a diff's sign.
                    return Search { done: start.saturating_sub(1).max(at), is_inside: true, ..search };
                }
                Verdict::Copy { end, replacement, cut_off } => {
                    search.matches.push(Match { range: start..end, replacement, cut_off });
                    at = end;
                }
                verdict => {
                    search.has_partial |= matches!(verdict, Verdict::Partial);
                    at = start + 1;
                }
            }
        }
        // The end stays, since a signature may have begun there.
        Search { done: text.len().saturating_sub(if last { 0 } else { LOOKAHEAD }).max(at), ..search }
    }

    fn compare(&self, text: &[u8], signature: Range<usize>, last: bool) -> Verdict {
        let start = signature.start;
        let with_signature = || self.all.iter().filter(|needle| needle.signature == text[signature.clone()]);
        if with_signature().next().is_some() {
            return strongest(with_signature().map(|needle| needle.compare_bytes(text, start, last)));
        }
        let sign = text[..start].last().copied().filter(|byte| b"+-".contains(byte));
        let heads =
            [None].into_iter().chain(sign.map(Some)).map(|prefix| RunStart::read(text, start, prefix));
        let heads: Vec<RunStart> = heads.collect();
        let pairs = heads.iter().flat_map(|head| self.all.iter().map(move |needle| (head, needle)));
        strongest(pairs.map(|(head, needle)| needle.compare_base64(text, head, last)))
    }
}

/// A whole copy of one needle counts before a part of another.
fn strongest(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    let rank = |verdict: &Verdict| match verdict {
        Verdict::Differs => (0, 0),
        Verdict::Partial => (1, 0),
        Verdict::Copy { end, cut_off, .. } => (2 + u8::from(cut_off.is_none()), *end),
        Verdict::Undecided => (4, 0),
    };
    verdicts.max_by_key(rank).unwrap_or(Verdict::Differs)
}
