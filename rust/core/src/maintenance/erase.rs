//! Removes one file, or some secrets, from everything in the store.
//!
//! Its tombstone is written first, so that no writer brings it back. Then the roots are rewritten, then the frames
//! that hold unused text, and the blobs go last. So a run that is interrupted leaves a valid store, and the next
//! one still finds all that is left. It ends only once a search under prune's lock has found nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::erasure_targets::Unwanted;
use super::roots::{Root, RootKind};
use crate::archive::{Effort, Manifest, Reader, Rewriter, Splicer, without};
use crate::backend::{Guard, Lock};
use crate::blobs::{FileType, Stem};
use crate::erasure::{Finder, Needles, Occurrences, Tombstone, Tombstones};
use crate::hash::Digest;
use crate::scan::pointed_at;
use crate::snapshots::{Replacement, Replaces, occurrences_in, without_erased};
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

/// How often it starts again because a log was rotated or copied meanwhile.
const MAX_ROUNDS: usize = 3;
/// This many spliced transcripts are published together.
const MAX_SPLICED: usize = 200;
/// This folder has a marker for each tombstone of secrets whose erasure has run to its end.
const FINISHED: &str = "cleared";

#[derive(Default, Serialize)]
pub struct EraseReport {
    snapshots: BTreeSet<String>,
    transcripts: BTreeSet<String>,
    pins: BTreeSet<String>,
    /// Whether it had a blob of its own.
    had_file: bool,
    /// How many files that were derived from it go with it.
    derived: usize,
    /// The labels of the roots that hold another file which begins like it.
    partial: BTreeSet<String>,
    /// The files that transcripts were added from, and that still hold a secret.
    originals: BTreeSet<String>,
}

/// A snapshot or a transcript that holds the file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    kind: RootKind,
    name: String,
    key: String,
}

struct Eraser<'a> {
    store: &'a Store,
    needles: &'a Needles,
    finder: Finder<'a>,
    /// One reader serves all texts, since they share frames.
    reader: Reader,
    /// The reference of the file that was asked for.
    origin: Option<String>,
    /// The kind and the version of each text that does not hold it.
    cleared: HashSet<(RootKind, String)>,
    /// The blobs that hold parts of it, and those that texts had at the last search.
    parts: BTreeSet<Digest>,
    used: HashSet<Stem>,
    /// The key of each piece of a pin, with the pin's name and blobs.
    pieces: BTreeMap<String, (String, BTreeSet<Digest>)>,
    /// The tombstones that have yet to be written.
    unwritten: Vec<Tombstone>,
    /// Why some texts could not be searched.
    damage: BTreeSet<String>,
    report: EraseReport,
    work: &'a Work,
}

