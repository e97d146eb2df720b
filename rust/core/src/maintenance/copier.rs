//! Sends roots to another store: their blobs first, and then the roots that name them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;

use super::copy_snapshot::{Change, change, may_be_later};
use super::damage::Damage;
use super::roots::{Keys, RootKind};
use super::survey::Summary;
use crate::archive::{Erased, Importer, Prefetcher, Relation, TRANSCRIPTS, Transcript};
use crate::blobs::{BlobFile, Stem, Transfer, Verifier};
use crate::erasure::Tombstones;
use crate::error::REPAIR;
use crate::hash::{Algorithm, Digest};
use crate::pins::Pin;
use crate::scan::pointed_at;
use crate::snapshots::{Replacement, Replaces, translated, without_erased};
use crate::store::{PINS, SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

/// A root that gains media while it is being copied is tried this often.
const MAX_ROUNDS: usize = 4;

#[derive(Default, Serialize)]
pub struct CopyReport {
    copied: usize,
    unchanged: usize,
    pub(super) blobs_sent: usize,
    pub(super) bytes_sent: u64,
    /// The roots that were damaged in the target, and are whole again.
    pub(super) healed: usize,
    /// The labels that earlier states have got in the target.
    kept: BTreeSet<String>,
    /// The roots whose names hold something else in the target.
    conflicts: BTreeSet<String>,
    pub(super) failures: BTreeSet<String>,
    /// The pins whose packed files name their blobs by a hash that the target does not have.
    stranded_pins: BTreeSet<String>,
    /// How many blobs were not sent, since the target has erased them.
    erased_blobs: usize,
    /// Whether secrets that the source has erased were erased in the target.
    pub(super) has_erased: bool,
    /// How many of the source's files its parity has corrected.
    pub(super) corrected_in_source: usize,
}

pub(super) struct Copier<'a> {
    source: &'a Store,
    target: &'a Store,
    /// What is still damaged in the target.
    damage: &'a Damage,
    erased: &'a Erased,
    transfer: Transfer<'a>,
    /// The blobs that a root needs, and that the source lacked.
    missing: BTreeSet<Digest>,
    /// The hashes of blobs that only current roots may need.
    known: HashMap<Stem, Digest>,
    work: &'a Work,
}

/// `None` means that the root has gained media, and must wait for another round.
type RootResult = Result<Option<Relation>>;

impl Store {
    pub(super) fn erased_with(&self, target: &Self, work: &Work) -> Result<Erased> {
        let tombstones = Tombstones::read(&target.blobs, work)?;
        let all = [Tombstones::read(&self.blobs, work)?.all, tombstones.all.clone()].concat();
        Ok(Erased {
            in_target: Tombstones::needles_of(&tombstones.all, &[&self.blobs]),
            in_either: Tombstones::needles_of(&all, &[&self.blobs, &target.blobs]).into(),
            tombstones,
        })
    }

    /// Sends roots that `target` has lost.
    pub(super) fn restore_roots(
        &self,
        target: &Self,
        keys: Keys,
        damage: &Damage,
        work: &Work,
    ) -> Result<()> {
        let (erased, verifier, work) =
            (self.erased_with(target, work)?, Verifier::default(), work.without_progress());
        Copier::new(self, target, damage, &erased, &verifier, &work).run(keys, &[], false, &|_| {}).map(drop)
    }

    /// The keys of a pin's pieces that cannot be read.
    pub(super) fn damaged_pieces(&self, name: &str, damage: &Damage) -> Vec<String> {
        let prefix = self.pin_prefix(name);
        damage.unreadable.iter().map(|(key, _)| key.clone()).filter(|key| key.starts_with(&prefix)).collect()
    }
}

impl CopyReport {
    pub(super) fn has_written(&self) -> bool {
        self.copied + self.blobs_sent + self.healed > 0 || self.has_erased
    }

    /// Counts a root, and returns false if it needs another round. An error or a conflict does not stop the others.
    fn record(&mut self, label: String, outcome: RootResult) -> Result<bool> {
        match outcome {
            Ok(None) => return Ok(false),
            Ok(Some(Relation::Added)) => self.copied += 1,
            Ok(Some(Relation::Unchanged)) => self.unchanged += 1,
            Ok(Some(Relation::Different)) | Err(Error::Conflict(_)) => drop(self.conflicts.insert(label)),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => drop(self.failures.insert(format!("{label} was not copied: {error}"))),
        }
        Ok(true)
    }
}

