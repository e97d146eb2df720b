//! Seeded property tests: texts are built from passages that repeat, and from payloads in awkward spellings.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use fastrand::Rng;
use tempfile::TempDir;

use super::manifest::Page;
use super::*;
use crate::backend::OpenOptions;
use crate::pack::{Source, unpack};
use crate::scan::count_breaks;
use crate::store::Store;

fn new_store() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let options = OpenOptions { durable: false, ..OpenOptions::default() };
    let store = Store::new(Storage::open_folder(folder.path(), options).unwrap());
    (folder, store)
}

fn payload(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = if rng.bool() { b"%PDF-".to_vec() } else { Vec::new() };
    bytes.extend(std::iter::repeat_with(|| rng.u8(..)).take(len));
    let text = STANDARD.encode(&bytes);
    let text = match rng.u8(..4) {
        0 => text.into_bytes(),
        1 => URL_SAFE_NO_PAD.encode(&bytes).into_bytes(),
        2 => text.replace('/', "\\/").into_bytes(),
        _ => text.as_bytes().chunks(76).collect::<Vec<_>>().join(&b'\n'),
    };
    [b"\"", &text[..], b"\""].concat()
}

fn any_text(rng: &mut Rng, passages: usize) -> Vec<u8> {
    let words = ["the ", "quick, ", "fox.\n", "chatmedia", "+", "~", "é ", "\r\n", "{}", "\0"];
    let mut text = Vec::new();
    for _ in 0..passages {
        match rng.u8(..8) {
            0 => {
                let len = [2000, 5000, 30_000][rng.usize(..3)];
                text.extend(payload(rng, len));
            }
            1 => text.extend(std::iter::repeat_n(*b"\n. ".get(rng.usize(..3)).unwrap(), rng.usize(..3000))),
            2..=4 if !text.is_empty() => {
                let start = rng.usize(..text.len());
                text.extend_from_within(start..text.len().min(start + rng.usize(..60_000)));
            }
            _ => text.extend((0..rng.usize(..600)).flat_map(|_| words[rng.usize(..words.len())].bytes())),
        }
    }
    text
}

fn add(store: &Store, name: &str, text: &[u8]) {
    let work = Work::default();
    let mut batch = Batch::new(&store.archive, &work).unwrap();
    batch.add(Source::Stream(&mut std::io::Cursor::new(text.to_vec())), name, true, &work).unwrap();
    batch.commit(&work).unwrap().remove(0).unwrap();
}

fn assert_holds(store: &Store, name: &str, text: &[u8], rng: &mut Rng) {
    let (mut reader, work) = (store.archive.reader(name).unwrap(), Work::default());
    assert!(reader.read_to_vec(0..u64::MAX, false, &work).unwrap() == text, "{name} has changed");
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    assert_eq!(reader.line_count(false), lines.len() as u64);
    let mut cuts: Vec<u64> =
        (0..20).map(|_| rng.u64(..=text.len() as u64)).chain([0, text.len() as u64]).collect();
    cuts.sort_unstable();
    let mut packed = Vec::new();
    for cut in cuts.windows(2) {
        let part = reader.read_to_vec(cut[0]..cut[1], false, &work).unwrap();
        assert!(part == text[cut[0] as usize..cut[1] as usize]);
        packed.extend(reader.read_to_vec(cut[0]..cut[1], true, &work).unwrap());
        let line = rng.usize(..=lines.len());
        let start = lines[..line].iter().map(|line| line.len() as u64).sum::<u64>();
        assert_eq!(reader.line_start(line as u64, false, &work).unwrap(), start);
    }
    assert!(unpack(&store.blobs, &packed, u64::MAX, &work).unwrap().to_vec(&work).unwrap() == text);
    assert_eq!(
        reader.line_count(true),
        count_breaks(&packed) + u64::from(!text.is_empty() && !text.ends_with(b"\n"))
    );
}

#[test]
fn any_text_comes_back_after_adding_growing_and_compacting() {
    let ((_folder, store), mut texts) = (new_store(), Vec::new());
    for seed in 0..25 {
        let mut rng = Rng::with_seed(seed);
        let text = any_text(&mut rng, 2 * seed as usize);
        add(&store, &seed.to_string(), &text[..rng.usize(..=text.len())]);
        add(&store, &seed.to_string(), &text);
        assert_holds(&store, &seed.to_string(), &text, &mut rng);
        texts.push(text);
    }
    store.compact(std::time::Duration::ZERO, false, &|_| {}, &Work::default()).unwrap();
    for (seed, text) in texts.iter().enumerate() {
        assert_holds(&store, &seed.to_string(), text, &mut Rng::with_seed(1));
    }
}

