//! Reports everything that is missing or damaged, and who needs it. It takes no lock and writes nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use super::damage::{Damage, Fault, FaultKind, Inspection};
use super::roots::{Root, RootKind};
use crate::Result;
use crate::backend::{Health, HealthLog};
use crate::blobs::{BlobKind, FileType, Verifier};
use crate::erasure::Tombstones;
use crate::error::REPAIR;
use crate::hash::{Algorithm, Digest};
use crate::snapshots::MediaParts;
use crate::store::Store;
use crate::work::Work;

#[derive(Default, Serialize)]
pub struct CheckReport {
    snapshots: usize,
    pins: usize,
    transcripts: usize,
    blobs: usize,
    pub(super) problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    kind: FaultKind,
    name: String,
    cause: String,
    needed_by: BTreeSet<String>,
}

impl Problem {
    fn new(kind: FaultKind, name: String, cause: String) -> Self {
        Self { kind, name, cause, needed_by: BTreeSet::new() }
    }

    fn missing(name: String, needed_by: BTreeSet<String>) -> Self {
        Self { kind: FaultKind::Missing, name, cause: format!("it is not in the store; {REPAIR}"), needed_by }
    }
}

impl Store {
    /// Reports what is missing or damaged. Without `deep`, no blob is read.
    /// `on_total` gets the size of the files, which the progress counts up to.
    pub fn check(&self, deep: bool, on_total: &dyn Fn(u64), work: &Work) -> Result<CheckReport> {
        self.check_with(deep.then(Verifier::default).as_ref(), on_total, work)
    }

