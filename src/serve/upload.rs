//! Receives the body of an upload. Until it is whole it waits in spare memory, or else on the disk,
//! so that clients which stall hold nothing that others need.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::server::{Refusal, Server, refusal};
use crate::cache::layout::MAX_OBJECT;
use crate::model::size::ByteSize;

const UPLOAD_TIME: Duration = Duration::from_secs(300);
/// How much of any unfinished upload is held in memory.
const BUFFER: usize = 256 << 10;
/// The bytes for holding more of some, which spares the disk a second write of each.
static SPARE_MEMORY: Semaphore = Semaphore::const_new(32 << 20);

/// The body, and its share of the server's memory.
pub(super) async fn receive(
    server: &Arc<Server>,
    body: Body,
    limit: u64,
) -> Result<(Bytes, SemaphorePermit<'_>), Refusal> {
    let too_large =
        || refusal(StatusCode::PAYLOAD_TOO_LARGE, format!("the limit is {}", ByteSize(limit)));
    let too_slow = |_| refusal(StatusCode::REQUEST_TIMEOUT, "the upload took too long");
    if body.size_hint().lower() > limit {
        return Err(too_large());
    }
    let spare = SPARE_MEMORY.try_acquire_many(body.size_hint().lower() as u32);
    let room = spare.as_ref().map_or(0, SemaphorePermit::num_permits);
    let mut spool = Spool { file: None, rest: Vec::with_capacity(room), room: room.max(BUFFER) };
    let (mut pieces, mut size) = (body.into_data_stream(), 0);
    let began = tokio::time::Instant::now();
    let patience = || server.idle_timeout.min(UPLOAD_TIME.saturating_sub(began.elapsed()));
    while let Some(piece) =
        tokio::time::timeout(patience(), pieces.next()).await.map_err(too_slow)?
    {
        let piece = piece.map_err(|_| refusal(StatusCode::BAD_REQUEST, "the upload broke off"))?;
        size += piece.len();
        if size as u64 > limit {
            return Err(too_large());
        }
        if let Err(error) = spool.add(server, &piece).await {
            drop(spool);
            discard(Body::from_stream(pieces)).await;
            return Err(server.disk_failed(error.into()));
        }
    }
    let memory = server.uploads.acquire_many(size as u32).await.expect("it is never closed");
    let bytes = spool.into_bytes(size).await.map_err(|error| server.disk_failed(error.into()))?;
    Ok((bytes, memory))
}

struct Spool {
    file: Option<tokio::fs::File>,
    /// What comes after the file.
    rest: Vec<u8>,
    /// How long `rest` may get.
    room: usize,
}

impl Spool {
    async fn add(&mut self, server: &Arc<Server>, piece: &[u8]) -> io::Result<()> {
        self.rest.extend(piece);
        if self.rest.len() > self.room {
            let server = server.clone();
            let create = move || server.folder.nameless_file();
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tokio::task::spawn_blocking(create).await??.into()),
            };
            file.write_all(&self.rest).await?;
            file.flush().await?;
            self.rest.clear();
        }
        Ok(())
    }

    async fn into_bytes(self, size: usize) -> io::Result<Bytes> {
        let Some(mut file) = self.file else { return Ok(self.rest.into()) };
        let mut bytes = Vec::with_capacity(size);
        file.rewind().await?;
        file.read_to_end(&mut bytes).await?;
        bytes.extend(self.rest);
        Ok(bytes.into())
    }
}

/// Reads a refused upload to its end, within reason. A client that is cut off while it sends sees
/// a broken connection, and not the reason.
pub(super) async fn discard(body: Body) {
    let drain = async {
        let (mut pieces, mut size) = (body.into_data_stream(), 0);
        while let Some(Ok(piece)) = pieces.next().await
            && size <= MAX_OBJECT
        {
            size += piece.len() as u64;
        }
    };
    let _ = tokio::time::timeout(Duration::from_secs(10), drain).await;
}
