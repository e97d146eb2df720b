//! Takes a deflate stream apart and makes the same one again, with preflate-rs.
//!
//! That library trusts its input, so all that decides its time and memory is checked here.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::{Duration, Instant};

use cabac::Correction;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{DecompressorOxide, decompress, inflate_flags};
use preflate_rs::{CodecCorrection, HashAlgorithm, PlainText, PreflateConfig, TokenPredictorParameters};

use super::damaged;
use crate::work::Work;

const MAX_BLOCKS: u64 = 1 << 14;
const MAX_CORRECTIONS: u64 = 1 << 21;
/// The limit for the length of the text times the number of earlier matches that are tried for each byte.
const MAX_SEARCH: usize = 1 << 32;
const MAX_CHAIN: usize = 4096;
const MAX_WINDOW_BITS: u32 = 15;
/// preflate-rs never predicts shorter blocks.
const MIN_BLOCK_TOKENS: u16 = 127;
/// A correction may search the whole window, so only a clock bounds what all of them take.
const MAX_TIME: Duration = Duration::from_secs(30);
const CORRECTIONS_BETWEEN_CHECKS: u64 = 64;

pub struct Inflated {
    pub rows: PlainText,
    pub corrections: Vec<u8>,
    /// How much of the input the deflate stream was.
    pub stream_len: usize,
}

/// Returns `None` unless the stream holds exactly `len` bytes, and can be predicted within the limits.
pub fn inflate(stream: &[u8], len: usize) -> Option<Inflated> {
    if !is_sound(stream, len) {
        return None;
    }
    let config =
        PreflateConfig { max_chain_length: max_chain(len), plain_text_limit: len, verify_compression: false };
    let (result, rows) =
        without_panic(|| preflate_rs::preflate_whole_deflate_stream(stream, &config))?.ok()?;
    let inflated = Inflated { rows, corrections: result.corrections, stream_len: result.compressed_size };
    (inflated.rows.len() == len).then_some(inflated)
}

/// The reverse of [`inflate`].
pub fn deflate(rows: &[u8], corrections: &[u8], work: &Work) -> io::Result<Vec<u8>> {
    let decoded = without_panic(|| bitcode::decode::<(TokenPredictorParameters, Vec<u8>)>(corrections).ok());
    let (parameters, _) = decoded.flatten().ok_or_else(damaged)?;
    if !are_bounded(&parameters, rows.len()) {
        return Err(damaged());
    }
    let (deadline, work) = (Instant::now() + MAX_TIME, work.clone());
    let mut allowance = Allowance {
        corrections: MAX_CORRECTIONS,
        blocks: 2 * MAX_BLOCKS,
        tokens: rows.len() as u64 + MAX_BLOCKS,
    };
    let allows = move |correction| {
        let is_due = allowance.corrections.is_multiple_of(CORRECTIONS_BETWEEN_CHECKS);
        allowance.spend(correction).is_some()
            && (!is_due || work.check().is_ok() && Instant::now() < deadline)
    };
    let recreate = || without_panic(|| preflate_rs::recreate_whole_deflate_stream(rows, corrections).ok());
    cabac::watching(allows, recreate).flatten().ok_or_else(|| {
        // A process that was suspended gets here too, so this is not taken for damage.
        let too_slow = io::Error::new(io::ErrorKind::TimedOut, "rebuilding its PNG took too long; try again");
        if Instant::now() < deadline { damaged() } else { too_slow }
    })
}

fn max_chain(len: usize) -> u32 {
    MAX_CHAIN.min(MAX_SEARCH / len.max(1)) as u32
}

/// Whether these parameters limit the search for each match, and the number of blocks.
fn are_bounded(parameters: &TokenPredictorParameters, len: usize) -> bool {
    // A depth of zero wraps around to no limit, and a lazy match may get a quarter of the depth. Of the settings for
    // short chains, none does that. Their type is private, so only its text tells them apart.
    let matching = format!("{:?}", parameters.matching_type);
    let keeps_depth = ["Greedy", "Lazy { good_length: 4, max_lazy: 4 }"].contains(&&*matching);
    let min_chain = match parameters.hash_algorithm {
        HashAlgorithm::None => 0,
        _ if keeps_depth => 1,
        _ => 4,
    };
    (min_chain..=max_chain(len)).contains(&parameters.max_chain)
        && parameters.window_bits <= MAX_WINDOW_BITS
        && parameters.max_token_count >= MIN_BLOCK_TOKENS
}

/// Whether a stream holds `len` bytes in few enough blocks. preflate-rs keeps every block, even an empty one.
fn is_sound(mut stream: &[u8], len: usize) -> bool {
    let flags = inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF
        | inflate_flags::TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY;
    let (mut state, mut text, mut done) = (Box::<DecompressorOxide>::default(), vec![0; len + 1], 0);
    for _ in 0..MAX_BLOCKS {
        let (status, read, written) = decompress(&mut state, stream, &mut text, done, flags);
        (stream, done) = (&stream[read..], done + written);
        if status != TINFLStatus::BlockBoundary {
            return status == TINFLStatus::Done && done == len;
        }
    }
    false
}

/// What the corrections of one stream may still ask for.
struct Allowance {
    corrections: u64,
    /// The corrections that can make an empty block, of which a real block has up to two.
    blocks: u64,
    /// The tokens for which room is reserved.
    tokens: u64,
}

impl Allowance {
    fn spend(&mut self, Correction { kind, value }: Correction) -> Option<()> {
        use CodecCorrection::{
            DistanceCountCorrection, EndOfChunk, LiteralCountCorrection, TokenCount,
            UncompressBlockLenCorrection,
        };
        let is_one_of = |kinds: &[CodecCorrection]| kinds.iter().any(|each| *each as usize == kind);
        self.corrections = self.corrections.checked_sub(1)?;
        if is_one_of(&[TokenCount, UncompressBlockLenCorrection, EndOfChunk]) {
            self.blocks = self.blocks.checked_sub(1)?;
        }
        if is_one_of(&[TokenCount]) {
            self.tokens = self.tokens.checked_sub(value)?;
        }
        let is_alphabet = is_one_of(&[LiteralCountCorrection, DistanceCountCorrection]);
        // An alphabet has under 32 optional codes. It is predicted with one at least, so losing two could underflow.
        let max_value = if value % 2 == 1 { 2 * 31 + 1 } else { 2 };
        (!is_alphabet || value <= max_value).then_some(())
    }
}

/// Runs a job that may panic on bad input. Returns `None` if it does, and prints nothing.
fn without_panic<T>(job: impl FnOnce() -> T) -> Option<T> {
    thread_local! {
        static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    crate::fork::without_fork(|| {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                if !IS_EXPECTED.get() {
                    earlier(info);
                }
            }));
        });
    });
    let outer = IS_EXPECTED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(job));
    IS_EXPECTED.set(outer);
    result.ok()
}
