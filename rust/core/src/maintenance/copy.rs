//! Copies a store, or a selection from it, to another, and proves that the copy can be read.
//!
//! Both sides are verified first. The target is healed from the source, and only then brought up to date.

use std::collections::HashSet;

use super::copier::{Copier, CopyReport};
use super::damage::{Damage, Inspection};
use super::roots::Keys;
use super::survey::Survey;
use crate::backend::Health;
use crate::blobs::{BlobFile, Verifier};
use crate::erasure::Tombstones;
use crate::error::REPAIR;
use crate::snapshots::key_of;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

pub struct Selection {
    pub ids: Vec<String>,
    /// A name that ends with `/` stands for all that start with it.
    pub names: Vec<String>,
    pub pins: Vec<String>,
}

impl Store {
    /// Copies every root, or the selected ones, to `target`.
    ///
    /// Without `decrypt`, an encrypted store is copied only to another. `on_total` gets the number that the
    /// progress counts up to, once for each stage.
    pub fn copy_to(
        &self,
        target: &Self,
        selection: Option<&Selection>,
        decrypt: bool,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<CopyReport> {
        if self.storage.is_encrypted() && !target.storage.is_encrypted() && !decrypt {
            return Err(Error::WrongKey(format!(
                "nothing was copied, since {} is encrypted and {} is not; give the target a key, or ask for a plain \
                 copy with decrypt=True or --decrypt",
                self.storage.location(),
                target.storage.location()
            )));
        }
        let work = &target.storage.with_threads(work);
        let ((source, source_health_log), (target, health_log)) =
            (self.with_health_log(), target.with_health_log());
        source.storage.confirm_identity()?;
        let selected =
            selection.map(|selection| source.selected_keys(&target, selection, work)).transpose()?;
        let (keys, keys_there) = selected.unzip();
        target.archive.upgrade(work)?;
        // If the target's damage hinders this, the copy may heal that, so it is tried again at the end.
        let first_erasure = target.erase_secrets_of(&source, on_total, work);
        if let Err(Error::Interrupted) = first_erasure {
            return Err(Error::Interrupted);
        }
        let [source_verifier, verifier] =
            [&source, &target].map(|store| Verifier::remembering(&store.storage, &target.storage));
        let inspect = |store: &Self, keys: Option<&Keys>, verifier| {
            let survey = match keys {
                Some(keys) => Survey::unread(keys.clone()),
                None => store.survey(&target.storage, work)?,
            };
            let inspection = Inspection { keys, verifier: Some(verifier), on_total };
            Ok::<_, Error>((store.find_damage_in(&survey, &inspection, drop, work)?, survey))
        };
        let (source_damage, survey) = inspect(&source, keys.as_ref(), &source_verifier)?;
        let earlier_files = target.remote_files()?;
        let (found, survey_there) = inspect(&target, keys_there.as_ref(), &verifier)?;
        let (current, keys) = survey.split_current(&survey_there, &source_damage.keys(), &found.keys());
        let (damaged_files, damaged_count) = (found.damaged_files(), found.keys().iter().count());

        if selection.is_none() {
            Tombstones::read(&source.blobs, work)?.send_to(&target.blobs, false, work)?;
            source.archive.send_expiry_markers(&target.archive, work)?;
        }
        source.extend_erasures(&target, &keys, work)?;
        let erased = source.erased_with(&target, work)?;
        let lost_blobs = found.media_faults().count();
        let damage = target.heal_from(&source, found, &erased.tombstones.needles, work)?;
        let restored_blobs = lost_blobs.saturating_sub(damage.media_faults().count());
        let copier = Copier::new(&source, &target, &damage, &erased, &verifier, work);
        let mut report = copier.run(keys, &current, selection.is_none(), on_total)?;
        report.blobs_sent += restored_blobs;

        let damage = if damage.is_empty() { damage } else { target.damage_left(&damage, work)? };
        report.healed = damaged_count.saturating_sub(damage.keys().iter().count());
        target.discard_damaged(&damaged_files, work)?;
        report.has_erased = !matches!(first_erasure, Ok(false));
        match first_erasure.or_else(|_| target.erase_secrets_of(&source, on_total, work)) {
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(error) => drop(report.failures.insert(format!("in {}, {error}", target.storage.location()))),
            Ok(_) => {}
        }
        source.report_damage(&source_damage, selection.is_none(), &mut report, work)?;
        target.report_damage(&damage, selection.is_none(), &mut report, work)?;
        target.renew_corrected(&health_log, work)?;
        report.corrected_in_source = source_health_log.take(Health::Corrected).len();

        // What has just been written need not be downloaded tomorrow.
        if target.storage.backend.is_remote() && report.has_written() {
            let earlier: HashSet<_> = earlier_files.iter().map(|file| (&file.key, &file.tag)).collect();
            for file in
                target.remote_files()?.iter().filter(|file| !earlier.contains(&(&file.key, &file.tag)))
            {
                verifier.trust(file);
            }
            if selection.is_none() {
                target.survey(&target.storage, work)?;
            }
        }
        verifier.save(selection.is_none());
        source_verifier.save(selection.is_none());
        Ok(report)
    }

    /// The blobs and frames of a store in a bucket.
    fn remote_files(&self) -> Result<Vec<BlobFile>> {
        if !self.storage.backend.is_remote() {
            return Ok(Vec::new());
        }
        self.blobs_and_frames()
    }

    /// Adds a failure for each root that cannot be read, unless copying it has failed already.
    fn report_damage(
        &self,
        damage: &Damage,
        is_whole: bool,
        report: &mut CopyReport,
        work: &Work,
    ) -> Result<()> {
        let location = self.storage.location();
        for label in damage.roots.values().map(|root| root.kind.label(&root.name)) {
            let start = format!("{label} was not copied");
            if report
                .failures
                .range(start.clone()..)
                .next()
                .is_none_or(|failure| !failure.starts_with(&start))
            {
                report.failures.insert(format!("{label} is damaged in {location}; {REPAIR}"));
            }
        }
        for (_, cause) in &damage.unreadable {
            if !report.failures.iter().any(|failure| failure.ends_with(cause)) {
                report.failures.insert(cause.clone());
            }
        }
        if is_whole {
            let vanished = self.archive.inventory(work)?.vanished;
            report.failures.extend(vanished.iter().map(|name| self.archive.vanished(name)));
        }
        Ok(())
    }

    /// Returns the keys of the selected roots here, and of those that the target has under the same names.
    fn selected_keys(&self, target: &Self, selection: &Selection, work: &Work) -> Result<(Keys, Keys)> {
        let lacks = |what: String| {
            Error::Store(format!("{} has no {what}; nothing was copied", self.storage.location()))
        };
        let (mut keys, mut there) = (Keys::default(), Keys::default());
        for id in &selection.ids {
            self.header(id)?.ok_or_else(|| self.not_found(id))?;
            keys.extend([key_of(id)]);
            there.extend([key_of(id)]);
        }
        for name in &selection.names {
            let headers = if name.ends_with('/') {
                self.archive.list(name, work)?.found
            } else {
                self.archive.header(name)?.into_iter().collect()
            };
            if headers.is_empty() {
                return Err(lacks(format!("transcript {name:?}")));
            }
            keys.extend(headers.iter().map(|header| self.archive.key_of(&header.name)));
            there.extend(headers.iter().map(|header| target.archive.key_of(&header.name)));
        }
        for name in &selection.pins {
            let pieces = self.piece_keys(name)?;
            if pieces.is_empty() {
                return Err(lacks(format!("pin {name:?}")));
            }
            keys.extend(pieces);
            there.extend(target.piece_keys(name)?);
        }
        Ok((keys, there))
    }
}
