use std::path::Path;

use cabac::CabacWriter;
use cabac::vp8::VP8Writer;
use preflate_rs::CodecCorrection::{
    self, DistanceCountCorrection, EndOfChunk, LiteralCountCorrection, RepeatCountCorrection, TokenCount,
};
use preflate_rs::TokenPredictorParameters;

use super::*;

const HASH: Algorithm = Algorithm::Sha256;
const KINDS: usize = CodecCorrection::MAX as usize;

fn original(name: &str) -> Vec<u8> {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/recompressed-pngs/originals");
    std::fs::read(folder.join(name)).unwrap()
}

fn recompressed(png: &[u8]) -> Option<Vec<u8>> {
    recompress(png, HASH.hash(png), &Work::default()).unwrap()
}

/// The rows of a real picture, and the parameters that predict its stream.
fn rows_and_parameters(name: &str) -> (Vec<u8>, TokenPredictorParameters) {
    let png = original(name);
    let (envelope, stream) = Envelope::open(&png).unwrap();
    let inflated =
        deflate::inflate(&stream[2..], Layout::of(envelope.before).unwrap().filtered_len()).unwrap();
    let (parameters, _): (_, Vec<u8>) = bitcode::decode(&inflated.corrections).unwrap();
    (inflated.rows.text().into(), parameters)
}

/// Writes corrections as preflate-rs does: `count` of one kind, and then only right predictions.
fn forged(parameters: TokenPredictorParameters, kind: CodecCorrection, value: u32, count: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = VP8Writer::new(&mut bytes).unwrap();
    let [mut preamble, mut is_run] = Default::default();
    let mut contexts: [[[_; 32]; 2]; 2] = Default::default();
    for each in 0..KINDS {
        writer.put(each == kind as usize, &mut preamble).unwrap();
    }
    for (run, number) in std::iter::repeat_n((false, value - 1), count).chain([(true, 1 << 30)]) {
        let ([lengths, bits], len) =
            (&mut contexts[usize::from(run)], (32 - number.leading_zeros()) as usize);
        writer.put(run, &mut is_run).unwrap();
        writer.put_unary_encoded(len, lengths).unwrap();
        writer.put_n_bits(number.into(), len.saturating_sub(1), bits).unwrap();
    }
    writer.finish().unwrap();
    bitcode::encode(&(parameters, bytes))
}

#[test]
fn corrections_may_ask_for_a_little_but_not_for_much() {
    let (rows, parameters) = rows_and_parameters("zlib-level-6.png");
    let is_taken = |kind, value, count| {
        deflate::deflate(&rows, &forged(parameters, kind, value, count), &Work::default()).is_ok()
    };
    // A count of 1 makes an empty block.
    assert_eq!([100, 40_000].map(|count| is_taken(TokenCount, 1, count)), [true, false]);
    assert_eq!([20_000, 1 << 24].map(|value| is_taken(TokenCount, value, 1)), [true, false]);
    // An odd value adds codes to an alphabet, and an even one takes them away.
    assert_eq!([3, (1 << 30) + 1].map(|value| is_taken(DistanceCountCorrection, value, 1)), [true, false]);
    assert!(!is_taken(DistanceCountCorrection, 62, 1));
    assert!(!is_taken(LiteralCountCorrection, (1 << 30) + 1, 1));
    assert!(!is_taken(EndOfChunk, 1, 40_000));
    assert!(!is_taken(RepeatCountCorrection, 6, 3_000_000));
}

#[test]
fn parameters_that_would_never_finish_are_refused() {
    let (rows, usual) = rows_and_parameters("pillow-level-6.png");
    let is_taken =
        |parameters| deflate::deflate(&rows, &forged(parameters, EndOfChunk, 1, 0), &Work::default()).is_ok();
    assert!(is_taken(usual));
    assert!(!is_taken(TokenPredictorParameters { max_token_count: 0, ..usual }));
    assert!(!is_taken(TokenPredictorParameters { max_chain: u32::MAX, ..usual }));
    assert!(!is_taken(TokenPredictorParameters { max_chain: 3, ..usual }));
    assert!(!is_taken(TokenPredictorParameters { max_chain: 0, ..usual }));
    assert!(!is_taken(TokenPredictorParameters { window_bits: 99, ..usual }));
}

#[test]
fn a_stream_of_too_many_blocks_is_left_alone() {
    let with_empty_blocks =
        |count| [&[0, 0, 0, 0xff, 0xff].repeat(count)[..], &[1, 1, 0, 0xfe, 0xff, 7]].concat();
    assert_eq!(
        [10, 20_000].map(|count| deflate::inflate(&with_empty_blocks(count), 1).is_some()),
        [true, false]
    );
}

#[test]
fn every_changed_or_missing_byte_is_noticed() {
    let file = recompressed(&original("pillow-1-bit.png")).unwrap();
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 1;
        for file in [&changed, &file[..at]] {
            assert_eq!(rebuild(file, HASH, &Work::default()).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}

#[test]
fn a_forged_recipe_gives_the_png_or_an_error() {
    let mut random = fastrand::Rng::with_seed(0);
    for png in ["chromium.png", "pillow-palette-4-bits.png", "zlib-flushed.png"].map(original) {
        let file = recompressed(&png).unwrap();
        let (header, recipe, picture) = webp::open(&file).unwrap();
        for _ in 0..300 {
            let mut parts = [decompress(recipe).unwrap(), picture.into()];
            let part = &mut parts[usize::from(random.u8(..4) == 0)];
            let at = random.usize(..part.len());
            part[at] = random.u8(..);
            let file = webp::join(&header, &zstd::bulk::compress(&parts[0], 1).unwrap(), &parts[1]);
            assert!(rebuild(&file, HASH, &Work::default()).map_or(true, |rebuilt| rebuilt == png));
        }
    }
}

#[test]
fn a_damaged_png_is_recompressed_exactly_or_left_alone() {
    let (mut random, mut taken) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..300 {
        let mut png = original("pillow-palette-4-bits.png");
        let at = random.usize(..120);
        png[at] ^= 1 << random.u8(..8);
        if let Some(file) = recompressed(&png) {
            assert!(rebuild(&file, HASH, &Work::default()).unwrap() == png);
            taken += 1;
        }
    }
    assert!((1..300).contains(&taken));
}
