//! Every case of a test result with its outcome. Most runs repeat an earlier list, so an entry
//! holds only its digest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::digest::Digest;
use crate::results::{Judged, Outcome};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct CaseList {
    version: u32,
    pub(crate) cases: BTreeMap<String, Outcome>,
}

impl CaseList {
    pub(crate) fn of(judged: &Judged) -> Self {
        // Chance would make every list another.
        let steady = |outcome| if outcome == Outcome::Flaky { Outcome::Passed } else { outcome };
        let cases = judged.listed().map(|(case, _)| (case.name.clone(), steady(case.outcome)));
        Self { version: VERSION, cases: cases.collect() }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a list is plain data")
    }

    /// Returns `None` unless `bytes` are the list with that digest, in a known format.
    pub(crate) fn decode(bytes: &[u8], digest: Digest) -> Option<Self> {
        let list: Self = serde_json::from_slice(bytes).ok()?;
        (list.version == VERSION && Digest::of(bytes) == digest).then_some(list)
    }
}
