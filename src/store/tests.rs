//! Look-ups of records, beside the writers that can overtake them.

use std::path::Path;

use super::{LastResult, Store, gc};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::record::{Provenance, Record};

/// A store whose one cell has a record of one key from each signer, and that key.
fn store_with(folder: &Path, signers: &[Option<&str>]) -> (Store, Digest) {
    let store = Store::open(folder).unwrap();
    let derivation = Derivation::Builtin(Builtin::new("test", 1));
    let (key, empty) = (derivation.key(), Digest::of(b""));
    for signer in signers {
        let record = Record::new(&derivation, empty, empty, "host", 1.0);
        let from = signer.map(|signer| Provenance {
            signer: signer.into(),
            signature: String::new(),
            text: record.encode(),
            cache: String::new(),
        });
        store.add_record(&record, from.as_ref()).unwrap();
    }
    let last = LastResult { key, previous: None, output: Some(empty), seconds: 1.0 };
    store.set_last_result(folder, "cell", last);
    store.flush().unwrap();
    (store, key)
}

#[test]
fn the_newest_trusted_record_is_found() {
    let (a, b) = (Some("a"), Some("b"));
    for signers in [&[][..], &[None], &[a], &[b], &[a, b], &[b, a], &[a, None], &[None, a]] {
        for trusted in ["", "a", "ab"] {
            let folder = tempfile::tempdir().unwrap();
            let (store, key) = store_with(folder.path(), signers);
            let trusts = |signer: &str| trusted.contains(signer);
            let newest = signers.iter().rfind(|signer| signer.is_none_or(trusts));
            let found = store.finder().unwrap().find(key, &trusts).unwrap();
            assert_eq!(found.as_ref().map(|hit| hit.signer.as_deref()), newest.copied());
        }
    }
}

#[test]
fn a_record_that_was_found_to_be_read_outlasts_gc() {
    for is_to_read in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let key = store_with(folder.path(), &[None]).1;
        let store = Store::open(folder.path()).unwrap();
        let find = if is_to_read { Store::find_to_read } else { Store::find };
        let hit = find(&store, key, &|_| false).unwrap().unwrap();
        gc::collect(folder.path(), gc::Retention { everything: true, ..Default::default() })
            .unwrap();
        assert_eq!(store.record(&hit).is_ok(), is_to_read);
    }
}

#[test]
fn a_finder_sees_a_withdrawal_once_it_is_refreshed() {
    let folder = tempfile::tempdir().unwrap();
    let (store, key) = store_with(folder.path(), &[None]);
    let finder = store.finder().unwrap();
    assert!(finder.find(key, &|_| false).unwrap().is_some());
    store.withdraw(key);
    store.flush().unwrap();
    finder.refresh();
    assert_eq!(finder.find(key, &|_| false).unwrap(), None);
}
