//! Packs text that is in memory: a whole document, or one window of a stream.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;

use super::ingest::{Destination, Ingester, Trusted};
use super::needs::Needs;
use super::report::Report;
use super::take_front;
use crate::blobs::{Blobs, Commit, FileType};
use crate::hash::Digest;
use crate::scan::pointer;
use crate::scan::{KEYWORD, KEYWORDS, PREFIX, Payload, PayloadTable, Pointer, Scanner};
use crate::work::Work;
use crate::{Error, Result};

pub const DEFAULT_MIN_SIZE: usize = 2048;
const SMALLEST_MIN_SIZE: usize = 256;
/// A pointer's `chatmedia+sha256` is all base64 characters, so a payload just before it can swallow this much.
pub const LOOKBEHIND: usize = 16;

/// Packs a document. `min_size` is the fewest base64 characters that are worth a blob.
pub fn pack<'t>(blobs: &Blobs, text: &'t [u8], min_size: usize, work: &Work) -> Result<(Packed<'t>, Needs)> {
    Packer::new(blobs, min_size, work)?.pack_whole(text)
}

/// Like [`pack`], but the caller must make sure that the trusted blobs are protected.
pub fn pack_trusting<'t>(
    blobs: &Blobs,
    text: &'t [u8],
    min_size: usize,
    trusted: Trusted,
    work: &Work,
) -> Result<(Packed<'t>, Needs)> {
    let mut packer = Packer::new(blobs, min_size, work)?;
    packer.ingester.trusted = Some(trusted);
    packer.pack_whole(text)
}

/// Gives claimed blobs a root.
pub type Protect<'a> = &'a (dyn Fn(&BTreeSet<Digest>, &mut Commit) -> Result<()> + Sync);

/// Packed text that has yet to be copied together, so that the caller can choose where.
pub struct Packed<'t> {
    sections: Vec<Section<'t>>,
    pointers: Vec<String>,
}

/// What one thread scanned.
#[derive(Default)]
struct Section<'t> {
    text: &'t [u8],
    range: Range<usize>,
    /// Each payload's place, and its index among the distinct ones.
    payloads: Vec<(Range<usize>, usize)>,
    /// For each stretch of text around the payloads, the prefixes in it.
    escapes: Vec<usize>,
    mentioned: BTreeMap<Digest, FileType>,
}

impl Section<'_> {
    fn literals(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [self.range.start].into_iter().chain(self.payloads.iter().map(|(place, _)| place.end));
        let ends = self.payloads.iter().map(|(place, _)| place.start).chain([self.range.end]);
        starts.zip(ends).map(|(start, end)| start..end)
    }

    fn write(&self, pointers: &[String], out: &mut impl Write) -> io::Result<()> {
        let pointers = self.payloads.iter().map(|(_, index)| pointers[*index].as_str()).chain([""]);
        for ((literal, escapes), pointer) in self.literals().zip(&self.escapes).zip(pointers) {
            pointer::write_text(&self.text[literal.clone()], literal.len() + escapes, out)?;
            out.write_all(pointer.as_bytes())?;
        }
        Ok(())
    }

    fn packed_len(&self, pointers: &[String]) -> usize {
        let literals: usize =
            self.literals().zip(&self.escapes).map(|(text, escapes)| text.len() + escapes).sum();
        literals + self.payloads.iter().map(|(_, index)| pointers[*index].len()).sum::<usize>()
    }
}

impl Packed<'_> {
    pub fn size(&self) -> usize {
        self.sections.iter().map(|section| section.packed_len(&self.pointers)).sum()
    }

    /// Whether the result is the input itself.
    pub fn is_unchanged(&self) -> bool {
        self.sections.iter().all(|section| section.escapes == [0])
    }

    /// Fills `out`, which must be [`Self::size`] bytes long.
    pub fn write_into(&self, mut out: &mut [u8], work: &Work) -> Result<()> {
        let size = out.len();
        let jobs = self
            .sections
            .iter()
            .map(|section| (section, take_front(&mut out, section.packed_len(&self.pointers))));
        work.map(jobs.collect(), size, |(): &mut (), (section, mut out)| {
            section.write(&self.pointers, &mut out).map_err(Error::stream)
        })?;
        Ok(())
    }

    pub(super) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.sections.iter().try_for_each(|section| section.write(&self.pointers, out))
    }

    pub fn to_vec(&self, work: &Work) -> Result<Vec<u8>> {
        let mut out = vec![0; self.size()];
        self.write_into(&mut out, work)?;
        Ok(out)
    }
}

/// Where a window takes over from the one before.
#[derive(Clone, Copy, Default)]
pub(super) struct Resume {
    pub emit: usize,
    /// This lies after `emit` when the text between them may be the start of a prefix.
    pub scan: usize,
}

/// The state of one pack, across its windows.
pub(super) struct Packer<'a> {
    pub blobs: &'a Blobs,
    pub work: &'a Work,
    pub min_size: usize,
    pub commit: Commit,
    pub ingester: Ingester,
    /// Blobs that escaped pointers name.
    mentioned: BTreeSet<Digest>,
    /// With this, each window's blobs get a root before its text is handed out.
    pub protect: Option<Protect<'a>>,
}

impl<'a> Packer<'a> {
    pub fn new(blobs: &'a Blobs, min_size: usize, work: &'a Work) -> Result<Self> {
        if min_size < SMALLEST_MIN_SIZE {
            return Err(Error::Argument(format!("min_size must be at least {SMALLEST_MIN_SIZE}")));
        }
        let (ingester, mentioned) = Default::default();
        Ok(Self { blobs, work, min_size, commit: blobs.commit(), ingester, mentioned, protect: None })
    }

