//! Any text comes back from the frames' filter, and any bytes are restored or refused without a panic.
#![no_main]

use chatmedia_core::archive::{filtered, restored};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(restored(&filtered(bytes), bytes.len()).as_deref() == Some(bytes));
    for len in [bytes.len() / 2, bytes.len(), 3 * bytes.len()] {
        assert!(restored(bytes, len).is_none_or(|content| content.len() == len));
    }
});
