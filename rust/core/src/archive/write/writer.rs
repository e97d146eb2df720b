//! A transcript that is open for writing or for appending.

use std::time::SystemTime;

use super::draft::Draft;
use super::encoder::{CHUNK, Effort, Encoder};
use super::publish::{Expected, Update};
use super::splice::Splicer;
use super::trim::Trimmer;
use crate::archive::Archive;
use crate::archive::manifest::Manifest;
use crate::archive::read::gaps::Prober;
use crate::archive::read::reader::Reader;
use crate::archive::transcript::{Header, Transcript, check_name, nanoseconds, random_id};
use crate::backend::Guard;
use crate::erasure::{Finder, Occurrence, Tombstones, scrub};
use crate::work::Work;
use crate::{Error, Result};

/// How often opening for appending, or replacing, starts again because compaction or another writer came between.
const MAX_TRIES: usize = 5;
const ENCODE_AT: usize = CHUNK + CHUNK / 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Replace,
    Create,
    Append,
}

pub struct Writer {
    archive: Archive,
    mode: Mode,
    header: Header,
    encoder: Encoder,
    draft: Draft,
    /// The text that the encoder has not taken yet.
    buffer: Vec<u8>,
    /// How much of the buffer has been scrubbed, and at what length it is next encoded.
    scrubbed: usize,
    encode_at: usize,
    tombstones: Tombstones,
    /// How many tombstones there were when the oldest text that is not committed was scrubbed.
    scrubbed_for: Option<usize>,
    /// The text so far, if it ends within a line and nothing has been scrubbed since.
    committed: Option<Manifest>,
    /// What an appender found on opening.
    earlier: Option<Manifest>,
    /// The length of the largest write for which stored text has been recalled.
    recalled_for: u64,
    has_changes: bool,
    /// How much the transcript's own file has grown.
    file_growth: i64,
    append_lock: Option<Box<dyn Guard>>,
}

impl Writer {
    pub fn open(archive: &Archive, name: &str, mode: Mode, work: &Work) -> Result<Self> {
        check_name(name)?;
        archive.upgrade(work)?;
        let mut encoder = Encoder::new(archive, Effort::Fast);
        let mut writer = Self {
            archive: archive.clone(),
            mode,
            header: Header::new(name)?,
            draft: encoder.start(),
            encoder,
            buffer: Vec::new(),
            scrubbed: 0,
            encode_at: ENCODE_AT,
            tombstones: Tombstones::default(),
            scrubbed_for: None,
            committed: None,
            earlier: None,
            recalled_for: 0,
            has_changes: mode != Mode::Append,
            file_growth: 0,
            append_lock: None,
        };
        match mode {
            Mode::Create if archive.header(name)?.is_some() => return Err(archive.exists(name)),
            Mode::Append => writer.take_over(work)?,
            Mode::Create | Mode::Replace => {}
        }
        Ok(writer)
    }

    /// Takes the append lock and writes a new revision, which fails the write of anyone who missed that lock.
    fn take_over(&mut self, work: &Work) -> Result<()> {
        let (archive, name) = (&self.archive, self.header.name.clone());
        let key = archive.key_of(&name);
        let lock = archive
            .storage
            .backend
            .lock_for_append(&key, work)
            .map_err(archive.storage.failed("lock", &key))?;
        self.append_lock = Some(lock.ok_or_else(|| archive.being_appended_to(&name))?);
        for tries_left in (0..MAX_TRIES).rev() {
            let (header, manifest, expected) =
                if let Some(Transcript { header, manifest }) = archive.read(&name)? {
                    let expected = Expected::OwnRevision(header.revision.clone());
                    (header, manifest, expected)
                } else {
                    let empty = Manifest { has_no_pointers: true, ..Manifest::default() };
                    (self.header.clone(), empty, Expected::Nothing)
                };
            let transcript = Transcript::revised(header, manifest)?;
            let update = Update { transcript: transcript.clone(), expected, keep: None };
            match archive.publish_single(update, &mut self.encoder.commit, work) {
                Err(Error::Conflict(_)) if tries_left > 0 => continue,
                other => self.file_growth += other?,
            }
            self.header = transcript.header;
            self.draft = self.encoder.resume(&transcript.manifest);
            self.note_committed(&transcript.manifest);
            self.earlier = Some(transcript.manifest).filter(|_| self.header.size > 0);
            break;
        }
        Ok(())
    }

