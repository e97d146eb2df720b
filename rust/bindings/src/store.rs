//! The store and the transform.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chatmedia_core::store::{self, OpenOptions};
use chatmedia_core::transform::{self, PackOptions, Report, Source, Target, TargetFile};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::detach::{detached, detached_with_progress};
use crate::output::filled_bytes;
use crate::streams::PathOrFile;

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Store(pub store::Store);

type Counts = (u64, u64, u64, BTreeMap<&'static str, (u64, u64)>);

fn counts(report: Report) -> Counts {
    (report.bytes_in, report.bytes_out, report.payloads, report.media)
}

impl PathOrFile {
    fn as_source(&mut self) -> Source<'_> {
        match self {
            Self::Path(path) => Source::Path(path),
            Self::File(file) => Source::Stream(file),
        }
    }

    fn as_target(&mut self, overwrite: bool, without_payload: bool) -> Target<'_> {
        match self {
            Self::Path(path) => Target::File(TargetFile { path, overwrite, without_payload }),
            Self::File(file) => Target::Stream(file),
        }
    }
}

#[pymethods]
impl Store {
    #[staticmethod]
    #[pyo3(signature = (path, *, hash, durable, create))]
    fn open_folder(
        py: Python,
        path: PathBuf,
        hash: Option<&str>,
        durable: bool,
        create: bool,
    ) -> PyResult<Self> {
        detached(py, |_| {
            let options = OpenOptions { algorithm: hash.map(str::parse).transpose()?, durable, create };
            store::Store::open_folder(&path, options).map(Self)
        })
    }

    #[getter]
    fn hash(&self) -> &'static str {
        self.0.algorithm().name()
    }

    fn pack<'py>(
        &self,
        data: Bound<'py, PyBytes>,
        pin: &str,
        min_size: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, text) = (data.py(), data.as_bytes());
        let packed =
            detached(py, |work| transform::pack(&self.0, text, PackOptions { pin, min_size }, work))?;
        if packed.is_unchanged() {
            return Ok(data.clone());
        }
        filled_bytes(py, packed.size(), |out, work| packed.write_into(out, work))
    }

    fn unpack<'py>(&self, data: Bound<'py, PyBytes>, max_size: u64) -> PyResult<Bound<'py, PyBytes>> {
        let (py, text) = (data.py(), data.as_bytes());
        let unpacked = detached(py, |work| transform::unpack(&self.0, text, max_size, work))?;
        if unpacked.is_unchanged() {
            return Ok(data.clone());
        }
        filled_bytes(py, unpacked.size() as usize, |out, work| unpacked.write_into(out, work))
    }

    #[pyo3(signature = (source, target, *, pin, min_size, overwrite, without_payload, progress))]
    fn pack_file(
        &self,
        py: Python,
        mut source: PathOrFile,
        mut target: PathOrFile,
        pin: &str,
        min_size: usize,
        overwrite: bool,
        without_payload: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Counts> {
        detached_with_progress(py, progress.as_ref(), |work| {
            let target = target.as_target(overwrite, without_payload);
            transform::pack_file(&self.0, source.as_source(), target, PackOptions { pin, min_size }, work)
                .map(counts)
        })
    }

    #[pyo3(signature = (source, target, *, overwrite, progress))]
    fn unpack_file(
        &self,
        py: Python,
        mut source: PathOrFile,
        mut target: PathOrFile,
        overwrite: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Counts> {
        detached_with_progress(py, progress.as_ref(), |work| {
            transform::unpack_file(&self.0, source.as_source(), target.as_target(overwrite, true), work)
                .map(counts)
        })
    }
}
