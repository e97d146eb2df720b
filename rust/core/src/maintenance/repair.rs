//! Repairs a store: from its own parity, from other stores, and from the original files.

use std::collections::BTreeSet;

use serde::Serialize;

use super::check::Problem;
use super::damage::{Damage, Inspection};
use super::originals::OriginalFile;
use super::roots::{Keys, RootKind};
use crate::Result;
use crate::archive::TRANSCRIPTS;
use crate::backend::Lock;
use crate::blobs::Verifier;
use crate::erasure::Tombstones;
use crate::store::{PINS, SNAPSHOTS, Store};
use crate::work::Work;

#[derive(Default, Serialize)]
pub struct RepairReport {
    /// The files that parity has corrected, and those that have been given parity.
    corrected: usize,
    protected: usize,
    /// The labels of the roots that could not be read, and now can.
    healed: BTreeSet<String>,
    /// The keys that stray files had.
    adopted: Vec<String>,
    /// The damaged files that nothing needs any more.
    removed: usize,
    /// What is still wrong.
    problems: Vec<Problem>,
}

impl Store {
    /// Repairs what it can from parity, `stores` and `files`, and reports what is left.
    ///
    /// `on_total` gets the number that the progress counts up to, once for each stage.
    pub fn repair(
        &self,
        stores: &[Self],
        files: &[OriginalFile],
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<RepairReport> {
        self.archive.upgrade(work)?;
        let ((store, health_log), verifier) = (self.with_health_log(), Verifier::default());
        let _lock = store.storage.lock_rewriting(work)?;
        let mut report = RepairReport { adopted: store.adopt_strays(work)?, ..RepairReport::default() };
        let inspection = Inspection { keys: None, verifier: Some(&verifier), on_total };
        let mut damage = store.find_damage(&inspection, drop, work)?;
        let (damaged_files, mut keys) = (damage.damaged_files(), damage.keys());
        keys.extend(store.archive.inventory(work)?.vanished.iter().map(|name| store.archive.key_of(name)));

        // What one source brings back may show what else is needed, and an earlier source may have that.
        let mut tried = None;
        while tried.replace(damage.lost()) != Some(damage.lost()) {
            for source in stores {
                damage = store.repair_from(source, damage, work)?;
            }
        }
        if !files.is_empty() {
            let (lost, erased) =
                (store.lost_transcripts(&damage, work)?, Tombstones::read(&store.blobs, work)?);
            store.heal_from_files(files, damage, &lost, &erased.needles, work)?;
        }
        if !damaged_files.is_empty() {
            store.blobs.remove_twins(work)?;
        }
        report.removed = store.discard_damaged(&damaged_files, work)?;
        store.renew_inventory(work)?;
        // These have parity too, which shows damage only when they are read.
        store.storage.confirm_identity()?;
        Tombstones::read(&store.blobs, work)?;
        report.corrected = store.renew_corrected(&health_log, work)?;
        report.protected = store.protect_older_files(&health_log, work)?;
        report.problems = self.check_with(Some(&verifier), &|_| {}, &work.without_progress())?.problems;

        let mut labels = BTreeSet::new();
        let inspection = Inspection { keys: Some(&keys), verifier: Some(&verifier), on_total: &|_| {} };
        let left =
            self.find_damage(&inspection, |root| _ = labels.insert(root.label()), &work.without_progress())?;
        report.healed = &labels - &left.roots.values().map(|root| root.kind.label(&root.name)).collect();
        Ok(report)
    }

    fn repair_from(&self, source: &Self, damage: Damage, work: &Work) -> Result<Damage> {
        Tombstones::read(&source.blobs, work)?.send_to(&self.blobs, true, work)?;
        let damage = self.heal_from(source, damage, &Tombstones::read(&self.blobs, work)?.needles, work)?;
        let lost = source.keys_for(self, &damage, &self.lost_transcripts(&damage, work)?, work)?;
        source.restore_roots(self, lost, &damage, work)?;
        self.damage_left(&damage, work)
    }

    /// The names that the inventory has, and whose own files are gone or cannot be read.
    fn lost_transcripts(&self, damage: &Damage, work: &Work) -> Result<BTreeSet<String>> {
        let inventory = self.archive.inventory(work)?;
        let keys: BTreeSet<_> = damage.unreadable.iter().map(|(key, _)| key).collect();
        let unreadable = inventory.names().iter().filter(|name| keys.contains(&self.archive.key_of(name)));
        Ok(unreadable.chain(&inventory.vanished).cloned().collect())
    }

    /// The keys of this store's roots that can stand in for those that `target` has lost.
    fn keys_for(&self, target: &Self, damage: &Damage, lost: &BTreeSet<String>, work: &Work) -> Result<Keys> {
        let unreadable: BTreeSet<_> = damage.unreadable.iter().map(|(key, _)| key).collect();
        let has_unreadable = |folder| unreadable.iter().any(|key| key.starts_with(folder));
        let snapshots =
            damage.roots.iter().filter(|(_, root)| root.kind == RootKind::Snapshot).map(|(key, _)| key);
        let snapshots = snapshots.chain(unreadable.iter().copied().filter(|key| key.starts_with(SNAPSHOTS)));
        let own = self.storage.keys_in(SNAPSHOTS)?;
        let mut keys = Keys::of(snapshots.filter(|key| own.binary_search(key).is_ok()).cloned());
        if !lost.is_empty() || has_unreadable(TRANSCRIPTS) {
            let names = self.archive.list("", work)?.found.into_iter().map(|header| header.name);
            let is_lost =
                |name: &String| lost.contains(name) || unreadable.contains(&target.archive.key_of(name));
            keys.extend(names.filter(is_lost).map(|name| self.archive.key_of(&name)));
        }
        if has_unreadable(PINS) {
            for name in self.pins(work)?.found {
                if !target.damaged_pieces(&name, damage).is_empty() {
                    keys.extend(self.piece_keys(&name)?);
                }
            }
        }
        Ok(keys)
    }

    /// Lists every transcript, and drops the pieces that are damaged.
    fn renew_inventory(&self, work: &Work) -> Result<()> {
        let _lock = self.storage.lock(Lock::Prune, work)?;
        self.archive.take_inventory(work)
    }
}
