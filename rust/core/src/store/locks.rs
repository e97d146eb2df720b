//! Locks on files. The system releases them when their process dies, so none is ever stale.

use std::fs::{File, TryLockError};
use std::io;
use std::time::Duration;

use crate::work::Work;
use crate::{Error, Result};

pub struct Held(File);

impl Drop for Held {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile shares the lock.
        let _ = self.0.unlock();
    }
}

/// Waits for a lock by polling, since a blocking call could not be interrupted.
pub fn acquire(
    file: File,
    exclusive: bool,
    work: &Work,
    failed: impl FnOnce(io::Error) -> Error,
) -> Result<Held> {
    let mut pause = Duration::from_micros(50);
    loop {
        match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => return Ok(Held(file)),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
            Err(TryLockError::WouldBlock) => {
                work.check()?;
                std::thread::sleep(pause);
                pause = (pause * 2).min(Duration::from_millis(5));
            }
        }
    }
}
