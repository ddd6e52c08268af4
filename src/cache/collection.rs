//! Collections: lists of compressed documents, such as the outcomes of a run's jobs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::error::{Error, Result};
use super::list::List;
use super::parallel::{self, QUESTIONS};
use super::{Caches, layout};

/// What a document of a collection may unpack to.
const MAX_DOCUMENT: u64 = 256 << 20;

impl Caches<'_> {
    /// Signs `bytes` and adds them to a collection in the first cache. Any text can name one.
    pub(crate) fn append(&self, collection: &str, bytes: &[u8]) -> Result<()> {
        let list = List { remote: self.remotes.first()?, folder: layout::collection(collection) };
        if bytes.len() as u64 > MAX_DOCUMENT {
            let cause = "a document is larger than 256 MiB before compression".into();
            return Err(Error::Refused { cache: list.remote.url.clone(), cause });
        }
        let packed = super::codec::compress(bytes, self.settings.compression_level)?;
        list.append(&self.keys, &(bytes.len(), BASE64.encode(packed))).map(drop)
    }

    /// Adds each document to the collection that is named with it, unless it is there already.
    pub(crate) fn append_once(&self, documents: &[(String, Vec<u8>)]) -> Result<()> {
        let appended = parallel::map(documents, QUESTIONS, |(name, bytes)| {
            let list = List { remote: self.remotes.first()?, folder: layout::collection(name) };
            match list.last().and_then(|last| self.document(&list, last)) {
                Ok(Some(present)) if present == *bytes => Ok(()),
                Ok(_) | Err(Error::Damaged(_)) => self.append(name, bytes),
                Err(error) => Err(error),
            }
        });
        appended.map(drop)
    }

    /// The trusted documents of a collection: those of each cache in turn, oldest first.
    pub(crate) fn collection(&self, name: &str) -> Result<Vec<Vec<u8>>> {
        let what = format!("an entry of `{name}`");
        let mut documents = Vec::new();
        for remote in self.remotes.iter() {
            let list = List { remote, folder: layout::collection(name) };
            let read = |number| self.document(&list, number);
            // Part of a run's results must not pass for all of them, so an outage is an error here.
            let numbers: Vec<u32> = (1..=list.last()?).collect();
            let found = parallel::map(&numbers, QUESTIONS, |number| match read(*number) {
                damaged @ Err(Error::Damaged(_)) => {
                    Ok(self.remotes.tolerate(remote, &what, damaged)?.flatten())
                }
                other => other,
            })?;
            documents.extend(found.into_iter().flatten());
        }
        Ok(documents)
    }

    /// Gives `take` the trusted ones among the newest `most` documents of each cache, some at a
    /// time and newest first, for as long as it returns true. A cache that fails is passed over.
    pub(crate) fn newest_documents(
        &self,
        name: &str,
        most: usize,
        mut take: impl FnMut(Vec<Vec<u8>>) -> bool,
    ) -> Result<()> {
        for remote in self.remotes.iter() {
            let list = List { remote, folder: layout::collection(name) };
            let read = |number: &u32| match self.document(&list, *number) {
                Err(Error::Damaged(_)) => Ok(None),
                other => other,
            };
            let mut read_all = || {
                let (mut numbers, mut count) = ((1..=list.last()?).rev().take(most), 8);
                loop {
                    let some = Vec::from_iter(numbers.by_ref().take(count));
                    let found = parallel::map(&some, QUESTIONS, read)?;
                    if some.is_empty() || !take(found.into_iter().flatten().collect()) {
                        return Ok(());
                    }
                    count *= 4;
                }
            };
            self.remotes.tolerate(remote, &format!("`{name}`"), read_all())?;
        }
        Ok(())
    }

    fn document(&self, list: &List, number: u32) -> Result<Option<Vec<u8>>> {
        let body = list.read::<(u64, String)>(&self.keys, number)?;
        let unpack = |(size, text): (u64, String)| {
            let packed = BASE64.decode(text).map_err(Error::damaged)?;
            super::codec::decompress(&packed, size.min(MAX_DOCUMENT), &[])
        };
        body.map(unpack).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::fuzz::Lab;
    use crate::store::Store;

    #[test]
    fn what_no_reader_would_take_is_not_written() {
        let (lab, folder) = (Lab::new(), tempfile::tempdir().unwrap());
        let store = Store::open(folder.path()).unwrap();
        let caches = lab.caches(&store);
        let vast = caches.append("large", &vec![0; MAX_DOCUMENT as usize + 1]);
        assert!(vast.unwrap_err().to_string().contains("larger than 256 MiB"));
        let list =
            List { remote: caches.remotes.first().unwrap(), folder: layout::collection("large") };
        let long = list.append(&caches.keys, &"x".repeat(layout::MAX_OBJECT as usize - 1024));
        assert!(long.unwrap_err().to_string().contains("larger than 20 MiB"));
        assert_eq!(list.last().unwrap(), 0);
    }
}
