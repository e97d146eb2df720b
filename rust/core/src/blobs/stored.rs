//! Opens the file of a blob, which holds either its bytes or, after `compact --media`, a WebP that rebuilds them.
//!
//! A file counts as recompressed only if its header has the hash that the file is named after. No blob can hold its
//! own hash, so none can pass for one.

use std::io::{self, Cursor, Read};

use bytes::Bytes;

use super::png::{self, HEAD_LEN, HEADER_LEN, Header};
use super::{Blob, BlobFile, BlobKind, Blobs, Stem};
use crate::Result;
use crate::backend::Opened;
use crate::hash::{Algorithm, Digest};
use crate::work::Work;

/// In a plain folder, this is added to the name of a recompressed PNG, so that programs know how to open it.
pub(super) const WEBP_SUFFIX: &str = ".webp";

/// The start of a blob.
pub(crate) enum Head {
    Bytes(Vec<u8>),
    /// The SHA-256 of the first 1,024 bytes, which is all that a recompressed blob has at hand.
    Sha256(Digest),
}

/// The other key that the file of a PNG can have.
pub(super) fn twin_of(key: &str) -> Option<String> {
    match key.split_once('.')? {
        (_, "png") => Some(format!("{key}{WEBP_SUFFIX}")),
        (stem, "png.webp") => Some(format!("{stem}.png")),
        _ => None,
    }
}

/// Runs `look` on a key and, if it finds nothing, on its twin.
pub(super) fn under_either_key<T>(
    key: &str,
    look: impl Fn(&str) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let found = look(key)?;
    let (None, Some(twin)) = (&found, twin_of(key)) else { return Ok(found) };
    // A new file is there before the old one goes, so the third look finds one that was replaced between the others.
    look(&twin)?.map_or_else(|| look(key), |found| Ok(Some(found)))
}

impl Blobs {
    /// Whether a PNG's file gets another name when it is recompressed. In a bucket, every writer would have to
    /// ask for both names, and in an encrypted store the name would tell the type.
    pub(super) fn renames_recompressed(&self) -> bool {
        self.kind == BlobKind::Media && !self.storage.is_encrypted() && !self.storage.backend.is_remote()
    }

    /// Whether a file's name and size allow that it is a PNG, recompressed or small enough to be.
    pub(super) fn may_be_recompressed(&self, key: &str, file_size: u64) -> bool {
        let is_png = self.storage.is_encrypted() || twin_of(key).is_some();
        is_png
            && key.starts_with(BlobKind::Media.folder())
            && (HEADER_LEN as u64..=png::MAX_SIZE).contains(&file_size)
    }

    /// Returns the header at the start of a file, if it is recompressed.
    pub(super) fn header_in(&self, key: &str, start: &[u8]) -> Option<Header> {
        let header = Header::parse(start)?;
        (self.parse_key(key)?.0 == self.stem(&header.digest)).then_some(header)
    }

    /// The size of the blob in a file of `file_size`.
    pub(super) fn blob_size(&self, key: &str, file_size: u64) -> Result<u64> {
        if !self.may_be_recompressed(key, file_size) {
            return Ok(file_size);
        }
        Ok(self
            .header_in(key, &self.peek_file(key, HEADER_LEN as u64)?)
            .map_or(file_size, |header| header.size))
    }

    /// The size of the blob in a listed file. It may have to read the file's start.
    pub(crate) fn size_in(&self, file: &BlobFile) -> Result<u64> {
        self.blob_size(&file.key, self.storage.files.content_size(file.stored_size))
    }

    /// Opens a blob's own bytes. A file that has the expected size cannot be recompressed.
    pub(super) fn open_content(&self, key: &str, expected_size: Option<u64>) -> io::Result<Option<Opened>> {
        let file = under_either_key(key, |key| self.storage.files.open(key))?;
        file.map(|file| self.content_of(key, file, expected_size)).transpose()
    }

    /// Like [`Self::open_content`], for a file that is open.
    pub(super) fn content_of(
        &self,
        key: &str,
        mut file: Opened,
        expected_size: Option<u64>,
    ) -> io::Result<Opened> {
        if expected_size == Some(file.size) || !self.may_be_recompressed(key, file.size) {
            return Ok(file);
        }
        let mut bytes = Vec::with_capacity(HEADER_LEN);
        file.reader.by_ref().take(HEADER_LEN as u64).read_to_end(&mut bytes)?;
        if self.header_in(key, &bytes).is_none() {
            return Ok(Opened { reader: Box::new(Cursor::new(bytes).chain(file.reader)), ..file });
        }
        file.reader.take(png::MAX_SIZE).read_to_end(&mut bytes)?;
        let png = self.rebuild(&bytes)?;
        Ok(Opened { size: png.len() as u64, reader: Box::new(Cursor::new(png)), tag: file.tag })
    }

    /// An agent's log repeats each screenshot many times, so the result is kept. It is kept under the hash of the
    /// file, and so never hides that the file is damaged or gone.
    fn rebuild(&self, file: &[u8]) -> io::Result<Bytes> {
        let rebuild = || png::rebuild(file, self.algorithm(), &Work::current()).map(Bytes::from);
        self.rebuilt.get_or_make(Stem(Algorithm::Blake3.hash(file)), rebuild)
    }

    /// Reads the start of a file as it is stored. One that is gone or does not decrypt is empty.
    pub(super) fn peek_file(&self, key: &str, len: u64) -> Result<Vec<u8>> {
        let part = under_either_key(key, |key| self.storage.files.read_range(key, 0..len));
        Ok(self.storage.unless_damaged(key, part)?.map(|part| part.bytes).unwrap_or_default())
    }

    /// Reads the start of a blob without verifying it. One that is gone, or cannot be decrypted or rebuilt, is empty.
    pub(crate) fn peek(&self, key: &str, len: u64) -> Result<Vec<u8>> {
        let mut start = self.peek_file(key, len.max(HEADER_LEN as u64))?;
        if self.header_in(key, &start).is_some() {
            start.clear();
            let read = |file: Opened| file.reader.take(len).read_to_end(&mut start);
            let read = self.open_content(key, None).and_then(|file| file.map(read).transpose());
            self.storage.unless_damaged(key, read)?;
        }
        start.truncate(len as usize);
        Ok(start)
    }

    /// Like [`Self::peek`] for 1,024 bytes, but it rebuilds no large picture.
    pub(crate) fn head(&self, blob: &Blob) -> Result<Head> {
        let (key, len) = (self.key(&blob.digest, blob.file_type), HEAD_LEN as u64);
        let start = self.peek_file(&key, len)?;
        Ok(match self.header_in(&key, &start) {
            None => Head::Bytes(start),
            Some(header) if header.size >= len => Head::Sha256(header.head),
            Some(_) => Head::Bytes(self.peek(&key, len)?),
        })
    }

    /// Syncs the files of blobs and frames, under whichever key they have.
    pub(super) fn sync_keys(&self, keys: &[String]) -> io::Result<()> {
        let backend = &self.storage.backend;
        match backend.sync(keys) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                let keys = keys.iter().map(|key| Ok(self.present_key(key)?.unwrap_or_else(|| key.clone())));
                backend.sync(&keys.collect::<io::Result<Vec<_>>>()?)
            }
            other => other,
        }
    }

    /// Returns the key or its twin, if the store has either.
    pub(super) fn present_key(&self, key: &str) -> io::Result<Option<String>> {
        under_either_key(key, |key| Ok(self.storage.backend.size(key)?.map(|_| key.into())))
    }
}
