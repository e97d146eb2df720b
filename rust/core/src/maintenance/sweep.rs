//! Retires the files that nothing needs, and removes those that have been retired for long enough.
//!
//! A file's own time does not say how long it has been unneeded. Its root may have been replaced a moment ago,
//! while a backup was half done, or may not have been synced or restored yet. So the first sweep that finds it
//! unneeded only leaves a marker, and the grace period counts from that.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;

use super::roots::{ROOT_FOLDERS, RootKind};
use crate::archive::{Coverage, Inventory};
use crate::backend::{Guard, Lock, age};
use crate::blobs::{BlobFile, BlobKind, Stem, Verifier};
use crate::hash::{Algorithm, Digest};
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

const RETIRED: &str = "retired";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Frames,
    All,
}

/// The files that wait for the end of their grace period.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Retired {
    pub retired_bytes: u64,
    /// When the last of them can be removed, in seconds since 1970.
    retired_until: Option<u64>,
}

/// What a sweep did. The counts are those of blobs.
#[derive(Default, Serialize)]
pub struct Swept {
    removed: usize,
    leftovers: usize,
    pub(super) bytes_freed: u64,
    kept: usize,
    too_young: usize,
    #[serde(flatten)]
    pub(super) retired: Retired,
    #[serde(skip)]
    pub(super) has_unused_text: bool,
}

/// What all the roots need.
pub(super) struct Needed {
    pub stems: HashSet<Stem>,
    /// The SHA-256 references, in a store that has another hash.
    by_sha256: HashSet<Digest>,
    pub text: Coverage,
    has_unused_tail: bool,
    transcripts: BTreeSet<String>,
    inventory: Inventory,
    /// Why that may not be all.
    pub doubts: Vec<String>,
}

fn marker_of(key: &str) -> String {
    key.replace('/', "-")
}

/// Work that only tidies up must not keep a full disk from getting space back.
pub(super) fn unless_full(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Full(_)) => Ok(()),
        other => other,
    }
}

impl Store {
    pub(super) fn needed(&self, work: &Work) -> Result<Needed> {
        let inventory = self.archive.inventory(work)?;
        let doubts = inventory.vanished.iter().map(|name| self.archive.vanished(name)).collect();
        let (stems, by_sha256, text, transcripts) = Default::default();
        let mut needed =
            Needed { stems, by_sha256, text, has_unused_tail: false, transcripts, inventory, doubts };
        let mut digests = HashSet::new();
        let unreadable = self.each_root(work, |root| {
            needed.doubts.extend(root.damage.as_ref().map(|cause| format!("{}: {cause}", root.label())));
            digests.extend(root.blobs.iter().chain(&root.mentioned).copied().chain(root.text.frames()));
            needed.by_sha256.extend(root.mentioned_by_sha256);
            needed.has_unused_tail |= root.has_unused_tail;
            needed
                .transcripts
                .extend((root.kind == RootKind::Transcript && !root.is_stray).then_some(root.name));
            needed.text.merge(root.text);
            Ok(())
        })?;
        needed.doubts.extend(unreadable.into_iter().map(|(_, cause)| cause));
        needed.stems = digests.iter().map(|digest| self.blobs.stem(digest)).collect();
        Ok(needed)
    }

