//! Look-ups of records, beside the writers that can overtake them.

use std::path::Path;
use std::time::{Duration, Instant};

use super::recall::LIFE;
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
fn reading_ahead_changes_no_answer() {
    let (a, b) = (Some("a"), Some("b"));
    for signers in [&[][..], &[None], &[a], &[b], &[a, b], &[b, a], &[a, None], &[None, a]] {
        for trusted in ["", "a", "ab"] {
            let folder = tempfile::tempdir().unwrap();
            let (store, key) = store_with(folder.path(), signers);
            let (view, trusts) = (store.view().unwrap(), |signer: &str| trusted.contains(signer));
            let mut finder = store.finder(&view).unwrap();
            finder.expect(store.recall(folder.path()).wait().unwrap().records);
            assert_eq!(finder.find(key, &trusts).unwrap(), store.find(key, &trusts).unwrap());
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
fn a_record_that_is_withdrawn_meanwhile_is_soon_forgotten() {
    for (age, is_hit) in [(Duration::ZERO, true), (2 * LIFE, false)] {
        let folder = tempfile::tempdir().unwrap();
        let (store, key) = store_with(folder.path(), &[None]);
        let mut likely = store.recall(folder.path()).wait().unwrap().records;
        store.withdraw(key);
        store.flush().unwrap();
        let view = store.view().unwrap();
        let mut finder = store.finder(&view).unwrap();
        likely.read = Instant::now().checked_sub(age);
        finder.expect(likely);
        assert_eq!(finder.find(key, &|_| false).unwrap().is_some(), is_hit);
    }
}
