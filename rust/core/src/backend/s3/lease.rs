//! Locks on object storage. A lease is an empty object, `locks/<kind>-<id>-<seconds>`, that its holder keeps
//! writing again. It is dead once it is that many seconds older than the newest one, so only the server's
//! clock is compared with itself.
//!
//! Each side writes its own lease before it lists the others, so at least one of two rivals sees the other.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant, SystemTime};

use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload, UpdateVersion};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::connection::{S3, wait};
use crate::backend::{Entry, Guard, LOCKS, notices};
use crate::work::Work;
use crate::{Error, cipher, runtime};

pub const LEASE_SECONDS: u64 = 30;
/// The holder gives up this early, which leaves the other half for a request that is on its way.
const TRUSTED_FOR: Duration = Duration::from_secs(LEASE_SECONDS / 2);
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A hold lasts for minutes, and no write relies on it, so it is renewed less often.
const RENEW_HOLD_EVERY: Duration = Duration::from_secs(LEASE_SECONDS / 3);
/// How long the earlier of two who ask for a hold at once waits for the later to withdraw.
const HOLD_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Writes rely on it, so it must outlast any that may still arrive.
    Lock,
    /// It only keeps other holders away.
    Hold,
}

/// A time by both clocks, since one stops while the machine sleeps and the other can be set back.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn is_recent(self) -> bool {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default()) < TRUSTED_FOR
    }
}

pub struct Lease {
    s3: Arc<S3>,
    key: String,
    renewed: Arc<Mutex<Moment>>,
    renewal: JoinHandle<()>,
    /// A renewal holds this until it has its answer.
    turn: Arc<tokio::sync::Mutex<()>>,
    failed_changes_before: u64,
    purpose: Purpose,
}

impl Lease {
    pub fn take(s3: &Arc<S3>, kind: &str) -> io::Result<Self> {
        Self::take_for(Purpose::Lock, s3, kind)
    }

    fn take_for(purpose: Purpose, s3: &Arc<S3>, kind: &str) -> io::Result<Self> {
        let mut id = hex::encode(cipher::random::<12>().map_err(io::Error::other)?);
        let mut pause = RENEW_EVERY;
        if purpose == Purpose::Hold {
            // The time comes first, so that the earlier of two rivals has the smaller name.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            (id, pause) = (format!("{:016x}{id}", now.as_micros()), RENEW_HOLD_EVERY);
        }
        let key = format!("{LOCKS}/{kind}-{id}-{LEASE_SECONDS}");
        let (client, path, renewed) = (s3.client()?, s3.path(&key)?, Arc::new(Mutex::new(Moment::now())));
        let turn = Arc::new(tokio::sync::Mutex::new(()));
        let renew = {
            let (client, path, renewed, turn) = (client.clone(), path.clone(), renewed.clone(), turn.clone());
            async move {
                loop {
                    tokio::time::sleep(pause).await;
                    let _turn = turn.lock().await;
                    let started = Moment::now();
                    let written = client.put(&path, PutPayload::new()).await.is_ok();
                    // A lock that has lapsed once stays lapsed.
                    if purpose == Purpose::Lock && !renewed.lock().is_recent() {
                        return;
                    } else if written {
                        *renewed.lock() = started;
                    }
                }
            }
        };
        let renewal = runtime::runtime().map_err(io::Error::other)?.spawn(renew);
        let lease = Self {
            s3: s3.clone(),
            key,
            renewed,
            renewal,
            turn,
            purpose,
            failed_changes_before: s3.failed_changes.load(SeqCst),
        };
        wait(client.put(&path, PutPayload::new()))?;
        Ok(lease)
    }

    /// Returns `None` if another has a lease of this kind. Of two who ask at once, the later withdraws.
    pub fn for_hold(s3: &Arc<S3>, kind: &str, work: &Work) -> io::Result<Option<Self>> {
        let lease = Self::take_for(Purpose::Hold, s3, kind)?;
        let mut rivals = living(s3, kind)?;
        rivals.retain(|rival| *rival != lease.key);
        let is_first = rivals.iter().all(|rival| *rival > lease.key);
        Ok((is_first && lease.wait_for(&mut rivals, kind, HOLD_PATIENCE, work)?).then_some(lease))
    }

    pub fn for_step(s3: &Arc<S3>, work: &Work) -> io::Result<Self> {
        let mut place_in_queue = None;
        loop {
            let lease = Self::take(s3, "step")?;
            if living(s3, "prune")?.is_empty() {
                lease.test_conditions()?;
                return Ok(lease);
            }
            let queued = place_in_queue.insert(Self::take(s3, "wait")?);
            drop(lease);
            queued.outlast("prune", || notices::for_prune(&s3.url), work)?;
        }
    }

