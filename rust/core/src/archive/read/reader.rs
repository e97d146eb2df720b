//! Goes through the extents of any range of a text, and fetches what they need ahead of them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use lru::LruCache;

use crate::archive::Archive;
use crate::archive::frames::FrameRef;
use crate::archive::manifest::{Extent, Manifest, Page, Totals};
use crate::archive::transcript::{Header, Transcript};
use crate::pack::{Part, PayloadReader, render_each};
use crate::scan::Pointer;
use crate::work::Work;
use crate::{Error, Result};

const CACHE_BYTES: usize = 80 << 20;
/// About this much is fetched at a time, in parallel.
const BATCH_BYTES: u64 = 16 << 20;
/// A blob is streamed if it or its text is longer than this.
const MAX_HELD_PAYLOAD: u64 = 16 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
enum CacheKey {
    Frame(FrameRef),
    /// The text of a payload.
    Payload(Pointer),
}

type Content = Arc<Vec<u8>>;

/// The text of a blob that is too large to hold. It stays open, so that reading on does not start again.
pub(in crate::archive) struct PayloadStream {
    pub pointer: Pointer,
    pub reader: PayloadReader,
    /// The latest chunk, and where in the text it starts.
    pub chunk: Vec<u8>,
    pub offset: u64,
}

/// A page, with the totals before each of its extents and after the last.
pub(in crate::archive) struct OpenPage {
    number: usize,
    pub page: Page,
    pub starts: Vec<Totals>,
}

/// An extent as a walk meets it.
pub struct Visit<'a> {
    /// The whole extent.
    pub part: Part<'a>,
    /// The range of the part's text that was asked for.
    pub wanted: Range<u64>,
    /// The text of a payload that is a blob, if that was asked for and is short enough to hold.
    pub media_text: Option<&'a [u8]>,
    /// The line feeds before the extent, and those up to its end.
    pub breaks: Range<u64>,
    /// The frame that the extent lies in, the frame's content, and the extent's offset in that.
    pub frame: Option<(&'a FrameRef, &'a [u8], u32)>,
}

pub struct Reader {
    pub(in crate::archive) archive: Archive,
    /// A snapshot's text has none.
    pub header: Option<Header>,
    pub(in crate::archive) manifest: Manifest,
    /// The totals before each page, the last one included, and after them all.
    pub(in crate::archive) page_starts: Vec<Totals>,
    tail: Content,
    open_page: Option<Arc<OpenPage>>,
    cache: LruCache<CacheKey, Content>,
    cached_bytes: usize,
    pub(in crate::archive) stream: Option<PayloadStream>,
}

fn running_totals(start: Totals, each: impl Iterator<Item = Totals>) -> Vec<Totals> {
    let mut all = vec![start];
    let mut sum = start;
    for totals in each {
        sum = sum + totals;
        all.push(sum);
    }
    all
}

impl Reader {
    pub fn new(archive: &Archive, header: Option<Header>, manifest: Manifest) -> Self {
        let pages = manifest.pages.iter().map(|page| page.totals).chain([manifest.last_page.totals()]);
        Self {
            archive: archive.clone(),
            header,
            page_starts: running_totals(Totals::default(), pages),
            tail: Arc::new(manifest.tail.clone()),
            manifest,
            open_page: None,
            cache: LruCache::unbounded(),
            cached_bytes: 0,
            stream: None,
        }
    }

    pub(in crate::archive) fn totals(&self) -> Totals {
        self.page_starts.last().copied().unwrap_or_default()
    }

    pub fn size(&self) -> u64 {
        self.totals().size
    }

    /// Goes on with another transcript, and keeps what it has cached.
    pub fn switch(&mut self, name: &str) -> Result<()> {
        let Transcript { header, manifest } =
            self.archive.read(name)?.ok_or_else(|| self.archive.not_found(name))?;
        self.switch_to(Some(header), manifest);
        Ok(())
    }

