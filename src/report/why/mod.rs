//! Says why a cell would run, or ran, by comparing its derivation with that of an earlier result.

mod fields;
mod files;
mod history;
mod inputs;

use std::fmt::Write;

use foldhash::HashSet;
pub(crate) use history::Place;
use history::{History, Past};
use serde::Serialize;

use crate::history::Time;
use crate::model::derivation::Derivation;
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::model::tree::Node;
use crate::plan::{Edge, NodeId, Work};
use crate::recipe::Kind;
use crate::results::printable;
use crate::schedule::{Context, Run, Settled};

/// How many reasons, or lines of a diff, are shown in one place unless all are asked for.
const MOST_SHOWN: usize = 12;

#[derive(Serialize)]
pub(crate) struct Explanation {
    step: String,
    status: Status,
    key: Option<Digest>,
    summary: String,
    against: Option<Earlier>,
    reasons: Vec<Reason>,
}

/// The result that a cell is compared with.
#[derive(Serialize)]
struct Earlier {
    key: Digest,
    host: String,
    finished: String,
    place: Place,
}

#[derive(Debug, Serialize)]
struct Reason {
    about: About,
    /// The field's path, the step's reference, or the file's path.
    name: String,
    text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diff: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reasons: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
enum About {
    Field,
    Step,
    File,
    Note,
}

impl Reason {
    fn new(about: About, name: impl ToString, text: String) -> Self {
        Self { about, name: name.to_string(), text, diff: Vec::new(), reasons: Vec::new() }
    }

    fn note(text: impl Into<String>) -> Self {
        Self::new(About::Note, "", text.into())
    }
}

pub(crate) struct Explainer<'a> {
    cx: &'a Context<'a>,
    /// A look, with `Options::explain`.
    run: &'a Run,
    history: History<'a>,
    /// Each change of an input is explained once, however many ways lead to it.
    followed: HashSet<(Edge, Option<Node>)>,
}

impl<'a> Explainer<'a> {
    /// With `only`, earlier results are taken from that place alone.
    pub(crate) fn new(
        cx: &'a Context<'a>,
        run: &'a Run,
        only: Option<Place>,
    ) -> Result<Self, Fault> {
        Ok(Self { cx, run, history: History::new(cx, only)?, followed: HashSet::default() })
    }

    pub(crate) fn explain(&mut self, id: NodeId) -> Result<Explanation, Fault> {
        self.followed.clear();
        let unknown = Settled::new(Status::Skipped);
        let settled = self.run.cell(id).unwrap_or(&unknown);
        let (past, mut reasons) = self.since_last(id)?;
        if let (Kind::Source, Some(past), Some(output)) =
            (self.run.graph[id].kind, &past, settled.usable())
        {
            let whole = Edge { node: id, sub_path: Default::default() };
            reasons.extend(self.files(
                &whole,
                &Node::Dir(past.record.output),
                &Node::Dir(output),
            )?);
        }
        let against = past.map(|Past { record, place, .. }| {
            let finished = Time::from_seconds(record.finished).to_second();
            Earlier { key: record.key, host: record.builder, finished, place }
        });
        let (step, summary) = (self.run.graph[id].label(), self.summary(id, settled));
        Ok(Explanation {
            step,
            status: settled.status,
            key: settled.key,
            summary,
            against,
            reasons,
        })
    }

    fn summary(&self, id: NodeId, settled: &Settled) -> String {
        let because = settled.because.map(|input| self.run.graph[input].label());
        match (settled.status, because, &settled.fault) {
            (Status::Cached | Status::Ran, ..) => "is up to date".into(),
            (Status::Fetched, ..) => "is up to date in a cache".into(),
            (Status::Unplaced, ..) => format!("needs {}", settled.needs.join(", ")),
            (_, _, Some(fault)) => format!("fails: {fault}"),
            _ if self.run.graph[id].kind == Kind::Bench => {
                "will run: a bench is never cached".into()
            }
            (Status::Pending, Some(input), _) => format!("may run, after `{input}`"),
            (Status::Pending, None, _) => "will run".into(),
            (_, Some(input), _) => match self.first_fault(id) {
                Some((label, fault)) => format!("cannot run: `{label}` fails: {fault}"),
                None => format!("cannot run without `{input}`"),
            },
            _ => "cannot run".into(),
        }
    }

    fn first_fault(&self, id: NodeId) -> Option<(String, &'a Fault)> {
        let run = self.run;
        let last = std::iter::successors(Some(id), |id| run.cell(*id)?.because).last()?;
        Some((run.graph[last].label(), run.cell(last)?.fault.as_ref()?))
    }

