//! The back end that keeps a store in a local folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::backend::{Backend, Existing, Opened, Staged};
use super::{disk, locks};
use crate::work::Work;
use crate::{Error, Result};

pub const STAGING: &str = "tmp";
/// From this many files on, one flush of the file system is cheaper than a flush for each.
const FLUSH_TOGETHER_FROM: usize = 24;

pub struct Folder {
    root: Arc<Path>,
}

/// Folders are made when first needed, so that reading creates nothing and a copy may lack empty ones.
fn in_folder<T>(folder: &Path, mut action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    match action() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            disk::create_folder(folder).and_then(|()| action())
        }
        other => other,
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root: root.into() }
    }

    /// A temporary file that is locked for as long as its writer lives.
    fn temporary(&self, suffix: &str) -> io::Result<NamedTempFile> {
        let folder = self.root.join(STAGING);
        let file = in_folder(&folder, || disk::create_temporary(&folder, suffix))?;
        file.as_file().lock()?;
        Ok(file)
    }

    fn lock(&self, name: &str, exclusive: bool, work: &Work) -> Result<locks::Held> {
        let folder = self.root.join("locks");
        let failed = |cause| Error::Store(format!("cannot lock {}: {cause}", self.location()));
        let file = in_folder(&folder, || disk::open_lock(&folder.join(name))).map_err(failed)?;
        locks::acquire(file, exclusive, work, failed)
    }
}

impl Backend for Folder {
    fn location(&self) -> String {
        self.root.display().to_string()
    }

    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(unless_absent(fs::metadata(self.root.join(key)))?
            .filter(fs::Metadata::is_file)
            .map(|file| file.len()))
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>> {
        let Some(file) = unless_absent(File::open(self.root.join(key)))? else { return Ok(None) };
        Ok(Some(Opened { size: file.metadata()?.len(), reader: Box::new(file) }))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let entries = unless_absent(fs::read_dir(self.root.join(folder)))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn stage(&self) -> io::Result<Box<dyn Staged>> {
        Ok(Box::new(StagedFile { file: Some(self.temporary(".tmp")?), root: self.root.clone() }))
    }

    fn sync(&self, keys: &[String]) -> io::Result<()> {
        if keys.is_empty() || keys.len() >= FLUSH_TOGETHER_FROM && disk::sync_file_system(&self.root)? {
            return Ok(());
        }
        let paths: Vec<PathBuf> = keys.iter().map(|key| self.root.join(key)).collect();
        paths.iter().try_for_each(|path| disk::sync_file(path))?;
        // The root too: a subfolder may be new.
        let folders: BTreeSet<&Path> =
            paths.iter().filter_map(|path| path.parent()).chain([&*self.root]).collect();
        folders.into_iter().try_for_each(disk::sync_folder)
    }

    fn lock_shared(&self, work: &Work) -> Result<Box<dyn Send>> {
        // Everyone queues at the gate, so that a steady stream of writers cannot keep prune out.
        let _gate = self.lock("gate", true, work)?;
        Ok(Box::new(self.lock("store", false, work)?))
    }

    fn claim(&self) -> io::Result<Box<dyn Write + Send + Sync>> {
        Ok(Box::new(self.temporary(".claim")?))
    }
}

struct StagedFile {
    /// `None` once published.
    file: Option<NamedTempFile>,
    root: Arc<Path>,
}

impl StagedFile {
    fn file(&mut self) -> io::Result<&mut File> {
        self.file
            .as_mut()
            .map(NamedTempFile::as_file_mut)
            .ok_or_else(|| io::Error::other("already published"))
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for StagedFile {
    fn sync(&mut self) -> io::Result<()> {
        self.file()?.sync_all()
    }

    fn publish(&mut self, key: &str, existing: Existing) -> io::Result<bool> {
        let path = self.root.join(key);
        let renamed = in_folder(path.parent().unwrap_or(&self.root), || {
            let file = self.file.take().ok_or_else(|| io::Error::other("already published"))?;
            let renamed = if existing == Existing::Replace {
                file.persist(&path)
            } else {
                file.persist_noclobber(&path)
            };
            renamed.map_err(|failure| {
                self.file = Some(failure.file);
                failure.error
            })
        });
        match renamed {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && existing == Existing::Keep => Ok(false),
            other => other.map(|_| true),
        }
    }
}
