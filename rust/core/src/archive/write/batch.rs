//! Adds files to the archive. Those of one batch share frames, and are synced together.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::draft::Draft;
use super::encoder::{Effort, Encoder};
use super::input::{Comparison, Feeder, Input, fingerprint_of};
use super::origin::{origin_of, refuse_other_origin};
use super::publish::{Expected, Update};
use crate::archive::Archive;
use crate::archive::manifest::{MAX_EXTENTS, Manifest};
use crate::archive::read::gaps::{Prober, read_some};
use crate::archive::read::prefetch::Prefetcher;
use crate::archive::read::reader::Reader;
use crate::archive::read::stream::TextStream;
use crate::archive::transcript::{Header, Transcript, nanoseconds, random_id};
use crate::backend::{Health, HealthLog};
use crate::blobs::{Blob, FileType, Verifier};
use crate::erasure::Tombstones;
use crate::hash::Digest;
use crate::pack::Source;
use crate::work::Work;
use crate::{Error, Result};

const MAX_FILES: usize = 1000;
/// An interrupted run loses no more work than this, apart from the file that it was reading.
const MAX_AGE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    New,
    Unchanged,
    Grown,
    Rewritten,
    /// The stored copy was damaged, and is whole again.
    Repaired,
}

#[derive(Serialize)]
pub struct Added {
    pub status: Status,
    pub header: Header,
    /// The length of the content that the name did not have before.
    pub new_bytes: u64,
    /// How many copies of erased files were left out of that content.
    pub left_out: u64,
    /// Whether it has replaced a file that could not be read, and so may have held another text.
    pub replaces_unreadable: bool,
    pub compression: Option<&'static str>,
    /// The name that the earlier content now has.
    pub kept_as: Option<String>,
}

struct Pending {
    added: Added,
    /// A transcript that is repaired has none if its own file is damaged.
    previous: Option<Transcript>,
    /// There is none if the stored manifest stays.
    draft: Option<Draft>,
}

pub struct Batch {
    archive: Archive,
    encoder: Encoder,
    feeder: Feeder,
    pending: Vec<Pending>,
    started: Instant,
    /// The largest input for which the latest transcripts have been recalled.
    recalled_for: u64,
    /// How much the transcripts' own files have grown.
    file_growth: i64,
    /// Whether `add` refuses to rewrite a transcript that came from another file, if that still exists.
    pub checks_origin: bool,
    tombstones: Tombstones,
    prober: Prober,
    prefetcher: Prefetcher,
    /// The file that is expected for each name.
    paths: HashMap<String, PathBuf>,
    health_log: Arc<HealthLog>,
    /// The frames that were found missing or damaged.
    damaged_frames: Vec<Digest>,
}

impl Batch {
    pub fn new(archive: &Archive, work: &Work) -> Result<Self> {
        archive.upgrade(work)?;
        let (storage, health_log) = archive.storage.with_health_log();
        let archive = Archive::new(storage).caching_frames();
        Ok(Self {
            encoder: Encoder::new(&archive, Effort::Fast),
            tombstones: Tombstones::read(&archive.media, work)?,
            prober: Prober::new(Verifier::remembering(&archive.storage, &archive.storage)),
            prefetcher: Prefetcher::default(),
            paths: HashMap::new(),
            health_log,
            damaged_frames: Vec::new(),
            archive,
            feeder: Feeder::default(),
            pending: Vec::new(),
            started: Instant::now(),
            recalled_for: 0,
            file_growth: 0,
            checks_origin: false,
        })
    }

    /// Says which files will be added under which names, in order, so that a bucket can be asked about many at once.
    pub fn expect(&mut self, files: Vec<(String, PathBuf)>) {
        self.prefetcher = Prefetcher::new(&self.archive, files.iter().map(|(name, _)| name.clone()));
        self.paths = files.into_iter().collect();
    }

