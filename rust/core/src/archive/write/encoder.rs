//! Turns texts into manifests. One encoder can take many texts, which then share frames and repeats.

use super::draft::{Draft, MAX_POINTERS};
use super::matcher::Matcher;
use super::pointer_watch::SearchedFrames;
use super::pool::Pool;
use crate::archive::Archive;
use crate::archive::manifest::{Extent, MAX_EXTENTS, Manifest, PageRef, TAIL};
use crate::blobs::Commit;
use crate::pack::{Part, Splitter};
use crate::work::Work;
use crate::{Error, Result};

/// How much text is handled at a time.
pub const CHUNK: usize = 8 << 20;
/// Less new text than this stays in the manifest, so that a small append makes no file.
const MAX_TAIL: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Fast,
    Compact,
}

impl Effort {
    pub(super) fn level(self) -> i32 {
        match self {
            Self::Fast => 3,
            Self::Compact => 12,
        }
    }

    fn frames_at_once(self, threads: usize) -> usize {
        match self {
            Self::Fast => (2 * threads).min(8),
            // Each thread needs some 25 MB for such a frame.
            Self::Compact => threads.min(4),
        }
    }
}

pub struct Encoder {
    pub(in crate::archive) archive: Archive,
    pub(in crate::archive) pool: Pool,
    pub(in crate::archive) matcher: Matcher,
    searched: SearchedFrames,
    /// It claims every frame and blob that the encoder writes or may refer to.
    pub(crate) commit: Commit,
    splitter: Splitter,
    effort: Effort,
}

impl Encoder {
    pub fn new(archive: &Archive, effort: Effort) -> Self {
        let (pool, matcher) = match effort {
            Effort::Fast => (Pool::new(1 << 20), Matcher::new(384)),
            // Frames of twice the size save 4%, but one line can then take over 50 ms to read.
            Effort::Compact => (Pool::new(4 << 20), Matcher::new(512)),
        };
        Self {
            archive: archive.clone(),
            pool,
            matcher,
            searched: SearchedFrames::default(),
            commit: archive.media.commit(),
            splitter: Splitter::queueing(&archive.media),
            effort,
        }
    }

    /// The size of the frames and blobs that were new to the store.
    pub fn bytes_stored(&self) -> u64 {
        self.pool.bytes_stored + self.splitter.bytes_stored()
    }

    /// The length of what it has found no repeat for.
    pub fn new_text_len(&self) -> u64 {
        self.pool.appended
    }

    /// Starts a text. The one before may have been given up at any point.
    pub fn start(&mut self) -> Draft {
        self.matcher.start_text();
        self.splitter.start();
        Draft::default()
    }

    /// Takes as much of `text` as can be decided, and returns how much that is. With `last` it takes all, and a
    /// payload ends with it. It leaves at most [`CHUNK`] bytes.
    pub fn write(&mut self, draft: &mut Draft, text: &[u8], last: bool, work: &Work) -> Result<usize> {
        let Self { splitter, commit, pool, matcher, searched, .. } = self;
        let taken = splitter
            .split(text, last, CHUNK, commit, work, |part| push(part, draft, matcher, searched, pool))?;
        self.make_room(draft, work)?;
        Ok(taken)
    }

    /// Takes one part as it is. Call [`Self::make_room`] after every few megabytes.
    pub fn write_part(&mut self, draft: &mut Draft, part: Part) {
        push(part, draft, &mut self.matcher, &mut self.searched, &mut self.pool);
    }

    /// Takes text in which no payload is looked for.
    pub fn write_text(&mut self, draft: &mut Draft, text: &[u8], work: &Work) -> Result<()> {
        for chunk in text.chunks(CHUNK) {
            self.write_part(draft, Part::Text(chunk));
            self.make_room(draft, work)?;
        }
        Ok(())
    }

    /// Writes what has piled up, so that memory stays level.
    pub fn make_room(&mut self, draft: &mut Draft, work: &Work) -> Result<()> {
        let (at_once, idle) = (self.effort.frames_at_once(work.threads()), self.pool.idle());
        if draft.extents.len() >= MAX_EXTENTS || draft.table_len() >= MAX_POINTERS / 2 {
            self.write_pages(&mut [draft], work)?;
        } else if self.pool.unwritten() >= 3 * at_once {
            self.flush(work)?;
        } else if idle >= at_once {
            // Waiting for the frames that are still being compressed would leave this core unused.
            self.pool.flush_oldest(idle, &self.archive, &mut self.commit, self.effort.level(), work)?;
        }
        self.matcher.trim(&self.pool);
        work.check()
    }

