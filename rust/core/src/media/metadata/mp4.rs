//! MP4, QuickTime and 3GPP: user data at every level, dates, and the tracks of timed metadata.

use std::collections::HashSet;

use super::boxes::{Atom, TopLevel, children};
use super::edits::{Edits, MAX_EDITS, TOO_MUCH, is_filled};
use super::{MAX_ENCODER_TAG, contains, if_intact, mp4_samples};
use crate::media::formats::boxes::{self, Body};
use crate::media::formats::mp4_duration::after_dates;
use crate::media::input::{Check, Input, require};

/// The handlers of the tracks that are seen or heard, or that those refer to. Any other track is metadata.
/// That includes subtitles in text, since drones and dashcams record their position there.
const PLAYED: [&[u8; 4]; 13] = [
    b"vide", b"soun", b"auxv", b"pict", b"MPEG", b"m1v ", b"m1a ", b"subp", b"clcp", b"tmcd", b"hint",
    b"sdsm", b"odsm",
];
/// No real file nests the boxes that are entered here any deeper.
const MAX_DEPTH: usize = 6;

pub fn find(input: &mut Input, edits: &mut Edits) -> Check {
    let mut top = TopLevel::read(input)?;
    find_in_movies(input, edits, &mut top)?;
    top.free_unused(input, edits, false)
}

pub fn find_in_movies(input: &mut Input, edits: &mut Edits, top: &mut TopLevel) -> Check {
    let of_kind = |kind: &[u8; 4]| -> Vec<Atom> {
        top.atoms.iter().filter(|atom| atom.kind == *kind).cloned().collect()
    };
    let (movies, fragments) = (of_kind(b"moov"), of_kind(b"moof"));
    let mut metadata_tracks = HashSet::new();
    for movie in &movies {
        let walked = children(input, &movie.body, |input, atom| {
            if atom.kind != *b"trak" {
                return find_in(input, edits, &atom, 1);
            }
            let Some(id) = if_intact(metadata_track_id(input, &atom.body))?.flatten() else {
                if_intact(mp4_samples::each_chunk(input, &atom.body, |_, chunk| {
                    top.mark_used(&chunk);
                    Ok(())
                }))?;
                return find_in(input, edits, &atom, 1);
            };
            if fragments.is_empty() {
                if_intact(mp4_samples::each_chunk(input, &atom.body, |_, chunk| edits.zero(chunk)))?;
                return atom.free(input, edits);
            }
            // Players refuse a fragment whose track is gone, so only the samples go.
            metadata_tracks.insert(id);
            if_intact(mp4_samples::each_chunk(input, &atom.body, |input, chunk| edits.blank(input, chunk)))?;
            find_in(input, edits, &atom, 1)
        });
        if_intact(walked)?;
    }
    for fragment in &fragments {
        find_in(input, edits, fragment, 0)?;
    }
    if let Some(movie) = movies.first().filter(|_| !metadata_tracks.is_empty()) {
        if_intact(mp4_samples::each_run(input, &movie.body, &fragments, |input, track, run| {
            if metadata_tracks.contains(&track) { edits.blank(input, run) } else { Ok(()) }
        }))?;
    }
    Ok(())
}

/// Returns the id of a track of timed metadata, such as positions, and `None` for one that is played.
fn metadata_track_id(input: &mut Input, track: &Body) -> Check<Option<usize>> {
    let (Some(handler), Some(header)) =
        (boxes::find(input, track, &[b"mdia", b"hdlr"])?, boxes::find(input, track, &[b"tkhd"])?)
    else {
        return Ok(None);
    };
    if PLAYED.contains(&&input.array(handler.start + 8)?) {
        return Ok(None);
    }
    let at = after_dates(input, &header)?;
    input.be::<4>(at).map(Some)
}

fn find_in(input: &mut Input, edits: &mut Edits, atom: &Atom, depth: usize) -> Check {
    match &atom.kind {
        b"trak" | b"tref" | b"mdia" | b"minf" | b"stbl" | b"mvex" | b"moof" | b"traf"
            if depth < MAX_DEPTH =>
        {
            let walked = children(input, &atom.body, |input, child| {
                // In a fragment, this box holds times and what decryption needs.
                let is_needed = atom.kind == *b"traf" && child.kind == *b"uuid";
                if is_needed { Ok(()) } else { find_in(input, edits, &child, depth + 1) }
            });
            if_intact(walked).map(drop)
        }
        b"mvhd" | b"tkhd" | b"mdhd" => {
            let end = after_dates(input, &atom.body)?.min(atom.body.end);
            edits.blank(input, atom.body.start + 4..end)
        }
        b"udta" | b"meta" => {
            let mut tags = Tags::default();
            match if_intact(tags.add(input, atom, 0))? {
                Some(()) if tags.private.is_empty() || tags.has_gapless => {
                    tags.private.iter().try_for_each(|tag| tag.free(input, edits))
                }
                _ => atom.free(input, edits),
            }
        }
        // A `chap` box would refer to the track of chapters, which is gone.
        b"chap" | b"uuid" | b"XMP_" | b"free" | b"skip" => atom.free(input, edits),
        _ => Ok(()),
    }
}

#[derive(Default)]
struct Tags {
    private: Vec<Atom>,
    /// Whether a tag says how many samples to leave out at each end. That one must stay.
    has_gapless: bool,
}

impl Tags {
    fn add(&mut self, input: &mut Input, atom: &Atom, depth: usize) -> Check {
        let body = &atom.body;
        let is_short = body.len() <= MAX_ENCODER_TAG;
        match &atom.kind {
            b"udta" | b"meta" | b"ilst" if depth < MAX_DEPTH => {
                // In MP4 a version comes first, and in QuickTime it does not.
                let has_version = atom.kind == *b"meta" && !input.has(body.start + 4, b"hdlr")?;
                let inner = body.start + if has_version { 4 } else { 0 }..body.end;
                return children(input, &inner, |input, child| self.add(input, &child, depth + 1));
            }
            b"hdlr" | b"\xa9too" | b"\xa9swr" if is_short => {}
            b"free" if is_filled(input, body.clone(), 0)? => {}
            b"----"
                if body.len() <= 2 * MAX_ENCODER_TAG
                    && contains(input.get(body.start, body.len())?, b"iTunSMPB") =>
            {
                self.has_gapless = true;
            }
            _ => self.private.push(atom.clone()),
        }
        require(self.private.len() <= MAX_EDITS, TOO_MUCH)
    }
}
