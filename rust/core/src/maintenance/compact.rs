//! Writes the text pool again in its smallest form, without the text that nothing uses any more. On request, it
//! also recompresses PNGs.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::iter::Peekable;
use std::time::Duration;

use serde::Serialize;

use super::sweep::{Retired, Scope};
use super::texts::Text;
use crate::archive::{Archive, Effort, Prober, Reader, Rewriter, Stretch, TRANSCRIPTS};
use crate::blobs::{BlobFile, MediaReport};
use crate::error::REPAIR;
use crate::hash::Digest;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

#[derive(Default, Serialize)]
pub struct CompactReport {
    rewritten: usize,
    /// These were being written to, and have been left as they are.
    busy: usize,
    /// The size of the pool and of the transcripts' files. Retired frames do not count.
    bytes_before: u64,
    bytes_after: u64,
    #[serde(flatten)]
    retired: Retired,
    #[serde(flatten)]
    media: MediaReport,
    /// A message for each thing that is damaged, and has been left as it is.
    failures: BTreeSet<String>,
}

impl Store {
    /// Rewrites the texts that are not compact, and retires their old frames.
    ///
    /// `on_total` gets the length of the text that is to be rewritten, which the work's progress then counts up to.
    /// With `media`, it then gets the size of the pictures.
    pub fn compact(
        &self,
        grace: Duration,
        media: bool,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<CompactReport> {
        self.storage.upgrade_unless_full(work)?;
        let (store, health_log) = self.with_health_log();
        let mut report = CompactReport { bytes_before: store.pool_size()?, ..CompactReport::default() };
        match store.rewrite_texts(grace, &mut report, on_total, work) {
            Err(Error::Full(_)) if grace.is_zero() => {
                store.prune(grace, false, work)?;
                store.rewrite_texts(grace, &mut report, on_total, work)?;
            }
            other => other?,
        }
        store.sweep_frames(grace, &mut report, work)?;
        store.renew_corrected(&health_log, work)?;
        store.protect_older_files(&health_log, work)?;
        if media {
            report.media = self.recompress_media(on_total, work)?;
            report.failures.append(&mut report.media.failures);
        }
        Ok(CompactReport { bytes_after: store.pool_size()?, ..report })
    }

    /// Recompresses the PNGs, except those that are about to be pruned, whose grace period would start again.
    fn recompress_media(&self, on_total: &dyn Fn(u64), work: &Work) -> Result<MediaReport> {
        let is_retired = self.retired()?;
        let has_retired = self.blobs.list()?.iter().any(|file| is_retired(&file.key));
        // A marker stays until the next prune, even if its file is needed again.
        let needed = if has_retired { self.needed(work)?.stems } else { HashSet::new() };
        let is_wanted = |file: &BlobFile| !is_retired(&file.key) || needed.contains(&file.stem);
        self.blobs.recompress(is_wanted, on_total, work)
    }

    fn sweep_frames(&self, grace: Duration, report: &mut CompactReport, work: &Work) -> Result<()> {
        match self.sweep(grace, Scope::Frames, false, work) {
            Err(Error::Damaged(cause)) => drop(report.failures.insert(cause)),
            swept => report.retired = swept?.retired,
        }
        Ok(())
    }

    fn rewrite_texts(
        &self,
        grace: Duration,
        report: &mut CompactReport,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<()> {
        let texts = self.texts_to_rewrite(work)?;
        on_total(texts.iter().map(|text| text.size).fold(0, u64::saturating_add));
        let (mut texts, mut done) = (texts.into_iter().peekable(), 0);
        while texts.peek().is_some() {
            // The lock is taken for each group, so that an erase does not wait for the whole compaction.
            let lock = self.storage.lock_rewriting(work)?;
            self.discarding_if_full(work, |archive| {
                self.rewrite_group(archive, &mut texts, &mut done, report, work)
            })?;
            drop(lock);
            if grace.is_zero() && texts.peek().is_some() {
                self.sweep_frames(grace, report, work)?;
            }
        }
        Ok(())
    }

    /// Rewrites as many of `texts` as fit into one group. `done` is the progress.
    fn rewrite_group(
        &self,
        archive: &Archive,
        texts: &mut Peekable<impl Iterator<Item = Text>>,
        done: &mut u64,
        report: &mut CompactReport,
        work: &Work,
    ) -> Result<()> {
        let archive = archive.caching_frames();
        let (mut rewriter, mut originals) = (Rewriter::new(&archive, Effort::Compact), Vec::new());
        let mut prober = Prober::default();
        while !rewriter.is_full()
            && let Some(text) = texts.next()
        {
            let before = std::mem::replace(done, *done + text.size);
            let Some((stored, manifest)) = self.read_text(&text.key)? else { continue };
            // A text that fails halfway would leave its beginning in the new frames, unused.
            if !prober.gaps(&archive, &manifest, false, work)?.is_empty() {
                report.failures.insert(format!("{} is damaged, and was not compacted; {REPAIR}", text.label));
                continue;
            }
            let mut reader = Reader::new(&archive, None, manifest);
            let all = [Ok(Stretch::Kept(0..reader.size()))];
            match rewriter.add(None, &mut reader, all, &|copied| work.set_done(before + copied), work) {
                Ok(()) => originals.push(stored),
                // It has been replaced and pruned since it was probed.
                Err(Error::Damaged(_)) => report.busy += 1,
                Err(error) => return Err(error),
            }
        }
        let (manifests, mut commit) = rewriter.finish(work)?;
        let count = originals.len();
        let busy = self.swap(originals.into_iter().zip(manifests).collect(), &mut commit, work)?.len();
        report.rewritten += count - busy;
        report.busy += busy;
        Ok(())
    }

    fn pool_size(&self) -> Result<u64> {
        let (frames, is_retired) = (self.archive.frames.list()?, self.retired()?);
        let frames = frames.iter().filter(|file| !is_retired(&file.key)).map(|file| file.stored_size);
        Ok(frames.chain(self.storage.entries(TRANSCRIPTS)?.into_iter().map(|entry| entry.size)).sum())
    }

    /// Finds the texts that are not compact or use a frame with unused bytes, and all that share frames with those.
    fn texts_to_rewrite(&self, work: &Work) -> Result<Vec<Text>> {
        let (texts, coverage) = self.texts(work)?;
        let mut users = HashMap::<Digest, Vec<usize>>::new();
        for (index, text) in texts.iter().enumerate() {
            for frame in &text.frames {
                users.entry(*frame).or_default().push(index);
            }
        }
        let needs_rewriting = |text: &Text| text.has_unused_tail || !text.is_compact;
        let mut is_chosen: Vec<bool> = texts.iter().map(needs_rewriting).collect();
        let rewritten = texts.iter().filter(|text| needs_rewriting(text)).flat_map(|text| &text.frames);
        let unused = coverage.with_unused_bytes().map(|(frame, _)| frame.digest());
        let mut frames_to_drop: Vec<Digest> = unused.chain(rewritten.copied()).collect();
        while let Some(frame) = frames_to_drop.pop() {
            for index in users.remove(&frame).unwrap_or_default() {
                if !std::mem::replace(&mut is_chosen[index], true) {
                    frames_to_drop.extend(&texts[index].frames);
                }
            }
        }
        Ok(texts
            .into_iter()
            .zip(is_chosen)
            .filter(|(_, is_chosen)| *is_chosen)
            .map(|(text, _)| text)
            .collect())
    }
}
