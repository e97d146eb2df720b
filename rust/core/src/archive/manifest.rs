//! A manifest says how a text is put together from frames and blobs. `docs/format.md` has its encoding.

use std::ops::Add;

use serde::{Deserialize, Serialize};

use super::Archive;
use super::frames::{FrameRef, compress, decompress};
use crate::error::REPAIR;
use crate::scan::{Pointer, Spelling};
use crate::{Error, Result};

/// The frame number that stands for the manifest's own [`Manifest::tail`].
pub const TAIL: u32 = 0;
/// No page has more extents, so that reading one line decodes little.
pub const MAX_EXTENTS: usize = 1 << 17;
const LEVEL: i32 = 3;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The pages that are frames of their own. They never change, so an append costs the same at any length.
    pub pages: Vec<PageRef>,
    pub last_page: Page,
    /// Text that is too short for a frame yet. Only the last page refers to it.
    pub tail: Vec<u8>,
    /// Whether the last byte is not a line break.
    pub ends_inside_line: bool,
    /// Whether compaction wrote this, and nothing has been added since.
    pub is_compact: bool,
    /// Whether the text is known to have no pointer. A transcript's header stores this.
    #[serde(skip)]
    pub has_no_pointers: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct PageRef {
    pub frame: FrameRef,
    pub totals: Totals,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// An extent's frame `n` is entry `n - 1` of these.
    pub frames: Vec<FrameRef>,
    pub spellings: Vec<Spelling>,
    pub pointers: Vec<Pointer>,
    pub extents: Vec<Extent>,
}

/// One stretch of the text. `size` is its length there, and `breaks` counts its line feeds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Extent {
    Text {
        place: Place,
        breaks: u32,
    },
    /// A small payload, whose decoded bytes are in a frame.
    Encoded {
        place: Place,
        spelling: u32,
        size: u32,
        breaks: u32,
    },
    /// A payload that is a blob.
    Media {
        pointer: u32,
        size: u64,
        breaks: u64,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub frame: u32,
    pub offset: u32,
    pub len: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub size: u64,
    pub breaks: u64,
    /// The line feeds that are left when blobs are shown as pointers.
    pub breaks_with_pointers: u64,
}

impl Place {
    pub fn end(self) -> u32 {
        self.offset.saturating_add(self.len)
    }

    /// Returns `None` if the frame is too short.
    pub fn of(self, frame: &[u8]) -> Option<&[u8]> {
        frame.get(self.offset as usize..)?.get(..self.len as usize)
    }
}

impl Totals {
    pub fn breaks(self, pointers: bool) -> u64 {
        if pointers { self.breaks_with_pointers } else { self.breaks }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            size: self.size.saturating_add(other.size),
            breaks: self.breaks.saturating_add(other.breaks),
            breaks_with_pointers: self.breaks_with_pointers.saturating_add(other.breaks_with_pointers),
        }
    }
}

impl Extent {
    pub fn totals(self) -> Totals {
        let (size, breaks, is_media) = match self {
            Self::Text { place, breaks } => (place.len.into(), breaks.into(), false),
            Self::Encoded { size, breaks, .. } => (size.into(), breaks.into(), false),
            Self::Media { size, breaks, .. } => (size, breaks, true),
        };
        Totals { size, breaks, breaks_with_pointers: if is_media { 0 } else { breaks } }
    }

    pub fn place(self) -> Option<Place> {
        match self {
            Self::Text { place, .. } | Self::Encoded { place, .. } => Some(place),
            Self::Media { .. } => None,
        }
    }

    pub fn place_mut(&mut self) -> Option<&mut Place> {
        match self {
            Self::Text { place, .. } | Self::Encoded { place, .. } => Some(place),
            Self::Media { .. } => None,
        }
    }
}

impl Page {
    pub fn totals(&self) -> Totals {
        self.extents.iter().fold(Totals::default(), |sum, extent| sum + extent.totals())
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("memory takes any page")
    }

    /// Returns `None` unless it is valid, and has the totals that its manifest gives.
    pub fn decode(bytes: &[u8], totals: Totals) -> Option<Self> {
        let page: Self = postcard::from_bytes(bytes).ok()?;
        (page.is_valid(0) && page.totals() == totals).then_some(page)
    }

    /// Whether every extent lies within something that the page lists. Readers rely on this.
    fn is_valid(&self, tail_len: usize) -> bool {
        let has_place = |place: Place| {
            let frame_len = match place.frame.checked_sub(1) {
                Some(index) => self.frames.get(index as usize).map_or(0, |frame| frame.len as usize),
                None => tail_len,
            };
            place.len > 0 && place.end() as usize <= frame_len
        };
        self.extents.len() <= MAX_EXTENTS
            && self.extents.iter().all(|extent| {
                let totals = extent.totals();
                let is_listed = match *extent {
                    Extent::Text { place, .. } => has_place(place),
                    Extent::Encoded { place, spelling, .. } => {
                        has_place(place) && (spelling as usize) < self.spellings.len()
                    }
                    Extent::Media { pointer, .. } => (pointer as usize) < self.pointers.len(),
                };
                is_listed && totals.size > 0 && totals.breaks <= totals.size
            })
    }
}

impl Manifest {
    pub fn totals(&self) -> Totals {
        self.pages.iter().fold(self.last_page.totals(), |sum, page| sum + page.totals)
    }

    pub fn lines(&self, pointers: bool) -> u64 {
        self.totals().breaks(pointers).saturating_add(self.ends_inside_line.into())
    }

    pub fn encode(&self) -> Vec<u8> {
        compress(&postcard::to_allocvec(self).expect("memory takes any manifest"), LEVEL)
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        Self::from_content(&decompress(bytes)?)
    }

    /// Takes what [`Self::encode`] gives, decompressed.
    pub fn from_content(content: &[u8]) -> Option<Self> {
        let manifest: Self = postcard::from_bytes(content).ok()?;
        // A size that Python can hold also keeps every sum of sizes from overflowing.
        let is_valid =
            manifest.last_page.is_valid(manifest.tail.len()) && i64::try_from(manifest.totals().size).is_ok();
        is_valid.then_some(manifest)
    }
}

impl Archive {
    pub(super) fn read_page(&self, page: PageRef) -> Result<Page> {
        Page::decode(&self.read_frame(page.frame)?, page.totals).ok_or_else(|| {
            let what = self.storage.describe(&self.frames.key_of(&page.frame.digest()));
            Error::Damaged(format!("{what} is not the page that its manifest describes; {REPAIR}"))
        })
    }
}
