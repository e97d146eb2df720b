//! Large buffers. Faulting in their pages can take longer than writing base64 into them.

use crate::Result;
use crate::work::Work;

/// The first `len` bytes of a buffer that is reused.
pub(crate) fn front(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len.next_power_of_two()];
    }
    &mut buffer[..len]
}

/// Has the system back new memory with pages, on all threads and with whichever size of page proves quicker.
///
/// A huge page is several times as quick where memory is at hand. It is several times as slow in a virtual machine
/// that has given its free memory back to its host, since small pages can often still be had there.
#[cfg(target_os = "linux")]
pub fn fault_in(memory: &mut [u8], work: &Work) -> Result<()> {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::time::Instant;

    use rustix::mm::Advice;

    const HUGE_PAGE: usize = 2 << 20;
    /// About how long small pages take for the size of a huge one.
    const SMALL_PAGES_MICROS: u64 = 700;

    let (skip, len) = (memory.as_ptr().align_offset(HUGE_PAGE).min(memory.len()), memory.len());
    let (huge, small) = (AtomicU64::new(0), AtomicU64::new(SMALL_PAGES_MICROS));
    work.map(memory[skip..].chunks_exact_mut(HUGE_PAGE).collect(), len, |(): &mut (), stretch| {
        let (is_huge, started) = (huge.load(Relaxed) <= small.load(Relaxed), Instant::now());
        if is_huge {
            advise(stretch, Advice::LinuxHugepage);
        }
        advise(stretch, Advice::LinuxPopulateWrite);
        // A running mean keeps one interruption from deciding the rest.
        let (mean, micros) = (if is_huge { &huge } else { &small }, started.elapsed().as_micros() as u64);
        mean.store((3 * mean.load(Relaxed) + micros) / 4, Relaxed);
        Ok(())
    })?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn fault_in(_memory: &mut [u8], work: &Work) -> Result<()> {
    work.check()
}

/// Calls `madvise`. An error is ignored, since an older kernel does not know the advice.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn advise(pages: &mut [u8], advice: rustix::mm::Advice) {
    // SAFETY: we borrow the range exclusively, and neither kind of advice that is given here changes its content.
    let _ = unsafe { rustix::mm::madvise(pages.as_mut_ptr().cast(), pages.len(), advice) };
}

#[cfg(test)]
mod tests {
    #[test]
    fn faulting_in_changes_no_content() {
        let original: Vec<u8> = (0..7 << 20).map(|at: u32| (at % 251) as u8).collect();
        let mut advised = original.clone();
        for start in [0, 1, 6 << 20, advised.len()] {
            super::fault_in(&mut advised[start..], &crate::work::Work::default()).unwrap();
        }
        assert!(advised == original);
    }
}
