//! PDF: the header and trailer here, and the page tree and password through `lopdf`.

use std::io::{self, Read};
use std::thread;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

use crate::Error;
use crate::media::input::{CUT_SHORT, Check, Fault, Input};
use crate::media::types::Facts;

/// A PDF's index may inflate to this, plus a multiple of the file's size.
const INDEX_BYTES: usize = 16 << 20;
const INDEX_RATIO: usize = 16;
const MAX_STREAMS: usize = 500_000;
/// More than `lopdf` needs to follow one stream's length into the next stream.
const STACK_PER_STREAM: usize = 12 << 10;
const TOO_COMPLEX: Fault = Fault::Unusable("is a PDF whose index is far larger than any document needs");

pub fn starts(bytes: &[u8]) -> bool {
    matches!(bytes, [b'%', b'P', b'D', b'F', b'-', b'1' | b'2', b'.', ..])
}

pub fn check(input: &mut Input, start: usize, facts: &mut Facts) -> Check {
    let bytes = input.whole()?;
    let bytes = &bytes[start..];
    // A file that was updated or linearised has earlier trailers, but objects follow those.
    let trailer =
        memmem::rfind(bytes, b"startxref").or_else(|| memmem::rfind(bytes, b"%%EOF")).ok_or(CUT_SHORT)?;
    let after = &bytes[trailer..];
    if memmem::find(after, b" 0 obj").is_some()
        || memmem::find(after, b"%%EOF").is_none() && !is_offset(after)
    {
        return Err(CUT_SHORT);
    }
    let stack = (4 << 20) + STACK_PER_STREAM * count_streams(bytes)?;
    // On a thread of its own, the parser can neither overflow the caller's stack nor panic into it.
    let parsed = thread::scope(|scope| {
        let parser = thread::Builder::new().stack_size(stack);
        parser
            .spawn_scoped(scope, || lopdf::Document::load_metadata_mem(bytes))
            .map(thread::ScopedJoinHandle::join)
    });
    match parsed.map_err(|cause| Fault::Failed(Error::stream(cause)))? {
        Ok(Ok(document)) if document.page_count > 0 => {
            facts.pages = Some(document.page_count);
            Ok(())
        }
        Ok(Ok(lopdf::PdfMetadata { encrypted: true, .. }) | Err(lopdf::Error::Decryption(_))) => {
            Err(Fault::Unusable("is a PDF that needs a password; save a copy without one"))
        }
        Ok(Ok(_)) => Err(Fault::Damaged("it has no pages")),
        _ => Err(Fault::Damaged("its index cannot be read")),
    }
}

/// Whether a trailer that lacks its end mark still has its whole last line.
fn is_offset(trailer: &[u8]) -> bool {
    let offset = trailer["startxref".len()..].trim_ascii();
    !offset.is_empty() && offset.iter().all(u8::is_ascii_digit) && trailer.ends_with(b"\n")
}

/// Counts the streams, and refuses index streams that would inflate to hundreds of megabytes in the parser.
fn count_streams(bytes: &[u8]) -> Check<usize> {
    let mut budget = (INDEX_BYTES + INDEX_RATIO * bytes.len()) as u64;
    let (mut count, mut previous) = (0, 0);
    for at in memmem::find_iter(bytes, b"stream") {
        let before = &bytes[std::mem::replace(&mut previous, at)..at];
        if before.ends_with(b"end") {
            continue;
        }
        count += 1;
        let has = |word: &[u8]| memmem::find_iter(before, word).count();
        if has(b"/ObjStm") + has(b"/XRef") > 0 {
            let rest = bytes[at + "stream".len()..].trim_ascii_start();
            let mut inflated = ZlibDecoder::new(rest).take(budget);
            // What does not inflate is the parser's to judge.
            let _ = io::copy(&mut inflated, &mut io::sink());
            budget = inflated.limit().saturating_sub(inflated.get_ref().total_in());
            if budget == 0 || has(b"/FlateDecode") > 1 {
                return Err(TOO_COMPLEX);
            }
        }
    }
    if count > MAX_STREAMS { Err(TOO_COMPLEX) } else { Ok(count) }
}
