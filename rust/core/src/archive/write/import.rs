//! Takes transcripts from another store.
//!
//! Their text is written anew and not copied frame by frame, since a frame may also hold other or deleted text.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::Arc;

use super::publish::{Expected, Update};
use super::rewrite::{Rewriter, Stretch, without};
use crate::archive::Archive;
use crate::archive::manifest::Manifest;
use crate::archive::read::gaps::read_some;
use crate::archive::read::prefetch::Prefetcher;
use crate::archive::read::reader::Reader;
use crate::archive::read::stream::TextStream;
use crate::archive::transcript::{Header, Transcript};
use crate::erasure::{Finder, Needles, Occurrences, Scrubbed, Tombstones};
use crate::hash::{Algorithm, Digest};
use crate::work::Work;
use crate::{Error, Result};

/// How a transcript relates to the one of its name in the target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    /// The target lacks it or its end. It is there after [`Importer::commit`].
    Added,
    Unchanged,
    Different,
}

/// What the target's transcript of the same name needs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    /// Nothing, either since it is current or since it is another text.
    None(Relation),
    Append,
    Replace,
    /// The source has rotated the name, and the target has not kept its content yet.
    KeepAndReplace,
}

/// What the two stores have erased.
pub struct Erased {
    /// The target's own. No copy of these may be written.
    pub tombstones: Tombstones,
    /// The same, by the source's hash.
    pub in_target: Needles,
    pub in_either: Arc<Needles>,
}

pub struct Importer<'a> {
    source: Archive,
    target: Archive,
    /// The hash that each blob of the source has in the target, where it must be already.
    digests: &'a HashMap<Digest, Digest>,
    erased: &'a Erased,
    finder: Finder<'a>,
    reader: Reader,
    prefetcher: Prefetcher,
    rewriter: Option<Rewriter<'a>>,
    pending: Vec<(Header, Expected, Option<Transcript>)>,
}

