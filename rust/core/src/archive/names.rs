//! Work on transcripts by their names: listing, opening, replacing, adopting and deleting.

use super::manifest::Manifest;
use super::read::gaps::Prober;
use super::read::reader::Reader;
use super::read::stream::TextStream;
use super::transcript::{Header, Transcript, check_name, is_key, random_id};
use super::write::publish::{Expected, Update};
use super::{Archive, TRANSCRIPTS};
use crate::backend::{Listing, Lock};
use crate::work::Work;
use crate::{Error, Result};

/// Where a transcript's content is kept once its name gets another.
pub(super) struct NumberedCopy {
    pub number: u64,
    pub name: String,
    /// It is `None` if an interrupted run has written the copy already.
    pub transcript: Option<Transcript>,
}

impl Archive {
    /// Returns the headers in the order of their names.
    pub fn list(&self, prefix: &str, work: &Work) -> Result<Listing<Header>> {
        let Listing { found, unreadable } = self.summaries().all(work, |key| self.listed_header(key))?;
        let mut all: Listing<Header> =
            Listing { found: found.into_iter().map(|(_, header)| header).collect(), unreadable };
        all.found.retain(|header| header.name.starts_with(prefix));
        all.found.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }

    /// Reads the headers of these files, and returns each with its key.
    pub fn headers(&self, keys: Vec<String>, work: &Work) -> Result<Listing<(String, Header)>> {
        let with_key = |key: &str| Ok(self.listed_header(key)?.map(|header| (key.to_owned(), header)));
        self.storage.read_each(TRANSCRIPTS, keys, work, with_key)
    }

    /// Reads a header, and refuses that of a stray file.
    fn listed_header(&self, key: &str) -> Result<Option<Header>> {
        match self.read_header(key)? {
            Some(header) if !is_key(key) => Err(Error::Damaged(self.stray(key, &header.name))),
            header => Ok(header),
        }
    }

    pub fn header(&self, name: &str) -> Result<Option<Header>> {
        check_name(name)?;
        self.read_header(&self.key_of(name))
    }

    pub fn reader(&self, name: &str) -> Result<Reader> {
        let Transcript { header, manifest } = self.read(name)?.ok_or_else(|| self.not_found(name))?;
        Ok(Reader::new(self, Some(header), manifest))
    }

    /// Describes a transcript's file that has another name than its own.
    pub(crate) fn stray(&self, key: &str, name: &str) -> String {
        format!("{} is a stray copy of {name:?}; `chatmedia repair` adopts it", self.storage.describe(key))
    }

    /// Gives a stray file's content a name, unless the archive has it already, and removes the file.
    pub(crate) fn adopt(&self, key: &str, work: &Work) -> Result<()> {
        let Some(stray) = self.read_key(key)? else { return Ok(()) };
        let (mut commit, name) = (self.media.commit(), &stray.header.name);
        let is_known = |current: &Transcript| match self.begins_with(
            &current.manifest,
            &stray.manifest,
            &mut Prober::default(),
            work,
        ) {
            Err(error) if error.is_damage() => Ok(false),
            other => other,
        };
        let update = match self.read(name) {
            Ok(None) => Some(stray.clone()),
            Ok(Some(current)) if is_known(&current)? => None,
            Ok(Some(_)) | Err(Error::Damaged(_)) => {
                // Two versions that have both grown have the same id, which must not say that they are one text.
                let header = Header { id: random_id()?, ..stray.header.clone() };
                self.numbered_copy(&Transcript { header, manifest: stray.manifest.clone() })?.transcript
            }
            Err(error) => return Err(error),
        };
        if let Some(transcript) = update {
            self.publish_single(
                Update { transcript, expected: Expected::Nothing, keep: None },
                &mut commit,
                work,
            )?;
        }
        let _step = commit.step(work)?;
        self.storage.remove_files(TRANSCRIPTS, vec![key.into()], work)
    }

    fn has_file(&self, name: &str) -> Result<bool> {
        let key = self.key_of(name);
        Ok(self.storage.backend.size(&key).map_err(self.storage.failed("read", &key))?.is_some())
    }

