//! Puts transcripts' files in place, each only if nobody else has changed it meanwhile.

use crate::archive::transcript::{Header, Transcript};
use crate::archive::{Archive, TRANSCRIPTS};
use crate::backend::{Condition, Guard, LEASE_SECONDS, LOOKUP_COST, Lifetime, Lock, Outcome, Staged};
use crate::blobs::Commit;
use crate::erasure::Tombstones;
use crate::work::Work;
use crate::{Error, Result};

/// Each staged file is open, and some systems allow only 256 open files.
const STAGED_AT_ONCE: usize = 100;

/// What a write expects to find under its name.
#[derive(Clone)]
pub enum Expected {
    Nothing,
    /// The file that is there is damaged.
    Anything,
    Revision(String),
    /// The same, for the writer that holds the name's append lock.
    OwnRevision(String),
}

pub struct Update {
    pub transcript: Transcript,
    pub expected: Expected,
    /// A copy of what is replaced, under another name. It is written first.
    pub keep: Option<Transcript>,
}

/// The size of the files that an update wrote, less that of the one that it replaced.
pub type Growth = i64;

impl Archive {
    /// Writes the updates, and returns a result for each. `commit` must have claimed what they need. `tombstones`
    /// are those that new text has been scrubbed with.
    pub(in crate::archive) fn publish(
        &self,
        mut updates: &[Update],
        commit: &mut Commit,
        tombstones: Option<&Tombstones>,
        work: &Work,
    ) -> Result<Vec<Result<Growth>>> {
        commit.sync_blobs()?;
        let (mut results, mut created, mut at_once) = (Vec::new(), Vec::new(), STAGED_AT_ONCE);
        let mut tagged = Vec::new();
        while !updates.is_empty() {
            work.check_now()?;
            let step = commit.step(work)?;
            tombstones.map(|tombstones| tombstones.confirm(&self.media)).transpose()?;
            let (group, rest) = updates.split_at(at_once.min(updates.len()));
            let cost = group.len() * LOOKUP_COST;
            let stage = |(): &mut (), update: &Update| self.stage(&update.transcript);
            let staged = match work.map(group.iter().collect(), cost, stage) {
                // Each file that is replaced makes space for the next.
                Err(Error::Full(_)) if group.len() > 1 => {
                    at_once = 1;
                    continue;
                }
                staged => staged?,
            };
            let needs_sync = self.storage.durable && !self.storage.sync_all_staged(staged.len())?;
            let staged = group.iter().zip(staged).collect();
            let published = work.map(staged, cost, |(): &mut (), (update, (mut staged, size))| {
                step.confirm()?;
                Ok((self.publish_one(update, &mut *staged, size, needs_sync, work), staged.tag()))
            })?;
            let (published, tags): (Vec<_>, Vec<_>) = published.into_iter().unzip();
            for (Update { transcript: Transcript { header, .. }, .. }, tag) in group.iter().zip(tags) {
                tagged.extend(tag.map(|tag| (self.key_of(&header.name), tag, header)));
            }
            for (update, _) in group.iter().zip(&published).filter(|(_, result)| result.is_ok()) {
                let is_new = matches!(update.expected, Expected::Nothing | Expected::Anything);
                let new = update.keep.iter().chain(is_new.then_some(&update.transcript));
                created.extend(new.map(|transcript| transcript.header.name.clone()));
            }
            results.extend(published);
            // An appender flushes far too often to be noted each time.
            let noted = group.iter().filter(|update| !matches!(update.expected, Expected::OwnRevision(_)));
            let keys: Vec<_> = noted.map(|update| self.key_and_size(&update.transcript.header)).collect();
            self.note_recent(keys.iter().map(|(key, size)| (key.as_str(), *size)));
            self.storage.sync_names(TRANSCRIPTS)?;
            updates = rest;
            // The transcripts are stored even if this fails, and the next prune or compaction lists them.
            if updates.is_empty() && matches!(self.note_created(&created, work), Err(Error::Interrupted)) {
                return Err(Error::Interrupted);
            }
            step.confirm()?;
        }
        self.summaries().add(&tagged, work);
        Ok(results)
    }

    /// Like [`Self::publish`], for one update.
    pub(in crate::archive) fn publish_single(
        &self,
        update: Update,
        commit: &mut Commit,
        work: &Work,
    ) -> Result<Growth> {
        self.publish(&[update], commit, None, work)?.into_iter().sum()
    }

    pub(in crate::archive) fn key_and_size(&self, header: &Header) -> (String, u64) {
        (self.key_of(&header.name), header.size)
    }

