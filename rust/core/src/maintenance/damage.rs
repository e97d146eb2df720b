//! Finds what is missing or damaged, and which roots suffer from it. It takes no lock and writes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::roots::{Keys, Root, RootKind, Unreadable};
use super::survey::{Summary, Survey};
use crate::blobs::{BlobFile, BlobKind, Stem, Verifier};
use crate::hash::Digest;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FaultKind {
    Missing,
    Damaged,
    /// It could not be read, which says nothing of a blob or a frame.
    Unreadable,
    /// A second version of a root, which a program that syncs folders has left under another name.
    Stray,
}

/// A blob or a frame that is not intact.
pub(super) struct Fault {
    pub kind: FaultKind,
    pub blob_kind: BlobKind,
    pub stem: Stem,
    /// It is known if a root needs the file.
    pub digest: Option<Digest>,
    /// There is none if it is missing.
    pub key: Option<String>,
    pub cause: String,
    /// The labels of the roots.
    pub needed_by: BTreeSet<String>,
}

/// A root that cannot be read whole, although its own file can.
pub(super) struct DamagedRoot {
    pub kind: RootKind,
    pub name: String,
    /// It is there if reading the root has met the damage itself.
    pub cause: Option<String>,
}

#[derive(Default)]
pub(super) struct Damage {
    pub unreadable: Unreadable,
    pub faults: Vec<Fault>,
    /// By their keys.
    pub roots: BTreeMap<String, DamagedRoot>,
    pub blob_count: usize,
}

impl Damage {
    pub fn is_empty(&self) -> bool {
        self.unreadable.is_empty() && self.roots.is_empty()
    }

    pub fn media_faults(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| fault.blob_kind == BlobKind::Media)
    }

    /// The blobs and frames that roots lack.
    pub fn lost(&self) -> BTreeSet<Digest> {
        self.faults.iter().filter_map(|fault| fault.digest).collect()
    }

    /// The roots that are damaged or unreadable.
    pub fn keys(&self) -> Keys {
        Keys::of(self.roots.keys().chain(self.unreadable.iter().map(|(key, _)| key)).cloned())
    }

    /// The files that are there, and are known to be damaged.
    pub fn damaged_files(&self) -> HashSet<Stem> {
        self.faults.iter().filter(|fault| fault.kind == FaultKind::Damaged).map(|fault| fault.stem).collect()
    }
}

/// How much is looked at.
pub(super) struct Inspection<'a> {
    /// Without these, it is every root, and also the files that none needs.
    pub keys: Option<&'a Keys>,
    /// Without one, no blob or frame is verified.
    pub verifier: Option<&'a Verifier>,
    /// It gets the size of the files, which the progress counts up to.
    pub on_total: &'a dyn Fn(u64),
}

impl Store {
    /// Finds the damage within the inspection. `visit` sees each root that can be read.
    pub(super) fn find_damage(
        &self,
        inspection: &Inspection,
        visit: impl FnMut(Root),
        work: &Work,
    ) -> Result<Damage> {
        let keys = inspection.keys.map_or_else(|| self.root_keys(), |keys| Ok(keys.clone()))?;
        self.find_damage_in(&Survey::unread(keys), inspection, visit, work)
    }