impl<'a> Copier<'a> {
    pub fn new(
        source: &'a Store,
        target: &'a Store,
        damage: &'a Damage,
        erased: &'a Erased,
        verifier: &'a Verifier,
        work: &'a Work,
    ) -> Self {
        let is_erased = |digest: &Digest| erased.tombstones.needles.has_blob(digest);
        let transfer = Transfer::new(&source.blobs, &target.blobs, verifier, is_erased);
        Self {
            source,
            target,
            damage,
            erased,
            transfer,
            missing: BTreeSet::new(),
            known: HashMap::new(),
            work,
        }
    }

    /// Copies the roots of `keys`, and their blobs.
    ///
    /// The target has the `current` roots already. `on_total` gets the number that the progress counts up to, once for
    /// each stage.
    pub fn run(
        mut self,
        mut keys: Keys,
        current: &[&Summary],
        with_unneeded: bool,
        on_total: &dyn Fn(u64),
    ) -> Result<CopyReport> {
        let mut report = CopyReport { unchanged: current.len(), ..CopyReport::default() };
        // The name of an encrypted file does not tell its hash, and these need not be read to find that.
        let named = current.iter().flat_map(|root| root.blobs.iter().chain(&root.mentioned));
        self.known = named.map(|digest| (self.source.blobs.stem(digest), *digest)).collect();
        for round in 0..MAX_ROUNDS {
            let (pins, text_len) =
                self.send_blobs(&keys, round == 0 && with_unneeded, on_total, &mut report)?;
            on_total(text_len);
            let snapshots = self.snapshots(keys.in_folder(SNAPSHOTS), &mut report)?;
            keys =
                Keys::of([snapshots, self.transcripts(&keys.in_folder(TRANSCRIPTS), &mut report)?].concat());
            self.pins(pins, &mut report)?;
            if keys.iter().next().is_none() {
                break;
            }
        }
        for key in keys.iter() {
            report
                .failures
                .insert(format!("{} kept changing; copy it again", self.source.storage.describe(key)));
        }
        self.transfer.confirm()?;
        report.failures.extend(self.transfer.failures.into_values());
        (report.blobs_sent, report.bytes_sent) = (self.transfer.sent, self.transfer.bytes_sent);
        report.erased_blobs = self.transfer.erased.len();
        Ok(report)
    }

    /// Sends the blobs that the roots need. Returns the blobs of each pin, and the length of the transcripts.
    fn send_blobs(
        &mut self,
        keys: &Keys,
        with_unneeded: bool,
        on_total: &dyn Fn(u64),
        report: &mut CopyReport,
    ) -> Result<(BTreeMap<String, BTreeSet<Digest>>, u64)> {
        let (source, work) = (self.source, self.work);
        let (mut wanted, mut by_sha256) = (HashMap::<Stem, Digest>::new(), BTreeSet::new());
        let (mut pins, mut text_len) = (BTreeMap::<_, BTreeSet<_>>::new(), 0u64);
        let unreadable = source.each_root_in(keys, work, |mut root| {
            wanted.extend(
                root.blobs.iter().chain(&root.mentioned).map(|each| (source.blobs.stem(each), *each)),
            );
            by_sha256.append(&mut root.mentioned_by_sha256);
            match root.kind {
                RootKind::Pin => pins.entry(root.name).or_default().append(&mut root.blobs),
                RootKind::Transcript => text_len = text_len.saturating_add(root.text_len),
                RootKind::Snapshot => {}
            }
            Ok(())
        })?;
        // The other roots are read again, and report their own failures.
        report
            .failures
            .extend(unreadable.into_iter().filter(|(key, _)| key.starts_with(PINS)).map(|(_, cause)| cause));
        if !with_unneeded && !by_sha256.is_empty() {
            let digests = source.by_hash(Algorithm::Sha256, |_| true, work)?;
            let named = by_sha256.iter().filter_map(|sha256| digests.get(sha256));
            wanted.extend(named.map(|digest| (source.blobs.stem(digest), *digest)));
        }
        wanted.retain(|_, digest| !self.transfer.digests.contains_key(digest));
        let mut files = source.blobs.list()?;
        files.retain(|file| with_unneeded || wanted.contains_key(&file.stem));
        on_total(files.iter().map(|file| file.stored_size).sum());
        let with_digest = |file: BlobFile| {
            let digest = wanted.get(&file.stem).or(self.known.get(&file.stem)).copied();
            (file, digest)
        };
        self.transfer.send(files.into_iter().map(with_digest).collect(), work)?;
        let is_sent = |digest: &Digest| self.transfer.digests.contains_key(digest) || self.is_erased(digest);
        let missing: Vec<_> = wanted.into_values().filter(|digest| !is_sent(digest)).collect();
        self.missing.extend(missing);
        Ok((pins, text_len))
    }

