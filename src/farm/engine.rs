//! The connection to the engine: blocking gRPC calls, over the HTTP client that caches use too.

use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use http::uri::PathAndQuery;
use http_body_util::BodyExt;
use prost::Message;
use tonic::client::Grpc;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;
use url::Url;

use super::dialect::{self, Dialect};
use super::wire::{self, Operation};
use crate::cache::token_for;
use crate::model::fault::{Fault, Result};
use crate::results::printable;
use crate::settings::Settings;
use crate::sync::runtime;

/// How long the answer to a call may take.
const PATIENCE: Duration = Duration::from_secs(60);
/// Servers limit the entries of one batch.
const BATCH: usize = 200;

const CAPABILITIES: &str = "/build.bazel.remote.execution.v2.Capabilities/GetCapabilities";
const EXECUTE: &str = "/build.bazel.remote.execution.v2.Execution/Execute";
const WAIT: &str = "/build.bazel.remote.execution.v2.Execution/WaitExecution";
const WRITE: &str = "/build.bazel.remote.execution.v2.ContentAddressableStorage/BatchUpdateBlobs";
const READ: &str = "/build.bazel.remote.execution.v2.ContentAddressableStorage/BatchReadBlobs";
const CANCEL: &str = "/google.longrunning.Operations/CancelOperation";
const LIST: &str = "/google.longrunning.Operations/ListOperations";
const CREATE_SESSION: &str = "/google.devtools.remoteworkers.v1test2.Bots/CreateBotSession";
const UPDATE_SESSION: &str = "/google.devtools.remoteworkers.v1test2.Bots/UpdateBotSession";

pub(crate) struct Engine {
    /// As an HTTP origin, which is what a token is bound to.
    pub(crate) origin: String,
    pub(crate) instance: String,
    pub(crate) dialect: Dialect,
    grpc: Grpc<Transport>,
}

