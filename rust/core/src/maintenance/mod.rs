//! The work that needs to know all the roots: prune, check, repair, compact, copy, erase, usage, and the scan for secrets.

mod check;
mod compact;
mod copier;
mod copy;
mod copy_snapshot;
mod damage;
mod erase;
mod erasure_targets;
mod heal;
mod originals;
mod prune;
mod renewal;
mod repair;
mod roots;
mod secrets;
mod strays;
mod survey;
mod sweep;
mod texts;
mod trim;
mod usage;

pub use check::{CheckReport, Problem};
pub use compact::CompactReport;
pub use copier::CopyReport;
pub use copy::Selection;
pub use erase::EraseReport;
pub use erasure_targets::Unwanted;
pub use originals::OriginalFile;
pub use repair::RepairReport;
pub use secrets::{Sighting, Subject, scan as scan_for_secrets};
pub use sweep::Swept;
pub use usage::DiskUsage;

pub use crate::erasure::check_erasable;
