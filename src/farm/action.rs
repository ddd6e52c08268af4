//! A request as the engine sees it: a plain command, `frit act FILE`, and that one input file.

use std::time::Duration;

use prost::Message;
use serde::Serialize;
use tonic::Status;

use super::dialect::Dialect;
use super::engine::Engine;
use super::filter::WorkerFilter;
use super::protocol::WorkRequest;
use super::wire::{self, Action, Command, Directory, FileNode, Pair, Platform};
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::size::ByteSize;

/// Names the step for those who look at the queue. No program reads it from its environment.
const STEP: &str = "FRIT_STEP";
/// gRPC servers refuse a message of over 4 MiB.
const MAX_REQUEST: ByteSize = ByteSize(7 << 19);

pub(super) struct Packed {
    pub(super) request: Digest,
    pub(super) action: wire::Digest,
    pub(super) blobs: [Vec<u8>; 4],
}

/// Given no `timeout`, some engines would end the action after ten minutes.
pub(super) fn pack(
    request: &WorkRequest,
    filter: &WorkerFilter,
    dialect: Dialect,
    timeout: Duration,
) -> Result<Packed> {
    let file = request.encode();
    if file.len() as u64 > MAX_REQUEST.0 {
        let problem = format!("its script and list of inputs are over the limit of {MAX_REQUEST}");
        return Err(Fault::machine(problem).help("gather its inputs in several steps"));
    }
    let digest = Digest::of(&file);
    let name = format!("{digest}.json");
    let platform = Some(Platform { properties: dialect.platform(filter.properties()) });
    let is_linux = !filter.system.as_ref().is_some_and(|system| system.is_windows());
    let variables = dialect.environment().iter().filter(|_| is_linux);
    let variables = variables.map(|(name, value)| Pair::new(name, value));
    let command = Command {
        arguments: vec!["frit".into(), "act".into(), name.clone()],
        environment_variables: [Pair::new(STEP, &request.label())]
            .into_iter()
            .chain(variables)
            .collect(),
        platform: platform.clone(),
    };
    let root = Directory { files: vec![FileNode { name, digest: Some(wire::Digest::of(&file)) }] };
    let (command, root) = (command.encode_to_vec(), root.encode_to_vec());
    let action = Action {
        command_digest: Some(wire::Digest::of(&command)),
        input_root_digest: Some(wire::Digest::of(&root)),
        timeout: Some(wire::Duration { seconds: timeout.as_secs().try_into().unwrap_or(i64::MAX) }),
        salt: request.salt.clone().into_bytes(),
        platform,
    };
    let action = action.encode_to_vec();
    Ok(Packed {
        request: digest,
        action: wire::Digest::of(&action),
        blobs: [file, root, command, action],
    })
}

/// The request in a lease's payload, which is an action or the digest of one. The action's command
/// is never looked at: whatever it says, a worker runs only scripts, and only in its sandbox.
pub(crate) fn read_request(engine: &Engine, payload: &wire::Any) -> Result<Vec<u8>, Status> {
    let foreign = || Status::invalid_argument("this worker takes only the actions that frit makes");
    let action = match payload.type_url.ends_with(".Digest") {
        true => Action::decode(&*engine.read_one(payload.unpack())?).ok(),
        false => payload.unpack(),
    };
    let root = engine.read_one(action.ok_or_else(foreign)?.input_root_digest)?;
    match &Directory::decode(&*root).unwrap_or_default().files[..] {
        [file] => engine.read_one(file.digest.clone()),
        _ => Err(foreign()),
    }
}

/// Work that the engine has taken and that has not ended.
#[derive(Serialize)]
pub(crate) struct Queued {
    pub(crate) step: String,
    /// `None` while it waits.
    pub(crate) worker: Option<String>,
    pub(crate) needs: Vec<String>,
    /// How many clients wait for it, or did when they were killed.
    pub(crate) clients: usize,
    #[serde(skip)]
    pub(crate) request: Digest,
}

/// Each action once, however many clients wait for it. Those of other tools are left out.
/// `None` if the engine does not list its queue.
pub(crate) fn queue(engine: &Engine) -> Result<Option<Vec<Queued>>, Status> {
    let Some(operations) = engine.operations()? else { return Ok(None) };
    let mut open = indexmap::IndexMap::<String, Vec<wire::ExecuteOperationMetadata>>::new();
    for operation in operations.iter().filter(|operation| !operation.done) {
        let progress = operation.progress();
        let action = progress.action_digest.clone().unwrap_or_default();
        open.entry(action.hash).or_default().push(progress);
    }
    let digests = open.values().filter_map(|waiting| waiting[0].action_digest.clone());
    let actions = engine.read(&Vec::from_iter(digests))?;
    let command_of = |action: &String| Action::decode(&**actions.get(action)?).ok()?.command_digest;
    let commands = engine.read(&Vec::from_iter(open.keys().filter_map(command_of)))?;
    let queued = |(action, waiting): (&String, &Vec<wire::ExecuteOperationMetadata>)| {
        let command = Command::decode(&**commands.get(&command_of(action)?.hash)?).ok()?;
        let needs = command.platform?.properties.into_iter().filter(|pair| pair.name != "OSFamily");
        Some(Queued {
            step: command.environment_variables.into_iter().find(|pair| pair.name == STEP)?.value,
            worker: waiting[0].running_on().map(str::to_owned),
            needs: needs.map(|pair| pair.value).collect(),
            clients: waiting.len(),
            request: command.arguments.last()?.strip_suffix(".json")?.parse().ok()?,
        })
    };
    Ok(Some(open.iter().filter_map(queued).collect()))
}

/// The queue, for a command that cannot do without it.
pub(crate) fn queue_to_follow(engine: &Engine) -> Result<Vec<Queued>> {
    queue(engine).map_err(|status| engine.fault(&status))?.ok_or_else(|| {
        Fault::user("this engine does not list its running steps, so none can be followed")
            .help("give `-v` to the command that runs them")
    })
}
