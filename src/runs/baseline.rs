//! Reads the earlier results of a run's test cells in the series `main`, here and in the caches.

use foldhash::HashMap;

use super::case_lists::CaseLists;
use super::shared_history::{collection, read_history};
use crate::cache::Caches;
use crate::history::{Entry, History, MAIN_SERIES, TestResult};
use crate::model::fault::Result;
use crate::results::Outcome;

/// How far back a case's last pass is looked for: in a cell's results, and in a cache's pushes.
const MOST_RESULTS: usize = 200;
const MOST_PUSHES: usize = 500;

pub(super) struct Baselines<'a> {
    pub(super) lists: CaseLists<'a>,
    /// By the cell's reference, newest first.
    results: HashMap<String, Vec<Entry>>,
}

/// One pass through a history, from its newest entry.
struct Search<'a> {
    /// For each cell of which more is needed, the failing cases that have not been seen to pass.
    open: HashMap<&'a str, (Vec<&'a str>, usize)>,
}

impl Search<'_> {
    /// Returns the cell's reference if the entry is of use.
    fn see(&mut self, entry: &Entry) -> Option<String> {
        let test = entry.test.as_ref().filter(|_| entry.series == MAIN_SERIES)?;
        let label = entry.cell.label(&entry.step);
        let (failing, seen) = self.open.get_mut(label.as_str())?;
        *seen += 1;
        if test.is_complete() {
            failing.retain(|name| test.cases.get(*name) == Some(&Outcome::Failed));
        }
        if test.is_complete() && failing.is_empty() || *seen == MOST_RESULTS {
            self.open.remove(label.as_str());
        }
        Some(label)
    }
}

impl<'a> Baselines<'a> {
    /// `cells` are references, each with its failing cases. The caches are read only if `asks_caches`.
    pub(super) fn read(
        history: &'a History,
        caches: &'a Caches<'a>,
        asks_caches: bool,
        cells: &[(String, Vec<&str>)],
    ) -> Result<Self> {
        let search = || Search {
            open: cells.iter().map(|(label, failing)| (&**label, (failing.clone(), 0))).collect(),
        };
        let mut results = HashMap::<String, Vec<Entry>>::default();
        let mut take = |search: &mut Search, entry: Entry| {
            if let Some(label) = search.see(&entry) {
                results.entry(label).or_default().push(entry);
            }
        };
        let mut here = search();
        history.newest_tests(MAIN_SERIES, |entry| {
            take(&mut here, entry);
            !here.open.is_empty()
        })?;
        if asks_caches {
            let mut there = search();
            caches.newest_documents(&collection(history), MOST_PUSHES, |documents| {
                let entries = documents.iter().filter_map(|bytes| read_history(bytes).ok());
                let mut entries = Vec::from_iter(entries.flatten());
                entries.sort_by_key(|entry| std::cmp::Reverse(entry.date));
                entries.into_iter().for_each(|entry| take(&mut there, entry));
                !there.open.is_empty()
            })?;
        }
        for entries in results.values_mut() {
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.date));
        }
        Ok(Self { lists: CaseLists::new(history, caches), results })
    }

    /// Newest first.
    pub(super) fn of(&self, label: &str) -> impl Iterator<Item = (&Entry, &TestResult)> + Clone {
        let entries = self.results.get(label).into_iter().flatten();
        entries.filter_map(|entry| Some((entry, entry.test.as_ref()?)))
    }
}