    /// Reads the transcript that a name has now.
    fn previous(&mut self, name: &str, work: &Work) -> Result<Option<Transcript>> {
        if self.prefetcher.fetch(&self.archive, name, work)? {
            let unchanged = self.prefetcher.fetched().filter(|Transcript { header, .. }| {
                let metadata = self.paths.get(&header.name).and_then(|path| path.metadata().ok());
                header.fingerprint.is_some()
                    && header.fingerprint == metadata.as_ref().and_then(fingerprint_of)
            });
            // Any other error comes again for the file that it concerns.
            let _ = self.prober.look_ahead(&self.archive, unchanged.map(|each| &each.manifest), work);
            work.check()?;
        }
        self.prefetcher.read(&self.archive, name, work)
    }

    /// How much the store has grown through this batch.
    pub fn bytes_stored(&self) -> i64 {
        self.encoder.bytes_stored().cast_signed() + self.file_growth
    }

    /// Whether it is time to commit.
    pub fn is_full(&self) -> bool {
        let extents = |pending: &Pending| {
            pending.draft.as_ref().map_or(0, |draft| draft.extents.len())
                + pending.previous.as_ref().map_or(0, |previous| previous.manifest.last_page.extents.len())
        };
        self.pending.len() >= MAX_FILES
            || self.started.elapsed() >= MAX_AGE
            || self.pending.iter().map(extents).sum::<usize>() >= 4 * MAX_EXTENTS
    }

    /// Reads a source. It is in the archive only after [`Self::commit`]. After an error the batch goes on without it.
    /// With `decompress`, a gzip or zstd source is stored as its content.
    pub fn add(&mut self, source: Source, name: &str, decompress: bool, work: &Work) -> Result<()> {
        let (previous, is_unreadable) = match self.previous(name, work) {
            Err(Error::Damaged(_)) => (None, true),
            other => (other?, false),
        };
        let origin = origin_of(&source);
        let mut input = Input::open(source, decompress, &self.tombstones.needles, work)?;
        let mut header = Header { origin, ..Header::new(name)? };
        if let Some(time) = input.metadata.as_ref().and_then(|metadata| metadata.modified().ok()) {
            header.modified = nanoseconds(time);
        }
        (header.mode, header.fingerprint) = (input.mode(), input.fingerprint());
        let (status, draft) = match &previous {
            None if is_unreadable => (Status::Repaired, Some(self.encode_new(&mut input, work)?)),
            None => (Status::New, Some(self.encode_new(&mut input, work)?)),
            Some(previous)
                if header.fingerprint.is_some()
                    && header.fingerprint == previous.header.fingerprint
                    && input.may_have_len(&previous.header)
                    && self.is_intact(previous, work)? =>
            {
                (Status::Unchanged, None)
            }
            Some(previous) => self.encode_changes(&mut input, previous, header.origin.as_deref(), work)?,
        };
        // The Ctrl-C that is meant for us may also have ended a pipe early.
        work.check_now()?;
        header.erased = Some(input.erased.get()).filter(|count| *count > 0);
        let (new_bytes, left_out) = (0, 0);
        let added = Added {
            status,
            header,
            new_bytes,
            left_out,
            replaces_unreadable: is_unreadable,
            compression: input.compression,
            kept_as: None,
        };
        self.pending.push(Pending { added, previous, draft });
        Ok(())
    }

    fn is_intact(&mut self, transcript: &Transcript, work: &Work) -> Result<bool> {
        Ok(self.prober.gaps(&self.archive, &transcript.manifest, true, work)?.is_empty())
    }

    /// Whether a transcript is exactly a source's content, without what has been erased. If so, it has then also
    /// reached the disk.
    pub fn holds(&self, name: &str, source: Source, decompress: bool, work: &Work) -> Result<bool> {
        let (archive, mut reader) = (&self.archive, self.archive.reader(name)?);
        let mut input = Input::open(source, decompress, &self.tombstones.needles, work)?;
        if !matches!(input.compare(&mut reader, work)?, Comparison::Equal) {
            return Ok(false);
        }
        // Whoever wrote it may not have synced it.
        let usage = archive.usage(&reader.manifest, work)?;
        let frame = |digest| Blob { digest, file_type: FileType::UNKNOWN, size: 0 };
        let frames: Vec<Blob> = usage.text.frames().map(frame).collect();
        // The comparison may have used frames that were read a while ago.
        for frame in &frames {
            let key = archive.frames.key_of(&frame.digest);
            if archive.storage.backend.size(&key).map_err(archive.storage.failed("read", &key))?.is_none() {
                return Ok(false);
            }
        }
        archive.frames.sync(&frames)?;
        archive.media.sync(&usage.blobs.into_values().collect::<Vec<_>>())?;
        archive.storage.sync_file(&archive.key_of(name))?;
        Ok(true)
    }

