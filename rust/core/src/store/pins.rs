//! Pins: the blobs that packed documents outside the store need.
//!
//! A pin is a set of immutable pieces. A piece is named by its content, so writers never meet, packing the
//! same thing twice adds nothing, and damage shows.

use serde::{Deserialize, Serialize};

use super::backend::{Existing, Lifetime};
use super::records::{Readable, damaged, parse_versioned, to_json};
use super::{FORMAT_VERSION, PINS, Store};
use crate::hash::{Algorithm, Digest};
use crate::work::Work;
use crate::{Error, Result};

const BLOBS_PER_PIECE: usize = 50_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    version: u32,
    pub name: String,
    pub blobs: Vec<String>,
}

impl Store {
    fn short_name(&self, purpose: &str, bytes: &[u8]) -> String {
        let hash = self
            .keys
            .as_ref()
            .map_or_else(|| Algorithm::Sha256.hash(bytes).0, |keys| keys.name(purpose, bytes));
        hex::encode(&hash[..16])
    }

    fn pin_prefix(&self, name: &str) -> String {
        format!("{PINS}/{}-", self.short_name("pin", name.as_bytes()))
    }

    fn piece_key(&self, name: &str, json: &[u8]) -> String {
        let extension = if self.is_encrypted() { "" } else { ".json" };
        format!("{}{}{extension}", self.pin_prefix(name), self.short_name("piece", json))
    }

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
            self.write_file(&self.piece_key(name, &json), &json, &Existing::Replace, Lifetime::Step)?;
        }
    }

    pub(super) fn read_piece(&self, key: &str) -> Result<Option<Piece>> {
        let Some(mut json) = self.read_file(key)? else { return Ok(None) };
        let piece: Piece = parse_versioned(&json, &self.describe(key))?;
        // A checkout on Windows may have added these.
        json.retain(|byte| *byte != b'\r');
        if self.piece_key(&piece.name, &json) != key {
            return Err(damaged(&self.describe(key), "its content does not match its name"));
        }
        Ok(Some(piece))
    }

    pub fn pins(&self, work: &Work) -> Result<Readable<String>> {
        let mut keys = self.keys_in(PINS)?;
        keys.dedup_by(|later, earlier| later.split('-').next() == earlier.split('-').next());
        let mut names =
            self.read_each(PINS, keys, work, |key| Ok(self.read_piece(key)?.map(|piece| piece.name)))?;
        names.found.sort();
        Ok(names)
    }

    pub fn unpin(&self, name: &str, work: &Work) -> Result<()> {
        let (mut keys, prefix) = (self.keys_in(PINS)?, self.pin_prefix(name));
        keys.retain(|key| key.starts_with(&prefix));
        if keys.is_empty() {
            return Err(Error::Store(format!("{} has no pin {name:?}; `pins` lists them", self.location())));
        }
        self.remove_files(PINS, keys, work)
    }
}
