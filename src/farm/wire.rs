//! The protocol messages that frit uses, with the fields that it uses.
//!
//! Names and numbers are those of `build.bazel.remote.execution.v2`, `google.longrunning` and
//! `google.devtools.remoteworkers.v1test2`. No crate has the last of these, and the one that has
//! the first would bring a second HTTP stack with it.

use prost::Message;

macro_rules! messages {
    ($($(#[$about:meta])* $name:ident { $($field:ident: $type:ty = ($($how:tt)*)),* $(,)? })*) => {$(
        $(#[$about])*
        #[derive(Clone, PartialEq, Message)]
        pub(crate) struct $name { $(#[prost($($how)*)] pub(crate) $field: $type),* }
    )*};
}

messages! {
    /// Also stands for any answer whose contents do not matter.
    Empty {}
    Any { type_url: String = (string, tag = "1"), value: Vec<u8> = (bytes, tag = "2") }
    Status { code: i32 = (int32, tag = "1"), message: String = (string, tag = "2") }
    Duration { seconds: i64 = (int64, tag = "1") }
    /// A platform property, a device's property or an environment variable.
    Pair { name: String = (string, tag = "1"), value: String = (string, tag = "2") }
    /// The request of `GetCapabilities`, `WaitExecution` and `CancelOperation`.
    Named { name: String = (string, tag = "1") }

    Digest { hash: String = (string, tag = "1"), size_bytes: i64 = (int64, tag = "2") }
    Platform { properties: Vec<Pair> = (message, repeated, tag = "1") }
    Action {
        command_digest: Option<Digest> = (message, optional, tag = "1"),
        input_root_digest: Option<Digest> = (message, optional, tag = "2"),
        timeout: Option<Duration> = (message, optional, tag = "6"),
        salt: Vec<u8> = (bytes, tag = "9"),
        platform: Option<Platform> = (message, optional, tag = "10"),
    }
    Command {
        arguments: Vec<String> = (string, repeated, tag = "1"),
        environment_variables: Vec<Pair> = (message, repeated, tag = "2"),
        platform: Option<Platform> = (message, optional, tag = "5"),
    }
    Directory { files: Vec<FileNode> = (message, repeated, tag = "1") }
    FileNode {
        name: String = (string, tag = "1"),
        digest: Option<Digest> = (message, optional, tag = "2"),
    }
    ActionResult {
        exit_code: i32 = (int32, tag = "4"),
        stdout_raw: Vec<u8> = (bytes, tag = "5"),
        stdout_digest: Option<Digest> = (message, optional, tag = "6"),
        stderr_raw: Vec<u8> = (bytes, tag = "7"),
        stderr_digest: Option<Digest> = (message, optional, tag = "8"),
        execution_metadata: Option<ExecutedActionMetadata> = (message, optional, tag = "9"),
    }
    ExecutedActionMetadata { worker: String = (string, tag = "1") }
    ExecuteRequest {
        instance_name: String = (string, tag = "1"),
        skip_cache_lookup: bool = (bool, tag = "3"),
        action_digest: Option<Digest> = (message, optional, tag = "6"),
    }
    ExecuteResponse {
        result: Option<ActionResult> = (message, optional, tag = "1"),
        status: Option<Status> = (message, optional, tag = "3"),
    }
    ExecuteOperationMetadata {
        stage: i32 = (int32, tag = "1"),
        action_digest: Option<Digest> = (message, optional, tag = "2"),
        partial_execution_metadata: Option<ExecutedActionMetadata> = (message, optional, tag = "5"),
    }
    /// One entry of a batch that is written or read.
    Blob {
        digest: Option<Digest> = (message, optional, tag = "1"),
        data: Vec<u8> = (bytes, tag = "2"),
        status: Option<Status> = (message, optional, tag = "3"),
    }
    BatchUpdateBlobsRequest {
        instance_name: String = (string, tag = "1"),
        requests: Vec<Blob> = (message, repeated, tag = "2"),
    }
    BatchUpdateBlobsResponse { responses: Vec<Written> = (message, repeated, tag = "1") }
    Written { status: Option<Status> = (message, optional, tag = "2") }
    BatchReadBlobsRequest {
        instance_name: String = (string, tag = "1"),
        digests: Vec<Digest> = (message, repeated, tag = "2"),
    }
    BatchReadBlobsResponse { responses: Vec<Blob> = (message, repeated, tag = "1") }

    Operation {
        name: String = (string, tag = "1"),
        metadata: Option<Any> = (message, optional, tag = "2"),
        done: bool = (bool, tag = "3"),
        error: Option<Status> = (message, optional, tag = "4"),
        response: Option<Any> = (message, optional, tag = "5"),
    }
    ListOperationsRequest {
        page_token: String = (string, tag = "3"),
        name: String = (string, tag = "4"),
    }
    ListOperationsResponse {
        operations: Vec<Operation> = (message, repeated, tag = "1"),
        next_page_token: String = (string, tag = "2"),
    }

    BotSession {
        name: String = (string, tag = "1"),
        bot_id: String = (string, tag = "2"),
        status: i32 = (int32, tag = "3"),
        worker: Option<Worker> = (message, optional, tag = "4"),
        leases: Vec<Lease> = (message, repeated, tag = "5"),
        version: String = (string, tag = "7"),
    }
    Worker { devices: Vec<Device> = (message, repeated, tag = "1") }
    Device {
        handle: String = (string, tag = "1"),
        properties: Vec<Pair> = (message, repeated, tag = "2"),
    }
    Lease {
        state: i32 = (int32, tag = "2"),
        status: Option<Status> = (message, optional, tag = "3"),
        id: String = (string, tag = "7"),
        payload: Option<Any> = (message, optional, tag = "8"),
        result: Option<Any> = (message, optional, tag = "9"),
    }
    /// The request of `CreateBotSession`, which names the instance, and of `UpdateBotSession`.
    BotSessionRequest {
        name: String = (string, tag = "1"),
        bot_session: Option<BotSession> = (message, optional, tag = "2"),
    }
}

pub(crate) const STAGE_EXECUTING: i32 = 3;

pub(crate) const BOT_OK: i32 = 1;
pub(crate) const BOT_UNHEALTHY: i32 = 2;
pub(crate) const BOT_TERMINATING: i32 = 4;

pub(crate) const LEASE_PENDING: i32 = 1;
pub(crate) const LEASE_ACTIVE: i32 = 2;
pub(crate) const LEASE_COMPLETED: i32 = 4;

impl Any {
    pub(crate) fn of_result(result: &ActionResult) -> Self {
        let type_url = "type.googleapis.com/build.bazel.remote.execution.v2.ActionResult".into();
        Self { type_url, value: result.encode_to_vec() }
    }

    pub(crate) fn unpack<M: Message + Default>(&self) -> Option<M> {
        M::decode(&*self.value).ok()
    }
}

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self {
            hash: crate::model::digest::Digest::of(bytes).to_string(),
            size_bytes: bytes.len() as i64,
        }
    }
}

impl Pair {
    pub(crate) fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned() }
    }
}

