//! What a client asks of a worker, and what the worker answers.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cache::{Keys, Sealed};
use crate::exec::{InputRef, InputSource, Job, Limits, Policy};
use crate::model::derivation::{Builtin, Derivation};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::size::ByteSize;
use crate::model::tree::{Dir, Node};
use crate::store::Store;

const VERSION: u32 = 1;

/// Equal work gives equal bytes, so the engine lets a second client join the first.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WorkRequest {
    version: u32,
    pub(crate) project: String,
    /// Random if a step must really run, and else empty.
    pub(super) salt: String,
    /// One, or the benches that are measured together.
    pub(crate) steps: Vec<Step>,
    #[serde(rename = "pieces")]
    pub(crate) inputs: Vec<Input>,
    /// The folders that gather several inputs, and are thus in no record.
    listings: Vec<String>,
}

/// A derivation, with what its key leaves out.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Step {
    pub(crate) label: String,
    /// Each fact of the host is null, for the worker to fill in.
    pub(crate) derivation: Derivation,
    /// No record will do.
    fresh: bool,
    /// The cache has a record whose files are lost or wrong, so the new one must replace it.
    mends: bool,
    /// It is a second build, which the client compares with the first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    checks: bool,
    cores: u32,
    memory: Option<u64>,
    timeout: Option<Duration>,
    retries: u32,
    xfail: Vec<(String, String)>,
    caches: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    shared_caches: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    series: Option<String>,
}

/// Bytes that a step reads.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    pub(crate) label: String,
    pub(crate) part: Node,
    /// The records in the cache that may lead to its files.
    pub(crate) keys: [Digest; 2],
}

impl From<&InputRef> for Input {
    fn from(InputRef { label, part, source }: &InputRef) -> Self {
        let keys = match source {
            InputSource::Record(hit) => [hit.key, parcel(hit.output, hit.notes).key()],
            InputSource::Entries(keys) => *keys,
        };
        Self { label: label.clone(), part: part.clone(), keys }
    }
}

impl From<&Input> for InputRef {
    fn from(Input { label, part, keys }: &Input) -> Self {
        Self { label: label.clone(), part: part.clone(), source: InputSource::Entries(*keys) }
    }
}

/// The derivation of a *parcel*: an entry for files that may not travel under their step's own key.
/// Those are a failure's, a bench's, a check's, and a rerun's whose key has a record already.
pub(crate) fn parcel(output: Digest, notes: Digest) -> Derivation {
    let inputs = [("output".into(), Node::Dir(output)), ("notes".into(), Node::Dir(notes))].into();
    Derivation::Builtin(Builtin { inputs, ..Builtin::new("parcel", 1) })
}

impl WorkRequest {
    pub(super) fn new(store: &Store, project: &str, jobs: &[&Job]) -> Result<Self> {
        let steps: Vec<Step> = jobs.iter().map(|job| Step::new(job)).collect();
        let (mut listings, mut seen) = (Vec::new(), foldhash::HashSet::default());
        let inputs = jobs.iter().flat_map(|job| &job.inputs);
        let inputs =
            inputs.filter(|input| seen.insert(input.part.clone())).map(Input::from).collect();
        let mut ahead: Vec<Node> = steps.iter().flat_map(|step| step.derivation.needs()).collect();
        while let Some(node) = ahead.pop() {
            if let Node::Dir(digest) = node
                && seen.insert(node)
            {
                let dir = store.dir(digest)?.ok_or(crate::store::Error::Missing(digest))?;
                ahead.extend(dir.subdirs().map(Node::Dir));
                listings.push(BASE64.encode(dir.encode()));
            }
        }
        let mut salt = String::new();
        if steps.iter().any(|step| step.fresh) {
            salt = format!("{:016x}", getrandom::u64().map_err(Fault::machine)?);
        }
        Ok(Self { version: VERSION, project: project.to_owned(), salt, steps, inputs, listings })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an order holds no link")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let unreadable = |why: String| {
            Fault::machine(format!("the order {why}"))
                .help("clients and workers need the same version of frit")
        };
        let syntax = |error| unreadable(format!("is not readable: {error}"));
        match crate::model::record::version_of(bytes).map_err(syntax)? {
            VERSION => serde_json::from_slice(bytes).map_err(syntax),
            version => Err(unreadable(format!("has the unknown format {version}"))),
        }
    }

    /// For people: the first step, and how many follow.
    pub(crate) fn label(&self) -> String {
        match &self.steps[..] {
            [] => String::new(),
            [only] => only.label.clone(),
            [first, rest @ ..] => format!("{} (and {} more)", first.label, rest.len()),
        }
    }

    pub(crate) fn add_listings(&self, store: &Store) -> Result<()> {
        for listing in &self.listings {
            let bytes = BASE64.decode(listing).map_err(Fault::machine)?;
            store.add_dir(Dir::decode(&bytes).map_err(Fault::machine)?)?;
        }
        Ok(())
    }
}