impl Store {
    /// Removes a file or some secrets from every root, blob and frame.
    ///
    /// `on_total` gets the number that the progress counts up to, once for each stage.
    pub fn erase(
        &self,
        unwanted: Unwanted,
        dry_run: bool,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<EraseReport> {
        self.storage.confirm_identity()?;
        let store = &self.caching_frames();
        store.erase_all(store.tombstones_for(unwanted, work)?, dry_run, on_total, work)
    }

    /// Erases the secrets that another store has erased, unless that is known to be done. Returns whether it ran.
    pub(super) fn erase_secrets_of(
        &self,
        source: &Self,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<bool> {
        let mut tombstones = Tombstones::read(&source.blobs, work)?.all;
        let parts = tombstones.iter().filter(|each| each.origin.is_none() && each.blobs.is_empty());
        let parts = parts.flat_map(|each| each.parts.clone()).collect();
        tombstones.retain(|each| !each.texts.is_empty());
        if tombstones.is_empty() {
            return Ok(false);
        }
        let done = self.storage.markers(FINISHED)?;
        tombstones.retain(|each| !done.contains_key(&self.finished_marker(each)));
        if tombstones.is_empty() {
            return Ok(false);
        }
        tombstones.extend(
            Some(Tombstone { parts, ..Tombstone::new(None, BTreeSet::new()) })
                .filter(|each| !each.parts.is_empty()),
        );
        let store = self.caching_frames();
        store.erase_all(tombstones, false, on_total, work).map(|_| true)
    }

    fn finished_marker(&self, tombstone: &Tombstone) -> String {
        self.storage.short_name("finished", tombstone.key(&self.blobs).as_bytes())
    }

    /// Erases all that the tombstones name. The first is that of what was asked for.
    fn erase_all(
        &self,
        tombstones: Vec<Tombstone>,
        dry_run: bool,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<EraseReport> {
        let store = self;
        let of_secrets = tombstones.iter().filter(|each| !each.texts.is_empty());
        let markers = of_secrets.map(|each| store.finished_marker(each)).collect();
        let needles = &Tombstones::needles_of(&tombstones, &[&store.blobs]);
        let derived: BTreeSet<_> =
            tombstones[1..].iter().filter_map(|tombstone| tombstone.blobs.last()).collect();
        let blobs =
            store.blobs.existing(needles.blobs.iter().map(|digest| (*digest, FileType::UNKNOWN)), work)?;
        let report =
            EraseReport { had_file: !blobs.is_empty(), derived: derived.len(), ..EraseReport::default() };
        let (cleared, used, pieces, damage) = Default::default();
        let mut eraser = Eraser {
            store,
            needles,
            finder: Finder::new(needles, &store.blobs),
            reader: Reader::new(&store.archive, None, Manifest::default()),
            origin: tombstones[0].blobs.last().cloned(),
            parts: needles.parts.iter().copied().collect(),
            unwritten: tombstones,
            cleared,
            used,
            pieces,
            damage,
            report,
            work,
        };
        if dry_run {
            eraser.search(on_total)?;
            eraser.find_loose_parts()?;
            if let Some(cause) = eraser.damage.first() {
                work.notify(&format!("this could not be searched: {cause}"));
            }
        } else {
            store.archive.upgrade(work)?;
            let _lock = store.storage.lock_rewriting(work)?;
            eraser.run(on_total)?;
            let _step = store.storage.lock(Lock::Step, work)?;
            store.storage.write_markers(FINISHED, markers, work)?;
        }
        if !needles.texts.is_empty() {
            eraser.report.originals = store.originals_with(needles, &eraser.report.transcripts, work)?;
        }
        Ok(eraser.report)
    }
}

impl Eraser<'_> {
    fn run(&mut self, on_total: &dyn Fn(u64)) -> Result<()> {
        let (store, work) = (self.store, self.work);
        self.write_tombstones()?;
        // Only a root under its own name can be rewritten.
        store.adopt_strays(work)?;
        let mut busy = BTreeSet::new();
        for round in 1..=MAX_ROUNDS {
            let holders = self.search(if round == 1 { on_total } else { &|_| {} })?;
            self.write_tombstones()?;
            self.rewrite(&holders)?;
            // This clears what has been rewritten, so that little is left to search under the lock.
            self.search(&|_| {})?;
            self.find_loose_parts()?;
            self.write_tombstones()?;
            // Text that was replaced or deleted at any time may hold the file, so all of it goes.
            let earlier = store.archive.frames.list()?.into_iter().map(|file| file.stem).collect();
            let in_use = store.trim(|_| Ok(()), work)?;

            let lock = store.storage.lock(Lock::Prune, work)?;
            busy = self.remove_files(&earlier, &*lock)?;
            if busy.is_empty() {
                break;
            }
            busy.extend(in_use);
        }
        if let Some(cause) = self.damage.first() {
            return Err(Error::Damaged(format!(
                "the erasure is not complete, since this cannot be searched: {cause}; then run erase again"
            )));
        } else if !busy.is_empty() {
            return Err(Error::Conflict(format!(
                "the erasure is not complete, since this was in use: {}; stop what writes it, and run erase again",
                busy.into_iter().take(20).collect::<Vec<_>>().join(", ")
            )));
        }
        Ok(())
    }

    fn write_tombstones(&mut self) -> Result<()> {
        let (store, work) = (self.store, self.work);
        // A search also counts a file's own blob as a part, and the file's tombstone names that already.
        let mut known: BTreeSet<_> = self.needles.blobs.iter().copied().collect();
        known.extend(&Tombstones::read(&store.blobs, work)?.needles.parts);
        let parts = store.references_of(&(&self.parts - &known), work)?;
        if !parts.is_empty() {
            self.unwritten.push(Tombstone {
                parts,
                origin: self.origin.clone(),
                ..Tombstone::new(None, BTreeSet::new())
            });
        }
        for tombstone in self.unwritten.drain(..) {
            let _step = store.storage.lock(Lock::Step, work)?;
            tombstone.write(&store.blobs)?;
        }
        Ok(())
    }

    /// Searches the texts that have not been cleared, and returns those that hold the file.
    fn search(&mut self, on_total: &dyn Fn(u64)) -> Result<BTreeSet<Holder>> {
        let (store, mut texts) = (self.store, Vec::new());
        self.used.clear();
        self.pieces.clear();
        let unreadable = store.each_root(self.work, |root| {
            if root.kind == RootKind::Pin {
                self.pieces.insert(root.key, (root.name, root.blobs));
                return Ok(());
            }
            self.used.extend(root.blobs.iter().map(|digest| store.blobs.stem(digest)));
            if !self.cleared.contains(&(root.kind, root.version.clone())) {
                let Root { kind, name, key, version, text_len, .. } = root;
                texts.push((Holder { kind, name, key }, version, text_len));
            }
            Ok(())
        })?;
        self.damage = unreadable.into_iter().map(|(_, cause)| cause).collect();
        // Neighbours are the likeliest to share frames.
        texts.sort();
        on_total(texts.iter().map(|(.., len)| *len).fold(0, u64::saturating_add));
        let (mut holders, mut done) = (BTreeSet::new(), 0);
        for (text, version, len) in texts {
            match self.holds(&text, &version, done) {
                Ok(Some(true)) => {
                    let names = match text.kind {
                        RootKind::Snapshot => &mut self.report.snapshots,
                        _ => &mut self.report.transcripts,
                    };
                    names.insert(text.name.clone());
                    holders.insert(text);
                }
                Ok(Some(false)) => drop(self.cleared.insert((text.kind, version))),
                Ok(None) => {}
                Err(error) if error.is_damage() => drop(self.damage.insert(error.to_string())),
                Err(error) => return Err(error),
            }
            done += len;
        }
        Ok(holders)
    }

    /// Searches one text, and returns whether it holds the file. `None` means that it does not, but that it is no
    /// longer at `version`. `done` is the progress.
    fn holds(&mut self, text: &Holder, version: &str, done: u64) -> Result<Option<bool>> {
        let (store, work) = (self.store, self.work);
        let (occurrences, is_named, now) = if text.kind == RootKind::Snapshot {
            let Some(records) = store.all_records(&text.key, work)? else { return Ok(None) };
            let occurrences = occurrences_in(&records, &mut self.finder, work)?;
            let (is_named, now) = store.names_erased(&text.key, &records, self.needles, work)?;
            (occurrences, is_named, now)
        } else {
            let Some(transcript) = store.archive.read_key(&text.key)? else { return Ok(None) };
            let now = transcript.header.version_of_text();
            self.reader.switch_to(Some(transcript.header), transcript.manifest);
            match self.reader.occurrences(&mut self.finder, &|searched| work.set_done(done + searched), work)
            {
                Err(Error::Store(_))
                    if store
                        .archive
                        .read_header(&text.key)?
                        .is_none_or(|header| header.version_of_text() != now) =>
                {
                    return Ok(None);
                }
                occurrences => (occurrences?, false, now),
            }
        };
        let Occurrences { found, mut fragments, cut_off, has_partial } = occurrences;
        self.parts.append(&mut fragments);
        let origin = &self.origin;
        let tombstone =
            |needle| Tombstone { origin: origin.clone(), ..Tombstone::new(Some(needle), BTreeSet::new()) };
        self.unwritten.extend(cut_off.into_iter().map(tombstone));
        self.report.partial.extend(has_partial.then(|| text.kind.label(&text.name)));
        let holds = is_named || !found.is_empty();
        Ok((holds || now == version).then_some(holds))
    }

    /// Finds the parts that only pins have, or nothing, and names the pins.
    fn find_loose_parts(&mut self) -> Result<()> {
        self.parts.extend(self.store.loose_parts(self.needles, &self.used, self.work)?);
        for (name, blobs) in self.pieces.values() {
            if self.needles.blobs.iter().chain(&self.parts).any(|digest| blobs.contains(digest)) {
                self.report.pins.insert(name.clone());
            }
        }
        Ok(())
    }

    /// Writes the holders again without the file.
    /// One that has changed meanwhile is left as it is, and the next search finds it again.
    fn rewrite(&mut self, holders: &BTreeSet<Holder>) -> Result<()> {
        let (archive, work) = (&self.store.archive, self.work);
        for holder in holders.iter().filter(|holder| holder.kind == RootKind::Snapshot) {
            match self.rewrite_snapshot(&holder.key) {
                Err(Error::Conflict(_)) => {}
                other => other?,
            }
        }
        let mut transcripts = holders.iter().filter(|holder| holder.kind == RootKind::Transcript).peekable();
        while transcripts.peek().is_some() {
            let (mut rewriter, mut headers) = (Rewriter::new(archive, Effort::Fast), Vec::new());
            let (mut splicer, mut spliced) = (Splicer::new(archive), Vec::new());
            while !rewriter.is_full()
                && spliced.len() < MAX_SPLICED
                && let Some(holder) = transcripts.next()
            {
                let Some(transcript) = archive.read_key(&holder.key)? else { continue };
                self.reader.switch_to(None, transcript.manifest.clone());
                let occurrences = self.reader.occurrences(&mut self.finder, &|_| {}, work)?;
                if occurrences.found.is_empty() {
                    continue;
                }
                let header = transcript.header.after_erasing(occurrences.found.len() as u64)?;
                if let Some(manifest) = splicer.splice(&transcript.manifest, &occurrences.found, work)? {
                    spliced.push((header, manifest));
                } else {
                    rewriter.add(
                        None,
                        &mut self.reader,
                        without(&occurrences, header.size),
                        &|_| {},
                        work,
                    )?;
                    headers.push(header);
                }
            }
            archive.swap_manifests(spliced, &mut splicer.commit, work)?;
            let (manifests, mut commit) = rewriter.finish(work)?;
            archive.swap_manifests(headers.into_iter().zip(manifests).collect(), &mut commit, work)?;
        }
        Ok(())
    }

    fn rewrite_snapshot(&mut self, key: &str) -> Result<()> {
        let (store, work) = (self.store, self.work);
        let (Some((header, body)), Some(root)) = (store.read_snapshot(key, work)?, store.root(key, work)?)
        else {
            return Ok(());
        };
        let replaces = Replaces::Revision(header.revision.clone());
        let mut header = header.after_erasing(&body, &self.needles.sha256)?;
        let (body, dropped) = without_erased(&body, self.needles, &store.blobs, work)?;
        if !self.needles.texts.is_empty() {
            header = header.with_title_from(&body);
        }
        // Parts that only replaced messages had are in no body.
        let dropped: BTreeSet<_> = dropped
            .union(&(&self.parts - &pointed_at(&body, store.blobs.algorithm()).collect()))
            .copied()
            .collect();
        let replacement = Replacement::new(header, body, &root.blobs - &dropped, replaces);
        store.replace_snapshot(Replacement { without: dropped, ..replacement }, work)
    }

    /// Removes the unneeded frames and the blobs. Returns what is in use instead, if anything still holds the file.
    /// `earlier` are the frames that may hold it.
    fn remove_files(&mut self, earlier: &HashSet<Stem>, lock: &dyn Guard) -> Result<BTreeSet<String>> {
        let (store, work) = (self.store, self.work);
        let mut busy: BTreeSet<_> =
            self.search(&|_| {})?.iter().map(|text| text.kind.label(&text.name)).collect();
        let (needed, (claimed, leftovers)) = (store.needed(work)?, store.blobs.claims()?);
        let unused = needed.text.with_unused_bytes().map(|(frame, _)| store.blobs.stem(&frame.digest()));
        let mut unused = unused.chain(claimed.difference(&needed.stems).copied());
        if self.damage.is_empty() && unused.any(|stem| earlier.contains(&stem)) {
            busy.insert("text that a running writer holds".into());
        }
        if needed.doubts.is_empty() {
            let mut frames = store.archive.frames.list()?;
            frames.retain(|file| !needed.stems.contains(&file.stem) && !claimed.contains(&file.stem));
            store.remove_now(frames, lock, work)?;
        }
        self.damage.extend(needed.doubts);
        for leftover in leftovers {
            store
                .storage
                .backend
                .remove_leftover(&leftover.key)
                .map_err(store.storage.failed("remove", &leftover.key))?;
        }
        let parts = self.parts.iter().filter(|digest| !self.used.contains(&store.blobs.stem(digest)));
        let blobs: BTreeSet<Digest> = self.needles.blobs.iter().chain(parts).copied().collect();
        let stems: HashSet<Stem> = blobs.iter().map(|digest| store.blobs.stem(digest)).collect();
        if !stems.is_disjoint(&claimed) {
            busy.insert("media that a running writer holds".into());
        }
        if !busy.is_empty() {
            return Ok(busy);
        }
        for (key, _) in self.pieces.iter().filter(|(_, (_, pinned))| !pinned.is_disjoint(&blobs)) {
            lock.confirm().map_err(store.storage.failed("write", key))?;
            store.remove_from_piece(key, &blobs, work)?;
        }
        let mut conversions = store.conversions()?;
        conversions
            .retain(|file| stems.contains(&file.stem) || store.conversion_has(file, &self.needles.texts));
        store.remove_conversions(conversions, lock, work)?;
        let mut files = store.blobs.list()?;
        files.retain(|file| stems.contains(&file.stem));
        store.remove_now(files, lock, work)?;
        // A power cut must not bring any of it back.
        store.blobs.sync_folder()?;
        store.archive.frames.sync_folder().map(|()| busy)
    }
}
