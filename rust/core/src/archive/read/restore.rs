//! Writes transcripts as files, each whole or not at all, with its time and permissions.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::reader::Reader;
use crate::archive::Archive;
use crate::fs::TargetFile;
use crate::work::Work;
use crate::{Error, Result};

/// Files that have been written, and get their names together. Dropping it removes those that have none yet.
pub struct RestoreGroup {
    files: Vec<(PathBuf, TargetFile)>,
    durable: bool,
}

impl RestoreGroup {
    pub fn new(archive: &Archive) -> Self {
        Self { files: Vec::new(), durable: archive.storage.durable }
    }

    /// Writes the reader's text to a file that has no name yet. With `salvage` it fills the gaps, and returns their ranges.
    pub fn add(
        &mut self,
        reader: &mut Reader,
        path: &Path,
        overwrite: bool,
        salvage: bool,
        work: &Work,
    ) -> Result<Vec<Range<u64>>> {
        let mut target = TargetFile::create(path, overwrite).map_err(Error::file(path))?;
        let lost = if salvage {
            reader.salvage(&mut target, work)?
        } else {
            reader.copy_to(0..reader.size(), false, &mut target, work).map(|()| Vec::new())?
        };
        let modified = reader.header.as_ref().and_then(|header| system_time(header.modified));
        target.complete(modified, reader.header.as_ref().and_then(|header| header.mode), self.durable);
        self.files.push((path.into(), target));
        Ok(lost)
    }

    /// Names the files that have been added since the last call, and returns a result for each.
    pub fn publish(&mut self) -> Vec<Result<()>> {
        let (paths, targets): (Vec<_>, Vec<_>) = std::mem::take(&mut self.files).into_iter().unzip();
        let results = TargetFile::publish_all(targets, self.durable).into_iter();
        results.zip(paths).map(|(result, path)| result.map_err(Error::file(&path))).collect()
    }
}

fn system_time(nanoseconds: i128) -> Option<SystemTime> {
    let seconds = u64::try_from(nanoseconds.unsigned_abs() / 1_000_000_000).ok()?;
    let distance = Duration::new(seconds, (nanoseconds.unsigned_abs() % 1_000_000_000) as u32);
    let epoch = SystemTime::UNIX_EPOCH;
    if nanoseconds < 0 { epoch.checked_sub(distance) } else { epoch.checked_add(distance) }
}
