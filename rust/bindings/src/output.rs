//! Lets the core write straight into a new `bytes`, with no copy.

use chatmedia_core::memory::fault_in;
use chatmedia_core::work::Work;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::detach::detached;

/// Below this size, `PyBytes::new_with` is just as fast.
const LARGE: usize = 4 << 20;

/// `PyBytes::new_with` would first zero every page on one thread with the GIL held, which takes longer than
/// unpacking. `bytes(size)` gets its zeros from the system, when its pages are faulted in.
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
    detached(py, |work| fault_in(out, work).and_then(|()| fill(out, work)))?;
    Ok(bytes)
}