    /// Whether a text has all that is left of an earlier one, so that replacing that loses nothing.
    pub(super) fn begins_with(
        &self,
        text: &Manifest,
        earlier: &Manifest,
        prober: &mut Prober,
        work: &Work,
    ) -> Result<bool> {
        let size = earlier.totals().size;
        if text.totals().size < size {
            return Ok(false);
        }
        let gaps = prober.gaps(self, earlier, true, work)?;
        // Had the text the lost blob, writing it would have brought that back.
        if gaps.iter().any(|gap| gap.pointer.is_some()) {
            return Ok(false);
        }
        let mut reader = Reader::new(self, None, earlier.clone());
        let agreement = reader.agreement(&gaps, &mut TextStream::whole(self, text, work), work)?;
        Ok(agreement.is_some_and(|agreement| agreement.covered == size))
    }

    /// The update that gives a name new content. With `keeps`, the earlier content gets a numbered name, which is
    /// returned too. Without, the new content must begin with the earlier.
    pub(super) fn replacing(
        &self,
        previous: &Transcript,
        mut header: Header,
        manifest: Manifest,
        keeps: bool,
    ) -> Result<(Update, Option<String>)> {
        let kept = keeps.then(|| self.numbered_copy(previous)).transpose()?;
        if let Some(kept) = &kept {
            header.last_kept = Some(kept.number);
        } else {
            header.id.clone_from(&previous.header.id);
            header.last_kept = previous.header.last_kept;
            header.erased = header.erased.max(previous.header.erased);
        }
        let (name, keep) = kept.map(|kept| (kept.name, kept.transcript)).unzip();
        let expected = Expected::Revision(previous.header.revision.clone());
        Ok((
            Update { transcript: Transcript::revised(header, manifest)?, expected, keep: keep.flatten() },
            name,
        ))
    }

    /// Leaves a name empty, and returns the numbered name that its content now has, if it had any.
    pub fn set_aside(&self, name: &str, work: &Work) -> Result<Option<String>> {
        let Some(previous) = self.read(name)?.filter(|previous| previous.header.size > 0) else {
            return Ok(None);
        };
        let empty = Manifest { has_no_pointers: true, ..Manifest::default() };
        let (update, kept_as) = self.replacing(&previous, Header::new(name)?, empty, true)?;
        self.publish_single(update, &mut self.media.commit(), work)?;
        Ok(kept_as)
    }

    /// The numbers are in the style of GNU's backups, since `log.1` may be the name of a rotated file.
    pub(super) fn numbered_copy(&self, original: &Transcript) -> Result<NumberedCopy> {
        let mut number = original.header.last_kept.unwrap_or(0);
        loop {
            number = number.wrapping_add(1);
            let name = format!("{}.~{number}~", original.header.name);
            match self.read(&name) {
                Ok(Some(copy))
                    if copy.header.id == original.header.id && copy.manifest == original.manifest =>
                {
                    return Ok(NumberedCopy { number, name, transcript: None });
                }
                Ok(Some(_)) | Err(Error::Damaged(_)) => {}
                Err(error) => return Err(error),
                Ok(None) => {
                    let mut header = original.header.clone();
                    (header.name, header.fingerprint, header.last_kept) = (name.clone(), None, None);
                    let transcript = Some(Transcript::revised(header, original.manifest.clone())?);
                    return Ok(NumberedCopy { number, name, transcript });
                }
            }
        }
    }

    /// A damaged or vanished transcript can be deleted too. Its text stays in the pool until it is pruned.
    pub fn delete(&self, name: &str, work: &Work) -> Result<()> {
        check_name(name)?;
        if !self.has_file(name)? && !self.inventory(work)?.vanished.contains(name) {
            return Err(self.not_found(name));
        }
        self.storage.upgrade_unless_full(work)?;
        let _step = self.storage.lock(Lock::Step, work)?;
        let (_lock, key) = (self.lock_to_change(name, false, work)?, self.key_of(name));
        self.note_deleted(&key, work)?;
        self.storage.remove_files(TRANSCRIPTS, vec![key], work)
    }
}
