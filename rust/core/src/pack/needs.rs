//! Finds the blobs that a packed text needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use super::advice::wide_encoding;
use super::compression::{Compression, decompressed};
use super::plan::Plan;
use super::source::{Source, open_source};
use super::window::Window;
use crate::blobs::{Blobs, Commit, FileType};
use crate::hash::Digest;
use crate::scan::MAX_POINTER_LEN;
use crate::scan::pointer;
use crate::work::Work;
use crate::{Error, Result};

const WINDOW: usize = 4 << 20;
/// The distance from the `ustar` in a tar header to the content of that member.
const TAR_MARK_TO_CONTENT: usize = 255;

/// The blobs that a packed text needs, and the commit that protects them until a root does.
pub struct Needs {
    pub digests: BTreeSet<Digest>,
    pub commit: Commit,
}

/// Claims the blobs that a packed text names.
/// A pointer whose blob is missing is an error. An escaped or disguised one may be only text.
pub fn claim_needs(blobs: &Blobs, source: Source, work: &Work) -> Result<Needs> {
    let subject = match &source {
        Source::Path(path) => path.display().to_string(),
        Source::Stream(_) => "the packed document".into(),
    };
    claim_content(blobs, source, work).map_err(|error| match error {
        Error::Io { source, .. } if source.kind() == ErrorKind::InvalidData => {
            Error::Store(format!("{subject} was not pinned: {source}"))
        }
        other => other,
    })
}

/// Returns the blobs of the store that a file's pointers name.
pub fn blobs_named_in(blobs: &Blobs, path: &Path, work: &Work) -> Result<BTreeSet<Digest>> {
    let (mut source, _) = open_source(Source::Path(path))?;
    let mut window = Window::new(&mut source, WINDOW);
    let (mut mentioned, mut done) = (BTreeMap::new(), 0);
    while let Some(text) = window.next_packed(&mut done, work)? {
        mentioned.extend(pointer::mentions(text, blobs.algorithm()));
    }
    Ok(blobs.existing(mentioned.into_iter(), work)?.iter().map(|blob| blob.digest).collect())
}

fn claim_content(blobs: &Blobs, source: Source, work: &Work) -> Result<Needs> {
    let (mut commit, mut needed) = (blobs.commit(), BTreeSet::new());
    search(source, work, |texts, offset| {
        let mentioned: BTreeMap<_, _> = texts
            .into_iter()
            .flat_map(|text| pointer::mentions(text, blobs.algorithm()))
            .filter(|(digest, _)| !needed.contains(digest))
            .collect();
        let mut step = commit.step(work)?;
        let found = blobs.existing(mentioned.into_iter(), work)?;
        step.add(&found)?;
        needed.extend(found.iter().map(|blob| blob.digest));
        Plan::new(blobs, texts[0], offset, work)?;
        Ok(!needed.is_empty())
    })?;
    Ok(Needs { digests: needed, commit })
}

/// Hands each window of the content to `visit`, as it is and narrowed, with its offset. `visit` says whether it
/// has found a blob so far.
fn search(source: Source, work: &Work, mut visit: impl FnMut([&[u8]; 2], u64) -> Result<bool>) -> Result<()> {
    let mut source = decompressed(open_source(source)?.0).map_err(Error::stream)?;
    let mut window = Window::new(&mut source, WINDOW);
    let (mut narrowed, mut done, mut unreadable, mut has_found) = (Vec::new(), 0, false, false);
    while window.next_packed(&mut done, work)?.is_some() {
        let text = &window.bytes()[..done];
        refuse_compressed_members(window.bytes())?;
        unreadable |= window.offset == 0 && looks_encoded(text);
        narrow(text, &mut narrowed);
        has_found = visit([text, &narrowed], window.offset)?;
    }
    if unreadable && !has_found {
        return Err(invalid(
            "it has no pointer, and seems to be compressed or encrypted; pin the packed text that is in it",
        ));
    }
    Ok(())
}

fn invalid(cause: &str) -> Error {
    Error::stream(std::io::Error::new(ErrorKind::InvalidData, cause))
}

/// Moves `narrowed` on to `text` without its zeros, which is how a pointer in UTF-16 or UTF-32 reads as ASCII.
fn narrow(text: &[u8], narrowed: &mut Vec<u8>) {
    if memchr::memchr(0, text).is_none() && narrowed.is_empty() {
        return;
    }
    // The end of the window before stays, since such a pointer may lie across the cut.
    narrowed.drain(..narrowed.len().saturating_sub(MAX_POINTER_LEN));
    narrowed.extend(text.iter().filter(|byte| **byte != 0));
}

/// The plain members of a tar file are searched like any text, but a compressed one would be missed.
fn refuse_compressed_members(text: &[u8]) -> Result<()> {
    let compression = memchr::memmem::find_iter(text, b"ustar")
        .filter(|at| matches!(text[*at + 5..], [0, b'0', b'0', ..] | [b' ', b' ', 0, ..]))
        .find_map(|at| Compression::of(text.get(at + TAR_MARK_TO_CONTENT..)?));
    compression.map_or(Ok(()), |Compression { name, .. }| {
        Err(invalid(&format!("it is a tar file that holds a {name} file; extract it, and pin each file")))
    })
}

/// Brotli and ciphertext have no signature, but their bytes are spread evenly. Parquet compresses its columns.
fn looks_encoded(text: &[u8]) -> bool {
    let sample = &text[..text.len().min(4096)];
    let percent =
        |wanted: fn(u8) -> bool| 100 * sample.iter().filter(|byte| wanted(**byte)).count() / sample.len();
    let is_noise = sample.len() >= 64
        && percent(|byte| !byte.is_ascii()) >= 30
        && percent(|byte| byte != 0 && byte.is_ascii_control() && !byte.is_ascii_whitespace()) >= 4
        && str::from_utf8(sample).is_err_and(|error| error.error_len().is_some());
    text.starts_with(b"PAR1\x15")
        || is_noise && FileType::of(text) == FileType::UNKNOWN && wide_encoding(text).is_none()
}
