//! Takes the image data out of a PNG's chunks, and puts it back.

use serde::{Deserialize, Serialize};

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
const IMAGE_DATA: &[u8; 4] = b"IDAT";
/// A chunk has a length and a type before its data, and a checksum after it.
const OVERHEAD: usize = 12;
const MAX_DATA_CHUNKS: usize = 1 << 16;

/// A PNG without its image data.
#[derive(Serialize, Deserialize)]
pub struct Envelope<'a> {
    /// The signature, and the chunks up to the first of the image data.
    pub before: &'a [u8],
    /// The length of each chunk of image data.
    pub lengths: Vec<u32>,
    pub after: &'a [u8],
}

/// Returns the type and the data of each chunk, up to the first that is cut short.
pub fn chunks(png: &[u8]) -> impl Iterator<Item = (&[u8; 4], &[u8])> {
    let mut rest = png.strip_prefix(SIGNATURE).unwrap_or_default();
    std::iter::from_fn(move || {
        let (len, chunk) = rest.split_first_chunk()?;
        let (kind, chunk) = chunk.split_first_chunk()?;
        let (data, chunk) = chunk.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        rest = chunk.get(4..)?;
        Some((kind, data))
    })
}

impl<'a> Envelope<'a> {
    /// Also returns the image data, which is a zlib stream.
    pub fn open(png: &'a [u8]) -> Option<(Self, Vec<u8>)> {
        let mut chunks = chunks(png).peekable();
        let (mut start, mut lengths, mut stream) = (SIGNATURE.len(), Vec::new(), Vec::new());
        while let Some((_, data)) = chunks.next_if(|(kind, _)| *kind != IMAGE_DATA) {
            start += OVERHEAD + data.len();
        }
        while let Some((_, data)) = chunks.next_if(|(kind, _)| *kind == IMAGE_DATA) {
            lengths.push(data.len() as u32);
            stream.extend_from_slice(data);
        }
        let (before, after) =
            (png.get(..start)?, png.get(start + OVERHEAD * lengths.len() + stream.len()..)?);
        (lengths.len() <= MAX_DATA_CHUNKS).then_some((Self { before, lengths, after }, stream))
    }

    /// The reverse of [`Self::open`], if the checksums were right.
    pub fn close(&self, mut stream: &[u8]) -> Option<Vec<u8>> {
        if self.lengths.len() > MAX_DATA_CHUNKS {
            return None;
        }
        let size = self.before.len() + OVERHEAD * self.lengths.len() + stream.len() + self.after.len();
        let mut png = Vec::with_capacity(size);
        png.extend_from_slice(self.before);
        for len in &self.lengths {
            png.extend(len.to_be_bytes());
            let start = png.len();
            png.extend(IMAGE_DATA);
            png.extend_from_slice(stream.split_off(..*len as usize)?);
            png.extend(crc32fast::hash(&png[start..]).to_be_bytes());
        }
        png.extend_from_slice(self.after);
        stream.is_empty().then_some(png)
    }
}
