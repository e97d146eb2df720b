//! Transcripts and long snapshots as texts of the pool: listing them, and giving them new manifests.

use std::collections::BTreeSet;

use super::roots::RootKind;
use crate::archive::{Coverage, Header, Manifest, TRANSCRIPTS, is_key};
use crate::backend::{Condition, LOOKUP_COST, Lifetime, Lock, Outcome};
use crate::blobs::Commit;
use crate::hash::Digest;
use crate::snapshots::{Body, file_of, key_of};
use crate::store::{SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

/// This many manifests are in memory at once.
pub(super) const READ_AT_ONCE: usize = 256;

pub(super) struct Text {
    pub key: String,
    /// It names the text in a report.
    pub label: String,
    pub size: u64,
    pub is_compact: bool,
    pub has_unused_tail: bool,
    pub frames: BTreeSet<Digest>,
}

/// What a new manifest replaces.
pub(super) enum Owner {
    Transcript(Header),
    Snapshot { key: String, id: String, manifest: Manifest },
}

impl Owner {
    fn label(&self) -> String {
        match self {
            Self::Transcript(header) => RootKind::Transcript.label(&header.name),
            Self::Snapshot { id, .. } => RootKind::Snapshot.label(id),
        }
    }
}

impl Store {
    /// Returns the texts by their labels, since neighbours are the likeliest to share frames, and what they use.
    /// Stray files, and those that cannot be read, are left out.
    pub(super) fn texts(&self, work: &Work) -> Result<(Vec<Text>, Coverage)> {
        let (mut texts, mut coverage, alone) = (Vec::new(), Coverage::default(), &work.alone());
        let keys = [self.storage.keys_in(TRANSCRIPTS)?, self.storage.keys_in(SNAPSHOTS)?].concat();
        for keys in keys.chunks(READ_AT_ONCE) {
            let read = work.map(keys.into(), keys.len() * LOOKUP_COST, |(): &mut (), key| {
                let Some((stored, manifest)) = self.read_text(&key)? else { return Ok(None) };
                let usage = self.archive.usage(&manifest, alone)?;
                let text = Text {
                    key,
                    label: stored.label(),
                    size: manifest.totals().size,
                    is_compact: manifest.is_compact,
                    has_unused_tail: usage.has_unused_tail,
                    frames: usage.text.frames().collect(),
                };
                Ok(Some((text, usage.text)))
            })?;
            for (text, used) in read.into_iter().flatten() {
                texts.push(text);
                coverage.merge(used);
            }
        }
        texts.sort_by(|one, other| one.label.cmp(&other.label));
        Ok((texts, coverage))
    }

    /// Returns `None` for a snapshot that is not long, and for what is deleted, stray or damaged.
    pub(super) fn read_text(&self, key: &str) -> Result<Option<(Owner, Manifest)>> {
        let read = if key.starts_with(TRANSCRIPTS) {
            let transcript = if is_key(key) { self.archive.read_key(key) } else { Ok(None) };
            transcript.map(|read| read.map(|stored| (Owner::Transcript(stored.header), stored.manifest)))
        } else {
            self.read_snapshot_file(key).map(|file| {
                match file.map(|file| (file.preamble.header.id, file.body)) {
                    Some((id, Body::Long(manifest))) if key_of(&id) == key => {
                        Some((Owner::Snapshot { key: key.into(), id, manifest: manifest.clone() }, manifest))
                    }
                    _ => None,
                }
            })
        };
        match read {
            Err(Error::Damaged(_)) => Ok(None),
            other => other,
        }
    }

    /// Gives texts their new manifests. Returns the labels of those that had changed meanwhile, and keep their own manifests.
    pub(super) fn swap(
        &self,
        rewritten: Vec<(Owner, Manifest)>,
        commit: &mut Commit,
        work: &Work,
    ) -> Result<Vec<String>> {
        commit.sync_blobs()?;
        let (mut transcripts, mut busy) = (Vec::new(), Vec::new());
        for (stored, new) in rewritten {
            match stored {
                Owner::Transcript(header) => transcripts.push((header, new)),
                Owner::Snapshot { key, id, manifest } => {
                    if !self.swap_snapshot(&key, &manifest, new, commit, work)? {
                        busy.push(RootKind::Snapshot.label(&id));
                    }
                }
            }
        }
        let names = self.archive.swap_manifests(transcripts, commit, work)?;
        busy.extend(names.iter().map(|name| RootKind::Transcript.label(name)));
        Ok(busy)
    }

    /// Replaces a long snapshot's manifest, and returns whether it still had the old one.
    /// The revision stays, since the content does, and a client must be able to go on saving.
    fn swap_snapshot(
        &self,
        key: &str,
        old: &Manifest,
        new: Manifest,
        commit: &mut Commit,
        work: &Work,
    ) -> Result<bool> {
        let step = commit.step(work)?;
        let _lock = self.storage.lock(Lock::File(key), work)?;
        let Some(file) = self.read_snapshot_file(key)? else { return Ok(false) };
        if !matches!(&file.body, Body::Long(stored) if stored == old) {
            return Ok(false);
        }
        let text = file_of(file.preamble.header, &[], &Body::Long(new));
        step.confirm()?;
        let unchanged = Condition::Unchanged(file.tag);
        let outcome = self.storage.with_parity().write_file_if(key, &text, &unchanged, Lifetime::Step)?;
        step.confirm()?;
        Ok(outcome == Outcome::Written)
    }
}