    /// The frames that were found missing or damaged since the last call. Nothing may need them any more.
    pub fn take_damaged_frames(&mut self) -> Vec<Digest> {
        std::mem::take(&mut self.damaged_frames)
    }

    fn encode_new(&mut self, input: &mut Input, work: &Work) -> Result<Draft> {
        let len = input.expected_len();
        if len > self.recalled_for.saturating_mul(8) {
            self.encoder.recall_recent(len, work)?;
            self.recalled_for = len;
        }
        let draft = self.encoder.start();
        self.feed(&mut input.content, draft, work)
    }

    fn encode_changes(
        &mut self,
        input: &mut Input,
        previous: &Transcript,
        origin: Option<&str>,
        work: &Work,
    ) -> Result<(Status, Option<Draft>)> {
        let manifest = &previous.manifest;
        let mut stored = Reader::new(&self.archive, Some(previous.header.clone()), manifest.clone());
        match input.compare(&mut stored, work)? {
            Comparison::Equal => Ok((Status::Unchanged, None)),
            Comparison::Longer(rest) => {
                drop(stored);
                self.encoder.recall(
                    &[manifest],
                    input.expected_len().saturating_sub(previous.header.size),
                    work,
                )?;
                let draft = self.encoder.resume(manifest);
                let draft = self.feed(&mut Cursor::new(rest).chain(&mut input.content), draft, work)?;
                Ok((Status::Grown, Some(draft)))
            }
            Comparison::Different { common, rest, is_damaged } => {
                refuse_other_origin(&previous.header, origin.filter(|_| self.checks_origin && !is_damaged))?;
                self.encoder.recall(&[manifest], input.expected_len(), work)?;
                // A stream cannot be read again, but what has been read of it is also in the store.
                let start =
                    TextStream { reader: &mut stored, range: 0..common, work: work.without_progress() };
                let draft = self.encoder.start();
                let draft =
                    self.feed(&mut start.chain(Cursor::new(rest)).chain(&mut input.content), draft, work)?;
                Ok((if is_damaged { Status::Repaired } else { Status::Rewritten }, Some(draft)))
            }
        }
    }

    fn feed(&mut self, source: &mut dyn Read, mut draft: Draft, work: &Work) -> Result<Draft> {
        self.feeder.feed(source, &mut self.encoder, &mut draft, work)?;
        // The second thread keeps a core busy when the first one ends in the middle of the next file.
        let threads = 2 * (work.on_cores().threads() - 1);
        self.encoder.pool.compress_ahead(Effort::Fast.level(), threads);
        Ok(draft)
    }

    /// Puts what has been read into the archive. Returns a result for each `add` that succeeded, in their order.
    pub fn commit(&mut self, work: &Work) -> Result<Vec<Result<Added>>> {
        let mut pending = std::mem::take(&mut self.pending);
        self.prefetcher.forget();
        // What waits in memory must not reach the store if it may hold something that has been erased since.
        if pending.iter().any(|each| each.draft.is_some()) {
            self.tombstones.confirm(&self.archive.media)?;
        }
        let mut drafts: Vec<&mut Draft> = pending.iter_mut().filter_map(|each| each.draft.as_mut()).collect();
        let mut manifests = self.encoder.finish(&mut drafts, work)?.into_iter();
        // Writing the new text may have replaced some of the damaged files.
        self.prober.take_damaged();
        let (mut updates, mut results) = (Vec::new(), Vec::new());
        for Pending { mut added, previous, draft } in pending {
            let manifest = draft.and_then(|_| manifests.next());
            match self.update_for(&mut added, previous.as_ref(), manifest, work) {
                Ok(update) => {
                    results.push(Ok((added, update.is_some())));
                    updates.extend(update);
                }
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => results.push(Err(error)),
            }
        }
        self.damaged_frames.extend(self.prober.take_damaged());
        let mut published = self
            .archive
            .publish(&updates, &mut self.encoder.commit, Some(&self.tombstones), work)?
            .into_iter();
        self.archive.media.renew_parity(&self.health_log.take(Health::Corrected), work)?;
        self.prober.verifier.save(false);
        self.started = Instant::now();
        let mut finish = |(added, has_update): (Added, bool)| {
            self.file_growth += if has_update { published.next().unwrap_or(Ok(0))? } else { 0 };
            Ok(added)
        };
        let finished: Vec<_> = results.into_iter().map(|result| result.and_then(&mut finish)).collect();
        let is_interrupted = finished.iter().any(|result| matches!(result, Err(Error::Interrupted)));
        if is_interrupted { Err(Error::Interrupted) } else { Ok(finished) }
    }

