//! What a client asks of a worker, and what the worker answers.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cache::{Keys, Sealed};
use crate::model::derivation::{Builtin, Derivation, Script};
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::model::tree::{Dir, Node};
use crate::recipe::{ScriptSpec, Xfail};
use crate::store::{Hit, Store};

const VERSION: u32 = 1;

/// Equal work gives equal bytes, so the engine lets a second client join the first.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Order {
    version: u32,
    pub(crate) project: String,
    /// Random if a step must really run, and else empty.
    pub(super) salt: String,
    /// One, or the benches that are measured together.
    pub(crate) steps: Vec<Step>,
    pub(crate) pieces: Vec<Piece>,
    /// The folders that gather several pieces, and are thus in no record.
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
    pub(crate) fresh: bool,
    /// The cache has a record whose files are lost or wrong, so the new one must replace it.
    pub(crate) mends: bool,
    pub(crate) cores: u32,
    pub(crate) memory: Option<u64>,
    timeout: Option<Duration>,
    retries: u32,
    xfail: Vec<(String, String)>,
    caches: Vec<String>,
}

/// Bytes that a step reads.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Piece {
    pub(crate) label: String,
    pub(crate) part: Node,
    /// The records in the cache that may lead to its files.
    pub(crate) keys: [Digest; 2],
}

impl Piece {
    pub(crate) fn of(label: &str, hit: &Hit, part: Node) -> Self {
        Self { label: label.to_owned(), part, keys: [hit.key, parcel(hit.output, hit.notes).key()] }
    }
}

/// The derivation under which files travel that may not go under their own key: those of a failure,
/// of a bench, and of a rerun whose key has a record already.
pub(crate) fn parcel(output: Digest, notes: Digest) -> Derivation {
    let inputs = [("output".into(), Node::Dir(output)), ("notes".into(), Node::Dir(notes))].into();
    Derivation::Builtin(Builtin { inputs, ..Builtin::new("parcel", 1) })
}

impl Order {
    pub(crate) fn new(
        store: &Store,
        project: &str,
        steps: Vec<Step>,
        pieces: Vec<Piece>,
    ) -> Result<Self, Fault> {
        let mut listings = Vec::new();
        let mut seen: foldhash::HashSet<Node> = pieces.iter().map(|it| it.part.clone()).collect();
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
        Ok(Self { version: VERSION, project: project.to_owned(), salt, steps, pieces, listings })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an order holds no link")
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Fault> {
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

    pub(crate) fn add_listings(&self, store: &Store) -> Result<(), Fault> {
        for listing in &self.listings {
            let bytes = BASE64.decode(listing).map_err(Fault::machine)?;
            store.add_dir(Dir::decode(&bytes).map_err(Fault::machine)?)?;
        }
        Ok(())
    }
}

const CPU: &str = "cpu";
const DEVICE: &str = "device ";

impl Step {
    pub(crate) fn new(label: &str, derivation: Derivation, spec: Option<&ScriptSpec>) -> Self {
        let xfail = spec.iter().flat_map(|spec| &spec.xfail);
        Self {
            label: label.to_owned(),
            derivation,
            fresh: false,
            mends: false,
            cores: spec.map_or(1, |spec| spec.cores.of(u32::MAX)),
            memory: spec.and_then(|spec| spec.memory).map(|memory| memory.0),
            timeout: spec.and_then(|spec| spec.timeout),
            retries: spec.map_or(0, |spec| spec.retries),
            xfail: xfail.map(|entry| (entry.tests.clone(), entry.reason.clone())).collect(),
            caches: spec.map(|spec| spec.caches.clone()).unwrap_or_default(),
        }
    }

    /// The facts that only a worker can know. They are there, so that the key is never that of the
    /// same script without them; and null, so that it is never that of a record.
    pub(crate) fn blanks(spec: &ScriptSpec) -> BTreeMap<String, Value> {
        let devices = spec.devices.iter().map(|name| format!("{DEVICE}{name}"));
        let names = devices.chain(spec.host_cpu.then(|| CPU.to_owned()));
        names.map(|name| (name, Value::Null)).collect()
    }

    /// What a host is asked before it runs `script`. The rest of a spec is in the script itself.
    pub(crate) fn spec(&self, script: &Script) -> ScriptSpec {
        let devices = script.host.keys().filter_map(|fact| fact.strip_prefix(DEVICE));
        let xfail = self.xfail.iter().cloned().map(|(tests, reason)| Xfail { tests, reason });
        ScriptSpec {
            system: script.system.clone(),
            requires: script.requires.iter().cloned().collect(),
            host_cpu: script.host.contains_key(CPU),
            memory: self.memory.map(ByteSize),
            timeout: self.timeout,
            caches: self.caches.clone(),
            retries: self.retries,
            xfail: xfail.collect(),
            devices: devices.map(str::to_owned).collect(),
            ..ScriptSpec::default()
        }
    }

    /// The derivation with a worker's facts in its blanks.
    pub(crate) fn completed(&self, facts: &BTreeMap<String, Value>) -> Derivation {
        let mut derivation = self.derivation.clone();
        if let Derivation::Script(script) = &mut derivation {
            script.host.clone_from(facts);
        }
        derivation
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) worker: String,
    /// One for each step.
    pub(crate) answers: Result<Vec<Answer>, Fault>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Answer {
    /// The cache has its record.
    Shared { facts: BTreeMap<String, Value>, ran: bool },
    /// It passed, and the cache has its files as a parcel.
    Passed { record: Sealed },
    /// Likewise. This record has no signature of its own, so it can never be made a hit.
    Failed { record: String, status: Option<i32>, fault: Fault },
    /// The cache lacks the piece with this index.
    Lost(usize),
}

impl Reply {
    /// Signed together with the order's digest, so that it answers no other.
    pub(crate) fn seal(&self, keys: &Keys, order: Digest) -> Result<Vec<u8>, Fault> {
        let text = serde_json::to_string(self).map_err(Fault::machine)?;
        serde_json::to_vec(&keys.seal(&subject(order), text)?).map_err(Fault::machine)
    }

    pub(super) fn open(bytes: &[u8], keys: &Keys, order: Digest) -> Result<Self, Fault> {
        let refused = |why: String| Fault::machine(format!("a worker's reply was refused: {why}"));
        let sealed: Sealed = serde_json::from_slice(bytes).map_err(|e| refused(e.to_string()))?;
        let text = keys.unseal(&subject(order), &sealed).map_err(|e| refused(e.to_string()))?;
        serde_json::from_str(text).map_err(|error| refused(error.to_string()))
    }
}

fn subject(order: Digest) -> String {
    format!("reply {VERSION} to {order}")
}
