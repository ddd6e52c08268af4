//! Reading, writing, deleting and listing the objects of the served folder.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::server::{Refusal, Server, refusal};
use super::upload;
use crate::cache::layout::{FOLDERS, Object, PEEK_HEADER};
use crate::cache::{Backend, BackendError, Condition, Folder, check_entry};
use crate::model::digest::Digest;

const PIECE: usize = 256 << 10;
/// A proxy may keep an object, but must ask each time whether it is still there and the same.
const ASK_FIRST: &str = "no-cache, no-transform";

type Answer = Result<Response, Refusal>;

pub(super) async fn get(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    method: Method,
    headers: HeaderMap,
) -> Answer {
    let object = named(&name)?;
    on_disk(server, move |server| {
        let file = server.folder.open(&name)?.map(|file| file.into_parts().0);
        let wants_bytes = method == Method::GET;
        let is_use = wants_bytes && !headers.contains_key(PEEK_HEADER);
        if is_use && matches!(object, Object::Record(_)) {
            let counter =
                if file.is_some() { &server.metrics.hits } else { &server.metrics.misses };
            counter.add(1);
            // Eviction goes by this time. A folder that may not be changed is served all the same.
            file.iter().for_each(|_| drop(server.folder.touch(&name)));
        }
        let response = match (file, object) {
            (None, _) => return Ok(StatusCode::NOT_FOUND.into_response()),
            (Some(file), Object::Blob(_)) => blob(file, &headers)?,
            (Some(file), _) => changeable(file, object)?,
        };
        let length = response.headers().get(header::CONTENT_LENGTH).filter(|_| wants_bytes);
        let length = length.and_then(|text| text.to_str().ok()?.parse().ok());
        server.metrics.sent.add(length.unwrap_or(0));
        Ok(response)
    })
    .await
}

fn changeable(file: std::fs::File, object: Object) -> io::Result<Response> {
    let mut bytes = Vec::new();
    file.take(object.limit() + 1).read_to_end(&mut bytes)?;
    let headers = [
        (header::ETAG, Folder::version_of(&bytes)),
        (header::CACHE_CONTROL, ASK_FIRST.into()),
        (header::CONTENT_LENGTH, bytes.len().to_string()),
    ];
    Ok((headers, bytes).into_response())
}

fn blob(mut file: std::fs::File, headers: &HeaderMap) -> io::Result<Response> {
    let metadata = file.metadata()?;
    let size = metadata.len();
    // Not its digest: a blob with wrong bytes is repaired under the same name.
    let written = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let tag = format!("\"{:x}-{size:x}\"", written.as_nanos());
    let is_known = headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let caching = [(header::ETAG, tag), (header::CACHE_CONTROL, ASK_FIRST.into())];
    if is_known {
        return Ok((StatusCode::NOT_MODIFIED, caching).into_response());
    }
    let asked = headers.get(header::RANGE).and_then(|text| one_range(text.to_str().ok()?, size));
    if asked.as_ref().is_some_and(Range::is_empty) {
        let whole = [(header::CONTENT_RANGE, format!("bytes */{size}"))];
        return Ok((StatusCode::RANGE_NOT_SATISFIABLE, whole).into_response());
    }
    let Range { start, end } = asked.clone().unwrap_or(0..size);
    file.seek(SeekFrom::Start(start))?;
    let stream = ReaderStream::with_capacity(tokio::fs::File::from(file).take(end - start), PIECE);
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part =
        asked.map(|_| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))]);
    let headers = [
        (header::CONTENT_LENGTH, (end - start).to_string()),
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::ACCEPT_RANGES, "bytes".into()),
    ];
    Ok((status, part, caching, headers, Body::from_stream(stream)).into_response())
}

/// Any other form of `Range` is ignored, as HTTP allows.
fn one_range(text: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = text.strip_prefix("bytes=")?.split_once('-')?;
    let end = if last.is_empty() { size } else { last.parse::<u64>().ok()?.saturating_add(1) };
    Some(first.parse().ok()?..end.min(size))
}

pub(super) async fn put(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let object = named(&name)?;
    let (bytes, _memory) = upload::receive(&server, body, object.limit()).await?;
    let when = match (headers.get(header::IF_MATCH), headers.get(header::IF_NONE_MATCH)) {
        (Some(tag), _) => Condition::Unchanged(String::from_utf8_lossy(tag.as_bytes()).into()),
        (None, Some(_)) => Condition::Absent,
        // Whatever a client says, a channel's history is not overwritten.
        (None, None) if object == Object::Document => Condition::Absent,
        (None, None) => Condition::Always,
    };
    on_disk(server.clone(), move |server| store(server, &name, object, bytes, &when)).await
}

fn store(
    server: &Server,
    name: &str,
    object: Object,
    bytes: Bytes,
    when: &Condition,
) -> Result<Response, BackendError> {
    let flaw = match object {
        Object::Blob(digest) if Digest::of(&bytes) != digest => {
            Some("the bytes do not have the digest in their name".to_owned())
        }
        Object::Record(key) => {
            check_entry(key, &bytes).err().map(|error| format!("not a record: {error}"))
        }
        _ => None,
    };
    if let Some(flaw) = flaw {
        return Ok(refusal(StatusCode::BAD_REQUEST, flaw).into_response());
    }
    let size = bytes.len() as u64;
    let replaced = server.folder.size(name)?.unwrap_or(0);
    let Some(version) = server.folder.put(name, bytes, when)? else {
        return Ok(StatusCode::PRECONDITION_FAILED.into_response());
    };
    server.metrics.received.add(size);
    server.metrics.size.add(size.saturating_sub(replaced));
    if matches!(object, Object::Record(_)) {
        server.check_size();
    }
    let tag = (!version.is_empty()).then_some([(header::ETAG, version)]);
    Ok((StatusCode::CREATED, tag, ()).into_response())
}

pub(super) async fn delete(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Answer {
    named(&name)?;
    on_disk(server, move |server| {
        let size = server.folder.size(&name)?.unwrap_or(0);
        server.folder.delete(&name)?;
        server.metrics.size.set(server.metrics.size.get().saturating_sub(size));
        Ok(StatusCode::NO_CONTENT.into_response())
    })
    .await
}

pub(super) async fn list(State(server): State<Arc<Server>>, Path(folder): Path<String>) -> Answer {
    if !FOLDERS.contains(&folder.as_str()) {
        return Err(refusal(StatusCode::NOT_FOUND, "a cache has no such folder"));
    }
    on_disk(server, move |server| {
        let listed = serde_json::to_vec(&server.folder.list(&folder)?).map_err(io::Error::from)?;
        Ok(([(header::CONTENT_TYPE, "application/json")], listed).into_response())
    })
    .await
}

fn named(name: &str) -> Result<Object, Refusal> {
    Object::named(name).ok_or_else(|| refusal(StatusCode::NOT_FOUND, "no object has such a name"))
}

async fn on_disk(
    server: Arc<Server>,
    work: impl FnOnce(&Server) -> Result<Response, BackendError> + Send + 'static,
) -> Answer {
    let work = move || work(&server).map_err(|fault| server.disk_failed(fault));
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|_| Err(refusal(StatusCode::INTERNAL_SERVER_ERROR, "the server failed")))
}
