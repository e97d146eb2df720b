//! A request body of known length, whose attachments are encoded as the socket takes them.

use std::sync::Arc;

use base64_turbo::STANDARD;
use bytes::Bytes;

use crate::Result;
use crate::media::{Chunks, Media};

/// A multiple of three, so that chunks encode without padding; small enough to stay in the CPU's cache.
const CHUNK: usize = 96 << 10;

enum Piece {
    Text(Bytes),
    Media { media: Media, as_base64: bool },
}

#[derive(Clone, Default)]
pub struct Body {
    pieces: Vec<Arc<Piece>>,
    size: u64,
}

impl Body {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push_text(&mut self, text: Vec<u8>) {
        self.size += text.len() as u64;
        self.pieces.extend((!text.is_empty()).then(|| Arc::new(Piece::Text(text.into()))));
    }

    pub fn push_media(&mut self, media: Media, as_base64: bool) {
        self.size += if as_base64 { media.size.div_ceil(3) * 4 } else { media.size };
        self.pieces.push(Arc::new(Piece::Media { media, as_base64 }));
    }

    pub(super) fn into_frames(self) -> Frames {
        Frames { pieces: self.pieces.into_iter(), open: None }
    }
}

pub(super) struct Frames {
    pieces: std::vec::IntoIter<Arc<Piece>>,
    open: Option<(Box<dyn Chunks>, Arc<Piece>)>,
}

/// Keeps a disk or a store from holding up the other requests of this thread.
fn reading<T>(media: &Media, read: impl FnOnce() -> T) -> T {
    if media.is_in_memory() { read() } else { tokio::task::block_in_place(read) }
}

impl Frames {
    pub fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some((chunks, piece)) = &mut self.open
                && let Piece::Media { media, as_base64 } = &**piece
                && let Some(chunk) = reading(media, || chunks.next_chunk(CHUNK))?
            {
                let frame: Vec<u8> = if *as_base64 { STANDARD.encode(chunk).into() } else { chunk.to_vec() };
                return Ok(Some(frame.into()));
            }
            self.open = None;
            let Some(piece) = self.pieces.next() else { return Ok(None) };
            match &*piece {
                Piece::Text(text) => return Ok(Some(text.clone())),
                Piece::Media { media, .. } => {
                    self.open = Some((reading(media, || media.open())?, piece.clone()));
                }
            }
        }
    }
}