    /// The task that speaks for the cell: the first that has no result, or else the first.
    fn task(&self, id: NodeId) -> Option<(&'a str, &'a Derivation)> {
        let settled = self.run.cell(id)?;
        let is_open = |(_, derivation): &&(String, std::sync::Arc<Derivation>)| {
            let key = derivation.key();
            settled.hits.iter().all(|hit| hit.key != key)
        };
        let tasks = &settled.derivations;
        let (label, derivation) = tasks.iter().find(is_open).or(tasks.first())?;
        Some((label, derivation))
    }

    /// Compares the cell with the last result that it had in another state.
    fn since_last(&mut self, id: NodeId) -> Result<(Option<Past>, Vec<Reason>), Fault> {
        let (node, task) = (&self.run.graph[id], self.task(id));
        let label = match task {
            Some((label, _)) if node.kind != Kind::Diff => label.to_owned(),
            _ => node.label(),
        };
        let is_open = self.run.cell(id).and_then(Settled::usable).is_none();
        let now = task.map(|(_, derivation)| fields::of(&derivation.encode()));
        let (same, other): (Vec<Past>, _) = (self.history.of(&label)?.into_iter())
            .partition(|past| now.as_ref().is_some_and(|now| fields::are_alike(&past.fields, now)));
        let mut reasons = Vec::new();
        if let Some(same) = same.first().filter(|_| is_open && node.kind != Kind::Bench) {
            reasons.push(Reason::note(why_not_reused(same)));
        }
        let Some(past) = other.into_iter().next() else {
            if reasons.is_empty() {
                reasons.push(Reason::note(self.history.nothing_found(is_open)));
            }
            return Ok((None, reasons));
        };
        reasons.extend(self.compare(id, &past)?);
        Ok((Some(past), reasons))
    }

    /// All that differs between the cell as it is and one of its earlier results.
    fn compare(&mut self, id: NodeId, past: &Past) -> Result<Vec<Reason>, Fault> {
        let (node, task) = (&self.run.graph[id], self.task(id));
        // A diff that is yet to compare its partitions has no derivation for the whole.
        let task = task.filter(|(label, _)| node.kind != Kind::Diff || *label == node.label());
        let mut reasons = task.map_or_else(Vec::new, |(_, derivation)| {
            fields::differences(&past.fields, &fields::of(&derivation.encode()))
        });
        match (&node.work, task) {
            (Work::Script(planned), Some((_, Derivation::Script(now)))) => {
                reasons.extend(self.root(&planned.root, &now.root, past)?);
                reasons.extend(self.inputs(planned, now, past)?);
            }
            (Work::Diff(diff), _) => reasons.extend(self.partitions(&node.label(), diff, past)?),
            _ => {}
        }
        Ok(reasons)
    }
}

/// For a result of the very derivation that the cell has now, give or take `--incremental`.
fn why_not_reused(same: &Past) -> String {
    match &same.failure {
        Some(reason) => format!("it failed last time, and a failure is never cached: {reason}"),
        None if fields::is_tainted(&same.fields) => {
            "its last result was made with --incremental, and serves only runs with that flag"
                .into()
        }
        None => "its last result no longer counts: it is incomplete, or a pin rules it out".into(),
    }
}

impl Explanation {
    pub(crate) fn to_text(&self, all: bool) -> String {
        let mut text = format!("{}\n", printable(&format!("{} {}", self.step, self.summary)));
        let (notes, changes) = self.reasons.split_at(
            self.reasons.iter().take_while(|one| matches!(one.about, About::Note)).count(),
        );
        let most = if all { usize::MAX } else { MOST_SHOWN };
        write_reasons(&mut text, notes, 1, most);
        if let Some(Earlier { host, finished, place, .. }) = &self.against {
            let place = if *place == Place::Cache { "the cache's result" } else { "the result" };
            let _ = writeln!(text, "  since {place} from {} at {finished}:", printable(host));
        }
        write_reasons(&mut text, changes, 2, most);
        text
    }
}

fn write_reasons(text: &mut String, reasons: &[Reason], depth: usize, most: usize) {
    let indent = "  ".repeat(depth);
    for reason in reasons.iter().take(most) {
        let _ = writeln!(text, "{indent}{}", printable(&reason.text));
        for line in reason.diff.iter().take(most) {
            let _ = writeln!(text, "{indent}  {}", printable(&line.replace('\t', "    ")));
        }
        if reason.diff.len() > most {
            let _ = writeln!(text, "{indent}  ...");
        }
        write_reasons(text, &reason.reasons, depth + 1, most);
    }
    if reasons.len() > most {
        let _ = writeln!(text, "{indent}and {} more; --all shows them", reasons.len() - most);
    }
}
