//! The store that the targets share.

use std::cell::RefCell;

use chatmedia_core::backend::{OpenOptions, Storage};
use chatmedia_core::pack;
use chatmedia_core::pins::Pin;
use chatmedia_core::store::Store;
use chatmedia_core::work::Work;
use tempfile::TempDir;

/// A store is replaced after this many inputs, so that a long run does not fill the disk.
const USES: usize = 5000;
/// Every store holds a blob of this size, so that some pointers lead somewhere.
const KNOWN_BLOB: usize = 300;

thread_local! {
    static CURRENT: RefCell<Option<(Store, TempDir, usize)>> = const { RefCell::new(None) };
}

pub fn store() -> Store {
    CURRENT.with_borrow_mut(|current| {
        current.take_if(|(.., uses)| *uses == USES);
        let (store, _, uses) = current.get_or_insert_with(|| {
            let folder = TempDir::new().unwrap();
            let options = OpenOptions { durable: false, ..OpenOptions::default() };
            let store = Store::new(Storage::open_folder(folder.path(), options).unwrap());
            pack(&store, &b"+/+/".repeat(KNOWN_BLOB / 3));
            (store, folder, 0)
        });
        *uses += 1;
        store.clone()
    })
}

pub fn pack(store: &Store, text: &[u8]) -> Vec<u8> {
    let work = Work::default();
    store.pack(text, Pin::Shared("fuzz"), 256, &work).unwrap().to_vec(&work).unwrap()
}

pub fn unpack(store: &Store, text: &[u8]) -> chatmedia_core::Result<Vec<u8>> {
    let work = Work::default();
    pack::unpack(&store.blobs, text, 16 << 20, &work)?.to_vec(&work)
}
