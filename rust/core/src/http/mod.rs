//! Requests to providers. Whether one is worth repeating depends on the provider, and is the caller's to say.

mod address;
mod body;
mod clients;
mod endpoint;
mod events;
mod exchange;
mod fetch;
mod program;
mod request;

pub use body::Body;
pub(crate) use clients::choose_tls;
pub use endpoint::Endpoint;
pub use exchange::{Exchange, Progress};
pub use fetch::{Fetch, Link};
pub use program::Program;
pub use request::Request;

/// The most that one reply may hold. The longest that models write today is a twentieth of it, as a stream.
const MAX_REPLY: usize = 256 << 20;
/// The most for one JSON document: an event, or a reply that is not streamed.
const MAX_DOCUMENT: usize = 32 << 20;

fn too_large(source: &str) -> crate::Error {
    crate::Error::Network {
        cause: format!("the reply from {source} is too large to be a model's"),
        retryable: false,
    }
}
