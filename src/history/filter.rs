//! Chooses entries, and the benchmarks in them.

use globset::GlobSet;

use super::{Entry, Time};
use crate::recipe::Reference;

/// An empty list lets everything through.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    pub(crate) references: Vec<Reference>,
    pub(crate) series: Vec<String>,
    pub(crate) machines: Vec<String>,
    /// The starts of commits' names.
    pub(crate) commits: Vec<String>,
    pub(crate) since: Option<Time>,
    pub(crate) until: Option<Time>,
    /// The names of benchmarks, and of the test cases that an entry names.
    pub(crate) names: GlobSet,
    pub(crate) metrics: Vec<String>,
}

impl Filter {
    /// Returns `entry` with only its matching benchmarks and cases, or `None` if nothing matches.
    pub(super) fn apply(&self, mut entry: Entry) -> Option<Entry> {
        let commit = entry.commit.as_ref().map_or("", |commit| &commit.id);
        let wanted = allows(&self.references, |named| named.selects(&entry.step, &entry.cell))
            && allows(&self.series, |series| *series == entry.series)
            && allows(&self.machines, |machine| *machine == entry.machine)
            && allows(&self.commits, |start| commit.starts_with(start.as_str()))
            && self.since.is_none_or(|since| since <= entry.date)
            && self.until.is_none_or(|until| entry.date < until);
        if !wanted || (self.names.is_empty() && self.metrics.is_empty()) {
            return wanted.then_some(entry);
        }
        let is_named = |name: &str| self.names.is_empty() || self.names.is_match(name);
        entry.benchmarks.retain(|benchmark| {
            is_named(&benchmark.name) && allows(&self.metrics, |metric| *metric == benchmark.metric)
        });
        let has_cases = entry.test.as_mut().is_some_and(|test| {
            test.cases.retain(|name, _| is_named(name));
            self.metrics.is_empty() && !test.cases.is_empty()
        });
        let has_totals = entry.diff.as_mut().is_some_and(|diff| {
            diff.totals.retain(|total| allows(&self.metrics, |metric| *metric == total.metric));
            self.names.is_empty() && !diff.totals.is_empty()
        });
        (has_cases || has_totals || entry.gap.is_some() || !entry.benchmarks.is_empty())
            .then_some(entry)
    }
}

fn allows<T>(choices: &[T], matches: impl Fn(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(matches)
}
