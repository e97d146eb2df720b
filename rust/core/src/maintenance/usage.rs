//! Says what takes the space: for each root what it alone needs, and what it shares with others.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde::Serialize;

use super::roots::{ROOT_FOLDERS, RootKind};
use crate::Result;
use crate::blobs::{Blobs, Stem};
use crate::hash::{Algorithm, Digest};
use crate::snapshots::Reference;
use crate::store::Store;
use crate::work::Work;

#[derive(Default, Serialize)]
pub struct DiskUsage {
    media_bytes: u64,
    /// The frames, and the files of the roots.
    text_bytes: u64,
    conversion_bytes: u64,
    /// The part of all these that nothing needs.
    unneeded_bytes: u64,
    entries: Vec<UsageEntry>,
    unreadable: Vec<String>,
}

#[derive(Serialize)]
struct UsageEntry {
    kind: RootKind,
    name: String,
    own_bytes: u64,
    shared_bytes: u64,
}

/// A frame's length, and each range of it that an entry uses.
type FrameUsers = (u32, Vec<(Range<u32>, usize)>);

impl Store {
    /// With `needing`, the entries are only those that need that blob. `on_total` gets what the progress counts up to.
    pub fn disk_usage(
        &self,
        needing: Option<Reference>,
        on_total: &dyn Fn(u64),
        work: &Work,
    ) -> Result<DiskUsage> {
        let wanted = needing.map(|reference| self.existing_blob(reference, work)).transpose()?;
        let mut file_sizes = HashMap::new();
        for folder in ROOT_FOLDERS {
            file_sizes.extend(self.storage.entries(folder)?.into_iter().map(|entry| (entry.key, entry.size)));
        }
        let mut usage = DiskUsage { text_bytes: file_sizes.values().sum(), ..DiskUsage::default() };
        on_total(usage.text_bytes);

        let mut blobs = HashMap::<Digest, Vec<usize>>::new();
        let mut frames = HashMap::<Digest, FrameUsers>::new();
        let (mut by_sha256, mut done) = (Vec::new(), 0);
        let entries = &mut usage.entries;
        let unreadable = self.each_root(work, |root| {
            // The pieces of a pin follow each other.
            if entries.last().is_none_or(|last| (last.kind, &last.name) != (root.kind, &root.name)) {
                entries.push(UsageEntry { kind: root.kind, name: root.name, own_bytes: 0, shared_bytes: 0 });
            }
            let (index, size) = (entries.len() - 1, file_sizes.remove(&root.key).unwrap_or(0));
            entries[index].own_bytes += size;
            for digest in root.blobs.iter().chain(&root.mentioned) {
                blobs.entry(*digest).or_default().push(index);
            }
            by_sha256.extend(root.mentioned_by_sha256.iter().map(|sha256| (*sha256, index)));
            for (digest, len, ranges) in root.text.ranges() {
                let (_, users) = frames.entry(digest).or_insert((len, Vec::new()));
                users.extend(ranges.iter().map(|range| (range.clone(), index)));
            }
            done += size;
            work.set_done(done);
            Ok(())
        })?;
        usage.unreadable = unreadable.into_iter().map(|(_, cause)| cause).collect();
        if !by_sha256.is_empty() {
            let digests = self.by_hash(Algorithm::Sha256, |_| true, work)?;
            for (sha256, index) in by_sha256 {
                if let Some(digest) = digests.get(&sha256) {
                    blobs.entry(*digest).or_default().push(index);
                }
            }
        }

        let (mut media_sizes, frame_sizes) =
            (stored_sizes(&self.blobs)?, stored_sizes(&self.archive.frames)?);
        usage.media_bytes = media_sizes.values().sum();
        // A conversion stays and goes with its blob, so it is charged to the same roots.
        for file in self.conversions()? {
            usage.conversion_bytes += file.stored_size;
            *media_sizes.entry(file.stem).or_default() += file.stored_size;
        }
        usage.text_bytes += frame_sizes.values().sum::<u64>();
        usage.unneeded_bytes = media_sizes.values().chain(frame_sizes.values()).sum();
        for (digest, users) in &blobs {
            let size = media_sizes.get(&self.blobs.stem(digest)).copied().unwrap_or(0);
            usage.charge(size, &users.iter().copied().collect());
        }
        for (digest, users) in frames {
            usage.charge_frame(frame_sizes.get(&self.blobs.stem(&digest)).copied().unwrap_or(0), users);
        }
        if let Some(blob) = wanted {
            let users: BTreeSet<_> = blobs.remove(&blob.digest).unwrap_or_default().into_iter().collect();
            let all = std::mem::take(&mut usage.entries).into_iter().enumerate();
            usage.entries = all.filter(|(index, _)| users.contains(index)).map(|(_, entry)| entry).collect();
        }
        Ok(usage)
    }
}

fn stored_sizes(files: &Blobs) -> Result<HashMap<Stem, u64>> {
    // A PNG has two files if `compact --media` was killed while it replaced one.
    let mut sizes = HashMap::new();
    for file in files.list()? {
        *sizes.entry(file.stem).or_default() += file.stored_size;
    }
    Ok(sizes)
}

impl DiskUsage {
    fn charge(&mut self, size: u64, users: &BTreeSet<usize>) {
        self.unneeded_bytes -= size;
        for index in users {
            let entry = &mut self.entries[*index];
            *if users.len() == 1 { &mut entry.own_bytes } else { &mut entry.shared_bytes } += size;
        }
    }

    /// A frame is compressed as a whole, so each byte of its content counts as an equal part of its file.
    fn charge_frame(&mut self, size: u64, (len, ranges): FrameUsers) {
        let mut edges: Vec<(u32, bool, usize)> = ranges
            .into_iter()
            .flat_map(|(range, index)| [(range.start, true, index), (range.end, false, index)])
            .collect();
        edges.sort_unstable();
        let stored_up_to = |offset: u32| size * u64::from(offset) / u64::from(len.max(1));
        let (mut users, mut done) = (BTreeSet::new(), 0);
        for (offset, is_start, index) in edges {
            let reached = stored_up_to(offset);
            if reached > done && !users.is_empty() {
                self.charge(reached - done, &users);
            }
            done = reached;
            if is_start {
                users.insert(index);
            } else {
                users.remove(&index);
            }
        }
    }
}
