//! The place where a store keeps its files: a folder or a bucket, with parity and encryption as layers over either.
//!
//! A key is a file's path in the store, such as `media/<hash>.png`.

mod config;
mod encrypted;
mod folder;
pub(crate) mod json;
mod keys;
mod layers;
mod markers;
mod notices;
mod parity;
mod protected;
mod s3;
mod storage;
mod summaries;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::time::SystemTime;

pub use config::OpenOptions;
pub use keys::UserKey;
pub(crate) use markers::age;
pub use parity::{Health, protect, recover};
pub(crate) use protected::HealthLog;
pub use s3::credentials::AwsCredentials;
pub use s3::lease::LEASE_SECONDS;
pub(crate) use storage::{LOOKUP_COST, holds_content};
pub use storage::{Listing, Storage};
pub(crate) use summaries::Summaries;

use self::layers::Layers;
use crate::work::Work;

pub(crate) const CONFIG: &str = "store.json";
/// An upgrade to format 2 left this file, which is no snapshot.
const UPGRADE_MARK: &str = "snapshots/format-2";
/// The folder of hints, which cost only time when they are lost.
pub(crate) const CACHE: &str = "cache";
const STAGING: &str = "tmp";
const LOCKS: &str = "locks";
/// The start of the name of a hold's lock file or lease.
const HOLD: &str = "hold";

/// The name of a file's append lock, without the characters that separate the parts of a lease's name.
fn append_lock_name(key: &str) -> String {
    format!("append{}", key.rsplit('/').next().unwrap_or(key))
}

/// The content of files. The layers cover this part alone.
pub trait Files: Send + Sync {
    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    /// The size of the content of a file whose [`Entry`] gives `stored_size`.
    fn content_size(&self, stored_size: u64) -> u64 {
        stored_size
    }

    fn open(&self, key: &str) -> io::Result<Option<Opened>>;

    /// Reads a range, which must not be empty, or the part of it that lies before the file's end.
    fn read_range(&self, key: &str, range: Range<u64>) -> io::Result<Option<Excerpt>>;

    /// Starts a file that nobody sees until it is published.
    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>>;

    /// Stages and publishes a new file in one go, where that is quicker. It may always decline.
    fn try_create(&self, _key: &str, _content: &[u8]) -> Outcome {
        Outcome::NotWritten
    }
}

pub trait Backend: Files {
    /// Names the place in messages.
    fn location(&self) -> String;

    /// Whether calls mostly wait, so that many at once pay.
    fn is_remote(&self) -> bool;

    /// The sorted names in a folder, or at the top for `""`. A folder that does not exist is empty.
    fn names(&self, folder: &str) -> io::Result<Vec<String>>;

    /// The sorted keys that begin with `prefix`, where the back end can find them without listing their folder.
    fn keys_starting(&self, _prefix: &str) -> io::Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// The files in a folder.
    fn entries(&self, folder: &str) -> io::Result<Vec<Entry>>;

    /// A file's [`Entry::tag`], or `None` if it has none or is not there.
    fn tag(&self, _key: &str) -> io::Result<Option<String>> {
        Ok(None)
    }

    /// Makes a folder now, so that a marker can be put into it when the disk is full.
    fn reserve_folder(&self, _folder: &str) -> io::Result<()> {
        Ok(())
    }

    /// A file that is not there is no error.
    fn remove(&self, key: &str) -> io::Result<()>;

    /// Sets a file's time to now, where that is cheap.
    fn touch(&self, key: &str) -> io::Result<()>;

    /// Makes published files survive a power cut.
    fn sync(&self, keys: &[String]) -> io::Result<()>;

    /// Makes the content of all staged files survive a power cut, if that is quicker than a sync for each of
    /// `count`. Returns whether it has.
    fn sync_all_staged(&self, _count: usize) -> io::Result<bool> {
        Ok(false)
    }

    /// Makes what was renamed into a folder, or removed from it, survive a power cut.
    fn sync_folder(&self, folder: &str) -> io::Result<()>;