    /// Caches the frames of the transcripts that come next, on all threads, and returns how many of them it has taken.
    /// What cannot be read is left to fail when its turn comes.
    pub fn read_ahead(&mut self, names: &[String], work: &Work) -> Result<usize> {
        let archive = self.archive.clone();
        let manifests = work.map(names.iter().collect(), 0, |(): &mut (), name| {
            Ok(archive.read(name).ok().flatten().map(|transcript| transcript.manifest).unwrap_or_default())
        })?;
        let (mut frames, mut bytes, mut count) = (HashSet::new(), 0, 0);
        for manifest in &manifests {
            for frame in &manifest.last_page.frames {
                let is_missing = self.cache.get(&CacheKey::Frame(*frame)).is_none();
                if is_missing && bytes < BATCH_BYTES && frames.insert(*frame) {
                    bytes += u64::from(frame.len);
                }
            }
            count += 1;
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let read = work.map(frames.into_iter().collect(), bytes as usize, |(): &mut (), frame| {
            Ok(archive.shared_frame(frame).ok().map(|content| (frame, content)))
        })?;
        for (frame, content) in read.into_iter().flatten() {
            self.remember(CacheKey::Frame(frame), content);
        }
        Ok(count)
    }

    pub(crate) fn switch_to(&mut self, header: Option<Header>, manifest: Manifest) {
        let fresh = Self::new(&self.archive, header, manifest);
        let cache = std::mem::replace(&mut self.cache, LruCache::unbounded());
        *self = Self { cache, cached_bytes: self.cached_bytes, stream: self.stream.take(), ..fresh };
    }

    /// Takes up what has been appended or compacted since. Returns whether there was any such change.
    pub fn refresh(&mut self) -> Result<bool> {
        let Some(own) = &self.header else { return Ok(false) };
        match self.archive.read(&own.name)? {
            Some(Transcript { header, manifest })
                if header.id == own.id && header.revision != own.revision && header.size >= own.size =>
            {
                self.switch_to(Some(header), manifest);
                Ok(true)
            }
            _ => Ok(false),
        }
    }

    /// Readers take no lock, so a prune may remove the frames of the manifest that this one has.
    pub(in crate::archive) fn retrying<T>(
        &mut self,
        mut fetch: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            match fetch(self) {
                Err(Error::Damaged(_)) if self.refresh()? => {}
                Err(Error::Damaged(cause)) => return Err(self.damaged(&cause)),
                other => return other,
            }
        }
    }

    pub(in crate::archive) fn damaged(&self, cause: &str) -> Error {
        let Some(own) = &self.header else { return Error::Damaged(cause.into()) };
        let name = self.archive.describe(&own.name);
        match self.archive.read(&own.name) {
            Ok(now) if now.as_ref().is_none_or(|now| now.header.id != own.id) => {
                Error::Store(format!("{name} was replaced or deleted while it was being read; open it again"))
            }
            _ => Error::Damaged(format!("the transcript {:?} cannot be read: {cause}", own.name)),
        }
    }

    /// Finds the first extent at whose end `is_past` holds. The totals of the whole text must be past.
    pub(in crate::archive) fn find(
        &mut self,
        is_past: impl Fn(Totals) -> bool,
    ) -> Result<(Arc<OpenPage>, usize)> {
        let number = self.page_starts[1..].partition_point(|totals| !is_past(*totals));
        let open = match self.open_page.clone().filter(|open| open.number == number) {
            Some(open) => open,
            None => self.open(number)?,
        };
        let index = open.starts[1..].partition_point(|totals| !is_past(*totals));
        Ok((open, index))
    }

    fn open(&mut self, number: usize) -> Result<Arc<OpenPage>> {
        let page = match self.manifest.pages.get(number) {
            Some(page) => self.archive.read_page(*page)?,
            None => self.manifest.last_page.clone(),
        };
        let starts =
            running_totals(self.page_starts[number], page.extents.iter().map(|extent| extent.totals()));
        Ok(self.open_page.insert(Arc::new(OpenPage { number, page, starts })).clone())
    }

    /// Calls `visit` for each extent in the range, in order. No blob is read unless `with_media`.
    pub fn walk(
        &mut self,
        range: Range<u64>,
        with_media: bool,
        work: &Work,
        mut visit: impl FnMut(Visit) -> Result<()>,
    ) -> Result<()> {
        let (mut at, end) = (range.start, range.end.min(self.size()));
        while at < end {
            work.check()?;
            let batch = self.retrying(|reader| reader.fetch_batch(at..end, with_media, work))?;
            let OpenPage { page, starts, .. } = &*batch.open;
            for index in batch.extents.clone() {
                let (start, next) = (starts[index].size, starts[index + 1].size);
                let (part, media_text) = batch.part(page.extents[index]);
                let wanted = at - start..next.min(end) - start;
                let breaks = starts[index].breaks..starts[index + 1].breaks;
                visit(Visit { part, wanted, media_text, breaks, frame: batch.frame(page.extents[index]) })?;
                at = next;
            }
            work.set_done(at.min(end) - range.start);
        }
        Ok(())
    }

