//! The back end that keeps a store in object storage.

use std::io::{self, ErrorKind, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use bytes::{Buf, Bytes};
use futures_util::stream::{BoxStream, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::{
    GetOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, PutOptions, UpdateVersion,
};
use tempfile::SpooledTempFile;

use super::connection::{S3, wait};
use super::lease::{self, Lease};
use super::transport::Unanswered;
use crate::backend::{
    Backend, Claim, Condition, Entry, Excerpt, Files, Guard, HOLD, LOCKS, Lifetime, Lock, Opened, Outcome,
    STAGING, Staged, Writers, append_lock_name,
};
use crate::fs::unless_absent;
use crate::work::Work;
use crate::{Result, runtime};

const UPLOAD_PART: u64 = 8 << 20;
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

pub struct Bucket(Arc<S3>);

impl Bucket {
    pub fn new(url: &str, options: &[(String, String)]) -> Result<Self> {
        Ok(Self(Arc::new(S3::new(url, options)?)))
    }

    /// Counts a change that has failed, since Ctrl-C may have left it on its way.
    fn changed<T>(&self, result: io::Result<T>) -> io::Result<T> {
        if result.is_err() {
            self.0.failed_changes.fetch_add(1, SeqCst);
        }
        result
    }
}

impl Files for Bucket {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(unless_absent(wait(self.0.client()?.head(&self.0.path(key)?)))?.map(|head| head.size))
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>> {
        let object = unless_absent(wait(self.0.client()?.get(&self.0.path(key)?)))?;
        Ok(object.map(|object| Opened {
            size: object.meta.size,
            tag: object.meta.e_tag.clone(),
            reader: Box::new(Download { rest: object.into_stream(), chunk: Bytes::new() }),
        }))
    }

    fn read_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Excerpt>> {
        let options = GetOptions::new().with_range(Some(range.clone()));
        match unless_absent(wait(self.0.client()?.get_opts(&self.0.path(key)?, options))) {
            Ok(None) => Ok(None),
            Ok(Some(object)) => {
                Ok(Some(Excerpt { file_size: object.meta.size, bytes: wait(object.bytes())?.into() }))
            }
            // A server refuses a range that starts at or past the end.
            Err(error) => match self.size(key)? {
                Some(file_size) if file_size <= range.start => {
                    Ok(Some(Excerpt { bytes: Vec::new(), file_size }))
                }
                _ => Err(error),
            },
        }
    }

    fn stage(&self, _: Lifetime) -> io::Result<Box<dyn Staged>> {
        // A blob's name is known only at its end, so a large one waits in a local file.
        Ok(Box::new(Upload {
            bucket: Self(self.0.clone()),
            content: SpooledTempFile::new(UPLOAD_PART as usize),
            tag: None,
        }))
    }
}

impl Backend for Bucket {
    fn location(&self) -> String {
        self.0.url.clone()
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn names(&self, folder: &str) -> io::Result<Vec<String>> {
        let path = self.0.path(folder)?;
        let listed = wait(self.0.client()?.list_with_delimiter(Some(&path)))?;
        let paths = listed.objects.into_iter().map(|object| object.location).chain(listed.common_prefixes);
        let mut names: Vec<String> =
            paths.filter(|each| *each != path).filter_map(|each| each.filename().map(Into::into)).collect();
        names.sort();
        Ok(names)
    }

    fn keys_starting(&self, prefix: &str) -> io::Result<Option<Vec<String>>> {
        let (client, prefix) = (self.0.client()?, self.0.path(prefix)?);
        let (mut keys, mut page_token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions { page_token, ..PaginatedListOptions::default() };
            let page = wait(client.list_paginated(Some(prefix.as_ref()), options))?;
            keys.extend(page.result.objects.iter().map(|object| self.0.key(&object.location)));
            page_token = page.page_token;
            if page_token.is_none() {
                keys.sort();
                return Ok(Some(keys));
            }
        }
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.0.entries(folder)
    }

    fn tag(&self, key: &str) -> io::Result<Option<String>> {
        Ok(unless_absent(wait(self.0.client()?.head(&self.0.path(key)?)))?.and_then(|head| head.e_tag))
    }

    fn remove(&self, key: &str) -> io::Result<()> {
        let removed = wait(self.0.client()?.delete(&self.0.path(key)?));
        self.changed(unless_absent(removed)).map(drop)
    }

    fn touch(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn sync(&self, _: &[String]) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn lock(&self, lock: Lock, work: &Work) -> io::Result<Box<dyn Guard>> {
        Ok(match lock {
            Lock::Step => Box::new(Lease::for_step(&self.0, work)?),
            Lock::Prune => Box::new(Lease::for_prune(&self.0, work)?),
            Lock::File(_) => Box::new(NoLock),
        })
    }

    fn lock_for_append(&self, key: &str, _: &Work) -> io::Result<Option<Box<dyn Guard>>> {
        let kind = append_lock_name(key);
        let lease = Lease::take(&self.0, &kind)?;
        let has_rival = lease::living(&self.0, &kind)?.iter().any(|rival| !rival.ends_with(lease.name()));
        Ok(if has_rival { None } else { Some(Box::new(lease)) })
    }

    fn has_appender(&self, key: &str) -> io::Result<bool> {
        Ok(!lease::living(&self.0, &append_lock_name(key))?.is_empty())
    }

    fn hold(&self, name: &str, work: &Work) -> io::Result<Option<Box<dyn Guard>>> {
        Ok(Lease::for_hold(&self.0, &format!("{HOLD}{name}"), work)?.map(|lease| Box::new(lease) as _))
    }

    fn claim(&self) -> io::Result<Box<dyn Claim>> {
        Ok(Box::new(ClaimObjects { lease: Lease::take(&self.0, "claim")?, s3: self.0.clone(), count: 0 }))
    }

    fn writers(&self) -> io::Result<Writers> {
        let objects = self.entries(STAGING)?;
        let (living, leftovers) = lease::all(&self.0)?;
        let mut writers = Writers { leftovers, ..Writers::default() };
        for object in
            objects.into_iter().filter(|object| object.key.starts_with(&format!("{STAGING}/claim-")))
        {
            let owner = object.key[STAGING.len()..].split('.').next().unwrap_or_default();
            if !living.iter().any(|lease| lease.key[LOCKS.len()..] == *owner) {
                writers.leftovers.push(object);
            } else if let Some(mut opened) = self.open(&object.key)? {
                opened.reader.read_to_end(&mut writers.claimed)?;
            }
        }
        Ok(writers)
    }

    fn remove_leftover(&self, key: &str) -> io::Result<()> {
        self.remove(key)
    }
}

/// A conditional write needs no lock, since the server decides it.
struct NoLock;

impl Guard for NoLock {}

/// A claim: objects `tmp/<lease>.<number>`, which count for as long as the lease lives.
struct ClaimObjects {
    s3: Arc<S3>,
    lease: Lease,
    count: usize,
}

impl ClaimObjects {
    fn path(&self, number: usize) -> io::Result<object_store::path::Path> {
        self.s3.path(&format!("{STAGING}/{}.{number}", self.lease.name()))
    }
}

impl Guard for ClaimObjects {
    fn confirm(&self) -> io::Result<()> {
        self.lease.confirm()
    }
}

impl Claim for ClaimObjects {
    fn add(&mut self, lines: &[u8]) -> io::Result<()> {
        self.count += 1;
        wait(self.s3.client()?.put(&self.path(self.count)?, lines.to_vec().into())).map(drop)
    }
}

impl Drop for ClaimObjects {
    fn drop(&mut self) {
        // If this fails, prune removes them later.
        let paths: Vec<_> = (1..=self.count).flat_map(|number| self.path(number)).map(Ok).collect();
        let paths = futures_util::stream::iter(paths).boxed();
        let _ = self.s3.client().and_then(|client| wait(client.delete_stream(paths).try_collect::<Vec<_>>()));
    }
}

struct Download {
    rest: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = wait(self.rest.try_next())? else { return Ok(0) };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(out)
    }
}

struct Upload {
    bucket: Bucket,
    content: SpooledTempFile,
    tag: Option<String>,
}

impl Upload {
    fn next_part(&mut self, len: u64) -> io::Result<Vec<u8>> {
        let mut part = Vec::with_capacity(len as usize);
        (&mut self.content).take(len).read_to_end(&mut part)?;
        Ok(part)
    }

    /// Returns the size, with the content ready to be read from its start.
    fn rewind(&mut self) -> io::Result<u64> {
        let size = self.content.seek(io::SeekFrom::End(0))?;
        self.content.rewind()?;
        Ok(size)
    }

    fn send_whole(&mut self, key: &str, mode: PutMode) -> io::Result<Outcome> {
        let (client, path) = (self.bucket.0.client()?, self.bucket.0.path(key)?);
        let size = self.rewind()?;
        let is_conditional = mode != PutMode::Overwrite;
        let unanswered = Unanswered::default();
        let mut options = PutOptions::from(mode);
        options.extensions.insert(unanswered.clone());
        match wait(client.put_opts(&path, self.next_part(size)?.into(), options)) {
            Ok(answer) => {
                self.tag = answer.e_tag;
                Ok(Outcome::Written)
            }
            Err(error) if is_conditional && error.kind() == ErrorKind::AlreadyExists => {
                Ok(if unanswered.is_set() { Outcome::Unknown } else { Outcome::NotWritten })
            }
            Err(error) if unanswered.is_set() => self.bucket.changed(Err(io::Error::other(format!(
                "{error}; it is unknown whether the write took effect"
            )))),
            Err(error) => self.bucket.changed(Err(error)),
        }
    }

    fn send_parts(&mut self, upload: &mut dyn MultipartUpload, size: u64) -> io::Result<()> {
        let part = UPLOAD_PART.max(size.div_ceil(MAX_PARTS));
        let mut running = FuturesUnordered::new();
        for _ in 0..size.div_ceil(part) {
            if running.len() == PARTS_AT_ONCE {
                wait(running.try_next())?;
            }
            running.push(upload.put_part(self.next_part(part)?.into()));
        }
        wait(running.try_collect::<()>())?;
        wait(upload.complete()).map(drop)
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.content.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Staged for Upload {
    fn publish(&mut self, key: &str, _: bool) -> io::Result<()> {
        let size = self.rewind()?;
        if size <= UPLOAD_PART {
            return match self.send_whole(key, PutMode::Overwrite)? {
                Outcome::Written => Ok(()),
                Outcome::NotWritten | Outcome::Unknown => Err(io::Error::other("the server declined it")),
            };
        }
        let mut upload = wait(self.bucket.0.client()?.put_multipart(&self.bucket.0.path(key)?))?;
        let sent = self.send_parts(&mut *upload, size);
        if sent.is_err() {
            runtime::runtime().map_err(io::Error::other)?.spawn(async move { upload.abort().await });
        }
        self.bucket.changed(sent)
    }

    /// The file goes whole however large it is, since only a single request can carry a condition.
    fn publish_if(&mut self, key: &str, condition: &Condition, _: bool) -> io::Result<Outcome> {
        let mode = match condition {
            Condition::Absent => PutMode::Create,
            Condition::Unchanged(tag) => PutMode::Update(UpdateVersion { e_tag: tag.clone(), version: None }),
        };
        self.send_whole(key, mode)
    }

    fn tag(&self) -> Option<String> {
        self.tag.clone()
    }
}