    fn is_erased(&self, digest: &Digest) -> bool {
        self.transfer.erased.contains(digest) || self.erased.in_target.has_blob(digest)
    }

    /// The hashes that a root's blobs have in the target, or `None` if one of them has not been tried yet.
    fn copies_of<'d>(
        &self,
        digests: impl IntoIterator<Item = &'d Digest>,
    ) -> Result<Option<BTreeSet<Digest>>> {
        let mut copies = BTreeSet::new();
        for digest in digests.into_iter().filter(|digest| !self.is_erased(digest)) {
            if self.missing.contains(digest) {
                let blob = self.source.blobs.reference(digest);
                return Err(Error::Store(format!("it needs {blob}, which is missing or damaged; {REPAIR}")));
            }
            let Some(copy) = self.transfer.digests.get(digest) else { return Ok(None) };
            copies.insert(*copy);
        }
        self.transfer.confirm()?;
        Ok(Some(copies))
    }

    /// Copies snapshots, and returns the keys of those that must wait for another round.
    fn snapshots(&self, keys: Vec<String>, report: &mut CopyReport) -> Result<Vec<String>> {
        let alone = &self.work.alone().without_progress();
        let outcomes = self.work.map(keys, usize::MAX, |(): &mut (), key| {
            let mut kept = None;
            Ok((self.snapshot(&key, &mut kept, alone), kept, key))
        })?;
        let mut waiting = Vec::new();
        for (outcome, kept, key) in outcomes {
            report.kept.extend(kept.map(|id| RootKind::Snapshot.label(&id)));
            let id = key[SNAPSHOTS.len() + 1..].trim_end_matches(".json");
            if !report.record(RootKind::Snapshot.label(id), outcome)? {
                waiting.push(key);
            }
        }
        Ok(waiting)
    }

    fn is_damaged_there(&self, key: &str) -> bool {
        self.damage.roots.contains_key(key) || self.damage.unreadable.iter().any(|(other, _)| other == key)
    }

    /// Copies one snapshot. `kept` gets the id under which the target's earlier state is kept.
    fn snapshot(&self, key: &str, kept: &mut Option<String>, work: &Work) -> RootResult {
        let (source, target, is_damaged) = (self.source, self.target, self.is_damaged_there(key));
        let there = if is_damaged { None } else { target.read_header(key)? };
        let Some(revision) = source.read_header(key)?.map(|header| header.revision) else {
            return Ok(Some(Relation::Unchanged));
        };
        if there.as_ref().is_some_and(|there| there.revision == revision) {
            return Ok(Some(Relation::Unchanged));
        }
        let Some(mut ours) = self.snapshot_for_target(key, &revision, work)? else { return Ok(None) };
        if is_damaged {
            let file = target.storage.unless_damaged(key, target.storage.read_whole(key))?;
            if may_be_later(&file.unwrap_or_default(), &ours.header) {
                return Err(Error::Damaged(format!(
                    "{} is damaged, and holds a later state; remove it there to have it replaced",
                    target.storage.describe(key)
                )));
            }
            ours.replaces = Replaces::Anything;
        } else if let Some((header, body)) =
            there.map(|_| target.read_snapshot(key, work)).transpose()?.flatten()
        {
            let (scrubbed, _) = without_erased(&body, &self.erased.in_either, &target.blobs, work)?;
            ours.replaces = Replaces::Revision(header.revision.clone());
            match change((&ours.header, &ours.body), (&header, &scrubbed), scrubbed != body) {
                Change::None => return Ok(Some(Relation::Unchanged)),
                Change::Conflict => return Ok(Some(Relation::Different)),
                Change::Replace => {}
                Change::KeepAndReplace => {
                    let blobs = target.root(key, work)?.map(|root| root.blobs).unwrap_or_default();
                    *kept = Some(
                        target
                            .keep_numbered(Replacement::new(header, body, blobs, Replaces::Nothing), work)?,
                    );
                }
            }
        }
        self.erased.tombstones.confirm(&target.blobs)?;
        target.replace_snapshot(ours, work)?;
        Ok(Some(Relation::Added))
    }

    /// The source's snapshot with the target's hashes, and without what the target has erased. It is `None` if
    /// the snapshot has changed since it had `revision`.
    fn snapshot_for_target(&self, key: &str, revision: &str, work: &Work) -> Result<Option<Replacement>> {
        let (source, algorithm) = (self.source, self.target.blobs.algorithm());
        let (Some(root), Some((mut header, mut body))) =
            (source.root(key, work)?, source.read_snapshot(key, work)?)
        else {
            return Ok(None);
        };
        // The list of blobs and the body must be those of one revision.
        let Some(blobs) = self.copies_of(&root.blobs)?.filter(|_| header.revision == revision) else {
            return Ok(None);
        };
        let (scrubbed, _) = without_erased(&body, &self.erased.in_target, &source.blobs, work)?;
        if scrubbed != body {
            (header, body) = (header.after_erasing(&body, &self.erased.in_target.sha256)?, scrubbed);
            if !self.erased.in_target.texts.is_empty() {
                header = header.with_title_from(&body);
            }
        }
        self.require_sent(pointed_at(&body, source.blobs.algorithm()))?;
        if source.blobs.algorithm() != algorithm {
            body = translated(&body, algorithm, &self.transfer.digests)?;
        }
        Ok(Some(Replacement::new(header, body, blobs, Replaces::Nothing)))
    }

    /// Fails if a text still needs a part of an erased file, as one that shares the file's beginning may.
    fn require_sent(&self, mut digests: impl Iterator<Item = Digest>) -> Result<()> {
        digests.find(|digest| self.is_erased(digest)).map_or(Ok(()), |digest| {
            Err(Error::Store(format!(
                "it needs {}, which is a part of an erased file",
                self.source.blobs.reference(&digest)
            )))
        })
    }

    /// Copies transcripts, and returns the keys of those that must wait for another round.
    fn transcripts(&self, keys: &[String], report: &mut CopyReport) -> Result<Vec<String>> {
        let (source, work) = (&self.source.archive, self.work);
        let headers = source.headers(keys.into(), work)?;
        report.failures.extend(headers.unreadable.into_iter().map(|(_, cause)| cause));
        // Neighbours are the likeliest to share text.
        let mut names: Vec<String> = headers.found.into_iter().map(|(_, header)| header.name).collect();
        names.sort();
        let mut importer =
            Importer::new(source, &self.target.archive, &self.transfer.digests, self.erased, &names);
        let mut prefetcher = Prefetcher::new(source, names.iter().cloned());
        let (mut waiting, mut done) = (Vec::new(), 0);
        // A name that has been rotated can be replaced only once its numbered copy is there.
        for is_last_pass in [false, true] {
            let mut different = Vec::new();
            for name in names {
                let outcome = match prefetcher.read(source, &name, work) {
                    Ok(Some(transcript)) => {
                        self.transcript(&transcript, is_last_pass, &mut importer, &mut done)
                    }
                    read => read.map(|_| Some(Relation::Unchanged)),
                };
                match outcome {
                    Ok(Some(Relation::Added)) => {}
                    Ok(Some(Relation::Different)) if !is_last_pass => different.push(name),
                    outcome => {
                        if !report.record(RootKind::Transcript.label(&name), outcome)? {
                            waiting.push(source.key_of(&name));
                        }
                    }
                }
                if importer.is_full() {
                    self.commit(&mut importer, report)?;
                }
            }
            self.commit(&mut importer, report)?;
            names = different;
        }
        Ok(waiting)
    }

    fn transcript(
        &self,
        transcript: &Transcript,
        may_keep: bool,
        importer: &mut Importer,
        done: &mut u64,
    ) -> RootResult {
        let (source, work, before) = (&self.source.archive, self.work, *done);
        if self.copies_of(source.usage(&transcript.manifest, work)?.blobs.keys())?.is_none() {
            return Ok(None);
        }
        let key_there = self.target.archive.key_of(&transcript.header.name);
        if self.damage.roots.contains_key(&key_there) {
            return Err(Error::Damaged(format!(
                "it is damaged in {}, where it holds other text; remove it there to have it replaced",
                self.target.storage.location()
            )));
        }
        *done += transcript.header.size;
        let relation = importer.add(transcript, may_keep, &|copied| work.set_done(before + copied), work)?;
        work.set_done(*done);
        Ok(Some(relation))
    }

    fn commit(&self, importer: &mut Importer, report: &mut CopyReport) -> Result<()> {
        self.transfer.confirm()?;
        for (name, result) in importer.commit(self.work)? {
            let kept = result.as_ref().ok().and_then(Option::as_ref);
            report.kept.extend(kept.map(|name| RootKind::Transcript.label(name)));
            report.record(RootKind::Transcript.label(&name), result.map(|_| Some(Relation::Added)))?;
        }
        Ok(())
    }

    /// Copies pins. A pin only says what must stay, so one that the target has too becomes the union of both.
    fn pins(&self, pins: BTreeMap<String, BTreeSet<Digest>>, report: &mut CopyReport) -> Result<()> {
        let (target, work) = (self.target, self.work);
        let mut there = BTreeMap::<String, BTreeSet<Digest>>::new();
        if !pins.is_empty() {
            target.each_root_of(PINS, &target.storage.keys_in(PINS)?, work, |mut piece| {
                if pins.contains_key(&piece.name) {
                    there.entry(piece.name).or_default().append(&mut piece.blobs);
                }
                Ok(())
            })?;
        }
        let alone = &work.alone();
        let outcomes = work.map(pins.into_iter().collect(), usize::MAX, |(): &mut (), (name, blobs)| {
            // What can be copied is pinned, even if the pin is reported for a blob that cannot.
            let copies = blobs.iter().filter_map(|digest| self.transfer.digests.get(digest)).copied();
            let new: BTreeSet<_> =
                copies.filter(|copy| !there.get(&name).is_some_and(|has| has.contains(copy))).collect();
            let damaged = target.damaged_pieces(&name, self.damage);
            let new = if damaged.is_empty() { new } else { &new | &self.unneeded_there(alone)? };
            if !new.is_empty() {
                self.transfer.confirm()?;
                target.commit_pin(Pin::Shared(&name), &new, target.blobs.commit(), alone)?;
            }
            // The pin may have been written in the very same piece.
            let is_damaged = |key: &String| matches!(target.read_piece(key), Err(Error::Damaged(_)));
            target.remove_pieces(&damaged.into_iter().filter(is_damaged).collect::<Vec<_>>(), alone)?;
            let relation = if new.is_empty() { Relation::Unchanged } else { Relation::Added };
            Ok((name, self.copies_of(&blobs).map(|_| Some(relation))))
        })?;
        for (name, outcome) in outcomes {
            report.record(RootKind::Pin.label(&name), outcome)?;
            if self.source.blobs.algorithm() != target.blobs.algorithm() {
                report.stranded_pins.insert(name);
            }
        }
        Ok(())
    }

    /// The target's blobs that no readable root needs. A damaged piece may have named any of them.
    fn unneeded_there(&self, work: &Work) -> Result<BTreeSet<Digest>> {
        let target = self.target;
        let (needed, is_retired) = (target.needed(work)?.stems, target.retired()?);
        let sent: HashSet<Stem> =
            self.transfer.digests.values().map(|digest| target.blobs.stem(digest)).collect();
        let mut digests = BTreeSet::new();
        for file in target.blobs.list()? {
            if !needed.contains(&file.stem) && !sent.contains(&file.stem) && !is_retired(&file.key) {
                let hashed =
                    target.blobs.hash_file(&file.key, [target.blobs.algorithm()], &mut Vec::new(), work);
                let hashed = target.storage.unless_damaged(&file.key, hashed)?.into_iter().flatten();
                digests.extend(hashed.filter(|digest| target.blobs.stem(digest) == file.stem));
            }
        }
        Ok(digests)
    }
}
