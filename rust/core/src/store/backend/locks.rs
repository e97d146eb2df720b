//! Locks on files. The system releases them when their process dies, so none is ever stale.

use std::fs::{File, TryLockError};
use std::io;
use std::time::Duration;

use super::Hold;
use crate::work::Work;

pub struct Held(File);

impl Hold for Held {}

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

pub fn try_take(file: &File, exclusive: bool) -> io::Result<bool> {
    match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Waits for a lock by polling, since a blocking call could not be interrupted.
pub fn acquire(file: File, exclusive: bool, work: &Work) -> io::Result<Held> {
    let mut pause = Duration::from_micros(50);
    while !try_take(&file, exclusive)? {
        work.check().map_err(io::Error::other)?;
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(5));
    }
    Ok(Held(file))
}