    /// Retires the unneeded files, and removes those whose grace period has ended.
    ///
    /// A dry run takes no lock, so that it writes nothing. If it is not known what some root needs, nothing is
    /// done, and the error is [`Error::Damaged`].
    pub(super) fn sweep(&self, grace: Duration, scope: Scope, dry_run: bool, work: &Work) -> Result<Swept> {
        let storage = &self.storage;
        let lock = if dry_run { None } else { Some(storage.lock(Lock::Prune, work)?) };
        let mut needed = self.needed(work)?;
        if let Some(cause) = needed.doubts.first() {
            return Err(Error::Damaged(format!(
                "nothing was pruned, since it is not known what this needs: {cause}"
            )));
        }
        let (claimed, leftovers) = self.blobs.claims()?;
        needed.stems.extend(claimed);

        let mut blobs = if scope == Scope::All { self.blobs.list()? } else { Vec::new() };
        let stored: HashSet<Stem> = blobs.iter().map(|file| file.stem).collect();
        let blob_count = blobs.len();
        blobs.retain(|file| !needed.stems.contains(&file.stem));
        let blobs = self.not_mentioned_by_sha256(blobs, &needed.by_sha256, work)?;
        let mut frames = self.archive.frames.list()?;
        frames.retain(|file| !needed.stems.contains(&file.stem));

        let mut markers = storage.markers(RETIRED)?;
        markers.retain(|name, _| scope == Scope::All || name.starts_with("text-"));
        let mut swept = Swept {
            kept: blob_count - blobs.len(),
            leftovers: leftovers.len(),
            bytes_freed: leftovers.iter().map(|entry| entry.size).sum(),
            has_unused_text: needed.has_unused_tail || needed.text.with_unused_bytes().next().is_some(),
            ..Swept::default()
        };
        let (mut expired, mut unmarked) = (Vec::new(), Vec::new());
        for file in blobs.into_iter().chain(frames) {
            let is_blob = file.kind == BlobKind::Media;
            let marker = marker_of(&file.key);
            let since =
                markers.get(&marker).map_or_else(SystemTime::now, |marked| file.modified.max(*marked));
            if grace.is_zero() || (markers.contains_key(&marker) && age(since) >= grace) {
                swept.removed += usize::from(is_blob);
                swept.bytes_freed += file.stored_size;
                expired.push(file);
            } else {
                swept.too_young += usize::from(is_blob);
                swept.retired.add(file.stored_size, since, grace);
                unmarked.extend(markers.remove(&marker).is_none().then_some(marker));
            }
        }
        let mut conversions = if scope == Scope::All { self.conversions()? } else { Vec::new() };
        let going: HashSet<Stem> = expired.iter().map(|file| file.stem).collect();
        conversions.retain(|file| {
            // A blob that is missing but needed may yet be restored.
            let is_orphan = !stored.contains(&file.stem) && !needed.stems.contains(&file.stem);
            going.contains(&file.stem) || is_orphan && age(file.modified) >= grace
        });
        swept.bytes_freed += conversions.iter().map(|file| file.stored_size).sum::<u64>();
        let Some(lock) = lock else { return Ok(swept) };

        // The markers that are left are those of files that are needed again, or that go now.
        storage.remove_markers(RETIRED, markers.into_keys(), work)?;
        self.remove_conversions(conversions, &*lock, work)?;
        self.remove_now(expired, &*lock, work)?;
        storage.backend.remove_dead_holds(work).map_err(storage.failed("remove", "a lock"))?;
        for leftover in leftovers {
            storage
                .backend
                .remove_leftover(&leftover.key)
                .map_err(storage.failed("remove", &leftover.key))?;
        }
        // These come last, since they need space on the disk.
        unless_full(storage.write_markers(RETIRED, unmarked, work))?;
        lock.confirm().map_err(storage.failed("write", "the inventory"))?;
        unless_full(self.archive.merge_inventory(&needed.inventory, needed.transcripts, grace, work))?;
        if scope == Scope::All {
            unless_full(self.merge_pins(&*lock, work))?;
        }
        Ok(swept)
    }

    /// Removes those of these blobs and frames that are still damaged, and that no root needs. Returns how many.
    pub(super) fn discard_damaged(&self, stems: &HashSet<Stem>, work: &Work) -> Result<usize> {
        // A claim does not count, since a writer that needs such a file writes it again.
        let is_damaged = |file: &BlobFile, _: &_| {
            Ok(Verifier::default().damage(&self.blobs, file, &mut Vec::new(), work)?.is_some())
        };
        self.discard(stems, is_damaged, work)
    }

