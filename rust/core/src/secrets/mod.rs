//! Finds keys and passwords in any text by their shapes, and puts asterisks in their place.

mod rules;
mod scanner;
mod view;

pub use scanner::{Finding, Scanner, Stream};
pub(crate) use view::{MAX_SPELLING, View, blank, escape_start, is_blank};

/// No secret is longer. A private key of 16,384 bits has about 12,600 bytes.
pub const MAX_LEN: usize = 16 << 10;
