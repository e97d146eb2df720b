//! Unpacks input of any size. While one stretch is written, the payloads of the next are rendered.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::ops::Range;

use super::advice::Advice;
use super::plan::{Missing, Plan, Segment};
use super::render;
use super::report::{Report, Tally};
use super::window::Window;
use crate::blobs::Blobs;
use crate::memory::front;
use crate::scan::pointer;
use crate::work::Work;
use crate::{Error, Result};

/// Unpacks all of `source`.
///
/// With `discardable`, text of a long payload may be written before its blob has been verified, since the
/// caller throws the target away on an error. Two stretches of `room` bytes are held at a time.
pub fn unpack_stream(
    blobs: &Blobs,
    source: &mut dyn Read,
    target: &mut impl Write,
    discardable: bool,
    room: usize,
    missing: Missing,
    work: &Work,
) -> Result<Report> {
    // Packed text is mostly pointers, and a plan for them takes a few times their size.
    let mut window = Window::new(source, room / 4);
    let (mut tally, mut done, mut spare) = (Tally::default(), 0, Vec::new());
    let (mut current, mut notice) = (Stretch::default(), Advice::default());
    while window.next_packed(&mut done, work)?.is_some() {
        let plan = Plan::with(blobs, &window.bytes()[..done], window.offset, missing, work)?;
        notice.add(&plan, window.offset);
        plan.payloads.iter().for_each(|payload| tally.add(&payload.pointer.blob));
        tally.report.payloads +=
            plan.segments.iter().filter(|each| matches!(each, Segment::Payload(_))).count() as u64;
        tally.report.bytes_out += plan.size();
        let mut write = |stretch: &Stretch| stretch.write(&plan, target, discardable, window.offset, work);
        current = Stretch::render(&plan, 0, current.rendered, room, work)?;
        while current.segments.end < plan.segments.len() {
            let next = work.beside(
                || write(&current),
                || Stretch::render(&plan, current.segments.end, spare, room, work),
            )?;
            spare = std::mem::replace(&mut current, next).rendered;
        }
        write(&current)?;
        if window.is_paused() {
            target.flush().map_err(Error::stream)?;
        }
    }
    Ok(Report { bytes_in: window.offset + done as u64, notice: notice.into_message(), ..tally.report })
}

/// Segments, and the text of each distinct payload among them that is not too long to hold.
#[derive(Default)]
struct Stretch {
    segments: Range<usize>,
    rendered: Vec<u8>,
    places: HashMap<usize, Range<usize>>,
}

impl Stretch {
    fn render(plan: &Plan, start: usize, mut rendered: Vec<u8>, room: usize, work: &Work) -> Result<Self> {
        let (mut places, mut distinct, mut filled, mut end) = (HashMap::new(), Vec::new(), 0, start);
        for segment in &plan.segments[start..] {
            let len = plan.len_of(segment) as usize;
            if let Segment::Payload(index) = *segment
                && len <= room
                && !places.contains_key(&index)
            {
                if filled + len > room {
                    break;
                }
                places.insert(index, filled..filled + len);
                distinct.push(Segment::Payload(index));
                filled += len;
            }
            end += 1;
        }
        render::render(plan, &distinct, &mut front(&mut rendered, room)[..filled], work)?;
        Ok(Self { segments: start..end, rendered, places })
    }

    fn write(
        &self,
        plan: &Plan,
        target: &mut impl Write,
        discardable: bool,
        offset: u64,
        work: &Work,
    ) -> Result<()> {
        for segment in &plan.segments[self.segments.clone()] {
            match segment {
                Segment::Text(range, len) => {
                    pointer::write_text(&plan.text[range.clone()], *len, target).map_err(Error::stream)?;
                    work.set_done(offset + range.end as u64);
                    work.check()?;
                }
                Segment::Placeholder(index) => {
                    target.write_all(&plan.placeholders[*index].text).map_err(Error::stream)?;
                }
                Segment::Payload(index) => {
                    let mut emit = |text: &[u8]| target.write_all(text).map_err(Error::stream);
                    if let Some(place) = self.places.get(index) {
                        emit(&self.rendered[place.clone()])?;
                        continue;
                    }
                    let pointer = &plan.payloads[*index].pointer;
                    if !discardable {
                        plan.blobs.verify(&pointer.blob, work)?;
                    }
                    render::stream(plan.blobs, pointer, work, emit)?;
                }
            }
        }
        Ok(())
    }
}
