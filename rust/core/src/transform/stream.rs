//! Packs and unpacks input of any size through a window of fixed size.

use std::io::{ErrorKind, Read, Write};

use super::front;
use super::ingest::stream_into;
use super::pack::{LOOKBEHIND, Packer, Resume};
use super::pointer::{self, PREFIX, Pointer};
use super::render;
use super::repeats::Payload;
use super::report::{Report, Tally};
use super::run::{Outcome, Run};
use super::scan::{LOOKAHEAD, Scanner};
use super::unpack::{Segment, Unpacked};
use crate::store::Store;
use crate::work::{Work, batches};
use crate::{Error, Result};

pub const WINDOW: usize = 32 << 20;

pub(super) struct Window<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    filled: usize,
    capacity: usize,
    /// How much of the input lies before the window.
    pub offset: u64,
    last: bool,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a mut dyn Read, capacity: usize) -> Self {
        let capacity = capacity.max(4 * LOOKAHEAD);
        Self { source, buffer: vec![0; capacity], filled: 0, capacity, offset: 0, last: false }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Drops the first `done` bytes and reads until the window is full again.
    fn slide(&mut self, done: usize, work: &Work) -> Result<()> {
        self.buffer.copy_within(done..self.filled, 0);
        self.buffer.resize(self.capacity, 0);
        self.filled -= done;
        self.offset += done as u64;
        while self.filled < self.capacity && !self.last {
            // The read may wait for a pipe for ever.
            work.check_now()?;
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(len) => (self.filled, self.last) = (self.filled + len, len == 0),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::stream(error)),
            }
        }
        Ok(())
    }

    /// Drops the `done` bytes of the call before, and returns packed text that ends between pointers.
    pub fn next_packed(&mut self, done: &mut usize, work: &Work) -> Result<Option<&[u8]>> {
        if self.last {
            return Ok(None);
        }
        self.slide(*done, work)?;
        *done = if self.last {
            self.filled
        } else {
            pointer::cut_before(self.bytes(), self.filled - PREFIX.len())
        };
        Ok(Some(&self.bytes()[..*done]))
    }

    /// Slides to `from`, keeping what the packer looks back on, and returns `from` in the new window.
    fn slide_to(&mut self, from: Resume, work: &Work) -> Result<Resume> {
        let done = from.emit.saturating_sub(LOOKBEHIND);
        self.slide(done, work)?;
        work.set_done(self.offset);
        Ok(Resume { emit: from.emit - done, scan: from.scan - done })
    }
}

fn emit(target: &mut dyn Write, bytes: &[u8], report: &mut Report) -> Result<()> {
    report.bytes_out += bytes.len() as u64;
    target.write_all(bytes).map_err(Error::stream)
}

/// Packs all of `source`. The blobs are claimed, and pinning them is left to the caller.
pub fn pack_stream(
    packer: &mut Packer,
    source: &mut dyn Read,
    target: &mut dyn Write,
    window: usize,
) -> Result<()> {
    let mut window = Window::new(source, window);
    let mut out = Vec::new();
    let mut from = window.slide_to(Resume::default(), packer.work)?;
    loop {
        let (packed, mut next) = packer.pack_window(window.bytes(), from, window.last)?;
        let out = front(&mut out, packed.size());
        packed.write_into(out, packer.work)?;
        emit(target, out, &mut packer.tally.report)?;
        if window.last {
            packer.tally.report.bytes_in = window.offset + window.filled as u64;
            return Ok(());
        }
        // With this much undecided, one run is longer than sliding the window could pay for.
        if next.scan < window.capacity / 2 {
            match pack_long_payload(packer, &mut window, next, target)? {
                Some(after) => next = after,
                None => window.capacity *= 2,
            }
        }
        from = if window.last { next } else { window.slide_to(next, packer.work)? };
    }
}

/// Streams the run at `from` into a blob. `None` if it cannot yet be told whether it is a payload.
fn pack_long_payload(
    packer: &mut Packer,
    window: &mut Window,
    mut from: Resume,
    target: &mut dyn Write,
) -> Result<Option<Resume>> {
    let mut run = Run::new(packer.min_size);
    let follow = |run: &mut Run, window: &Window, at: usize| {
        let limit = Scanner { text: window.bytes(), last: window.last, min_size: packer.min_size }.limit();
        match run.follow(window.bytes(), at, limit) {
            Outcome::Ended { end, .. } => (end, true),
            Outcome::Paused { at } => (at, false),
        }
    };
    let (mut end, mut ended) = follow(&mut run, window, from.scan);
    if !run.is_payload() {
        return Ok(None);
    }
    let held_back = window.bytes()[from.emit..from.scan].to_vec();
    let mut writer = packer.store.blob_writer()?;
    loop {
        let part = Payload { text: &window.bytes()[from.scan..end], spelling: run.spelling.clone() };
        stream_into(&mut writer, &part, packer.work)?;
        from = Resume { emit: end, scan: end };
        if ended {
            break;
        }
        from = window.slide_to(from, packer.work)?;
        (end, ended) = follow(&mut run, window, from.scan);
    }
    let blob = writer.blob();
    if !packer.tally.blobs.contains(&blob.digest) {
        packer.commit.step(packer.work)?.claim([&blob])?;
        writer.finish(packer.work)?;
    }
    packer.tally.add(&blob);
    packer.tally.report.payloads += 1;
    let pointer = Pointer { algorithm: packer.store.algorithm(), blob, spelling: run.spelling };
    emit(target, &[&held_back, pointer.to_string().as_bytes()].concat(), &mut packer.tally.report)?;
    Ok(Some(from))
}

/// Unpacks all of `source`. With `discardable`, text of a long payload may be written before its blob has
/// been verified, since the caller throws the target away on an error.
pub fn unpack_stream(
    store: &Store,
    source: &mut dyn Read,
    target: &mut dyn Write,
    discardable: bool,
    batch: usize,
    work: &Work,
) -> Result<Report> {
    // Packed text is mostly pointers, and a plan for them takes a few times their size.
    let mut window = Window::new(source, batch / 8);
    let mut tally = Tally::default();
    let (mut out, mut done) = (Vec::new(), 0);
    while window.next_packed(&mut done, work)?.is_some() {
        let plan = Unpacked::plan(store, &window.bytes()[..done], window.offset, work)?;
        plan.payloads.iter().for_each(|payload| tally.add(&payload.pointer.blob));
        let report = &mut tally.report;
        let (mut rest, size, written_before) = (&plan.segments[..], plan.size().max(1), report.bytes_out);
        report.payloads +=
            rest.iter().filter(|segment| matches!(segment, Segment::Payload(_))).count() as u64;
        let lens = rest.iter().map(|segment| plan.len_of(segment) as usize);
        for lens in batches(lens, usize::MAX, batch, |len| *len) {
            let segments;
            (segments, rest) = rest.split_at(lens.len());
            match segments {
                [Segment::Payload(index)] if lens[0] > batch => {
                    let pointer = &plan.payloads[*index].pointer;
                    if !discardable {
                        store.verify_blob(&pointer.blob, work)?;
                    }
                    render::stream(store, pointer, work, |text| emit(target, text, report))?;
                }
                _ => {
                    let out = front(&mut out, lens.iter().sum());
                    render::render(&plan, segments, out, work)?;
                    emit(target, out, report)?;
                }
            }
            let share = u128::from(report.bytes_out - written_before) * done as u128 / u128::from(size);
            work.set_done(window.offset + share as u64);
        }
    }
    Ok(Report { bytes_in: window.offset + done as u64, ..tally.report })
}
