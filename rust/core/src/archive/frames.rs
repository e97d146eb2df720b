//! Frames: the files of the text pool. Each is compressed by zstd, and named by the hash of the file.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Archive;
use super::filter::{filtered, restored};
use crate::error::REPAIR;
use crate::hash::Digest;
use crate::{Error, Result};

/// No frame or manifest holds more, so that a damaged or forged size cannot make a reader allocate much.
pub const MAX_CONTENT: usize = 16 << 20;
/// This starts the file of a frame that is filtered. It is an empty frame that zstd skips.
const FILTERED: &[u8] = b"\x5b\x2a\x4d\x18\0\0\0\0";
const CACHE_BYTES: usize = 32 << 20;

type RecentFrames = LruCache<FrameRef, Arc<Vec<u8>>>;

/// The frames that were read last, and the length of them all.
pub struct FrameCache(Mutex<(RecentFrames, usize)>);

impl Default for FrameCache {
    fn default() -> Self {
        Self(Mutex::new((LruCache::unbounded(), 0)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FrameRef {
    hash: [u8; 32],
    /// The length of its content.
    pub len: u32,
}

impl FrameRef {
    pub fn new(digest: Digest, len: usize) -> Self {
        Self { hash: digest.0, len: len as u32 }
    }

    pub fn digest(&self) -> Digest {
        Digest(self.hash)
    }
}

pub fn compress(content: &[u8], level: i32) -> Vec<u8> {
    let compress = || {
        let mut compressor = zstd::bulk::Compressor::new(level)?;
        // The usual table of these levels is four times as large. It is a third slower, and gains nothing on a frame.
        if level >= 10 {
            compressor.set_parameter(zstd::zstd_safe::CParameter::HashLog(21))?;
        }
        compressor.compress(content)
    };
    compress().expect("any bytes can be compressed in memory")
}

pub fn decompress(file: &[u8]) -> Option<Vec<u8>> {
    let len = usize::try_from(zstd::zstd_safe::get_frame_content_size(file).ok()??).ok()?;
    if len > MAX_CONTENT {
        return None;
    }
    zstd::bulk::decompress(file, len).ok()
}

/// Returns the file for a frame of text. It is filtered if that takes out a hundredth or more.
pub fn encode(content: &[u8], level: i32) -> Vec<u8> {
    let filtered = filtered(content);
    let pays = filtered.len() < content.len() - content.len() / 100;
    // The store may be the only copy, so a fault in the filter must cost only space.
    if pays && restored(&filtered, content.len()).is_some_and(|restored| restored == content) {
        [FILTERED, &compress(&filtered, level)].concat()
    } else {
        compress(content, level)
    }
}

/// Returns a frame's content if it has that length.
fn decode(file: &[u8], len: usize) -> Option<Vec<u8>> {
    match file.strip_prefix(FILTERED) {
        Some(rest) if len <= MAX_CONTENT => restored(&decompress(rest)?, len),
        Some(_) => None,
        None => decompress(file).filter(|content| content.len() == len),
    }
}

impl Archive {
    /// Like [`Self::read_frame`], through the cache if there is one.
    pub(super) fn shared_frame(&self, frame: FrameRef) -> Result<Arc<Vec<u8>>> {
        let Some(FrameCache(cache)) = self.frame_cache.as_deref() else {
            return self.read_frame(frame).map(Arc::new);
        };
        if let Some(content) = cache.lock().0.get(&frame) {
            return Ok(content.clone());
        }
        let content = Arc::new(self.read_frame(frame)?);
        let (frames, len) = &mut *cache.lock();
        *len += content.len();
        *len -= frames.put(frame, content.clone()).map_or(0, |replaced| replaced.len());
        while *len > CACHE_BYTES
            && let Some((_, dropped)) = frames.pop_lru()
        {
            *len -= dropped.len();
        }
        Ok(content)
    }

    /// Returns a frame's content, verified.
    pub(super) fn read_frame(&self, frame: FrameRef) -> Result<Vec<u8>> {
        let key = self.frames.key_of(&frame.digest());
        let damaged =
            |cause: &str| Error::Damaged(format!("{} {cause}; {REPAIR}", self.storage.describe(&key)));
        let failed = self.storage.failed("read", &key);
        let opened = self.storage.files.open(&key).map_err(&failed)?.ok_or_else(|| damaged("is missing"))?;
        let limit = opened.size.min(zstd::zstd_safe::compress_bound(MAX_CONTENT) as u64);
        let mut file = Vec::with_capacity(limit as usize);
        match opened.reader.take(limit).read_to_end(&mut file) {
            Err(cause) if cause.kind() == ErrorKind::InvalidData => return Err(damaged("does not decrypt")),
            other => other.map_err(failed)?,
        };
        if self.storage.algorithm.hash(&file) != frame.digest() {
            return Err(damaged("does not match its hash"));
        }
        decode(&file, frame.len as usize)
            .ok_or_else(|| damaged("is not the frame that its manifest describes"))
    }
}
