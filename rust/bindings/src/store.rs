//! The store: packing, media, snapshots and pins.

use std::collections::BTreeMap;
use std::path::PathBuf;

use chatmedia_core::backend::{OpenOptions, Storage, UserKey};
use chatmedia_core::pack::{Missing, Report, Source, Target, TargetPath};
use chatmedia_core::pins::Pin;
use chatmedia_core::snapshots::{Content, Saved};
use chatmedia_core::work::Work;
use chatmedia_core::{pack, store};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyString};

use crate::archive::Archive;
use crate::detach::{detached, detached_with_progress};
use crate::errors::{to_python, warn};
use crate::hold::Hold;
use crate::maintenance::Maintenance;
use crate::media::Media;
use crate::output::filled_bytes;
use crate::snapshots::{self, Serialized};
use crate::streams::{PathOrFile, PausingFile};

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Store(pub store::Store);

#[derive(FromPyObject)]
enum Key {
    Text(String),
    Bytes(PyBackedBytes),
}

impl Key {
    fn parse(self) -> chatmedia_core::Result<UserKey> {
        match self {
            Self::Text(text) => UserKey::from_hex(text.as_bytes()),
            Self::Bytes(bytes) => UserKey::new(&bytes),
        }
    }
}

pub type Unreadable = Vec<(String, String)>;
type Counts = (u64, u64, u64, u64, BTreeMap<&'static str, (u64, u64)>);

fn counts(report: Report) -> Counts {
    (report.bytes_in, report.bytes_out, report.bytes_stored, report.payloads, report.media)
}

fn missing(placeholders: bool) -> Missing {
    if placeholders { Missing::Placeholder } else { Missing::Error }
}

impl PathOrFile {
    /// Pauses matter only to a target that can be read while it is written.
    fn pausing(&self, py: Python, target: &Self) -> Option<PausingFile> {
        let (Self::File(file), Self::File(_)) = (self, target) else { return None };
        Some(PausingFile::new(py, file))
    }

    pub fn as_source(&mut self) -> Source<'_> {
        match self {
            Self::Path(path) => Source::Path(path),
            Self::File(file) => Source::Stream(file),
        }
    }

    fn as_target(&mut self, overwrite: bool, without_payload: bool) -> Target<'_> {
        match self {
            Self::Path(path) => Target::File(TargetPath { path, overwrite, without_payload }),
            Self::File(file) => Target::Stream(file),
        }
    }
}

#[pymethods]
impl Store {
    /// With `settings`, `place` is the address of a bucket.
    #[staticmethod]
    #[pyo3(signature = (place, *, settings, key, hash, durable, create))]
    fn open(
        py: Python,
        place: PathBuf,
        settings: Option<Vec<(String, String)>>,
        key: Option<Key>,
        hash: Option<&str>,
        durable: bool,
        create: bool,
    ) -> PyResult<Self> {
        detached(py, |_| {
            let (algorithm, key) = (hash.map(str::parse).transpose()?, key.map(Key::parse).transpose()?);
            let options = OpenOptions { algorithm, key, durable, create };
            match settings {
                Some(settings) => Storage::open_bucket(&place.to_string_lossy(), &settings, options),
                None => Storage::open_folder(&place, options),
            }
            .map(|storage| Self(store::Store::new(storage)))
        })
    }

    #[getter]
    fn location(&self) -> String {
        self.0.storage.location()
    }