    /// Removes those of these frames that no root needs, and no writer has claimed.
    pub(super) fn discard_frames(&self, frames: &[Digest], work: &Work) -> Result<()> {
        let stems = frames.iter().map(|digest| self.blobs.stem(digest)).collect();
        self.discard(&stems, |file, claimed| Ok(!claimed.contains(&file.stem)), work).map(drop)
    }

    /// Removes those of these files that no root needs and `may_go` allows, and returns how many they are.
    /// `may_go` is asked under prune's lock, and also gets the claims.
    fn discard(
        &self,
        stems: &HashSet<Stem>,
        may_go: impl Fn(&BlobFile, &HashSet<Stem>) -> Result<bool>,
        work: &Work,
    ) -> Result<usize> {
        if stems.is_empty() {
            return Ok(0);
        }
        let lock = self.storage.lock(Lock::Prune, work)?;
        let (needed, (claimed, _), mut files) = (self.needed(work)?, self.blobs.claims()?, Vec::new());
        for file in self.blobs_and_frames()? {
            let is_unneeded = needed.doubts.is_empty() && !needed.stems.contains(&file.stem);
            if is_unneeded && stems.contains(&file.stem) && may_go(&file, &claimed)? {
                files.push(file);
            }
        }
        let count = files.len();
        self.remove_now(files, &*lock, work).map(|()| count)
    }

    pub(super) fn remove_now(&self, files: Vec<BlobFile>, prune_lock: &dyn Guard, work: &Work) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        // A root that was removed or replaced must not come back after a power cut, without its blobs.
        ROOT_FOLDERS.into_iter().try_for_each(|folder| self.storage.sync_folder(folder))?;
        let markers = self.storage.markers(RETIRED)?;
        let marked = files.iter().map(|file| marker_of(&file.key)).filter(|name| markers.contains_key(name));
        self.storage.remove_markers(RETIRED, marked, work)?;
        self.blobs.remove(files, prune_lock, work)
    }

    /// Returns a test for whether the file of a key is retired.
    pub(super) fn retired(&self) -> Result<impl Fn(&str) -> bool> {
        let markers = self.storage.markers(RETIRED)?;
        Ok(move |key: &str| markers.contains_key(&marker_of(key)))
    }

    /// Only a blob's content tells whether a reference with another hash than the store's means it.
    fn not_mentioned_by_sha256(
        &self,
        files: Vec<BlobFile>,
        mentioned: &HashSet<Digest>,
        work: &Work,
    ) -> Result<Vec<BlobFile>> {
        if mentioned.is_empty() {
            return Ok(files);
        }
        let unneeded = work.map(files, usize::MAX, |buffer: &mut Vec<u8>, file| {
            let hashed = self.blobs.hash_file(&file.key, [Algorithm::Sha256], buffer, work);
            let hashed = self.storage.unless_damaged(&file.key, hashed)?;
            let is_mentioned = hashed.is_some_and(|[sha256]| mentioned.contains(&sha256));
            Ok((!is_mentioned).then_some(file))
        })?;
        Ok(unneeded.into_iter().flatten().collect())
    }
}

impl Retired {
    fn add(&mut self, size: u64, since: SystemTime, grace: Duration) {
        let until = since.duration_since(UNIX_EPOCH).unwrap_or_default().saturating_add(grace);
        self.retired_bytes += size;
        self.retired_until = self.retired_until.max(Some(until.as_secs().saturating_add(1)));
    }
}

impl Swept {
    /// Takes in a later sweep of the same scope, and the size of the files that were written between the two.
    pub(super) fn followed_by(&mut self, later: &Self, bytes_stored: u64) {
        self.bytes_freed =
            (self.bytes_freed + later.bytes_freed).saturating_sub(bytes_stored.min(later.bytes_freed));
        self.removed += later.removed;
        self.leftovers += later.leftovers;
        (self.kept, self.too_young, self.retired) = (later.kept, later.too_young, later.retired);
    }
}
