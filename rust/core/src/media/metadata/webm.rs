//! WebM: tags, titles, the date, chapters and attachments become void elements and subtitles blank, so that all offsets hold.

use std::collections::HashSet;
use std::ops::Range;

use super::edits::{Edits, MAX_EDITS, TOO_MUCH, is_filled};
use super::{if_intact, is_technical};
use crate::media::formats::webm::{
    BLOCK_GROUP, CLUSTER, HEADER, INFO, SEGMENT, SIMPLE_BLOCK, TRACK, TRACK_TYPE, TRACKS, block_track,
    element, unsigned,
};
use crate::media::input::{CUT_SHORT, Check, Input, require};

const VOID: usize = 0xec;
const CRC: usize = 0xbf;
const TITLE: usize = 0x7ba9;
const DATE: usize = 0x4461;
const FILE_NAME: usize = 0x7384;
const TRACK_NUMBER: usize = 0xd7;
const TRACK_NAME: usize = 0x536e;
const ATTACHMENTS: usize = 0x1941_a469;
const CHAPTERS: usize = 0x1043_a770;
const TAGS: usize = 0x1254_c367;
const TAG: usize = 0x7373;
const TARGETS: usize = 0x63c0;
const SIMPLE_TAG: usize = 0x67c8;
const TAG_NAME: usize = 0x45a3;
const TAG_STRING: usize = 0x4487;
const TAG_LANGUAGE: usize = 0x447a;
const TAG_DEFAULT: usize = 0x4484;
/// The types of the tracks of subtitles and of timed metadata.
const TEXT_TRACKS: [usize; 2] = [0x11, 0x21];
/// A cue starts with a line for its name and one for its settings.
const EMPTY_CUE: &[u8] = b"\n\n";

pub fn find(input: &mut Input, edits: &mut Edits) -> Check {
    let (mut at, mut segment_end) = (0, None);
    // A track's entry may give its number and its type in either order.
    let (mut text_tracks, mut number, mut is_text) = (HashSet::new(), None, false);
    while at < input.len {
        let found = if_intact(element(input, at))?;
        // Players go on past a segment's stated end, if a cluster or a joined file follows.
        if segment_end == Some(at) && !matches!(found, Some((HEADER | CLUSTER, ..))) {
            return edits.cut_trailer(input, at);
        }
        // A live recording may end anywhere.
        let Some((id, body, len)) = found else { break };
        match id {
            SEGMENT => segment_end = len.filter(|len| *len > 0).map(|len| body + len),
            TRACKS => text_tracks = HashSet::new(),
            TRACK => (number, is_text) = (None, false),
            _ => {}
        }
        if matches!(id, SEGMENT | INFO | TRACKS | TRACK | CLUSTER) {
            at = body;
            continue;
        }
        let Some(end) = len.map(|len| (body + len).min(input.len)) else { break };
        match id {
            TITLE | DATE | FILE_NAME | TRACK_NAME => void(input, edits, at..end)?,
            TRACK_NUMBER | TRACK_TYPE => {
                let value = unsigned(input.get(body, end.saturating_sub(body))?);
                if id == TRACK_NUMBER {
                    number = Some(value);
                } else {
                    is_text = TEXT_TRACKS.contains(&value);
                }
                text_tracks.extend(number.filter(|_| is_text));
                require(text_tracks.len() <= MAX_EDITS, TOO_MUCH)?;
            }
            SIMPLE_BLOCK | BLOCK_GROUP if !text_tracks.is_empty() => {
                if let Some((track, rest)) = if_intact(block_track(input, id, body..end))?.flatten()
                    && text_tracks.contains(&track)
                {
                    // The block keeps its time and flags, since a live recording's duration comes from the blocks.
                    edits.overwrite(input, rest.start + 3..rest.end, EMPTY_CUE, b' ')?;
                }
            }
            TAGS if if_intact(are_technical(input, body..end))? == Some(true) => {}
            // The index points at these, so they stay and are emptied.
            TAGS | ATTACHMENTS | CHAPTERS => void(input, edits, body..end)?,
            _ => {}
        }
        at = end;
    }
    Ok(())
}

fn void(input: &mut Input, edits: &mut Edits, range: Range<usize>) -> Check {
    let header = match range.len() {
        ..2 => return Ok(()),
        len @ ..9 => vec![VOID as u8, 0x80 | (len - 2) as u8],
        len => [&[VOID as u8, 1], &(len as u64 - 9).to_be_bytes()[1..]].concat(),
    };
    edits.overwrite(input, range, &header, 0)
}

fn are_technical(input: &mut Input, tags: Range<usize>) -> Check<bool> {
    let (mut at, mut name) = (tags.start, Vec::new());
    while at < tags.end {
        let (id, body, len) = element(input, at)?;
        let len = len.ok_or(CUT_SHORT)?;
        at = input.end_of(body, len)?;
        match id {
            TAG | SIMPLE_TAG => (at, name) = (body, Vec::new()),
            TAG_NAME => name = input.get(body, len)?.into(),
            TAG_STRING if is_technical(&name, len) => {}
            VOID if is_filled(input, body..at, 0)? => {}
            CRC | TARGETS | TAG_LANGUAGE | TAG_DEFAULT => {}
            _ => return Ok(false),
        }
    }
    Ok(true)
}
