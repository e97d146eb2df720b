//! Brings back what damaged roots need, from the files that were once added, packed or attached.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use super::damage::Damage;
use super::roots::RootKind;
use crate::archive::{Batch, Header, Healer, Input, Original, TRANSCRIPTS, nanoseconds};
use crate::blobs::{Blob, FileType};
use crate::erasure::Needles;
use crate::hash::Digest;
use crate::pack::{Part, Source, Splitter};
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

const READ_AT_ONCE: usize = 8 << 20;

pub struct OriginalFile {
    pub path: PathBuf,
    /// Its whole path as a name of the archive, without the suffix of a compressed file.
    pub name: String,
    pub decompress: bool,
}

impl OriginalFile {
    fn open(&self, erased: &Arc<Needles>, work: &Work) -> Result<Input<'_>> {
        Input::open(Source::Path(&self.path), self.decompress, erased, &work.without_progress())
    }

    /// The names that it gets if a folder above it is added, the longest first.
    fn names(&self) -> impl Iterator<Item = &str> {
        let starts = self.name.match_indices('/').map(|(at, _)| at + 1);
        [0].into_iter().chain(starts).map(|start| &self.name[start..])
    }

    /// How many parts at the end of its path are those of a name.
    fn likeness(&self, name: &str) -> usize {
        self.name.rsplit('/').zip(name.rsplit('/')).take_while(|(own, other)| own == other).count()
    }

    fn size_and_time(&self) -> Option<(u64, i128)> {
        let metadata = self.path.metadata().ok()?;
        Some((metadata.len(), nanoseconds(metadata.modified().ok()?)))
    }
}

/// The files by what they may share with a transcript.
struct Candidates<'a> {
    by_name: HashMap<&'a str, Vec<&'a OriginalFile>>,
    by_size: HashMap<u64, Vec<&'a OriginalFile>>,
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

impl<'a> Candidates<'a> {
    fn new(files: &'a [OriginalFile]) -> Self {
        let (mut by_name, mut by_size) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for file in files {
            by_name.entry(last_part(&file.name)).or_default().push(file);
            by_size.entry(file.size_and_time().map_or(0, |(size, _)| size)).or_default().push(file);
        }
        Self { by_name, by_size }
    }

    /// The one file whose path is most like a name.
    fn named(&self, name: &str) -> Option<&'a OriginalFile> {
        let files = self.by_name.get(last_part(name))?;
        let best = files.iter().map(|file| file.likeness(name)).max()?;
        let mut best = files.iter().filter(|file| file.likeness(name) == best);
        best.next().copied().filter(|_| best.next().is_none())
    }

    /// Each file that may hold a transcript, with whether its name or time says so. The likeliest come first.
    fn of(&self, header: &Header) -> Vec<(&'a OriginalFile, bool)> {
        let base = header.name.rsplit_once(".~").map_or(&*header.name, |(base, _)| base);
        let others = self.by_name.get(last_part(base)).into_iter().chain(self.by_size.get(&header.size));
        let is_dated =
            |file: &OriginalFile| file.size_and_time().is_some_and(|(_, time)| time == header.modified);
        let mut others: Vec<_> = others.flatten().map(|file| (*file, is_dated(file))).collect();
        others.sort_by_key(|(_, is_dated)| !is_dated);
        self.named(&header.name).map(|file| (file, true)).into_iter().chain(others).collect()
    }
}

impl Store {
    /// Restores transcripts and blobs from original files.
    /// `lost` are the names that the inventory has, and whose files are gone or may be damaged.
    pub(super) fn heal_from_files(
        &self,
        files: &[OriginalFile],
        mut damage: Damage,
        lost: &BTreeSet<String>,
        erased: &Arc<Needles>,
        work: &Work,
    ) -> Result<()> {
        let candidates = Candidates::new(files);
        self.add_again(files, &candidates, &damage, lost, work)?;
        let mut healer = Healer::new(&self.archive);
        let mut damaged: Vec<_> =
            damage.roots.iter().filter(|(_, root)| root.kind == RootKind::Transcript).collect();
        damaged.sort_by_key(|(_, root)| &root.name);
        for (key, _) in damaged {
            let Some(transcript) = self.archive.read_key(key)? else { continue };
            if !healer.lacks_text(&transcript, work)? {
                continue;
            }
            for (file, is_named) in candidates.of(&transcript.header) {
                let open = || Ok(file.open(erased, work)?.content as Box<dyn Read>);
                if healer.add(&transcript, &Original { open: &open, is_named }, work)? {
                    break;
                }
            }
        }
        healer.commit(work)?;
        damage = self.damage_left(&damage, work)?;
        let blobs = damage.media_faults().filter_map(|fault| fault.digest);
        let mut wanted: HashSet<Digest> = blobs.filter(|digest| !erased.has_blob(digest)).collect();
        for file in files {
            if wanted.is_empty() {
                break;
            }
            match self.restore_blobs(file, &mut wanted, work) {
                // One file that cannot be read says nothing of the others.
                Err(Error::Io { .. }) => {}
                other => other?,
            }
        }
        Ok(())
    }

