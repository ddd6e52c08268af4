//! Accepts connections, and closes those of clients that stall.

use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long requests that are under way may go on after a signal.
const TIME_TO_STOP: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Connections {
    pub(super) router: Router,
    pub(super) tls: Option<TlsAcceptor>,
    /// How long a handshake or a request's head may take, and a client may read nothing of an answer.
    pub(super) idle_timeout: Duration,
}

impl Connections {
    pub(super) async fn accept(self, mut listener: TcpListener, stop: impl Future<Output = ()>) {
        let (open, stopping) = (TaskTracker::new(), CancellationToken::new());
        let accept = async {
            loop {
                // This waits out errors, such as having too many open files.
                let (stream, _) = Listener::accept(&mut listener).await;
                open.spawn(self.clone().serve(stream, stopping.clone()));
            }
        };
        tokio::select! { () = accept => {}, () = stop => {} }
        drop(listener);
        stopping.cancel();
        open.close();
        let _ = tokio::time::timeout(TIME_TO_STOP, open.wait()).await;
    }

    async fn serve(self, stream: TcpStream, stopping: CancellationToken) {
        // Small answers would otherwise wait for the acknowledgement of their headers.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutWriter::new(stream);
        stream.set_timeout(Some(self.idle_timeout));
        let stream = Box::pin(stream);
        let Some(tls) = &self.tls else { return self.answer(stream, stopping).await };
        let handshake = tokio::time::timeout(self.idle_timeout, tls.accept(stream));
        if let Some(Ok(Ok(stream))) = stopping.run_until_cancelled(handshake).await {
            self.answer(stream, stopping).await;
        }
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        stopping: CancellationToken,
    ) {
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.idle_timeout)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(self.router.clone()));
        let mut connection = std::pin::pin!(connection);
        if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