    /// Whether a text only goes on from an earlier one, which ended within an erased secret.
    fn completes_secret(&self, text: &Manifest, earlier: &Manifest, work: &Work) -> Result<bool> {
        let secrets = &self.tombstones.needles.texts;
        let [mut old, mut new] = [earlier, text].map(|text| TextStream::whole(&self.archive, text, work));
        let (mut old_bytes, mut new_bytes) = (Vec::new(), Vec::new());
        let mut left = earlier.totals().size.saturating_sub(secrets.reach as u64);
        loop {
            let limit = if left == 0 { u64::MAX } else { left };
            let len = match read_some(&mut old, limit, &mut old_bytes, work) {
                Err(error) if error.is_damage() => return Ok(false),
                len => len?,
            };
            read_some(&mut new, limit, &mut new_bytes, work)?;
            if left == 0 || old_bytes != new_bytes {
                return Ok(left == 0 && secrets.ends_in_blanked(&old_bytes, &new_bytes));
            }
            left -= len;
        }
    }

    /// Returns the update for a pending file, or `None` if nothing has to be written. It also completes `added`.
    fn update_for(
        &mut self,
        added: &mut Added,
        previous: Option<&Transcript>,
        manifest: Option<Manifest>,
        work: &Work,
    ) -> Result<Option<Update>> {
        let mut header = added.header.clone();
        let (update, earlier) = match previous {
            None => {
                let expected =
                    if added.status == Status::New { Expected::Nothing } else { Expected::Anything };
                let transcript = Transcript::revised(header, manifest.unwrap_or_default())?;
                (Update { transcript, expected, keep: None }, None)
            }
            Some(previous)
                if added.status == Status::Unchanged
                    && (header.fingerprint.is_none()
                        || header.fingerprint == previous.header.fingerprint) =>
            {
                added.header = previous.header.clone();
                return Ok(None);
            }
            Some(previous) => {
                let manifest = manifest.unwrap_or_else(|| previous.manifest.clone());
                if added.status == Status::Repaired
                    && !self.archive.begins_with(&manifest, &previous.manifest, &mut self.prober, work)?
                {
                    added.status = Status::Rewritten;
                }
                // An equal copy, such as a restored one, does not take the name from its file.
                if added.status == Status::Unchanged && previous.header.origin.is_some() {
                    header.origin.clone_from(&previous.header.origin);
                }
                let completes_secret = added.status == Status::Rewritten
                    && header.erased > previous.header.erased
                    && self.completes_secret(&manifest, &previous.manifest, work)?;
                if completes_secret {
                    added.status = Status::Grown;
                }
                let keeps = added.status == Status::Rewritten;
                let mut update;
                (update, added.kept_as) = self.archive.replacing(previous, header, manifest, keeps)?;
                if completes_secret {
                    update.transcript.header.id = random_id()?;
                }
                (update, (!keeps).then_some(&previous.header))
            }
        };
        added.header = update.transcript.header.clone();
        added.new_bytes = added.header.size - earlier.map_or(0, |header| header.size);
        added.left_out =
            added.header.erased.unwrap_or(0) - earlier.and_then(|header| header.erased).unwrap_or(0);
        Ok(Some(update))
    }
}