    /// Adds the files again whose transcripts have vanished, or whose own files are damaged.
    fn add_again(
        &self,
        files: &[OriginalFile],
        candidates: &Candidates,
        damage: &Damage,
        lost: &BTreeSet<String>,
        work: &Work,
    ) -> Result<()> {
        let mut found: HashMap<&str, &OriginalFile> =
            lost.iter().filter_map(|name| Some((&**name, candidates.named(name)?))).collect();
        // A store of format 2 has no inventory, but a file's key proves its name.
        let keys: HashSet<_> =
            damage.unreadable.iter().map(|(key, _)| key).filter(|key| key.starts_with(TRANSCRIPTS)).collect();
        for file in files.iter().filter(|_| !keys.is_empty()) {
            let names = file.names().filter(|name| keys.contains(&self.archive.key_of(name)));
            found.extend(names.filter_map(|name| Some((name, candidates.named(name)?))));
        }
        if found.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::new(&self.archive, work)?;
        for (name, file) in found.keys().collect::<BTreeSet<_>>().into_iter().map(|name| (name, found[name]))
        {
            match batch.add(Source::Path(&file.path), name, file.decompress, &work.without_progress()) {
                Err(Error::Io { .. }) => {}
                other => other?,
            }
            if batch.is_full() {
                batch.commit(work)?;
            }
        }
        batch.commit(work).map(drop)
    }

    /// Writes the wanted blobs that a file is or holds as base64, and takes them out of `wanted`.
    fn restore_blobs(&self, file: &OriginalFile, wanted: &mut HashSet<Digest>, work: &Work) -> Result<()> {
        let (blobs, mut commit) = (&self.blobs, self.blobs.commit());
        let all = wanted.clone();
        let mut splitter = Splitter::trusting(blobs, Arc::new(move |digest| !all.contains(digest)));
        let (mut content, mut hasher) =
            (file.open(&Arc::default(), work)?.content, blobs.algorithm().hasher());
        let (mut text, mut small, mut is_last) = (Vec::new(), Vec::new(), false);
        while !is_last {
            let len =
                content.by_ref().take(READ_AT_ONCE as u64).read_to_end(&mut text).map_err(Error::stream)?;
            hasher.update(&text[text.len() - len..]);
            is_last = len < READ_AT_ONCE;
            let taken =
                splitter.split(&text, is_last, READ_AT_ONCE, &mut commit, work, |part| match part {
                    Part::Text(_) => {}
                    Part::Stored { pointer, .. } => drop(wanted.remove(&pointer.blob.digest)),
                    // Pack and snapshots make blobs of payloads that are too small for the archive to.
                    Part::Small { bytes, .. } => {
                        let digest = blobs.algorithm().hash(bytes);
                        let blob = Blob { digest, file_type: FileType::of(bytes), size: bytes.len() as u64 };
                        small.extend(wanted.remove(&digest).then(|| (blob, bytes.to_vec())));
                    }
                })?;
            text.drain(..taken);
        }
        for (blob, bytes) in &small {
            let mut step = commit.step(work)?;
            blobs.write_batch([(blob, &bytes[..])])?;
            step.add([blob])?;
        }
        if wanted.remove(&hasher.finish()) {
            let (mut content, mut writer) = (file.open(&Arc::default(), work)?.content, blobs.writer()?);
            while content.by_ref().take(READ_AT_ONCE as u64).read_to_end(&mut text).map_err(Error::stream)?
                > 0
            {
                writer.write(&std::mem::take(&mut text))?;
            }
            commit.step(work)?.add([&writer.blob()])?;
            writer.finish(work)?;
        }
        commit.sync_blobs()
    }
}
