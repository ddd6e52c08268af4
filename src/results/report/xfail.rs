//! Finds the `xfail` patterns that match a case, without trying each of them.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use foldhash::HashMap;
use globset::GlobSet;

use super::cases::{Case, SEPARATOR, qualified};
use super::pattern::{SPECIAL, exact_name};
use crate::model::glob;

/// A cell's expected failures. A pattern is a glob whose `*` also crosses `/`, or a case's exact
/// name: names such as `test_div[a]` then need no escaping.
#[derive(Default)]
pub(crate) struct XfailList<'a> {
    /// Pairs of a pattern and a reason. The other fields hold positions in it.
    entries: Vec<(&'a str, &'a str)>,
    by_text: HashMap<Cow<'a, str>, Vec<usize>>,
    /// The globs, by their text before the first special character.
    by_prefix: HashMap<&'a str, Globs>,
    prefix_lengths: BTreeSet<usize>,
    /// Whether a pattern names a suite.
    has_suites: bool,
}

#[derive(Default)]
struct Globs {
    entries: Vec<usize>,
    /// Compiled once a case has their prefix.
    sets: OnceCell<Vec<(GlobSet, Vec<usize>)>>,
}

impl<'a> FromIterator<(&'a str, &'a str)> for XfailList<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(entries: I) -> Self {
        let mut list = Self { entries: entries.into_iter().collect(), ..Self::default() };
        for (entry, &(pattern, _)) in list.entries.iter().enumerate() {
            list.by_text.entry(pattern.into()).or_default().push(entry);
            list.has_suites |= pattern.contains(SEPARATOR);
            let Some(length) = pattern.find(SPECIAL) else { continue };
            if let Some(name) = exact_name(pattern) {
                list.by_text.entry(name.into()).or_default().push(entry);
            } else {
                list.by_prefix.entry(&pattern[..length]).or_default().entries.push(entry);
                list.prefix_lengths.insert(length);
            }
        }
        list
    }
}

impl<'a> XfailList<'a> {
    pub(super) fn reason(&self, entry: usize) -> &'a str {
        self.entries[entry].1
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &'a str> {
        self.entries.iter().map(|&(pattern, _)| pattern)
    }

    /// The entries that match `case`, in no order. `suffix` tells it from its equals in its suite.
    /// Only a pattern that names a suite sees one, and only an exact name sees the suffix.
    pub(super) fn matching(&self, case: &Case, suffix: &str) -> Vec<usize> {
        let mut found = Vec::from_iter(self.matching_name(&case.name, suffix));
        let mut suites = Some(&*case.suite).filter(|suite| self.has_suites && !suite.is_empty());
        while let Some(suite) = suites {
            let entries = self.matching_name(&qualified(suite, &case.name), suffix).into_iter();
            found.extend(entries.filter(|&entry| self.entries[entry].0.contains(SEPARATOR)));
            suites = suite.split_once(SEPARATOR).map(|(_outer, inner)| inner);
        }
        found
    }

    fn matching_name(&self, name: &str, suffix: &str) -> Vec<usize> {
        let mut found = self.by_text.get(name).cloned().unwrap_or_default();
        if !suffix.is_empty() {
            found.extend(self.by_text.get(&*format!("{name}{suffix}")).into_iter().flatten());
        }
        let prefixes = self.prefix_lengths.range(..=name.len()).filter_map(|&end| name.get(..end));
        for globs in prefixes.filter_map(|prefix| self.by_prefix.get(prefix)) {
            for (set, entries) in globs.sets.get_or_init(|| self.compile(&globs.entries)) {
                if glob::is_misread(name) {
                    let matches = |it| glob::parse(it).is_ok_and(|it| glob::matches(&it, name));
                    found.extend(entries.iter().filter(|&&entry| matches(self.entries[entry].0)));
                } else if set.is_match(name) {
                    found.extend(set.matches(name).into_iter().map(|index| entries[index]));
                }
            }
        }
        found
    }

    /// A set has a limited size, so a large one is halved until it fits. A pattern that is no glob
    /// is left to match as a name.
    fn compile(&self, entries: &[usize]) -> Vec<(GlobSet, Vec<usize>)> {
        let globs = entries.iter().map(|&entry| glob::parse(self.entries[entry].0));
        match globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new) {
            Ok(set) => vec![(set, entries.to_vec())],
            Err(_) if entries.len() == 1 => Vec::new(),
            Err(_) => {
                let (first, second) = entries.split_at(entries.len() / 2);
                [first, second].into_iter().flat_map(|half| self.compile(half)).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Outcome;

    #[test]
    fn a_case_is_tried_only_against_the_globs_that_start_as_it_does() {
        let patterns = (0..10_000).flat_map(|n| [format!("dir{n}/*.test"), format!("dir{n}/a")]);
        let patterns = Vec::from_iter(patterns);
        let list = XfailList::from_iter(patterns.iter().map(|pattern| (&**pattern, "")));
        assert_eq!(list.matching(&Case::new("dir7/a.test", Outcome::Failed, 0.0, ""), ""), [14]);
        let compiled = list.by_prefix.values().filter(|globs| globs.sets.get().is_some());
        assert_eq!(Vec::from_iter(compiled.flat_map(|globs| &globs.entries)), [&14]);
    }
}