    #[getter]
    fn hash(&self) -> &'static str {
        self.0.storage.algorithm().name()
    }

    /// The hash that this store would give a file, in hex.
    fn digest(&self, py: Python, content: &[u8]) -> String {
        py.detach(|| self.0.storage.algorithm().hash(content).to_string())
    }

    fn pack<'py>(
        &self,
        data: Bound<'py, PyBytes>,
        pin: &str,
        min_size: usize,
        again: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, text) = (data.py(), data.as_bytes());
        let packed = self.run(py, |work| {
            if again {
                self.0.pack_again(text, pin, min_size, work)
            } else {
                self.0.pack(text, Pin::Shared(pin), min_size, work)
            }
        })?;
        if packed.is_unchanged() {
            return Ok(data.clone());
        }
        filled_bytes(py, packed.size(), |out, work| packed.write_into(out, work))
    }

    fn unpack<'py>(
        &self,
        data: Bound<'py, PyBytes>,
        max_size: u64,
        placeholders: bool,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (py, text) = (data.py(), data.as_bytes());
        let plan = self
            .run(py, |work| pack::unpack_with(&self.0.blobs, text, max_size, missing(placeholders), work))?;
        warn(py, plan.notice(), 2)?;
        if plan.is_unchanged() {
            return Ok(data.clone());
        }
        filled_bytes(py, plan.size() as usize, |out, work| {
            plan.write_into(out, &self.0.storage.with_threads(work))
        })
    }

    #[pyo3(signature = (source, target, *, pin, pin_is_path, min_size, overwrite, without_payload, progress))]
    fn pack_file(
        &self,
        py: Python,
        mut source: PathOrFile,
        mut target: PathOrFile,
        pin: &str,
        pin_is_path: bool,
        min_size: usize,
        overwrite: bool,
        without_payload: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Counts> {
        let mut pausing = source.pausing(py, &target);
        detached_with_progress(py, progress.as_ref(), |work| {
            let work = &self.0.storage.with_threads(work);
            let replaces = matches!(&target, PathOrFile::Path(path) if path.exists());
            let pin = if pin_is_path { Pin::OfFile { path: pin, replaces } } else { Pin::Shared(pin) };
            let target = target.as_target(overwrite, without_payload);
            let source = pausing.as_mut().map_or(source.as_source(), |file| Source::Stream(file));
            self.0.pack_file(source, target, pin, min_size, work).map(counts)
        })
    }

    #[pyo3(signature = (source, target, *, overwrite, placeholders, progress))]
    fn unpack_file(
        &self,
        py: Python,
        mut source: PathOrFile,
        mut target: PathOrFile,
        overwrite: bool,
        placeholders: bool,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Counts> {
        let mut pausing = source.pausing(py, &target);
        let mut report = detached_with_progress(py, progress.as_ref(), |work| {
            let work = &self.0.storage.with_threads(work);
            let source = pausing.as_mut().map_or(source.as_source(), |file| Source::Stream(file));
            let target = target.as_target(overwrite, true);
            pack::unpack_file_with(&self.0.blobs, source, target, missing(placeholders), work)
        })?;
        warn(py, report.notice.take(), 3)?;
        Ok(counts(report))
    }

    fn put(&self, py: Python, media: &Media, name: Option<&str>) -> PyResult<Media> {
        self.run(py, |work| self.0.put(&media.0, name, work).map(Media))
    }

    fn get(&self, py: Python, reference: &str) -> PyResult<Media> {
        self.run(py, |work| self.0.get(self.0.reference(reference)?, work).map(Media))
    }

    /// Gives a detached attachment its bytes. One that the store itself described need not be read for that.
    fn attach(&self, py: Python, media: &Media, name: Option<&str>, trusted: bool) -> PyResult<Media> {
        if trusted {
            return self.0.attach(&media.0, name).map(Media).map_err(to_python);
        }
        self.run(py, |work| self.0.admit(&media.0, name, work).map(Media))
    }

    /// Finds the blobs of detached attachments that lack this store's hash, all in one search.
    fn identify(&self, py: Python, media: Vec<PyRef<Media>>) -> PyResult<()> {
        let media: Vec<_> = media.iter().map(|media| media.0.clone()).collect();
        self.run(py, |work| self.0.identify(&media, work))
    }

    /// With `since`, `body` is a record of the changes since that revision. Returns whether the snapshot is now
    /// long, or `None` if such a record does not apply, and nothing has been saved.
    fn save(
        &self,
        header: &str,
        body: Bound<PyAny>,
        media: Vec<PyRef<Media>>,
        expected: Option<Vec<Option<String>>>,
        since: Option<&str>,
    ) -> PyResult<Option<bool>> {
        let header =
            serde_json::from_str(header).map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        let (serialized, media) =
            (Serialized::new(&body)?, media.iter().map(|media| media.0.clone()).collect::<Vec<_>>());
        let document = serialized.document();
        let content =
            since.map_or(Content::Whole(&document), |since| Content::Changes { record: &document, since });
        let saved =
            self.run(body.py(), |work| self.0.save(header, content, &media, expected.as_deref(), work))?;
        Ok((saved != Saved::NeedsWhole).then_some(saved == Saved::Long))
    }

    /// Returns the header as JSON, and the packed body.
    fn load(&self, py: Python, id: &str) -> PyResult<(String, Vec<u8>)> {
        self.run(py, |work| self.0.load(id, work).map(|(header, body)| (as_json(&header), body)))
    }

    fn unpack_body<'py>(
        &self,
        py: Python<'py>,
        body: &[u8],
    ) -> PyResult<(Bound<'py, PyBytes>, Vec<Py<PyString>>)> {
        snapshots::unpack_body(py, &self.0, body)
    }

    /// Returns `None` if another holder has the conversation.
    fn hold(&self, py: Python, id: &str) -> PyResult<Option<Hold>> {
        Ok(self.run(py, |work| self.0.hold(id, work))?.map(Hold::new))
    }

    fn load_conversion(&self, py: Python, media: &Media, key: &str) -> PyResult<Option<Vec<u8>>> {
        self.run(py, |work| self.0.load_conversion(&media.0, key, work))
    }

    fn save_conversion(&self, py: Python, media: &Media, key: &str, content: &[u8]) -> PyResult<()> {
        self.run(py, |work| self.0.save_conversion(&media.0, key, content, work))
    }

    fn revision(&self, py: Python, id: &str) -> PyResult<Option<String>> {
        self.run(py, |_| Ok(self.0.header(id)?.map(|header| header.revision)))
    }

    fn header(&self, py: Python, id: &str) -> PyResult<Option<String>> {
        self.run(py, |_| Ok(self.0.header(id)?.as_ref().map(as_json)))
    }

    /// Returns the headers as JSON, and each file that could not be read, with the cause.
    fn list(&self, py: Python) -> PyResult<(String, Unreadable)> {
        self.run(py, |work| self.0.list(work).map(|headers| (as_json(&headers.found), headers.unreadable)))
    }

    fn stamps(&self, py: Python, folder: &str) -> PyResult<Vec<(String, Option<String>)>> {
        self.run(py, |_| self.0.stamps(folder))
    }

    fn read_hint(&self, py: Python, subject: &str) -> PyResult<Option<Vec<u8>>> {
        self.run(py, |_| Ok(self.0.read_hint(subject)))
    }

    fn write_hint(&self, py: Python, subject: &str, content: &[u8]) -> PyResult<()> {
        self.run(py, |_| self.0.write_hint(subject, content))
    }

    fn cache_key(&self) -> String {
        self.0.cache_key()
    }

    fn read_range(&self, py: Python, key: &str, start: u64, end: u64) -> PyResult<Option<Vec<u8>>> {
        self.run(py, |_| self.0.storage.read_range(key, start..end))
    }

    fn delete(&self, py: Python, id: &str) -> PyResult<()> {
        self.run(py, |work| self.0.delete(id, work))
    }

    fn pins(&self, py: Python) -> PyResult<(Vec<String>, Unreadable)> {
        self.run(py, |work| self.0.pins(work).map(|names| (names.found, names.unreadable)))
    }

    fn pin(&self, py: Python, name: &str, mut source: PathOrFile) -> PyResult<()> {
        self.run(py, |work| self.0.pin(name, source.as_source(), work))
    }

    fn unpin(&self, py: Python, name: &str) -> PyResult<()> {
        self.run(py, |work| self.0.unpin(name, work))
    }

    /// Returns its report as JSON.
    fn check_file(
        &self,
        py: Python,
        mut source: PathOrFile,
        deep: bool,
        progress: Py<PyAny>,
    ) -> PyResult<String> {
        detached_with_progress(py, Some(&progress), |work| {
            let work = &self.0.storage.with_threads(work);
            Ok(as_json(&pack::verify(&self.0.blobs, source.as_source(), deep, work)?))
        })
    }

    #[getter]
    fn maintenance(&self) -> Maintenance {
        Maintenance(self.0.clone())
    }

    #[getter]
    fn archive(&self) -> Archive {
        Archive { archive: self.0.archive.clone(), store: self.0.clone() }
    }

    /// Returns whether the store had an earlier format.
    fn upgrade(&self, py: Python) -> PyResult<bool> {
        self.run(py, |work| self.0.archive.upgrade(work))
    }
}

impl Store {
    fn run<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&Work) -> chatmedia_core::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, |work| job(&self.0.storage.with_threads(work)))
    }
}

pub fn as_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("reports have only text keys")
}
