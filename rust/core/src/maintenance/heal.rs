//! Brings back what damaged roots need, from another store. A blob or a frame is proven by its hash.

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use super::damage::{Damage, Inspection};
use super::roots::RootKind;
use crate::Result;
use crate::archive::{Added, Batch, Header, Healer, Original, TextStream};
use crate::blobs::{Blob, BlobKind, FileType, Transfer, Verifier};
use crate::erasure::{Needles, Scrubbed};
use crate::hash::Digest;
use crate::store::Store;
use crate::work::Work;

impl Store {
    /// Commits a batch, and removes the damaged frames that it has made unneeded.
    pub fn commit_batch(&self, batch: &mut Batch, work: &Work) -> Result<Vec<Result<Added>>> {
        let added = batch.commit(work)?;
        let stems = batch.take_damaged_frames().iter().map(|digest| self.blobs.stem(digest)).collect();
        self.discard_damaged(&stems, work).map(|_| added)
    }

    /// Restores blobs, frames and lost text from `source`, and returns the damage that is left. It does not restore
    /// the files of roots.
    pub(super) fn heal_from(
        &self,
        source: &Self,
        mut damage: Damage,
        erased: &Arc<Needles>,
        work: &Work,
    ) -> Result<Damage> {
        // A frame that comes back may be a page, which then shows what else is needed.
        while self.restore_files(source, &damage, erased, work)? > 0 {
            damage = self.damage_left(&damage, work)?;
        }
        if self.fill_gaps(source, &damage, erased, work)? {
            damage = self.damage_left(&damage, work)?;
            if self.restore_files(source, &damage, erased, work)? > 0 {
                damage = self.damage_left(&damage, work)?;
            }
        }
        Ok(damage)
    }

    /// Looks again at the roots that were damaged.
    pub(super) fn damage_left(&self, damage: &Damage, work: &Work) -> Result<Damage> {
        let (keys, verifier) = (damage.keys(), Verifier::default());
        let inspection = Inspection { keys: Some(&keys), verifier: Some(&verifier), on_total: &|_| {} };
        self.find_damage(&inspection, drop, &work.without_progress())
    }

    /// Copies the lost blobs and frames that `source` has, and returns how many they are.
    fn restore_files(&self, source: &Self, damage: &Damage, erased: &Needles, work: &Work) -> Result<usize> {
        let is_same_hash = source.blobs.algorithm() == self.blobs.algorithm();
        let (mut restored, mut blobs, mut commit) = (0, Vec::new(), self.blobs.commit());
        for (fault, digest) in damage.faults.iter().filter_map(|fault| Some((fault, fault.digest?))) {
            if fault.blob_kind == BlobKind::Media {
                blobs.extend((!erased.has_blob(&digest)).then_some(digest));
                continue;
            }
            let key = source.archive.frames.key_of(&digest);
            let file = source.storage.unless_damaged(&key, source.storage.read_whole(&key))?;
            if let Some(file) = file.filter(|file| self.blobs.algorithm().hash(file) == digest) {
                let frame = Blob { digest, file_type: FileType::UNKNOWN, size: file.len() as u64 };
                let mut step = commit.step(work)?;
                self.archive.frames.write_batch([(&frame, &file[..])])?;
                step.add_in(&self.archive.frames, [&frame])?;
                restored += 1;
            }
        }
        commit.sync_blobs()?;
        if blobs.is_empty() {
            return Ok(restored);
        }
        if !is_same_hash {
            let digests = source.by_hash(self.blobs.algorithm(), |_| true, work)?;
            blobs = blobs.iter().filter_map(|digest| digests.get(digest).copied()).collect();
        }
        let wanted: HashMap<_, Digest> =
            blobs.into_iter().map(|digest| (source.blobs.stem(&digest), digest)).collect();
        let files = source.blobs.list()?.into_iter();
        let files = files.filter_map(|file| wanted.get(&file.stem).map(|digest| (file, Some(*digest))));
        let verifier = Verifier::default();
        let mut transfer =
            Transfer::new(&source.blobs, &self.blobs, &verifier, |digest| erased.has_blob(digest));
        transfer.send(files.collect(), &work.without_progress())?;
        Ok(restored + transfer.sent)
    }

    /// Fills the gaps of transcripts from the source's text, however that is cut into frames. Returns whether it
    /// has healed any.
    fn fill_gaps(&self, source: &Self, damage: &Damage, erased: &Arc<Needles>, work: &Work) -> Result<bool> {
        let mut damaged: Vec<_> =
            damage.roots.iter().filter(|(_, root)| root.kind == RootKind::Transcript).collect();
        if damaged.is_empty() {
            return Ok(false);
        }
        damaged.sort_by_key(|(_, root)| &root.name);
        let (headers, archive) = (source.archive.list("", work)?.found, source.archive.caching_frames());
        let mut candidates = HashMap::<String, Vec<&Header>>::new();
        for header in &headers {
            for sign in signs_of(header) {
                candidates.entry(sign).or_default().push(header);
            }
        }
        let (mut healer, mut has_healed) = (Healer::new(&self.archive), false);
        for (key, _) in damaged {
            let Some(transcript) = self.archive.read_key(key)? else { continue };
            let own = &transcript.header;
            for other in signs_of(own).iter().filter_map(|each| candidates.get(each)).flatten() {
                let Ok(Some(copy)) = archive.read(&other.name) else { continue };
                let open = || {
                    let text = TextStream::whole(&archive, &copy.manifest, work);
                    Ok(Box::new(Scrubbed::new(text, erased)) as Box<dyn Read>)
                };
                let is_named = other.id == own.id || other.name == own.name && other.modified == own.modified;
                if healer.add(&transcript, &Original { open: &open, is_named }, work)? {
                    has_healed = true;
                    break;
                }
            }
        }
        healer.commit(work).map(|()| has_healed)
    }
}

/// What another transcript may share with this one if it is a copy, the strongest sign first.
fn signs_of(header: &Header) -> [String; 3] {
    [
        format!("id {}", header.id),
        format!("name {}", header.name),
        format!("size {} {}", header.size, header.lines),
    ]
}