    /// Like [`Self::find_damage`], for the roots of a survey. It reads only those that have no summary.
    pub(super) fn find_damage_in(
        &self,
        survey: &Survey,
        inspection: &Inspection,
        mut visit: impl FnMut(Root),
        work: &Work,
    ) -> Result<Damage> {
        let (mut damage, mut needed, mut mentioned) = (Damage::default(), HashSet::new(), HashSet::new());
        let mut note = |root: &Summary| {
            needed.extend(root.blobs.iter().map(|digest| (BlobKind::Media, self.blobs.stem(digest))));
            needed.extend(root.frames.iter().map(|digest| (BlobKind::Frame, self.blobs.stem(digest))));
            mentioned.extend(root.mentioned.iter().map(|digest| self.blobs.stem(digest)));
        };
        survey.summaries.values().for_each(&mut note);
        // The roots are read first, since a blob is there before anything names it.
        damage.unreadable = self.each_root_in(&survey.rest(), work, |root| {
            note(&Summary::from(&root));
            if root.damage.is_some() {
                let damaged =
                    DamagedRoot { kind: root.kind, name: root.name.clone(), cause: root.damage.clone() };
                damage.roots.insert(root.key.clone(), damaged);
            }
            visit(root);
            Ok(())
        })?;
        if inspection.keys.is_some() && needed.is_empty() && mentioned.is_empty() {
            return Ok(damage);
        }
        let mut files = self.blobs_and_frames()?;
        damage.blob_count = files.iter().filter(|file| file.kind == BlobKind::Media).count();
        files.retain(|file| {
            needed.remove(&(file.kind, file.stem))
                || inspection.keys.is_none()
                || mentioned.contains(&file.stem)
        });
        let missing = |(blob_kind, stem)| {
            Fault::new(FaultKind::Missing, blob_kind, stem, "it is not in the store".into())
        };
        damage.faults = BTreeSet::from_iter(needed).into_iter().map(missing).collect();
        if let Some(verifier) = inspection.verifier {
            (inspection.on_total)(files.iter().map(|file| file.stored_size).sum());
            work.set_done(0);
            damage.faults.extend(self.verify_files(files, verifier, work)?);
        }
        self.name_users(&survey.keys, &mut damage, work)?;
        Ok(damage)
    }

    pub(super) fn blobs_and_frames(&self) -> Result<Vec<BlobFile>> {
        Ok([self.blobs.list()?, self.archive.frames.list()?].concat())
    }

    fn verify_files(&self, files: Vec<BlobFile>, verifier: &Verifier, work: &Work) -> Result<Vec<Fault>> {
        let faults = work.map(files, usize::MAX, |buffer: &mut Vec<u8>, file| {
            work.add_done(file.stored_size);
            let (kind, cause) = match verifier.damage(&self.blobs, &file, buffer, work) {
                Ok(None) => return Ok(None),
                Ok(Some(cause)) => (FaultKind::Damaged, cause),
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                Err(error) => (FaultKind::Unreadable, error.to_string()),
            };
            Ok(Some(Fault { key: Some(file.key), ..Fault::new(kind, file.kind, file.stem, cause) }))
        })?;
        Ok(faults.into_iter().flatten().collect())
    }

    /// Reads the roots again to name the users, so that an intact store need not remember them for every file.
    fn name_users(&self, keys: &Keys, damage: &mut Damage, work: &Work) -> Result<()> {
        if damage.faults.is_empty() {
            return Ok(());
        }
        // A root and its blobs may have been removed while we looked, or removed and written again.
        let present: HashSet<Stem> = self.blobs_and_frames()?.into_iter().map(|file| file.stem).collect();
        damage.faults.retain(|fault| fault.kind != FaultKind::Missing || !present.contains(&fault.stem));
        let indices: HashMap<(BlobKind, Stem), usize> = damage
            .faults
            .iter()
            .enumerate()
            .map(|(index, fault)| ((fault.blob_kind, fault.stem), index))
            .collect();
        self.each_root_in(keys, work, |root| {
            let blobs = root.blobs.iter().chain(&root.mentioned).map(|digest| (BlobKind::Media, *digest));
            for (blob_kind, digest) in blobs.chain(root.text.frames().map(|digest| (BlobKind::Frame, digest)))
            {
                let Some(index) = indices.get(&(blob_kind, self.blobs.stem(&digest))) else { continue };
                let fault = &mut damage.faults[*index];
                if fault.kind != FaultKind::Missing || !root.mentioned.contains(&digest) {
                    fault.digest = Some(digest);
                    fault.needed_by.insert(root.label());
                    let damaged = || DamagedRoot { kind: root.kind, name: root.name.clone(), cause: None };
                    damage.roots.entry(root.key.clone()).or_insert_with(damaged);
                }
            }
            Ok(())
        })?;
        damage.faults.retain(|fault| fault.kind != FaultKind::Missing || !fault.needed_by.is_empty());
        Ok(())
    }
}

impl Fault {
    fn new(kind: FaultKind, blob_kind: BlobKind, stem: Stem, cause: String) -> Self {
        Self { kind, blob_kind, stem, digest: None, key: None, cause, needed_by: BTreeSet::new() }
    }
}