    /// Adds `text`, in which no payload is looked for, and ends. The commit has claimed the manifest's new frames.
    pub fn finish_with(mut self, mut draft: Draft, text: &[u8], work: &Work) -> Result<(Manifest, Commit)> {
        self.write_text(&mut draft, text, work)?;
        Ok((self.finish_one(&mut draft, work)?, self.commit))
    }

    pub fn finish_one(&mut self, draft: &mut Draft, work: &Work) -> Result<Manifest> {
        Ok(self.finish(&mut [draft], work)?.swap_remove(0))
    }

    pub fn into_commit(self) -> Commit {
        self.commit
    }

    /// Writes and claims the blobs that have been queued for a bucket.
    pub fn flush_blobs(&mut self, work: &Work) -> Result<()> {
        self.splitter.flush(&mut self.commit, work)
    }

    /// Writes all that the drafts need, and returns their manifests. The drafts can go on afterwards.
    pub fn finish(&mut self, drafts: &mut [&mut Draft], work: &Work) -> Result<Vec<Manifest>> {
        self.flush_blobs(work)?;
        if drafts.len() > 1 || self.pool.open_content().len() >= MAX_TAIL {
            self.pool.seal();
        }
        let mut large: Vec<&mut Draft> =
            drafts.iter_mut().map(|draft| &mut **draft).filter(|draft| !draft.fits_inline()).collect();
        self.write_pages(&mut large, work)?;
        self.flush(work)?;
        Ok(drafts.iter().map(|draft| self.manifest_of(draft)).collect())
    }

    fn manifest_of(&self, draft: &Draft) -> Manifest {
        let last_page = draft.page_of(&draft.extents, &self.pool);
        let has_tail =
            last_page.extents.iter().any(|extent| extent.place().is_some_and(|place| place.frame == TAIL));
        Manifest {
            pages: draft.pages.clone(),
            last_page,
            tail: if has_tail { self.pool.open_content().into() } else { Vec::new() },
            ends_inside_line: draft.ends_inside_line,
            is_compact: self.effort == Effort::Compact,
            has_no_pointers: draft.pointer_watch.has_no_pointers(),
        }
    }

    /// Moves the extents of the drafts into pages that are frames of their own.
    fn write_pages(&mut self, drafts: &mut [&mut Draft], work: &Work) -> Result<()> {
        if drafts.is_empty() {
            return Ok(());
        }
        // A page names its frames by their hashes, so they are written first.
        self.pool.seal();
        self.flush(work)?;
        let mut pages = Vec::new();
        for (index, draft) in drafts.iter().enumerate() {
            for extents in draft.extents.chunks(MAX_EXTENTS) {
                let page = draft.page_of(extents, &self.pool);
                pages.push((index, self.pool.add_frame(page.encode()), page.totals()));
            }
        }
        self.flush(work)?;
        for (index, slot, totals) in pages {
            let frame =
                self.pool.stored(slot).ok_or_else(|| Error::Store("a page was not written".into()))?;
            drafts[index].pages.push(PageRef { frame, totals });
            drafts[index].clear_extents();
        }
        Ok(())
    }

    fn flush(&mut self, work: &Work) -> Result<()> {
        self.pool.flush(&self.archive, &mut self.commit, self.effort.level(), work)
    }
}

fn push(
    part: Part,
    draft: &mut Draft,
    matcher: &mut Matcher,
    searched: &mut SearchedFrames,
    pool: &mut Pool,
) {
    match part {
        Part::Text([]) => {}
        Part::Text(text) => {
            matcher.push_text(text, pool, &mut draft.extents);
            draft.pointer_watch.push(text, &draft.extents, searched, pool);
            draft.ends_inside_line = !text.ends_with(b"\n");
        }
        Part::Small { bytes, spelling, size, breaks } => {
            let place = matcher.place_payload(bytes, pool);
            let spelling = draft.spellings.index_of(spelling);
            draft.extents.push(Extent::Encoded { place, spelling, size, breaks });
            draft.ends_inside_line = true;
        }
        Part::Stored { pointer, size, breaks } => {
            matcher.pass_payload(&pointer.blob.digest);
            draft.extents.push(Extent::Media { pointer: draft.pointers.index_of(pointer), size, breaks });
            draft.ends_inside_line = true;
        }
    }
}