    pub(super) fn check_with(
        &self,
        verifier: Option<&Verifier>,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<CheckReport> {
        let ((store, health_log), mut report) = (self.with_health_log(), CheckReport::default());
        store.storage.confirm_identity()?;
        let (mut pins, mut with_mentions) = (HashSet::new(), Vec::new());
        let count = |root: Root| {
            match root.kind {
                _ if root.is_stray => {
                    let cause =
                        format!("it is a second version of {}; `chatmedia repair` adopts it", root.label());
                    report.problems.push(Problem::new(FaultKind::Stray, root.key.clone(), cause));
                }
                RootKind::Snapshot => report.snapshots += 1,
                RootKind::Transcript => report.transcripts += 1,
                RootKind::Pin => drop(pins.insert(root.name.clone())),
            }
            if root.kind == RootKind::Snapshot && !self.unlisted_references(&root).is_empty() {
                with_mentions.push(root);
            }
        };
        let damage = store.find_damage(&Inspection { keys: None, verifier, on_total }, count, work)?;
        (report.pins, report.blobs) = (pins.len(), damage.blob_count);
        report.problems.extend(store.problems(damage, work)?);
        report.problems.extend(store.lost_attachments(&with_mentions, work)?);
        report.problems.extend(store.damaged_records(&health_log, work)?);
        Ok(report)
    }

    fn problems(&self, damage: Damage, work: &Work) -> Result<Vec<Problem>> {
        let inventory = self.archive.inventory(work)?;
        let has_unreadable = !damage.unreadable.is_empty();
        let names = inventory.names().iter().filter(|_| has_unreadable);
        let names: BTreeMap<_, _> = names.map(|name| (self.archive.key_of(name), name)).collect();
        let mut problems = Vec::new();
        for (key, cause) in damage.unreadable {
            let needed_by =
                names.get(&key).map(|name| RootKind::Transcript.label(name)).into_iter().collect();
            problems.push(Problem { needed_by, ..Problem::new(FaultKind::Unreadable, key, cause) });
        }
        for name in &inventory.vanished {
            let vanished =
                Problem::new(FaultKind::Missing, self.archive.key_of(name), self.archive.vanished(name));
            problems.push(Problem { needed_by: [RootKind::Transcript.label(name)].into(), ..vanished });
        }
        problems.extend(damage.faults.into_iter().map(|fault| self.problem_of(fault)));
        // Reading the roots may have met damage that nothing above has shown.
        let named: HashSet<String> = problems.iter().flat_map(|problem| problem.needed_by.clone()).collect();
        for (key, root) in damage.roots {
            let label = root.kind.label(&root.name);
            if let Some(cause) = root.cause.filter(|_| !named.contains(&label)) {
                problems.push(Problem {
                    needed_by: [label].into(),
                    ..Problem::new(FaultKind::Unreadable, key, cause)
                });
            }
        }
        for (key, _) in inventory.damaged {
            let cause = "a part of the list of transcripts is lost; `chatmedia repair` makes it again";
            problems.push(Problem::new(FaultKind::Damaged, key, cause.into()));
        }
        Ok(problems)
    }

    fn problem_of(&self, fault: Fault) -> Problem {
        // A blob goes by its hash, as in a pointer, and a frame by its path.
        let name = match fault.digest {
            Some(digest) if fault.blob_kind == BlobKind::Frame => self.archive.frames.key_of(&digest),
            Some(digest) => self.blobs.reference(&digest),
            None => fault.key.unwrap_or_default(),
        };
        let cause = match fault.kind {
            FaultKind::Unreadable => fault.cause,
            _ if fault.needed_by.is_empty() => format!("{}; `chatmedia repair` removes it", fault.cause),
            _ => format!("{}; {REPAIR}", fault.cause),
        };
        Problem { kind: fault.kind, name, cause, needed_by: fault.needed_by }
    }

    /// The damaged tombstones, and then all the files that parity has corrected so far.
    fn damaged_records(&self, health_log: &HealthLog, work: &Work) -> Result<Vec<Problem>> {
        let tombstones = Tombstones::read(&self.blobs, work)?.damaged.into_iter().map(|(key, _)| {
            let remedy = "run `chatmedia repair` with a backup, or remove the file and erase that again";
            (key, format!("it no longer keeps an erased file out; {remedy}"))
        });
        let corrected = health_log.take(Health::Corrected).into_iter().map(|key| {
            (key, "its parity corrects it, so nothing is lost; `chatmedia repair` writes it again".into())
        });
        Ok(tombstones
            .chain(corrected)
            .map(|(key, cause)| Problem::new(FaultKind::Damaged, key, cause))
            .collect())
    }

    /// The SHA-256 references that a root's text has beyond its list of blobs.
    fn unlisted_references<'r>(&self, root: &'r Root) -> &'r BTreeSet<Digest> {
        if self.blobs.algorithm() == Algorithm::Sha256 { &root.mentioned } else { &root.mentioned_by_sha256 }
    }

    /// The attachments that messages name, that their snapshot does not list, and that are gone.
    fn lost_attachments(&self, roots: &[Root], work: &Work) -> Result<Vec<Problem>> {
        let mut unlisted = Vec::new();
        for root in roots {
            if let Ok(Some(outline)) = self.outline::<MediaParts>(&root.key, work) {
                let parts = outline.records.into_iter().flat_map(|record| record.messages);
                let parts = parts.filter(|(sha256, _)| self.unlisted_references(root).contains(sha256));
                unlisted.extend(parts.map(|(sha256, size)| (sha256, size, root)));
            }
        }
        let present: BTreeSet<Digest> = if self.blobs.algorithm() == Algorithm::Sha256 {
            let digests = unlisted.iter().map(|(sha256, ..)| (*sha256, FileType::UNKNOWN));
            self.blobs.existing(digests, work)?.iter().map(|blob| blob.digest).collect()
        } else {
            self.by_sha256(&unlisted.iter().map(|(_, size, _)| *size).collect(), work)?.into_keys().collect()
        };
        let mut lost = BTreeMap::<_, BTreeSet<_>>::new();
        for (sha256, _, root) in unlisted.into_iter().filter(|(sha256, ..)| !present.contains(sha256)) {
            lost.entry(format!("sha256:{sha256}")).or_default().insert(root.label());
        }
        Ok(lost.into_iter().map(|(name, needed_by)| Problem::missing(name, needed_by)).collect())
    }
}
