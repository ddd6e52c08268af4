//! The outcomes of a project's last runs, kept in the store for `frit report`.
//!
//! A file is named for the results in it, and its time says when they were last seen. So a run with
//! nothing to do only touches one.

use std::hash::{BuildHasher, Hash, Hasher};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indexmap::IndexMap;

use super::{CellOutcome, Outcomes};
use crate::history::MAIN_SERIES;
use crate::model::digest::Digest;
use crate::model::event::{Events, Status};
use crate::model::fault::Result;
use crate::store::Store;

const KEPT_RUNS: usize = 30;
/// The runs of other series are counted apart, so that pull requests do not push out those of `main`.
const OTHER_SERIES: &str = ".other";
const EXTENSION: &str = "zst";

pub(crate) struct SavedRuns(PathBuf);

impl SavedRuns {
    pub(crate) fn of(store: &Store, project_folder: &Path) -> Self {
        let project = Digest::of(project_folder.as_os_str().as_encoded_bytes());
        Self(store.own_path("runs").join(project.to_string()))
    }

    pub(crate) fn add(&self, outcomes: &Outcomes) -> Result {
        // A day of partial runs must not push out the last whole one.
        let mut tests = outcomes.steps.iter().filter(|it| it.tests.is_some() && it.host.is_some());
        if tests.clone().next().is_some() && tests.all(|entry| !entry.partial.is_empty()) {
            return Ok(());
        }
        let kind = if outcomes.series.is_some() { OTHER_SERIES } else { "" };
        let path = self.0.join(format!("{:016x}{kind}.{EXTENSION}", fingerprint(outcomes)));
        let touch = || crate::sys::touch(&path);
        if outcomes.timelines.is_empty() && touch().is_ok() {
            return Ok(());
        }
        fs_err::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        let mut packed = BufWriter::new(zstd::Encoder::new(&mut file, 1)?);
        serde_json::to_writer(&mut packed, &outcomes.stored(None, None))
            .map_err(std::io::Error::from)?;
        packed.into_inner().map_err(std::io::Error::from)?.finish()?;
        crate::sys::persist(file, &path)?;
        touch()?;
        let is_other = |path: &Path| {
            path.file_stem()
                .is_some_and(|it| it.as_encoded_bytes().ends_with(OTHER_SERIES.as_bytes()))
        };
        let alike = self.files().into_iter().filter(|(_, it)| is_other(it) == is_other(&path));
        for (_, old) in alike.rev().skip(KEPT_RUNS) {
            // Another process may be removing it too.
            let _ = std::fs::remove_file(old);
        }
        Ok(())
    }

    /// The latest outcome of each cell that is `wanted`, and the timelines of all the runs. Only those
    /// of `series` count, unless that is empty.
    pub(crate) fn latest(
        &self,
        events: &Events,
        series: &[String],
        wanted: impl Fn(&CellOutcome) -> bool,
    ) -> Outcomes {
        let (mut merged, mut cells) = (Outcomes::empty(), IndexMap::new());
        for (time, path) in self.files() {
            let mut run = read(&path).unwrap_or_else(|fault| {
                events.warn(format!("the run in {} is left out: {fault}", path.display()));
                Outcomes::empty()
            });
            if !series.is_empty()
                && series.iter().all(|it| it != run.series.as_deref().unwrap_or(MAIN_SERIES))
            {
                continue;
            }
            run.name_run(Some(time.into()));
            for entry in run.steps.into_iter().filter(|it| it.partial.is_empty() && wanted(it)) {
                // A run that lacked a label must not hide an earlier run's result.
                if entry.status != Status::Unplaced || !cells.contains_key(&entry.label()) {
                    cells.insert(entry.label(), entry);
                }
            }
            merged.timelines.extend(run.timelines);
            merged.errors = run.errors;
        }
        // A placeholder for unknown cells gives way to the cells.
        let listed = cells.values().filter(|entry| !entry.unlisted);
        let listed: foldhash::HashSet<String> = listed.map(|entry| entry.name.clone()).collect();
        cells.retain(|_, entry| !entry.unlisted || !listed.contains(&entry.name));
        merged.timelines.sort_by_key(|timeline| timeline.ended);
        merged.steps = cells.into_values().collect();
        merged.gather_tested();
        merged.ok = merged.merged_blame().is_none();
        merged
    }

    /// Oldest first.
    fn files(&self) -> Vec<(SystemTime, PathBuf)> {
        let entries = std::fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut files: Vec<(SystemTime, PathBuf)> = entries
            .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
            .filter(|(_, path)| path.extension().is_some_and(|found| found == EXTENSION))
            .collect();
        files.sort();
        files
    }
}

fn read(path: &Path) -> Result<Outcomes> {
    Outcomes::decode(&zstd::decode_all(std::fs::File::open(path)?)?)
}

/// The same whether a result was made or reused. It need not last: a change costs one more file.
fn fingerprint(outcomes: &Outcomes) -> u64 {
    let mut hasher = foldhash::quality::FixedState::default().build_hasher();
    outcomes.series.hash(&mut hasher);
    for entry in &outcomes.steps {
        let is_result = matches!(entry.status, Status::Ran | Status::Cached | Status::Fetched);
        let status = if is_result { "" } else { entry.status.as_str() };
        let error = entry.error.as_ref().map(|fault| &fault.message);
        let expected = entry.tests.map(|counts| counts.xfail);
        (&entry.name, &entry.cell, entry.key, entry.output, status, error, expected)
            .hash(&mut hasher);
        (&entry.tested, entry.triage.as_ref().map(|triage| &triage.changes)).hash(&mut hasher);
    }
    outcomes.errors.iter().for_each(|fault| fault.message.hash(&mut hasher));
    hasher.finish()
}
