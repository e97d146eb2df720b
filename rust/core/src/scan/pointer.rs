//! The text that stands in for a payload, and the escape that keeps look-alikes apart from it.
//! `docs/format.md` has the grammar.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::{Deref, Range};
use std::{fmt, io};

use memchr::memmem::Finder;
use once_cell::race::OnceBox;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::spelling::{MAX_ESCAPE, MAX_SEPARATOR, MAX_WIDTH, MIN_WIDTH, Spelling, Wrap};
use crate::blobs::{Blob, FileType};
use crate::hash::{Algorithm, Digest};

pub const PREFIX: &[u8] = b"chatmedia+";
/// The part of the prefix that no encoder escapes.
pub const KEYWORD: &[u8] = b"chatmedia";
/// Ends a pointer. Directly after the prefix, it says that the prefix is only text.
pub const END: u8 = b'~';
pub const MAX_POINTER_LEN: usize = 768;
/// A pebibyte is more than any blob, and small enough for lengths to be computed without overflow.
const MAX_BLOB_SIZE: u64 = 1 << 50;
/// One character that has been escaped several times over fits in this many bytes.
const LONGEST_ESCAPE: usize = 40;
const ESCAPE_OPTIONS: [&str; 3] = ["plus", "slash", "equals"];

pub static PREFIXES: LazyFinder = LazyFinder(PREFIX, OnceBox::new());
pub static KEYWORDS: LazyFinder = LazyFinder(KEYWORD, OnceBox::new());

/// A searcher that is built on first use. It takes no lock, so a fork cannot find one taken.
pub struct LazyFinder(&'static [u8], OnceBox<Finder<'static>>);

impl Deref for LazyFinder {
    type Target = Finder<'static>;

    fn deref(&self) -> &Self::Target {
        self.1.get_or_init(|| Box::new(Finder::new(self.0)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pointer {
    pub algorithm: Algorithm,
    pub blob: Blob,
    pub spelling: Spelling,
}

impl Pointer {
    /// Parses what stands between the prefix and the end mark. The error is the cause, in words.
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        let body = unescaped(str::from_utf8(body).map_err(|_| "it is not ASCII")?);
        let mut fields = body.split(';');
        let (scheme, hash) = fields.next().and_then(|field| field.split_once(':')).ok_or("it has no hash")?;
        let algorithm = scheme.parse().map_err(|_| format!("the scheme {scheme:?} is unknown"))?;
        let digest = Digest::from_hex(hash.as_bytes()).ok_or("its hash is not 64 lower-case hex digits")?;
        let mut required = |name| fields.next().and_then(|field| field.strip_prefix(name));
        let mime_type = required("type=").filter(|text| is_mime_type(text)).ok_or("it has no valid type")?;
        let size = required("size=").and_then(number).ok_or("it has no valid size")?;
        let spelling = parse_options(fields)?;
        Ok(Self {
            algorithm,
            blob: Blob { digest, file_type: FileType::from_mime_type(mime_type), size },
            spelling,
        })
    }

    /// The same pointer for another store. `digests` has the hash that each blob has there.
    pub(crate) fn translated(
        &self,
        algorithm: Algorithm,
        digests: &HashMap<Digest, Digest>,
    ) -> crate::Result<Self> {
        let not_copied = || crate::Error::Store(format!("the blob of {self} has not been copied"));
        let digest = *digests.get(&self.blob.digest).ok_or_else(not_copied)?;
        Ok(Self { algorithm, blob: Blob { digest, ..self.blob }, spelling: self.spelling.clone() })
    }
}

/// Undoes what JSON encoders do to a pointer's punctuation, such as `\/` and `\u003d`, at any depth of nesting.
/// Pack writes no backslash into a pointer, so this changes the meaning of no text that it wrote.
fn unescaped(body: &str) -> Cow<'_, str> {
    let Some((start, rest)) = body.split_once('\\') else { return body.into() };
    let mut plain = start.to_owned();
    for part in rest.split('\\').filter(|part| !part.is_empty()) {
        let code = part.strip_prefix("u00").and_then(|code| u8::from_str_radix(code.get(..2)?, 16).ok());
        match code {
            Some(symbol @ (b'/' | b':' | b';' | b'=')) => {
                plain.push(symbol.into());
                plain.push_str(&part["u0000".len()..]);
            }
            _ if part.starts_with('/') => plain.push_str(part),
            _ => return body.into(),
        }
    }
    if body.ends_with('\\') { body.into() } else { plain.into() }
}

fn parse_options<'a>(options: impl Iterator<Item = &'a str>) -> Result<Spelling, String> {
    let mut spelling = Spelling::default();
    for option in options {
        set_option(&mut spelling, option)
            .ok_or_else(|| format!("the option {option:?} is unknown, invalid or given twice"))?;
    }
    Ok(spelling)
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
        let (scheme, mime_type, options) = (self.algorithm.name(), file_type.mime_type(), &self.spelling);
        write!(out, "chatmedia+{scheme}:{digest};type={mime_type};size={size}{options}{}", char::from(END))
    }
}

/// Writes a pointer's options, each after a `;`.
impl fmt::Display for Spelling {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.url_safe {
            out.write_str(";url")?;
        }
        if self.unpadded {
            out.write_str(";nopad")?;
        }
        for (name, escape) in ESCAPE_OPTIONS.iter().zip(&self.escapes) {
            if let Some(escape) = escape {
                write!(out, ";{name}={}", hex::encode(escape))?;
            }
        }
        if let Some(Wrap { width, separator }) = &self.wrap {
            write!(out, ";wrap={width}.{}", hex::encode(separator))?;
        }
        Ok(())
    }
}

