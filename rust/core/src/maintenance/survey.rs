//! What a copy must know of a snapshot or a transcript, to tell without reading it that the target has it whole.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::roots::{Keys, Root};
use crate::archive::TRANSCRIPTS;
use crate::backend::{Storage, Summaries};
use crate::hash::{Algorithm, Digest};
use crate::store::{PINS, SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

/// The state of a root, and the files that it needs. [`Root`] explains the sets.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    /// A hash of its name, its version and its time. It is the same in a store that has a current copy.
    state: Digest,
    pub blobs: BTreeSet<Digest>,
    pub frames: BTreeSet<Digest>,
    pub mentioned: BTreeSet<Digest>,
}

impl From<&Root> for Summary {
    fn from(root: &Root) -> Self {
        let state = format!("{}\n{} {}", root.label(), root.version, root.modified);
        Self {
            state: Algorithm::Blake3.hash(state.as_bytes()),
            blobs: root.blobs.clone(),
            frames: root.text.frames().collect(),
            mentioned: root.mentioned.clone(),
        }
    }
}

/// Some roots of a store, with a summary for each snapshot and transcript that reads without a fault.
#[derive(Default)]
pub(super) struct Survey {
    pub keys: Keys,
    pub summaries: HashMap<String, Summary>,
}

impl Survey {
    /// A survey in which every root has yet to be read.
    pub fn unread(keys: Keys) -> Self {
        Self { keys, summaries: HashMap::new() }
    }

    /// The keys that have no summary.
    pub fn rest(&self) -> Keys {
        Keys::of(self.keys.iter().filter(|key| !self.summaries.contains_key(*key)).cloned())
    }

    /// Returns the roots that are in the same state in another store and damaged in neither, and the keys of the rest.
    pub fn split_current(&self, other: &Self, damaged: &Keys, damaged_there: &Keys) -> (Vec<&Summary>, Keys) {
        let states: HashSet<Digest> =
            other.without(damaged_there).map(|(_, summary)| summary.state).collect();
        let current: HashMap<_, _> =
            self.without(damaged).filter(|(_, summary)| states.contains(&summary.state)).collect();
        let rest = Keys::of(self.keys.iter().filter(|key| !current.contains_key(key)).cloned());
        (current.into_values().collect(), rest)
    }

    fn without(&self, keys: &Keys) -> impl Iterator<Item = (&String, &Summary)> {
        self.summaries.iter().filter(|(key, _)| !keys.contains(key))
    }
}

impl Store {
    /// Surveys every root. The summaries of a bucket are kept in `keeper` for the next time.
    pub(super) fn survey(&self, keeper: &Storage, work: &Work) -> Result<Survey> {
        let mut survey = Survey::unread(Keys::of(self.storage.keys_in(PINS)?));
        let (store, alone) = (self.caching_frames(), &work.alone());
        for folder in [SNAPSHOTS, TRANSCRIPTS] {
            let all = Summaries::for_copy(&self.storage, folder, keeper).all(work, |key| {
                match store.root(key, alone)? {
                    // Such a root is left to those who read it again, and say what is wrong.
                    Some(root) if root.damage.is_some() || root.is_stray => Err(Error::Damaged(key.into())),
                    root => Ok(root.as_ref().map(Summary::from)),
                }
            })?;
            survey.keys.extend(all.unreadable.into_iter().map(|(key, _)| key));
            survey.keys.extend(all.found.iter().map(|(key, _)| key.clone()));
            survey.summaries.extend(all.found);
        }
        Ok(survey)
    }
}
