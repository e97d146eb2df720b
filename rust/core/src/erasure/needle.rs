//! One file that is searched for. Its hashes are enough to recognise a copy.

use serde::{Deserialize, Serialize};

use super::base64::{Run, bytes_of, symbols_of};
use crate::blobs::FileType;
use crate::hash::{Algorithm, Digest};
use crate::scan::{LOOKAHEAD, placeholder, placeholder_text};
use crate::{Error, Result};

/// A comparison starts wherever these first bytes stand. In media they only name the type.
pub const SIGNATURE_LEN: usize = 6;
/// The hash of this many first bytes rules out nearly every other file.
pub const HEAD_LEN: usize = crate::blobs::png::HEAD_LEN;
pub const HEAD_SYMBOLS: usize = HEAD_LEN.div_ceil(3) * 4;
const MIN_SIZE: usize = 16;
/// Files that share fewer symbols may only share a header.
const MIN_PARTIAL: usize = 256;
/// A blob is compared at this many places, each twice this many symbols long.
const SAMPLES: usize = 32;
const SAMPLE: usize = 28;

#[derive(Clone, Serialize, Deserialize)]
pub struct Needle {
    size: usize,
    #[serde(rename = "type")]
    mime_type: String,
    #[serde(with = "hex")]
    pub(super) signature: [u8; SIGNATURE_LEN],
    #[serde(with = "hex")]
    head: [u8; 32],
    #[serde(with = "hex")]
    sha256: [u8; 32],
    /// For base64 that was cut off, the number of its symbols.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut_after: Option<usize>,
    /// The whole file as base64, while it is being erased. Only this shows a match that is not complete.
    #[serde(skip)]
    symbols: Option<Vec<u8>>,
}

pub enum Verdict {
    Differs,
    /// The text ends before it can be told.
    Undecided,
    /// Another file, which begins like this one.
    Partial,
    /// `cut_off` is the needle for this copy, if it is only a beginning.
    Copy {
        end: usize,
        replacement: Vec<u8>,
        cut_off: Option<Needle>,
    },
}

/// The start of a run, which is read once for all needles.
pub struct RunStart {
    run: Run,
    hash: Option<Digest>,
    start: usize,
    line_prefix: Option<u8>,
}

impl RunStart {
    pub fn read(text: &[u8], start: usize, line_prefix: Option<u8>) -> Self {
        let run = Run::read(text, start, HEAD_SYMBOLS, line_prefix);
        Self { hash: bytes_of(&run.symbols).get(..HEAD_LEN).map(sha256), run, start, line_prefix }
    }
}

fn sha256(bytes: &[u8]) -> Digest {
    Algorithm::Sha256.hash(bytes)
}

/// Whether the beginning of a file may be a file of its own, as a PDF is before it is signed.
pub fn is_whole_file(beginning: &[u8]) -> bool {
    let ending: &[u8] = match FileType::of(beginning).extension() {
        "png" => b"IEND\xae\x42\x60\x82",
        "jpg" => b"\xff\xd9",
        "gif" => b"\0;",
        "pdf" => b"%%EOF",
        "webp" => return false,
        // Any beginning of a recording plays.
        _ => return true,
    };
    beginning.trim_ascii_end().ends_with(ending)
}

impl Needle {
    pub fn new(content: &[u8]) -> Result<Self> {
        if content.len() < MIN_SIZE || content == placeholder(FileType::of(content)) {
            return Err(Error::Argument(
                "this is too short to erase, or is the placeholder of what has been erased".into(),
            ));
        }
        Ok(Self { symbols: Some(symbols_of(content)), ..Self::of(content) })
    }

    fn of(content: &[u8]) -> Self {
        Self {
            size: content.len(),
            mime_type: FileType::of(content).mime_type().into(),
            signature: content.first_chunk().copied().unwrap_or_default(),
            head: sha256(&content[..content.len().min(HEAD_LEN)]).0,
            sha256: sha256(content).0,
            cut_after: None,
            symbols: None,
        }
    }

    /// A stored needle may say anything.
    pub(super) fn is_valid(&self) -> bool {
        (SIGNATURE_LEN..1 << 48).contains(&self.size) && self.symbol_count() * 3 / 4 == self.size
    }

    pub fn file_type(&self) -> FileType {
        FileType::from_mime_type(&self.mime_type)
    }

    fn sha256(&self) -> Digest {
        Digest(self.sha256)
    }

    /// Whether some bytes begin as the file does.
    pub fn has_head(&self, bytes: &[u8]) -> bool {
        bytes.get(..self.size.min(HEAD_LEN)).is_some_and(|head| sha256(head).0 == self.head)
    }

    /// Like [`Self::has_head`], by the SHA-256 of their first 1,024. That rules nothing out for a shorter file.
    pub fn may_have_head(&self, sha256: &Digest) -> bool {
        self.size < HEAD_LEN || sha256.0 == self.head
    }

