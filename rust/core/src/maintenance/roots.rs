//! Snapshots, pins and transcripts: the only reasons to keep a blob or a frame.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use crate::archive::{Coverage, Reader, TRANSCRIPTS, is_key};
use crate::backend::json::damaged;
use crate::hash::{Algorithm, Digest};
use crate::snapshots::{MediaList, Reference, key_of};
use crate::store::{PINS, SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

pub(super) const ROOT_FOLDERS: [&str; 3] = [SNAPSHOTS, PINS, TRANSCRIPTS];
/// This many roots are read in parallel, and so are in memory at once.
const READ_AT_ONCE: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RootKind {
    Snapshot,
    Pin,
    Transcript,
}

impl RootKind {
    /// Names a root in a report.
    pub(super) fn label(self, name: &str) -> String {
        let kind = match self {
            Self::Snapshot => "snapshot",
            Self::Pin => "pin",
            Self::Transcript => "transcript",
        };
        format!("{kind} {name}")
    }
}

/// A pin has one of these for each of its pieces.
pub(super) struct Root {
    pub kind: RootKind,
    /// The snapshot's id, or the name of the pin or the transcript.
    pub name: String,
    pub key: String,
    /// Whether its file has another name than its own.
    pub is_stray: bool,
    /// It changes with the content of a snapshot or a transcript, and not with where that lies.
    pub version: String,
    /// The time of a transcript, in nanoseconds since 1970.
    pub modified: i128,
    /// The blobs that must be there.
    pub blobs: BTreeSet<Digest>,
    /// What else its text refers to. These need not be blobs of this store, but any that is must stay.
    pub mentioned: BTreeSet<Digest>,
    /// The same for SHA-256 references in a store that has another hash.
    pub mentioned_by_sha256: BTreeSet<Digest>,
    /// The attachments that were made from other files, each after the reference of such a file.
    pub derived: Vec<(String, Reference)>,
    pub text: Coverage,
    pub has_unused_tail: bool,
    /// The length of its text in the pool, as it reads back.
    pub text_len: u64,
    /// Why a frame could not be read that says what else the root needs.
    pub damage: Option<String>,
}

/// The key of each file that could not be read, and why.
pub(super) type Unreadable = Vec<(String, String)>;

/// The keys of some roots.
#[derive(Clone, Default)]
pub(super) struct Keys(BTreeSet<String>);

impl Keys {
    pub fn of(keys: impl IntoIterator<Item = String>) -> Self {
        Self(keys.into_iter().collect())
    }

    pub fn extend(&mut self, keys: impl IntoIterator<Item = String>) {
        self.0.extend(keys);
    }

    pub fn contains(&self, key: &str) -> bool {
        self.0.contains(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }

    pub fn in_folder(&self, folder: &str) -> Vec<String> {
        self.0.iter().filter(|key| key.split('/').next() == Some(folder)).cloned().collect()
    }
}

impl Root {
    fn new(kind: RootKind, key: &str, name: String) -> Self {
        let (version, blobs, mentioned, mentioned_by_sha256, derived, text) = Default::default();
        Self {
            kind,
            name,
            key: key.into(),
            is_stray: false,
            version,
            modified: 0,
            blobs,
            mentioned,
            mentioned_by_sha256,
            derived,
            text,
            has_unused_tail: false,
            text_len: 0,
            damage: None,
        }
    }

    pub fn label(&self) -> String {
        self.kind.label(&self.name)
    }
}

impl Store {
    /// Hands every root to `visit`, in the order of their keys.
    pub(super) fn each_root(&self, work: &Work, visit: impl FnMut(Root) -> Result<()>) -> Result<Unreadable> {
        self.each_root_in(&self.root_keys()?, work, visit)
    }

    pub(super) fn root_keys(&self) -> Result<Keys> {
        let keys = ROOT_FOLDERS.into_iter().map(|folder| self.storage.keys_in(folder));
        Ok(Keys::of(keys.collect::<Result<Vec<_>>>()?.concat()))
    }

    /// Like [`Self::each_root`], for some keys.
    pub(super) fn each_root_in(
        &self,
        keys: &Keys,
        work: &Work,
        mut visit: impl FnMut(Root) -> Result<()>,
    ) -> Result<Unreadable> {
        let mut unreadable = Vec::new();
        for folder in ROOT_FOLDERS {
            unreadable.extend(self.each_root_of(folder, &keys.in_folder(folder), work, &mut visit)?);
        }
        Ok(unreadable)
    }

    /// Like [`Self::each_root`], for some keys of one folder.
    pub(super) fn each_root_of(
        &self,
        folder: &str,
        keys: &[String],
        work: &Work,
        mut visit: impl FnMut(Root) -> Result<()>,
    ) -> Result<Unreadable> {
        let (mut unreadable, alone) = (Vec::new(), &work.alone());
        // Without prune's lock, a prune may replace a manifest while its frames are being read.
        let store = self.caching_frames();
        let read_settled = |key: &str| match store.root(key, alone)? {
            Some(root) if root.damage.is_some() => store.root(key, alone),
            root => Ok(root),
        };
        for keys in keys.chunks(READ_AT_ONCE) {
            let listing = self.storage.read_each(folder, keys.into(), work, read_settled)?;
            listing.found.into_iter().try_for_each(&mut visit)?;
            unreadable.extend(listing.unreadable);
        }
        Ok(unreadable)
    }

    pub(super) fn root(&self, key: &str, work: &Work) -> Result<Option<Root>> {
        match key.split('/').next() {
            Some(SNAPSHOTS) => self.snapshot_root(key, work),
            Some(PINS) => self.pin_root(key),
            _ => self.transcript_root(key, work),
        }
    }

    fn digests(&self, key: &str, references: &[String]) -> Result<BTreeSet<Digest>> {
        let digests = references.iter().map(|blob| self.blobs.digest_of(blob)).collect::<Option<_>>();
        digests.ok_or_else(|| damaged(&self.storage.describe(key), "it names no valid blob"))
    }

    fn pin_root(&self, key: &str) -> Result<Option<Root>> {
        let Some(piece) = self.read_piece(key)? else { return Ok(None) };
        Ok(Some(Root {
            blobs: self.digests(key, &piece.blobs)?,
            ..Root::new(RootKind::Pin, key, piece.name)
        }))
    }

    fn transcript_root(&self, key: &str, work: &Work) -> Result<Option<Root>> {
        let Some(transcript) = self.archive.read_key(key)? else { return Ok(None) };
        let usage = self.archive.usage(&transcript.manifest, work)?;
        let (header, mut damage) = (transcript.header, usage.damage);
        let blobs = usage.blobs.into_keys().collect();
        let mentioned = match Reader::new(&self.archive, None, transcript.manifest).mentioned_blobs(work) {
            Err(Error::Damaged(cause)) => {
                damage = Some(cause);
                BTreeSet::new()
            }
            mentioned => &mentioned? - &blobs,
        };
        Ok(Some(Root {
            is_stray: !is_key(key),
            version: header.version_of_text(),
            modified: header.modified,
            blobs,
            mentioned,
            text: usage.text,
            has_unused_tail: usage.has_unused_tail,
            text_len: header.size,
            damage,
            ..Root::new(RootKind::Transcript, key, header.name)
        }))
    }

    /// Reads a snapshot as a root.
    /// Its list of blobs is not enough: earlier versions left out references in unfamiliar surroundings.
    fn snapshot_root(&self, key: &str, work: &Work) -> Result<Option<Root>> {
        let Some(outline) = self.outline::<MediaList>(key, work)? else { return Ok(None) };
        let mut root = Root::new(RootKind::Snapshot, key, outline.id);
        (root.is_stray, root.version) = (key_of(&root.name) != key, format!("{key} {}", outline.revision));
        (root.blobs, root.damage) = (self.digests(key, &outline.blobs)?, outline.damage);
        let entries = || outline.records.iter().flat_map(|record| &record.media);
        let mut references = outline.references;
        if let Some(manifest) = &outline.manifest {
            let usage = self.archive.usage(manifest, work)?;
            (root.text, root.has_unused_tail, root.text_len) =
                (usage.text, usage.has_unused_tail, manifest.totals().size);
            // Its list would have to be written again with every turn, so it has none.
            root.blobs.append(&mut references.pointed_at);
            root.blobs.extend(entries().filter_map(|entry| entry.digest(self.blobs.algorithm())));
        }
        let algorithm = self.blobs.algorithm();
        for (entry, digest) in entries().filter_map(|entry| Some((entry, entry.digest(algorithm)?))) {
            let copy = Reference { algorithm, digest };
            root.derived
                .extend(entry.derived_from.iter().map(|original| (format!("sha256:{original}"), copy)));
        }
        root.mentioned = &references.own - &root.blobs;
        let blake3: HashMap<_, _> = entries()
            .filter_map(|entry| Some((entry.digest(Algorithm::Sha256)?, entry.digest(Algorithm::Blake3)?)))
            .collect();
        references
            .sha256
            .retain(|sha256| blake3.get(sha256).is_none_or(|digest| !root.blobs.contains(digest)));
        root.mentioned_by_sha256 = references.sha256;
        Ok(Some(root))
    }
}
