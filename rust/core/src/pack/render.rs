//! Reads blobs, verifies them and writes their base64 into place.

use std::collections::hash_map::{Entry, HashMap};

use super::batches::{LARGEST_IN_BATCH, jobs, map_batches};
use super::plan::{Located, Plan, Segment};
use super::take_front;
use crate::blobs::{Blob, BlobReader, Blobs};
use crate::scan::pointer;
use crate::scan::{CHUNK_BYTES, Encoder, Pointer, spell};
use crate::work::Work;
use crate::{Error, Result};

/// Finds a pointer's blob and measures its text, by the blob and not by what the pointer says.
pub fn locate(blobs: &Blobs, mut pointer: Pointer, work: &Work) -> Result<Located> {
    pointer.blob = blobs.locate(pointer.algorithm, &pointer.blob)?;
    let mut len = 0;
    if pointer.spelling.has_escapes() {
        stream(blobs, &pointer, work, |text| {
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
    blobs: &Blobs,
    pointer: &Pointer,
    work: &Work,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut reader = PayloadReader::new(blobs, pointer)?;
    while let Some(text) = reader.next_chunk()? {
        sink(text)?;
        work.check()?;
    }
    Ok(())
}

/// Reads a payload's text a chunk at a time. The blob is verified before the last one.
pub struct PayloadReader {
    blob: BlobReader,
    encoder: Encoder,
}

impl PayloadReader {
    pub fn new(blobs: &Blobs, pointer: &Pointer) -> Result<Self> {
        Ok(Self { blob: blobs.reader(&pointer.blob)?, encoder: Encoder::new(&pointer.spelling) })
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.blob.next_chunk(CHUNK_BYTES)?.map(|chunk| self.encoder.encode(chunk)))
    }
}

/// Returns the text of each payload. The caller must have limited the sizes that the pointers state.
pub fn render_each(blobs: &Blobs, pointers: &[&Pointer], work: &Work) -> Result<Vec<Vec<u8>>> {
    let size = |pointer: &&Pointer| pointer.blob.size as usize;
    map_batches(blobs, pointers.iter().copied(), size, work, |buffer, batch| {
        let wanted: Vec<Blob> = batch.iter().map(|pointer| pointer.blob).collect();
        let mut texts = vec![Vec::new(); batch.len()];
        for ((pointer, content), text) in batch.iter().zip(blobs.read_batch(&wanted, buffer)?).zip(&mut texts)
        {
            spell(content, &pointer.spelling, text);
        }
        Ok(texts)
    })
}

enum Origin<'a> {
    Packed(&'a [u8]),
    Placeholder(&'a [u8]),
    /// The first place of this payload.
    Repeat(usize),
}

/// Fills `out` with the given segments. A repeated payload is read once and then copied.
pub fn render(plan: &Plan, segments: &[Segment], mut out: &mut [u8], work: &Work) -> Result<()> {
    let (mut firsts, mut copies, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    for segment in segments {
        let place = take_front(&mut out, plan.len_of(segment) as usize);
        match segment {
            Segment::Text(range, _) => copies.push((Origin::Packed(&plan.text[range.clone()]), place)),
            Segment::Placeholder(index) => {
                copies.push((Origin::Placeholder(&plan.placeholders[*index].text), place));
            }
            Segment::Payload(index) => match seen.entry(*index) {
                Entry::Occupied(first) => copies.push((Origin::Repeat(*first.get()), place)),
                Entry::Vacant(first) => {
                    first.insert(firsts.len());
                    firsts.push((&plan.payloads[*index].pointer, place));
                }
            },
        }
    }
    map_batches(
        plan.blobs,
        &mut firsts,
        |(_, place)| place.len(),
        work,
        |buffer, batch| render_payloads(plan.blobs, batch, buffer, work).map(|()| Vec::<()>::new()),
    )?;
    let (copies, bytes) = jobs(copies, work, |(_, place)| place.len());
    work.map(copies, bytes, |(): &mut (), job| {
        for (origin, mut place) in job {
            match origin {
                Origin::Packed(text) => {
                    pointer::write_text(text, place.len(), &mut place).map_err(Error::stream)?;
                }
                Origin::Placeholder(text) => place.copy_from_slice(text),
                Origin::Repeat(first) => place.copy_from_slice(firsts[first].1),
            }
        }
        Ok(())
    })?;
    Ok(())
}

fn render_payloads(
    blobs: &Blobs,
    mut batch: Vec<&mut (&Pointer, &mut [u8])>,
    buffer: &mut Vec<u8>,
    work: &Work,
) -> Result<()> {
    // The length was measured on a verified read, so a blob that verifies again must fit.
    let misfit = || Error::Store("a payload's length changed while unpacking; please report this".into());
    if let [(pointer, place)] = &mut batch[..]
        && place.len() > LARGEST_IN_BATCH
    {
        let mut rest = &mut **place;
        return stream(blobs, pointer, work, |text| {
            rest.split_off_mut(..text.len()).ok_or_else(misfit)?.copy_from_slice(text);
            Ok(())
        });
    }
    let wanted: Vec<Blob> = batch.iter().map(|(pointer, _)| pointer.blob).collect();
    for ((pointer, place), content) in batch.into_iter().zip(blobs.read_batch(&wanted, buffer)?) {
        Encoder::new(&pointer.spelling).encode_into(content, place).ok_or_else(misfit)?;
    }
    Ok(())
}
