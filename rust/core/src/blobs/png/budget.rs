//! Bounds the memory of all the pictures that a process has decoded at one time, however many threads it runs.

use std::cell::Cell;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Result;
use crate::fork::without_fork;
use crate::work::Work;

const CAPACITY: usize = 160 << 20;
const RETRY_AFTER: Duration = Duration::from_millis(5);

/// The id of a process, and the bytes that it has reserved. A forked child starts again with none.
static RESERVED: Mutex<(u32, usize)> = Mutex::new((0, 0));

thread_local! {
    static RESERVATIONS: Cell<usize> = const { Cell::new(0) };
}

fn with_reserved<T>(job: impl FnOnce(&mut usize) -> T) -> T {
    without_fork(|| {
        let mut reserved = RESERVED.lock();
        if reserved.0 != std::process::id() {
            *reserved = (std::process::id(), 0);
        }
        job(&mut reserved.1)
    })
}

pub struct Reservation(usize);

impl Reservation {
    /// Waits until so many bytes are free.
    pub fn new(bytes: usize, work: &Work) -> Result<Self> {
        // A progress function may read a picture while its thread encodes one, and must not wait for itself.
        let bytes = if RESERVATIONS.get() > 0 { 0 } else { bytes.min(CAPACITY) };
        let take = |reserved: &mut usize| (*reserved + bytes <= CAPACITY).then(|| *reserved += bytes);
        while with_reserved(take).is_none() {
            work.check()?;
            std::thread::sleep(RETRY_AFTER);
        }
        RESERVATIONS.set(RESERVATIONS.get() + 1);
        Ok(Self(bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVATIONS.set(RESERVATIONS.get() - 1);
        with_reserved(|reserved| *reserved = reserved.saturating_sub(self.0));
    }
}
