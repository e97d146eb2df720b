//! Content-addressed files: how they are named, found, read, written, claimed and removed.

mod cache;
mod commit;
mod file_type;
pub mod png;
mod queue;
mod reader;
mod receipts;
mod recompress;
mod stored;
mod sweep;
mod transfer;
mod verifier;
mod writer;

use std::sync::Arc;

pub use commit::Commit;
pub(crate) use commit::Step;
pub use file_type::FileType;
pub(crate) use queue::Queue;
pub use reader::BlobReader;
pub(crate) use recompress::MediaReport;
pub(crate) use stored::Head;
pub(crate) use sweep::BlobFile;
pub(crate) use transfer::Transfer;
pub(crate) use verifier::Verifier;
pub use writer::BlobWriter;

use crate::backend::Storage;
use crate::hash::{Algorithm, Digest};

/// The two kinds of content-addressed files.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BlobKind {
    Media,
    Frame,
}

impl BlobKind {
    fn folder(self) -> &'static str {
        match self {
            Self::Media => "media",
            Self::Frame => "text",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blob {
    pub digest: Digest,
    pub file_type: FileType,
    pub size: u64,
}

/// What a blob's file is called, without its extension. It is the digest itself unless the store is encrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stem(Digest);

impl Stem {
    pub(crate) fn parse(hex: &str) -> Option<Self> {
        Digest::from_hex(hex.as_bytes()).map(Self)
    }
}

impl std::fmt::Display for Stem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

#[derive(Clone)]
pub struct Blobs {
    pub(crate) storage: Storage,
    pub(crate) kind: BlobKind,
    cache: Arc<cache::Cache>,
    /// The PNGs that have been rebuilt lately.
    rebuilt: Arc<cache::Cache<{ 32 << 20 }>>,
}

impl Blobs {
    pub fn media(storage: Storage) -> Self {
        Self { storage, kind: BlobKind::Media, cache: Arc::default(), rebuilt: Arc::default() }
    }

    /// The frames of the text pool, which are written, claimed and swept like media.
    pub(crate) fn frames(storage: &Storage) -> Self {
        Self {
            storage: storage.with_parity(),
            kind: BlobKind::Frame,
            cache: Arc::default(),
            rebuilt: Arc::default(),
        }
    }

    pub fn algorithm(&self) -> Algorithm {
        self.storage.algorithm
    }

    /// Names a blob as pointers, pins and messages do.
    pub(crate) fn reference(&self, digest: &Digest) -> String {
        format!("{}:{digest}", self.algorithm().name())
    }

    /// The reverse of [`Self::reference`].
    pub(crate) fn digest_of(&self, reference: &str) -> Option<Digest> {
        Digest::from_hex(reference.strip_prefix(self.algorithm().name())?.strip_prefix(':')?.as_bytes())
    }

    pub(crate) fn stem(&self, digest: &Digest) -> Stem {
        Stem(self.storage.keys.as_ref().map_or(*digest, |keys| Digest(keys.name("blob", &digest.0))))
    }

    fn extension(&self, file_type: FileType) -> &'static str {
        if self.kind == BlobKind::Frame { "zst" } else { file_type.extension() }
    }

    pub(crate) fn key(&self, digest: &Digest, file_type: FileType) -> String {
        if self.storage.is_encrypted() {
            format!("{}/{}", self.kind.folder(), self.stem(digest).0)
        } else {
            format!("{}/{digest}.{}", self.kind.folder(), self.extension(file_type))
        }
    }

    /// The key of a frame, or of a blob of no known type.
    pub(crate) fn key_of(&self, digest: &Digest) -> String {
        self.key(digest, FileType::UNKNOWN)
    }

    /// The reverse of [`Self::key`]. Returns `None` for a file that the store did not write.
    fn parse_key(&self, key: &str) -> Option<(Stem, FileType)> {
        let (stem, rest) = key.strip_prefix(self.kind.folder())?.strip_prefix('/')?.split_at_checked(64)?;
        let file_type = if self.storage.is_encrypted() {
            rest.is_empty().then_some(FileType::UNKNOWN)?
        } else if self.kind == BlobKind::Media && rest.strip_suffix(stored::WEBP_SUFFIX) == Some(".png") {
            FileType::PNG
        } else {
            FileType::all().find(|known| rest.strip_prefix('.') == Some(self.extension(*known)))?
        };
        Some((Stem::parse(stem)?, file_type))
    }
}