    fn lock(&self, lock: Lock, work: &Work) -> io::Result<Box<dyn Guard>>;

    /// Makes the caller the only one who appends to a file. Returns `None` if another does.
    fn lock_for_append(&self, key: &str, work: &Work) -> io::Result<Option<Box<dyn Guard>>>;

    /// Whether anybody holds a file's append lock. Must be called within a step.
    fn has_appender(&self, key: &str) -> io::Result<bool>;

    /// Makes the caller the only holder of a name, which is in hex. Returns `None` at once if there is another.
    fn hold(&self, name: &str, work: &Work) -> io::Result<Option<Box<dyn Guard>>>;

    /// Removes the locks of holders that have died, unless they are among [`Writers::leftovers`].
    fn remove_dead_holds(&self, _work: &Work) -> io::Result<()> {
        Ok(())
    }

    /// Starts a list of blobs that prune must spare until it is dropped, or its process dies.
    fn claim(&self) -> io::Result<Box<dyn Claim>>;

    fn writers(&self) -> io::Result<Writers>;

    /// Removes one of [`Writers::leftovers`], unless it proves to have an owner after all.
    fn remove_leftover(&self, key: &str) -> io::Result<()>;
}

#[derive(Clone, Copy)]
pub enum Lock<'a> {
    /// Writers share this lock, and it keeps prune out.
    Step,
    Prune,
    /// Makes [`Condition::Unchanged`] hold for this key, from reading the file to replacing it.
    File(&'a str),
}

/// A lock or a lease that is held until this is dropped.
pub trait Guard: Send + Sync {
    /// Fails if others may have taken the holder for dead.
    fn confirm(&self) -> io::Result<()> {
        Ok(())
    }
}

pub trait Claim: Guard {
    /// Takes whole lines, each of which names a digest.
    fn add(&mut self, lines: &[u8]) -> io::Result<()>;

    /// Whether another program has removed it, as cleaners of `tmp` folders do.
    fn is_lost(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Writers {
    /// The lines that living writers have claimed.
    pub claimed: Vec<u8>,
    /// What dead writers have left.
    pub leftovers: Vec<Entry>,
}

pub struct Entry {
    pub key: String,
    pub size: u64,
    pub modified: SystemTime,
    /// It changes with the content, where the back end has such a mark.
    pub tag: Option<String>,
}

/// A range of a file.
pub struct Excerpt {
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub file_size: u64,
}

pub struct Opened {
    pub reader: Box<dyn Read + Send>,
    pub size: u64,
    /// It changes with the content, where the back end has such a mark.
    pub tag: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// The file is published or dropped before the writer's step ends.
    Step,
    /// Prune may run meanwhile, and must not take the file for a leftover.
    Long,
}

pub trait Staged: Write + Send {
    /// Hints that a sync will follow.
    fn write_back_soon(&mut self) {}

    /// Writes what has been held back, so that a sync covers all. `key` is the name that the file will get.
    fn complete(&mut self, _key: &str) -> io::Result<()> {
        Ok(())
    }

    /// Gives the file its name, in place of any other. With `sync`, its content first reaches the disk.
    fn publish(&mut self, key: &str, sync: bool) -> io::Result<()>;

    /// Like [`Self::publish`], if the condition holds. If not, the file can still be published under that key.
    fn publish_if(&mut self, key: &str, condition: &Condition, sync: bool) -> io::Result<Outcome>;

    /// The [`Entry::tag`] that the file got when it was published, if that is known.
    fn tag(&self) -> Option<String> {
        None
    }
}

/// What must be true of the file that has a name, for another to take the name.
#[derive(Clone, PartialEq, Eq)]
pub enum Condition {
    Absent,
    /// It still has this [`Opened::tag`].
    Unchanged(Option<String>),
}

/// How a write ended that may be declined. Any other write either happens or is an error.
#[must_use = "the file may not have been written"]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Written,
    NotWritten,
    /// A repeat was declined, and the answer to an earlier attempt was lost.
    Unknown,
}
