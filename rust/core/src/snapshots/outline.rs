//! Reads what a snapshot needs as a stream, so that prune and check never hold a long one in memory.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read};

use memchr::memmem;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file::{Body, CHECKSUM, Checksum, Header, SHORT_VERSION};
use super::references::references_in;
use crate::archive::{Manifest, TextStream};
use crate::hash::{Algorithm, Digest};
use crate::scan::pointed_at;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

/// A smaller file is read whole, which is faster.
const STREAM_FROM: u64 = 1 << 20;
const CHUNK: usize = 1 << 20;
/// A pointer's hash, and the checksum at the end of a file, fit in this many bytes.
const OVERLAP: usize = 128;

/// A snapshot without the bulk of its text. `T` picks the members of the body that are wanted.
pub(crate) struct Outline<T> {
    pub id: String,
    pub revision: String,
    pub blobs: Vec<String>,
    pub manifest: Option<Manifest>,
    /// The body, or each record of a long one. It is empty if the body does not have the shape of `T`.
    pub records: Vec<T>,
    pub references: References,
    /// Why the text of a long one could not be read.
    pub damage: Option<String>,
}

#[derive(Default)]
pub(crate) struct References {
    /// The blobs of the pointers.
    pub pointed_at: BTreeSet<Digest>,
    /// All that is written like a reference with the store's hash.
    pub own: BTreeSet<Digest>,
    /// The same for SHA-256, in a store that has another hash.
    pub sha256: BTreeSet<Digest>,
}

impl References {
    fn add(&mut self, text: &[u8], algorithm: Algorithm) {
        self.pointed_at.extend(pointed_at(text, algorithm));
        self.own.extend(references_in(text, algorithm));
        if algorithm != Algorithm::Sha256 {
            self.sha256.extend(references_in(text, Algorithm::Sha256));
        }
    }
}

/// Passes a stream on, and shows `look` each chunk together with the end of the one before.
struct Tap<R, F> {
    source: R,
    window: Vec<u8>,
    look: F,
}

impl<R: Read, F: FnMut(&[u8]) -> Result<()>> Tap<R, F> {
    fn buffered(source: R, look: F) -> BufReader<Self> {
        BufReader::with_capacity(CHUNK, Self { source, window: Vec::new(), look })
    }
}

impl<R: Read, F: FnMut(&[u8]) -> Result<()>> Read for Tap<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        if len > 0 {
            self.window.drain(..self.window.len().saturating_sub(OVERLAP));
            self.window.extend_from_slice(&buffer[..len]);
            (self.look)(&self.window).map_err(io::Error::other)?;
        }
        Ok(len)
    }
}

impl Store {
    pub(crate) fn outline<T: DeserializeOwned>(&self, key: &str, work: &Work) -> Result<Option<Outline<T>>> {
        let failed = self.storage.failed("read", key);
        let Some(mut opened) = self.storage.files.open(key).map_err(&failed)? else { return Ok(None) };
        let file = if opened.size < STREAM_FROM {
            let mut text = Vec::new();
            opened.reader.read_to_end(&mut text).map_err(failed)?;
            Some(self.verified(key, &text)?)
        } else if let Some(outline) = self.stream_short(opened.reader, work) {
            return Ok(Some(outline));
        } else {
            // A file that has been edited or damaged is read whole, which also names the cause.
            work.check()?;
            self.read_snapshot_file(key)?.map(|file| (file.preamble, file.body))
        };
        let Some((preamble, body)) = file else { return Ok(None) };
        let (Header { id, revision, .. }, blobs, references) =
            (preamble.header, preamble.blobs, References::default());
        let mut outline =
            Outline { id, revision, blobs, manifest: None, records: Vec::new(), references, damage: None };
        match body {
            Body::Short(text) => {
                outline.references.add(&text, self.blobs.algorithm());
                outline.records.extend(serde_json::from_slice(&text));
            }
            Body::Long(manifest) => {
                match self.stream_long(&manifest, &mut outline, work) {
                    Err(Error::Damaged(cause)) => outline.damage = Some(cause),
                    other => other?,
                }
                outline.manifest = Some(manifest);
            }
        }
        Ok(Some(outline))
    }

    /// Returns `None` unless the file holds its body, and is exactly as it was written.
    fn stream_short<T: DeserializeOwned>(&self, file: impl Read, work: &Work) -> Option<Outline<T>> {
        #[derive(Deserialize)]
        struct File<T> {
            version: u32,
            id: String,
            revision: String,
            blobs: Vec<String>,
            body: T,
            checksum: String,
        }
        let (mut references, mut checksum, mut end) = (References::default(), Checksum::new(), Vec::new());
        let look = |window: &[u8]| {
            // The end is held back, since the checksum does not cover itself.
            let (covered, held_back) = window.split_at(window.len().saturating_sub(OVERLAP));
            checksum.update(covered);
            end = held_back.into();
            references.add(window, self.blobs.algorithm());
            work.check()
        };
        let file: File<T> = serde_json::from_reader(Tap::buffered(file, look)).ok()?;
        checksum.update(&end[..memmem::rfind(&end, CHECKSUM)?]);
        let own = Digest::from_hex(file.checksum.strip_prefix("sha256:")?.as_bytes())?;
        references.own.remove(&own);
        references.sha256.remove(&own);
        let File { version, id, revision, blobs, body, .. } = file;
        let outline =
            Outline { id, revision, blobs, manifest: None, records: vec![body], references, damage: None };
        (version == SHORT_VERSION && checksum.finish() == own).then_some(outline)
    }

    fn stream_long<T: DeserializeOwned>(
        &self,
        manifest: &Manifest,
        outline: &mut Outline<T>,
        work: &Work,
    ) -> Result<()> {
        let text = TextStream::whole(&self.archive, manifest, work);
        let mut text = Tap::buffered(text, |window: &[u8]| {
            outline.references.add(window, self.blobs.algorithm());
            Ok(())
        });
        let failed = self.storage.failed("read", "a snapshot's text");
        match serde_json::Deserializer::from_reader(&mut text).into_iter().collect() {
            Ok(records) => outline.records = records,
            Err(error) if error.is_io() => return Err(failed(error.into())),
            // The references in the rest still count.
            Err(_) => drop(io::copy(&mut text, &mut io::sink()).map_err(failed)?),
        }
        Ok(())
    }
}
