//! Decodes payloads, hashes them in batches and writes them to the store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::batches::{LARGEST_IN_BATCH, map_batches};
use super::report::Tally;
use crate::Result;
use crate::blobs::{Blob, BlobWriter, Blobs, Commit, FileType, Queue, Step};
use crate::hash::{Algorithm, Digest};
use crate::memory::front;
use crate::scan::{CHUNK_BYTES, Decoder, Payload, Pointer, RepeatCache, Run, RunEnd, Scanner, Spelling};
use crate::work::Work;

/// Says which blobs need be neither written nor claimed.
pub type Trusted = Arc<dyn Fn(&Digest) -> bool + Send + Sync>;

type IsStored<'a> = &'a (dyn Fn(&Digest) -> bool + Sync);

/// Where new blobs go.
pub enum Destination<'a, 'c> {
    /// They are written and claimed in this step.
    Store(&'a mut Step<'c>),
    /// Only for payloads of at most [`LARGEST_IN_BATCH`].
    Queue(&'a Queue),
}

/// Stores the payloads of one window after another, each blob once.
#[derive(Default)]
pub struct Ingester {
    /// Its digests are those that have been stored and claimed, or queued.
    pub tally: Tally,
    pub trusted: Option<Trusted>,
    earlier: RepeatCache,
}

impl Ingester {
    /// Returns the payloads' pointers. `last` says that no window follows.
    pub fn store(
        &mut self,
        blobs: &Blobs,
        payloads: &[&Payload],
        destination: Destination,
        last: bool,
        work: &Work,
    ) -> Result<Vec<Pointer>> {
        let stored = &self.tally.digests;
        let bytes =
            if stored.is_empty() { 0 } else { payloads.iter().map(|payload| payload.text.len()).sum() };
        let known = work.map(payloads.to_vec(), bytes, |(): &mut (), payload| {
            Ok(self.earlier.pointer_of(payload).map(|pointer| pointer.blob))
        })?;
        let unknown: Vec<_> = payloads
            .iter()
            .zip(&known)
            .filter(|(_, blob)| blob.is_none())
            .map(|(payload, _)| *payload)
            .collect();
        let is_stored = |digest: &Digest| {
            stored.contains(digest) || self.trusted.as_ref().is_some_and(|is_trusted| is_trusted(digest))
        };
        let (written, added) = match destination {
            Destination::Queue(queue) => ingest(blobs, &unknown, &is_stored, Some(queue), &work.on_cores())?,
            Destination::Store(step) => {
                let (written, added) = ingest(blobs, &unknown, &is_stored, None, work)?;
                step.add(written.iter().filter(|blob| !is_stored(&blob.digest)))?;
                (written, added)
            }
        };

        let pointer = |blob, payload: &Payload| Pointer {
            algorithm: blobs.algorithm(),
            blob,
            spelling: payload.spelling.clone(),
        };
        let seen_before =
            unknown.iter().zip(&written).filter(|(_, blob)| !last && stored.contains(&blob.digest));
        self.earlier.remember(seen_before.map(|(payload, blob)| (payload.text, pointer(*blob, payload))));
        self.tally.report.bytes_stored += added;
        for blob in &written {
            self.tally.add(blob);
        }
        let mut written = written.into_iter();
        let found = known.into_iter().filter_map(|blob| blob.or_else(|| written.next()));
        Ok(found.zip(payloads).map(|(blob, payload)| pointer(blob, payload)).collect())
    }

