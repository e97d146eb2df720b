//! FLV: tags to the end of the file.

use crate::media::input::{Check, Input, require};
use crate::media::types::Facts;

const SOUND: u8 = 8;
const VIDEO: u8 = 9;
const SCRIPT: u8 = 18;

pub fn check(input: &mut Input, _: usize, _: &mut Facts) -> Check {
    let (mut at, mut has_media) = (input.be::<4>(5)? + 4, false);
    // Each tag is followed by its length, which the last one may lack. Zeros may pad the file.
    while input.skip_zeros(at)? < input.len {
        let kind = input.byte(at)? & 0x1f;
        require(matches!(kind, SOUND | VIDEO | SCRIPT), "bytes are missing or out of place")?;
        has_media |= kind != SCRIPT;
        let len = input.be::<3>(at + 1)?;
        at = input.end_of(at + 11, len)? + 4;
    }
    require(has_media, "it has neither sound nor video")
}
