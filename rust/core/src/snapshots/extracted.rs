//! Text parts that were extracted from a file, and that go when it is erased.

use std::collections::BTreeSet;

use memchr::memmem;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::file::Header;
use super::raw_json::{items, members};
use crate::hash::Digest;

/// The `chatmedia` entry in the `native` member of a text part.
#[derive(Deserialize)]
pub(super) struct Provenance {
    #[serde(rename = "derivedFrom")]
    derived_from: Vec<String>,
}

impl Provenance {
    pub fn of(part: &RawValue) -> Option<Self> {
        let part = members(part.get().as_bytes());
        part.get("type").filter(|kind| kind.get() == "\"text\"")?;
        serde_json::from_str(members(part.get("native")?.get().as_bytes()).get("chatmedia")?.get()).ok()
    }

    pub fn is(&self, sha256: &Digest) -> bool {
        self.derived_from.contains(&sha256.to_string())
    }
}

/// Whether any record has text from this file, even in a message that a later record has replaced.
pub(crate) fn has_text_from(records: &[u8], sha256: &Digest) -> bool {
    let hex = sha256.to_string();
    let mentions = |json: &[u8]| memmem::find(json, hex.as_bytes()).is_some();
    if !mentions(records) {
        return false;
    }
    let records = serde_json::Deserializer::from_slice(records).into_iter();
    let mut to_search: Vec<&RawValue> = records.map_while(Result::ok).collect();
    while let Some(value) = to_search.pop() {
        let json = value.get().as_bytes();
        if mentions(json) {
            if Provenance::of(value).is_some_and(|source| source.is(sha256)) {
                return true;
            }
            to_search.extend(members(json).into_values().chain(items(value)));
        }
    }
    false
}

impl Header {
    /// Returns the header for a body from which files are being erased. A title may quote text from one of them.
    pub(crate) fn after_erasing(self, body: &[u8], erased: &BTreeSet<Digest>) -> crate::Result<Self> {
        let source = first_text(body).and_then(Provenance::of);
        let is_quoted = source.is_some_and(|source| erased.iter().any(|sha256| source.is(sha256)));
        Ok(Self { revision: Self::new_revision()?, title: self.title.filter(|_| !is_quoted), ..self })
    }
}

/// The user's first part that has any words, which is where the title comes from.
fn first_text(body: &[u8]) -> Option<&RawValue> {
    let has_words = |part: &&RawValue| {
        let text = members(part.get().as_bytes()).remove("text");
        text.is_some_and(|text| {
            !serde_json::from_str::<String>(text.get()).is_ok_and(|text| text.trim().is_empty())
        })
    };
    items(members(body).remove("messages")?).into_iter().find_map(|message| {
        let mut message = members(message.get().as_bytes());
        message.remove("role").filter(|role| role.get() == "\"user\"")?;
        items(message.remove("parts")?).into_iter().find(has_words)
    })
}
