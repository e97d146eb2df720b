//! Changes a snapshot's packed body in place, and leaves the rest of its text as it is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use memchr::memmem;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::extracted::Provenance;
use super::raw_json::{items, members};
use super::references::MediaEntry;
use crate::Result;
use crate::blobs::Blobs;
use crate::erasure::{Finder, Needles, Occurrences};
use crate::hash::{Algorithm, Digest};
use crate::pack::{Part, stream_text};
use crate::scan::{placeholder_text, pointed_at, pointers_in};
use crate::work::Work;

/// A range of a text, and what takes its place.
type Edit = (Range<usize>, Vec<u8>);

fn edited(text: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut done) = (Vec::with_capacity(text.len()), 0);
    for (range, replacement) in edits {
        result.extend_from_slice(&text[done..range.start]);
        result.extend(replacement);
        done = range.end;
    }
    result.extend_from_slice(&text[done..]);
    result
}

/// `value` must have been parsed from `text`.
fn range_of(value: &RawValue, text: &[u8]) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

fn sha256_of(entry: &RawValue) -> Option<Digest> {
    serde_json::from_str::<MediaEntry>(entry.get()).ok()?.digest(Algorithm::Sha256)
}

/// Searches packed text.
pub(crate) fn occurrences_in(packed: &[u8], finder: &mut Finder, work: &Work) -> Result<Occurrences> {
    finder.start();
    each_part(packed, |part| finder.push(part, work))?;
    Ok(finder.finish())
}

pub(crate) fn each_part(packed: &[u8], mut visit: impl FnMut(Part) -> Result<()>) -> Result<()> {
    let mut done = 0;
    for (range, pointer) in pointers_in(packed) {
        visit(Part::Text(&packed[done..range.start]))?;
        visit(Part::Stored { pointer: &pointer, size: range.len() as u64, breaks: 0 })?;
        done = range.end;
    }
    visit(Part::Text(&packed[done..]))
}

/// Returns a body without the erased files, and the blobs that it thereby no longer needs.
pub(crate) fn without_erased(
    body: &[u8],
    needles: &Needles,
    blobs: &Blobs,
    work: &Work,
) -> Result<(Vec<u8>, BTreeSet<Digest>)> {
    let mut edited = without_payloads(body, needles, blobs, work)?;
    for sha256 in
        needles.sha256.iter().filter(|sha256| memmem::find(body, sha256.to_string().as_bytes()).is_some())
    {
        edited = without_attachment(&edited, *sha256);
    }
    let [before, after] =
        [body, &edited].map(|text| pointed_at(text, blobs.algorithm()).collect::<BTreeSet<_>>());
    Ok((edited, before.difference(&after).chain(&needles.blobs).copied().collect()))
}

/// Puts a placeholder in place of each copy of a file.
fn without_payloads(body: &[u8], needles: &Needles, blobs: &Blobs, work: &Work) -> Result<Vec<u8>> {
    // The search counts a blob that holds a part of the file by its text, so it must first become that.
    let mut finder = Finder::new(needles, blobs);
    let fragments = occurrences_in(body, &mut finder, work)?.fragments;
    let mut edits = Vec::new();
    for (range, pointer) in pointers_in(body) {
        if needles.blobs.contains(&pointer.blob.digest) {
            edits.push((range, placeholder_text(pointer.blob.file_type, pointer.spelling.url_safe)));
        } else if fragments.contains(&pointer.blob.digest) {
            let mut text = Vec::new();
            stream_text(blobs, &pointer, work, |chunk| {
                text.extend_from_slice(chunk);
                Ok(())
            })?;
            edits.push((range, text));
        }
    }
    let body = edited(body, edits);
    finder.push(Part::Text(&body), work)?;
    let found = finder.finish().found.into_iter();
    Ok(edited(
        &body,
        found.map(|each| (each.range.start as usize..each.range.end as usize, each.replacement)).collect(),
    ))
}

/// Puts a note in place of each part that is a file or its extracted text, and takes it out of `media` and `uploads`.
fn without_attachment(body: &[u8], sha256: Digest) -> Vec<u8> {
    let (hex, mut edits) = (sha256.to_string(), Vec::new());
    let mentions = |value: &RawValue| memmem::find(value.get().as_bytes(), hex.as_bytes()).is_some();
    let mut to_search = Vec::new();
    for (name, value) in members(body) {
        if name.starts_with("uploads/") && name.ends_with(&hex) {
            // The records of a long snapshot have a member for each upload.
            edits.push((range_of(value, body), b"null".into()));
        } else if name == "media" && mentions(value) {
            let mut entries = items(value);
            entries.retain(|entry| sha256_of(entry) != Some(sha256));
            edits.push((range_of(value, body), to_json(&entries)));
        } else if name == "uploads" && mentions(value) {
            let mut accounts: BTreeMap<String, BTreeMap<String, Value>> =
                serde_json::from_str(value.get()).unwrap_or_default();
            accounts.retain(|_, files| {
                files.remove(&hex);
                !files.is_empty()
            });
            edits.push((range_of(value, body), to_json(&accounts)));
        } else if mentions(value) {
            to_search.push(value);
        }
    }
    while let Some(value) = to_search.pop() {
        let part = members(value.get().as_bytes());
        let text_of = |name: &str| serde_json::from_str::<String>(part.get(name)?.get()).ok();
        let is_the_file = text_of("type").as_deref() == Some("media") && sha256_of(value) == Some(sha256);
        if is_the_file || Provenance::of(value).is_some_and(|source| source.is(&sha256)) {
            let label = text_of("name").unwrap_or_else(|| "the attachment".into());
            // The body is packed text, and so is the name that was read from it.
            let note = json!({"type": "text", "text": format!("[{label} was erased]")});
            edits.push((range_of(value, body), to_json(&note)));
        } else {
            to_search.extend(part.into_values().chain(items(value)).filter(|value| mentions(value)));
        }
    }
    edited(body, edits)
}

/// Makes a body name its blobs by another hash. `digests` has the new hash for each of the old.
pub(crate) fn translated(
    body: &[u8],
    algorithm: Algorithm,
    digests: &HashMap<Digest, Digest>,
) -> Result<Vec<u8>> {
    let mut edits = Vec::new();
    for (range, pointer) in pointers_in(body) {
        edits.push((range, pointer.translated(algorithm, digests)?.to_string().into()));
    }
    let body = edited(body, edits);
    let mut edits = Vec::new();
    if let (Algorithm::Blake3, Some(list)) = (algorithm, members(&body).get("media")) {
        for entry in items(list) {
            let lacks_hash = !members(entry.get().as_bytes()).contains_key("blake3");
            if let Some(blake3) =
                sha256_of(entry).and_then(|sha256| digests.get(&sha256)).filter(|_| lacks_hash)
            {
                let start = range_of(entry, &body).start + "{".len();
                edits.push((start..start, format!("\"blake3\": \"{blake3}\",").into()));
            }
        }
    }
    Ok(edited(&body, edits))
}

fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these values have only text keys")
}
