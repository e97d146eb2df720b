//! The content-addressed store. `docs/format.md` describes what it writes.

mod backend;
mod blobs;
mod commit;
mod disk;
mod file_type;
mod folder;
mod locks;
mod open;
mod pins;

use std::io;
use std::sync::Arc;

pub use blobs::{Blob, BlobReader, BlobWriter};
pub use commit::Commit;
pub(crate) use disk::sync_folder;
pub use file_type::FileType;
pub use open::OpenOptions;

use crate::Error;
use crate::hash::Algorithm;
use backend::Backend;

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    algorithm: Algorithm,
    durable: bool,
}

impl Store {
    pub fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    pub fn is_durable(&self) -> bool {
        self.durable
    }

    pub fn location(&self) -> String {
        self.backend.location()
    }

    /// Words a failure to `action` the file `key`.
    fn failed<'a>(&'a self, action: &'a str, key: &'a str) -> impl FnOnce(io::Error) -> Error + 'a {
        move |cause| Error::Store(format!("cannot {action} {key} in {}: {cause}", self.location()))
    }
}
