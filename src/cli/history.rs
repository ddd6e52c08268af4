//! `frit history`.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};

use super::options::Common;
use super::session::{self, Session};
use super::{Error, Result, output, past};
use crate::history::{Entry, Filter, History, Time};
use crate::model::fault::Fault;
use crate::recipe::{Cell, Reference};
use crate::runs::CaseLists;
use crate::{report, runs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// NAME[:axis=value,...] [default: every bench, test and diff]
    #[arg(value_name = "REFERENCE")]
    references: Vec<String>,
    #[command(flatten)]
    filter: FilterArgs,
    /// Show each configuration over time, with its geometric mean and its lasting shifts
    #[arg(long, conflicts_with_all = ["csv", "import", "cases"])]
    trends: bool,
    /// Show where the cases that match fail, since which commit, and how often they were flaky
    #[arg(long = "case", value_name = "GLOB", conflicts_with_all = ["csv", "import", "name", "metric"])]
    cases: Vec<String>,
    /// Hold geometric means against this commit, tag or branch [default: the oldest in `main`]
    #[arg(long, value_name = "REV", requires = "trends")]
    reference: Option<String>,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Add the entries of a file like the one that --json prints
    #[arg(long, value_name = "FILE", conflicts_with_all = ["references", "csv"])]
    import: Option<PathBuf>,
    /// Push this store's own entries to the first cache
    #[arg(long)]
    push: bool,
}

/// The part of the history that is wanted.
#[derive(clap::Args)]
pub(super) struct FilterArgs {
    /// Only this series
    #[arg(long, value_name = "NAME")]
    series: Vec<String>,
    /// Only what this machine ran
    #[arg(long, value_name = "NAME")]
    machine: Vec<String>,
    /// Only the commit whose name starts so
    #[arg(long, value_name = "COMMIT")]
    commit: Vec<String>,
    /// Only what ran since then: 2026-03-01, 2026-03-01T14:00:00Z, or an age such as 30d
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Only what ran before then
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// Only benchmarks, and failed or flaky test cases, whose name matches
    #[arg(long, value_name = "GLOB")]
    name: Vec<Glob>,
    /// Only benchmarks of this metric
    #[arg(long, value_name = "NAME")]
    metric: Vec<String>,
}

impl FilterArgs {
    pub(super) fn is_empty(&self) -> bool {
        let Self { series, machine, commit, since, until, name, metric } = self;
        [series, machine, commit, metric].iter().all(|values| values.is_empty())
            && name.is_empty()
            && since.or(*until).is_none()
    }

    pub(super) fn filter(&self, references: &[String]) -> Result<Filter> {
        let mut names = GlobSet::builder();
        for glob in &self.name {
            names.add(glob.clone());
        }
        session::whole_targets(references, &[])?;
        let references = references.iter().map(|text| Reference::parse(text).map_err(Error::from));
        Ok(Filter {
            references: references.collect::<Result<_>>()?,
            series: self.series.clone(),
            machines: self.machine.clone(),
            commits: self.commit.clone(),
            since: self.since,
            until: self.until,
            names: names.build().map_err(Fault::user)?,
            metrics: self.metric.clone(),
        })
    }
}

pub(super) fn run(common: &Common, args: &Args) -> Result {
    let filter = args.filter.filter(&args.references)?;
    let session = Session::open(common)?;
    let caches = session.caches(args.push)?;
    let history = History::open(&session.store, &session.project.name)?;
    let added = args.import.as_deref().map(|path| import(&history, path)).transpose()?;
    if args.push {
        runs::push_history(&history, &caches)?;
    }
    if let Some(added) = added {
        output::tell(&format!("new entries: {added}\n"));
        if common.json {
            output::document(true, &serde_json::json!({"added": added}))?;
        }
        return Ok(());
    }
    runs::pull_history(&history, &caches, &session.events)?;
    if args.trends || !args.cases.is_empty() {
        let past = past::Loaded::read(&session, &history, filter, args.reference.as_deref())?;
        return match args.trends {
            true => past.print_trends(common.json),
            false => past.print_cases(
                &session,
                &CaseLists::new(&history, &caches),
                &args.cases,
                common.json,
            ),
        };
    }
    let entries = history.entries(&filter)?;
    if !entries.is_empty() {
        warn_of_unmatched(
            &args.references,
            &filter,
            entries.iter().map(|it| (&*it.step, &it.cell)),
        );
    }
    print(entries, args.csv, common.json)
}

/// Warns of each of the `references`, which `filter` has parsed, that names none of the `cells`.
pub(super) fn warn_of_unmatched<'a>(
    references: &[String],
    filter: &Filter,
    cells: impl Iterator<Item = (&'a str, &'a Cell)> + Clone,
) {
    for (text, reference) in references.iter().zip(&filter.references) {
        if !cells.clone().any(|(step, cell)| reference.selects(step, cell)) {
            output::warn(&format!("no result matches `{text}`"));
        }
    }
}

fn import(history: &History, path: &Path) -> Result<usize> {
    let entries = runs::read_history(&fs_err::read(path).map_err(Fault::user)?);
    let refuse = |why| Fault::user(format!("cannot import {}: {why}", path.display()));
    Ok(history.add(&entries.map_err(refuse)?)?)
}

fn print(entries: Vec<Entry>, csv: bool, json: bool) -> Result {
    #[derive(serde::Serialize)]
    struct Listed {
        entries: Vec<Entry>,
    }
    if entries.is_empty() {
        output::tell(
            "nothing in the history matches; `frit bench`, `frit test` and `frit diff` add to it\n",
        );
    }
    if json {
        output::document(true, &Listed { entries })?;
    } else if csv {
        output::data(|out| report::history_csv(&entries, out))?;
    } else {
        output::print(&report::history_tables(&entries))?;
    }
    Ok(())
}
