//! References to blobs, such as `sha256:<hex>`. In a snapshot's text each protects its blob, wherever it stands.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use memchr::memmem;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::blobs::{Blob, FileType};
use crate::hash::{Algorithm, Digest};
use crate::media::Media;
use crate::scan::pointed_at;
use crate::store::Store;
use crate::work::Work;
use crate::{Error, Result};

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Sha256, Algorithm::Blake3];

/// The digests that follow `<algorithm>:` anywhere in a text.
pub(crate) fn references_in(text: &[u8], algorithm: Algorithm) -> BTreeSet<Digest> {
    let scheme = format!("{}:", algorithm.name());
    memmem::find_iter(text, scheme.as_bytes())
        .filter_map(|at| Digest::from_hex(text[at + scheme.len()..].get(..64)?))
        .collect()
}

/// One file, as a user names it.
#[derive(Clone, Copy)]
pub struct Reference {
    pub(crate) algorithm: Algorithm,
    pub(crate) digest: Digest,
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.algorithm.name(), self.digest)
    }
}

/// The `media` list of a body.
#[derive(Deserialize)]
pub(crate) struct MediaList {
    #[serde(default)]
    pub media: Vec<MediaEntry>,
}

#[derive(Deserialize)]
pub(crate) struct MediaEntry {
    #[serde(rename = "ref")]
    reference: Option<String>,
    blake3: Option<String>,
    /// The SHA-256 of each file that it was made from. These are not references, which would keep their blobs.
    #[serde(default, rename = "derivedFrom")]
    pub derived_from: Vec<String>,
}

impl MediaEntry {
    pub fn digest(&self, algorithm: Algorithm) -> Option<Digest> {
        match algorithm {
            Algorithm::Sha256 => sha256_in(self.reference.as_ref()?),
            Algorithm::Blake3 => Digest::from_hex(self.blake3.as_ref()?.as_bytes()),
        }
    }
}

/// The SHA-256 and the size of each media part in a body's messages, whatever other members these have.
#[derive(Default, Deserialize)]
pub(crate) struct MediaParts {
    #[serde(deserialize_with = "one_message_at_a_time")]
    pub messages: BTreeMap<Digest, u64>,
}

fn one_message_at_a_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<BTreeMap<Digest, u64>, D::Error> {
    deserializer.deserialize_any(MediaParts::default())
}

impl<'de> Visitor<'de> for MediaParts {
    type Value = BTreeMap<Digest, u64>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of messages")
    }

    /// Other libraries may keep their messages in an object.
    fn visit_map<A: MapAccess<'de>>(self, map: A) -> std::result::Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(map).map(|_| self.messages)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> std::result::Result<Self::Value, A::Error> {
        while let Some(message) = list.next_element::<Value>()? {
            let with_results = parts_of(&message).flat_map(|part| parts_of(part).chain([part]));
            let media = with_results.filter(|part| part["type"] == "media" && part["mimeType"].is_string());
            self.messages.extend(
                media.filter_map(|part| Some((sha256_in(part["ref"].as_str()?)?, part["size"].as_u64()?))),
            );
        }
        Ok(self.messages)
    }
}

fn parts_of(value: &Value) -> impl Iterator<Item = &Value> {
    value["parts"].as_array().into_iter().flatten()
}

fn sha256_in(reference: &str) -> Option<Digest> {
    Digest::from_hex(reference.strip_prefix("sha256:")?.as_bytes())
}

impl Store {
    /// Takes a hash of this store in hex, or a text with one pointer or else with one reference.
    pub fn reference(&self, text: &str) -> Result<Reference> {
        if let Some(digest) = Digest::from_hex(text.trim().to_ascii_lowercase().as_bytes()) {
            return Ok(Reference { algorithm: self.blobs.algorithm(), digest });
        }
        let all = |find: fn(&[u8], Algorithm) -> BTreeSet<Digest>| -> Vec<Reference> {
            let of = |algorithm| {
                find(text.as_bytes(), algorithm)
                    .into_iter()
                    .map(move |digest| Reference { algorithm, digest })
            };
            ALGORITHMS.into_iter().flat_map(of).collect()
        };
        let pointers = all(|text, algorithm| pointed_at(text, algorithm).collect());
        let found = if pointers.is_empty() { all(references_in) } else { pointers };
        let start: String = text.chars().take(100).collect();
        match found[..] {
            [reference] => Ok(reference),
            [] => Err(Error::Argument(format!(
                "{start:?} names no media; give sha256:<64 hex digits>, or a text that holds one pointer"
            ))),
            _ => Err(Error::Argument(format!("{start:?} names {} files; give one of them", found.len()))),
        }
    }

    /// Finds the blob that a reference names. With another hash than the store's, it reads every blob.
    pub(crate) fn resolve(&self, reference: Reference, work: &Work) -> Result<Option<Blob>> {
        let digest = if reference.algorithm == self.blobs.algorithm() {
            Some(reference.digest)
        } else {
            self.by_hash(reference.algorithm, |_| true, work)?.remove(&reference.digest)
        };
        digest.map_or(Ok(None), |digest| self.blobs.find(digest, FileType::UNKNOWN))
    }

    /// Finds the blobs of attachments that are known only by their SHA-256, in a store that has another hash.
    pub fn identify(&self, media: &[Media], work: &Work) -> Result<()> {
        let mut unknown = Vec::new();
        for media in media.iter().filter(|media| media.is_detached()) {
            if media.known_digest(self.blobs.algorithm()).is_none() {
                unknown.push((media.digest(Algorithm::Sha256, work)?, media));
            }
        }
        let found = self.by_sha256(&unknown.iter().map(|(_, media)| media.size).collect(), work)?;
        for (sha256, media) in unknown {
            if let Some(digest) = found.get(&sha256) {
                media.set_digest(self.blobs.algorithm(), *digest);
            }
        }
        Ok(())
    }

    /// Reads the blobs that have one of these sizes, and returns their digests by their SHA-256.
    pub(crate) fn by_sha256(&self, sizes: &BTreeSet<u64>, work: &Work) -> Result<BTreeMap<Digest, Digest>> {
        if sizes.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.by_hash(Algorithm::Sha256, |size| sizes.contains(&size), work)
    }

    /// Reads the blobs whose size is wanted, and returns their digests by their hash under `algorithm`.
    pub(crate) fn by_hash(
        &self,
        algorithm: Algorithm,
        is_wanted: impl Fn(u64) -> bool + Sync,
        work: &Work,
    ) -> Result<BTreeMap<Digest, Digest>> {
        let files = self.blobs.list()?;
        let algorithms = [algorithm, self.blobs.algorithm()];
        let hashed = work.map(files, usize::MAX, |buffer: &mut Vec<u8>, file| {
            // The size of the file is known without a read, and is that of the blob unless it is recompressed.
            let file_size = self.storage.files.content_size(file.stored_size);
            if !is_wanted(file_size) && !is_wanted(self.blobs.size_in(&file)?) {
                return Ok(None);
            }
            self.storage.unless_damaged(&file.key, self.blobs.hash_file(&file.key, algorithms, buffer, work))
        })?;
        Ok(hashed.into_iter().flatten().map(|[other, digest]| (other, digest)).collect())
    }
}