impl Step {
    pub(super) fn new(job: &Job) -> Self {
        let Limits { cores, memory, timeout, retries, xfail, caches, shared_caches, series } =
            job.limits.clone();
        Self {
            label: job.label.clone(),
            derivation: (*job.derivation).clone(),
            fresh: job.policy != Policy::Cached,
            mends: job.policy == Policy::Rebuild,
            checks: job.policy == Policy::Check,
            cores,
            memory: memory.map(|memory| memory.0),
            timeout,
            retries,
            xfail,
            caches,
            shared_caches,
            series,
        }
    }

    pub(super) fn limits(&self) -> Limits {
        let Self { cores, timeout, retries, .. } = *self;
        let (xfail, caches) = (self.xfail.clone(), self.caches.clone());
        let (shared_caches, series) = (self.shared_caches.clone(), self.series.clone());
        let memory = self.memory.map(ByteSize);
        Limits { cores, memory, timeout, retries, xfail, caches, shared_caches, series }
    }

    pub(super) fn policy(&self) -> Policy {
        match &self.derivation {
            Derivation::Script(script) if script.rounds.is_some() => Policy::Measure,
            _ if self.checks => Policy::Check,
            _ if self.mends => Policy::Rebuild,
            _ if self.fresh => Policy::Rerun,
            _ => Policy::Cached,
        }
    }

    /// The derivation with a worker's facts in its blanks.
    pub(super) fn completed(&self, facts: &BTreeMap<String, Value>) -> Derivation {
        let mut derivation = self.derivation.clone();
        if let Derivation::Script(script) = &mut derivation {
            script.host.clone_from(facts);
        }
        derivation
    }
}

/// What a derivation holds of its host.
pub(super) fn facts_of(derivation: &Derivation) -> BTreeMap<String, Value> {
    match derivation {
        Derivation::Script(script) => script.host.clone(),
        Derivation::Builtin(_) => BTreeMap::new(),
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) worker: String,
    /// One for each step.
    pub(crate) answers: Result<Vec<Answer>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    /// The cache has its record.
    Shared { facts: BTreeMap<String, Value>, ran: bool },
    /// It passed, and the cache has its files as a parcel.
    Passed { record: Sealed },
    /// Likewise. This record has no signature of its own, so it can never be made a hit.
    Failed { record: String, fault: Fault },
    /// The cache lacks the input with this index.
    Lost(usize),
}

impl Reply {
    /// Signed together with the request's digest, so that it answers no other.
    pub(crate) fn seal(&self, keys: &Keys, request: Digest) -> Result<Vec<u8>> {
        let text = serde_json::to_string(self).map_err(Fault::machine)?;
        serde_json::to_vec(&keys.seal(&subject(request), text)?).map_err(Fault::machine)
    }

    pub(super) fn open(bytes: &[u8], keys: &Keys, request: Digest) -> Result<Self> {
        let refused = |why: String| Fault::machine(format!("a worker's reply was refused: {why}"));
        let sealed: Sealed = serde_json::from_slice(bytes).map_err(|e| refused(e.to_string()))?;
        let text = keys.unseal(&subject(request), &sealed).map_err(|e| refused(e.to_string()))?;
        serde_json::from_str(text).map_err(|error| refused(error.to_string()))
    }
}

fn subject(request: Digest) -> String {
    format!("reply {VERSION} to {request}")
}
