//! The content of a log, which can be read at any offset, and the attachments that lie in it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::hash::{Algorithm, Digest};
use crate::media::{Chunks, Content, Declared, Media, ReadAt, Spool, decode_base64};
use crate::pack::{Source, decompress_once, open_source};
use crate::work::Work;
use crate::{Error, Result};

/// A shorter log is held in memory, so that many of them use up no file descriptors.
const IN_MEMORY_UP_TO: u64 = 2 << 20;
const LINE_WINDOW: u64 = 128 << 10;

#[derive(Clone)]
pub struct LogFile {
    content: Arc<dyn ReadAt + Send + Sync>,
    pub len: u64,
    /// "gzip" or "zstd", if the content is not the source itself.
    pub compression: Option<&'static str>,
}

impl ReadAt for Vec<u8> {
    fn read_exact_at(&self, at: usize, out: &mut [u8]) -> Result<()> {
        self.get(at..).unwrap_or_default().read_exact(out).map_err(Error::stream)
    }
}

impl LogFile {
    /// Takes the first `limit` bytes of the content. A stream or a compressed file is copied to a private file.
    pub fn open(source: Source, limit: u64, work: &Work) -> Result<Self> {
        let path = if let Source::Path(path) = &source { Some(*path) } else { None };
        let unreadable = |error: std::io::Error| match error.kind() {
            ErrorKind::InvalidData => Error::Argument(error.to_string()),
            _ => Error::stream(error),
        };
        let (source, metadata) = open_source(source)?;
        let (content, compression) = decompress_once(source).map_err(unreadable)?;
        let len = metadata.map_or(0, |metadata| metadata.len()).min(limit);
        if let Some(path) = path.filter(|_| compression.is_none() && len > IN_MEMORY_UP_TO) {
            return Ok(Self {
                content: Arc::new(File::open(path).map_err(Error::file(path))?),
                len,
                compression,
            });
        }
        let (mut content, mut head) = (content.take(limit), Vec::new());
        content.by_ref().take(IN_MEMORY_UP_TO).read_to_end(&mut head).map_err(unreadable)?;
        if (head.len() as u64) < IN_MEMORY_UP_TO {
            return Ok(Self { len: head.len() as u64, content: Arc::new(head), compression });
        }
        match Spool::copy(&mut head.chain(content), work) {
            Ok(spool) => Ok(Self { len: spool.len as u64, content: Arc::new(spool), compression }),
            Err(Error::Io { path: None, source }) => Err(unreadable(source)),
            Err(error) => Err(error),
        }
    }

    /// Reads the part of the range that lies within the content.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(range, &mut bytes).map(|()| bytes)
    }

    pub(super) fn read_into(&self, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(range.end.min(self.len).saturating_sub(range.start) as usize, 0);
        if bytes.is_empty() {
            return Ok(());
        }
        self.content.read_exact_at(range.start as usize, bytes).map_err(|error| match error {
            Error::Io { source, .. } if source.kind() == ErrorKind::UnexpectedEof => changed(),
            other => other,
        })
    }

    /// Returns the offset after some line feeds from `start` on, or the content's length if it has fewer.
    pub fn skip_lines(&self, start: u64, count: usize, work: &Work) -> Result<u64> {
        let (mut at, mut left, mut window) = (start, count, Vec::new());
        while left > 0 && at < self.len {
            work.check()?;
            self.read_into(at..at + LINE_WINDOW, &mut window)?;
            let found = memchr::memchr_iter(b'\n', &window).count();
            let end = (found >= left).then(|| memchr::memchr_iter(b'\n', &window).nth(left - 1)).flatten();
            (at, left) = (at + end.map_or(window.len(), |end| end + 1) as u64, left.saturating_sub(found));
        }
        Ok(at)
    }

    /// Passes the base64 in a range through the gate. The result holds no bytes, and reads them here again.
    pub fn media(&self, range: Range<u64>, declared: Declared, work: &Work) -> Result<Media> {
        let (bytes, _) =
            decode_base64(&self.read(range.clone())?).map_err(|cause| declared.rejected(&cause))?;
        let media = Media::from_bytes(bytes.into(), declared, work)?;
        let sha256 = media.digest(Algorithm::Sha256, work)?;
        Ok(media.moved_to(MediaInLog { file: self.clone(), range, sha256 }))
    }
}

fn changed() -> Error {
    Error::Argument("the log has changed since it was opened; read it again".into())
}

struct MediaInLog {
    file: LogFile,
    range: Range<u64>,
    sha256: Digest,
}

impl Content for MediaInLog {
    fn open(self: Arc<Self>) -> Result<Box<dyn Chunks>> {
        let (bytes, _) = decode_base64(&self.file.read(self.range.clone())?).map_err(|_| changed())?;
        // Only the bytes that have passed the gate may be handed out.
        if Algorithm::Sha256.hash(&bytes) != self.sha256 {
            return Err(changed());
        }
        Arc::new(Bytes::from(bytes)).open()
    }
}