impl Engine {
    /// Checks the location, and makes no request.
    pub(crate) fn open(location: &str, settings: &Settings) -> Result<Self> {
        let (dialect, location) = split_dialect(location)?;
        let url = parse(location)?;
        let origin = url.origin().ascii_serialization();
        let client = crate::http::client(|builder| {
            builder
                .http2_prior_knowledge()
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(5))
                .tcp_keepalive(Duration::from_secs(15))
        });
        let transport = Transport {
            client: client.map_err(Fault::machine)?,
            token: token_for(&url, settings)?.map(|bearer| token_header(dialect, bearer)),
        };
        let grpc = Grpc::with_origin(transport, origin.parse().map_err(Fault::user)?);
        Ok(Self { origin, instance: url.path().trim_matches('/').to_owned(), dialect, grpc })
    }

    /// Fails unless it answers, and knows the instance.
    pub(crate) fn greet(&self) -> Result<(), Status> {
        let request = wire::Named { name: self.instance.clone() };
        self.call::<_, wire::Empty>(CAPABILITIES, request, Duration::from_secs(15)).map(drop)
    }

    pub(crate) fn fault(&self, status: &Status) -> Fault {
        let (origin, said) = (&self.origin, describe(status));
        match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                Fault::machine(format!("authentication with the farm {origin} failed: {said}"))
                    .help(format!("give its token as FRIT_TOKENS={origin}=TOKEN"))
            }
            _ if is_transient(status) => {
                Fault::machine(format!("the farm {origin} is not available: {said}"))
            }
            _ => Fault::machine(format!("the farm {origin} refused a request: {said}")),
        }
    }

    pub(super) fn write(&self, blobs: &[Vec<u8>]) -> Result<(), Status> {
        let blob = |data: &Vec<u8>| wire::Blob {
            digest: Some(wire::Digest::of(data)),
            data: data.clone(),
            status: None,
        };
        let request = wire::BatchUpdateBlobsRequest {
            instance_name: self.instance.clone(),
            requests: blobs.iter().map(blob).collect(),
        };
        let written: wire::BatchUpdateBlobsResponse = self.call(WRITE, request, PATIENCE)?;
        written.responses.into_iter().try_for_each(|blob| wire::Status::check(blob.status))
    }

    /// Those of the blobs that the engine has, each under the digest of the bytes that came.
    pub(super) fn read(
        &self,
        digests: &[wire::Digest],
    ) -> Result<foldhash::HashMap<String, Vec<u8>>, Status> {
        let mut found = foldhash::HashMap::default();
        for batch in digests.chunks(BATCH) {
            let (instance_name, digests) = (self.instance.clone(), batch.to_vec());
            let request = wire::BatchReadBlobsRequest { instance_name, digests };
            let read: wire::BatchReadBlobsResponse = self.call(READ, request, PATIENCE)?;
            let blobs = read.responses.into_iter();
            found.extend(blobs.map(|blob| (wire::Digest::of(&blob.data).hash, blob.data)));
        }
        Ok(found)
    }

    pub(super) fn read_one(&self, digest: Option<wire::Digest>) -> Result<Vec<u8>, Status> {
        let digest = digest.ok_or_else(|| Status::invalid_argument("a digest is missing"))?;
        let blob = self.read(std::slice::from_ref(&digest))?.remove(&digest.hash);
        blob.ok_or_else(|| Status::failed_precondition(format!("it lost the blob {}", digest.hash)))
    }

    /// The engine's own cache is skipped: it cannot know a worker's drivers.
    pub(super) fn execute(&self, action: wire::Digest) -> Result<Updates, Status> {
        let request = wire::ExecuteRequest {
            instance_name: self.instance.clone(),
            skip_cache_lookup: true,
            action_digest: Some(action),
        };
        self.subscribe(EXECUTE, request)
    }

    pub(super) fn rejoin(&self, operation: &str) -> Result<Updates, Status> {
        self.subscribe(WAIT, wire::Named { name: operation.to_owned() })
    }

    /// The engine ends the work once nobody else waits for it.
    pub(super) fn cancel(&self, operation: &str) -> Result<(), Status> {
        let request = wire::Named { name: operation.to_owned() };
        self.call::<_, wire::Empty>(CANCEL, request, Duration::from_secs(4)).map(drop)
    }

    /// `None` if the engine does not list them.
    pub(super) fn operations(&self) -> Result<Option<Vec<Operation>>, Status> {
        // Of those engines, the ones that have this call each name their lists in another way.
        if self.dialect.has_own_workers() {
            return Ok(None);
        }
        let (mut all, mut page_token) = (Vec::new(), String::new());
        loop {
            let request = wire::ListOperationsRequest { name: self.instance.clone(), page_token };
            let page: wire::ListOperationsResponse = match self.call(LIST, request, PATIENCE) {
                Err(status) if status.code() == Code::Unimplemented => return Ok(None),
                page => page?,
            };
            if page.operations.is_empty() || page.next_page_token.is_empty() {
                return Ok(Some([all, page.operations].concat()));
            }
            all.extend(page.operations);
            page_token = page.next_page_token;
        }
    }

    /// Tells the engine of a worker's session, and makes it if it has no name yet. The engine may
    /// hold its answer back until there is work, so `give_up` is asked now and then.
    pub(crate) fn exchange(
        &self,
        session: &wire::BotSession,
        give_up: impl Fn() -> bool,
    ) -> Result<wire::BotSession, Status> {
        let (method, name) = match session.name.as_str() {
            "" => (CREATE_SESSION, self.instance.clone()),
            name => (UPDATE_SESSION, name.to_owned()),
        };
        let request = wire::BotSessionRequest { name, bot_session: Some(session.clone()) };
        let given_up = async {
            while !give_up() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Err(Status::cancelled("the worker stopped waiting"))
        };
        let answer = self.unary(method, request, Duration::from_secs(20));
        runtime().block_on(async {
            tokio::select! { a = answer => a, a = given_up => a }
        })
    }

    fn call<Q, A>(&self, method: &'static str, request: Q, limit: Duration) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        runtime().block_on(self.unary(method, request, limit))
    }

    async fn unary<Q, A>(
        &self,
        method: &'static str,
        request: Q,
        limit: Duration,
    ) -> Result<A, Status>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let (mut grpc, mut request) = (self.grpc.clone(), tonic::Request::new(request));
        request.set_timeout(limit);
        let answer = grpc.unary(request, PathAndQuery::from_static(method), ProstCodec::default());
        within(limit, answer).await
    }

    fn subscribe(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<Updates, Status> {
        let (mut grpc, path) = (self.grpc.clone(), PathAndQuery::from_static(method));
        let answer =
            grpc.server_streaming(tonic::Request::new(request), path, ProstCodec::default());
        let stream = runtime().block_on(within(PATIENCE, answer))?;
        Ok(Updates(stream))
    }
}

