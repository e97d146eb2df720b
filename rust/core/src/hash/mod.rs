//! The hashes that name blobs.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod engine;
#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::fmt;
use std::str::FromStr;

pub use engine::Engine;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    Sha256,
    Blake3,
}

impl Algorithm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "sha256",
            Self::Blake3 => "blake3",
        }
    }

    pub fn hasher(self) -> Hasher {
        match self {
            Self::Sha256 => Hasher::Sha256(Box::new(Context::new(&SHA256))),
            Self::Blake3 => Hasher::Blake3(Box::default()),
        }
    }

    pub fn hash(self, bytes: &[u8]) -> Digest {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finish()
    }

    /// Hashes a batch. SHA-256 is faster this way, because it works on several messages at once.
    pub fn hash_many(self, messages: &[&[u8]]) -> Vec<Digest> {
        match self {
            Self::Sha256 => (Engine::chosen().hash_all)(messages),
            Self::Blake3 => messages.iter().map(|message| self.hash(message)).collect(),
        }
    }

    /// How many messages it takes to keep [`Self::hash_many`] busy.
    pub fn lanes(self) -> usize {
        if self == Self::Sha256 { Engine::chosen().lanes } else { 1 }
    }
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Sha256, Self::Blake3]
            .into_iter()
            .find(|algorithm| algorithm.name() == name)
            .ok_or_else(|| Error::Argument(format!("unknown hash {name:?}; use \"sha256\" or \"blake3\"")))
    }
}

#[derive(Clone)]
pub enum Hasher {
    Sha256(Box<Context>),
    Blake3(Box<blake3::Hasher>),
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(state) => state.update(bytes),
            Self::Blake3(state) => drop(state.update(bytes)),
        }
    }

    pub fn finish(self) -> Digest {
        match self {
            Self::Sha256(state) => Digest(bytemuck::pod_read_unaligned(state.finish().as_ref())),
            Self::Blake3(state) => Digest(state.finalize().into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    /// Takes exactly 64 lower-case hex digits, so that a digest has one spelling.
    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let mut bytes = [0; 32];
        let valid =
            !text.iter().any(u8::is_ascii_uppercase) && hex::decode_to_slice(text, &mut bytes).is_ok();
        valid.then_some(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 64];
        hex::encode_to_slice(self.0, &mut text).map_err(|_| fmt::Error)?;
        out.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}