    /// Fetches what the first extents of a range need.
    fn fetch_batch(&mut self, range: Range<u64>, with_media: bool, work: &Work) -> Result<Fetched> {
        let (open, first) = self.find(|totals| totals.size > range.start)?;
        let page = &open.page;
        let mut batch = Fetched {
            open: open.clone(),
            extents: first..first,
            frames: vec![None; page.frames.len() + 1],
            payloads: HashMap::new(),
        };
        batch.frames[0] = Some(self.tail.clone());
        let (mut frames, mut payloads) = (Vec::new(), Vec::new());
        let (mut missing_bytes, mut held_bytes) = (0, 0);
        for (extent, start) in page.extents[first..].iter().zip(&open.starts[first..]) {
            // The limit on the text lets a walk over cached frames look for Ctrl-C now and then.
            if start.size >= range.end.min(range.start.saturating_add(16 * BATCH_BYTES))
                || missing_bytes >= BATCH_BYTES
                || held_bytes >= CACHE_BYTES as u64 / 2
            {
                break;
            }
            batch.extents.end += 1;
            let (size, is_missing) = match *extent {
                Extent::Text { place, .. } | Extent::Encoded { place, .. } => {
                    let number = place.frame as usize;
                    if batch.frames[number].is_some() {
                        continue;
                    }
                    let frame = page.frames[number - 1];
                    let cached = self.cache.get(&CacheKey::Frame(frame)).cloned();
                    let is_missing = cached.is_none();
                    frames.extend(is_missing.then_some((number, frame)));
                    batch.frames[number] = Some(cached.unwrap_or_default());
                    (u64::from(frame.len), is_missing)
                }
                Extent::Media { pointer: number, size, .. } => {
                    let pointer = &page.pointers[number as usize];
                    let size = size.max(pointer.blob.size);
                    if !with_media || size > MAX_HELD_PAYLOAD || batch.payloads.contains_key(&number) {
                        continue;
                    }
                    let cached = self.cache.get(&CacheKey::Payload(pointer.clone())).cloned();
                    let is_missing = cached.is_none();
                    payloads.extend(is_missing.then_some((number, pointer)));
                    batch.payloads.insert(number, cached.unwrap_or_default());
                    (size, is_missing)
                }
            };
            held_bytes += size;
            missing_bytes += if is_missing { size } else { 0 };
        }

        let archive = &self.archive;
        let read = work.map(frames, missing_bytes as usize, |(): &mut (), (number, frame)| {
            Ok((number, frame, archive.shared_frame(frame)?))
        })?;
        for (number, frame, content) in read {
            batch.frames[number] = Some(self.remember(CacheKey::Frame(frame), content));
        }
        let pointers: Vec<&Pointer> = payloads.iter().map(|(_, pointer)| *pointer).collect();
        for ((number, pointer), text) in
            payloads.iter().zip(render_each(&self.archive.media, &pointers, work)?)
        {
            batch.payloads.insert(*number, self.remember(CacheKey::Payload((*pointer).clone()), text.into()));
        }
        Ok(batch)
    }

    fn remember(&mut self, key: CacheKey, content: Content) -> Content {
        self.cached_bytes += content.len();
        if let Some(replaced) = self.cache.put(key, content.clone()) {
            self.cached_bytes -= replaced.len();
        }
        while self.cached_bytes > CACHE_BYTES
            && let Some((_, dropped)) = self.cache.pop_lru()
        {
            self.cached_bytes -= dropped.len();
        }
        content
    }
}

/// Consecutive extents of one page, and all that they need.
struct Fetched {
    open: Arc<OpenPage>,
    extents: Range<usize>,
    /// By the page's frame numbers.
    frames: Vec<Option<Content>>,
    payloads: HashMap<u32, Content>,
}

impl Fetched {
    fn frame(&self, extent: Extent) -> Option<(&FrameRef, &[u8], u32)> {
        let place = extent.place()?;
        let frame = self.open.page.frames.get((place.frame as usize).checked_sub(1)?)?;
        Some((frame, self.frames[place.frame as usize].as_deref()?, place.offset))
    }

    fn part(&self, extent: Extent) -> (Part<'_>, Option<&[u8]>) {
        let page = &self.open.page;
        // A valid page has no place outside its frames, and each frame has been read at its stated length.
        let bytes = extent.place().and_then(|place| place.of(self.frames[place.frame as usize].as_deref()?));
        let bytes = bytes.unwrap_or_default();
        match extent {
            Extent::Text { .. } => (Part::Text(bytes), None),
            Extent::Encoded { spelling, size, breaks, .. } => {
                (Part::Small { bytes, spelling: &page.spellings[spelling as usize], size, breaks }, None)
            }
            Extent::Media { pointer: number, size, breaks } => {
                let text = self.payloads.get(&number).map(|text| text.as_slice());
                (Part::Stored { pointer: &page.pointers[number as usize], size, breaks }, text)
            }
        }
    }
}
