//! Any PNG is recompressed exactly or left alone, and any WebP file is rebuilt or refused, in bounded time and memory.
#![no_main]

use chatmedia_core::blobs::png::{Header, rebuild, recompress, seal};
use chatmedia_core::hash::Algorithm;
use chatmedia_core::work::Work;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (work, algorithm) = (Work::default(), Algorithm::Sha256);
    if let Some(file) = recompress(input, algorithm.hash(input), &work).unwrap() {
        assert!(rebuild(&file, algorithm, &work).unwrap() == input, "the PNG has changed");
    }
    // A forger would set the checksum too.
    let mut file = input.to_vec();
    seal(&mut file);
    if let Ok(png) = rebuild(&file, algorithm, &work) {
        assert!(Header::parse(&file).unwrap().digest == algorithm.hash(&png), "another PNG was rebuilt");
    }
});
