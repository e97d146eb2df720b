//! Fills the gaps of damaged transcripts from other copies of their text.

use std::io::Read;

use super::encoder::Effort;
use super::rewrite::{Rewriter, Stretch};
use crate::archive::Archive;
use crate::archive::read::gaps::{Gap, Prober, read_some};
use crate::archive::read::reader::Reader;
use crate::archive::transcript::{Header, Transcript};
use crate::work::Work;
use crate::{Error, Result};

/// A copy under another name and time must agree on this many bytes, to be taken for the same text.
const MIN_EVIDENCE: u64 = 4096;

/// Another copy of a text, without the files that have been erased. It is read twice.
pub struct Original<'a> {
    pub open: &'a dyn Fn() -> Result<Box<dyn Read + 'a>>,
    /// Whether its name, id or time says that it is this text.
    pub is_named: bool,
}

pub struct Healer {
    archive: Archive,
    prober: Prober,
    rewriter: Rewriter<'static>,
    headers: Vec<Header>,
}

impl Healer {
    pub fn new(archive: &Archive) -> Self {
        let archive = archive.caching_frames();
        let rewriter = Rewriter::new(&archive, Effort::Fast);
        Self { archive, prober: Prober::default(), rewriter, headers: Vec::new() }
    }

    /// Whether a transcript has lost any text, as opposed to only blobs.
    pub fn lacks_text(&mut self, transcript: &Transcript, work: &Work) -> Result<bool> {
        Ok(!self.prober.gaps(&self.archive, &transcript.manifest, false, work)?.is_empty())
    }

    /// Returns whether the copy fits, and fills all the lost text. A lost blob is restored only by its hash.
    pub fn add(&mut self, transcript: &Transcript, original: &Original, work: &Work) -> Result<bool> {
        let gaps = self.prober.gaps(&self.archive, &transcript.manifest, true, work)?;
        let Some(last) = gaps.iter().rfind(|gap| gap.pointer.is_none()) else { return Ok(false) };
        let mut reader = Reader::new(&self.archive, None, transcript.manifest.clone());
        let agreement = match (original.open)().and_then(|mut copy| reader.agreement(&gaps, &mut copy, work))
        {
            // A copy that is damaged itself is of no use.
            Err(error) if error.is_damage() || matches!(error, Error::Io { .. }) => None,
            other => other?,
        };
        let fits = agreement.is_some_and(|agreement| {
            agreement.covered >= last.range.end && (original.is_named || agreement.compared >= MIN_EVIDENCE)
        });
        if !fits {
            return Ok(false);
        }
        let stretches = with_gaps_filled(&gaps, reader.size(), (original.open)()?, work);
        self.rewriter.add(None, &mut reader, stretches, &|_| {}, work)?;
        self.headers.push(transcript.header.clone());
        if self.rewriter.is_full() {
            self.commit(work)?;
        }
        Ok(true)
    }

    /// A transcript that has changed meanwhile is left as it is.
    pub fn commit(&mut self, work: &Work) -> Result<()> {
        let rewriter = std::mem::replace(&mut self.rewriter, Rewriter::new(&self.archive, Effort::Fast));
        let (manifests, mut commit) = rewriter.finish(work)?;
        self.archive
            .swap_manifests(self.headers.drain(..).zip(manifests).collect(), &mut commit, work)
            .map(drop)
    }
}

/// The text with the copy's bytes in place of its lost text.
fn with_gaps_filled<'a>(
    gaps: &'a [Gap],
    size: u64,
    mut copy: Box<dyn Read + 'a>,
    work: &'a Work,
) -> impl Iterator<Item = Result<Stretch<'static>>> + 'a {
    let mut gaps = gaps.iter().filter(|gap| gap.pointer.is_none()).peekable();
    let (mut done, mut copy_offset) = (0, 0);
    let mut read = move |range: std::ops::Range<u64>| {
        let mut bytes = Vec::new();
        loop {
            let is_wanted = copy_offset == range.start;
            let limit = if is_wanted { range.end } else { range.start } - copy_offset;
            match read_some(&mut copy, limit, &mut bytes, work)? {
                0 => return Err(Error::Conflict("a copy changed while it was being read; try again".into())),
                len => copy_offset += len,
            }
            if is_wanted {
                return Ok(bytes);
            }
        }
    };
    std::iter::from_fn(move || {
        gaps.next_if(|gap| gap.range.end <= done);
        let range = gaps.peek().map_or(size..size, |gap| gap.range.clone());
        if done < range.start {
            return Some(Ok(Stretch::Kept(std::mem::replace(&mut done, range.start)..range.start)));
        }
        (done < size).then(|| {
            let bytes = read(done..range.end)?;
            done += bytes.len() as u64;
            Ok(Stretch::New(bytes.into()))
        })
    })
}