    /// Returns the staged file and its size.
    fn stage(&self, transcript: &Transcript) -> Result<(Box<dyn Staged>, Growth)> {
        let (key, file) = (self.key_of(&transcript.header.name), transcript.encode());
        let stage = || {
            let mut staged = self.storage.with_parity().files.stage(Lifetime::Step)?;
            staged.write_all(&file)?;
            staged.complete(&key)?;
            Ok((staged, self.storage.protected_size(file.len()).cast_signed()))
        };
        stage().map_err(self.storage.failed("write", &key))
    }

    /// `growth` is the size of the staged file.
    fn publish_one(
        &self,
        update: &Update,
        staged: &mut dyn Staged,
        mut growth: Growth,
        sync: bool,
        work: &Work,
    ) -> Result<Growth> {
        let header = &update.transcript.header;
        let key = self.key_of(&header.name);
        let revision = match &update.expected {
            Expected::Nothing => {
                return self.publish_if(staged, header, &Condition::Absent, sync).map(|()| growth);
            }
            Expected::Anything => None,
            Expected::Revision(revision) | Expected::OwnRevision(revision) => Some(revision),
        };
        let is_appender = matches!(update.expected, Expected::OwnRevision(_));
        let _lock = self.lock_to_change(&header.name, is_appender, work)?;
        let Some(revision) = revision else {
            return staged.publish(&key, sync).map(|()| growth).map_err(self.storage.failed("write", &key));
        };
        let current = self.read_file(&key)?.filter(|current| current.header.revision == *revision);
        let current = current.ok_or_else(|| self.changed_meanwhile(&header.name))?;
        if let Some(kept) = &update.keep {
            let (mut staged, size) = self.stage(kept)?;
            self.publish_if(&mut *staged, &kept.header, &Condition::Absent, self.storage.durable)?;
            self.storage.sync_names(TRANSCRIPTS)?;
            growth += size;
        }
        self.publish_if(staged, header, &Condition::Unchanged(current.tag), sync)?;
        Ok(growth - current.size.cast_signed())
    }

    /// Locks a transcript's file, unless somebody else is appending to it. Must be called within a step.
    pub(in crate::archive) fn lock_to_change(
        &self,
        name: &str,
        is_appender: bool,
        work: &Work,
    ) -> Result<Box<dyn Guard>> {
        let key = self.key_of(name);
        let lock = self.storage.lock(Lock::File(&key), work)?;
        if !is_appender
            && self.storage.backend.has_appender(&key).map_err(self.storage.failed("lock", &key))?
        {
            return Err(self.being_appended_to(name));
        }
        Ok(lock)
    }

    fn publish_if(
        &self,
        staged: &mut dyn Staged,
        header: &Header,
        condition: &Condition,
        sync: bool,
    ) -> Result<()> {
        let key = self.key_of(&header.name);
        let outcome = staged.publish_if(&key, condition, sync).map_err(self.storage.failed("write", &key))?;
        if outcome == Outcome::Written {
            return Ok(());
        }
        let unknown = || {
            Error::Store(format!(
                "it is unknown whether {} was written, since the answer was lost; read it to see what it holds",
                self.describe(&header.name)
            ))
        };
        let current = match self.read_file(&key) {
            Err(Error::Store(_) | Error::Damaged(_)) if outcome == Outcome::Unknown => return Err(unknown()),
            other => other?,
        };
        let is_unchanged = match condition {
            Condition::Absent => current.is_none(),
            Condition::Unchanged(tag) => current.as_ref().is_some_and(|current| current.tag == *tag),
        };
        // A request that was repeated may have lost to its own first attempt.
        if current.is_some_and(|current| current.header.revision == header.revision) {
            Ok(())
        } else if outcome == Outcome::Unknown {
            Err(unknown())
        } else if is_unchanged {
            Err(Error::Store(format!(
                "the server declined to write {}; try again",
                self.describe(&header.name)
            )))
        } else {
            Err(self.changed_meanwhile(&header.name))
        }
    }

    pub(in crate::archive) fn changed_meanwhile(&self, name: &str) -> Error {
        Error::Conflict(format!("{} was changed by someone else meanwhile; try again", self.describe(name)))
    }

    pub(in crate::archive) fn being_appended_to(&self, name: &str) -> Error {
        let hint = if self.storage.backend.is_remote() {
            format!(
                " (a writer that was killed or lost its connection holds the name for {LEASE_SECONDS} seconds)"
            )
        } else {
            String::new()
        };
        Error::Conflict(format!(
            "{} is open for appending elsewhere; wait until that is closed, or use another name{hint}",
            self.describe(name)
        ))
    }
}
