//! An encrypted file is a salt and then sealed chunks. A chunk binds its position, and the last one the file's name.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use super::keys::{Keys, SALT_LEN};
use super::{Condition, Excerpt, Files, Lifetime, Opened, Outcome, Staged};
use crate::cipher::{self, ChunkKey, TAG_LEN};

const CHUNK: usize = 64 << 10;
/// Long writes are cheaper for the system.
const WRITE_AT: usize = 8 * CHUNK;
const SEALED_CHUNK: u64 = (CHUNK + TAG_LEN) as u64;

pub struct Encrypted {
    pub inner: Arc<dyn Files>,
    pub keys: Arc<Keys>,
    /// The key of a file that has been renamed, and the one that it is still bound to.
    pub renamed: Option<(Arc<str>, Arc<str>)>,
}

pub fn sealed_size(size: usize) -> usize {
    SALT_LEN + size + size.div_ceil(CHUNK).max(1) * TAG_LEN
}

fn plain_size(size: u64) -> u64 {
    let sealed = size.saturating_sub(SALT_LEN as u64);
    sealed.saturating_sub(sealed.div_ceil(SEALED_CHUNK) * TAG_LEN as u64)
}

impl Files for Encrypted {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(self.inner.size(key)?.map(plain_size))
    }

    fn content_size(&self, stored_size: u64) -> u64 {
        plain_size(stored_size)
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>> {
        Ok(self.inner.open(key)?.map(|Opened { reader, size, tag }| {
            let renamed = self.renamed.as_ref().filter(|(now, _)| **now == *key);
            let (keys, name) = (self.keys.clone(), renamed.map_or(key, |(_, before)| before).into());
            let reader =
                Decryptor { reader, keys, name, key: None, left: size, index: 0, chunk: Vec::new(), at: 0 };
            Opened { reader: Box::new(reader), size: plain_size(size), tag }
        }))
    }

    /// Only a range that reaches the last chunk proves that the file has not been renamed.
    fn read_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Excerpt>> {
        let offset = |chunk: u64| SALT_LEN as u64 + chunk * SEALED_CHUNK;
        // The first chunk follows the salt, so one read gets both.
        let is_in_first_chunk = range.end <= CHUNK as u64;
        let head = self.inner.read_range(key, 0..offset(is_in_first_chunk.into()))?;
        let Some(Excerpt { bytes: mut salt, file_size }) = head else { return Ok(None) };
        let first_chunk = salt.split_off(SALT_LEN.min(salt.len()));
        let size = plain_size(file_size);
        let end = range.end.min(size);
        if range.start >= end {
            return Ok(Some(Excerpt { bytes: Vec::new(), file_size: size }));
        }
        let chunks = range.start / CHUNK as u64..end.div_ceil(CHUNK as u64);
        let mut sealed = if is_in_first_chunk {
            first_chunk
        } else {
            let part = self.inner.read_range(key, offset(chunks.start)..offset(chunks.end))?;
            let Some(part) = part else { return Ok(None) };
            part.bytes
        };
        let (file_key, mut bytes) = (self.keys.of_file(&salt), Vec::new());
        for (index, chunk) in chunks.clone().zip(sealed.chunks_mut(SEALED_CHUNK as usize)) {
            let context = if offset(index + 1) >= file_size { key.as_bytes() } else { &[] };
            bytes.extend_from_slice(file_key.open(index, context, chunk).ok_or_else(damaged)?);
        }
        let first = chunks.start * CHUNK as u64;
        let wanted = bytes.get((range.start - first) as usize..(end - first) as usize).ok_or_else(damaged)?;
        Ok(Some(Excerpt { bytes: wanted.into(), file_size: size }))
    }

    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>> {
        let salt = cipher::random::<SALT_LEN>().map_err(io::Error::other)?;
        let (staged, key) = (self.inner.stage(lifetime)?, self.keys.of_file(&salt));
        Ok(Box::new(Encryptor { staged, key, index: 0, buffer: salt.into(), chunk_start: Some(SALT_LEN) }))
    }

    fn try_create(&self, key: &str, content: &[u8]) -> Outcome {
        if content.len() > CHUNK {
            return Outcome::NotWritten;
        }
        let Ok(salt) = cipher::random::<SALT_LEN>() else { return Outcome::NotWritten };
        let mut file = Vec::with_capacity(SALT_LEN + content.len() + TAG_LEN);
        file.extend(salt);
        file.extend_from_slice(content);
        self.keys.of_file(&salt).seal(0, key.as_bytes(), &mut file, SALT_LEN);
        self.inner.try_create(key, &file)
    }
}

