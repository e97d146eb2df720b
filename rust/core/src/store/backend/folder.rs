//! The back end that keeps a store in a local folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use tempfile::{NamedTempFile, TempPath};

use super::locks::{self, Held};
use super::{
    Backend, Claim, Entry, Existing, Files, Hold, LOCKS, Lifetime, Lock, Opened, STAGING, Staged, Writers,
    disk,
};
use crate::work::Work;

/// From this many files on, one flush of the file system is cheaper than a flush for each.
const FLUSH_TOGETHER_FROM: usize = 24;
const CLAIM: &str = "claim";
const TEMPORARY: &str = "tmp";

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

    fn temporary(&self, lifetime: Lifetime) -> io::Result<NamedTempFile> {
        let folder = self.root.join(STAGING);
        loop {
            let file = in_folder(&folder, || disk::create_temporary(&folder, TEMPORARY))?;
            // The lock shows that the writer lives. Until it is taken, prune may remove the file.
            if lifetime == Lifetime::Step || file.as_file().lock().and_then(|()| file.path().try_exists())? {
                return Ok(file);
            }
        }
    }

    fn take(&self, name: &str, exclusive: bool, work: &Work) -> io::Result<Held> {
        let folder = self.root.join(LOCKS);
        locks::acquire(in_folder(&folder, || disk::open_private(&folder.join(name)))?, exclusive, work)
    }
}

impl Files for Folder {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(unless_absent(fs::metadata(self.root.join(key)))?
            .filter(fs::Metadata::is_file)
            .map(|file| file.len()))
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>> {
        let Some(file) = unless_absent(File::open(self.root.join(key)))? else { return Ok(None) };
        Ok(Some(Opened { size: file.metadata()?.len(), reader: Box::new(file), tag: None }))
    }

    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>> {
        Ok(Box::new(StagedFile { file: Some(self.temporary(lifetime)?), root: self.root.clone() }))
    }

    #[cfg(target_os = "linux")]
    fn try_create(&self, key: &str, content: &[u8]) -> bool {
        disk::write_and_link(&self.root.join(STAGING), content, &self.root.join(key)).is_ok()
    }
}

impl Backend for Folder {
    fn location(&self) -> String {
        self.root.display().to_string()
    }

    fn is_remote(&self) -> bool {
        false
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let path = self.root.join(folder);
        let entries = match fs::read_dir(&path) {
            // A link to a disk that is not mounted must not pass for an empty folder.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(Vec::new()),
            other => other?,
        };
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        Ok(names.collect::<io::Result<BTreeSet<_>>>()?.into_iter().collect())
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for key in self.names(folder)?.into_iter().map(|name| format!("{folder}/{name}")) {
            if let Some(file) =
                unless_absent(fs::metadata(self.root.join(&key)))?.filter(fs::Metadata::is_file)
            {
                entries.push(Entry { key, size: file.len(), modified: file.modified()? });
            }
        }
        Ok(entries)
    }

    fn remove(&self, key: &str) -> io::Result<()> {
        unless_absent(fs::remove_file(self.root.join(key))).map(drop)
    }

    fn touch(&self, key: &str) -> io::Result<()> {
        disk::open_to_change(&self.root.join(key))?.set_modified(SystemTime::now())
    }

    fn sync(&self, keys: &[String]) -> io::Result<()> {
        if keys.is_empty() || keys.len() >= FLUSH_TOGETHER_FROM && disk::sync_file_system(&self.root)? {
            return Ok(());
        }
        let paths: Vec<PathBuf> = keys.iter().map(|key| self.root.join(key)).collect();
        paths.iter().try_for_each(|path| disk::open_to_change(path)?.sync_all())?;
        // The root too: a subfolder may be new.
        let folders: BTreeSet<&Path> =
            paths.iter().filter_map(|path| path.parent()).chain([&*self.root]).collect();
        folders.into_iter().try_for_each(disk::sync_folder)
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let path = self.root.join(folder);
        if path.try_exists()? { disk::sync_folder(&path) } else { Ok(()) }
    }

    fn lock(&self, lock: Lock, work: &Work) -> io::Result<Box<dyn Hold>> {
        if let Lock::File(key) = lock {
            // A few files serve all keys, so none is ever removed. Some file systems ignore letter case.
            let stripe = crc32fast::hash(key.to_ascii_lowercase().as_bytes()) % 64;
            return Ok(Box::new(self.take(&format!("file-{stripe}"), true, work)?));
        }
        // Everyone queues at the gate, so that a steady stream of writers cannot keep prune out.
        let _gate = self.take("gate", true, work)?;
        Ok(Box::new(self.take("store", matches!(lock, Lock::Prune), work)?))
    }

    fn claim(&self) -> io::Result<Box<dyn Claim>> {
        let owner = self.temporary(Lifetime::Long)?;
        let path = owner.path().with_extension(CLAIM);
        Ok(Box::new(ClaimFile {
            file: disk::open_private(&path)?,
            _path: TempPath::try_from_path(path)?,
            _owner: owner,
        }))
    }

    fn writers(&self) -> io::Result<Writers> {
        let mut writers = Writers::default();
        let ours = format!("{STAGING}/{}", disk::TEMPORARY_PREFIX);
        for entry in self.entries(STAGING)?.into_iter().filter(|entry| entry.key.starts_with(&ours)) {
            let path = self.root.join(&entry.key);
            if if_abandoned(&path, || Ok(()))? {
                writers.leftovers.push(entry);
            } else if entry.key.ends_with(CLAIM) {
                writers.claimed.extend(unless_absent(fs::read(path))?.unwrap_or_default());
            }
        }
        Ok(writers)
    }

    fn remove_leftover(&self, key: &str) -> io::Result<()> {
        if_abandoned(&self.root.join(key), || self.remove(key)).map(drop)
    }
}

/// Runs `action` if no living writer has locked this temporary file, or the one that this claim belongs to.
fn if_abandoned(path: &Path, action: impl FnOnce() -> io::Result<()>) -> io::Result<bool> {
    let owner = unless_absent(File::open(path.with_extension(TEMPORARY)))?;
    if owner.as_ref().map_or_else(|| path.try_exists(), |owner| locks::try_take(owner, true))? {
        return action().map(|()| true);
    }
    Ok(false)
}

/// The lock is on another file, since on Windows it would keep prune from reading this one.
struct ClaimFile {
    file: File,
    _path: TempPath,
    _owner: NamedTempFile,
}

impl Hold for ClaimFile {}

impl Claim for ClaimFile {
    fn add(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all(lines)
    }
}

struct StagedFile {
    /// `None` once published.
    file: Option<NamedTempFile>,
    root: Arc<Path>,
}

fn published() -> io::Error {
    io::Error::other("already published")
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_ref().ok_or_else(published)?.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for StagedFile {
    fn write_back_soon(&mut self) {
        self.file.iter().for_each(|file| disk::start_write_back(file.as_file()));
    }

    fn publish(&mut self, key: &str, existing: &Existing, sync: bool) -> io::Result<bool> {
        if sync {
            self.file.as_ref().ok_or_else(published)?.as_file().sync_all()?;
        }
        let (path, keep) = (self.root.join(key), *existing == Existing::Keep);
        let renamed = in_folder(path.parent().unwrap_or(&self.root), || {
            let file = self.file.take().ok_or_else(published)?;
            let renamed = if keep { file.persist_noclobber(&path) } else { file.persist(&path) };
            renamed.map_err(|failure| {
                self.file = Some(failure.file);
                failure.error
            })
        });
        match renamed {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && keep => Ok(false),
            other => other.map(|_| true),
        }
    }
}
