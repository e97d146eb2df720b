//! Finds every missing or damaged blob, and who needs it. It takes no lock and writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use serde::Serialize;

use super::blobs::CHUNK;
use super::roots::Root;
use super::{MEDIA, Store};
use crate::Result;
use crate::hash::Digest;
use crate::work::Work;

#[derive(Serialize)]
pub struct CheckReport {
    snapshots: usize,
    pins: usize,
    blobs: usize,
    problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    kind: &'static str,
    name: String,
    cause: String,
    needed_by: BTreeSet<String>,
}

/// By a blob's file name, its hash and who needs it.
type Needs = BTreeMap<Digest, (Digest, BTreeSet<String>)>;

impl Store {
    /// Without `deep`, no blob is read.
    pub fn check(&self, deep: bool, work: &Work) -> Result<CheckReport> {
        // Roots first: a blob is there before anything names it.
        let roots = self.roots(work)?;
        let files = self.blob_files()?;
        let mut needs = self.needs(&roots.found);
        let count = |kind| {
            roots
                .found
                .iter()
                .map(|root| &root.name)
                .filter(|name| name.starts_with(kind))
                .collect::<BTreeSet<_>>()
                .len()
        };
        let mut report = CheckReport {
            snapshots: count("snapshot"),
            pins: count("pin"),
            blobs: files.len(),
            problems: Vec::new(),
        };
        for (name, cause) in roots.unreadable {
            report.problems.push(Problem { kind: "unreadable", name, cause, needed_by: BTreeSet::new() });
        }

        let mut missing = needs.clone();
        for (stem, _) in &files {
            missing.remove(stem);
        }
        if !missing.is_empty() {
            // A root and its blobs may have been removed while we looked.
            let still_needed = self.needs(&self.roots(work)?.found);
            missing.retain(|stem, _| still_needed.contains_key(stem));
            for (stem, _) in self.blob_files()? {
                missing.remove(&stem);
            }
        }
        for (digest, needed_by) in missing.into_values() {
            let (name, cause) = (self.reference(&digest), "it is not in the store".into());
            report.problems.push(Problem { kind: "missing", name, cause, needed_by });
        }

        let to_read = if deep { files } else { Vec::new() };
        let verdicts = work.map(to_read, usize::MAX, |buffer: &mut Vec<u8>, (stem, key)| {
            let verdict = match self.hash_of_file(&key, buffer, work) {
                Ok(digest) if digest.is_none_or(|digest| self.blob_stem(&digest) == stem) => return Ok(None),
                Ok(_) => ("damaged", "its bytes do not match its hash".into()),
                Err(cause) if cause.kind() == io::ErrorKind::InvalidData => ("damaged", cause.to_string()),
                // A fault of the disk or the network says nothing of the blob.
                Err(cause) => work.check().map(|()| ("unreadable", cause.to_string()))?,
            };
            Ok(Some((stem, key, verdict)))
        })?;
        for (stem, key, (kind, cause)) in verdicts.into_iter().flatten() {
            let (name, needed_by) = needs
                .remove(&stem)
                .map_or((key, BTreeSet::new()), |(digest, by)| (self.reference(&digest), by));
            report.problems.push(Problem { kind, name, cause, needed_by });
        }
        Ok(report)
    }

    fn blob_files(&self) -> Result<Vec<(Digest, String)>> {
        let entries = self.backend.entries(MEDIA).map_err(self.failed("list", MEDIA))?;
        Ok(entries
            .into_iter()
            .filter_map(|entry| Some((self.parse_blob_key(&entry.key)?.0, entry.key)))
            .collect())
    }

    fn needs(&self, roots: &[Root]) -> Needs {
        let mut needs = Needs::new();
        for root in roots {
            for digest in &root.blobs {
                needs
                    .entry(self.blob_stem(digest))
                    .or_insert((*digest, BTreeSet::new()))
                    .1
                    .insert(root.name.clone());
            }
        }
        needs
    }

    fn hash_of_file(&self, key: &str, buffer: &mut Vec<u8>, work: &Work) -> io::Result<Option<Digest>> {
        let Some(mut file) = self.files.open(key)? else { return Ok(None) };
        let mut hasher = self.algorithm.hasher();
        buffer.resize(CHUNK, 0);
        loop {
            match file.reader.read(buffer)? {
                0 => return Ok(Some(hasher.finish())),
                len => hasher.update(&buffer[..len]),
            }
            work.check().map_err(io::Error::other)?;
        }
    }
}
