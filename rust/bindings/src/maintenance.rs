//! The work that goes through a whole store. Each method returns its report as JSON.

use std::path::PathBuf;
use std::time::Duration;

use chatmedia_core::maintenance::{OriginalFile, Selection, Unwanted};
use chatmedia_core::store;
use chatmedia_core::work::Work;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::detach::detached_with_progress;
use crate::store::{Store, as_json};

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Maintenance(pub store::Store);

/// Before each stage, `set_total` gets the number that `show` then counts up to.
#[derive(FromPyObject)]
struct Bar {
    set_total: Py<PyAny>,
    show: Py<PyAny>,
}

#[derive(FromPyObject)]
enum ReferenceOrContent {
    Reference(String),
    Content(PyBackedBytes),
}

#[pymethods]
impl Maintenance {
    fn prune(&self, py: Python, grace: Duration, dry_run: bool) -> PyResult<String> {
        self.run(py, None, |_, work| self.0.prune(grace, dry_run, work))
    }

    fn check(&self, py: Python, deep: bool, bar: Option<Bar>) -> PyResult<String> {
        self.run(py, bar, |on_total, work| self.0.check(deep, on_total, work))
    }

    fn compact(&self, py: Python, grace: Duration, media: bool, bar: Option<Bar>) -> PyResult<String> {
        self.run(py, bar, |on_total, work| self.0.compact(grace, media, on_total, work))
    }

    /// Each file has its path, its name, and whether it is to be decompressed.
    fn repair(
        &self,
        py: Python,
        stores: Vec<PyRef<Store>>,
        files: Vec<(PathBuf, String, bool)>,
        bar: Option<Bar>,
    ) -> PyResult<String> {
        let stores: Vec<_> = stores.iter().map(|store| store.0.clone()).collect();
        let files = files.into_iter().map(|(path, name, decompress)| OriginalFile { path, name, decompress });
        let files: Vec<_> = files.collect();
        self.run(py, bar, |on_total, work| self.0.repair(&stores, &files, on_total, work))
    }

    fn disk_usage(&self, py: Python, needing: Option<&str>, bar: Option<Bar>) -> PyResult<String> {
        self.run(py, bar, |on_total, work| {
            self.0.disk_usage(needing.map(|text| self.0.reference(text)).transpose()?, on_total, work)
        })
    }

    fn erase(
        &self,
        py: Python,
        media: ReferenceOrContent,
        dry_run: bool,
        bar: Option<Bar>,
    ) -> PyResult<String> {
        self.run(py, bar, |on_total, work| {
            let unwanted = match media {
                ReferenceOrContent::Reference(text) => Unwanted::Reference(self.0.reference(&text)?),
                ReferenceOrContent::Content(bytes) => Unwanted::Content(bytes.to_vec()),
            };
            self.0.erase(unwanted, dry_run, on_total, work)
        })
    }

    fn erase_secrets(
        &self,
        py: Python,
        secrets: Vec<Vec<u8>>,
        dry_run: bool,
        bar: Option<Bar>,
    ) -> PyResult<String> {
        self.run(py, bar, |on_total, work| self.0.erase(Unwanted::Secrets(secrets), dry_run, on_total, work))
    }

    /// `selection` has the ids, the names and the pins.
    fn copy_to(
        &self,
        py: Python,
        target: &Store,
        selection: Option<[Vec<String>; 3]>,
        decrypt: bool,
        bar: Option<Bar>,
    ) -> PyResult<String> {
        let selection = selection.map(|[ids, names, pins]| Selection { ids, names, pins });
        self.run(py, bar, |on_total, work| {
            self.0.copy_to(&target.0, selection.as_ref(), decrypt, on_total, work)
        })
    }
}

impl Maintenance {
    fn run<T: serde::Serialize>(
        &self,
        py: Python,
        bar: Option<Bar>,
        job: impl FnOnce(&dyn Fn(u64), &Work) -> chatmedia_core::Result<T> + Send,
    ) -> PyResult<String> {
        let on_total = |total| {
            Python::attach(|py| {
                if let Some(Err(error)) = bar.as_ref().map(|bar| bar.set_total.call1(py, (total,))) {
                    error.write_unraisable(py, None);
                }
            });
        };
        detached_with_progress(py, bar.as_ref().map(|bar| &bar.show), |work| {
            job(&on_total, &self.0.storage.with_threads(work)).map(|report| as_json(&report))
        })
    }
}