    pub fn for_prune(s3: &Arc<S3>, work: &Work) -> io::Result<Self> {
        let mut patience = Work::NOTICE_AFTER;
        loop {
            // Writers that a prune has held up go first. This lease only keeps the server's time in view.
            Self::take(s3, "queue")?.outlast("wait", || notices::for_writer(&s3.url), work)?;
            let lease = Self::take(s3, "prune")?;
            let mut steps = living(s3, "step")?;
            if lease.wait_for(&mut steps, "step", patience, work)? {
                return Ok(lease);
            }
            // A slow step must not hold up all the other writers, so prune waits for it out of their way.
            if patience == Work::NOTICE_AFTER {
                work.notify(&notices::for_writer(&s3.url));
            }
            let queued = Self::take(s3, "queue")?;
            drop(lease);
            queued.wait_for(&mut steps, "step", Duration::MAX, work)?;
            // The patience grows, so that writers whose steps are all slow cannot keep prune out.
            patience *= 2;
        }
    }

    /// Refuses a server that ignores the conditions of writes, where one writer would silently undo another.
    /// The test is made once, on this lease, since writing that again does no harm.
    fn test_conditions(&self) -> io::Result<()> {
        if self.s3.honours_conditions.load(SeqCst) {
            return Ok(());
        }
        let (client, path) = (self.s3.client()?, self.s3.path(&self.key)?);
        let other_content = UpdateVersion { e_tag: Some(format!("\"{}\"", "0".repeat(32))), version: None };
        for (header, mode) in
            [("If-None-Match", PutMode::Create), ("If-Match", PutMode::Update(other_content))]
        {
            match wait(client.put_opts(&path, PutPayload::new(), mode.into())) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error),
                Ok(_) => {
                    return Err(io::Error::other(Error::Store(format!(
                        "nothing was written to {}, since its server ignores {header}, and so two writers could \
                         overwrite each other's data; use a server that has conditional writes",
                        self.s3.url
                    ))));
                }
            }
        }
        self.s3.honours_conditions.store(true, SeqCst);
        Ok(())
    }

    /// Waits until the leases of a kind that live now have ended, and gives the `notice` if that takes long.
    fn outlast(&self, kind: &str, notice: impl FnOnce() -> String, work: &Work) -> io::Result<()> {
        let mut rivals = living(&self.s3, kind)?;
        if !self.wait_for(&mut rivals, kind, Work::NOTICE_AFTER, work)? {
            work.notify(&notice());
            self.wait_for(&mut rivals, kind, Duration::MAX, work)?;
        }
        Ok(())
    }

    /// Takes each lease that ends out of `rivals`. Returns whether all have ended within `limit`.
    fn wait_for(
        &self,
        rivals: &mut Vec<String>,
        kind: &str,
        limit: Duration,
        work: &Work,
    ) -> io::Result<bool> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(10));
        while !rivals.is_empty() && started.elapsed() < limit {
            work.check_now().map_err(io::Error::other)?;
            self.confirm()?;
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(300));
            let still = living(&self.s3, kind)?;
            rivals.retain(|rival| still.contains(rival));
        }
        Ok(rivals.is_empty())
    }

    pub fn name(&self) -> &str {
        &self.key[LOCKS.len() + 1..]
    }
}

impl Guard for Lease {
    fn confirm(&self) -> io::Result<()> {
        if self.renewed.lock().is_recent() {
            return Ok(());
        }
        Err(io::Error::other("its lease could not be renewed in time; try again"))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // While a request may still arrive, a lock must run out by itself.
        if (self.purpose == Purpose::Hold
            || self.s3.failed_changes.load(SeqCst) == self.failed_changes_before)
            && let (Ok(client), Ok(path)) = (self.s3.client(), self.s3.path(&self.key))
        {
            let release = async {
                // A renewal that arrived after the removal would bring the lease back.
                let _turn = self.turn.lock().await;
                self.renewal.abort();
                client.delete(&path).await
            };
            // The release also runs after Ctrl-C. If it fails, the lease runs out.
            let in_time = async { tokio::time::timeout(RENEW_EVERY, release).await };
            let _ = runtime::wait(in_time, &Work::default());
        }
        self.renewal.abort();
    }
}

/// Returns the living leases, and the dead ones.
pub fn all(s3: &S3) -> io::Result<(Vec<Entry>, Vec<Entry>)> {
    let mut leases = s3.entries(LOCKS)?;
    let now = leases.iter().map(|lease| lease.modified).max().unwrap_or(SystemTime::UNIX_EPOCH);
    // A folder that was copied to the bucket brings its lock files.
    let life = |lease: &Entry| lease.key.splitn(3, '-').nth(2)?.parse().ok().map(Duration::from_secs);
    leases.retain(|lease| life(lease).is_some());
    Ok(leases.into_iter().partition(|lease| now.duration_since(lease.modified).ok() <= life(lease)))
}

pub fn living(s3: &S3, kind: &str) -> io::Result<Vec<String>> {
    let start = format!("{LOCKS}/{kind}-");
    Ok(all(s3)?.0.into_iter().map(|lease| lease.key).filter(|key| key.starts_with(&start)).collect())
}
