//! The archive: its transcripts by name, and the objects that read, write and add them.

use std::path::PathBuf;

use chatmedia_core::archive::{self, Mode, Output};
use chatmedia_core::backend::Storage;
use chatmedia_core::store::Store;
use chatmedia_core::work::Work;
use chatmedia_core::{Error, Result};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::detach::{detached, detached_with_progress};
use crate::errors::to_python;
use crate::store::{Unreadable, as_json};
use crate::streams::{PathOrFile, PythonFile};

/// State that one thread at a time works on, until it is closed.
struct Handle<T> {
    state: Mutex<Option<T>>,
    storage: Storage,
    /// The only process that may use it, if it holds locks or claims.
    owner: Option<u32>,
}

impl<T: Send> Handle<T> {
    fn new(state: T, storage: &Storage, holds_locks: bool) -> Self {
        Self {
            state: Mutex::new(Some(state)),
            storage: storage.clone(),
            owner: holds_locks.then(std::process::id),
        }
    }

    fn run<R: Send>(
        &self,
        py: Python,
        progress: Option<&Py<PyAny>>,
        job: impl FnOnce(&mut Option<T>, &Work) -> Result<R> + Send,
    ) -> PyResult<R> {
        if self.is_inherited() {
            let cause =
                "a transcript that was opened for writing before a fork belongs to the parent; open it again";
            return Err(to_python(Error::Store(cause.into())));
        }
        detached_with_progress(py, progress, |work| {
            job(&mut self.state.lock(), &self.storage.with_threads(work))
        })
    }

    fn with<R: Send>(
        &self,
        py: Python,
        progress: Option<&Py<PyAny>>,
        job: impl FnOnce(&mut T, &Work) -> Result<R> + Send,
    ) -> PyResult<R> {
        self.run(py, progress, |state, work| job(state.as_mut().ok_or_else(closed)?, work))
    }

    /// In a forked child it does nothing.
    fn discard(&self, py: Python) {
        if !self.is_inherited() {
            py.detach(|| *self.state.lock() = None);
        }
    }
}

impl<T> Handle<T> {
    fn is_inherited(&self) -> bool {
        self.owner.is_some_and(|owner| owner != std::process::id())
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // Dropping it in a forked child would release the parent's claims and leases.
        if self.is_inherited() {
            std::mem::forget(self.state.get_mut().take());
        }
    }
}

fn pairs(ranges: Vec<std::ops::Range<u64>>) -> Vec<(u64, u64)> {
    ranges.into_iter().map(|range| (range.start, range.end)).collect()
}

fn closed() -> Error {
    Error::Argument("the transcript is closed, or an earlier write to it has failed; open it again".into())
}

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Archive {
    pub archive: archive::Archive,
    pub store: Store,
}

impl Archive {
    fn run<T: Send>(&self, py: Python, job: impl FnOnce(&Work) -> Result<T> + Send) -> PyResult<T> {
        detached(py, |work| job(&self.store.storage.with_threads(work)))
    }
}

#[pymethods]
impl Archive {
    /// Returns the headers as JSON, and each file that could not be read, with the cause.
    fn list(&self, py: Python, prefix: &str) -> PyResult<(String, Unreadable)> {
        self.run(py, |work| self.archive.list(prefix, work).map(|all| (as_json(&all.found), all.unreadable)))
    }

    /// Like `list`, for the files with these keys. Each header comes with its key.
    fn headers(&self, py: Python, keys: Vec<String>) -> PyResult<(String, Unreadable)> {
        self.run(py, |work| self.archive.headers(keys, work).map(|all| (as_json(&all.found), all.unreadable)))
    }

    fn header(&self, py: Python, name: &str) -> PyResult<Option<String>> {
        self.run(py, |_| Ok(self.archive.header(name)?.as_ref().map(as_json)))
    }

    fn delete(&self, py: Python, name: &str) -> PyResult<()> {
        self.run(py, |work| self.archive.delete(name, work))
    }

    fn expire(&self, py: Python, name: &str, before: i128) -> PyResult<bool> {
        self.run(py, |work| self.archive.expire(name, before, work))
    }

    fn expiry_marker(&self, name: &str, state: &str) -> String {
        self.archive.expiry_marker(name, state)
    }

    fn expiry_markers(&self, py: Python) -> PyResult<Vec<String>> {
        self.run(py, |_| self.archive.expiry_markers())
    }

    fn set_aside(&self, py: Python, name: &str) -> PyResult<Option<String>> {
        self.run(py, |work| self.archive.set_aside(name, work))
    }

