//! What the store needs from the place where it keeps its files. A key is a path such as `media/<hash>.png`.

use std::io::{self, Read, Write};

use crate::Result;
use crate::work::Work;

pub trait Backend: Send + Sync {
    /// Names the place in messages.
    fn location(&self) -> String;

    fn size(&self, key: &str) -> io::Result<Option<u64>>;

    fn open(&self, key: &str) -> io::Result<Option<Opened>>;

    /// The names in a folder, or at the top for `""`. A folder that does not exist is empty.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Starts a file that nobody sees until it is published.
    fn stage(&self) -> io::Result<Box<dyn Staged>>;

    /// Makes published files survive a power cut.
    fn sync(&self, keys: &[String]) -> io::Result<()>;

    /// Waits until no prune runs, and keeps it so until the result is dropped.
    fn lock_shared(&self, work: &Work) -> Result<Box<dyn Send>>;

    /// Starts a list of blobs that prune must spare until it is dropped, or its process dies.
    fn claim(&self) -> io::Result<Box<dyn Write + Send + Sync>>;
}

pub struct Opened {
    pub reader: Box<dyn Read + Send>,
    pub size: u64,
}

pub trait Staged: Write + Send {
    /// Makes the content survive a power cut, before it has a name.
    fn sync(&mut self) -> io::Result<()>;

    /// Gives the file its name. Returns `false`, and can be called again, if that is taken and is to stay.
    fn publish(&mut self, key: &str, existing: Existing) -> io::Result<bool>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Keep,
    Replace,
}
