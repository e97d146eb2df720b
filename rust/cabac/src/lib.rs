//! The binary arithmetic coder that preflate-rs writes its corrections with. `docs/format.md` describes its output.
//!
//! It replaces the crate `cabac`, whose names it has to use. preflate-rs trusts every number that it decodes, so a
//! few forged bytes can make it allocate gigabytes or never end, and its coder is the only place to check them.
//! That crate is also under the LGPL, and our wheels are linked statically.

mod coder;
mod watch;

use std::io;

pub use watch::{Correction, watching};

/// The names under which preflate-rs imports the coder. The format is not that of VP8.
pub mod vp8 {
    pub use crate::coder::{Decoder as VP8Reader, Encoder as VP8Writer};
}

pub trait CabacWriter<C> {
    fn put(&mut self, bit: bool, context: &mut C) -> io::Result<()>;

    fn finish(&mut self) -> io::Result<()>;

    /// Writes `count` ones and a zero, each in the context of its position.
    fn put_unary_encoded(&mut self, count: usize, contexts: &mut [C]) -> io::Result<()> {
        let last = contexts.len() - 1;
        (0..=count).try_for_each(|at| self.put(at < count, &mut contexts[at.min(last)]))
    }

    /// Writes the low `len` bits, the highest first, each in the context of its position.
    fn put_n_bits(&mut self, bits: u64, len: usize, contexts: &mut [C]) -> io::Result<()> {
        (0..len).rev().try_for_each(|at| self.put(bits >> at & 1 == 1, &mut contexts[at]))
    }
}

/// The reverse of [`CabacWriter`].
pub trait CabacReader<C> {
    fn get(&mut self, context: &mut C) -> io::Result<bool>;

    fn get_unary_encoded(&mut self, contexts: &mut [C]) -> io::Result<usize>;

    fn get_n_bits(&mut self, len: usize, contexts: &mut [C]) -> io::Result<u64>;
}
