//! Splits text into the parts that the archive keeps in different ways: text, small payloads and blobs.

use super::batches::LARGEST_IN_BATCH;
use super::ingest::{Destination, Ingester, LongPayload, Trusted};
use super::packer::DEFAULT_MIN_SIZE;
use crate::Result;
use crate::blobs::{Blobs, Commit, FileType, Queue};
use crate::scan::{Decoder, Payload, PayloadTable, Pointer, Scanner, Spelling, count_breaks};
use crate::work::Work;

/// Shorter media, about 16 KiB when decoded, costs more as a file than sharing it would save.
const MIN_MEDIA_TEXT: usize = 22_000;
/// A payload that is not media, such as a signature, needs a file only if it is longer than this.
const MAX_OTHER_TEXT: usize = 1 << 20;

/// `size` is the length of a payload's text, and `breaks` counts the line feeds in that.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Text(&'a [u8]),
    Small { bytes: &'a [u8], spelling: &'a Spelling, size: u32, breaks: u32 },
    Stored { pointer: &'a Pointer, size: u64, breaks: u64 },
}

impl Part<'_> {
    /// The length of its text.
    pub fn size(&self) -> u64 {
        match *self {
            Self::Text(text) => text.len() as u64,
            Self::Small { size, .. } => size.into(),
            Self::Stored { size, .. } => size,
        }
    }
}

pub struct Splitter {
    blobs: Blobs,
    ingester: Ingester,
    /// A payload that goes on in the next call, with its size and its breaks so far.
    long: Option<(LongPayload, u64, u64)>,
    decoded: Vec<u8>,
    queue: Option<Queue>,
}

fn breaks_in(text: &[u8], spelling: &Spelling) -> u64 {
    if spelling.wrap.is_some() { count_breaks(text) } else { 0 }
}

impl Splitter {
    pub fn new(blobs: &Blobs) -> Self {
        Self {
            blobs: blobs.clone(),
            ingester: Ingester::default(),
            long: None,
            decoded: Vec::new(),
            queue: None,
        }
    }

    /// A splitter whose blobs may be neither stored nor claimed before [`Self::flush`].
    pub fn queueing(blobs: &Blobs) -> Self {
        Self { queue: blobs.storage.backend.is_remote().then(Queue::default), ..Self::new(blobs) }
    }

    pub fn flush(&mut self, commit: &mut Commit, work: &Work) -> Result<()> {
        if let Some(queue) = &mut self.queue {
            self.ingester.tally.report.bytes_stored += queue.flush(&self.blobs, commit, work)?;
        }
        Ok(())
    }

    /// A splitter that stores no blob of which `is_trusted` holds.
    pub fn trusting(blobs: &Blobs, is_trusted: Trusted) -> Self {
        let mut splitter = Self::new(blobs);
        splitter.ingester.trusted = Some(is_trusted);
        splitter
    }

    /// The size of the blobs that were new to the store.
    pub fn bytes_stored(&self) -> u64 {
        self.ingester.tally.report.bytes_stored
    }

    /// Starts another text, and drops what an unfinished one has left.
    pub fn start(&mut self) {
        self.long = None;
    }

    /// Hands the parts of `text` to `sink`, and returns how much it has taken. Unless `last`, the next call must
    /// start with the rest, which is at most `max_left` bytes. The blobs are claimed.
    pub fn split(
        &mut self,
        text: &[u8],
        last: bool,
        max_left: usize,
        commit: &mut Commit,
        work: &Work,
        mut sink: impl FnMut(Part),
    ) -> Result<usize> {
        let scanner = Scanner { text, last, min_size: DEFAULT_MIN_SIZE };
        let mut at = 0;
        loop {
            if let Some((mut long, mut size, mut breaks)) = self.long.take() {
                let (end, has_ended) = long.follow(&scanner, at, work)?;
                size += (end - at) as u64;
                breaks += breaks_in(&text[at..end], long.spelling());
                if !has_ended {
                    self.long = Some((long, size, breaks));
                    return Ok(end);
                }
                let pointer = self.ingester.store_long(long, commit, work)?;
                sink(Part::Stored { pointer: &pointer, size, breaks });
                at = end;
            }
            at = self.split_decided(&scanner, at, commit, work, &mut sink)?;
            if text.len() - at <= max_left {
                return Ok(at);
            }
            // Only a run of base64 leaves this much undecided.
            self.long = Some((LongPayload::new(&self.blobs, DEFAULT_MIN_SIZE)?, 0, 0));
        }
    }

