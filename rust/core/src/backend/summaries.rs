//! Summaries: what has been read from a bucket's files, kept so that a file is read again only once it has changed.
//!
//! They are hints in `cache/`, in pieces that never change. A summary counts only while its file has the same tag, so
//! any piece may be stale, doubled or lost. Writing them is never worth an error.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{CACHE, Listing, Storage, holds_content};
use crate::work::{Work, batches};
use crate::{Error, Result, cipher};

/// Fewer files than this are read in one round of requests, so they get no piece.
const MIN_NEW: usize = 16;
const PIECE_LINES: usize = 4000;
const PIECE_BYTES: usize = 8 << 20;
const MAX_SMALL_PIECES: usize = 8;

/// The summaries of one kind, for one folder.
pub struct Summaries<'a> {
    subject: &'a Storage,
    folder: &'a str,
    keeper: &'a Storage,
    /// The start of each piece's key.
    prefix: String,
}

/// A stored piece, without the summaries that no longer count.
struct Piece {
    key: String,
    lines: Vec<Vec<u8>>,
    /// Whether it is damaged, or tells of a file that is gone.
    must_go: bool,
}

impl Piece {
    fn is_small(&self) -> bool {
        self.lines.len() < PIECE_LINES / 2 && self.lines.iter().map(Vec::len).sum::<usize>() < PIECE_BYTES / 2
    }
}

/// Strips a tag's quotes, which only some servers send.
fn bare(tag: &str) -> &str {
    tag.trim_matches('"')
}

fn line(key: &str, tag: &str, summary: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(&(key, bare(tag), summary)).expect("a summary has only text keys")
}

impl<'a> Summaries<'a> {
    /// The summaries that a store keeps of its own folder.
    pub fn for_listing(storage: &'a Storage, folder: &'a str) -> Self {
        Self { subject: storage, folder, keeper: storage, prefix: format!("{CACHE}/listed-{folder}-") }
    }

    /// The summaries that the target of a copy keeps of a folder of `subject`, which is the source or itself.
    pub fn for_copy(subject: &'a Storage, folder: &'a str, keeper: &'a Storage) -> Self {
        let place = keeper.short_name("summaries", subject.location().as_bytes());
        Self { subject, folder, keeper, prefix: format!("{CACHE}/copied-{folder}-{place}-") }
    }

    /// Returns each file's key with its summary, and calls `read` only where none is kept. `read` returns `None` for
    /// a file that is not there.
    pub fn all<T: Serialize + DeserializeOwned + Send>(
        &self,
        work: &Work,
        read: impl Fn(&str) -> Result<Option<T>> + Sync,
    ) -> Result<Listing<(String, T)>> {
        let read_each = |keys| {
            let with_key = |key: &str| Ok(read(key)?.map(|summary| (key.to_owned(), summary)));
            self.subject.read_each(self.folder, keys, work, with_key)
        };
        if !self.subject.backend.is_remote() {
            return read_each(self.subject.keys_in(self.folder)?);
        }
        // A file is there before any piece tells of it, so the pieces are listed first.
        let (piece_keys, tags) = (self.piece_keys()?, self.tags()?);
        let (pieces, known) = self.read_pieces(piece_keys, &tags, work)?;
        let mut unknown: Vec<String> = tags.keys().filter(|key| !known.contains_key(*key)).cloned().collect();
        unknown.sort();
        let mut all = read_each(unknown)?;
        let mut new = Vec::new();
        if all.found.len() >= MIN_NEW {
            // A file may have been replaced between the listing and its reading.
            let tags_now = self.tags()?;
            for (key, summary) in all.found.iter().filter(|(key, _)| tags_now.get(key) == tags.get(key)) {
                new.extend(tags[key].as_ref().map(|tag| line(key, tag, summary)));
            }
        }
        self.tidy(pieces, new, work)?;
        all.found.extend(known);
        Ok(all)
    }

