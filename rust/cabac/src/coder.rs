//! The encoder and the decoder. Both narrow a range of 32 bits, and pass on its top byte once that is settled.

use std::cell::Cell;
use std::io::{self, Read, Write};

use crate::watch::{Correction, show};
use crate::{CabacReader, CabacWriter};

const MAX_DIVISOR: u16 = 256;

thread_local! {
    /// How many contexts have been made since the latest decoder.
    static CONTEXTS: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
struct Estimate {
    /// The probability of a one, in 65,536ths. Rounding keeps it from reaching either end.
    ones: u16,
    divisor: u16,
}

/// What has been learned about one sort of bit.
pub struct Context {
    /// One for the bits that follow a zero in this context, and one for those that follow a one.
    estimates: [Estimate; 2],
    previous: bool,
    /// Its place in the order of making, which is all that tells the decoder what a bit means.
    number: usize,
}

impl Default for Context {
    fn default() -> Self {
        let number = CONTEXTS.replace(CONTEXTS.get().wrapping_add(1));
        Self { estimates: [Estimate { ones: 1 << 15, divisor: 2 }; 2], previous: false, number }
    }
}

impl Context {
    fn ones(&self) -> u16 {
        self.estimates[usize::from(self.previous)].ones
    }

    fn learn(&mut self, bit: bool) {
        let Estimate { ones, divisor } = &mut self.estimates[usize::from(self.previous)];
        *ones = if bit { *ones + (u16::MAX - *ones) / *divisor } else { *ones - *ones / *divisor };
        *divisor = MAX_DIVISOR.min(*divisor + 1);
        self.previous = bit;
    }
}

struct Range {
    low: u32,
    high: u32,
}

impl Range {
    const FULL: Self = Self { low: 0, high: u32::MAX };

    /// The highest number that stands for a one.
    fn middle(&self, context: &Context) -> u32 {
        self.low + ((u64::from(self.high - self.low) * u64::from(context.ones())) >> 16) as u32
    }

    /// Narrows the range to a bit's part of it, and teaches the context.
    fn narrow(&mut self, bit: bool, context: &mut Context) {
        if bit {
            self.high = self.middle(context);
        } else {
            self.low = self.middle(context) + 1;
        }
        context.learn(bit);
    }

    /// Removes the top byte, if both ends have the same.
    fn shift(&mut self) -> Option<u8> {
        let byte = self.low >> 24;
        (byte == self.high >> 24).then(|| {
            (self.low, self.high) = (self.low << 8, self.high << 8 | 0xff);
            byte as u8
        })
    }
}

pub struct Encoder<W> {
    output: W,
    range: Range,
}

impl<W: Write> Encoder<W> {
    pub fn new(output: W) -> io::Result<Self> {
        Ok(Self { output, range: Range::FULL })
    }
}

impl<W: Write> CabacWriter<Context> for Encoder<W> {
    fn put(&mut self, bit: bool, context: &mut Context) -> io::Result<()> {
        self.range.narrow(bit, context);
        while let Some(byte) = self.range.shift() {
            self.output.write_all(&[byte])?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.output.write_all(&self.range.low.to_be_bytes())
    }
}

pub struct Decoder<R> {
    input: R,
    range: Range,
    value: u32,
    /// The kind of the correction whose number comes next. It is `None` before a run of right predictions.
    kind: Option<usize>,
}

impl<R: Read> Decoder<R> {
    pub fn new(mut input: R) -> io::Result<Self> {
        let mut first = [0; 4];
        input.read_exact(&mut first)?;
        CONTEXTS.set(0);
        Ok(Self { input, range: Range::FULL, value: u32::from_be_bytes(first), kind: None })
    }

    fn bit(&mut self, context: &mut Context) -> io::Result<bool> {
        let bit = self.value <= self.range.middle(context);
        self.range.narrow(bit, context);
        while self.range.shift().is_some() {
            let mut next = [0];
            self.input.read_exact(&mut next)?;
            self.value = self.value << 8 | u32::from(next[0]);
        }
        Ok(bit)
    }

    /// A correction is never zero, so it is stored less one.
    fn show_number(&mut self, number: u64) -> io::Result<()> {
        self.kind.take().map_or(Ok(()), |kind| show(Correction { kind, value: number + 1 }))
    }
}

impl<R: Read> CabacReader<Context> for Decoder<R> {
    fn get(&mut self, context: &mut Context) -> io::Result<bool> {
        let is_run = self.bit(context)?;
        // preflate-rs makes one context for its preamble, and then one for this bit of each kind.
        self.kind = context.number.checked_sub(1).filter(|_| !is_run);
        Ok(is_run)
    }

    fn get_unary_encoded(&mut self, contexts: &mut [Context]) -> io::Result<usize> {
        for (len, context) in contexts.iter_mut().enumerate() {
            if !self.bit(context)? {
                // This is the bit length of a number, which is all there is of 0 and 1.
                if len <= 1 {
                    self.show_number(len as u64)?;
                }
                return Ok(len);
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    fn get_n_bits(&mut self, len: usize, contexts: &mut [Context]) -> io::Result<u64> {
        let mut contexts = contexts[..len].iter_mut().rev();
        let bits =
            contexts.try_fold(0, |bits, context| self.bit(context).map(|bit| bits << 1 | u64::from(bit)))?;
        self.show_number(1 << len | bits).map(|()| bits)
    }
}
