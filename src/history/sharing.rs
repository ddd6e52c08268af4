//! Entries on their way to and from caches, in the document that `frit history --json` also prints.

use serde::Deserialize;

use super::{Entry, History};
use crate::cache::Caches;
use crate::model::event::Events;
use crate::model::fault::Fault;

const VERSION: u32 = 1;
/// Well under a cache's limit for one document.
const DOCUMENT_BYTES: usize = 8 << 20;

impl History {
    /// Sends the first cache this store's own entries that it lacks. Those that came from a cache
    /// are never signed again.
    pub(crate) fn push(&self, caches: &Caches) -> Result<(), Fault> {
        let cache = caches.first_url()?;
        let mut waiting = self.unpushed(cache)?.into_iter().peekable();
        while waiting.peek().is_some() {
            let mut bytes = 0;
            let fits = |(_, text): &(_, String)| {
                let has_room = bytes < DOCUMENT_BYTES;
                bytes += text.len();
                has_room
            };
            let (ids, texts): (Vec<_>, Vec<_>) = take_while(&mut waiting, fits).unzip();
            let document = format!(r#"{{"version":{VERSION},"entries":[{}]}}"#, texts.join(","));
            caches.append(&self.collection(), document.as_bytes())?;
            self.mark_pushed(cache, &ids)?;
        }
        Ok(())
    }

    /// Adds what trusted machines have pushed. A cache that fails costs only a warning.
    pub(crate) fn pull(&self, caches: &Caches, events: &Events) -> Result<(), Fault> {
        let documents = caches.collection(&self.collection()).unwrap_or_else(|error| {
            events.warn(format!("{error}; only the history in this store is shown"));
            Vec::new()
        });
        let mut entries = Vec::new();
        for document in documents {
            match read_document(&document) {
                Ok(more) => entries.extend(more),
                Err(why) => events.warn(format!("a part of a cache's history is left out: {why}")),
            }
        }
        self.insert(&entries, false).map(drop)
    }

    fn collection(&self) -> String {
        format!("history/{}", self.project)
    }
}

/// Unlike `Iterator::take_while`, this leaves the first item that is refused in place.
fn take_while<I: Iterator>(
    items: &mut std::iter::Peekable<I>,
    mut wanted: impl FnMut(&I::Item) -> bool,
) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || items.next_if(&mut wanted))
}

pub(crate) fn read_document(bytes: &[u8]) -> Result<Vec<Entry>, String> {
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