#[test]
fn any_text_comes_back_however_it_is_appended() {
    let ((_folder, store), work) = (new_store(), Work::default());
    for seed in 0..12 {
        let (mut rng, name) = (Rng::with_seed(seed), seed.to_string());
        let text = any_text(&mut rng, 60);
        let mut rest = &text[..];
        while !rest.is_empty() {
            let mut writer = Writer::open(&store.archive, &name, Mode::Append, &work).unwrap();
            for _ in 0..rng.usize(1..12) {
                let len = (rng.usize(..80_000) >> rng.usize(..12)).min(rest.len());
                writer.write(rest.split_off(..len).unwrap(), &work).unwrap();
                if rng.bool() {
                    writer.commit(&work).unwrap();
                }
            }
            writer.close(&work).unwrap();
        }
        assert_holds(&store, &name, &text, &mut rng);
    }
}

#[test]
fn a_payload_that_is_longer_than_any_buffer_becomes_one_blob() {
    let ((_folder, store), mut rng) = (new_store(), Rng::with_seed(3));
    let text = [b"first\n", &payload(&mut rng, 19 << 20)[..], b"\nlast"].concat();
    add(&store, "video", &text);
    assert_eq!(store.blobs.list().unwrap().len(), 1);
    assert_holds(&store, "video", &text, &mut rng);
}

#[test]
fn a_text_of_many_extents_goes_into_several_pages() {
    let ((_folder, store), mut rng) = (new_store(), Rng::with_seed(4));
    let passages: Vec<Vec<u8>> = (0..400).map(|_| (0..70).map(|_| rng.u8(b' '..b'/')).collect()).collect();
    let (mut text, mut history) = (Vec::new(), Vec::new());
    for (turn, passage) in passages.iter().cycle().take(700).enumerate() {
        history.extend(passage);
        history.extend(turn.to_string().bytes());
        text.extend(&history);
        // Each line has an end of its own, so the passages lie apart in the pool.
        text.extend(format!(" {:x}\n", rng.u64(..)).bytes());
    }
    add(&store, "log", &text);
    assert!(store.archive.read("log").unwrap().unwrap().manifest.pages.len() > 1);
    assert_holds(&store, "log", &text, &mut rng);
}

#[test]
fn grep_agrees_with_a_search_of_each_line() {
    let ((_folder, store), work) = (new_store(), Work::default());
    let mut rng = Rng::with_seed(5);
    let words = ["fox ", "dog", "\n", "\n", " ", "x"];
    let mut text = Vec::new();
    // Repeats cut the text into many extents, so that matches lie across the cuts.
    while text.len() < 1_500_000 {
        text.extend((0..rng.usize(..60)).flat_map(|_| words[rng.usize(..words.len())].bytes()));
        let start = rng.usize(..=text.len());
        text.extend_from_within(start..text.len().min(start + rng.usize(..2000)));
    }
    add(&store, "log", &text);
    for pattern in [
        "fox dog",
        "^dog$",
        r"x\s+fox",
        "^$",
        "[^x]*dogdogdog",
        "",
        "(?i)DOGDOGxFOX fox",
        "xxxdogx",
        r"(xxdog|dogxx)\b",
    ] {
        let mut found = Vec::new();
        let mut reader = store.archive.reader("log").unwrap();
        let compiled = Pattern::new(pattern, false, false).unwrap();
        let mut search = super::Search::new(&reader, &compiled, super::Output::Lines, b"log:");
        while let chunk = search.next_chunk(&mut reader, &work).unwrap()
            && !chunk.is_empty()
        {
            found.extend(chunk);
        }
        let regex = regex::Regex::new(pattern).unwrap();
        let lines =
            (1..).zip(str::from_utf8(&text).unwrap().lines()).filter(|(_, line)| regex.is_match(line));
        let expected: Vec<_> = lines.map(|(number, line)| format!("log:{number}:{line}\n")).collect();
        assert!(found == expected.concat().as_bytes(), "{pattern}");
    }
}

#[test]
fn a_forged_manifest_is_refused_or_read_without_a_panic() {
    let ((_folder, store), work) = (new_store(), Work::default());
    let mut rng = Rng::with_seed(6);
    add(&store, "log", &any_text(&mut rng, 40));
    let manifest = store.archive.read("log").unwrap().unwrap().manifest;
    let bytes = postcard::to_allocvec(&manifest).unwrap();
    let mut accepted = 0;
    for _ in 0..1500 {
        let mut forged = bytes.clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..forged.len());
            forged[at] = [0, 0xff, 0x7f, rng.u8(..)][rng.usize(..4)];
        }
        assert!(Page::decode(&forged, manifest.totals()).is_none());
        let Some(forged) = Manifest::from_content(&forged) else { continue };
        let mut reader = Reader::new(&store.archive, None, forged);
        let _ = reader.line_start(rng.u64(..=reader.line_count(false)), false, &work);
        accepted += usize::from(reader.read_to_vec(0..u64::MAX, rng.bool(), &work).is_ok());
    }
    assert!(accepted > 0);
}
