//! Lists the media in any text: the base64 that pack's scanner finds, and the pointers of packed text.

use std::ops::Range;

use super::file::LogFile;
use crate::blobs::FileType;
use crate::hash::{Algorithm, Digest};
use crate::media::decode_base64;
use crate::scan::{Decoder, PayloadTable, Pointer, Scanner, Spelling, count_breaks, pointers_in, symbol_at};
use crate::work::Work;
use crate::{Error, Result};

const WINDOW: u64 = 4 << 20;
/// A payload is held whole while it is checked.
pub(super) const MAX_PAYLOAD: u64 = 512 << 20;
/// The header of a data URI fits in this many bytes.
const LOOKBEHIND: u64 = 128;
/// The scanner joins the lines of wrapped base64 only if they are shorter than this.
const MIN_SYMBOLS: usize = 256;
/// An icon can be this short. Other formats' signatures are too easily met by chance in so short a run.
const MIN_ICON_SYMBOLS: usize = 32;
const ICON_TYPES: [&str; 3] = ["image/png", "image/gif", "image/webp"];
const MEDIA_URI_TYPES: [&str; 4] = ["image/", "audio/", "video/", "application/pdf"];
const SIGNATURE_SYMBOLS: usize = 24;

/// One place in a log whose content begins like media, or that a data URI declares as media.
pub struct Payload {
    /// The line in the unpacked log, counted from 1.
    pub line: u64,
    /// Payloads with the same key have the same content.
    pub key: Digest,
    pub location: Location,
}

pub enum Location {
    InLog(Base64),
    InStore(Pointer),
}

pub struct Base64 {
    file: LogFile,
    range: Range<u64>,
    spelling: Spelling,
}

impl Base64 {
    pub fn decode(&self) -> Result<Vec<u8>> {
        let text = self.file.read(self.range.clone())?;
        Ok(Decoder::new(&text, &self.spelling).decode_all(&mut Vec::new())?.to_vec())
    }
}

enum Candidate {
    Base64(Spelling),
    Pointer(Pointer),
}

/// Lists the payloads of a log in order. Pointers count only if the log `is_packed`.
pub fn payloads(file: &LogFile, is_packed: bool, work: &Work) -> Result<Vec<Payload>> {
    let (mut payloads, mut text) = (Vec::new(), Vec::new());
    let (mut at, mut line, mut size) = (0, 1, WINDOW);
    while at < file.len {
        work.check()?;
        let base = at.saturating_sub(LOOKBEHIND);
        file.read_into(base..at + size, &mut text)?;
        let start = (at - base) as usize;
        let (candidates, reached) = candidates(&text, start, at + size >= file.len, is_packed, work)?;
        let mut counted = start;
        for (place, candidate) in candidates {
            line += count_breaks(&text[counted..place.start]);
            counted = place.start;
            let is_declared = || ends_with_media_uri(&text[..place.start]);
            match candidate {
                Candidate::Base64(spelling) => {
                    if signature(&text[place.clone()]) != FileType::UNKNOWN || is_declared() {
                        let range = base + place.start as u64..base + place.end as u64;
                        let location = Location::InLog(Base64 { file: file.clone(), range, spelling });
                        payloads.push(Payload { line, key: Algorithm::Blake3.hash(&text[place]), location });
                    }
                }
                Candidate::Pointer(pointer) => {
                    let wrapped_lines = breaks_behind(&pointer);
                    if pointer.blob.file_type != FileType::UNKNOWN || is_declared() {
                        let key = pointer.blob.digest;
                        payloads.push(Payload { line, key, location: Location::InStore(pointer) });
                    }
                    line += wrapped_lines;
                }
            }
        }
        line += count_breaks(&text[counted..reached]);
        at = base + reached as u64;
        if reached == start {
            size = larger_window(size, line)?;
        }
    }
    Ok(payloads)
}

/// The window for a run of base64 that has not ended within `size` bytes.
fn larger_window(size: u64, line: u64) -> Result<u64> {
    if size < MAX_PAYLOAD {
        return Ok(2 * size);
    }
    Err(Error::Argument(format!(
        "line {line} of the log has more than {} MiB of base64, which is the limit; remove that line",
        MAX_PAYLOAD >> 20
    )))
}

type Candidates = Vec<(Range<usize>, Candidate)>;

/// Lists the base64 and the pointers from `start` on, and returns where the next window must begin.
fn candidates(
    text: &[u8],
    start: usize,
    last: bool,
    is_packed: bool,
    work: &Work,
) -> Result<(Candidates, usize)> {
    let (mut found, reached) = runs(&Scanner { text, last, min_size: MIN_SYMBOLS }, start, work)?;
    let gap_starts = [start].into_iter().chain(found.iter().map(|(place, _)| place.end));
    let gap_ends = found.iter().map(|(place, _)| place.start).chain([reached]);
    for (gap_start, gap_end) in gap_starts.zip(gap_ends).collect::<Vec<_>>() {
        let scanner = Scanner { text: &text[..gap_end], last: true, min_size: MIN_ICON_SYMBOLS };
        let short = runs(&scanner, gap_start, work)?.0.into_iter();
        found.extend(
            short.filter(|(place, _)| ICON_TYPES.contains(&signature(&text[place.clone()]).mime_type())),
        );
    }
    if is_packed {
        found.extend(
            pointers_in(text)
                .filter(|(place, _)| (start..reached).contains(&place.start))
                .map(|(place, pointer)| (place, Candidate::Pointer(pointer))),
        );
    }
    found.sort_by_key(|(place, _)| place.start);
    Ok((found, reached))
}

fn runs(scanner: &Scanner, start: usize, work: &Work) -> Result<(Candidates, usize)> {
    let (table, mut places) = (PayloadTable::default(), Vec::new());
    let reached =
        scanner.scan(start..scanner.text.len(), &table, work, |place, index| places.push((place, index)))?;
    let distinct = table.into_payloads();
    let found =
        places.into_iter().map(|(place, index)| (place, Candidate::Base64(distinct[index].spelling.clone())));
    Ok((found.collect(), reached.min(scanner.text.len())))
}

/// The type of the file whose base64 `text` begins with.
pub(super) fn signature(text: &[u8]) -> FileType {
    let mut at = 0;
    for _ in 0..SIGNATURE_SYMBOLS {
        let Some((_, len)) = symbol_at(text, at) else { return FileType::UNKNOWN };
        at += len;
    }
    decode_base64(&text[..at]).map_or(FileType::UNKNOWN, |(bytes, _)| FileType::of(&bytes))
}

fn ends_with_media_uri(text: &[u8]) -> bool {
    let Some(header) = text[text.len().saturating_sub(LOOKBEHIND as usize)..].strip_suffix(b";base64,")
    else {
        return false;
    };
    let header = String::from_utf8_lossy(header).replace('\\', "");
    header.rsplit_once("data:").is_some_and(|(_, declared)| {
        MEDIA_URI_TYPES.iter().any(|kind| declared.starts_with(kind)) && !declared.contains([',', ' ', '\n'])
    })
}

/// Counts the line feeds in the base64 that a pointer replaces.
fn breaks_behind(pointer: &Pointer) -> u64 {
    let Some(wrap) = &pointer.spelling.wrap else { return 0 };
    let symbols = Spelling { wrap: None, ..pointer.spelling.clone() }.unescaped_len(pointer.blob.size);
    symbols.saturating_sub(1) / wrap.width as u64 * count_breaks(&wrap.separator)
}
