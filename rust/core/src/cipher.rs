//! AES-256-GCM over the numbered chunks of one file.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use crate::{Error, Result};

pub const TAG_LEN: usize = 16;

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::Store("the system gives no random numbers".into()))?;
    Ok(bytes)
}

/// A key that is used for one file only, so that a chunk's number can be its nonce.
pub struct ChunkKey(LessSafeKey);

fn nonce(index: u64) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[NONCE_LEN - 8..].copy_from_slice(&index.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

impl ChunkKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("32 bytes are a key")))
    }

    /// Encrypts the buffer from `start` on, and appends the tag, which also covers `context`.
    pub fn seal(&self, index: u64, context: &[u8], buffer: &mut Vec<u8>, start: usize) {
        let tag = self.0.seal_in_place_separate_tag(nonce(index), Aad::from(context), &mut buffer[start..]);
        buffer.extend_from_slice(tag.expect("a chunk is short").as_ref());
    }

    pub fn open<'a>(&self, index: u64, context: &[u8], sealed: &'a mut [u8]) -> Option<&'a [u8]> {
        self.0.open_in_place(nonce(index), Aad::from(context), sealed).ok().map(|chunk| &*chunk)
    }
}
