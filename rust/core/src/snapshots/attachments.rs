//! Attachments as blobs: written once, and read only when they are needed.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::references::Reference;
use crate::blobs::{Blob, BlobReader, Blobs, Commit, FileType, Step};
use crate::fork::without_fork;
use crate::hash::Digest;
use crate::media::{Chunks, Content, Declared, Media, MediaId, ReadAt, Seekable};
use crate::store::Store;
use crate::work::{Work, batches};
use crate::{Error, Result};

/// A smaller attachment is hashed first, so that one which is there already is not written at all.
const STREAM_FROM: u64 = 8 << 20;
/// These limit what one step writes, so that it is short and holds little in memory.
const STEP_BLOBS: usize = 256;
const STEP_BYTES: usize = 64 << 20;

/// The living attachments that this handle has stored or loaded. A save need not compare them with their blobs.
#[derive(Default)]
pub(crate) struct StoredMedia(Mutex<HashSet<MediaId>>);

impl StoredMedia {
    fn insert(&self, media: &Media) {
        without_fork(|| {
            let mut ids = self.0.lock();
            // Dropped attachments make room before the set grows, so its size follows that of the living.
            if ids.len() == ids.capacity() {
                ids.retain(MediaId::is_alive);
                let living = ids.len();
                ids.reserve(living);
            }
            ids.insert(media.id());
        });
    }

    pub fn contains(&self, media: &Media) -> bool {
        without_fork(|| self.0.lock().contains(&media.id()))
    }
}

fn likely_type(media: &Media) -> FileType {
    FileType::from_mime_type(media.facts.media_type.mime_type)
}

impl Store {
    /// Stores an attachment, and returns one that reads from the store.
    pub fn put(&self, media: &Media, name: Option<&str>, work: &Work) -> Result<Media> {
        self.put_all(std::slice::from_ref(media), work)?;
        self.attach(media, name)
    }

    /// Stores attachments that no root names yet, so that only their age protects them.
    pub fn put_all(&self, media: &[Media], work: &Work) -> Result<()> {
        let mut commit = self.blobs.commit();
        // The claim lasts only until the blobs are touched and synced, and a bucket does neither.
        let is_remote = self.storage.backend.is_remote();
        let end_step =
            |step: &mut Step, blobs: &[Blob]| if is_remote { step.confirm() } else { step.add(blobs) };
        for blob in self.write_blobs(media, &mut commit, end_step, work)? {
            self.blobs.touch(&blob)?;
        }
        commit.sync_blobs()
    }

    /// Passes a blob through the gate.
    pub fn get(&self, reference: Reference, work: &Work) -> Result<Media> {
        let (blob, name) = (self.existing_blob(reference, work)?, reference.to_string());
        let chunks = Arc::new(StoredContent { blobs: self.blobs.clone(), blob, name: None }).open()?;
        let declared = Declared { name: Some(&name), ..Declared::default() };
        let media = Media::from_chunks(chunks, blob.size, declared, work)?;
        media.set_digest(self.blobs.algorithm(), blob.digest);
        // A large one would keep its temporary copy.
        if media.is_in_memory() { Ok(media) } else { self.attach(&media, None) }
    }

    pub(crate) fn existing_blob(&self, reference: Reference, work: &Work) -> Result<Blob> {
        let missing = || Error::Missing { blob: format!("blob {reference}"), store: self.storage.location() };
        self.resolve(reference, work)?.ok_or_else(missing)
    }

    /// The attachment with this store's blob as its content. Nothing is read until its bytes are needed.
    pub fn attach(&self, media: &Media, name: Option<&str>) -> Result<Media> {
        let digest = media.digest(self.blobs.algorithm(), &Work::default())?;
        let blob = Blob { digest, file_type: likely_type(media), size: media.size };
        self.stored_media.insert(media);
        Ok(media.moved_to(StoredContent { blobs: self.blobs.clone(), blob, name: name.map(Into::into) }))
    }

    /// Like [`Self::attach`], for a description that cannot be trusted: the blob passes the gate again.
    pub fn admit(&self, described: &Media, name: Option<&str>, work: &Work) -> Result<Media> {
        let declared = Declared { name, ..Declared::default() };
        self.identify(std::slice::from_ref(described), work)?;
        let checked = Media::from_media(&self.attach(described, name)?, declared, work)?;
        checked.digest(self.blobs.algorithm(), work)?;
        self.attach(&checked, name)
    }

    /// Whether the attachment's blob has been in this store, so that it is enough to see that it still is.
    pub(crate) fn has_stored(&self, media: &Media) -> bool {
        self.stored_media.contains(media) || media.store_location() == Some(self.storage.location())
    }

    /// The blob of an attachment that has been stored here, if it is still there.
    pub(crate) fn find_media(&self, media: &Media) -> Result<Option<Blob>> {
        let Some(digest) = media.known_digest(self.blobs.algorithm()) else { return Ok(None) };
        let described = Blob { digest, file_type: likely_type(media), size: media.size };
        Ok(self.blobs.find_described(&described)?.filter(|blob| blob.size == media.size))
    }

