//! Which commit of a line to try next. No I/O.

use std::ops::Range;

use serde::Serialize;

/// What a trial showed of a commit.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mark {
    Good,
    Bad,
    /// Something that the step needs does not build there, or the chosen cases do not run.
    Skipped,
}

impl Mark {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Skipped => "skipped",
        }
    }
}

/// A search through commits in order of age. The last is bad, and the one before the first is good.
pub(super) struct Search {
    /// The commits after the newest good one, and before the oldest bad one.
    between: Range<usize>,
    skipped: Vec<bool>,
}

impl Search {
    pub(super) fn new(commits: usize) -> Self {
        Self { between: 0..commits.saturating_sub(1), skipped: vec![false; commits] }
    }

    /// The commits that are worth trying, the most telling first.
    ///
    /// That is the middle of the longest stretch with no skipped commit: those that do not build
    /// come in runs, and their neighbours are likely to be wasted too.
    pub(super) fn candidates(&self) -> Vec<usize> {
        let mut open: Vec<usize> = self.between.clone().filter(|&at| !self.skipped[at]).collect();
        let longest = open.chunk_by(|a, b| a + 1 == *b).max_by_key(|stretch| stretch.len());
        let middle = longest.map_or(0, |stretch| stretch[stretch.len() / 2]);
        open.sort_by_key(|at| at.abs_diff(middle));
        open
    }

    pub(super) fn learn(&mut self, at: usize, mark: Mark) {
        match mark {
            Mark::Good => self.between.start = at + 1,
            Mark::Bad => self.between.end = at,
            Mark::Skipped => self.skipped[at] = true,
        }
    }

    /// The first bad commit is one of these.
    pub(super) fn suspects(&self) -> Range<usize> {
        self.between.start..self.between.end + 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The suspects, and how many trials it took.
    fn search(first_bad: usize, broken: &Range<usize>) -> (Range<usize>, usize) {
        let (mut search, mut trials) = (Search::new(64), 0);
        while let Some(&at) = search.candidates().first() {
            trials += 1;
            let mark = if at < first_bad { Mark::Good } else { Mark::Bad };
            search.learn(at, if broken.contains(&at) { Mark::Skipped } else { mark });
        }
        (search.suspects(), trials)
    }

    #[test]
    fn every_culprit_is_found_in_six_trials() {
        for first_bad in 0..64 {
            assert_eq!(search(first_bad, &(0..0)), (first_bad..first_bad + 1, 6));
        }
    }

    #[test]
    fn broken_commits_hide_only_the_culprits_among_or_right_after_them() {
        for start in 0..53 {
            let broken = start..start + 10;
            for first_bad in 0..64 {
                let is_hidden = (broken.start..=broken.end).contains(&first_bad);
                let expected = if is_hidden { start..start + 11 } else { first_bad..first_bad + 1 };
                assert_eq!(search(first_bad, &broken).0, expected);
            }
        }
    }
}