    pub fn store_long(&mut self, payload: LongPayload, commit: &mut Commit, work: &Work) -> Result<Pointer> {
        let LongPayload { run, writer, algorithm } = payload;
        let blob = writer.blob();
        let is_trusted = self.trusted.as_ref().is_some_and(|is_trusted| is_trusted(&blob.digest));
        if !is_trusted && !self.tally.digests.contains(&blob.digest) {
            commit.step(work)?.add([&blob])?;
            self.tally.report.bytes_stored += writer.finish(work)?;
        }
        self.tally.add(&blob);
        Ok(Pointer { algorithm, blob, spelling: run.spelling })
    }
}

/// A run that is longer than a window, and is decoded into its blob as the window slides.
pub struct LongPayload {
    pub run: Run,
    writer: BlobWriter,
    algorithm: Algorithm,
}

impl LongPayload {
    pub fn new(blobs: &Blobs, min_size: usize) -> Result<Self> {
        Ok(Self { run: Run::new(min_size), writer: blobs.writer()?, algorithm: blobs.algorithm() })
    }

    pub fn spelling(&self) -> &Spelling {
        &self.run.spelling
    }

    /// Takes the run from `start` on. Returns how far it got, and whether the run ends there.
    pub fn follow(&mut self, scanner: &Scanner, start: usize, work: &Work) -> Result<(usize, bool)> {
        let (end, has_ended) = match self.run.follow(scanner.text, start, scanner.limit()) {
            RunEnd::Ended { end, .. } => (end, true),
            RunEnd::Paused { at } => (at, false),
        };
        let part = Payload { text: &scanner.text[start..end], spelling: self.run.spelling.clone() };
        stream_into(&mut self.writer, &part, work)?;
        Ok((end, has_ended))
    }
}

/// Stores every payload whose blob is not stored yet, and returns the blobs in order, with the size of
/// those that were new to the store.
fn ingest(
    blobs: &Blobs,
    payloads: &[&Payload],
    is_stored: IsStored,
    queue: Option<&Queue>,
    work: &Work,
) -> Result<(Vec<Blob>, u64)> {
    let total_added = AtomicU64::new(0);
    let found = map_batches(
        blobs,
        payloads.iter().copied(),
        |payload| payload.text.len(),
        work,
        |buffer, batch| {
            let (found, added) = match batch[..] {
                [large] if large.text.len() > LARGEST_IN_BATCH => {
                    ingest_large(blobs, large, is_stored, work)?
                }
                _ => ingest_batch(blobs, &batch, is_stored, queue, buffer)?,
            };
            total_added.fetch_add(added, Relaxed);
            Ok(found)
        },
    )?;
    Ok((found, total_added.into_inner()))
}

fn ingest_large(
    blobs: &Blobs,
    payload: &Payload,
    is_stored: IsStored,
    work: &Work,
) -> Result<(Vec<Blob>, u64)> {
    let mut writer = blobs.writer()?;
    stream_into(&mut writer, payload, work)?;
    let blob = writer.blob();
    let added = if is_stored(&blob.digest) { 0 } else { writer.finish(work)? };
    Ok((vec![blob], added))
}

fn ingest_batch(
    blobs: &Blobs,
    batch: &[&Payload],
    is_stored: IsStored,
    queue: Option<&Queue>,
    buffer: &mut Vec<u8>,
) -> Result<(Vec<Blob>, u64)> {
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
    let digests = blobs.algorithm().hash_many(&contents);
    let describe = |(content, digest): (&&[u8], Digest)| Blob {
        digest,
        file_type: FileType::of(content),
        size: content.len() as u64,
    };
    let found: Vec<_> = contents.iter().zip(digests).map(describe).collect();
    let unstored = found.iter().zip(contents).filter(|(blob, _)| !is_stored(&blob.digest));
    if let Some(queue) = queue {
        queue.extend(unstored);
        return Ok((found, 0));
    }
    let added = blobs.write_batch(unstored)?;
    Ok((found, added))
}

/// Decodes a payload, or a part of one that ends with a whole group, into a blob that is being written.
fn stream_into(writer: &mut BlobWriter, payload: &Payload, work: &Work) -> Result<()> {
    let mut decoder = Decoder::new(payload.text, &payload.spelling);
    let mut chunk = vec![0; CHUNK_BYTES];
    while let Some(len) = decoder.next_chunk(&mut chunk)? {
        writer.write(&chunk[..len])?;
        work.check()?;
    }
    Ok(())
}