impl Status {
    pub(crate) fn check(status: Option<Self>) -> Result<(), tonic::Status> {
        match status {
            Some(Self { code, message }) if code != 0 => {
                Err(tonic::Status::new(code.into(), message))
            }
            _ => Ok(()),
        }
    }
}

impl Operation {
    pub(crate) fn progress(&self) -> ExecuteOperationMetadata {
        self.metadata.as_ref().and_then(Any::unpack).unwrap_or_default()
    }

    /// Of one that is done: what its command left, or why the engine gave it up.
    pub(crate) fn result(self) -> Result<ActionResult, tonic::Status> {
        let response = self.response.as_ref().and_then(Any::unpack);
        let ExecuteResponse { result, status } = response.unwrap_or_default();
        Status::check(status).and(Status::check(self.error))?;
        Ok(result.unwrap_or_default())
    }
}

impl ExecuteOperationMetadata {
    /// The worker's name while it runs, less what follows a slash, which tells its sessions apart.
    pub(crate) fn running_on(&self) -> Option<&str> {
        let id = self.partial_execution_metadata.as_ref().map_or("", |known| &known.worker);
        let name = id.split('/').next().filter(|name| !name.is_empty());
        (self.stage == STAGE_EXECUTING).then_some(name.unwrap_or("a worker"))
    }
}