    /// Whether some bytes, as base64, are a part of the file's from their start to their end. That holds for a
    /// blob that was cut out of it at any symbol, or has a diff's sign on each line. It needs the file's content.
    pub fn has_part(&self, bytes: &[u8]) -> bool {
        let part = symbols_of(&bytes[..bytes.len() / 3 * 3]);
        let symbols = self.symbols.as_deref().unwrap_or_default();
        // A sign spoils at most one half of a sample.
        let has_sample = |number: usize| {
            let start = (part.len() - 2 * SAMPLE) * number / SAMPLES;
            part[start..start + 2 * SAMPLE]
                .chunks(SAMPLE)
                .any(|half| memchr::memmem::find(symbols, half).is_some())
        };
        part.len() >= MIN_PARTIAL && (0..=SAMPLES).all(has_sample)
    }

    pub fn size(&self) -> u64 {
        self.size as u64
    }

    fn symbol_count(&self) -> usize {
        self.cut_after.map_or((self.size * 4).div_ceil(3), |count| count.min(1 << 50))
    }

    /// Compares the file's own bytes with the text from `start` on. With `last`, no more text follows.
    pub(super) fn compare_bytes(&self, text: &[u8], start: usize, last: bool) -> Verdict {
        let rest = &text[start..];
        let has_head = self.has_head(rest);
        if self.cut_after.is_some() || (!has_head && rest.len() >= HEAD_LEN) {
            return Verdict::Differs;
        } else if !last && rest.len() < self.size + LOOKAHEAD {
            return Verdict::Undecided;
        }
        let is_copy = |(copy, _): &(&[u8], _)| has_head && sha256(copy) == self.sha256();
        let Some((_, after)) = rest.split_at_checked(self.size).filter(is_copy) else {
            let half = rest.get(..self.size / 2).filter(|_| has_head);
            return if half.is_some_and(|half| self.has_part(half)) {
                Verdict::Partial
            } else {
                Verdict::Differs
            };
        };
        // A PDF is changed by adding to its end. Only the end of a text, or of a part of a tar file or a form,
        // shows that this has not happened.
        let has_ended = matches!(after.trim_ascii_start(), [] | [0, 0, ..] | [b'-', b'-', ..]);
        if self.file_type().extension() == "pdf" && !has_ended {
            return Verdict::Partial;
        }
        // The length stays, since a tar file or a database around it depends on that.
        let mut replacement = placeholder(self.file_type()).to_vec();
        replacement.resize(self.size, 0);
        Verdict::Copy { end: start + self.size, replacement, cut_off: None }
    }

    pub(super) fn compare_base64(&self, text: &[u8], head: &RunStart, last: bool) -> Verdict {
        let read = |limit| Run::read(text, head.start, limit, head.line_prefix);
        let may_match = self.size < HEAD_LEN || head.hash == Some(Digest(self.head));
        let whole = may_match.then(|| read(self.symbol_count()));
        let run = whole.as_ref().unwrap_or(&head.run);
        if !last && text.len() - run.end < LOOKAHEAD {
            return Verdict::Undecided;
        }
        let copy = |run: &Run, cut_off| Verdict::Copy {
            end: run.padded_end(text),
            replacement: placeholder_text(self.file_type(), run.is_url_safe),
            cut_off,
        };
        if run.symbols.len() == self.symbol_count() && sha256(&bytes_of(&run.symbols)) == self.sha256() {
            return if run.goes_on(text) { Verdict::Partial } else { copy(run, None) };
        }
        let Some(symbols) = &self.symbols else { return Verdict::Differs };
        let mut common = symbols.iter().zip(&run.symbols).take_while(|(one, other)| one == other).count();
        let has_half = common >= (symbols.len() / 2).max(MIN_SIZE);
        if !has_half && common < MIN_PARTIAL {
            return Verdict::Differs;
        }
        // The last symbol of a shorter file is filled up with zeros, and so may differ.
        if !common.is_multiple_of(4) && common < run.symbols.len() && !read(common + 1).goes_on(text) {
            common += usize::from(read(common).goes_on(text));
        }
        let beginning = read(common);
        let (has_ended, bytes) = (!beginning.goes_on(text), bytes_of(&beginning.symbols));
        let is_beginning =
            bytes_of(&symbols[..common.min(symbols.len())]) == bytes && bytes.len() < self.size;
        if has_half && has_ended && is_beginning && !is_whole_file(&bytes) {
            // Half of a picture still shows much of it.
            return copy(&beginning, Some(Self { cut_after: Some(common), ..Self::of(&bytes) }));
        }
        if has_half || has_ended { Verdict::Partial } else { Verdict::Differs }
    }
}
