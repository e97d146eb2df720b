//! Frees the media and the text that nothing needs, and what crashed writers have left. It also merges pins.

use std::time::Duration;

use super::sweep::{Scope, Swept};
use crate::Result;
use crate::store::Store;
use crate::work::Work;

impl Store {
    pub fn prune(&self, grace: Duration, dry_run: bool, work: &Work) -> Result<Swept> {
        if dry_run {
            self.storage.confirm_identity()?;
        } else {
            self.storage.upgrade_unless_full(work)?;
        }
        let mut swept = self.sweep(grace, Scope::All, dry_run, work)?;
        if !dry_run {
            // The disk may have been too full for this before.
            self.storage.upgrade_unless_full(work)?;
            // A listing drops the summaries of deleted transcripts, which hold their names.
            if self.archive.summaries().are_kept()? {
                self.archive.list("", work)?;
            }
        }
        if dry_run || !swept.has_unused_text {
            return Ok(swept);
        }
        let _lock = self.storage.lock_rewriting(work)?;
        let mut sweep_again = |bytes_stored| {
            swept.followed_by(&self.sweep(grace, Scope::All, false, work)?, bytes_stored);
            Ok(())
        };
        if grace.is_zero() {
            self.trim(sweep_again, work)?;
        } else {
            self.trim(|_| Ok(()), work)?;
            sweep_again(0)?;
        }
        Ok(swept)
    }
}