    fn pack_whole(mut self, text: &[u8]) -> Result<(Packed<'_>, Needs)> {
        let (packed, _) = self.pack_window(text, Resume::default(), true)?;
        Ok((packed, self.finish().1))
    }

    pub fn protect(&mut self, digests: impl Iterator<Item = Digest>) -> Result<()> {
        let Some(protect) = self.protect else { return Ok(()) };
        let digests: BTreeSet<_> = digests.collect();
        if digests.is_empty() { Ok(()) } else { protect(&digests, &mut self.commit) }
    }

    /// Packs as much of `text` as can be decided, and says where the next window must go on.
    pub fn pack_window<'t>(
        &mut self,
        text: &'t [u8],
        from: Resume,
        last: bool,
    ) -> Result<(Packed<'t>, Resume)> {
        let scanner = Scanner { text, last, min_size: self.min_size };
        let distinct = PayloadTable::default();
        let ranges = scanner.sections(from.scan, (text.len() / (8 * self.work.threads())).max(1 << 20));
        let scanned = self.work.map(ranges, text.len(), |(): &mut (), range| {
            let emit = if range.start == from.scan { from.emit } else { range.start };
            self.scan_section(&scanner, range, emit, &distinct)
        })?;
        let next =
            scanned.last().map_or(from, |(section, scan)| Resume { emit: section.range.end, scan: *scan });
        Ok((self.store_scanned(scanned, distinct, last)?, next))
    }

    /// Packs texts that follow each other, and are cut where no payload and no prefix can be.
    pub fn pack_parts<'t>(&mut self, parts: &[&'t [u8]]) -> Result<Packed<'t>> {
        let (distinct, min_size) = (PayloadTable::default(), self.min_size);
        let scanner = |text| Scanner { text, last: true, min_size };
        let sections = parts
            .iter()
            .flat_map(|part| scanner(part).sections(0, 4 << 20).into_iter().map(|range| (*part, range)));
        let bytes = parts.iter().map(|part| part.len()).sum();
        let scanned = self.work.map(sections.collect(), bytes, |(): &mut (), (part, range)| {
            self.scan_section(&scanner(part), range.clone(), range.start, &distinct)
        })?;
        self.store_scanned(scanned, distinct, true)
    }

    fn store_scanned<'t>(
        &mut self,
        scanned: Vec<(Section<'t>, usize)>,
        distinct: PayloadTable<'t>,
        last: bool,
    ) -> Result<Packed<'t>> {
        let mut sections: Vec<Section> = scanned.into_iter().map(|(section, _)| section).collect();
        let payloads = distinct.into_payloads();
        let mentioned =
            sections.iter_mut().flat_map(|section| std::mem::take(&mut section.mentioned)).collect();
        let pointers = self.store_payloads(&payloads, mentioned, last)?;
        self.report().payloads += sections.iter().map(|section| section.payloads.len() as u64).sum::<u64>();
        Ok(Packed { sections, pointers: pointers.iter().map(Pointer::to_string).collect() })
    }

    fn scan_section<'t>(
        &self,
        scanner: &Scanner<'t>,
        range: Range<usize>,
        emit: usize,
        distinct: &PayloadTable<'t>,
    ) -> Result<(Section<'t>, usize)> {
        let text = scanner.text;
        let mut section = Section { text, ..Section::default() };
        let reached = scanner
            .scan(range.clone(), distinct, self.work, |place, index| section.payloads.push((place, index)))?;
        section.range = emit..reached;
        if range.end == text.len() && !scanner.last {
            let tail = &text[section.payloads.last().map_or(emit, |(place, _)| place.end)..reached];
            section.range.end -= (1..PREFIX.len()).find(|len| tail.ends_with(&PREFIX[..*len])).unwrap_or(0);
        }
        for literal in section.literals().collect::<Vec<_>>() {
            let from = literal.start.saturating_sub(LOOKBEHIND);
            let mut escapes = 0;
            for at in KEYWORDS.find_iter(&text[from..literal.end]).map(|at| from + at) {
                escapes += usize::from(at >= literal.start && text[at..literal.end].starts_with(PREFIX));
                section.mentioned.extend(pointer::named(&text[at + KEYWORD.len()..], self.blobs.algorithm()));
            }
            section.escapes.push(escapes);
        }
        Ok((section, reached))
    }

    fn store_payloads(
        &mut self,
        payloads: &[Payload],
        mentioned: BTreeMap<Digest, FileType>,
        last: bool,
    ) -> Result<Vec<Pointer>> {
        if payloads.is_empty() && mentioned.is_empty() {
            return Ok(Vec::new());
        }
        let mut step = self.commit.step(self.work)?;
        let payloads: Vec<_> = payloads.iter().collect();
        let pointers =
            self.ingester.store(self.blobs, &payloads, Destination::Store(&mut step), last, self.work)?;
        let unseen = mentioned.into_iter().filter(|(digest, _)| !self.mentioned.contains(digest));
        // Text may only look like a pointer, so a blob that is not here is no error.
        let mentioned = self.blobs.existing(unseen, self.work)?;
        step.add(&mentioned)?;
        self.mentioned.extend(mentioned.iter().map(|blob| blob.digest));
        drop(step);
        self.protect(pointers.iter().map(|pointer| &pointer.blob).chain(&mentioned).map(|blob| blob.digest))?;
        Ok(pointers)
    }

    pub fn report(&mut self) -> &mut Report {
        &mut self.ingester.tally.report
    }

    pub fn finish(mut self) -> (Report, Needs) {
        let mut tally = self.ingester.tally;
        tally.digests.append(&mut self.mentioned);
        (tally.report, Needs { digests: tally.digests, commit: self.commit })
    }
}