struct Decryptor {
    reader: Box<dyn Read + Send>,
    keys: Arc<Keys>,
    name: String,
    /// It is known once the salt has been read.
    key: Option<ChunkKey>,
    left: u64,
    index: u64,
    chunk: Vec<u8>,
    at: usize,
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it does not decrypt: it was changed, cut or renamed")
}

impl Decryptor {
    /// Reads the next chunk into the front of `room`, and returns its plain length.
    fn open_into(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let sealed = &mut room[..self.left.min(SEALED_CHUNK) as usize];
        self.reader.read_exact(sealed)?;
        self.left -= sealed.len() as u64;
        self.index += 1;
        let context = if self.left == 0 { self.name.as_bytes() } else { &[] };
        let key = self.key.as_ref().ok_or_else(damaged)?;
        key.open(self.index - 1, context, sealed).map(<[u8]>::len).ok_or_else(damaged)
    }
}

impl Read for Decryptor {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.key.is_none() {
            let mut salt = [0; SALT_LEN];
            self.left =
                self.left.checked_sub(SALT_LEN as u64).filter(|left| *left > 0).ok_or_else(damaged)?;
            self.reader.read_exact(&mut salt)?;
            self.key = Some(self.keys.of_file(&salt));
        }
        if self.at == self.chunk.len() && self.left > 0 {
            let sealed_len = self.left.min(SEALED_CHUNK) as usize;
            if out.len() >= sealed_len {
                return self.open_into(out);
            }
            let mut chunk = std::mem::take(&mut self.chunk);
            self.at = 0;
            chunk.resize(sealed_len, 0);
            let len = self.open_into(&mut chunk)?;
            chunk.truncate(len);
            self.chunk = chunk;
        }
        let len = (&self.chunk[self.at..]).read(out)?;
        self.at += len;
        Ok(len)
    }
}

struct Encryptor {
    staged: Box<dyn Staged>,
    key: ChunkKey,
    index: u64,
    buffer: Vec<u8>,
    /// Where the plain chunk starts in the buffer. It is `None` once the last one is sealed.
    chunk_start: Option<usize>,
}

impl Encryptor {
    fn seal(&mut self, start: usize, context: &[u8]) -> io::Result<()> {
        self.key.seal(self.index, context, &mut self.buffer, start);
        self.index += 1;
        if !context.is_empty() || self.buffer.len() >= WRITE_AT {
            self.staged.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

impl Write for Encryptor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut start = self.chunk_start.ok_or_else(|| io::Error::other("already published"))?;
        // A full chunk waits for more, since the last one is sealed differently.
        if self.buffer.len() - start == CHUNK && !bytes.is_empty() {
            self.chunk_start = None;
            self.seal(start, &[])?;
            start = *self.chunk_start.insert(self.buffer.len());
        }
        let len = bytes.len().min(start + CHUNK - self.buffer.len());
        self.buffer
            .reserve(bytes.len().min(WRITE_AT.saturating_sub(self.buffer.len())).max(len) + 8 * TAG_LEN);
        self.buffer.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for Encryptor {
    fn write_back_soon(&mut self) {
        self.staged.write_back_soon();
    }

    fn complete(&mut self, key: &str) -> io::Result<()> {
        self.chunk_start.take().map_or(Ok(()), |start| self.seal(start, key.as_bytes()))?;
        self.staged.complete(key)
    }

    fn publish(&mut self, key: &str, sync: bool) -> io::Result<()> {
        self.complete(key)?;
        self.staged.publish(key, sync)
    }

    fn publish_if(&mut self, key: &str, condition: &Condition, sync: bool) -> io::Result<Outcome> {
        self.complete(key)?;
        self.staged.publish_if(key, condition, sync)
    }

    fn tag(&self) -> Option<String> {
        self.staged.tag()
    }
}
