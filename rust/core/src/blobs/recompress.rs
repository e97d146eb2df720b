//! Replaces the files of PNGs with smaller WebP files that rebuild them.
//!
//! Pictures are encoded without a lock. Their files are then replaced under prune's lock, so that no writer is about
//! to rely on one, and none comes back that has been pruned or erased meanwhile.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};

use serde::Serialize;

use super::receipts::{Receipt, read_receipts, receipt, write_receipts};
use super::stored::{WEBP_SUFFIX, twin_of};
use super::{BlobFile, Blobs, FileType, Verifier, png};
use crate::Result;
use crate::backend::{Condition, Guard, Lifetime, Lock, Outcome};
use crate::error::REPAIR;
use crate::work::{Work, batches};

/// The hint that lists the files for which there is nothing to do, although their names do not show it.
const HINT: &str = "cache/recompressed";
/// These bound how long writers wait for the lock, and what an interruption loses.
const BATCH_FILES: usize = 32;
const BATCH_BYTES: usize = 16 << 20;

#[derive(Default, Serialize)]
pub struct MediaReport {
    recompressed: usize,
    /// A running writer has claimed these, so they have been left as they are.
    media_busy: usize,
    media_bytes_saved: u64,
    #[serde(skip)]
    pub failures: BTreeSet<String>,
}

enum Attempt {
    Smaller(Recompressed),
    /// It is no PNG, is recompressed already, or would not be a tenth smaller.
    Finished,
    Damaged,
    Gone,
}

struct Recompressed {
    webp: Vec<u8>,
    /// The tag of the file that it was made from.
    tag: Option<String>,
}

