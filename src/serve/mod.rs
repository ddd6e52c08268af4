//! `frit serve`: a cache in a folder, over HTTP, with tokens, checked uploads and eviction.

mod access;
mod evict;
mod metrics;
mod objects;
mod server;
mod tls;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use access::Tokens;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::{Listener, ListenerExt};
use server::Server;
use tokio::net::TcpListener;

use crate::cache::layout::FORMAT;
use crate::model::event::Events;
use crate::model::fault::{Fault, Result};
use crate::settings::Settings;

/// How long requests that are under way may go on after a signal.
const TIME_TO_STOP: Duration = Duration::from_secs(10);

pub(crate) struct Config {
    pub(crate) folder: PathBuf,
    pub(crate) listen: String,
    pub(crate) tokens: Tokens,
    /// PEM files: the certificate chain and its key.
    pub(crate) tls: Option<(PathBuf, PathBuf)>,
    pub(crate) max_size: Option<u64>,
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
        let server = Server::new(&config.folder, config.max_size, access, settings, events)?;
        let mut stops = crate::sys::signals::Stops::listen()?;
        let stop = async move { stops.next().await };
        // Small answers would otherwise wait for the acknowledgement of their headers.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        ready(&format!("http{}://{address}", if acceptor.is_some() { "s" } else { "" }), rules);
        match acceptor {
            Some(acceptor) => serve(tls::Secured::new(listener, acceptor), server, stop).await,
            None => serve(listener, server, stop).await,
        }
    })
}

async fn serve(
    listener: impl Listener<Addr = SocketAddr>,
    server: Server,
    stop: impl Future<Output = ()>,
) -> Result {
    let server = Arc::new(server);
    let object = get(objects::get).put(objects::put).delete(objects::delete);
    let router = Router::new()
        .route("/metrics", get(show_metrics))
        .route(&format!("/{FORMAT}/list/{{folder}}"), get(objects::list))
        .route(&format!("/{FORMAT}/{{*name}}"), object)
        .layer(middleware::from_fn_with_state(server.clone(), admit))
        .route("/health", get(|| async { "ok\n" }))
        .with_state(server);
    let (begin_to_stop, stopping) = tokio::sync::oneshot::channel::<()>();
    let serving =
        axum::serve(listener, router).with_graceful_shutdown(async { drop(stopping.await) });
    let deadline = async {
        stop.await;
        drop(begin_to_stop);
        tokio::time::sleep(TIME_TO_STOP).await;
    };
    tokio::select! { done = serving => Ok(done?), () = deadline => Ok(()) }
}

/// Checks the token, and counts the request.
async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let response = match server.access.check(&method, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(status) => {
            objects::discard(request.into_body()).await;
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