/// What the engine says of one operation, as it goes on.
pub(super) struct Updates(Streaming<Operation>);

impl Updates {
    /// `None` if there is no news within `time`.
    pub(super) fn next(&mut self, time: Duration) -> Result<Option<Operation>, Status> {
        let next = async { tokio::time::timeout(time, self.0.message()).await };
        match runtime().block_on(next) {
            Ok(news) => news?.map(Some).ok_or_else(|| Status::unavailable("it hung up")),
            Err(_) => Ok(None),
        }
    }
}

/// Whether the same call may work later.
pub(crate) fn is_transient(status: &Status) -> bool {
    use Code::{Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable, Unknown};
    matches!(
        status.code(),
        Unavailable | DeadlineExceeded | Cancelled | ResourceExhausted | Internal | Unknown
    )
}

fn describe(status: &Status) -> String {
    let text = Some(status.message()).filter(|text| !text.is_empty());
    let text = text.unwrap_or(status.code().description());
    printable(&text[..text.floor_char_boundary(400)]).into_owned()
}

async fn within<T>(
    limit: Duration,
    answer: impl Future<Output = Result<tonic::Response<T>, Status>>,
) -> Result<T, Status> {
    let late = |_| Status::deadline_exceeded(format!("no answer in {} s", limit.as_secs()));
    Ok(tokio::time::timeout(limit, answer).await.map_err(late)??.into_inner())
}

/// Takes a name such as `buildbarn+` off the front of a farm's URL.
fn split_dialect(location: &str) -> Result<(Dialect, &str)> {
    let Some((name, rest)) = location.split_once('+').filter(|(name, _)| !name.contains(':'))
    else {
        return Ok((Dialect::default(), location));
    };
    match dialect::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, dialect)) => Ok((*dialect, rest)),
        None => {
            let known = dialect::NAMES.map(|(name, _)| name).join(", ");
            let problem = format!("frit knows no engine named `{}`", printable(name));
            Err(Fault::user(problem).help(format!("write one of {known}")))
        }
    }
}

fn token_header(dialect: Dialect, bearer: HeaderValue) -> (HeaderName, HeaderValue) {
    let Some(name) = dialect.token_header() else { return (AUTHORIZATION, bearer) };
    let bare = HeaderValue::from_bytes(&bearer.as_bytes()["Bearer ".len()..]);
    let mut bare = bare.expect("a part of a valid header is valid");
    bare.set_sensitive(true);
    (HeaderName::from_static(name), bare)
}

/// `grpc:` and `grpcs:` are other names for `http:` and `https:`.
fn parse(location: &str) -> Result<Url> {
    let as_http = location.strip_prefix("grpc").map(|rest| format!("http{rest}"));
    let url = Url::parse(as_http.as_deref().unwrap_or(location)).ok();
    match url.filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(url) if url.username().is_empty() && url.password().is_none() => Ok(url),
        Some(_) => Err(Fault::user("the URL of a farm may not hold a user or a password")
            .help("give a token in FRIT_TOKENS")),
        None => Err(Fault::user("`--farm` takes grpc://HOST:PORT, or grpcs://HOST:PORT for TLS")
            .help("an instance name may follow, as in grpcs://farm.example/main")),
    }
}

#[derive(Clone)]
struct Transport {
    client: reqwest::Client,
    token: Option<(HeaderName, HeaderValue)>,
}

impl tower_service::Service<http::Request<tonic::body::Body>> for Transport {
    type Response = http::Response<reqwest::Body>;
    type Error = Status;
    type Future = BoxFuture<'static, Result<Self::Response, Status>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        let Self { client, token } = self.clone();
        let unavailable = |error: reqwest::Error| {
            let first: &dyn std::error::Error = &error;
            let cause = std::iter::successors(Some(first), |error| error.source()).last();
            Status::unavailable(cause.unwrap_or(first).to_string())
        };
        Box::pin(async move {
            // No request here is a stream.
            let (mut head, body) = request.into_parts();
            head.headers.extend(token);
            let request = http::Request::from_parts(head, body.collect().await?.to_bytes());
            let request = request.try_into().map_err(unavailable)?;
            Ok(client.execute(request).await.map_err(unavailable)?.into())
        })
    }
}
