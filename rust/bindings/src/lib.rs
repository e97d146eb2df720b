//! `chatmedia._core`: converts arguments, releases the GIL and maps errors. The logic is in the core.

// PyO3 extracts arguments by value, and one function takes each Python parameter.
#![allow(clippy::needless_pass_by_value, clippy::too_many_arguments)]

mod archive;
mod attachments;
mod aws;
mod body;
mod detach;
mod errors;
mod fetch;
mod files;
mod hold;
mod http;
mod json;
mod logs;
mod maintenance;
mod media;
mod output;
mod secrets;
mod snapshots;
mod store;
mod streams;
mod words;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::archive::{
        Archive, ArchiveBatch, ArchiveReader, ArchiveWriter, Pattern, RestoreGroup, Search,
    };
    #[pymodule_export]
    use crate::attachments::put_all;
    #[pymodule_export]
    use crate::aws::AwsCredentials;
    #[pymodule_export]
    use crate::body::Body;
    #[pymodule_export]
    use crate::fetch::fetch;
    #[pymodule_export]
    use crate::files::write_file;
    #[pymodule_export]
    use crate::hold::Hold;
    #[pymodule_export]
    use crate::http::{Endpoint, Exchange};
    #[pymodule_export]
    use crate::logs::{LogFile, Outline, Payload, pointers_in, wide_encoding};
    #[pymodule_export]
    use crate::maintenance::Maintenance;
    #[pymodule_export]
    use crate::media::{Media, sniff};
    #[pymodule_export]
    use crate::secrets::{SecretScanner, check_erasable};
    #[pymodule_export]
    use crate::store::Store;
    #[pymodule_export]
    use crate::words::{Query, terms};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        Ok(chatmedia_core::fork::watch()?)
    }
}