    fn reader(&self, py: Python, name: &str) -> PyResult<ArchiveReader> {
        self.run(py, |_| {
            Ok(ArchiveReader(Handle::new(self.archive.reader(name)?, &self.store.storage, false)))
        })
    }

    fn writer(&self, py: Python, name: &str, mode: &str) -> PyResult<ArchiveWriter> {
        let mode = match mode {
            "w" => Mode::Replace,
            "x" => Mode::Create,
            "a" => Mode::Append,
            _ => return Err(PyValueError::new_err("a writer's mode is w, x or a")),
        };
        let writer = self.run(py, |work| archive::Writer::open(&self.archive, name, mode, work))?;
        Ok(ArchiveWriter(Handle::new(writer, &self.store.storage, true)))
    }

    fn restore_group(&self) -> RestoreGroup {
        RestoreGroup(archive::RestoreGroup::new(&self.archive))
    }

    fn batch(&self, py: Python) -> PyResult<ArchiveBatch> {
        let batch = self.run(py, |work| archive::Batch::new(&self.archive, work))?;
        Ok(ArchiveBatch(Handle::new(batch, &self.store.storage, true), self.store.clone()))
    }
}

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Pattern(archive::Pattern);

#[pymethods]
impl Pattern {
    #[new]
    #[pyo3(signature = (pattern, *, is_literal, ignore_case))]
    fn new(pattern: &str, is_literal: bool, ignore_case: bool) -> PyResult<Self> {
        archive::Pattern::new(pattern, is_literal, ignore_case).map(Self).map_err(to_python)
    }
}

#[pyclass(module = "chatmedia._core")]
pub struct Search(archive::Search);

#[pymethods]
impl Search {
    /// `reader` must be the one that began the search, and be at the same transcript.
    fn next_chunk(&mut self, py: Python, reader: &ArchiveReader) -> PyResult<Vec<u8>> {
        reader.0.with(py, None, |reader, work| self.0.next_chunk(reader, work))
    }

    fn count(&self) -> u64 {
        self.0.count()
    }
}

#[pyclass(module = "chatmedia._core")]
pub struct RestoreGroup(archive::RestoreGroup);

#[pymethods]
impl RestoreGroup {
    /// Returns the ranges that are lost.
    fn add(
        &mut self,
        py: Python,
        reader: &ArchiveReader,
        path: PathBuf,
        overwrite: bool,
        salvage: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<(u64, u64)>> {
        reader.0.with(py, progress.as_ref(), |reader, work| {
            self.0.add(reader, &path, overwrite, salvage, work).map(pairs)
        })
    }

    /// Returns, for each file that has been added since the last call, None or an exception.
    fn publish(&mut self, py: Python) -> Vec<Option<Py<PyAny>>> {
        let results = py.detach(|| self.0.publish());
        results.into_iter().map(|result| Some(to_python(result.err()?).into_value(py).into_any())).collect()
    }
}

#[pyclass(frozen, module = "chatmedia._core")]
pub struct ArchiveReader(Handle<archive::Reader>);

#[pymethods]
impl ArchiveReader {
    fn size(&self, py: Python) -> PyResult<u64> {
        self.0.with(py, None, |reader, _| Ok(reader.size()))
    }

    fn refresh(&self, py: Python) -> PyResult<bool> {
        self.0.with(py, None, |reader, _| reader.refresh())
    }

    fn line_count(&self, py: Python, pointers: bool) -> PyResult<u64> {
        self.0.with(py, None, |reader, _| Ok(reader.line_count(pointers)))
    }

    fn line_start(&self, py: Python, line: u64, pointers: bool) -> PyResult<u64> {
        self.0.with(py, None, |reader, work| reader.line_start(line, pointers, work))
    }

    fn read(&self, py: Python, start: u64, end: u64, pointers: bool) -> PyResult<Vec<u8>> {
        self.0.with(py, None, |reader, work| reader.read_to_vec(start..end, pointers, work))
    }

    fn copy(
        &self,
        py: Python,
        start: u64,
        end: u64,
        pointers: bool,
        mut target: PythonFile,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        self.0.with(py, progress.as_ref(), |reader, work| {
            reader.copy_to(start..end, pointers, &mut target, work)
        })
    }

