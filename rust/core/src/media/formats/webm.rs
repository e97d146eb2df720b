//! WebM: element sizes, and whether any track is video. Cover art is an attachment, not a track.

use std::ops::Range;
use std::time::Duration;

use super::duration::{self, Span};
use crate::media::disallowed::Disallowed;
use crate::media::input::{CUT_SHORT, Check, Fault, Input, require};
use crate::media::types::{Facts, MediaType};

pub const HEADER: usize = 0x1a45_dfa3;
const DOC_TYPE: usize = 0x4282;
pub const SEGMENT: usize = 0x1853_8067;
pub const INFO: usize = 0x1549_a966;
const TIMESTAMP_SCALE: usize = 0x2a_d7b1;
const DURATION: usize = 0x4489;
pub const TRACKS: usize = 0x1654_ae6b;
pub const TRACK: usize = 0xae;
pub const TRACK_TYPE: usize = 0x83;
pub const CLUSTER: usize = 0x1f43_b675;
const CLUSTER_TIMESTAMP: usize = 0xe7;
pub const SIMPLE_BLOCK: usize = 0xa3;
pub const BLOCK_GROUP: usize = 0xa0;
const BLOCK: usize = 0xa1;

#[derive(Default)]
struct Seen {
    doc_type: bool,
    /// The end of the segment, unless it was recorded live.
    end: Option<usize>,
    video: bool,
    sound: bool,
    block: bool,
    nanos_per_tick: Option<usize>,
    /// The length in ticks, which a live recording does not state.
    stated_ticks: Option<f64>,
    cluster_timestamp: usize,
    timestamps: Span,
}

impl Seen {
    #[allow(clippy::cast_precision_loss, reason = "a length needs far fewer than 52 bits")]
    fn duration(&self) -> Option<Duration> {
        let of_ticks =
            |ticks: f64| duration::of_seconds(ticks * self.nanos_per_tick.unwrap_or(1_000_000) as f64 / 1e9);
        self.stated_ticks.and_then(of_ticks).or_else(|| of_ticks(self.timestamps.ticks() as f64))
    }
}

pub fn check(input: &mut Input, _: usize, facts: &mut Facts) -> Check {
    let mut seen = Seen::default();
    let walked = walk(input, &mut seen);
    if seen.sound && !seen.video {
        facts.media_type = MediaType::WEBM_AUDIO;
    }
    match walked {
        // A browser hands over a live recording in slices that end anywhere.
        Err(Fault::Damaged(_)) if seen.end.is_none() && seen.block && is_cut_short(&walked) => {}
        other => other?,
    }
    facts.duration = seen.duration();
    require(seen.doc_type && seen.block && (seen.video || seen.sound), "it has neither sound nor video")
}

fn is_cut_short(walked: &Check) -> bool {
    matches!((walked, CUT_SHORT), (Err(Fault::Damaged(cause)), Fault::Damaged(cut)) if *cause == cut)
}

/// Enters the elements that matter and skips the rest. Those that it enters may have an unknown length.
fn walk(input: &mut Input, seen: &mut Seen) -> Check {
    let mut at = 0;
    while at < seen.end.unwrap_or(input.len) {
        // Zeros may pad a live recording.
        if seen.end.is_none() && input.byte(at)? == 0 && input.skip_zeros(at)? == input.len {
            break;
        }
        let (id, body, len) = element(input, at)?;
        if id == SEGMENT {
            seen.end = len.filter(|len| *len > 0).map(|len| body + len);
        }
        if matches!(id, HEADER | SEGMENT | TRACKS | TRACK | CLUSTER) {
            at = body;
            continue;
        }
        at = input.end_of(body, len.ok_or(Fault::Damaged("an element has no length"))?)?;
        match id {
            DOC_TYPE if input.has(body, b"webm")? => seen.doc_type = true,
            DOC_TYPE => return Err(Fault::Disallowed(Disallowed::named("video/x-matroska"))),
            TRACK_TYPE => match input.byte(at - 1)? {
                1 => seen.video = true,
                2 => seen.sound = true,
                _ => {}
            },
            INFO => drop(duration::if_readable(read_info(input, body..at, seen).map(Some))?),
            CLUSTER_TIMESTAMP => seen.cluster_timestamp = unsigned(input.get(body, at - body)?),
            SIMPLE_BLOCK | BLOCK_GROUP => {
                seen.block = true;
                if seen.stated_ticks.is_none_or(|ticks| ticks <= 0.0)
                    && let Some(offset) = duration::if_readable(block_offset(input, id, body..at))?
                {
                    seen.timestamps.add(seen.cluster_timestamp.saturating_add_signed(offset.into()));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns an element's id, where its body starts, and the body's length if that is known.
pub fn element(input: &mut Input, at: usize) -> Check<(usize, usize, Option<usize>)> {
    let (id, id_len) = number(input, at)?;
    let (len, len_len) = number(input, at + id_len)?;
    // A length of all ones, after the marker bit, means "unknown".
    let marker = 1 << (7 * len_len);
    Ok((id, at + id_len + len_len, Some(len - marker).filter(|len| *len != marker - 1)))
}

fn read_info(input: &mut Input, info: Range<usize>, seen: &mut Seen) -> Check {
    let mut at = info.start;
    while at < info.end {
        let (id, body, len) = element(input, at)?;
        at = input.end_of(body, len.ok_or(CUT_SHORT)?)?;
        match (id, at - body) {
            (TIMESTAMP_SCALE, len) => seen.nanos_per_tick = Some(unsigned(input.get(body, len)?)),
            (DURATION, 4) => seen.stated_ticks = Some(f32::from_be_bytes(input.array(body)?).into()),
            (DURATION, 8) => seen.stated_ticks = Some(f64::from_be_bytes(input.array(body)?)),
            _ => {}
        }
    }
    Ok(())
}

/// The ticks from the cluster's timestamp to that of a simple block, or of the block that starts a group.
fn block_offset(input: &mut Input, id: usize, body: Range<usize>) -> Check<Option<i16>> {
    let Some((_, rest)) = block_track(input, id, body)? else { return Ok(None) };
    Ok(Some(i16::from_be_bytes(input.array(rest.start)?)))
}

/// Returns the number of a block's track, and the rest of the block after that number.
pub fn block_track(
    input: &mut Input,
    id: usize,
    mut body: Range<usize>,
) -> Check<Option<(usize, Range<usize>)>> {
    if id == BLOCK_GROUP {
        let (BLOCK, block, len) = element(input, body.start)? else { return Ok(None) };
        body = block..len.map_or(body.end, |len| body.end.min(block + len));
    }
    let (track, len) = number(input, body.start)?;
    Ok(Some((track - (1 << (7 * len)), body.start + len..body.end)))
}

pub fn unsigned(bytes: &[u8]) -> usize {
    bytes.iter().take(8).fold(0, |value, byte| value << 8 | usize::from(*byte))
}

/// Reads a variable-length integer. Returns its value, still with the marker bit, and its length in bytes.
fn number(input: &mut Input, at: usize) -> Check<(usize, usize)> {
    let len = input.byte(at)?.leading_zeros() as usize + 1;
    require(len <= 8, "bytes are missing or out of place")?;
    input.end_of(at, len)?;
    Ok((unsigned(input.get(at, len)?), len))
}