impl Serialize for Pointer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl Serialize for Spelling {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Pointer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&str>::deserialize(deserializer)?.as_bytes();
        let body = text.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(&[END]));
        Self::parse(body.unwrap_or_default()).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Spelling {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse_options(<&str>::deserialize(deserializer)?.split(';').skip(1)).map_err(de::Error::custom)
    }
}

/// The blobs that packed text cannot be unpacked without.
pub fn pointed_at(packed: &[u8], algorithm: Algorithm) -> impl Iterator<Item = Digest> {
    let after_prefixes = PREFIXES.find_iter(packed).map(|at| &packed[at + PREFIX.len()..]);
    after_prefixes
        .filter(|rest| !rest.starts_with(&[END]))
        .filter_map(move |rest| Some(mentioned(rest, algorithm)?.0))
}

/// Each valid pointer of a packed text, and where it stands.
pub fn pointers_in(packed: &[u8]) -> impl Iterator<Item = (Range<usize>, Pointer)> {
    PREFIXES.find_iter(packed).filter_map(|start| {
        let rest = &packed[start + PREFIX.len()..packed.len().min(start + MAX_POINTER_LEN)];
        let body = &rest[..memchr::memchr(END, rest)?];
        Some((start..start + PREFIX.len() + body.len() + 1, Pointer::parse(body).ok()?))
    })
}

/// Escapes each prefix in text that comes in parts, wherever those are cut.
#[derive(Default)]
pub struct Escaper {
    /// The end of the text so far.
    recent: Vec<u8>,
}

impl Escaper {
    /// This many bytes of earlier text decide whether a byte ends a prefix.
    pub const CONTEXT: usize = PREFIX.len() - 1;

    pub fn write<E>(&mut self, text: &[u8], sink: &mut dyn FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let earlier = self.recent.len();
        self.recent.extend(text.iter().take(Self::CONTEXT));
        let across_the_cut = PREFIXES.find(&self.recent).map(|at| at + PREFIX.len() - earlier);
        let mut copied = 0;
        for end in across_the_cut.into_iter().chain(PREFIXES.find_iter(text).map(|at| at + PREFIX.len())) {
            sink(&text[copied..end])?;
            sink(&[END])?;
            copied = end;
        }
        self.recent.truncate(earlier);
        self.recent.extend(&text[text.len().saturating_sub(Self::CONTEXT)..]);
        self.recent.drain(..self.recent.len().saturating_sub(Self::CONTEXT));
        sink(&text[copied..])
    }
}

/// The blob that the text after a prefix names, if it is a pointer, however often it has been escaped.
pub fn mentioned(after_prefix: &[u8], algorithm: Algorithm) -> Option<(Digest, FileType)> {
    let escapes = after_prefix.iter().take(MAX_POINTER_LEN).take_while(|byte| **byte == END).count();
    let hash = after_prefix[escapes..].strip_prefix(algorithm.name().as_bytes())?.strip_prefix(b":")?;
    let digest = Digest::from_hex(hash.get(..64)?)?;
    let mime_type = hash[64..].strip_prefix(b";type=").unwrap_or_default();
    let likely = FileType::all().find(|known| mime_type.starts_with(known.mime_type().as_bytes()));
    Some((digest, likely.unwrap_or(FileType::UNKNOWN)))
}

/// The blob that the text after a keyword names, if it is a pointer whose punctuation has been escaped in any way:
/// `\u002B`, `%2B` or `&#43;` for the `+`, and likewise for the rest.
pub fn disguised(after_keyword: &[u8], algorithm: Algorithm) -> Option<Digest> {
    let is_hex = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    let after_scheme = after_escape(after_keyword, algorithm.name().as_bytes())?;
    let near = &after_scheme[..after_scheme.len().min(LONGEST_ESCAPE + 64)];
    // An escape may end in hex digits, but none starts with one, so the hash is known by its end.
    let mut run = 0;
    let end = near.iter().position(|byte| {
        let ends_hash = run >= 64 && !is_hex(byte);
        run = if is_hex(byte) { run + 1 } else { 0 };
        ends_hash
    })?;
    after_escape(&after_scheme[end..], b"type")?;
    Digest::from_hex(&near[end - 64..end])
}

/// The text after `word`, if no more than one escaped character comes before it.
fn after_escape<'t>(text: &'t [u8], word: &[u8]) -> Option<&'t [u8]> {
    let starts_escape = matches!(text.first()?, b'\\' | b'%' | b'&' | b'=' | b' ' | b'+' | b';');
    let near = &text[..text.len().min(LONGEST_ESCAPE + word.len())];
    let at = starts_escape.then(|| near.windows(word.len()).position(|each| each == word))??;
    KEYWORDS.find(&text[..at]).is_none().then(|| &text[at + word.len()..])
}

/// The blob of the pointer that starts after a keyword, whether it is plain, escaped or disguised.
pub fn named(after_keyword: &[u8], algorithm: Algorithm) -> Option<(Digest, FileType)> {
    let plain = after_keyword.strip_prefix(b"+").and_then(|after_prefix| mentioned(after_prefix, algorithm));
    plain.or_else(|| Some((disguised(after_keyword, algorithm)?, FileType::UNKNOWN)))
}

/// Every blob that `text` names.
pub fn mentions(text: &[u8], algorithm: Algorithm) -> impl Iterator<Item = (Digest, FileType)> {
    KEYWORDS.find_iter(text).filter_map(move |at| named(&text[at + KEYWORD.len()..], algorithm))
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
    let from = at.saturating_sub(MAX_POINTER_LEN);
    let last = |mark: &[u8]| memchr::memmem::rfind(&text[from..text.len().min(at + mark.len())], mark);
    // A keyword may start a disguised pointer, but it may also stand inside a real one.
    last(PREFIX).or_else(|| last(KEYWORD)).map_or(at, |found| from + found)
}
