//! Shows each correction to the caller of preflate-rs, before preflate-rs acts on it.

use std::cell::Cell;
use std::io;

/// A place where a deflate stream differs from what preflate-rs predicts.
#[derive(Clone, Copy)]
pub struct Correction {
    /// The number of its `CodecCorrection`.
    pub kind: usize,
    /// For a difference from the prediction, it is `2d + 1` for `d` more and `2d` for `d` less.
    pub value: u64,
}

type Watcher = Box<dyn FnMut(Correction) -> bool>;

thread_local! {
    static WATCHER: Cell<Option<Watcher>> = const { Cell::new(None) };
}

/// Runs `job`, in which decoding fails at the first correction that `allows` refuses.
pub fn watching<T>(allows: impl FnMut(Correction) -> bool + 'static, job: impl FnOnce() -> T) -> T {
    WATCHER.set(Some(Box::new(allows)));
    let result = job();
    WATCHER.set(None);
    result
}

pub(crate) fn show(correction: Correction) -> io::Result<()> {
    // The watcher is taken out while it runs, since it may call code that decodes another stream.
    let mut watcher = WATCHER.take();
    let is_allowed = watcher.as_mut().is_some_and(|allows| allows(correction));
    WATCHER.set(watcher);
    if is_allowed { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}
