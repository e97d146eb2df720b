//! PNG and animated PNG: chunks and their CRCs.

use super::pixels;
use crate::media::input::{Check, Input, VIEW, require};
use crate::media::types::Facts;

const PALETTED: u8 = 3;

pub fn check(input: &mut Input, _: usize, facts: &mut Facts) -> Check {
    require(input.array(4)? == *b"\r\n\x1a\n", "its line ends were converted, as if it were text")?;
    require(input.array(12)? != *b"CgBI", "it is Apple's private variant, which other software cannot read")?;
    require(input.array(8)? == *b"\0\0\0\x0dIHDR", "it has no header")?;
    facts.pixels = Some(pixels(input.be::<4>(16)?, input.be::<4>(20)?));
    let [depth, colour] = input.array(24)?;
    let known =
        matches!((colour, depth), (0, 1 | 2 | 4 | 8 | 16) | (PALETTED, 1 | 2 | 4 | 8) | (2 | 4 | 6, 8 | 16));
    require(known, "its header is not valid")?;

    let (mut at, mut needs_palette, mut has_pixels) = (8, colour == PALETTED, false);
    loop {
        let (len, kind) = (input.be::<4>(at)?, input.array::<4>(at + 4)?);
        require(kind.iter().all(u8::is_ascii_alphabetic), "bytes are missing or out of place")?;
        let end = input.end_of(at, len + 12)?;
        // Viewers skip a note or a colour profile that is damaged.
        if kind[0].is_ascii_uppercase() || matches!(&kind, b"acTL" | b"fcTL" | b"fdAT") {
            let mut crc = crc32fast::Hasher::new();
            for part in (at + 4..end - 4).step_by(VIEW) {
                crc.update(input.get(part, end - 4 - part)?);
            }
            require(crc.finalize() as usize == input.be::<4>(end - 4)?, "a checksum is wrong")?;
        }
        match &kind {
            b"PLTE" => needs_palette = false,
            b"acTL" => facts.animated = input.be::<4>(at + 8)? > 1,
            b"IDAT" => has_pixels |= len > 0 && !needs_palette,
            b"IEND" => return require(has_pixels, "it has no image data"),
            _ => {}
        }
        at = end;
    }
}
