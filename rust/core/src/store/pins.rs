//! Pins: the blobs that packed documents outside the store need.
//!
//! A pin is a set of immutable pieces. A piece is named by its content, so writers never meet, packing the
//! same thing twice adds nothing, and damage shows.

use serde::{Deserialize, Serialize};

use super::backend::Existing;
use super::open::to_json;
use super::{FORMAT_VERSION, Store};
use crate::Result;
use crate::hash::{Algorithm, Digest};

const BLOBS_PER_PIECE: usize = 50_000;

#[derive(Serialize, Deserialize)]
struct Piece {
    version: u32,
    name: String,
    blobs: Vec<String>,
}

fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&Algorithm::Sha256.hash(bytes).0[..16])
}

impl Store {
    pub(super) fn write_pin<'d>(
        &self,
        name: &str,
        mut digests: impl Iterator<Item = &'d Digest>,
    ) -> Result<()> {
        loop {
            let blobs: Vec<_> =
                digests.by_ref().take(BLOBS_PER_PIECE).map(|digest| self.reference(digest)).collect();
            if blobs.is_empty() {
                return Ok(());
            }
            let json = to_json(&Piece { version: FORMAT_VERSION, name: name.into(), blobs });
            let key = format!("pins/{}-{}.json", short_hash(name.as_bytes()), short_hash(&json));
            self.write_file(&key, &json, Existing::Replace)?;
        }
    }
}
