//! Saves a snapshot: its blobs first, and then its file, if nobody else has replaced that meanwhile.

use std::collections::BTreeSet;

use super::backend::{Existing, Lifetime, Lock};
use super::snapshots::{BODY, Header, differs_in_case, file_of, key_of};
use super::{Commit, FORMAT_VERSION, Store};
use crate::hash::Digest;
use crate::media::Media;
use crate::transform::{Document, pack_document};
use crate::work::Work;
use crate::{Error, Result};

/// The revisions that a save may replace, where `None` stands for a new id. Without a list, any.
pub type Expected<'a> = Option<&'a [Option<String>]>;

impl Store {
    /// Packs `body` and replaces the snapshot of the header's id. `media` are the attachments that it names.
    pub fn save(
        &self,
        header: Header,
        body: &Document,
        media: &[Media],
        expected: Expected,
        work: &Work,
    ) -> Result<()> {
        let (body, mut blobs, mut commit) = pack_document(self, body, work)?;
        for media in media.iter().filter(|media| !media.is_kept_in(&self.location())) {
            blobs.insert(commit.keep(media, work)?.digest);
        }
        let header = Header { version: FORMAT_VERSION, ..header };
        let mut save = Save { store: self, key: key_of(&header.id), header, body, blobs, expected };
        // A prune may have taken what was put long ago. Once claimed, it stays.
        while let Some(gone) = save.attempt(&mut commit, media, work)? {
            save.blobs.insert(commit.keep(gone, work)?.digest);
        }
        Ok(())
    }
}

struct Save<'a> {
    store: &'a Store,
    key: String,
    header: Header,
    body: Vec<u8>,
    /// Those that the commit has claimed.
    blobs: BTreeSet<Digest>,
    expected: Expected<'a>,
}

impl Save<'_> {
    /// Writes the file, or returns an attachment whose blob must be written first.
    fn attempt<'m>(&self, commit: &mut Commit, media: &'m [Media], work: &Work) -> Result<Option<&'m Media>> {
        let (store, key) = (self.store, &self.key);
        commit.sync_blobs()?;
        let step = commit.step(work)?;
        let _file = store.backend.lock(Lock::File(key), work).map_err(store.failed("lock", key))?;
        let (existing, rooted) = self.previous()?;
        let (mut needed, mut found) = (self.blobs.clone(), Vec::new());
        for media in media {
            let digest = media.digest(store.algorithm, work)?;
            if needed.insert(digest) && !rooted.contains(&digest) {
                let Some(blob) = store.find_kept(media)? else { return Ok(Some(media)) };
                found.push(blob);
            }
        }
        if store.durable {
            let keys: Vec<_> =
                found.iter().map(|blob| store.blob_key(&blob.digest, blob.file_type)).collect();
            store.backend.sync(&keys).map_err(store.failed("sync", "blobs"))?;
        }

        let blobs: Vec<_> = needed.iter().map(|digest| store.reference(digest)).collect();
        let text = file_of(&self.header, &blobs, &self.body);
        step.confirm()?;
        // A request that was repeated may have lost to its own first try.
        let is_ours = |stored: Header| stored.revision == self.header.revision;
        if !store.write_file(key, &text, &existing, Lifetime::Step)?
            && !store.header(&self.header.id)?.is_some_and(is_ours)
        {
            return Err(self.conflict("was saved by someone else meanwhile"));
        }
        step.confirm().map(|()| None)
    }

    /// How to replace the stored revision, and the blobs that it keeps.
    fn previous(&self) -> Result<(Existing, BTreeSet<Digest>)> {
        let (store, id) = (self.store, &self.header.id);
        let (front, tag) = match (store.read_front(&self.key, BODY)?, self.expected) {
            (None | Some((Err(_), _)), None) => return Ok((Existing::Replace, BTreeSet::new())),
            (None, Some(expected)) if expected.contains(&None) => {
                return Ok((Existing::Keep, BTreeSet::new()));
            }
            (None, Some(_)) => {
                return Err(self.conflict("has been deleted, or is a copy that needs revision=None"));
            }
            (Some((front, tag)), _) => (front?, tag),
        };
        let Some(expected) = self.expected.or(differs_in_case(&front.header.id, id).then_some(&[])) else {
            // Without a condition, the stored revision may be gone by the time of the write.
            return Ok((Existing::Replace, BTreeSet::new()));
        };
        if !expected.contains(&Some(store.own(front.header, &self.key)?.revision)) {
            let is_new = expected.contains(&None);
            return Err(self.conflict(if is_new {
                "exists already"
            } else {
                "was saved by someone else meanwhile"
            }));
        }
        Ok((Existing::Unchanged(tag), front.blobs.iter().filter_map(|blob| store.digest_of(blob)).collect()))
    }

    fn conflict(&self, cause: &str) -> Error {
        Error::Conflict(format!(
            "the snapshot {:?} in {} {cause}; load or resume it again, use another id, or save with overwrite=True",
            self.header.id,
            self.store.location()
        ))
    }
}
