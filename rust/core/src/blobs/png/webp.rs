//! The WebP file: its header, which names the PNG, then the recipe, then the picture.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::MAX_SIZE;
use crate::hash::{Algorithm, Digest};
use crate::work::Work;

pub const VERSION: u8 = 1;
/// How many bytes at the start of the file [`Header::parse`] needs.
pub const HEADER_LEN: usize = 115;
/// How many bytes at the start of the PNG [`Header::head`] stands for.
pub const HEAD_LEN: usize = 1024;

const RECIPE: &[u8; 4] = b"cmPN";
const PICTURE: &[u8; 4] = b"VP8L";
/// Where the recipe's chunk starts, and the checksum in it.
const RECIPE_AT: usize = 30;
const CHECKSUM: Range<usize> = 38..42;
const HAS_ALPHA: u8 = 0x10;

/// Higher values take up to three times as long, and save under a hundredth.
const METHOD: u8 = 4;
const EFFORT: f32 = 90.0;
const MAX_ENCODING_TIME: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub(super) version: u8,
    /// The store's hash of the PNG.
    pub digest: Digest,
    pub size: u64,
    /// The SHA-256 of the PNG's start, by which an erasure rules it out without rebuilding it.
    pub head: Digest,
}

impl Header {
    pub(super) fn of(png: &[u8], digest: Digest) -> Self {
        let head = Algorithm::Sha256.hash(&png[..png.len().min(HEAD_LEN)]);
        Self { version: VERSION, digest, size: png.len() as u64, head }
    }

    /// Reads the start of any file. Nothing is verified.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let file: &[u8; HEADER_LEN] = file.first_chunk()?;
        let is_ours = file.starts_with(b"RIFF") && file[RECIPE_AT..].starts_with(RECIPE);
        let (version, rest) = file[CHECKSUM.end..].split_first().filter(|_| is_ours)?;
        let (digest, rest) = rest.split_first_chunk()?;
        let (size, rest) = rest.split_first_chunk()?;
        let (size, head) = (u64::from_le_bytes(*size), Digest(*rest.first_chunk()?));
        (size <= MAX_SIZE).then_some(Self { version: *version, digest: Digest(*digest), size, head })
    }
}

/// Makes the file. `picture` must come from [`encode`].
pub fn join(header: &Header, recipe: &[u8], picture: &[u8]) -> Vec<u8> {
    let (width, height, has_alpha) = describe(picture).unwrap_or((1, 1, false));
    let (width, height) = ((width - 1).to_le_bytes(), (height - 1).to_le_bytes());
    let canvas = [&[if has_alpha { HAS_ALPHA } else { 0 }, 0, 0, 0], &width[..3], &height[..3]].concat();
    let Header { version, digest, size, head } = header;
    let recipe = [&[0; 4][..], &[*version], &digest.0, &size.to_le_bytes(), &head.0, recipe].concat();
    let chunks =
        [b"WEBP".into(), chunk(*b"VP8X", &canvas), chunk(*RECIPE, &recipe), chunk(*PICTURE, picture)];
    let mut file = chunk(*b"RIFF", &chunks.concat());
    seal(&mut file);
    file
}

/// The reverse of [`join`], if the checksum is right.
pub fn open(file: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    let header = Header::parse(file).filter(|_| file[CHECKSUM] == checksum(file))?;
    let (recipe, rest) = split_chunk(*RECIPE, &file[RECIPE_AT..])?;
    Some((header, recipe.get(HEADER_LEN - CHECKSUM.start..)?, split_chunk(*PICTURE, rest)?.0))
}

/// Writes a file's checksum into it.
pub fn seal(file: &mut [u8]) {
    if file.len() >= CHECKSUM.end {
        let checksum = checksum(file);
        file[CHECKSUM].copy_from_slice(&checksum);
    }
}

/// It also covers the bytes that only a viewer reads, and keeps chance damage from the codecs.
fn checksum(file: &[u8]) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(&file[..CHECKSUM.start]);
    crc.update(&file[CHECKSUM.end..]);
    crc.finalize().to_le_bytes()
}

fn chunk(kind: [u8; 4], data: &[u8]) -> Vec<u8> {
    [&kind, &(data.len() as u32).to_le_bytes(), data, &[0][..data.len() % 2]].concat()
}

/// Returns the data of the chunk that the bytes begin with, and what follows it.
fn split_chunk(kind: [u8; 4], bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.strip_prefix(&kind)?.split_first_chunk()?;
    let (data, rest) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
    Some((data, rest.get(data.len() % 2..)?))
}

/// Returns the width and the height of a lossless bitstream, and whether it uses alpha.
fn describe(picture: &[u8]) -> Option<(usize, usize, bool)> {
    let bits = u32::from_le_bytes(*picture.strip_prefix(&[0x2f])?.first_chunk()?) as usize;
    Some(((bits & 0x3fff) + 1, (bits >> 14 & 0x3fff) + 1, bits >> 28 & 1 == 1))
}

/// Returns the pixels as a lossless bitstream, which keeps the colour of transparent ones.
pub fn encode(rgba: &[u8], width: usize, height: usize, work: &Work) -> Option<Vec<u8>> {
    let encoder = webpx::Encoder::new_rgba(rgba, width as u32, height as u32).lossless(true).exact(true);
    let stop = Stop { work, deadline: Instant::now() + MAX_ENCODING_TIME };
    let file = encoder.method(METHOD).quality(EFFORT).encode(stop).ok()?;
    Some(split_chunk(*PICTURE, file.get(12..)?)?.0.into())
}

/// The reverse of [`encode`]. A bitstream of another size is not decoded.
pub fn decode(picture: &[u8], width: usize, height: usize) -> Option<Vec<u8>> {
    describe(picture).filter(|found| (found.0, found.1) == (width, height))?;
    let mut rgba = vec![0; 4 * width * height];
    webpx::decode_rgba_into(picture, &mut rgba, 4 * width as u32).ok().map(|_| rgba)
}

struct Stop<'a> {
    work: &'a Work,
    deadline: Instant,
}

impl webpx::Stop for Stop<'_> {
    fn check(&self) -> Result<(), webpx::StopReason> {
        let goes_on = self.work.check().is_ok() && Instant::now() < self.deadline;
        if goes_on { Ok(()) } else { Err(webpx::StopReason::Cancelled) }
    }
}