    /// Writes all that can be read, and returns the ranges that could not.
    fn salvage(
        &self,
        py: Python,
        mut target: PythonFile,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<(u64, u64)>> {
        self.0.with(py, progress.as_ref(), |reader, work| reader.salvage(&mut target, work).map(pairs))
    }

    fn search(&self, py: Python, pattern: &Pattern, output: &str, label: &[u8]) -> PyResult<Search> {
        let output = match output {
            "lines" => Output::Lines,
            "matches" => Output::Matches,
            "count" => Output::Count,
            "any" => Output::Any,
            _ => return Err(PyValueError::new_err("a search's output is lines, matches, count or any")),
        };
        self.0.with(py, None, |reader, _| Ok(Search(archive::Search::new(reader, &pattern.0, output, label))))
    }

    /// Goes on with another transcript. The frames that have been read stay cached, since neighbours share them.
    fn switch(&self, py: Python, name: &str) -> PyResult<()> {
        self.0.with(py, None, |reader, _| reader.switch(name))
    }

    #[expect(clippy::needless_pass_by_value)]
    fn read_ahead(&self, py: Python, names: Vec<String>) -> PyResult<usize> {
        self.0.with(py, None, |reader, work| reader.read_ahead(&names, work))
    }

    fn close(&self, py: Python) {
        self.0.discard(py);
    }
}

#[pyclass(frozen, module = "chatmedia._core")]
pub struct ArchiveWriter(Handle<archive::Writer>);

impl ArchiveWriter {
    /// After an error it is not known how much the writer has taken, so it is closed.
    fn change(
        &self,
        py: Python,
        job: impl FnOnce(&mut archive::Writer, &Work) -> Result<()> + Send,
    ) -> PyResult<()> {
        self.0.run(py, None, |state, work| {
            let mut writer = state.take().ok_or_else(closed)?;
            job(&mut writer, work)?;
            *state = Some(writer);
            Ok(())
        })
    }
}

#[pymethods]
impl ArchiveWriter {
    fn write(&self, py: Python, data: PyBackedBytes) -> PyResult<()> {
        self.change(py, |writer, work| writer.write(&data, work))
    }

    fn commit(&self, py: Python) -> PyResult<()> {
        self.change(py, archive::Writer::commit)
    }

    /// Returns the header, as it was last committed, as JSON.
    fn header(&self, py: Python) -> PyResult<String> {
        self.0.with(py, None, |writer, _| Ok(as_json(writer.header())))
    }

    /// Commits, and returns the header as JSON and how much the store has grown.
    fn close(&self, py: Python) -> PyResult<(String, i64)> {
        self.0.run(py, None, |state, work| {
            let mut writer = state.take().ok_or_else(closed)?;
            writer.close(work)?;
            Ok((as_json(writer.header()), writer.bytes_stored()))
        })
    }

    /// Drops what has not been committed.
    fn discard(&self, py: Python) {
        self.0.discard(py);
    }
}

#[pyclass(frozen, module = "chatmedia._core")]
pub struct ArchiveBatch(Handle<archive::Batch>, Store);

#[pymethods]
impl ArchiveBatch {
    fn expect(&self, py: Python, files: Vec<(String, PathBuf)>) -> PyResult<()> {
        self.0.with(py, None, |batch, _| {
            batch.expect(files);
            Ok(())
        })
    }

    /// Returns whether it is time to commit.
    #[pyo3(signature = (source, name, decompress, progress, *, check_origin = false))]
    fn add(
        &self,
        py: Python,
        mut source: PathOrFile,
        name: &str,
        decompress: bool,
        progress: Option<Py<PyAny>>,
        check_origin: bool,
    ) -> PyResult<bool> {
        self.0.with(py, progress.as_ref(), |batch, work| {
            batch.checks_origin = check_origin;
            batch.add(source.as_source(), name, decompress, work)?;
            Ok(batch.is_full())
        })
    }

    fn holds(
        &self,
        py: Python,
        name: &str,
        mut source: PathOrFile,
        decompress: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<bool> {
        self.0.with(py, progress.as_ref(), |batch, work| {
            batch.holds(name, source.as_source(), decompress, work)
        })
    }

    /// Returns, for each `add` that succeeded since the last commit, what became of it as JSON, or an exception.
    fn commit(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let results = self.0.with(py, None, |batch, work| self.1.commit_batch(batch, work))?;
        let convert = |result: Result<archive::Added>| match result {
            Ok(added) => Ok(as_json(&added).into_pyobject(py)?.into_any().unbind()),
            Err(error) => Ok(to_python(error).into_value(py).into_any()),
        };
        results.into_iter().map(convert).collect()
    }

    fn bytes_stored(&self, py: Python) -> PyResult<i64> {
        self.0.with(py, None, |batch, _| Ok(batch.bytes_stored()))
    }

    /// Drops what has not been committed.
    fn close(&self, py: Python) {
        self.0.discard(py);
    }
}