    fn note_committed(&mut self, manifest: &Manifest) {
        self.committed = (manifest.lines(false) > manifest.totals().breaks).then(|| manifest.clone());
    }

    /// The header as it was last committed.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// How much the store has grown through this writer.
    pub fn bytes_stored(&self) -> i64 {
        self.encoder.bytes_stored().cast_signed() + self.file_growth
    }

    /// After an error of this or of [`Self::commit`], the writer must be dropped.
    pub fn write(&mut self, bytes: &[u8], work: &Work) -> Result<()> {
        self.has_changes |= !bytes.is_empty();
        for bytes in bytes.chunks(CHUNK) {
            self.buffer.extend_from_slice(bytes);
            if self.buffer.len() >= self.encode_at {
                self.encode(false, work)?;
            }
        }
        Ok(())
    }

    fn encode(&mut self, last: bool, work: &Work) -> Result<()> {
        let len = self.buffer.len() as u64;
        if len > self.recalled_for.saturating_mul(8) {
            match &self.earlier {
                Some(manifest) => self.encoder.recall(&[manifest], len, work)?,
                None => self.encoder.recall_recent(len, work)?,
            }
            self.recalled_for = len;
        }
        self.scrub(last, work)?;
        let taken = self.encoder.write(&mut self.draft, &self.buffer[..self.scrubbed], last, work)?;
        // A writer may stay open for long, and an erasure notices only the blobs that have been claimed.
        self.encoder.flush_blobs(work)?;
        self.buffer.drain(..taken);
        self.scrubbed -= taken;
        // What may be an erased file waits whole, and is compared again only when it has doubled.
        self.encode_at = ENCODE_AT.max(self.scrubbed + 2 * (self.buffer.len() - self.scrubbed));
        Ok(())
    }

    fn scrub(&mut self, last: bool, work: &Work) -> Result<()> {
        self.tombstones.refresh(&self.archive.media, work)?;
        self.scrubbed_for.get_or_insert(self.tombstones.all.len());
        let (mut raw, committed) = (Vec::new(), self.committed.take());
        if !self.tombstones.needles.is_empty() {
            raw = self.buffer.split_off(self.scrubbed);
            let cut = self.blank_cut_secrets(committed, &mut raw, work)?;
            let count = cut + scrub(&self.tombstones.needles, &mut raw, last, &mut self.buffer);
            if count > 0 {
                *self.header.erased.get_or_insert(0) += count;
            }
        }
        self.scrubbed = self.buffer.len();
        self.buffer.append(&mut raw);
        Ok(())
    }

    /// Blanks the secrets that the last flush has cut in two, and returns how many they are.
    fn blank_cut_secrets(&mut self, committed: Option<Manifest>, raw: &mut [u8], work: &Work) -> Result<u64> {
        let needles = self.tombstones.needles.clone();
        let Some(manifest) = committed.filter(|_| !needles.texts.is_empty()) else { return Ok(0) };
        let mut reader = Reader::new(&self.archive, None, manifest.clone());
        let size = reader.size();
        let end = size.saturating_sub(needles.texts.reach as u64)..size;
        let before = match reader.read_to_vec(end, false, &work.without_progress()) {
            Err(error) if error.is_damage() => return Ok(0),
            before => before?,
        };
        let mut blanked = before.clone();
        let count = needles.texts.blank_across(&mut blanked, raw);
        if let Some(first) = before.iter().zip(&blanked).position(|(old, new)| old != new) {
            let replacement = blanked.split_off(first);
            let end = Occurrence { range: size - replacement.len() as u64..size, replacement };
            self.splice(&manifest, &[end], work)?;
        }
        Ok(count)
    }