    /// Writes the blobs of attachments, claims them, and returns their digests.
    pub(crate) fn write_media<'m>(
        &self,
        media: impl IntoIterator<Item = &'m Media>,
        commit: &mut Commit,
        work: &Work,
    ) -> Result<Vec<Digest>> {
        let blobs = self.write_blobs(media, commit, |step, blobs| step.add(blobs), work)?;
        Ok(blobs.iter().map(|blob| blob.digest).collect())
    }

    /// Small attachments share a step, which `end_step` ends with their blobs. A large one is always claimed.
    fn write_blobs<'m>(
        &self,
        media: impl IntoIterator<Item = &'m Media>,
        commit: &mut Commit,
        end_step: impl Fn(&mut Step, &[Blob]) -> Result<()>,
        work: &Work,
    ) -> Result<Vec<Blob>> {
        let (small, large): (Vec<_>, Vec<_>) = media.into_iter().partition(|media| media.size < STREAM_FROM);
        let mut written = Vec::new();
        for batch in batches(small, STEP_BLOBS, STEP_BYTES, |media| media.size as usize) {
            let bytes = batch.iter().map(|media| media.size as usize).sum();
            let mut read = work.map(batch.clone(), bytes, |(): &mut (), media| self.blob_of(media, work))?;
            let mut seen = HashSet::new();
            read.retain(|(blob, _)| seen.insert(blob.digest));
            let blobs: Vec<_> = read.iter().map(|(blob, _)| *blob).collect();
            let mut step = commit.step(work)?;
            work.map(read, bytes, |(): &mut (), (blob, content)| {
                self.blobs.write_batch([(&blob, &content[..])])
            })?;
            end_step(&mut step, &blobs)?;
            for media in batch {
                self.stored_media.insert(media);
            }
            written.extend(blobs);
        }
        for media in large {
            let mut writer = self.blobs.writer()?;
            self.forget_cached(media);
            media.for_each_chunk(work, |chunk| writer.write(chunk))?;
            let blob = writer.blob();
            commit.step(work)?.add([&blob])?;
            writer.finish(work)?;
            media.set_digest(self.blobs.algorithm(), blob.digest);
            self.stored_media.insert(media);
            written.push(blob);
        }
        Ok(written)
    }

    /// Reads a small attachment, and describes its blob.
    fn blob_of(&self, media: &Media, work: &Work) -> Result<(Blob, Vec<u8>)> {
        let mut content = vec![0; media.size as usize];
        self.forget_cached(media);
        media.read_into(&mut content, work)?;
        let digest = media.digest(self.blobs.algorithm(), work)?;
        Ok((Blob { digest, file_type: FileType::of(&content), size: media.size }, content))
    }

    /// A blob is never written from the cache, which could bring back what another process has erased.
    fn forget_cached(&self, media: &Media) {
        if media.store_location().is_some()
            && let Some(digest) = media.known_digest(self.blobs.algorithm())
        {
            self.blobs.forget(&digest);
        }
    }
}

struct StoredContent {
    blobs: Blobs,
    blob: Blob,
    name: Option<String>,
}

impl StoredContent {
    /// Puts the attachment's name into an error about its blob.
    fn with_name(&self, mut error: Error) -> Error {
        if let (Error::Missing { blob, .. } | Error::Corrupt { blob, .. }, Some(name)) =
            (&mut error, &self.name)
        {
            *blob = format!("{name}: {blob}");
        }
        error
    }
}

impl Content for StoredContent {
    fn open(self: Arc<Self>) -> Result<Box<dyn Chunks>> {
        let cached = self.blobs.read_cached(&self.blob, &Work::current());
        if let Some(content) = cached.map_err(|error| self.with_name(error))? {
            return Arc::new(content).open();
        }
        let located = self.blobs.locate(self.blobs.algorithm(), &self.blob);
        let reader =
            located.and_then(|blob| self.blobs.reader(&blob)).map_err(|error| self.with_name(error))?;
        Ok(Box::new(StoredChunks { reader, content: self }))
    }

    fn unverified(self: Arc<Self>) -> Result<Option<Seekable>> {
        let blob =
            self.blobs.locate(self.blobs.algorithm(), &self.blob).map_err(|error| self.with_name(error))?;
        Ok(Some(Arc::new(Self { blobs: self.blobs.clone(), blob, name: self.name.clone() })))
    }

    fn store_location(&self) -> Option<String> {
        Some(self.blobs.storage.location())
    }
}

/// The blob must have been located.
impl ReadAt for StoredContent {
    fn read_exact_at(&self, at: usize, out: &mut [u8]) -> Result<()> {
        self.blobs.read_unverified(&self.blob, at as u64, out).map_err(|error| self.with_name(error))
    }
}

struct StoredChunks {
    reader: BlobReader,
    content: Arc<StoredContent>,
}

impl Chunks for StoredChunks {
    fn next_chunk(&mut self, len: usize) -> Result<Option<&[u8]>> {
        self.reader.next_chunk(len).map_err(|error| self.content.with_name(error))
    }
}
