//! Checks a worker's answer against the step that was sent, and takes its result into the store.

use std::collections::BTreeMap;

use serde_json::Value;

use super::order::{Answer, Step, parcel};
use crate::cache::Caches;
use crate::exec::EMULATOR;
use crate::model::derivation::Derivation;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::record::Record;
use crate::model::tree::Node;
use crate::store::{Failure, Hit, Store};

pub(crate) enum Receipt {
    Passed {
        hit: Hit,
        ran: bool,
    },
    Failed {
        record: Record,
        status: Option<i32>,
        fault: Fault,
    },
    /// The index of a piece.
    Lost(usize),
}

/// `emulated` says whether the step was sent to an emulator.
pub(crate) fn accept(
    store: &Store,
    caches: &Caches,
    step: &Step,
    emulated: bool,
    answer: Answer,
) -> Result<Receipt, Fault> {
    let unwrap = |text: &str| {
        let record = Record::decode(text).map_err(Fault::machine)?;
        let facts = facts_of(&record.derivation().map_err(Fault::machine)?);
        if key_with(step, &facts, emulated)? != record.key {
            return Err(other_work());
        }
        fetch_parcel(caches, step, &record)?;
        Ok(record)
    };
    Ok(match answer {
        Answer::Lost(piece) => Receipt::Lost(piece),
        Answer::Shared { facts, ran } => {
            let hit = caches.lookup(key_with(step, &facts, emulated)?)?;
            Receipt::Passed { hit: hit.ok_or_else(not_in_cache)?, ran }
        }
        Answer::Passed { record: sealed } => {
            let record = unwrap(&sealed.text)?;
            let hit = store.add_record(&record, Some(&caches.provenance_of(sealed)?))?;
            Receipt::Passed { hit, ran: true }
        }
        Answer::Failed { record, status, fault } => {
            let record = unwrap(&record)?;
            if step.fresh {
                store.withdraw(record.key);
            }
            store.add_failure(&Failure { record: record.clone(), reason: fault.to_string() })?;
            Receipt::Failed { record, status, fault }
        }
    })
}

fn facts_of(derivation: &Derivation) -> BTreeMap<String, Value> {
    match derivation {
        Derivation::Script(script) => script.host.clone(),
        Derivation::Builtin(_) => BTreeMap::new(),
    }
}

/// A worker fills in the blanks, and adds nothing but an emulator that was asked for.
fn key_with(step: &Step, facts: &BTreeMap<String, Value>, emulated: bool) -> Result<Digest, Fault> {
    let filled = facts.keys().filter(|fact| !emulated || *fact != EMULATOR);
    if filled.ne(facts_of(&step.derivation).keys()) {
        return Err(other_work());
    }
    Ok(step.completed(facts).key())
}

fn fetch_parcel(caches: &Caches, step: &Step, record: &Record) -> Result<(), Fault> {
    let key = parcel(record.output, record.notes).key();
    for root in [record.output, record.notes] {
        if !caches.fetch_part(key, &Node::Dir(root), &step.label)? {
            return Err(not_in_cache());
        }
    }
    Ok(())
}

fn other_work() -> Fault {
    Fault::machine("the worker answered for another derivation than the one that was sent")
}

fn not_in_cache() -> Fault {
    Fault::machine("a worker has its result, but the cache has no trusted record of it")
        .help("clients and workers must name the same cache first, and trust every worker's key")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::derivation::Script;

    fn facts(names: &[&str], value: &Value) -> BTreeMap<String, Value> {
        names.iter().map(|name| ((*name).to_owned(), value.clone())).collect()
    }

    #[test]
    fn a_worker_fills_the_blanks_and_no_more() {
        let script = Script { host: facts(&["device gpu"], &Value::Null), ..Script::default() };
        let step = Step::new("test", Derivation::Script(script.into()), None);
        let key = |names, emulated| key_with(&step, &facts(names, &"probed".into()), emulated).ok();
        assert!(key(&["device gpu"], false).is_some_and(|key| key != step.derivation.key()));
        assert_eq!(key(&[], false), None);
        assert_eq!(key(&["device gpu", "cpu"], false), None);
        assert_eq!(key(&["device gpu", "emulator"], false), None);
        assert_ne!(
            key(&["device gpu", "emulator"], true).unwrap(),
            key(&["device gpu"], true).unwrap()
        );
    }
}
