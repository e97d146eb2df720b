//! The connection to a prefix of an S3 bucket, and how blocking code waits for it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use futures_util::TryStreamExt;
use object_store::ObjectStore;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use parking_lot::Mutex;

use super::settings;
use super::transport::Connector;
use crate::backend::Entry;
use crate::fork::without_fork;
use crate::http::choose_tls;
use crate::work::Work;
use crate::{Error, Result, runtime};

pub struct S3 {
    pub url: String,
    /// How many changes got no answer. Any of them may yet take effect.
    pub failed_changes: Arc<AtomicU64>,
    /// Whether the server has been seen to decline a write whose condition does not hold.
    pub honours_conditions: AtomicBool,
    prefix: Path,
    builder: AmazonS3Builder,
    /// The client, with the process that made it, since a forked child cannot use its parent's connections.
    client: Mutex<(u32, Arc<AmazonS3>)>,
}

impl S3 {
    /// `options` override the `AWS_` variables, and have their names in lower case.
    pub fn new(url: &str, options: &[(String, String)]) -> Result<Self> {
        let invalid =
            || Error::Config("an object store's address is s3://bucket or s3://bucket/prefix".into());
        let place = url.trim().strip_prefix("s3://").ok_or_else(invalid)?.trim_end_matches('/');
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        if bucket.is_empty() || !bucket.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)) {
            return Err(invalid());
        }
        let failed_changes = Arc::new(AtomicU64::new(0));
        let builder = settings::builder(options)?
            .with_bucket_name(bucket)
            .with_http_connector(Connector { failed_changes: failed_changes.clone() });
        choose_tls();
        let client = builder.clone().build();
        let client =
            client.map_err(|cause| Error::Config(format!("cannot use s3://{place}: {}", io_error(cause))))?;
        Ok(Self {
            url: format!("s3://{place}"),
            prefix: Path::parse(prefix).map_err(|_| invalid())?,
            builder,
            failed_changes,
            honours_conditions: false.into(),
            client: Mutex::new((std::process::id(), Arc::new(client))),
        })
    }

    pub fn client(&self) -> io::Result<Arc<AmazonS3>> {
        without_fork(|| {
            let (mut client, process) = (self.client.lock(), std::process::id());
            if client.0 != process {
                let fresh = Arc::new(self.builder.clone().build().map_err(io_error)?);
                std::mem::forget(std::mem::replace(&mut *client, (process, fresh)));
            }
            Ok(client.1.clone())
        })
    }

    pub fn key(&self, path: &Path) -> String {
        path.as_ref()[self.prefix.as_ref().len()..].trim_start_matches('/').into()
    }

    pub fn path(&self, key: &str) -> io::Result<Path> {
        Path::parse(format!("{}/{key}", self.prefix)).map_err(io::Error::other)
    }

    /// Everything below a folder, at any depth.
    pub fn entries(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let objects: Vec<_> = wait(self.client()?.list(Some(&self.path(folder)?)).try_collect())?;
        let entries = objects.into_iter().map(|object| Entry {
            key: self.key(&object.location),
            size: object.size,
            modified: object.last_modified.into(),
            tag: object.e_tag,
        });
        // Some tools write an empty object for the folder itself.
        Ok(entries.filter(|entry| entry.key != folder).collect())
    }
}

/// Waits for a request, or until the call that led here is interrupted.
pub fn wait<T>(request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    runtime::wait(request, &Work::current()).map_err(io::Error::other)?.map_err(io_error)
}

/// Keeps the deepest cause. Of a server's reply it keeps two fields, since the others may echo a token.
#[allow(clippy::needless_pass_by_value)]
fn io_error(error: object_store::Error) -> io::Error {
    use object_store::Error::{AlreadyExists, NotFound, Precondition};
    let kind = match error {
        NotFound { .. } => io::ErrorKind::NotFound,
        AlreadyExists { .. } | Precondition { .. } => io::ErrorKind::AlreadyExists,
        _ => io::ErrorKind::Other,
    };
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let field = |name| Some(cause.split_once(&format!("<{name}>"))?.1.split_once('<')?.0.to_owned());
    match (field("Code"), field("Message")) {
        (Some(code), message) => io::Error::new(kind, format!("{code}: {}", message.unwrap_or_default())),
        _ if cause.contains("scheme") => {
            io::Error::new(kind, "the endpoint is plain http; use https, or allow_http")
        }
        _ => io::Error::new(kind, cause.chars().take(300).collect::<String>()),
    }
}
