//! A file that is written for the user, at a path of their choice.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::access::{copy_access, set_mode};
use super::sync::sync_file;
use super::{StagedFile, folder_of, start_write_back, sync_folder};

pub struct TargetFile {
    staged: StagedFile,
    /// It is absolute, and leads through no link.
    pub path: PathBuf,
    overwrite: bool,
    modified: Option<SystemTime>,
    mode: Option<u32>,
}

impl TargetFile {
    /// If `path` is a link, the file that it leads to is the one that is written.
    pub fn create(path: &Path, overwrite: bool) -> io::Result<Self> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // This gives the system's own error for a missing folder, without a temporary name in it.
        fs::metadata(folder_of(&path))?;
        Ok(Self {
            staged: StagedFile::hidden(folder_of(&path))?,
            path,
            overwrite,
            modified: None,
            mode: None,
        })
    }

    /// Names the file. As with gzip, it takes the time and the access of `source`, as far as the system and our rights allow.
    pub fn publish(mut self, source: Option<&Metadata>, durable: bool) -> io::Result<()> {
        // That may copy the file, so it comes before the time is set.
        self.staged.give_temporary_name()?;
        if let Some(source) = source {
            let file = self.staged.file()?;
            let _ = source.modified().and_then(|time| file.set_modified(time));
            let _ = copy_access(source, file);
        }
        self.staged.publish(&self.path, self.overwrite, durable)?;
        if durable { sync_folder(folder_of(&self.path)) } else { Ok(()) }
    }

    /// Ends a file that [`Self::publish_all`] will give this time and these permissions, as far as the system allows.
    pub fn complete(&mut self, modified: Option<SystemTime>, mode: Option<u32>, durable: bool) {
        (self.modified, self.mode) = (modified, mode);
        if durable && let Ok(file) = self.staged.file() {
            start_write_back(file);
        }
    }

    /// Names the files, and returns a result for each. They go through each stage together, so that their syncs
    /// wait for the disk once.
    pub fn publish_all(targets: Vec<Self>, durable: bool) -> Vec<io::Result<()>> {
        let mut targets: Vec<_> = targets.into_iter().map(Self::with_attributes).collect();
        if durable {
            let sync = |target: Self| sync_file(target.staged.file()?).map(|()| target);
            targets = targets.into_iter().map(|target| target.and_then(sync)).collect();
        }
        let rename = |mut target: Self| {
            target.staged.publish(&target.path, target.overwrite, false).map(|()| target.path)
        };
        let paths: Vec<_> = targets.into_iter().map(|target| target.and_then(rename)).collect();
        let mut synced = HashSet::new();
        let mut sync_name = |path: PathBuf| {
            if durable && !synced.contains(folder_of(&path)) {
                sync_folder(folder_of(&path))?;
                synced.insert(folder_of(&path).to_owned());
            }
            Ok(())
        };
        paths.into_iter().map(|path| path.and_then(&mut sync_name)).collect()
    }

    fn with_attributes(mut self) -> io::Result<Self> {
        self.staged.give_temporary_name()?;
        let file = self.staged.file()?;
        let _ = self.modified.map(|time| file.set_modified(time));
        let _ = self.mode.map(|mode| set_mode(file, mode));
        Ok(self)
    }
}

impl Write for TargetFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.staged.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