    /// Returns where the first run starts that may go on beyond the text.
    fn split_decided(
        &mut self,
        scanner: &Scanner,
        start: usize,
        commit: &mut Commit,
        work: &Work,
        sink: &mut impl FnMut(Part),
    ) -> Result<usize> {
        let (text, table) = (scanner.text, PayloadTable::default());
        let sections = scanner.sections(start, (text.len() / (4 * work.threads())).max(1 << 20));
        let scanned = work.map(sections, text.len() / 4, |(): &mut (), section| {
            let mut places = Vec::new();
            let reached = scanner.scan(section, &table, work, |place, index| places.push((place, index)))?;
            Ok((places, reached))
        })?;
        let payloads = table.into_payloads();
        let mut large = Vec::new();
        for (index, payload) in payloads.iter().enumerate() {
            if needs_file(payload, &mut self.decoded)? {
                large.push(index);
            }
        }
        let mut pointers = vec![None; payloads.len()];
        if !large.is_empty() {
            let batch: Vec<&Payload> = large.iter().map(|index| &payloads[*index]).collect();
            let stored = self.store(&batch, scanner.last, commit, work)?;
            for (index, pointer) in large.into_iter().zip(stored) {
                pointers[index] = Some(pointer);
            }
        }

        let reached = scanned.last().map_or(start, |(_, reached)| *reached);
        let mut done = start;
        for (place, index) in scanned.into_iter().flat_map(|(places, _)| places) {
            sink(Part::Text(&text[done..place.start]));
            let Payload { text, spelling } = &payloads[index];
            let breaks = breaks_in(text, spelling);
            if let Some(pointer) = &pointers[index] {
                sink(Part::Stored { pointer, size: text.len() as u64, breaks });
            } else {
                let bytes = Decoder::new(text, spelling).decode_all(&mut self.decoded)?;
                sink(Part::Small { bytes, spelling, size: text.len() as u32, breaks: breaks as u32 });
            }
            done = place.end;
        }
        sink(Part::Text(&text[done..reached]));
        Ok(reached)
    }

    fn store(
        &mut self,
        payloads: &[&Payload],
        last: bool,
        commit: &mut Commit,
        work: &Work,
    ) -> Result<Vec<Pointer>> {
        if self.queue.as_ref().is_some_and(Queue::is_full) {
            self.flush(commit, work)?;
        }
        let are_small = payloads.iter().all(|payload| payload.text.len() <= LARGEST_IN_BATCH);
        let destination = match &self.queue {
            Some(queue) if are_small => Destination::Queue(queue),
            _ => Destination::Store(&mut commit.step(work)?),
        };
        self.ingester.store(&self.blobs, payloads, destination, last, work)
    }
}

fn needs_file(payload: &Payload, buffer: &mut Vec<u8>) -> Result<bool> {
    let Payload { text, spelling } = payload;
    if !(MIN_MEDIA_TEXT..=MAX_OTHER_TEXT).contains(&text.len()) {
        return Ok(text.len() > MAX_OTHER_TEXT);
    }
    // Only plain base64 can be cut anywhere between two groups.
    let start = if spelling.is_plain() { &text[..64] } else { text };
    Ok(FileType::of(Decoder::new(start, spelling).decode_all(buffer)?) != FileType::UNKNOWN)
}
