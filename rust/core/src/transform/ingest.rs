//! Decodes payloads, hashes them in batches and writes them to the store.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::batching::{LARGEST_IN_BATCH, hash_batches, jobs};
use super::codec::{CHUNK_BYTES, Decoder};
use super::front;
use super::repeats::Payload;
use crate::Result;
use crate::hash::Digest;
use crate::store::{Blob, BlobWriter, FileType, Store};
use crate::work::Work;

/// Smaller payloads are read faster in the order in which they lie.
const SORT_FROM: usize = 64 << 10;

/// Stores every payload whose blob is not among `stored`, and returns the blobs in order.
pub fn ingest(
    store: &Store,
    payloads: &[&Payload],
    stored: &BTreeSet<Digest>,
    work: &Work,
) -> Result<Vec<Blob>> {
    let total = payloads.iter().map(|payload| payload.text.len()).sum();
    // Blobs of like size finish together in the hash's lanes, and the small ones even out the threads.
    let mut payloads: Vec<_> = payloads.iter().copied().enumerate().collect();
    payloads.sort_by_key(|(_, payload)| Reverse(payload.text.len().max(SORT_FROM)));
    let size = |(_, payload): &(usize, &Payload)| payload.text.len();
    let jobs = jobs(payloads, store.algorithm().lanes(), work, size);
    let blobs = work.map(jobs, total, |decoded: &mut Vec<u8>, job| {
        let mut blobs = Vec::with_capacity(job.len());
        for batch in hash_batches(store, job, size) {
            let (indices, batch): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            blobs.extend(indices.into_iter().zip(match batch[..] {
                [large] if large.text.len() > LARGEST_IN_BATCH => {
                    vec![ingest_large(store, large, stored, work)?]
                }
                _ => ingest_batch(store, &batch, stored, decoded)?,
            }));
            work.check()?;
        }
        Ok(blobs)
    })?;
    let mut blobs: Vec<_> = blobs.into_iter().flatten().collect();
    blobs.sort_by_key(|(index, _)| *index);
    Ok(blobs.into_iter().map(|(_, blob)| blob).collect())
}

fn ingest_large(store: &Store, payload: &Payload, stored: &BTreeSet<Digest>, work: &Work) -> Result<Blob> {
    let mut writer = store.blob_writer()?;
    stream_into(&mut writer, payload, work)?;
    let blob = writer.blob();
    if !stored.contains(&blob.digest) {
        writer.finish(work)?;
    }
    Ok(blob)
}

fn ingest_batch(
    store: &Store,
    batch: &[&Payload],
    stored: &BTreeSet<Digest>,
    buffer: &mut Vec<u8>,
) -> Result<Vec<Blob>> {
    let decoders: Vec<_> =
        batch.iter().map(|payload| Decoder::new(payload.text, &payload.spelling)).collect();
    let decoded = front(buffer, decoders.iter().map(Decoder::room).sum());
    let (mut ranges, mut filled) = (Vec::with_capacity(batch.len()), 0);
    for mut decoder in decoders {
        let start = filled;
        while let Some(len) = decoder.next_chunk(&mut decoded[filled..])? {
            filled += len;
        }
        ranges.push(start..filled);
    }
    let contents: Vec<&[u8]> = ranges.into_iter().map(|range| &decoded[range]).collect();
    let digests = store.algorithm().hash_many(&contents);
    let write = |(content, digest): (&[u8], Digest)| {
        let blob = Blob { digest, file_type: FileType::of(content), size: content.len() as u64 };
        if !stored.contains(&digest) {
            store.write_blob(&blob, content)?;
        }
        Ok(blob)
    };
    contents.into_iter().zip(digests).map(write).collect()
}

/// Decodes a payload, or a part of one that ends with a whole group, into a blob that is being written.
pub fn stream_into(writer: &mut BlobWriter, payload: &Payload, work: &Work) -> Result<()> {
    let mut decoder = Decoder::new(payload.text, &payload.spelling);
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Some(len) = decoder.next_chunk(&mut chunk)? {
        writer.write(&chunk[..len])?;
        work.check()?;
    }
    Ok(())
}
