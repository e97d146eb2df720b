//! Frees the text that nothing uses any more, from the frames that it shares with text which is still used.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::texts::{READ_AT_ONCE, Text};
use crate::archive::{Archive, FrameRef, Trimmer};
use crate::backend::LOOKUP_COST;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

/// No more text than this is trimmed at a time.
const GROUP_BYTES: u64 = 64 << 20;

type UsedFrame = (FrameRef, Vec<Range<u32>>);

impl Store {
    /// Trims group after group. Each is at most twice the one before, and one frame when space runs out, so that a
    /// full disk gets by if `after_group` removes the old frames. That gets the size of the new ones.
    ///
    /// Returns the labels of the texts that were being written to. The caller must hold the lock on rewriting.
    pub(super) fn trim(
        &self,
        mut after_group: impl FnMut(u64) -> Result<()>,
        work: &Work,
    ) -> Result<BTreeSet<String>> {
        let (mut texts, coverage) = self.texts(work)?;
        let mut frames: Vec<UsedFrame> =
            coverage.with_unused_bytes().map(|(frame, used)| (frame, used.into())).collect();
        frames.sort_by_key(|(frame, used)| (used.iter().map(ExactSizeIterator::len).sum::<usize>(), *frame));
        let (mut rest, mut max_count, mut busy) = (&frames[..], 1usize, BTreeSet::new());
        while !rest.is_empty() || texts.iter().any(|text| text.has_unused_tail) {
            let mut bytes = 0;
            let fits = |(frame, _): &&UsedFrame| {
                bytes += u64::from(frame.len);
                bytes <= GROUP_BYTES
            };
            let count = rest.iter().take(max_count).take_while(fits).count().max(1).min(rest.len());
            let (group, later) = rest.split_at(count);
            let digests: HashSet<_> = group.iter().map(|(frame, _)| frame.digest()).collect();
            let uses_group = |text: &&Text| {
                text.has_unused_tail || text.frames.iter().any(|frame| digests.contains(frame))
            };
            let users: Vec<&Text> = texts.iter().filter(uses_group).collect();
            let trimmed =
                self.discarding_if_full(work, |archive| self.trim_group(archive, group, &users, work));
            if count > 1 && matches!(trimmed, Err(Error::Full(_))) {
                max_count = 1;
                continue;
            }
            let (changed, stored) = trimmed?;
            rest = later;
            busy.extend(changed);
            after_group(stored)?;
            for text in &mut texts {
                text.has_unused_tail = false;
            }
            max_count = max_count.saturating_mul(2);
        }
        Ok(busy)
    }

    fn trim_group(
        &self,
        archive: &Archive,
        frames: &[UsedFrame],
        users: &[&Text],
        work: &Work,
    ) -> Result<(Vec<String>, u64)> {
        let (mut trimmer, mut busy) = (Trimmer::new(archive), Vec::new());
        trimmer.write_frames(frames, work)?;
        for users in users.chunks(READ_AT_ONCE) {
            let read = work.map(users.into(), users.len() * LOOKUP_COST, |(): &mut (), text| {
                self.read_text(&text.key)
            })?;
            let mut rewritten = Vec::new();
            for (stored, old) in read.into_iter().flatten() {
                let new = trimmer.manifest_for(&old, work)?;
                rewritten.extend((new != old).then_some((stored, new)));
            }
            busy.extend(self.swap(rewritten, &mut trimmer.commit, work)?);
        }
        Ok((busy, trimmer.bytes_stored()))
    }

    /// Runs a job that writes frames. If the disk fills up, those that no text uses yet are removed again.
    pub(super) fn discarding_if_full<T>(
        &self,
        work: &Work,
        job: impl FnOnce(&Archive) -> Result<T>,
    ) -> Result<T> {
        let (archive, created) = self.archive.noting_created();
        match job(&archive) {
            Err(Error::Full(cause)) => {
                self.discard_frames(&created.lock(), work)?;
                Err(Error::Full(format!(
                    "{cause}; nothing is lost. `chatmedia prune --grace 0` frees what has been deleted, and needs only about 1 MB"
                )))
            }
            other => other,
        }
    }
}