    /// Notes files that have just been written, each as its key, its tag and its summary.
    pub fn add<T: Serialize>(&self, files: &[(String, String, T)], work: &Work) {
        if files.len() >= MIN_NEW {
            let _ =
                self.write(files.iter().map(|(key, tag, summary)| line(key, tag, summary)).collect(), work);
        }
    }

    pub fn are_kept(&self) -> Result<bool> {
        Ok(self.subject.backend.is_remote() && !self.piece_keys()?.is_empty())
    }

    fn piece_keys(&self) -> Result<Vec<String>> {
        Ok(self.keeper.keys_in(CACHE)?.into_iter().filter(|key| key.starts_with(&self.prefix)).collect())
    }

    fn tags(&self) -> Result<HashMap<String, Option<String>>> {
        let entries =
            self.subject.entries(self.folder)?.into_iter().filter(|entry| holds_content(&entry.key));
        Ok(entries.map(|entry| (entry.key, entry.tag.map(|tag| bare(&tag).into()))).collect())
    }

    /// Reads the pieces. Also returns the summaries that still count, by their files' keys.
    fn read_pieces<T: DeserializeOwned + Send>(
        &self,
        keys: Vec<String>,
        tags: &HashMap<String, Option<String>>,
        work: &Work,
    ) -> Result<(Vec<Piece>, HashMap<String, T>)> {
        let files = work.map(keys, usize::MAX, |(): &mut (), key| Ok((self.keeper.read_file(&key), key)))?;
        let (mut pieces, mut known, mut seen) = (Vec::new(), HashMap::new(), HashSet::new());
        for (file, key) in files {
            work.check()?;
            let content = match file {
                Ok(Some(file)) => zstd::bulk::decompress(&file, 2 * PIECE_BYTES).unwrap_or_default(),
                Err(Error::Damaged(_)) => Vec::new(),
                Ok(None) | Err(_) => continue,
            };
            let mut piece = Piece { key, lines: Vec::new(), must_go: false };
            for line in content.split(|byte| *byte == b'\n') {
                match serde_json::from_slice::<(String, String, T)>(line) {
                    Ok((key, tag, summary)) if tags.contains_key(&key) => {
                        if tags[&key] == Some(tag) && seen.insert(key.clone()) {
                            known.insert(key, summary);
                            piece.lines.push(line.into());
                        }
                    }
                    _ => piece.must_go = true,
                }
            }
            pieces.push(piece);
        }
        Ok((pieces, known))
    }

    /// Writes the new lines, together with what still counts of the pieces that are due to be merged.
    fn tidy(&self, mut pieces: Vec<Piece>, mut lines: Vec<Vec<u8>>, work: &Work) -> Result<()> {
        let merges = pieces.iter().filter(|piece| piece.is_small()).count() > MAX_SMALL_PIECES;
        pieces.retain(|piece| piece.must_go || piece.lines.is_empty() || (merges && piece.is_small()));
        lines.extend(pieces.iter_mut().flat_map(|piece| std::mem::take(&mut piece.lines)));
        let keys = pieces.into_iter().map(|piece| piece.key).collect();
        let _ = self.write(lines, work).and_then(|()| self.keeper.unsynced().remove_files(CACHE, keys, work));
        work.check()
    }

    fn write(&self, mut lines: Vec<Vec<u8>>, work: &Work) -> Result<()> {
        lines.retain(|line| line.len() <= PIECE_BYTES);
        let pieces = batches(lines, PIECE_LINES, PIECE_BYTES, Vec::len);
        work.map(pieces, usize::MAX, |(): &mut (), lines| {
            let key = format!("{}{}", self.prefix, hex::encode(cipher::random::<8>()?));
            let mut compressor = zstd::bulk::Compressor::default();
            let file =
                compressor.include_checksum(true).and_then(|()| compressor.compress(&lines.join(&b'\n')));
            self.keeper.unsynced().write_file(&key, &file.map_err(self.keeper.failed("write", &key))?)
        })?;
        Ok(())
    }
}