    /// Blanks what has been erased since the text was scrubbed.
    fn without_newly_erased(&mut self, manifest: Manifest, work: &Work) -> Result<Manifest> {
        if self.scrubbed_for.take() == Some(self.tombstones.all.len()) {
            return Ok(manifest);
        }
        let mut finder = Finder::new(&self.tombstones.needles, &self.archive.media);
        let found =
            Reader::new(&self.archive, None, manifest.clone()).occurrences(&mut finder, &|_| {}, work)?.found;
        if found.is_empty() {
            return Ok(manifest);
        }
        *self.header.erased.get_or_insert(0) += found.len() as u64;
        self.splice(&manifest, &found, work)?.ok_or_else(|| {
            Error::Conflict(format!(
                "{} was not written, since a file in it has been erased meanwhile; write it again",
                self.archive.describe(&self.header.name)
            ))
        })
    }

    /// Goes on from `text` with some ranges replaced, if that can be done, and returns the result.
    fn splice(
        &mut self,
        text: &Manifest,
        occurrences: &[Occurrence],
        work: &Work,
    ) -> Result<Option<Manifest>> {
        let mut splicer = Splicer::new(&self.archive);
        // The new frames join the claim that the text has already.
        std::mem::swap(&mut splicer.commit, &mut self.encoder.commit);
        let spliced = splicer.splice(text, occurrences, work);
        self.encoder.commit = splicer.commit;
        let Some(spliced) = spliced? else { return Ok(None) };
        let manifest = Trimmer::new(&self.archive).manifest_for(&spliced, work)?;
        // The encoder is replaced, since it remembers the old bytes.
        let old = std::mem::replace(&mut self.encoder, Encoder::new(&self.archive, Effort::Fast));
        self.file_growth += old.bytes_stored().cast_signed();
        self.encoder.commit = old.into_commit();
        self.draft = self.encoder.resume(&manifest);
        (self.earlier, self.header.id) = (None, random_id()?);
        Ok(Some(manifest))
    }

    /// Makes all that has been written part of the transcript. Only an appender may commit more than once.
    pub fn commit(&mut self, work: &Work) -> Result<()> {
        if !self.has_changes {
            return Ok(());
        }
        self.encode(true, work)?;
        let manifest = self.encoder.finish_one(&mut self.draft, work)?;
        let manifest = self.without_newly_erased(manifest, work)?;
        let header =
            Header { modified: nanoseconds(SystemTime::now()), fingerprint: None, ..self.header.clone() };
        if let Some(lock) = &self.append_lock {
            lock.confirm().map_err(self.archive.storage.failed("append to", &self.header.name))?;
        }
        for tries_left in (0..MAX_TRIES).rev() {
            let update = self.update(header.clone(), manifest.clone(), work)?;
            let header = update.transcript.header.clone();
            self.file_growth += match self.archive.publish_single(update, &mut self.encoder.commit, work) {
                Err(Error::Conflict(_)) if self.mode == Mode::Replace && tries_left > 0 => continue,
                Err(Error::Conflict(_)) if self.mode == Mode::Create => {
                    return Err(self.archive.exists(&header.name));
                }
                other => other?,
            };
            (self.header, self.has_changes) = (header, false);
            self.note_committed(&manifest);
            break;
        }
        Ok(())
    }

    fn update(&self, header: Header, manifest: Manifest, work: &Work) -> Result<Update> {
        let archive = &self.archive;
        let expected = match self.mode {
            Mode::Create => Expected::Nothing,
            Mode::Append => Expected::OwnRevision(self.header.revision.clone()),
            Mode::Replace => match archive.read(&header.name) {
                Ok(None) => Expected::Nothing,
                Ok(Some(previous)) => {
                    let keeps =
                        !archive.begins_with(&manifest, &previous.manifest, &mut Prober::default(), work)?;
                    return Ok(archive.replacing(&previous, header, manifest, keeps)?.0);
                }
                Err(Error::Damaged(_)) => Expected::Anything,
                Err(error) => return Err(error),
            },
        };
        Ok(Update { transcript: Transcript::revised(header, manifest)?, expected, keep: None })
    }

    /// Commits for the last time.
    pub fn close(&mut self, work: &Work) -> Result<()> {
        self.commit(work)?;
        if self.mode == Mode::Append && self.recalled_for > 0 {
            let (key, size) = self.archive.key_and_size(&self.header);
            // All has been committed, so a failure to leave a hint is none of the caller's.
            if let Ok(_step) = self.encoder.commit.step(work) {
                self.archive.note_recent([(key.as_str(), size)].into_iter());
            }
        }
        Ok(())
    }
}
