//! Works out what an erasure is after: the file, what was derived from it, and the blobs that hold parts of those.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;
use std::path::Path;

use super::roots::{Keys, RootKind};
use crate::archive::Reader;
use crate::blobs::{BlobFile, FileType, Stem};
use crate::erasure::{Needle, Needles, Tombstone, Tombstones};
use crate::hash::{Algorithm, Digest};
use crate::pack::{HashSearch, Part, Source, decompress_once, open_source};
use crate::snapshots::{Reference, each_part, has_text_from, without_erased};
use crate::store::{SNAPSHOTS, Store};
use crate::work::Work;
use crate::{Error, Result};

const READ_AT_ONCE: u64 = 1 << 20;
const ALGORITHMS: [Algorithm; 2] = [Algorithm::Sha256, Algorithm::Blake3];
/// This much of a blob tells its type, and whether it begins like a file.
const START_LEN: u64 = 384;
/// A longer blob that no text uses is a file, in which a secret can only stand by chance.
const MAX_SECRET_BLOB: u64 = 1 << 20;

pub enum Unwanted {
    Content(Vec<u8>),
    Reference(Reference),
    Secrets(Vec<Vec<u8>>),
}

fn references(digests: [Digest; 2]) -> BTreeSet<String> {
    ALGORITHMS
        .into_iter()
        .zip(digests)
        .map(|(algorithm, digest)| Reference { algorithm, digest }.to_string())
        .collect()
}

impl Store {
    /// Returns the file's tombstone first, and then those of the files that were derived from it.
    pub(super) fn tombstones_for(&self, unwanted: Unwanted, work: &Work) -> Result<Vec<Tombstone>> {
        if let Unwanted::Secrets(secrets) = &unwanted {
            let texts = Tombstones::read(&self.blobs, work)?.needles.texts.add(secrets)?;
            return Ok(vec![Tombstone { texts, ..Tombstone::new(None, BTreeSet::new()) }]);
        }
        let (mut texts, mut derived) = (Vec::new(), Vec::new());
        self.each_root(work, |root| {
            texts.extend((root.kind != RootKind::Pin).then_some((root.kind, root.name, root.key)));
            derived.extend(root.derived);
            Ok(())
        })?;
        // Neighbours are the likeliest to share frames.
        texts.sort();
        let keys: Vec<&str> = texts.iter().map(|(.., key)| &**key).collect();
        let earlier = Tombstones::read(&self.blobs, work)?.all;
        let mut all = vec![match unwanted {
            Unwanted::Content(content) if !self.is_media(&content)? => {
                self.tombstone_of_source(&content, &keys, &derived, &earlier, work)?
            }
            unwanted => self.tombstone_of(unwanted, &keys, &earlier, work)?,
        }];
        let (origin, mut next) = (all[0].blobs.last().cloned(), 0);
        while let Some(blobs) = all.get(next).map(|tombstone| tombstone.blobs.clone()) {
            for (_, copy) in derived.iter().filter(|(original, _)| blobs.contains(original)) {
                if all.iter().all(|tombstone| !tombstone.blobs.contains(&copy.to_string())) {
                    let tombstone = self.tombstone_of(Unwanted::Reference(*copy), &keys, &earlier, work)?;
                    all.push(Tombstone { origin: origin.clone(), ..tombstone });
                }
            }
            next += 1;
        }
        // An interrupted run may have removed what said that these belong to the file.
        all.extend(
            earlier.into_iter().filter(|tombstone| tombstone.origin.is_some() && tombstone.origin == origin),
        );
        Ok(all)
    }

    fn tombstone_of(
        &self,
        unwanted: Unwanted,
        keys: &[&str],
        earlier: &[Tombstone],
        work: &Work,
    ) -> Result<Tombstone> {
        let content = match unwanted {
            Unwanted::Content(content) => content,
            Unwanted::Secrets(_) => return Err(Error::Argument("a secret is no file".into())),
            Unwanted::Reference(reference) => {
                let Some(content) = self.content_of(reference, keys, work)? else {
                    let known =
                        earlier.iter().filter(|tombstone| tombstone.blobs.contains(&reference.to_string()));
                    let by_hash = || Tombstone::new(None, [reference.to_string()].into());
                    return Ok(known
                        .max_by_key(|tombstone| tombstone.file.is_some())
                        .cloned()
                        .unwrap_or_else(by_hash));
                };
                content
            }
        };
        Ok(Tombstone::new(
            Some(Needle::new(&content)?),
            references(ALGORITHMS.map(|each| each.hash(&content))),
        ))
    }

