//! Sends the history's entries to caches and back, in the document that `frit history --json` also prints.

use serde::Deserialize;

use crate::cache::Caches;
use crate::history::{Entry, History};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::Result;

const VERSION: u32 = 1;
/// Well under a cache's limit for one document.
const DOCUMENT_BYTES: usize = 8 << 20;
/// How many lists of cases are in memory while they are pushed.
const LISTS_AT_ONCE: usize = 32;

/// Sends the first cache this store's own entries that it lacks. Those that came from a cache
/// are never signed again.
pub(crate) fn push_history(history: &History, caches: &Caches) -> Result {
    let cache = caches.first_url()?;
    for ids in history.unpushed_case_lists(cache)?.chunks(LISTS_AT_ONCE) {
        let mut lists = Vec::new();
        for &id in ids {
            lists.extend(history.case_list(id)?.map(|list| (list_collection(history, id), list)));
        }
        caches.append_once(&lists)?;
        history.mark_pushed(cache, ids)?;
    }
    let mut waiting = history.unpushed(cache)?.into_iter().peekable();
    while waiting.peek().is_some() {
        let mut bytes = 0;
        let mut fits = |(_, text): &(_, String)| {
            let has_room = bytes < DOCUMENT_BYTES;
            bytes += text.len();
            has_room
        };
        let (ids, texts): (Vec<_>, Vec<_>) =
            std::iter::from_fn(|| waiting.next_if(&mut fits)).unzip();
        let document = format!(r#"{{"version":{VERSION},"entries":[{}]}}"#, texts.join(","));
        caches.append(&collection(history), document.as_bytes())?;
        history.mark_pushed(cache, &ids)?;
    }
    Ok(())
}

/// Adds what trusted machines have pushed. A cache that fails costs only a warning.
pub(crate) fn pull_history(history: &History, caches: &Caches, events: &Events) -> Result {
    let documents = caches.collection(&collection(history)).unwrap_or_else(|error| {
        events.warn(format!("{error}; only the history in this store is shown"));
        Vec::new()
    });
    let mut entries = Vec::new();
    for document in documents {
        match read_history(&document) {
            Ok(more) => entries.extend(more),
            Err(why) => events.warn(format!("a part of a cache's history is left out: {why}")),
        }
    }
    history.insert(&entries, false).map(drop)
}

pub(super) fn collection(history: &History) -> String {
    format!("history/{}", history.project)
}

/// A list of cases has a collection to itself, so that only those who need it read it.
pub(super) fn list_collection(history: &History, id: Digest) -> String {
    format!("cases/{id}/{}", history.project)
}

pub(crate) fn read_history(bytes: &[u8]) -> Result<Vec<Entry>, String> {
    #[derive(Deserialize)]
    struct Document {
        entries: Vec<Entry>,
    }
    let version = crate::model::record::version_of(bytes).map_err(|error| error.to_string())?;
    if version != VERSION {
        return Err(format!("it has format {version}, and this frit reads format {VERSION}"));
    }
    let Document { entries } = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
    Ok(entries)
}
