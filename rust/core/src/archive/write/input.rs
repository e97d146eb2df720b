//! The input of `add`: a file or a stream, decompressed, scrubbed, compared with what is stored, and fed to an encoder.

use std::cell::Cell;
use std::fs::Metadata;
use std::io::{self, ErrorKind, Read};
use std::rc::Rc;
use std::sync::Arc;

use super::draft::Draft;
use super::encoder::{CHUNK, Encoder};
use crate::archive::read::reader::Reader;
use crate::archive::transcript::{Header, nanoseconds};
use crate::erasure::{Needles, Scrubbed};
use crate::pack::{Source, decompress_once, open_source};
use crate::work::Work;
use crate::{Error, Result};

const COMPARE_AT_ONCE: usize = 4 << 20;

pub struct Input<'a> {
    pub content: Box<dyn Read + 'a>,
    /// It is there for a regular file.
    pub metadata: Option<Metadata>,
    /// "gzip" or "zstd", if the content is not the source itself.
    pub compression: Option<&'static str>,
    /// How many copies of erased files have been left out so far.
    pub erased: Rc<Cell<u64>>,
}

/// How an input relates to a stored text.
pub enum Comparison {
    Equal,
    /// The input starts with all of the stored text. These bytes have been read beyond that.
    Longer(Vec<u8>),
    /// They agree on `common` bytes. The input's `rest` has been read beyond that.
    Different {
        common: u64,
        rest: Vec<u8>,
        /// Whether the stored text could not be read any further.
        is_damaged: bool,
    },
}

/// Any change to the file changes this. An empty file has none.
pub fn fingerprint_of(metadata: &Metadata) -> Option<String> {
    let len = Some(metadata.len()).filter(|len| *len > 0)?;
    let fingerprint = format!("{len}:{}", nanoseconds(metadata.modified().ok()?));
    // A program can set a file's time back, but not the time of its last change of status.
    #[cfg(unix)]
    let fingerprint = {
        use std::os::unix::fs::MetadataExt;
        format!("{fingerprint}:{}.{}:{}", metadata.ctime(), metadata.ctime_nsec(), metadata.ino())
    };
    Some(fingerprint)
}

impl<'a> Input<'a> {
    /// With `decompress`, a gzip or zstd source gives its content.
    pub fn open(source: Source<'a>, decompress: bool, erased: &Arc<Needles>, work: &Work) -> Result<Self> {
        let (source, metadata) = open_source(source)?;
        let source: Box<dyn Read> = Box::new(Progress { source, done: 0, work: work.clone() });
        let (content, compression) =
            if decompress { decompress_once(source).map_err(read_error)? } else { (source, None) };
        let content = Scrubbed::new(content, erased);
        Ok(Self { erased: content.count.clone(), content: Box::new(content), metadata, compression })
    }

    pub fn fingerprint(&self) -> Option<String> {
        fingerprint_of(self.metadata.as_ref()?)
    }

    /// Whether a transcript can be this input. Format 2 stored the content of any compressed file in its place.
    pub fn may_have_len(&self, stored: &Header) -> bool {
        let is_changed = self.compression.is_some() || stored.erased.is_some();
        is_changed || self.metadata.as_ref().is_some_and(|metadata| metadata.len() == stored.size)
    }

    pub fn mode(&self) -> Option<u32> {
        let permissions = self.metadata.as_ref()?.permissions();
        #[cfg(unix)]
        return Some(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777);
        #[cfg(not(unix))]
        Some(if permissions.readonly() { 0o400 } else { 0o600 })
    }

    /// A guess at the length of the content.
    pub fn expected_len(&self) -> u64 {
        let len = self.metadata.as_ref().map_or(CHUNK as u64 / 8, Metadata::len);
        if self.compression.is_some() { len.saturating_mul(8) } else { len }
    }

    /// Reads as far as the input agrees with the stored text. Damaged text agrees with nothing.
    pub fn compare(&mut self, stored: &mut Reader, work: &Work) -> Result<Comparison> {
        let (size, mut common) = (stored.size(), 0);
        let mut buffer = vec![0; COMPARE_AT_ONCE.min(size as usize + 1)];
        loop {
            let len = fill(&mut self.content, &mut buffer, work)?;
            let shared = (len as u64).min(size - common) as usize;
            let (mut left, mut agrees) = (&buffer[..shared], true);
            let read = stored.read(common..common + shared as u64, &work.without_progress(), |text| {
                agrees &= left.split_off(..text.len()) == Some(text);
                Ok(())
            });
            let is_damaged = match read {
                Err(error) if error.is_damage() => true,
                other => other.map(|()| false)?,
            };
            let has_ended = len < buffer.len();
            if is_damaged || !agrees || (has_ended && common + (len as u64) < size) {
                return Ok(Comparison::Different { common, rest: buffer[..len].into(), is_damaged });
            } else if len > shared {
                return Ok(Comparison::Longer(buffer[shared..len].into()));
            } else if has_ended {
                return Ok(Comparison::Equal);
            }
            common += len as u64;
        }
    }
}

/// Reads one chunk while the one before is encoded. Each buffer has room in front for what was left of that.
#[derive(Default)]
pub struct Feeder([Vec<u8>; 2]);

impl Feeder {
    pub fn feed(
        &mut self,
        source: &mut dyn Read,
        encoder: &mut Encoder,
        draft: &mut Draft,
        work: &Work,
    ) -> Result<()> {
        for buffer in self.0.iter_mut().filter(|buffer| buffer.is_empty()) {
            *buffer = vec![0; 2 * CHUNK];
        }
        let [current, next] = &mut self.0;
        let (mut start, mut len) = (CHUNK, fill(source, &mut current[CHUNK..], work)?);
        while len == CHUNK {
            let text = &current[start..];
            let taken = work.beside(
                || fill(source, &mut next[CHUNK..], work).map(|filled| len = filled),
                || encoder.write(draft, text, false, work),
            )?;
            start = CHUNK - (text.len() - taken);
            next[start..CHUNK].copy_from_slice(&text[taken..]);
            std::mem::swap(current, next);
        }
        encoder.write(draft, &current[start..CHUNK + len], true, work).map(drop)
    }
}

/// Returns less than the buffer's length only at the end.
fn fill(source: &mut dyn Read, buffer: &mut [u8], work: &Work) -> Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        work.check()?;
        match source.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(len) => filled += len,
            Err(error) if error.kind() == ErrorKind::Interrupted => work.check_now()?,
            Err(error) => return Err(read_error(error)),
        }
    }
    Ok(filled)
}

fn read_error(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Error::Store(format!("it was not added: {error}"))
        }
        Err(error) => Error::stream(error),
    }
}

struct Progress<R> {
    source: R,
    done: u64,
    work: Work,
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The readers above this one repeat a read that a signal has interrupted, without asking.
        let len = match self.source.read(buffer) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {
                self.work.check_now().map_err(io::Error::other)?;
                return Err(error);
            }
            other => other?,
        };
        self.done += len as u64;
        self.work.set_done(self.done);
        Ok(len)
    }
}
