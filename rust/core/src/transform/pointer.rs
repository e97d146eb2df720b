//! The text that stands in for a payload, and the escape that keeps look-alikes apart from it.
//! `docs/format.md` has the grammar.

use std::sync::LazyLock;
use std::{fmt, io};

use memchr::memmem::Finder;

use super::spelling::{MAX_ESCAPE, MAX_SEPARATOR, MAX_WIDTH, MIN_WIDTH, Spelling, Wrap};
use crate::hash::{Algorithm, Digest};
use crate::store::{Blob, FileType};

pub const PREFIX: &[u8] = b"chatmedia+";
/// Ends a pointer. Directly after the prefix, it says that the prefix is only text.
pub const END: u8 = b'~';
pub const MAX_LEN: usize = 768;
/// A pebibyte: more than any blob, and small enough for lengths to be computed without overflow.
const MAX_BLOB_SIZE: u64 = 1 << 50;
const ESCAPE_OPTIONS: [&str; 3] = ["plus", "slash", "equals"];

pub static PREFIXES: LazyLock<Finder> = LazyLock::new(|| Finder::new(PREFIX));

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub algorithm: Algorithm,
    pub blob: Blob,
    pub spelling: Spelling,
}

impl Pointer {
    /// Parses what stands between the prefix and the end mark. The error is the cause, in words.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let mut fields = str::from_utf8(body).map_err(|_| "it is not ASCII")?.split(';');
        let (scheme, hash) = fields.next().and_then(|field| field.split_once(':')).ok_or("it has no hash")?;
        let algorithm = scheme.parse().map_err(|_| format!("the scheme {scheme:?} is unknown"))?;
        let digest = Digest::from_hex(hash.as_bytes()).ok_or("its hash is not 64 lower-case hex digits")?;
        let mut required = |name| fields.next().and_then(|field| field.strip_prefix(name));
        let mime_type = required("type=").filter(|text| is_mime_type(text)).ok_or("it has no valid type")?;
        let size = required("size=").and_then(number).ok_or("it has no valid size")?;
        let mut spelling = Spelling::default();
        for option in fields {
            set_option(&mut spelling, option)
                .ok_or_else(|| format!("the option {option:?} is unknown, invalid or given twice"))?;
        }
        Ok(Self {
            algorithm,
            blob: Blob { digest, file_type: FileType::from_mime_type(mime_type), size },
            spelling,
        })
    }
}

fn is_mime_type(text: &str) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    text.split_once('/').is_some_and(|(kind, subtype)| is_name(kind) && is_name(subtype))
}

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|value| *value <= MAX_BLOB_SIZE && !text.starts_with('+'))
}

fn set_option(spelling: &mut Spelling, option: &str) -> Option<()> {
    let bytes =
        |text: &str, max: usize| hex::decode(text).ok().filter(|bytes| (1..=max).contains(&bytes.len()));
    let given_before = match option.split_once('=') {
        None if option == "url" => std::mem::replace(&mut spelling.url_safe, true),
        None if option == "nopad" => std::mem::replace(&mut spelling.unpadded, true),
        None => return None,
        Some(("wrap", value)) => {
            let (width, separator) = value.split_once('.')?;
            let width =
                Some(number(width)? as usize).filter(|width| (MIN_WIDTH..=MAX_WIDTH).contains(width))?;
            spelling
                .wrap
                .replace(Wrap { width, separator: bytes(separator, MAX_SEPARATOR)?.into() })
                .is_some()
        }
        Some((name, value)) => {
            let index = ESCAPE_OPTIONS.iter().position(|known| *known == name)?;
            spelling.escapes[index].replace(bytes(value, MAX_ESCAPE)?.into()).is_some()
        }
    };
    (!given_before).then_some(())
}

impl fmt::Display for Pointer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Blob { digest, file_type, size } = self.blob;
        write!(
            out,
            "chatmedia+{}:{digest};type={};size={size}",
            self.algorithm.name(),
            file_type.mime_type()
        )?;
        if self.spelling.url_safe {
            out.write_str(";url")?;
        }
        if self.spelling.unpadded {
            out.write_str(";nopad")?;
        }
        for (name, escape) in ESCAPE_OPTIONS.iter().zip(&self.spelling.escapes) {
            if let Some(escape) = escape {
                write!(out, ";{name}={}", hex::encode(escape))?;
            }
        }
        if let Some(Wrap { width, separator }) = &self.spelling.wrap {
            write!(out, ";wrap={width}.{}", hex::encode(separator))?;
        }
        write!(out, "{}", char::from(END))
    }
}

/// The blob that the text after a prefix names, if it is a pointer, however often it has been escaped.
pub fn mentioned(after_prefix: &[u8], algorithm: Algorithm) -> Option<(Digest, FileType)> {
    let escapes = after_prefix.iter().take(MAX_LEN).take_while(|byte| **byte == END).count();
    let hash = after_prefix[escapes..].strip_prefix(algorithm.name().as_bytes())?.strip_prefix(b":")?;
    let digest = Digest::from_hex(hash.get(..64)?)?;
    let mime_type = hash[64..].strip_prefix(b";type=").unwrap_or_default();
    let likely = FileType::all().find(|known| mime_type.starts_with(known.mime_type().as_bytes()));
    Some((digest, likely.unwrap_or(FileType::UNKNOWN)))
}

/// Writes text as `len` bytes: if that is more, with the end mark added to each prefix; if less, taken from each.
pub fn write_text(text: &[u8], len: usize, out: &mut impl io::Write) -> io::Result<()> {
    let mut copied = 0;
    for end in PREFIXES.find_iter(text).take(len.abs_diff(text.len())).map(|at| at + PREFIX.len()) {
        out.write_all(&text[copied..end])?;
        if len > text.len() {
            out.write_all(&[END])?;
        }
        copied = end + usize::from(len < text.len());
    }
    out.write_all(&text[copied..])
}

/// The latest position up to `at` where packed text can be cut without splitting a pointer or an escape.
pub fn cut_before(text: &[u8], at: usize) -> usize {
    let from = at.saturating_sub(MAX_LEN);
    let near = &text[from..text.len().min(at + PREFIX.len())];
    memchr::memmem::rfind(near, PREFIX).map_or(at, |found| from + found)
}