    /// Returns the tombstone of a file that is not media, if anything was derived from it. It has only the file's
    /// hashes, since searching for a log file's content would blank its own archived copy.
    fn tombstone_of_source(
        &self,
        content: &[u8],
        keys: &[&str],
        derived: &[(String, Reference)],
        earlier: &[Tombstone],
        work: &Work,
    ) -> Result<Tombstone> {
        let digests = ALGORITHMS.map(|each| each.hash(content));
        let tombstone = Tombstone::new(None, references(digests));
        // An interrupted run may have removed all that named the file.
        if derived.iter().any(|(original, _)| tombstone.blobs.contains(original))
            || earlier.iter().any(|earlier| !earlier.blobs.is_disjoint(&tombstone.blobs))
        {
            return Ok(tombstone);
        }
        for key in keys.iter().filter(|key| key.starts_with(SNAPSHOTS)) {
            match self.all_records(key, work) {
                Ok(Some(records)) if has_text_from(&records, &digests[0]) => return Ok(tombstone),
                Ok(_) | Err(Error::Damaged(_)) => work.check()?,
                Err(error) => return Err(error),
            }
        }
        Err(Error::Argument(
            "this file is no picture, PDF, sound or video, and no conversation has anything that was made from it; \
             `archive rm` removes a transcript"
                .into(),
        ))
    }

    /// Gives `target` a tombstone for each attachment of these roots that was derived from a file it has erased.
    pub(super) fn extend_erasures(&self, target: &Self, keys: &Keys, work: &Work) -> Result<()> {
        let mut known = Tombstones::read(&target.blobs, work)?.all;
        if known.is_empty() {
            return Ok(());
        }
        let mut derived = Vec::new();
        self.each_root_of(SNAPSHOTS, &keys.in_folder(SNAPSHOTS), work, |root| {
            derived.extend(root.derived);
            Ok(())
        })?;
        let mut commit = target.blobs.commit();
        for (original, copy) in derived {
            let of = |blob: &String| known.iter().find(|tombstone| tombstone.blobs.contains(blob));
            let (Some(erased), None) = (of(&original), of(&copy.to_string())) else { continue };
            let origin = erased.origin.clone().or(Some(original));
            let tombstone =
                Tombstone { origin, ..self.tombstone_of(Unwanted::Reference(copy), &[], &[], work)? };
            let _step = commit.step(work)?;
            tombstone.write(&target.blobs)?;
            known.push(tombstone);
        }
        Ok(())
    }

    fn is_media(&self, content: &[u8]) -> Result<bool> {
        let has_blob = || self.blobs.find(self.blobs.algorithm().hash(content), FileType::UNKNOWN);
        Ok(FileType::of(content) != FileType::UNKNOWN || has_blob()?.is_some())
    }

    fn content_of(&self, reference: Reference, keys: &[&str], work: &Work) -> Result<Option<Vec<u8>>> {
        let mut buffer = Vec::new();
        match self.resolve(reference, work)?.map(|blob| self.blobs.read_batch(&[blob], &mut buffer)) {
            None | Some(Err(Error::Corrupt { .. })) => {}
            Some(contents) => return Ok(Some(contents?.concat())),
        }
        // Small media has no blob.
        for key in keys {
            let mut search = HashSearch::new(reference.algorithm, reference.digest);
            match self.each_part_of(key, work, |part| search.push(part, work)) {
                Err(Error::Damaged(_)) => {}
                other => other?,
            }
            if let Some(content) = search.finish(work)? {
                return Ok(Some(content));
            }
        }
        Ok(None)
    }

    /// Hands the parts of a snapshot's or a transcript's text to `visit`.
    fn each_part_of(&self, key: &str, work: &Work, mut visit: impl FnMut(Part) -> Result<()>) -> Result<()> {
        if key.starts_with(SNAPSHOTS) {
            return self.all_records(key, work)?.map_or(Ok(()), |text| each_part(&text, visit));
        }
        let Some(transcript) = self.archive.read_key(key)? else { return Ok(()) };
        let mut reader = Reader::new(&self.archive, Some(transcript.header), transcript.manifest);
        reader.walk(0..reader.size(), false, &work.without_progress(), |each| visit(each.part))
    }

