//! `frit serve`: a cache in a folder, over HTTP, with tokens, checked uploads and eviction.

mod access;
mod connections;
mod evict;
mod metrics;
mod objects;
mod server;
mod tls;
mod upload;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use access::Tokens;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use connections::Connections;
use server::Server;
use tokio::net::TcpListener;

use crate::cache::layout::FORMAT;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::settings::Settings;

pub(crate) struct Config {
    pub(crate) folder: PathBuf,
    pub(crate) listen: String,
    pub(crate) tokens: Tokens,
    /// PEM files: the certificate chain and its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) max_size: Option<u64>,
    /// How long a client may stall before its connection is closed.
    pub(crate) idle_timeout: Duration,
}

/// Serves until SIGINT or SIGTERM. `ready` is given the URL, and who may do what, in words.
pub(crate) fn run(
    config: Config,
    settings: &Settings,
    events: &Events,
    ready: impl FnOnce(&str, &str),
) -> Result {
    let acceptor = config.tls.as_ref().map(|(chain, key)| tls::acceptor(chain, key)).transpose()?;
    crate::sync::runtime().block_on(async {
        let cannot_listen = |cause: std::io::Error| {
            let text = format!("cannot listen on {}: {cause}", config.listen);
            let is_usage = cause.kind() == std::io::ErrorKind::InvalidInput;
            if is_usage { Fault::user(text) } else { Fault::machine(text) }
        };
        let listener = TcpListener::bind(&config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr()?;
        let access = access::Access::new(config.tokens, address.ip().is_loopback());
        if access.has_tokens() && acceptor.is_none() && !address.ip().is_loopback() {
            events.warn("tokens will travel unencrypted, unless a proxy in front adds TLS");
        }
        let rules = access.describe();
        let Config { folder, max_size, idle_timeout, .. } = config;
        let server = Server::new(&folder, max_size, idle_timeout, access, settings, events)?;
        let mut stops = crate::sys::Stops::listen()?;
        let stop = async move { stops.next().await };
        ready(&format!("http{}://{address}", if acceptor.is_some() { "s" } else { "" }), rules);
        Connections { router: router(server), tls: acceptor, idle_timeout }
            .accept(listener, stop)
            .await;
        Ok(())
    })
}

fn router(server: Server) -> Router {
    let server = Arc::new(server);
    let object = get(objects::get).put(objects::put).delete(objects::delete);
    Router::new()
        .route("/metrics", get(show_metrics))
        .route(&format!("/{FORMAT}/list/{{folder}}"), get(objects::list))
        .route(&format!("/{FORMAT}/{{*name}}"), object)
        .layer(middleware::from_fn_with_state(server.clone(), admit))
        .route("/health", get(|| async { "ok\n" }))
        .layer(middleware::map_response(forbid_storing))
        .with_state(server)
}

/// Only an object may be kept by a proxy. A miss that it kept would hide a later push.
async fn forbid_storing(mut response: Response) -> Response {
    let never = HeaderValue::from_static("no-store");
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(never);
    response
}

/// Checks the token, and counts the request.
async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let response = match server.access.check(&method, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(status) => {
            upload::discard(request.into_body()).await;
            let why = match status {
                StatusCode::UNAUTHORIZED => "this needs a valid token\n",
                _ => "this needs a write token\n",
            };
            (status, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response()
        }
    };
    server.metrics.count(&method, response.status());
    response
}

async fn show_metrics(State(server): State<Arc<Server>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], server.metrics.to_prometheus())
}
