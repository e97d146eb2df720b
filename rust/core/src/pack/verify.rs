//! Finds out whether a packed text can be unpacked, without writing it anywhere.

use std::collections::BTreeSet;

use serde::Serialize;

use super::compression::decompressed;
use super::plan::{Missing, Plan};
use super::source::{Source, open_source};
use super::window::Window;
use crate::blobs::Blobs;
use crate::work::Work;
use crate::{Error, Result};

const WINDOW: usize = 4 << 20;

#[derive(Default, Serialize)]
pub struct Verdict {
    /// The distinct blobs that it names and the store has.
    blobs: usize,
    problems: BTreeSet<String>,
}

/// Reports what an unpack would lack. It reads through gzip and zstd.
/// Without `deep`, a blob need only be there with the right size.
pub fn verify(blobs: &Blobs, source: Source, deep: bool, work: &Work) -> Result<Verdict> {
    let mut source = decompressed(open_source(source)?.0).map_err(Error::stream)?;
    let mut window = Window::new(&mut source, WINDOW);
    let (mut problems, mut seen, mut done) = (BTreeSet::new(), BTreeSet::new(), 0);
    while window.next_packed(&mut done, work)?.is_some() {
        work.set_done(window.offset);
        let plan = Plan::with(blobs, &window.bytes()[..done], window.offset, Missing::Placeholder, work)?;
        problems.extend(plan.notice_at(window.offset));
        problems.extend(plan.placeholders.into_iter().map(|placeholder| placeholder.cause));
        let named = plan.payloads.iter().map(|payload| payload.pointer.blob);
        let unseen: Vec<_> = named.filter(|blob| seen.insert(blob.digest) && deep).collect();
        let bytes = unseen.iter().map(|blob| blob.size as usize).sum();
        let faults = work.map(unseen, bytes, |(): &mut (), blob| match blobs.verify(&blob, work) {
            Err(fault @ (Error::Corrupt { .. } | Error::Missing { .. })) => Ok(Some(fault.to_string())),
            other => other.map(|()| None),
        })?;
        problems.extend(faults.into_iter().flatten());
    }
    Ok(Verdict { blobs: seen.len(), problems })
}
