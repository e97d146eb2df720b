//! Parity as a layer over a back end. It lies below encryption, so it needs no key.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::parity::{Health, protect, recover};
use super::{Condition, Excerpt, Files, Lifetime, Opened, Outcome, Staged};

const SECTOR: u64 = 4096;
/// The error that a disk gives for a sector that it cannot read, on every Unix.
const EIO: i32 = 5;

/// Notes the files that were read and were not intact.
#[derive(Default)]
pub struct HealthLog(Mutex<BTreeMap<String, Health>>);

impl HealthLog {
    /// Returns the sorted keys of the files that had this health when they were last read, and forgets them.
    pub fn take(&self, health: Health) -> Vec<String> {
        self.0.lock().extract_if(.., |_, found| *found == health).map(|(key, _)| key).collect()
    }

    fn note(&self, key: &str, health: Health) {
        let mut all = self.0.lock();
        if health == Health::Intact {
            all.remove(key)
        } else {
            all.insert(key.into(), health)
        };
    }
}

/// It corrects every file that it opens. Sizes and ranges are those of the files as they are stored.
pub struct Protected {
    pub inner: Arc<dyn Files>,
    /// Whether the files that it writes get parity.
    pub adds_parity: bool,
    pub health_log: Option<Arc<HealthLog>>,
}

/// A file with parity is read whole, so media and the large snapshots of earlier formats must not be tried.
fn may_have_parity(key: &str, size: u64) -> bool {
    match key.split('/').next() {
        Some("media" | "conversions") => false,
        Some("snapshots") => size <= 2 << 20,
        _ => size <= 64 << 20,
    }
}

/// A synced copy of a file may have more after its extension.
fn is_json(key: &str) -> bool {
    key.contains(".json")
}

impl Protected {
    /// Reads a file sector by sector, with zeros for those that the disk cannot read.
    fn read_around_bad_sectors(&self, key: &str, size: u64) -> io::Result<Vec<u8>> {
        let mut file = Vec::new();
        for start in (0..size).step_by(SECTOR as usize) {
            let end = size.min(start + SECTOR);
            match self.inner.read_range(key, start..end) {
                Err(error) if is_bad_sector(&error) => {}
                read => file.extend(read?.ok_or(io::ErrorKind::NotFound)?.bytes),
            }
            file.resize(end as usize, 0);
        }
        Ok(file)
    }
}

fn is_bad_sector(error: &io::Error) -> bool {
    cfg!(unix) && error.raw_os_error() == Some(EIO)
}

impl Files for Protected {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        self.inner.size(key)
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>> {
        let mut opened = match self.inner.open(key)? {
            Some(opened) if may_have_parity(key, opened.size) => opened,
            other => return Ok(other),
        };
        let mut file = Vec::with_capacity(opened.size as usize);
        let (content, health) = match opened.reader.read_to_end(&mut file) {
            Ok(_) => recover(file, is_json(key)),
            Err(error) if is_bad_sector(&error) => {
                match recover(self.read_around_bad_sectors(key, opened.size)?, is_json(key)) {
                    // The disk may do better next time, so this is not taken for damage.
                    (_, Health::Unprotected) => return Err(error),
                    recovered => recovered,
                }
            }
            Err(error) => return Err(error),
        };
        if let Some(health_log) = &self.health_log {
            health_log.note(key, health);
        }
        Ok(Some(Opened {
            size: content.len() as u64,
            reader: Box::new(Cursor::new(content)),
            tag: opened.tag,
        }))
    }

    fn read_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Excerpt>> {
        self.inner.read_range(key, range)
    }

    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>> {
        let staged = self.inner.stage(lifetime)?;
        Ok(if self.adds_parity { Box::new(Protector { staged, content: Some(Vec::new()) }) } else { staged })
    }

    fn try_create(&self, key: &str, content: &[u8]) -> Outcome {
        if self.adds_parity { Outcome::NotWritten } else { self.inner.try_create(key, content) }
    }
}

struct Protector {
    staged: Box<dyn Staged>,
    /// It is `None` once the file is complete.
    content: Option<Vec<u8>>,
}

impl Write for Protector {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.as_mut().ok_or_else(|| io::Error::other("already published"))?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for Protector {
    fn write_back_soon(&mut self) {
        self.staged.write_back_soon();
    }

    fn complete(&mut self, key: &str) -> io::Result<()> {
        let Some(content) = self.content.take() else { return Ok(()) };
        // The factor leaves room for the parity, since a reader goes by the size of the whole file.
        let fits = may_have_parity(key, content.len() as u64 * 11 / 10);
        self.staged.write_all(&if fits { protect(content, is_json(key)) } else { content })
    }

    fn publish(&mut self, key: &str, sync: bool) -> io::Result<()> {
        self.complete(key)?;
        self.staged.publish(key, sync)
    }

    fn publish_if(&mut self, key: &str, condition: &Condition, sync: bool) -> io::Result<Outcome> {
        self.complete(key)?;
        self.staged.publish_if(key, condition, sync)
    }

    fn tag(&self) -> Option<String> {
        self.staged.tag()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// One file on a disk that cannot read its third sector.
    struct FailingDisk(Vec<u8>);
    struct BadSector;

    impl Read for BadSector {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::from_raw_os_error(EIO))
        }
    }

    impl Files for FailingDisk {
        fn size(&self, _: &str) -> io::Result<Option<u64>> {
            Ok(Some(self.0.len() as u64))
        }

        fn open(&self, _: &str) -> io::Result<Option<Opened>> {
            let reader = Box::new(Cursor::new(self.0[..2 * SECTOR as usize].to_vec()).chain(BadSector));
            Ok(Some(Opened { reader, size: self.0.len() as u64, tag: None }))
        }

        fn read_range(&self, _: &str, range: Range<u64>) -> io::Result<Option<Excerpt>> {
            if range.start == 2 * SECTOR {
                return Err(io::Error::from_raw_os_error(EIO));
            }
            let bytes = self.0[range.start as usize..range.end as usize].into();
            Ok(Some(Excerpt { bytes, file_size: self.0.len() as u64 }))
        }

        fn stage(&self, _: Lifetime) -> io::Result<Box<dyn Staged>> {
            Err(io::ErrorKind::ReadOnlyFilesystem.into())
        }
    }

    #[test]
    fn a_sector_that_the_disk_cannot_read_is_corrected() {
        let content: Vec<u8> = (0..400_000u32).map(|number| (number % 251) as u8).collect();
        let inner = Arc::new(FailingDisk(protect(content.clone(), false)));
        let health_log = Arc::new(HealthLog::default());
        let files = Protected { inner, adds_parity: false, health_log: Some(health_log.clone()) };
        let mut read = Vec::new();
        files.open("text/a").unwrap().unwrap().reader.read_to_end(&mut read).unwrap();
        assert!(read == content);
        assert_eq!(health_log.take(Health::Corrected), ["text/a"]);
    }
}
