//! Puts a storage's layers together: the back end, parity over that, and encryption over both.

use std::sync::Arc;

use super::encrypted::{Encrypted, sealed_size};
use super::parity::protected_len;
use super::protected::{HealthLog, Protected};
use super::{Condition, Files, Lifetime, Lock, Storage};
use crate::Result;
use crate::work::Work;

#[derive(Clone, Default)]
pub(super) struct Layers {
    adds_parity: bool,
    health_log: Option<Arc<HealthLog>>,
    renamed: Option<(Arc<str>, Arc<str>)>,
}

impl Storage {
    pub(super) fn layered(&self, layers: Layers) -> Self {
        let Layers { adds_parity, health_log, renamed } = layers.clone();
        let protected = Arc::new(Protected { inner: self.backend.clone(), adds_parity, health_log });
        let files: Arc<dyn Files> = match &self.keys {
            Some(keys) => Arc::new(Encrypted { inner: protected, keys: keys.clone(), renamed }),
            None => protected,
        };
        Self { files, layers, ..self.clone() }
    }

    /// The same storage, which gives parity to the files that it writes.
    pub(crate) fn with_parity(&self) -> Self {
        self.layered(Layers { adds_parity: true, ..self.layers.clone() })
    }

    /// The same storage, which notes the files that it reads and that are not intact.
    pub(crate) fn with_health_log(&self) -> (Self, Arc<HealthLog>) {
        let health_log = Arc::new(HealthLog::default());
        (self.layered(Layers { health_log: Some(health_log.clone()), ..self.layers.clone() }), health_log)
    }

    /// The same storage, in which the file `key` decrypts although it was written as `original`.
    pub(crate) fn with_renamed(&self, key: &str, original: &str) -> Self {
        self.layered(Layers { renamed: Some((key.into(), original.into())), ..self.layers.clone() })
    }

    /// The size that a file has in the back end, with its parity.
    pub(crate) fn protected_size(&self, len: usize) -> u64 {
        protected_len(if self.is_encrypted() { sealed_size(len) } else { len }, false) as u64
    }

    /// The size that a file of indented JSON has in the back end, with its parity.
    pub(crate) fn protected_json_size(&self, len: usize) -> u64 {
        if self.is_encrypted() { self.protected_size(len) } else { protected_len(len, true) as u64 }
    }

    /// The same storage, for files as they are below the cipher.
    pub(super) fn unencrypted(&self) -> Self {
        Self { keys: None, ..self.clone() }.layered(self.layers.clone())
    }

    /// Writes a file again with new parity. Must be called within a step, for a file that has been verified.
    pub(crate) fn renew_parity(&self, key: &str, work: &Work) -> Result<()> {
        let storage = Self { durable: true, ..self.unencrypted() }.with_parity();
        let _lock = self.lock(Lock::File(key), work)?;
        let read = storage.read_with_tag(key).map_err(self.failed("read", key))?;
        let Some((content, tag)) = read else { return Ok(()) };
        // If this is declined, another writer has just put a new file there.
        storage.write_file_if(key, &content, &Condition::Unchanged(tag), Lifetime::Step).map(drop)
    }
}
