//! Reads blobs, verifies them and writes their base64 into place.

use std::collections::BTreeMap;

use super::codec::{CHUNK_BYTES, Encoder};
use super::ingest::{BATCH_BYTES, BATCH_COUNT, batch_bytes};
use super::pointer::{self, Pointer};
use super::take_front;
use super::unpack::{Located, Segment, Unpacked};
use crate::store::{Blob, Store};
use crate::work::{Work, batches};
use crate::{Error, Result};

/// Finds a pointer's blob and measures its text, by the blob and not by what the pointer claims.
pub fn locate(store: &Store, mut pointer: Pointer, work: &Work) -> Result<Located> {
    pointer.blob = store.locate(pointer.algorithm, &pointer.blob)?;
    let mut len = 0;
    if pointer.spelling.has_escapes() {
        stream(store, &pointer, work, |text| {
            len += text.len() as u64;
            Ok(())
        })?;
    } else {
        len = pointer.spelling.unescaped_len(pointer.blob.size);
    }
    Ok(Located { pointer, len })
}

/// Hands a payload's text to `sink` a chunk at a time. The blob is verified before the last one.
pub fn stream(
    store: &Store,
    pointer: &Pointer,
    work: &Work,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut reader = store.blob_reader(&pointer.blob)?;
    let mut encoder = Encoder::new(&pointer.spelling);
    while let Some(chunk) = reader.next_chunk(CHUNK_BYTES)? {
        sink(encoder.encode(chunk))?;
        work.check()?;
    }
    Ok(())
}

enum Job<'a> {
    Texts(Vec<(&'a [u8], &'a mut [u8])>),
    /// Each payload with every place where it goes.
    Payloads(Vec<(&'a Pointer, Vec<&'a mut [u8]>)>),
}

/// Fills `out` with the given segments. A repeated payload is read once and then copied.
pub fn render(plan: &Unpacked, segments: &[Segment], mut out: &mut [u8], work: &Work) -> Result<()> {
    let size = out.len();
    let mut texts = Vec::new();
    let mut places: BTreeMap<usize, Vec<&mut [u8]>> = BTreeMap::new();
    for segment in segments {
        let place = take_front(&mut out, plan.len_of(segment) as usize);
        match segment {
            Segment::Text(range, _) => texts.push((&plan.text[range.clone()], place)),
            Segment::Payload(index) => places.entry(*index).or_default().push(place),
        }
    }
    let payloads = places.into_iter().map(|(index, places)| (&plan.payloads[index].pointer, places));
    let batch = batch_bytes(size, work);
    let payloads = batches(payloads, BATCH_COUNT, batch, |(_, places)| places.len() * places[0].len());
    // Text goes last: by then the payloads around it have touched the pages, each thread its own.
    let texts = batches(texts, usize::MAX, batch, |(text, _)| text.len());
    let jobs = payloads.into_iter().map(Job::Payloads).chain(texts.into_iter().map(Job::Texts));
    work.map(jobs.collect(), size, |buffer: &mut Vec<u8>, job| match job {
        Job::Texts(texts) => {
            for (text, place) in texts {
                pointer::copy_unescaping(text, place);
            }
            Ok(())
        }
        Job::Payloads(payloads) => render_payloads(plan.store, payloads, buffer, work),
    })?;
    Ok(())
}

fn render_payloads(
    store: &Store,
    mut payloads: Vec<(&Pointer, Vec<&mut [u8]>)>,
    buffer: &mut Vec<u8>,
    work: &Work,
) -> Result<()> {
    // The length was measured on a verified read, so a blob that verifies again must fit.
    let misfit = || Error::Store("a payload's length changed while unpacking; please report this".into());
    match &mut payloads[..] {
        [(pointer, places)] if pointer.blob.size > BATCH_BYTES as u64 => {
            let mut rest = &mut *places[0];
            stream(store, pointer, work, |text| {
                rest.split_off_mut(..text.len()).ok_or_else(misfit)?.copy_from_slice(text);
                Ok(())
            })?;
        }
        batch => {
            let blobs: Vec<Blob> = batch.iter().map(|(pointer, _)| pointer.blob).collect();
            for ((pointer, places), content) in batch.iter_mut().zip(store.read_blobs(&blobs, buffer)?) {
                Encoder::new(&pointer.spelling).encode_into(content, places[0]).ok_or_else(misfit)?;
            }
        }
    }
    for (first, repeats) in payloads.iter_mut().filter_map(|(_, places)| places.split_first_mut()) {
        for repeat in repeats {
            repeat.copy_from_slice(first);
            work.check()?;
        }
    }
    Ok(())
}
