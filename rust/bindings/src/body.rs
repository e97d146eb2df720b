//! Turns a tree of Python values into a request body. Only objects, never text, can stand for an attachment.

use chatmedia_core::http;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::media::Media;

const MAX_DEPTH: usize = 256;

#[pyclass(frozen, module = "chatmedia._core")]
pub struct Body(pub http::Body);

#[pymethods]
impl Body {
    /// `attachment` is given each value that is not JSON, and returns a prefix and the media to encode after it.
    #[staticmethod]
    fn json(tree: Bound<PyAny>, attachment: Bound<PyAny>) -> PyResult<Self> {
        let mut writer = Writer { body: http::Body::default(), text: Vec::new(), attachment };
        writer.value(&tree, 0)?;
        writer.body.push_text(writer.text);
        Ok(Self(writer.body))
    }

    /// A file as it is, between two texts.
    #[staticmethod]
    fn raw(before: Bound<PyBytes>, media: &Media, after: Bound<PyBytes>) -> Self {
        let mut body = http::Body::default();
        body.push_text(before.as_bytes().into());
        body.push_media(media.0.clone(), false);
        body.push_text(after.as_bytes().into());
        Self(body)
    }

    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }
}

struct Writer<'py> {
    body: http::Body,
    text: Vec<u8>,
    attachment: Bound<'py, PyAny>,
}

impl<'py> Writer<'py> {
    fn value(&mut self, value: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        if depth > MAX_DEPTH {
            return Err(PyValueError::new_err(format!(
                "a request cannot be nested more than {MAX_DEPTH} deep"
            )));
        }
        if let Ok(text) = value.cast::<PyString>() {
            self.string(&text.to_string_lossy());
        } else if let Ok(members) = value.cast::<PyDict>() {
            self.text.push(b'{');
            for (index, (key, member)) in members.copy()?.iter().enumerate() {
                self.text.extend((index > 0).then_some(b','));
                self.string(&key.str()?.to_string_lossy());
                self.text.push(b':');
                self.value(&member, depth + 1)?;
            }
            self.text.push(b'}');
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.text.push(b'[');
            for (index, item) in value.try_iter()?.enumerate() {
                self.text.extend((index > 0).then_some(b','));
                self.value(&item?, depth + 1)?;
            }
            self.text.push(b']');
        } else if let Some(literal) = literal(value)? {
            self.text.extend_from_slice(literal.as_bytes());
        } else {
            let (prefix, media): (String, Bound<Media>) = self.attachment.call1((value,))?.extract()?;
            self.string(&prefix);
            self.text.pop();
            self.body.push_text(std::mem::replace(&mut self.text, vec![b'"']));
            self.body.push_media(media.get().0.clone(), true);
        }
        Ok(())
    }

    fn string(&mut self, text: &str) {
        serde_json::to_writer(&mut self.text, text).expect("memory takes any text");
    }
}

fn literal(value: &Bound<PyAny>) -> PyResult<Option<String>> {
    Ok(Some(if value.is_none() {
        "null".into()
    } else if let Ok(truth) = value.cast::<PyBool>() {
        truth.is_true().to_string()
    } else if value.is_instance_of::<PyInt>() {
        value.py().get_type::<PyInt>().call_method1("__repr__", (value,))?.extract()?
    } else if let Ok(number) = value.cast::<PyFloat>() {
        let number = serde_json::Number::from_f64(number.value());
        number.ok_or_else(|| PyValueError::new_err("JSON has no infinity and no NaN"))?.to_string()
    } else {
        return Ok(None);
    }))
}
