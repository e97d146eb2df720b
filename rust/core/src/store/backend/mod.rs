//! What the store needs from the place where it keeps its files. A key is a path such as `media/<hash>.png`.

mod bucket;
pub mod disk;
mod folder;
mod lease;
mod locks;
mod s3;

use std::io::{self, Read, Write};
use std::time::SystemTime;

pub use bucket::Bucket;
pub use folder::Folder;

use crate::work::Work;

pub const STAGING: &str = "tmp";
pub const LOCKS: &str = "locks";

/// The content of files. Encryption is a layer over this part alone.
pub trait Files: Send + Sync {
    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    fn open(&self, key: &str) -> io::Result<Option<Opened>>;

    /// Starts a file that nobody sees until it is published.
    fn stage(&self, lifetime: Lifetime) -> io::Result<Box<dyn Staged>>;

    /// Stages and publishes a new file in one go, where that is quicker. On `false` nothing has changed.
    fn try_create(&self, _key: &str, _content: &[u8]) -> bool {
        false
    }
}

pub trait Backend: Files {
    /// Names the place in messages.
    fn location(&self) -> String;

    /// Whether calls mostly wait, so that many at once pay and reading a blob to compare it does not.
    fn is_remote(&self) -> bool;

    /// The sorted names in a folder, or at the top for `""`. A folder that does not exist is empty.
    fn names(&self, folder: &str) -> io::Result<Vec<String>>;

    /// The files in a folder.
    fn entries(&self, folder: &str) -> io::Result<Vec<Entry>>;

    /// A file that is not there is no error.
    fn remove(&self, key: &str) -> io::Result<()>;

    /// Makes a file young again, where that is cheap.
    fn touch(&self, key: &str) -> io::Result<()>;

    /// Makes published files survive a power cut.
    fn sync(&self, keys: &[String]) -> io::Result<()>;

    /// Makes what was renamed into a folder, or removed from it, survive a power cut.
    fn sync_folder(&self, folder: &str) -> io::Result<()>;

    fn lock(&self, lock: Lock, work: &Work) -> io::Result<Box<dyn Hold>>;

    /// Starts a list of blobs that prune must spare until it is dropped, or its process dies.
    fn claim(&self) -> io::Result<Box<dyn Claim>>;

    fn writers(&self) -> io::Result<Writers>;

    /// Removes one of [`Writers::leftovers`], unless it proves to have an owner after all.
    fn remove_leftover(&self, key: &str) -> io::Result<()>;
}

#[derive(Clone, Copy)]
pub enum Lock<'a> {
    /// Shared among writers, and excludes prune.
    Step,
    Prune,
    /// Makes [`Existing::Unchanged`] hold for this key, from reading the file to replacing it.
    File(&'a str),
}

pub trait Hold: Send + Sync {
    /// Fails if others may have taken the holder for dead.
    fn confirm(&self) -> io::Result<()> {
        Ok(())
    }
}

pub trait Claim: Hold {
    /// Takes keys, each followed by a line break.
    fn add(&mut self, lines: &[u8]) -> io::Result<()>;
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
}

pub struct Opened {
    pub reader: Box<dyn Read + Send>,
    pub size: u64,
    /// Changes with the content, where the back end has such a mark.
    pub tag: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    /// Published or dropped before the writer's step ends.
    Step,
    /// Prune may run meanwhile, and must not take the file for a leftover.
    Long,
}

pub trait Staged: Write + Send {
    /// A hint that a sync will follow.
    fn write_back_soon(&mut self) {}

    /// Gives the file its name, with `sync` only once its content would survive a power cut.
    /// Returns `false`, and can be called again with the same key, if what is there is to stay.
    fn publish(&mut self, key: &str, existing: &Existing, sync: bool) -> io::Result<bool>;
}

#[derive(Clone, PartialEq, Eq)]
pub enum Existing {
    Keep,
    Replace,
    /// Replace it only if it still has this [`Opened::tag`].
    Unchanged(Option<String>),
}
