//! Finds base64 in any bytes, and knows its spellings and the pointers that stand for it. It is the only scanner.

mod alphabet;
mod codec;
pub(crate) mod placeholder;
pub(crate) mod pointer;
mod repeats;
mod run;
mod scanner;
mod spelling;

pub(crate) use alphabet::CharSet;
pub(crate) use codec::{CHUNK_BYTES, Decoder, Encoder, spell};
pub(crate) use placeholder::{placeholder, placeholder_text};
pub(crate) use pointer::{
    END, Escaper, KEYWORD, KEYWORDS, MAX_POINTER_LEN, PREFIX, PREFIXES, mentions, pointed_at,
};
pub use pointer::{Pointer, pointers_in};
pub(crate) use repeats::{Payload, PayloadTable, RepeatCache};
pub(crate) use run::{Run, RunEnd, backslashes, symbol_at};
pub(crate) use scanner::{LOOKAHEAD, Scanner};
pub use spelling::Spelling;
pub(crate) use spelling::{MAX_SEPARATOR, MAX_WIDTH, MIN_WIDTH};

/// Counts the line feeds in a text.
pub(crate) fn count_breaks(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}
