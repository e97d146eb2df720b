//! WAV, AVI and AIFF: each chunk that a player does not need becomes padding, so that all offsets hold.

use super::MAX_ENCODER_TAG;
use super::edits::{Edits, is_filled};
use super::id3;
use crate::media::formats::riff::Chunk;
use crate::media::input::{Check, Input};

const NEEDED: [&[u8; 4]; 22] = [
    b"fmt ", b"fact", b"ds64", b"cue ", b"smpl", b"inst", b"chna", b"PEAK", b"avih", b"strh", b"strf",
    b"indx", b"idx1", b"vprp", b"dmlh", b"COMM", b"FVER", b"CHAN", b"chan", b"wave", b"INST", b"MARK",
];
/// FFmpeg reserves room for an index with padding that starts with the index's header.
const RESERVED_HEADER: usize = 32;
/// A frame names its stream with two digits.
const MAX_STREAMS: usize = 100;

pub fn find(input: &mut Input, edits: &mut Edits) -> Check {
    let (big_endian, is_rf64) = (input.has(0, b"FORM")?, input.has(0, b"RF64")?);
    let (mut at, mut long_len) = (12, 0);
    // It says for each stream of an AVI whether that is text, in which dashcams record their position.
    let mut is_text = Vec::new();
    while at + 8 <= input.len {
        if id3::is_appended(input, at)? {
            return edits.zero(at..input.len);
        }
        let mut chunk = Chunk::at(input, at, big_endian)?;
        if !chunk.kind.iter().all(|byte| (b' '..=b'~').contains(byte)) {
            break;
        }
        let body = chunk.body.start;
        let list: [u8; 4] = input.get(body, 4)?.try_into().unwrap_or_default();
        match (&chunk.kind, &list) {
            (b"RIFF", _) | (b"LIST", b"hdrl" | b"strl" | b"odml") => {
                at += 12;
                continue;
            }
            (b"LIST", b"movi" | b"rec ") if is_text.contains(&true) => {
                at += 12;
                continue;
            }
            (b"strh", kind) if is_text.len() < MAX_STREAMS => is_text.push(kind == b"txts"),
            (b"data", _) if long_len > 0 => chunk.body.end = body.saturating_add(long_len).min(input.len),
            (b"data" | b"SSND", _) | (b"LIST", b"movi" | b"wavl" | b"rec ") => {
                if chunk.has_unknown_length() {
                    break;
                }
            }
            (b"ds64", _) if is_rf64 => long_len = input.le::<8>(body + 8)?,
            // Cameras put EXIF where a codec's own data belongs.
            (b"strd", start) if start != b"AVIF" => {}
            // These are a stream's frames and indexes.
            ([tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..], _) => {
                if is_text.get(usize::from((tens - b'0') * 10 + (ones - b'0'))) == Some(&true) {
                    edits.blank(input, chunk.body.clone())?;
                }
            }
            ([b'i', b'x', ..], _) => {}
            (b"LIST", b"INFO") if names_only_encoder(input, &chunk)? => {}
            (b"JUNK" | b"FLLR" | b"PAD ", _) => {
                if !is_filled(input, body + RESERVED_HEADER..chunk.body.end.min(input.len), 0)? {
                    edits.zero(chunk.body.clone())?;
                }
            }
            (kind, _) if NEEDED.contains(&kind) => {}
            _ => {
                edits.replace(at..at + 4, b"JUNK".into())?;
                edits.zero(chunk.body.clone())?;
            }
        }
        // Some writers forget the byte that pads a chunk of odd length.
        let is_unpadded = input.get(chunk.body.end, 1)?.first().is_some_and(u8::is_ascii_alphabetic);
        at = if is_unpadded { chunk.body.end } else { chunk.next() };
    }
    Ok(())
}

fn names_only_encoder(input: &mut Input, list: &Chunk) -> Check<bool> {
    let first = list.body.start + 4;
    if first + 8 > list.body.end.min(input.len) {
        return Ok(true);
    }
    let tag = Chunk::at(input, first, false)?;
    Ok(tag.kind == *b"ISFT" && tag.body.len() <= MAX_ENCODER_TAG && tag.next() >= list.body.end)
}
