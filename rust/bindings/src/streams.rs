//! Python's binary file objects as Rust's readers and writers.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use pyo3::exceptions::{PyBlockingIOError, PyOSError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

/// Each call copies through a `bytes`, so this bounds the extra memory.
const CHUNK: usize = 1 << 20;

#[derive(FromPyObject)]
pub enum PathOrFile {
    Path(PathBuf),
    File(PythonFile),
}

#[derive(FromPyObject)]
pub struct PythonFile(Py<PyAny>);

impl PythonFile {
    fn with<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> io::Result<T> {
        // Of kind `Other`, so that no exception is taken for a call worth repeating.
        Python::attach(|py| py.check_signals().and_then(|()| call(self.0.bind(py)))).map_err(io::Error::other)
    }
}

impl Read for PythonFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with(|file| {
            // On a pipe, `read` would wait for more without looking for signals.
            let buffered = file.is_exact_instance(&file.py().import("io")?.getattr("BufferedReader")?);
            let method = if buffered { "read1" } else { "read" };
            let chunk: Option<PyBackedBytes> =
                file.call_method1(method, (buffer.len().min(CHUNK),))?.extract()?;
            let chunk =
                chunk.ok_or_else(|| PyBlockingIOError::new_err("the source must be a blocking file"))?;
            let room = buffer
                .get_mut(..chunk.len())
                .ok_or_else(|| PyOSError::new_err("read() returned too much"))?;
            room.copy_from_slice(&chunk);
            Ok(chunk.len())
        })
    }
}

impl Write for PythonFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK)];
        self.with(|file| {
            let py = file.py();
            match file.call_method1("write", (PyBytes::new(py, chunk),))?.extract::<Option<usize>>()? {
                Some(written) => Ok(written.min(chunk.len())),
                // From a raw file, `None` means that nothing was written. From a home-made one it means nothing.
                None if file.is_instance(&py.import("io")?.getattr("RawIOBase")?)? => {
                    Err(PyBlockingIOError::new_err("the target must be a blocking file"))
                }
                None => Ok(chunk.len()),
            }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.with(|file| file.getattr_opt("flush")?.map_or(Ok(()), |flush| flush.call0().map(drop)))
    }
}
