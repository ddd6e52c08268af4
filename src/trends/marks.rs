//! A test cell's results in the order of their commits, with the reruns of a commit as one.

use indexmap::IndexMap;

use crate::history::{Entry, MAIN_SERIES, TestResult};
use crate::recipe::Cell;

/// The runs of one state of the sources, oldest first. The last one decides.
#[derive(Clone)]
pub(crate) struct Mark<'a> {
    pub(crate) runs: Vec<(&'a Entry, &'a TestResult)>,
}

impl<'a> Mark<'a> {
    pub(crate) fn last(&self) -> (&'a Entry, &'a TestResult) {
        self.runs[self.runs.len() - 1]
    }

    /// Edits that are not committed show in the key alone. But so does another host's processor,
    /// which is no news while the result stays the same.
    fn takes(&self, entry: &Entry, test: &TestResult) -> bool {
        let (last, before) = self.last();
        let is_clean = entry.commit.is_some() && !entry.is_dirty() && !last.is_dirty();
        (last.commit_id(), &last.tested) == (entry.commit_id(), &entry.tested)
            && (last.key == entry.key
                || is_clean && (before.ok, &before.cases) == (test.ok, &test.cases))
    }
}

/// By series, step and cell.
pub(crate) type MarksByCell<'a> = IndexMap<(&'a str, &'a str, &'a Cell), Vec<Mark<'a>>>;

/// The marks of another series follow those of `main` up to where it began.
pub(crate) fn marks_by_cell(history: &[Entry]) -> MarksByCell<'_> {
    let mut tests = Vec::from_iter(history.iter().filter_map(|it| Some((it, it.test.as_ref()?))));
    tests.sort_by_key(|(entry, _)| entry.position());
    let mut cells = IndexMap::<_, Vec<Mark>>::new();
    for (entry, test) in tests {
        let marks = cells.entry((&*entry.series, &*entry.step, &entry.cell)).or_default();
        match marks.last_mut().filter(|mark| mark.takes(entry, test)) {
            Some(mark) => mark.runs.push((entry, test)),
            None => marks.push(Mark { runs: vec![(entry, test)] }),
        }
    }
    for index in 0..cells.len() {
        let Some((&(series, step, cell), own)) = cells.get_index(index) else { continue };
        let Some(main) = cells.get(&(MAIN_SERIES, step, cell)).filter(|_| series != MAIN_SERIES)
        else {
            continue;
        };
        let (first, _) = own[0].last();
        let base = first.commit.as_ref().and_then(|commit| commit.base.as_deref());
        let at_base =
            main.iter().rposition(|mark| base.is_some() && mark.last().0.commit_id() == base);
        let end = at_base.map_or_else(
            || main.partition_point(|it| it.last().0.position() < first.position()),
            |at| at + 1,
        );
        let before = main[end.saturating_sub(MOST_OF_MAIN)..end].to_vec();
        cells[index].splice(..0, before);
    }
    cells
}

/// Each pull request has its own copy of these.
const MOST_OF_MAIN: usize = 40;
