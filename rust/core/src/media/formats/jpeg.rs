//! JPEG: markers up to the end of the image. Phones put more images and videos after that.

use super::pixels;
use crate::media::foreign::Foreign;
use crate::media::input::{CUT_SHORT, Check, Fault, Input, VIEW, require};
use crate::media::types::Facts;

const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;
const JPEG_LS_FRAME: u8 = 0xf7;

pub fn check(input: &mut Input, _: usize, facts: &mut Facts) -> Check {
    let (mut at, mut scan_at) = (2, None);
    loop {
        let marker;
        (marker, at) = next_marker(input, at)?;
        match marker {
            END_OF_IMAGE => {
                return require(scan_at.is_some_and(|scan| at - 2 > scan), "it has no image data");
            }
            JPEG_LS_FRAME => return Err(Fault::Foreign(Foreign::named("image/jls"))),
            ..0xc0 | 0xd8 => return Err(Fault::Damaged("bytes are missing or out of place")),
            _ => {}
        }
        let len = input.be::<2>(at)?;
        require(len >= 2, "a segment's length is not valid")?;
        let end = input.end_of(at, len)?;
        match marker {
            0xc0..=0xcf if !matches!(marker, 0xc4 | 0xc8 | 0xcc) && facts.pixels.is_none() => {
                require(len == 8 + 3 * input.be::<1>(at + 7)?, "its header is not valid")?;
                facts.pixels = Some(pixels(input.be::<2>(at + 5)?, input.be::<2>(at + 3)?));
            }
            START_OF_SCAN => {
                require(facts.pixels.is_some(), "it has no header")?;
                scan_at = scan_at.or(Some(end));
            }
            _ => {}
        }
        at = end;
    }
}

/// Skips image data, with its escapes and restarts. Returns the marker and the position after it.
fn next_marker(input: &mut Input, mut at: usize) -> Check<(u8, usize)> {
    loop {
        let view = input.get(at, VIEW / 16)?;
        let Some(last) = view.len().checked_sub(1).filter(|last| *last > 0) else { return Err(CUT_SHORT) };
        let is_marker = |found: &usize| !matches!(view[found + 1], 0 | 1 | 0xd0..=0xd7 | 0xff);
        if let Some(found) = memchr::memchr_iter(0xff, &view[..last]).find(is_marker) {
            return Ok((view[found + 1], at + found + 2));
        }
        at += last;
    }
}
