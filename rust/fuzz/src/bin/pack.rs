//! Any text survives the round trip, and valid JSON stays valid.
#![no_main]

use chatmedia_fuzz::{pack, store, unpack};

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(text).is_ok()
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let store = store();
    let packed = pack(&store, text);
    assert!(unpack(&store, &packed).unwrap() == text, "the round trip changed the text");
    assert!(!is_json(text) || is_json(&packed), "packing broke the JSON");
});
