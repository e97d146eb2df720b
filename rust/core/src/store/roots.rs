//! Snapshots and pins: the only reasons to keep a blob.

use super::records::{Readable, damaged};
use super::{PINS, SNAPSHOTS, Store};
use crate::Result;
use crate::hash::Digest;
use crate::work::Work;

pub(super) struct Root {
    /// `snapshot <id>` or `pin <name>`.
    pub name: String,
    pub blobs: Vec<Digest>,
}

impl Store {
    pub(super) fn roots(&self, work: &Work) -> Result<Readable<Root>> {
        let root = |key: &str, name, blobs: Vec<String>| {
            let blobs = blobs.iter().map(|blob| self.digest_of(blob)).collect::<Option<_>>();
            Ok(Root {
                name,
                blobs: blobs.ok_or_else(|| damaged(&self.describe(key), "it names no valid blob"))?,
            })
        };
        let mut roots = self.read_each(SNAPSHOTS, self.keys_in(SNAPSHOTS)?, work, |key| {
            let front = self.read_snapshot(key)?.map(|(front, _)| front);
            front.map(|front| root(key, format!("snapshot {}", front.header.id), front.blobs)).transpose()
        })?;
        let pins = self.read_each(PINS, self.keys_in(PINS)?, work, |key| {
            self.read_piece(key)?
                .map(|piece| root(key, format!("pin {}", piece.name), piece.blobs))
                .transpose()
        })?;
        roots.found.extend(pins.found);
        roots.unreadable.extend(pins.unreadable);
        Ok(roots)
    }
}
