//! A view of fixed size that slides over input of any size.

use std::io::{ErrorKind, Read};

use super::pause::{Pause, complete_lines, settled_lines};
use crate::blobs::Blobs;
use crate::scan::pointer;
use crate::scan::{LOOKAHEAD, PREFIX};
use crate::work::Work;
use crate::{Error, Result};

/// A smaller window is cheaper to set up, but many lanes need many blobs.
pub fn window_size(blobs: &Blobs) -> usize {
    if blobs.algorithm().lanes() > 2 { 32 << 20 } else { 16 << 20 }
}

pub struct Window<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    pub filled: usize,
    pub capacity: usize,
    /// How much of the input lies before the window.
    pub offset: u64,
    pub last: bool,
    /// How many pauses the source has reported since its last bytes.
    pauses: u8,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a mut dyn Read, capacity: usize) -> Self {
        let capacity = capacity.max(4 * LOOKAHEAD);
        Self { source, buffer: vec![0; capacity], filled: 0, capacity, offset: 0, last: false, pauses: 0 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    pub fn is_paused(&self) -> bool {
        self.pauses > 0
    }

    /// How much to pack during a pause. Lines that may be wrapped base64 wait until the pause is a long one.
    pub fn ready_to_pack(&self) -> usize {
        if self.pauses > 1 {
            complete_lines(self.bytes())
        } else {
            settled_lines(self.bytes(), self.offset > 0)
        }
    }

    /// Drops the first `done` bytes and reads until the window is full again, or the source pauses.
    pub fn slide(&mut self, done: usize, work: &Work) -> Result<()> {
        self.buffer.copy_within(done..self.filled, 0);
        self.buffer.resize(self.capacity, 0);
        self.filled -= done;
        self.offset += done as u64;
        while self.filled < self.capacity && !self.last {
            // The read may wait for a pipe for ever.
            work.check_now()?;
            match self.source.read(&mut self.buffer[self.filled..]) {
                Ok(len) => (self.filled, self.last, self.pauses) = (self.filled + len, len == 0, 0),
                Err(error) if Pause::is(&error) => {
                    self.pauses = self.pauses.saturating_add(1);
                    break;
                }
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
        } else if self.is_paused() {
            complete_lines(self.bytes())
        } else {
            pointer::cut_before(self.bytes(), self.filled - PREFIX.len())
        };
        Ok(Some(&self.bytes()[..*done]))
    }
}
