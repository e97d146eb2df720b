//! Decodes payloads, hashes them in batches and writes them to the store.

use std::collections::BTreeSet;

use super::codec::Decoder;
use super::repeats::Payload;
use crate::Result;
use crate::hash::Digest;
use crate::store::{Blob, BlobWriter, FileType, Store};
use crate::work::{Work, batches};

/// The most bytes that one thread holds decoded. A larger blob streams.
pub const BATCH_BYTES: usize = 8 << 20;
pub const BATCH_COUNT: usize = 64;

/// The size of batch that keeps every thread busy until `total` bytes are done.
pub fn batch_bytes(total: usize, work: &Work) -> usize {
    (total / (2 * work.threads() - 1)).min(BATCH_BYTES)
}

/// Stores every payload whose blob is not among `stored`, and returns the blobs in order.
pub fn ingest(
    store: &Store,
    payloads: &[&Payload],
    stored: &BTreeSet<Digest>,
    work: &Work,
) -> Result<Vec<Blob>> {
    let total = payloads.iter().map(|payload| payload.text.len()).sum();
    let batches = batches(payloads.iter().copied(), BATCH_COUNT, batch_bytes(total, work), |p| p.text.len());
    let blobs = work.map(batches, total, |decoded: &mut Vec<u8>, batch| match batch[..] {
        [large] if large.text.len() > BATCH_BYTES => {
            let mut writer = store.blob_writer()?;
            stream_into(&mut writer, large, work)?;
            let blob = writer.blob();
            if !stored.contains(&blob.digest) {
                writer.finish(work)?;
            }
            Ok(vec![blob])
        }
        _ => ingest_batch(store, &batch, stored, decoded),
    })?;
    Ok(blobs.into_iter().flatten().collect())
}

fn ingest_batch(
    store: &Store,
    batch: &[&Payload],
    stored: &BTreeSet<Digest>,
    decoded: &mut Vec<u8>,
) -> Result<Vec<Blob>> {
    decoded.clear();
    let mut ranges = Vec::with_capacity(batch.len());
    for payload in batch {
        let start = decoded.len();
        let mut decoder = Decoder::new(payload.text, &payload.spelling);
        while decoder.next_chunk(decoded)? {}
        ranges.push(start..decoded.len());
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
    let mut chunk = Vec::new();
    while decoder.next_chunk(&mut chunk)? {
        writer.write(&chunk)?;
        chunk.clear();
        work.check()?;
    }
    Ok(())
}
