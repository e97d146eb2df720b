//! Opens a store, or makes one: `store.json` and its rules.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backend::{Backend, Existing};
use super::folder::{Folder, STAGING};
use super::{FORMAT_VERSION, Store, disk};
use crate::hash::Algorithm;
use crate::{Error, Result};

const CONFIG: &str = "store.json";
/// What an empty folder may hold all the same: the system's droppings, and a rival creator's staging.
const HARMLESS: [&str; 4] = [STAGING, ".DS_Store", "Thumbs.db", "lost+found"];

#[derive(Clone, Copy)]
pub struct OpenOptions {
    /// `None` takes an existing store's hash, and SHA-256 for a new one.
    pub algorithm: Option<Algorithm>,
    pub durable: bool,
    pub create: bool,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { algorithm: None, durable: true, create: true }
    }
}

#[derive(Serialize, Deserialize)]
struct Config {
    version: u32,
    hash: Algorithm,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Parses one of the store's JSON files. The version is read first, since a newer one may differ in all else.
pub(super) fn parse_versioned<'a, T: Deserialize<'a>>(json: &'a [u8], what: &str) -> Result<T> {
    let damaged = |cause| Error::Store(format!("{what} is damaged ({cause}); restore it from a backup"));
    let Versioned { version } = serde_json::from_slice(json).map_err(damaged)?;
    if version > FORMAT_VERSION {
        return Err(Error::Store(format!(
            "{what} has format version {version}, and this chatmedia reads up to {FORMAT_VERSION}; upgrade chatmedia"
        )));
    }
    serde_json::from_slice(json).map_err(damaged)
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_vec_pretty(value).expect("the store's records have only text keys");
    json.push(b'\n');
    json
}

impl Store {
    pub fn open_folder(path: &Path, options: OpenOptions) -> Result<Self> {
        let failed = |cause| Error::Store(format!("cannot open a store at {}: {cause}", path.display()));
        // Absolute, so that a change of the working directory does not move the store.
        let root = std::path::absolute(path).map_err(failed)?;
        let new_folders = root.ancestors().take_while(|folder| !folder.exists()).count();
        let store = Self::open(Arc::new(Folder::new(root.clone())), options)?;
        if options.durable {
            root.ancestors().skip(1).take(new_folders).try_for_each(disk::sync_folder).map_err(failed)?;
        }
        Ok(store)
    }

    fn open(backend: Arc<dyn Backend>, options: OpenOptions) -> Result<Self> {
        let algorithm = options.algorithm.unwrap_or(Algorithm::Sha256);
        let store = Self { backend, algorithm, durable: options.durable };
        let config = match store.read_config()? {
            Some(config) => config,
            None => store.create(options.create)?,
        };
        if options.algorithm.is_some_and(|wanted| wanted != config.hash) {
            return Err(Error::Store(format!(
                "{} uses {}, not {}; a store's hash is fixed when it is made, so leave the option out",
                store.location(),
                config.hash.name(),
                algorithm.name()
            )));
        }
        Ok(Self { algorithm: config.hash, ..store })
    }

    fn read_config(&self) -> Result<Option<Config>> {
        let read = || -> io::Result<Option<Vec<u8>>> {
            let Some(file) = self.backend.open(CONFIG)? else { return Ok(None) };
            let mut json = Vec::new();
            file.reader.take(1 << 20).read_to_end(&mut json)?;
            Ok(Some(json))
        };
        let json = read().map_err(self.failed("read", CONFIG))?;
        json.map(|json| parse_versioned(&json, &format!("{CONFIG} in {}", self.location()))).transpose()
    }

    fn create(&self, allowed: bool) -> Result<Config> {
        let list = |folder| self.backend.list(folder).map_err(self.failed("list", "the files"));
        let empty = list("")?.iter().all(|name| HARMLESS.contains(&name.as_str()))
            && list(STAGING)?.iter().all(|name| name.starts_with(disk::TEMPORARY_PREFIX));
        if empty && allowed {
            let config = Config { version: FORMAT_VERSION, hash: self.algorithm };
            self.write_file(CONFIG, &to_json(&config), Existing::Keep)?;
        }
        // Read back: another process may have been first.
        self.read_config()?.ok_or_else(|| {
            Error::Store(if empty {
                format!("there is no store at {}; name the one that was written to", self.location())
            } else {
                format!("{} has other files but no {CONFIG}; use an empty or a new folder", self.location())
            })
        })
    }

    /// Writes a small file whole and, if the store is durable, for good.
    pub(super) fn write_file(&self, key: &str, content: &[u8], existing: Existing) -> Result<()> {
        let write = || {
            let mut staged = self.backend.stage()?;
            staged.write_all(content)?;
            if self.durable {
                staged.sync()?;
            }
            staged.publish(key, existing)?;
            if self.durable { self.backend.sync(&[key.into()]) } else { Ok(()) }
        };
        write().map_err(self.failed("write", key))
    }
}
