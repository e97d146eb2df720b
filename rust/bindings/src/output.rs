//! Lets the core write straight into a new `bytes`, with no copy.

use chatmedia_core::work::Work;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::detach::detached;

/// Below this, the way around `PyBytes::new_with` gains nothing.
const LARGE: usize = 4 << 20;

/// `PyBytes::new_with` would first zero every page on one thread with the GIL held, which takes longer than
/// unpacking. `bytes(size)` gets its zeros from the system, a page at a time as `fill` touches them.
#[allow(unsafe_code)]
pub fn filled_bytes(
    py: Python<'_>,
    size: usize,
    fill: impl FnOnce(&mut [u8], &Work) -> chatmedia_core::Result<()> + Send,
) -> PyResult<Bound<'_, PyBytes>> {
    if size < LARGE {
        return PyBytes::new_with(py, size, |out| detached(py, |work| fill(out, work)));
    }
    let bytes = py.get_type::<PyBytes>().call1((size,))?.cast_into::<PyBytes>()?;
    // SAFETY: the object was made on the line above and is too large to be a shared constant, so nobody else
    // can see or has hashed it. It owns `size` initialised bytes, and outlives the slice.
    let out =
        unsafe { std::slice::from_raw_parts_mut(pyo3::ffi::PyBytes_AsString(bytes.as_ptr()).cast(), size) };
    #[cfg(target_os = "linux")]
    advise_huge_pages(out);
    detached(py, |work| fill(out, work))?;
    Ok(bytes)
}

/// Faulting in small pages is slower than writing base64 into them.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn advise_huge_pages(memory: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skip = memory.as_ptr().align_offset(HUGE_PAGE).min(memory.len());
    let aligned = &mut memory[skip..];
    let len = aligned.len() / HUGE_PAGE * HUGE_PAGE;
    // SAFETY: the range lies inside memory that we borrow exclusively, and this advice changes no content.
    let _ =
        unsafe { rustix::mm::madvise(aligned.as_mut_ptr().cast(), len, rustix::mm::Advice::LinuxHugepage) };
}
