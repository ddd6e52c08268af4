//! The views of the history over time, which `frit history` and `frit report` share.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde_json::json;

use super::options::Running;
use super::session::Session;
use super::{Result, output};
use crate::history::{Entry, Filter, History, MAIN_SERIES};
use crate::model::fault::Fault;
use crate::plan::{Target, Work};
use crate::recipe::{Kind, Origin, Project};
use crate::report::{self, Past};
use crate::runs::CaseLists;
use crate::schedule::Goal;
use crate::source;
use crate::trends::{CaseTable, Trend, case_tables, marks_by_cell, trends};

/// Of the series besides `main`, the page has the cases of this many: those that ran last.
const OTHER_SERIES_IN_PAGE: usize = 5;

pub(super) struct Loaded {
    /// With those of `main`, which another series is held against.
    pub(super) entries: Vec<Entry>,
    /// The series to show; all, if it is empty.
    series: Vec<String>,
    reference: Option<String>,
}

impl Loaded {
    pub(super) fn read(
        session: &Session,
        history: &History,
        mut filter: Filter,
        reference: Option<&str>,
    ) -> Result<Self> {
        let series = filter.series.clone();
        filter.series.extend((!series.is_empty()).then(|| MAIN_SERIES.to_owned()));
        let entries = history.entries(&filter)?;
        let reference = reference.map(|it| measured_commit(session, &entries, it)).transpose()?;
        Ok(Self { entries, series, reference })
    }

    fn shows(&self, series: &str) -> bool {
        self.series.is_empty() || self.series.iter().any(|it| it == series)
    }

    fn trends(&self) -> Vec<Trend<'_>> {
        let mut trends = trends(&self.entries, self.reference.as_deref());
        trends.iter_mut().for_each(|trend| trend.lines.retain(|line| self.shows(line.series)));
        trends.retain(|trend| !trend.lines.is_empty());
        trends
    }

    pub(super) fn for_page(&self, project: &Project, lists: &CaseLists) -> Past<'_> {
        let newest_first =
            self.entries.iter().rev().filter(|it| it.test.is_some()).map(|it| &*it.series);
        let others = indexmap::IndexSet::<&str>::from_iter(
            newest_first.filter(|it| *it != MAIN_SERIES && self.shows(it)),
        );
        let is_shown = |series| match others.get_index_of(series) {
            Some(index) => index < OTHER_SERIES_IN_PAGE,
            None => self.shows(series),
        };
        let marks = marks_by_cell(&self.entries);
        let cells = marks
            .iter()
            .filter(|((series, step, cell), _)| is_shown(*series) && project.has_cell(step, cell));
        let cases = case_tables(cells, &|test| lists.list(test), &|_| true);
        Past { trends: self.trends(), cases, marks }
    }

    pub(super) fn print_trends(&self, is_json: bool) -> Result {
        let trends = self.trends();
        if trends.is_empty() {
            output::tell(
                "no measurement in the history matches; `frit bench` and `frit diff` add to it\n",
            );
        }
        match is_json {
            true => Ok(output::document(true, &json!({ "trends": trends }))?),
            false => Ok(output::print(&report::trend_tables(&trends))?),
        }
    }

    /// A pattern is a glob, and also a case's exact name.
    pub(super) fn print_cases(
        &self,
        session: &Session,
        lists: &CaseLists,
        patterns: &[String],
        is_json: bool,
    ) -> Result {
        let globs = Vec::from_iter(
            patterns
                .iter()
                .filter_map(|it| crate::model::glob::parse(it).ok())
                .map(|it| it.compile_matcher()),
        );
        let is_wanted = |name: &str| {
            patterns.iter().any(|it| it == name) || globs.iter().any(|it| it.is_match(name))
        };
        let marks = marks_by_cell(&self.entries);
        let cells = marks.iter().filter(|((series, step, cell), _)| {
            self.shows(series) && session.project.has_cell(step, cell)
        });
        let tables = case_tables(cells, &|test| lists.list(test), &is_wanted);
        if tables.is_empty() {
            let fault = Fault::user(format!(
                "no case in the history matches `{}`",
                patterns.join("` or `")
            ));
            return Err(fault
                .help("a pattern stands for a whole name; `*` matches any text")
                .into());
        }
        match is_json {
            true => Ok(output::document(true, &json!({ "cases": by_case(&tables) }))?),
            false => Ok(output::print(&report::case_history(&tables))?),
        }
    }
}

fn by_case(tables: &[CaseTable]) -> Vec<serde_json::Value> {
    let mut all = IndexMap::<&str, Vec<_>>::new();
    for CaseTable { series, step, cells, states, cases } in tables {
        for (name, row) in cases {
            all.entry(name).or_default().extend(cells.iter().zip(row).filter_map(
                |(cell, state)| {
                    let mut it = json!(states[(*state)?]);
                    (it["series"], it["step"], it["cell"]) =
                        (json!(series), json!(step), json!(cell));
                    Some(it)
                },
            ));
        }
    }
    all.into_iter().map(|(name, cells)| json!({ "name": name, "cells": cells })).collect()
}

/// The commit that `reference` names: by its start, by the value of an axis that chose it, or in git.
fn measured_commit(session: &Session, entries: &[Entry], reference: &str) -> Result<String> {
    let measured = || entries.iter().filter(|it| !it.benchmarks.is_empty() && !it.is_dirty());
    let commits = BTreeSet::from_iter(measured().filter_map(Entry::commit_id));
    let by_start = Vec::from_iter(
        commits.iter().filter(|it| reference.len() >= 4 && it.starts_with(reference)),
    );
    if by_start.len() > 1 {
        return Err(
            Fault::user(format!("--reference: several commits start with `{reference}`")).into()
        );
    }
    let by_axis = measured().rev().find_map(|entry| {
        let commit = entry.commit.as_ref()?;
        commit
            .axes
            .iter()
            .any(|axis| entry.cell.get(axis) == Some(reference))
            .then_some(&*commit.id)
    });
    let named = match by_start.first().map(|it| **it).or(by_axis) {
        Some(commit) => return Ok(commit.to_owned()),
        None => commits_named(session, reference)?,
    };
    let fault = match named.first() {
        Some(commit) => Fault::user(format!(
            "--reference: `{reference}` is {commit:.10}, which has not been measured"
        ))
        .help(format!(
            "`frit bench --revisions {reference}~..{reference} --source NAME` measures it"
        )),
        None => Fault::user(format!(
            "--reference: no git source has a commit, tag or branch `{reference}`"
        )),
    };
    Ok(named.into_iter().find(|it| commits.contains(&**it)).ok_or(fault)?)
}

/// In each of the project's git sources, and in its own repository.
fn commits_named(session: &Session, reference: &str) -> Result<Vec<String>> {
    let pinning = source::Options { write_lock: false, ..session.pinning() };
    session.with_context(&session.options(&Running::default())?, pinning, |cx| {
        let planned = session.schedule(cx, &[Target::Kind(Kind::Source)], Goal::Lists)?;
        let mut urls =
            BTreeSet::from_iter(planned.graph.nodes.iter().filter_map(|node| match &node.work {
                Work::Source(source) => match &source.origin {
                    Origin::Git { url, .. } => Some(url.as_str()),
                    _ => None,
                },
                _ => None,
            }));
        urls.extend(
            cx.project
                .dir
                .ancestors()
                .find(|it| it.join(".git").exists())
                .and_then(|it| it.to_str()),
        );
        Ok(urls
            .into_iter()
            .flat_map(|url| cx.sources.commits(url, &[reference]).unwrap_or_default())
            .collect())
    })
}
