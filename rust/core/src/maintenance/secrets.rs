//! Scans transcripts, snapshots and files for secrets.
//!
//! Each frame is scanned once. Of a long extent in which that has found nothing, only the two ends are then read, for a
//! secret that lies across a cut.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::archive::{FrameRef, Manifest, Reader, Visit};
use crate::blobs::FileType;
use crate::pack::{Part, Source, decompress_once, open_source, stream_text};
use crate::scan::{count_breaks, spell};
use crate::secrets::{Finding, MAX_LEN, Scanner, Stream};
use crate::snapshots::{each_part, key_of};
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

/// A thread takes this many texts at a time, since neighbours share their frames.
const BATCH: usize = 64;
const READ_AT_ONCE: u64 = 1 << 20;
/// An extent must save this much to be worth the scan of its frame.
const MIN_SKIPPED: usize = 4 << 10;

/// What to scan.
pub enum Subject<'a> {
    Transcript(&'a str),
    Snapshot(&'a str),
    File(&'a Path),
}

/// One secret in one subject.
pub struct Sighting {
    pub finding: Finding,
    /// The first line that has it.
    pub line: u64,
    pub count: u64,
}

/// Where the scan of each frame has found something.
type Suspects = Mutex<HashMap<FrameRef, Arc<[Range<usize>]>>>;

/// Returns each subject's sightings, or why it cannot be read. The progress is the number of bytes.
pub fn scan(
    store: Option<&Store>,
    subjects: &[Subject],
    scanner: &Scanner,
    work: &Work,
) -> Result<Vec<Result<Vec<Sighting>>>> {
    let (suspects, done) = (Suspects::default(), AtomicU64::new(0));
    let store = store.map(Store::caching_frames);
    let batches = work.map(subjects.chunks(BATCH).collect(), usize::MAX, |(): &mut (), batch| {
        let (scanner, inner) = (scanner.clone(), work.alone().without_progress());
        let mut reader = store.as_ref().map(|store| Reader::new(&store.archive, None, Manifest::default()));
        let mut results = Vec::new();
        for subject in batch {
            let mut scan =
                Scan { stream: Stream::new(&scanner), scanner: &scanner, suspects: &suspects, work: &inner };
            let scanned = match (subject, &store, &mut reader) {
                (Subject::File(path), ..) => scan.file(path),
                (Subject::Transcript(name), Some(store), Some(reader)) => {
                    scan.transcript(store, reader, name)
                }
                (Subject::Snapshot(id), Some(store), _) => scan.snapshot(store, id),
                _ => Err(Error::Argument("it is in a store, and none was given".into())),
            };
            work.check()?;
            let len = *scanned.as_ref().unwrap_or(&0);
            work.set_done(done.fetch_add(len, Relaxed) + len);
            results.push(scanned.map(|_| sightings(scan.stream.finish())));
        }
        Ok(results)
    })?;
    Ok(batches.into_iter().flatten().collect())
}

fn sightings(findings: Vec<(u64, Finding)>) -> Vec<Sighting> {
    let mut distinct = BTreeMap::new();
    for (line, finding) in findings {
        distinct.entry(finding.erasable.clone()).or_insert(Sighting { finding, line, count: 0 }).count += 1;
    }
    distinct.into_values().collect()
}

/// The scan of one subject. Each method returns the subject's length.
struct Scan<'a> {
    stream: Stream<'a>,
    scanner: &'a Scanner,
    suspects: &'a Suspects,
    work: &'a Work,
}

impl Scan<'_> {
    fn file(&mut self, path: &Path) -> Result<u64> {
        let (source, metadata) = open_source(Source::Path(path))?;
        let (mut content, _) = decompress_once(source).map_err(Error::file(path))?;
        let (mut buffer, mut is_first) = (Vec::new(), true);
        while content.by_ref().take(READ_AT_ONCE).read_to_end(&mut buffer).map_err(Error::file(path))? > 0 {
            self.work.check()?;
            if std::mem::take(&mut is_first) && is_binary_media(&buffer) {
                break;
            }
            self.stream.push(&buffer);
            buffer.clear();
        }
        Ok(metadata.map_or(0, |metadata| metadata.len()))
    }

    fn snapshot(&mut self, store: &Store, id: &str) -> Result<u64> {
        let records = store.all_records(&key_of(id), self.work)?.unwrap_or_default();
        each_part(&records, |part| self.push(store, part)).map(|()| 0)
    }

    fn transcript(&mut self, store: &Store, reader: &mut Reader, name: &str) -> Result<u64> {
        reader.switch(name)?;
        let work = self.work;
        reader.walk(0..reader.size(), false, work, |visit| match visit.part {
            // After a compaction, the walk may go on within an extent.
            Part::Text(text) if visit.wanted.start > 0 => {
                self.push(store, Part::Text(&text[visit.wanted.start as usize..]))
            }
            Part::Text(text) => {
                let skipped = self.clean_middle(text, &visit).unwrap_or(text.len()..text.len());
                self.stream.push(&text[..skipped.start]);
                if !skipped.is_empty() {
                    let ends = [&text[..skipped.start], &text[skipped.end..]];
                    let breaks = count_breaks(ends[0]) + count_breaks(ends[1]);
                    self.stream.skip((visit.breaks.end - visit.breaks.start).saturating_sub(breaks));
                    self.stream.push(ends[1]);
                }
                Ok(())
            }
            part => self.push(store, part),
        })?;
        Ok(reader.size())
    }

    /// Returns the part of an extent that no secret can touch, which lies between two quotes.
    fn clean_middle(&self, text: &[u8], visit: &Visit) -> Option<Range<usize>> {
        let (margin, (frame, content, offset)) = (self.scanner.reach_beyond_quote(), visit.frame?);
        let inner = text.get(margin..text.len().checked_sub(margin)?)?;
        let start = margin + memchr::memchr(b'"', inner)? + 1;
        let end = margin + memchr::memrchr(b'"', inner)?;
        // What lies beyond each of those quotes is read too, as far as a match can reach.
        let middle = start + margin..end.checked_sub(margin)?;
        if middle.len() < MIN_SKIPPED {
            return None;
        }
        let known = self.suspects.lock().get(frame).cloned();
        let suspects = known.unwrap_or_else(|| {
            let found: Arc<[_]> =
                self.scanner.find(content).into_iter().map(|finding| finding.range).collect();
            self.suspects.lock().insert(*frame, found.clone());
            found
        });
        let (first, last) = (offset as usize + start, offset as usize + end);
        suspects.iter().all(|place| place.end <= first || last <= place.start).then_some(middle)
    }

    fn push(&mut self, store: &Store, part: Part) -> Result<()> {
        match part {
            Part::Text(text) => self.stream.push(text),
            Part::Small { bytes, spelling, .. } if FileType::of(bytes) == FileType::UNKNOWN => {
                self.stream.push(spell(bytes, spelling, &mut Vec::new()));
            }
            Part::Small { breaks, .. } => self.stream.skip(breaks.into()),
            // The base64 of a private key is stored like a file.
            Part::Stored { pointer, .. }
                if pointer.blob.file_type == FileType::UNKNOWN && pointer.blob.size <= MAX_LEN as u64 =>
            {
                stream_text(&store.blobs, pointer, self.work, |text| {
                    self.stream.push(text);
                    Ok(())
                })?;
            }
            Part::Stored { breaks, .. } => self.stream.skip(breaks),
        }
        Ok(())
    }
}

/// Text in UTF-16 begins like an MP3 file.
fn is_binary_media(start: &[u8]) -> bool {
    FileType::of(start) != FileType::UNKNOWN && !start.starts_with(b"\xff\xfe") && !start.starts_with(b"%PDF")
}
