//! Reads the lists of cases that entries of the history name, from the store or from a cache.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::shared_history::list_collection;
use crate::cache::Caches;
use crate::history::{CaseList, History, TestResult};
use crate::model::digest::Digest;
use crate::results::Outcome;

/// Machines that do not trust each other each push their own copy of a list.
const MOST_COPIES: usize = 8;
/// A long history has more lists than fit in memory.
const MOST_KEPT: usize = 256;

pub(crate) struct CaseLists<'a> {
    history: &'a History,
    caches: &'a Caches<'a>,
    lists: RefCell<HashMap<Digest, Option<Rc<CaseList>>>>,
}

impl<'a> CaseLists<'a> {
    pub(crate) fn new(history: &'a History, caches: &'a Caches<'a>) -> Self {
        Self { history, caches, lists: RefCell::default() }
    }

    /// Returns `None` if neither the store nor a cache has the list.
    pub(crate) fn list(&self, test: &TestResult) -> Option<Rc<CaseList>> {
        let (id, history) = (test.list?, self.history);
        let read = || {
            let decode = |bytes: Vec<u8>| CaseList::decode(&bytes, id);
            let mut list = history.case_list(id).ok().flatten().and_then(decode);
            if list.is_none() {
                let name = list_collection(history, id);
                let found = self.caches.newest_documents(&name, MOST_COPIES, |copies| {
                    list = list.take().or_else(|| copies.into_iter().find_map(decode));
                    list.is_none()
                });
                found.ok()?;
            }
            list.map(Rc::new)
        };
        let mut lists = self.lists.borrow_mut();
        if lists.len() == MOST_KEPT {
            lists.clear();
        }
        lists.entry(id).or_insert_with(read).clone()
    }

    pub(super) fn outcome(&self, test: &TestResult, name: &str) -> Option<Outcome> {
        test.outcome(name, || self.list(test))
    }
}