impl<'a> Importer<'a> {
    /// `names` are those that will be added, in order.
    pub fn new(
        source: &'a Archive,
        target: &Archive,
        digests: &'a HashMap<Digest, Digest>,
        erased: &'a Erased,
        names: &[String],
    ) -> Self {
        let finder = Finder::new(&erased.in_target, &source.media);
        let (source, target) = (source.caching_frames(), target.caching_frames());
        let reader = Reader::new(&source, None, Manifest::default());
        let prefetcher = Prefetcher::new(&target, names.iter().cloned());
        Self {
            source,
            target,
            digests,
            erased,
            finder,
            reader,
            prefetcher,
            rewriter: None,
            pending: Vec::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.rewriter.as_ref().is_some_and(Rewriter::is_full)
    }

    /// A rotated name counts as different unless `may_keep`, since the source's numbered copy may be on its way.
    pub fn add(
        &mut self,
        ours: &Transcript,
        may_keep: bool,
        progress: &dyn Fn(u64),
        work: &Work,
    ) -> Result<Relation> {
        let (there, mut expected) = match self.prefetcher.read(&self.target, &ours.header.name, work) {
            Err(Error::Damaged(_)) => (None, Expected::Anything),
            other => (other?, Expected::Nothing),
        };
        // The path of the original means nothing where a copy goes, and may be private.
        let (mut header, mut after, mut keep) = (Header { origin: None, ..ours.header.clone() }, None, None);
        if let Some(there) = &there {
            expected = Expected::Revision(there.header.revision.clone());
            match self.change(ours, there, work)? {
                Change::None(relation) => return Ok(relation),
                Change::KeepAndReplace if !may_keep => return Ok(Relation::Different),
                Change::KeepAndReplace => keep = self.target.numbered_copy(there)?.transcript,
                Change::Append => after = Some(&there.manifest),
                Change::Replace => {}
            }
        }
        self.reader.switch_to(Some(header.clone()), ours.manifest.clone());
        let occurrences = if self.erased.in_target.is_empty() {
            Occurrences::default()
        } else {
            self.reader.occurrences(&mut self.finder, &|_| {}, work)?
        };
        let rewriter = if let Some(rewriter) = &mut self.rewriter {
            rewriter
        } else {
            self.rewriter.insert(Rewriter::importing(&self.target, self.digests, work)?)
        };
        if occurrences.found.is_empty() {
            let new = Stretch::Kept(after.map_or(0, |manifest| manifest.totals().size)..header.size);
            rewriter.add(after, &mut self.reader, [Ok(new)], progress, work)?;
        } else {
            rewriter.add(None, &mut self.reader, without(&occurrences, header.size), progress, work)?;
            header = header.after_erasing(occurrences.found.len() as u64)?;
        }
        self.pending.push((header, expected, keep));
        Ok(Relation::Added)
    }

    /// Returns the name of each transcript that has been added, and whether it could be written. If so, the
    /// result is the numbered name that its earlier content got.
    pub fn commit(&mut self, work: &Work) -> Result<Vec<(String, Result<Option<String>>)>> {
        let Some(rewriter) = self.rewriter.take() else { return Ok(Vec::new()) };
        self.prefetcher.forget();
        let (manifests, mut commit) = rewriter.finish(work)?;
        let mut updates = Vec::new();
        for ((header, expected, keep), manifest) in self.pending.drain(..).zip(manifests) {
            updates.push(Update { transcript: Transcript::revised(header, manifest)?, expected, keep });
        }
        let results = self.target.publish(&updates, &mut commit, Some(&self.erased.tombstones), work)?;
        let outcome = |(update, result): (Update, Result<_>)| {
            (update.transcript.header.name, result.map(|_| update.keep.map(|kept| kept.header.name)))
        };
        Ok(updates.into_iter().zip(results).map(outcome).collect())
    }

    fn change(&self, ours: &Transcript, there: &Transcript, work: &Work) -> Result<Change> {
        let (own, other) = (&ours.header, &there.header);
        let (is_same_file, unchanged) = (own.id == other.id, Change::None(Relation::Unchanged));
        if is_same_file && (own.size, own.modified) == (other.size, other.modified) {
            return Ok(unchanged);
        }
        // Erasing gives a transcript a new id, so only the texts can tell whether the two are one.
        if own.erased.or(other.erased).is_some() && !is_same_file {
            match self.compare((&self.source, ours), (&self.target, there), work)? {
                (Some(Ordering::Greater), _) | (Some(Ordering::Equal), true) => return Ok(Change::Replace),
                (Some(_), _) => return Ok(unchanged),
                (None, _) => {}
            }
        } else if (is_same_file || own.size >= other.size) && self.begin_alike(ours, there, work)? {
            // The id differs if the source has lost the transcript's file, and has added its original again.
            return Ok(match own.size.cmp(&other.size) {
                Ordering::Greater if is_same_file => Change::Append,
                Ordering::Greater => Change::Replace,
                _ => unchanged,
            });
        }
        let kept = |header: &Header| {
            format!("{}.~{}~", header.name, header.last_kept.unwrap_or(0).saturating_add(1))
        };
        Ok(match own.last_kept.cmp(&other.last_kept) {
            Ordering::Greater if self.target_has(&kept(other), &self.target, there, work)? => Change::Replace,
            Ordering::Greater => Change::KeepAndReplace,
            Ordering::Less if self.target_has(&kept(own), &self.source, ours, work)? => unchanged,
            _ => Change::None(Relation::Different),
        })
    }

    /// Whether the shorter of the two texts is the beginning of the other.
    fn begin_alike(&self, ours: &Transcript, there: &Transcript, work: &Work) -> Result<bool> {
        let len = ours.header.size.min(there.header.size);
        let are_equal = |pointers| {
            let own = hash_of(&self.source, ours, len, pointers, work)?;
            Ok::<_, Error>(own == hash_of(&self.target, there, len, pointers, work)?)
        };
        // Equal pointers save reading the media, but equal text may have been cut into other blobs.
        Ok(are_equal(true)? || are_equal(false)?)
    }

    /// Whether the target's transcript `name` begins with a text, leaving aside what has been erased.
    fn target_has(&self, name: &str, archive: &Archive, text: &Transcript, work: &Work) -> Result<bool> {
        let Some(kept) = self.target.read(name)? else { return Ok(false) };
        let (order, _) = self.compare((&self.target, &kept), (archive, text), work)?;
        Ok(order.is_some_and(Ordering::is_ge))
    }

    /// Compares the lengths of two texts without the erased files, if one is the beginning of the other. Also
    /// returns whether the second holds an erased file.
    fn compare(
        &self,
        one: (&Archive, &Transcript),
        other: (&Archive, &Transcript),
        work: &Work,
    ) -> Result<(Option<Ordering>, bool)> {
        let [mut one, mut other] = [one, other].map(|(archive, text)| {
            Scrubbed::new(TextStream::whole(archive, &text.manifest, work), &self.erased.in_either)
        });
        let (mut own_bytes, mut other_bytes) = (Vec::new(), Vec::new());
        loop {
            let own_len = read_some(&mut one, u64::MAX, &mut own_bytes, work)?;
            let other_len = read_some(&mut other, u64::MAX, &mut other_bytes, work)?;
            let secrets = &self.erased.in_either.texts;
            let begins =
                |short: &[u8], long: &[u8]| long.starts_with(short) || secrets.ends_in_blanked(short, long);
            let agrees = begins(&own_bytes, &other_bytes) || begins(&other_bytes, &own_bytes);
            if !agrees || own_len != other_len || own_len == 0 {
                return Ok((agrees.then(|| own_len.cmp(&other_len)), other.count.get() > 0));
            }
        }
    }
}

fn hash_of(archive: &Archive, text: &Transcript, len: u64, pointers: bool, work: &Work) -> Result<Digest> {
    let mut reader = Reader::new(archive, Some(text.header.clone()), text.manifest.clone());
    let (mut hasher, work) = (Algorithm::Blake3.hasher(), &work.without_progress());
    let update = |bytes: &[u8]| {
        hasher.update(bytes);
        Ok(())
    };
    if pointers { reader.read_packed(0..len, work, update) } else { reader.read(0..len, work, update) }?;
    Ok(hasher.finish())
}
