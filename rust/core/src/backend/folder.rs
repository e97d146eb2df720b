//! The back end that keeps a store in a local folder.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use tempfile::TempPath;

use super::{
    Backend, Claim, Condition, Entry, Excerpt, Files, Guard, HOLD, LOCKS, Lifetime, Lock, Opened, Outcome,
    STAGING, Staged, Writers, append_lock_name, notices,
};
use crate::fs::{self as disk, LockFile, LockMode, StagedFile, unless_absent};
use crate::work::Work;

/// From this many files on, one flush of the file system is cheaper than a flush for each.
const FLUSH_TOGETHER_FROM: usize = 24;
const CLAIM: &str = "claim";
const TEMPORARY: &str = "tmp";
const GIT_ATTRIBUTES: &str = ".gitattributes";
/// How long a prune first keeps new writers out while it waits for running ones, and how long at most.
const FIRST_PATIENCE: Duration = Duration::from_millis(500);
const LAST_PATIENCE: Duration = Duration::from_secs(4);
/// Prune takes the lock of a dead holder for a moment, to remove its file.
const HOLD_PATIENCE: Duration = Duration::from_millis(10);

pub struct Folder {
    root: Arc<Path>,
    has_git_attributes: AtomicBool,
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

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root: root.into(), has_git_attributes: false.into() }
    }

    /// A new file under `tmp/` and, for a long life, the lock which shows that its writer lives.
    fn temporary(&self, lifetime: Lifetime) -> io::Result<(StagedFile, Option<LockFile>)> {
        let folder = self.root.join(STAGING);
        loop {
            let file = in_folder(&folder, || StagedFile::named(&folder))?;
            if lifetime == Lifetime::Step {
                return Ok((file, None));
            }
            // Until the lock is taken, prune may remove the file.
            if let Some(lock) = file.lock()? {
                return Ok((file, Some(lock)));
            }
        }
    }

    fn lock_file(&self, name: &str) -> io::Result<LockFile> {
        let folder = self.root.join(LOCKS);
        in_folder(&folder, || LockFile::open(|| disk::open_private(&folder.join(name))))
    }

    /// Takes an exclusive lock whose file is removed on release. Returns `None` if another keeps it.
    fn transient_lock(
        &self,
        name: &str,
        patience: Duration,
        work: &Work,
    ) -> io::Result<Option<Box<dyn Guard>>> {
        let path = self.root.join(LOCKS).join(name);
        loop {
            let lock = self.lock_file(name)?;
            if !lock.lock_within(LockMode::Exclusive, patience, work)? {
                return Ok(None);
            }
            // The holder before may have removed the file after we opened it.
            if lock.is_at(&path)? {
                return Ok(Some(Box::new(TransientLock { lock, path })));
            }
        }
    }

    /// Everyone queues at the gate, so that a steady stream of writers cannot keep prune out, nor the reverse.
    /// It only orders the queue, so a holder that does not move on is passed.
    fn gate(&self, work: &Work) -> io::Result<LockFile> {
        let gate = self.lock_file("gate")?;
        if !gate.lock_within(LockMode::Exclusive, LAST_PATIENCE + FIRST_PATIENCE, work)? {
            work.notify(&notices::for_prune(&self.location()));
        }
        Ok(gate)
    }

    fn lock_for_step(&self, work: &Work) -> io::Result<LockFile> {
        let (_gate, store) = (self.gate(work)?, self.lock_file("store")?);
        store.lock(LockMode::Shared, || notices::for_prune(&self.location()), work)?;
        Ok(store)
    }

    fn lock_for_prune(&self, work: &Work) -> io::Result<LockFile> {
        let store = self.lock_file("store")?;
        let mut patience = FIRST_PATIENCE;
        loop {
            let gate = self.gate(work)?;
            if store.lock_within(LockMode::Exclusive, patience, work)? {
                return Ok(store);
            }
            // A writer that has been stopped must not hold up all the others, so the gate is mostly open.
            drop(gate);
            if patience == FIRST_PATIENCE {
                work.notify(&notices::for_writer(&self.location()));
            }
            if store.lock_within(LockMode::Exclusive, 10 * patience, work)? {
                return Ok(store);
            }
            patience = (2 * patience).min(LAST_PATIENCE);
        }
    }

    /// Git would otherwise change the line ends in any blob that looks like text, such as a PDF.
    fn write_git_attributes(&self) -> io::Result<()> {
        if !self.has_git_attributes.load(Relaxed) && self.size(GIT_ATTRIBUTES)?.is_none() {
            let mut staged = self.stage(Lifetime::Step)?;
            staged.write_all(b"* -text\n")?;
            staged.publish(GIT_ATTRIBUTES, true)?;
        }
        self.has_git_attributes.store(true, Relaxed);
        Ok(())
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

    fn read_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Excerpt>> {
        let Some(mut file) = unless_absent(File::open(self.root.join(key)))? else { return Ok(None) };
        let file_size = file.metadata()?.len();
        file.seek(SeekFrom::Start(range.start.min(file_size)))?;
        let mut bytes = Vec::new();
        file.take(range.end.saturating_sub(range.start)).read_to_end(&mut bytes)?;
        Ok(Some(Excerpt { bytes, file_size }))
    }

    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>> {
        let (file, lock) = self.temporary(lifetime)?;
        Ok(Box::new(StagedInFolder { file, lock, root: self.root.clone() }))
    }

    #[cfg(target_os = "linux")]
    fn try_create(&self, key: &str, content: &[u8]) -> Outcome {
        let linked = disk::write_and_link(&self.root.join(STAGING), content, &self.root.join(key));
        linked.map_or(Outcome::NotWritten, |()| Outcome::Written)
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
                entries.push(Entry { key, size: file.len(), modified: file.modified()?, tag: None });
            }
        }
        Ok(entries)
    }

    fn reserve_folder(&self, folder: &str) -> io::Result<()> {
        disk::create_folder(&self.root.join(folder))
    }

    fn remove(&self, key: &str) -> io::Result<()> {
        unless_absent(fs::remove_file(self.root.join(key))).map(drop)
    }

    fn touch(&self, key: &str) -> io::Result<()> {
        disk::open_to_change(&self.root.join(key))?.set_modified(SystemTime::now())
    }

    fn sync(&self, keys: &[String]) -> io::Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        if keys.len() >= FLUSH_TOGETHER_FROM
            && let Some(synced) = disk::sync_file_system(&self.root)
        {
            return synced;
        }
        let paths: Vec<PathBuf> = keys.iter().map(|key| self.root.join(key)).collect();
        // The root is synced too, since a subfolder may be new.
        disk::sync_files(&paths, &[&self.root])
    }

    fn sync_all_staged(&self, count: usize) -> io::Result<bool> {
        let synced = if count >= FLUSH_TOGETHER_FROM { disk::sync_file_system(&self.root) } else { None };
        Ok(synced.transpose()?.is_some())
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let path = self.root.join(folder);
        if path.try_exists()? { disk::sync_folder(&path) } else { Ok(()) }
    }

    fn lock(&self, lock: Lock, work: &Work) -> io::Result<Box<dyn Guard>> {
        match lock {
            Lock::Step => {
                let lock = self.lock_for_step(work)?;
                match self.write_git_attributes() {
                    // Deleting must work on a full disk.
                    Err(error) if error.kind() == ErrorKind::StorageFull => {}
                    other => other?,
                }
                Ok(Box::new(lock))
            }
            Lock::Prune => Ok(Box::new(self.lock_for_prune(work)?)),
            Lock::File(key) => {
                // A few files serve all keys, so none is ever removed. Some file systems ignore letter case.
                let stripe = crc32fast::hash(key.to_ascii_lowercase().as_bytes()) % 64;
                let lock = self.lock_file(&format!("file-{stripe}"))?;
                lock.lock(LockMode::Exclusive, || notices::for_writer(&self.location()), work)?;
                Ok(Box::new(lock))
            }
        }
    }

    fn lock_for_append(&self, key: &str, work: &Work) -> io::Result<Option<Box<dyn Guard>>> {
        // Whoever looks for an appender holds the lock for a moment.
        self.transient_lock(&append_lock_name(key), FIRST_PATIENCE, work)
    }

    fn hold(&self, name: &str, work: &Work) -> io::Result<Option<Box<dyn Guard>>> {
        self.transient_lock(&format!("{HOLD}{name}"), HOLD_PATIENCE, work)
    }

    fn remove_dead_holds(&self, work: &Work) -> io::Result<()> {
        for name in self.names(LOCKS)?.iter().filter(|name| name.starts_with(HOLD)) {
            drop(self.transient_lock(name, Duration::ZERO, work)?);
        }
        Ok(())
    }

    fn has_appender(&self, key: &str) -> io::Result<bool> {
        let path = self.root.join(LOCKS).join(append_lock_name(key));
        let Some(lock) = unless_absent(LockFile::open(|| File::open(path)))? else { return Ok(false) };
        Ok(!lock.try_lock(LockMode::Shared)?)
    }

    fn claim(&self) -> io::Result<Box<dyn Claim>> {
        let (owner, lock) = self.temporary(Lifetime::Long)?;
        let path = owner.temporary_path().ok_or(ErrorKind::NotFound)?.with_extension(CLAIM);
        Ok(Box::new(ClaimFile {
            file: disk::open_private(&path)?,
            path: TempPath::try_from_path(path)?,
            _owner: owner,
            lock,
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
    let owner = unless_absent(LockFile::open(|| File::open(path.with_extension(TEMPORARY))))?;
    let is_abandoned = match &owner {
        // NFS gives an exclusive lock only on a file that is open for writing.
        Some(owner) => owner.try_lock(LockMode::Shared)?,
        None => path.try_exists()?,
    };
    if is_abandoned {
        action()?;
    }
    Ok(is_abandoned)
}

/// The lock is on another file, since on Windows it would keep prune from reading this one.
struct ClaimFile {
    file: File,
    path: TempPath,
    _owner: StagedFile,
    lock: Option<LockFile>,
}

impl Guard for ClaimFile {
    fn confirm(&self) -> io::Result<()> {
        self.lock.as_ref().map_or(Ok(()), LockFile::confirm)
    }
}

impl Claim for ClaimFile {
    fn add(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all(lines)
    }

    fn is_lost(&self) -> bool {
        !self.path.exists() || !self.path.with_extension(TEMPORARY).exists()
    }
}

impl Guard for LockFile {
    fn confirm(&self) -> io::Result<()> {
        LockFile::confirm(self)
    }
}

struct TransientLock {
    lock: LockFile,
    path: PathBuf,
}

impl Guard for TransientLock {
    fn confirm(&self) -> io::Result<()> {
        self.lock.confirm()
    }
}

impl Drop for TransientLock {
    fn drop(&mut self) {
        // There is one such file for each name, so it must not outlive its use.
        if cfg!(unix) && self.lock.confirm().is_ok() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

struct StagedInFolder {
    file: StagedFile,
    lock: Option<LockFile>,
    root: Arc<Path>,
}

impl Write for StagedInFolder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for StagedInFolder {
    fn write_back_soon(&mut self) {
        if let Ok(file) = self.file.file() {
            disk::start_write_back(file);
        }
    }

    fn publish(&mut self, key: &str, sync: bool) -> io::Result<()> {
        self.rename(key, true, sync)
    }

    fn publish_if(&mut self, key: &str, condition: &Condition, sync: bool) -> io::Result<Outcome> {
        // The caller's lock on the key makes `Unchanged` hold.
        let replace = *condition != Condition::Absent;
        match self.rename(key, replace, sync) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && !replace => Ok(Outcome::NotWritten),
            other => other.map(|()| Outcome::Written),
        }
    }
}

impl StagedInFolder {
    fn rename(&mut self, key: &str, replace: bool, sync: bool) -> io::Result<()> {
        let path = self.root.join(key);
        in_folder(path.parent().unwrap_or(&self.root), || self.file.publish(&path, replace, sync))?;
        // On Windows, the lock would keep others from reading the file.
        self.lock = None;
        Ok(())
    }
}