    /// Returns whether a snapshot has an erased file as an attachment or as extracted text, and the version of the snapshot.
    pub(super) fn names_erased(
        &self,
        key: &str,
        records: &[u8],
        needles: &Needles,
        work: &Work,
    ) -> Result<(bool, String)> {
        let is_in_text =
            |digest: &Digest| memchr::memmem::find(records, digest.to_string().as_bytes()).is_some();
        let Some(root) = self.root(key, work)? else { return Ok((false, String::new())) };
        if !needles.sha256.iter().chain(&needles.blobs).any(is_in_text) {
            return Ok((false, root.version));
        }
        if needles.sha256.iter().any(|sha256| has_text_from(records, sha256)) {
            return Ok((true, root.version));
        }
        let body = self.read_snapshot(key, work)?.map(|(_, body)| body).unwrap_or_default();
        let is_needed = needles.blobs.iter().any(|digest| root.blobs.contains(digest));
        Ok((is_needed || without_erased(&body, needles, &self.blobs, work)?.0 != body, root.version))
    }

    /// Finds the blobs that hold a part of a file, among those that no text uses.
    pub(super) fn loose_parts(
        &self,
        needles: &Needles,
        used: &HashSet<Stem>,
        work: &Work,
    ) -> Result<Vec<Digest>> {
        let mut files = if needles.has_content() { self.blobs.list()? } else { Vec::new() };
        files.retain(|file| !used.contains(&file.stem));
        let found = work.map(files, usize::MAX, |buffer: &mut Vec<u8>, file| {
            if !self.is_part(&file, needles)? {
                return Ok(None);
            }
            let hashed = self.blobs.hash_file(&file.key, [self.blobs.algorithm()], buffer, work);
            Ok(self.storage.unless_damaged(&file.key, hashed)?.map(|[digest]| digest))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    fn is_part(&self, file: &BlobFile, needles: &Needles) -> Result<bool> {
        let size = self.storage.files.content_size(file.stored_size);
        let may_hold_secret = !needles.texts.is_empty() && size <= MAX_SECRET_BLOB;
        if !may_hold_secret && needles.all.iter().all(|needle| size > 2 * needle.size() + START_LEN) {
            return Ok(false);
        }
        let start = self.blobs.peek(&file.key, START_LEN)?;
        let may_be = FileType::of(&start) == FileType::UNKNOWN
            || needles.all.iter().any(|needle| needle.has_part(&start));
        Ok(may_be && needles.is_part(&self.blobs.peek(&file.key, self.blobs.size_in(file)?)?))
    }

    /// Returns the files on this machine that changed transcripts were added from, and that hold one of the needles.
    pub(super) fn originals_with(
        &self,
        needles: &Needles,
        holders: &BTreeSet<String>,
        work: &Work,
    ) -> Result<BTreeSet<String>> {
        let headers = self.archive.list("", work)?.found.into_iter();
        let changed = headers.filter(|header| header.erased.is_some() || holders.contains(&header.name));
        let paths: BTreeSet<String> = changed.filter_map(|header| header.origin).collect();
        let has_needle = |path: &String| {
            let (source, _) = open_source(Source::Path(Path::new(path))).ok()?;
            let (mut content, mut text) = (decompress_once(source).ok()?.0, Vec::new());
            while work.check().is_ok() && content.by_ref().take(READ_AT_ONCE).read_to_end(&mut text).ok()? > 0
            {
                if !needles.texts.find(&text).is_empty() {
                    return Some(());
                }
                text.drain(..text.len().saturating_sub(needles.texts.reach));
            }
            None
        };
        let found = work.map(Vec::from_iter(paths), usize::MAX, |(): &mut (), path| {
            Ok((Path::new(&path).is_file() && has_needle(&path).is_some()).then_some(path))
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Names blobs by both kinds of hash. One that cannot be read keeps only the store's.
    pub(super) fn references_of(&self, digests: &BTreeSet<Digest>, work: &Work) -> Result<BTreeSet<String>> {
        let mut all: BTreeSet<String> = digests.iter().map(|digest| self.blobs.reference(digest)).collect();
        for blob in self.blobs.existing(digests.iter().map(|digest| (*digest, FileType::UNKNOWN)), work)? {
            let key = self.blobs.key(&blob.digest, blob.file_type);
            let hashed = self.blobs.hash_file(&key, ALGORITHMS, &mut Vec::new(), work);
            all.extend(self.storage.unless_damaged(&key, hashed)?.into_iter().flat_map(references));
        }
        Ok(all)
    }
}