impl Blobs {
    /// Recompresses the PNGs that `is_wanted` lets through. `on_total` gets the size of the files to look at, which
    /// the progress counts up to.
    pub(crate) fn recompress(
        &self,
        is_wanted: impl Fn(&BlobFile) -> bool,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<MediaReport> {
        self.storage.upgrade(work)?;
        let mut report =
            MediaReport { media_bytes_saved: self.remove_twins(work)?, ..MediaReport::default() };
        let earlier = read_receipts(&self.storage, HINT);
        let mut files = self.list()?;
        let mut finished: HashSet<Receipt> =
            files.iter().map(|file| self.receipt(file)).filter(|each| earlier.contains(each)).collect();
        files.retain(|file| {
            self.may_be_recompressed(&file.key, self.file_size(file))
                && !file.key.ends_with(WEBP_SUFFIX)
                && !finished.contains(&self.receipt(file))
                && is_wanted(file)
        });
        work.set_done(0);
        on_total(files.iter().map(|file| file.stored_size).sum());
        let result = batches(files, BATCH_FILES, BATCH_BYTES, |file| file.stored_size as usize)
            .into_iter()
            .try_for_each(|batch| self.recompress_batch(batch, &mut finished, &mut report, work));
        if finished != earlier {
            write_receipts(&self.storage, HINT, finished);
        }
        result.map(|()| report)
    }

    fn file_size(&self, file: &BlobFile) -> u64 {
        self.storage.files.content_size(file.stored_size)
    }

    /// Makes a file's receipt from its size, since a writer that heals a recompressed file puts the PNG back under the same key.
    fn receipt(&self, file: &BlobFile) -> Receipt {
        receipt(&file.key, &self.file_size(file).to_string())
    }

    fn recompress_batch(
        &self,
        files: Vec<BlobFile>,
        finished: &mut HashSet<Receipt>,
        report: &mut MediaReport,
        work: &Work,
    ) -> Result<()> {
        let attempts = work.map(files, usize::MAX, |(): &mut (), file| {
            let attempt = match self.attempt(&file, work) {
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Attempt::Damaged,
                other => other.map_err(self.storage.failed("read", &file.key))?,
            };
            work.add_done(file.stored_size);
            Ok((file, attempt))
        })?;
        let mut replacements = Vec::new();
        for (file, attempt) in attempts {
            match attempt {
                Attempt::Smaller(replacement) => replacements.push((file, replacement)),
                Attempt::Finished => drop(finished.insert(self.receipt(&file))),
                Attempt::Damaged => {
                    let name = self.storage.describe(&file.key);
                    report.failures.insert(format!("{name} is damaged, and was not recompressed; {REPAIR}"));
                }
                Attempt::Gone => {}
            }
        }
        if replacements.is_empty() {
            return Ok(());
        }
        let lock = self.storage.lock(Lock::Prune, work)?;
        let (claimed, _) = self.claims()?;
        report.media_busy += replacements.extract_if(.., |(file, _)| claimed.contains(&file.stem)).count();
        let replaced = work.map(replacements, 0, |(): &mut (), (file, replacement)| {
            let is_replaced = self.replace(&file, &replacement, &*lock);
            let size = replacement.webp.len() as u64;
            Ok(is_replaced.map_err(self.storage.failed("write", &file.key))?.then_some((file.clone(), size)))
        })?;
        for (file, size) in replaced.into_iter().flatten() {
            report.recompressed += 1;
            report.media_bytes_saved += self.file_size(&file) - size;
            if !self.renames_recompressed() {
                finished.insert(receipt(&file.key, &size.to_string()));
            }
        }
        self.sync_folder()
    }

    fn attempt(&self, file: &BlobFile, work: &Work) -> io::Result<Attempt> {
        let Some(mut opened) = self.storage.files.open(&file.key)? else { return Ok(Attempt::Gone) };
        if opened.size != self.file_size(file) {
            return Ok(Attempt::Gone);
        }
        let mut content = Vec::new();
        opened.reader.by_ref().take(png::HEADER_LEN as u64).read_to_end(&mut content)?;
        // Only in an encrypted store can a sound file of another type get here.
        let is_other_type = self.storage.is_encrypted() && FileType::of(&content) != FileType::PNG;
        if is_other_type || self.header_in(&file.key, &content).is_some() {
            return Ok(Attempt::Finished);
        }
        opened.reader.take(png::MAX_SIZE).read_to_end(&mut content)?;
        let digest = self.algorithm().hash(&content);
        if self.stem(&digest) != file.stem {
            return Ok(Attempt::Damaged);
        }
        let webp = png::recompress(&content, digest, work).map_err(io::Error::other)?;
        Ok(webp.map_or(Attempt::Finished, |webp| Attempt::Smaller(Recompressed { webp, tag: opened.tag })))
    }

    /// Puts the WebP in place of the PNG, and returns whether that was still there. It syncs even in a store that is
    /// not durable, since the PNG may have reached the disk long ago.
    fn replace(&self, file: &BlobFile, replacement: &Recompressed, lock: &dyn Guard) -> io::Result<bool> {
        let backend = &self.storage.backend;
        if backend.size(&file.key)? != Some(file.stored_size) {
            return Ok(false);
        }
        let mut staged = self.storage.files.stage(Lifetime::Step)?;
        staged.write_all(&replacement.webp)?;
        lock.confirm()?;
        let Some(twin) = twin_of(&file.key).filter(|_| self.renames_recompressed()) else {
            let outcome =
                staged.publish_if(&file.key, &Condition::Unchanged(replacement.tag.clone()), true)?;
            return Ok(outcome == Outcome::Written);
        };
        staged.publish(&twin, true)?;
        backend.sync_folder(self.kind.folder())?;
        backend.remove(&file.key).map(|()| true)
    }

    /// Leaves one sound file of each blob that has two, as after a kill between writing one and removing the other.
    /// Returns the bytes that it has freed.
    pub(crate) fn remove_twins(&self, work: &Work) -> Result<u64> {
        let pairs = || -> Result<Vec<[BlobFile; 2]>> {
            let files = self.list()?;
            let pairs = files.windows(2).filter(|pair| twin_of(&pair[0].key).as_ref() == Some(&pair[1].key));
            Ok(pairs.map(|pair| [pair[0].clone(), pair[1].clone()]).collect())
        };
        if pairs()?.is_empty() {
            return Ok(0);
        }
        let lock = self.storage.lock(Lock::Prune, work)?;
        let ((claimed, _), mut spare) = (self.claims()?, Vec::new());
        let is_sound = |file: &BlobFile| -> Result<bool> {
            Ok(Verifier::default().damage(self, file, &mut Vec::new(), work)?.is_none())
        };
        for [png, webp] in pairs()?.into_iter().filter(|[png, _]| !claimed.contains(&png.stem)) {
            let (kept, other) = if is_sound(&webp)? {
                (webp, png)
            } else if is_sound(&png)? {
                (png, webp)
            } else {
                continue;
            };
            self.storage
                .backend
                .sync(std::slice::from_ref(&kept.key))
                .map_err(self.storage.failed("sync", &kept.key))?;
            spare.push(other);
        }
        let freed = spare.iter().map(|file| file.stored_size).sum();
        self.remove(spare, &*lock, work).map(|()| freed)
    }
}
