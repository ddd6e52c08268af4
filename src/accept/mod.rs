//! `frit test --accept`: makes each `xfail_file` agree with the results of a run.
//!
//! | file | job |
//! |---|---|
//! | `edits` | which patterns must be added, narrowed or removed, in which cells |
//! | `cover` | a set of cells as the `when` of some entries |
//! | `document` | those edits in the file's text, with its comments |

mod cover;
mod document;
mod edits;

use std::io::Write;

use edits::{Edits, Observed};
use foldhash::HashMap;
use indexmap::IndexMap;

use crate::model::error::Result;
use crate::model::event::Status;
use crate::model::fault::Fault;
use crate::plan::{Target, Work};
use crate::recipe::{Kind, Project, XfailFile};
use crate::results::Outcome;
use crate::schedule::{Context, Goal, Options, Run, StoredFailures};

pub(crate) type Schedule<'a> = &'a dyn Fn(&Context, &[Target], Goal) -> Result<Run>;

/// Gets the results of `targets`, rewrites their files, and judges the same results again.
/// `reload` reads the recipes anew.
pub(crate) fn accept(
    cx: &Context,
    (targets, goal): (&[Target], Goal),
    schedule: Schedule,
    reload: &dyn Fn() -> Result<Project>,
) -> Result<Run> {
    let options = &Options { stored_failures: StoredFailures::Complete, ..cx.options.clone() };
    let mut first = schedule(&Context { options, ..*cx }, targets, goal)?;
    if cx.stop.is_cancelled() || first.recipe_error.is_some() {
        return Ok(first);
    }
    let mut is_changed = false;
    for (file, observed) in by_file(cx, &first).into_values() {
        let cells = all_cells(cx, file, schedule)?;
        let rewritten = Edits::of(&cells, &observed).and_then(|edits| rewrite(cx, file, &edits));
        is_changed |= rewritten.unwrap_or_else(|fault| {
            first.faults.push(fault);
            false
        });
    }
    let run = if is_changed {
        let stored_failures = StoredFailures::All;
        let options = &Options { stored_failures, rerun: false, check: false, ..options.clone() };
        let second = schedule(&Context { project: &reload()?, options, ..*cx }, targets, goal)?;
        with_work_of(second, first)
    } else {
        first
    };
    warn_of_the_rest(cx, &run);
    Ok(run)
}

type ByFile<'a> = IndexMap<&'a std::path::Path, (&'a XfailFile, Vec<Observed>)>;

/// Only a report that lists all its cases says anything of them.
fn by_file<'a>(cx: &Context<'a>, run: &Run) -> ByFile<'a> {
    let mut files = ByFile::new();
    for one in &run.selected {
        let (node, result) = (&run.graph[one.node], run.cell(one.node));
        if let Some(file) = cx.project.xfail_files.get(&node.name)
            && let Some(result) = result
            && let Some(judged) = &result.tests
            && judged.is_whole
            && judged.counts.failed + judged.counts.xpass > 0
        {
            let (_, cells) = files.entry(file.path.as_path()).or_insert((&**file, Vec::new()));
            let is_partial = !result.partial.is_empty();
            cells.push(Observed { label: node.label(), judged: judged.clone(), is_partial });
        }
    }
    files
}

/// Every cell that the file speaks of, whether or not it has run.
fn all_cells(cx: &Context, file: &XfailFile, schedule: Schedule) -> Result<Vec<edits::TestCell>> {
    let steps = file.steps.iter().map(|step| Target::parse(step));
    let options = &Options { rerun: false, check: false, ..cx.options.clone() };
    let steps = steps.collect::<std::result::Result<Vec<_>, _>>()?;
    let planned = schedule(&Context { options, ..*cx }, &steps, Goal::Lists)?;
    if let Some(unknown) = planned.blocked.first() {
        let (name, label) = (&file.source.name, unknown.label());
        let text = format!("{name} stays as it is, since the cells of `{label}` are not known");
        return Err(Fault::step(text).into());
    }
    let nodes = planned.selected.iter().map(|one| &planned.graph[one.node]);
    let cells = nodes.filter_map(|node| {
        let Work::Script(script) = &node.work else { return None };
        let (step, cell) = (node.name.clone(), node.cell.clone());
        Some(edits::TestCell { step, cell, spec: script.spec.clone() })
    });
    Ok(cells.collect())
}

/// Returns whether the file has changed.
fn rewrite(cx: &Context, file: &XfailFile, edits: &Edits) -> std::result::Result<bool, Fault> {
    let name = &file.source.name;
    let text = document::edited(&file.source.text, edits)
        .map_err(|why| Fault::user(format!("{name} stays as it is: {why}")))?;
    if edits.is_empty() {
        return Ok(false);
    }
    if !file.is_current() {
        let fault =
            Fault::user(format!("{name} was edited while the tests ran, and stays as it is"));
        return Err(fault.help("the results are stored, so a second `--accept` is quick"));
    }
    if file.source.included.is_some() {
        let fault = Fault::user(format!("{name} belongs to an included repository"));
        return Err(fault.help("give the step an `xfail_file` in this project"));
    }
    replace(&file.path, &text)
        .map_err(|error| Fault::machine(format!("cannot write {name}: {error}")))?;
    cx.events.note(format!("{name}: {}", edits.summary()));
    Ok(true)
}

/// Replaces the file in one move. Its mode, line ends and UTF-8 byte order mark stay.
fn replace(path: &std::path::Path, text: &str) -> std::io::Result<()> {
    let (old, folder) = (std::fs::read(path).unwrap_or_default(), path.parent().unwrap_or(path));
    std::fs::create_dir_all(folder)?;
    let mut file = crate::sys::temporary_file(folder, ".frit.xfail.")?;
    if let Ok(metadata) = path.metadata() {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    let mark = if old.starts_with("\u{feff}".as_bytes()) { "\u{feff}" } else { "" };
    let line_end = if old.contains(&b'\r') { "\r\n" } else { "\n" };
    write!(file, "{mark}{}", text.replace('\n', line_end))?;
    file.as_file().sync_all()?;
    crate::sys::persist(file, path)
}

/// `second` has only looked up what `first` ran. Together they are one run.
fn with_work_of(mut second: Run, first: Run) -> Run {
    let earlier = first.results().map(|(_, node, result)| (node.label(), result));
    let earlier: HashMap<_, _> = earlier.collect();
    for (node, result) in second.graph.nodes.iter().zip(&mut second.cells) {
        let Some(result) = result else { continue };
        let delay = |(start, end)| (start + first.seconds, end + first.seconds);
        result.span = result.span.map(delay);
        let Some(earlier) = earlier.get(&node.label()).filter(|it| it.key == result.key) else {
            continue;
        };
        result.span = result.span.or(earlier.span);
        result.status = match (result.status, earlier.status) {
            (Status::Cached, Status::Failed) if earlier.span.is_some() => Status::Ran,
            (Status::Cached, made @ (Status::Ran | Status::Fetched)) => made,
            (status, _) => status,
        };
    }
    second.seconds += first.seconds;
    let more =
        Vec::from_iter(first.faults.iter().filter(|it| !second.faults.contains(it)).cloned());
    second.faults.extend(more);
    second
}

fn warn_of_the_rest(cx: &Context, run: &Run) {
    let tests = run.results().filter(|(_, node, _)| node.kind == Kind::Test);
    for (_, node, result) in tests.filter(|(.., it)| it.fault.is_some() && !it.lacks_match) {
        let mut cases = result.tests.iter().flat_map(|judged| &judged.cases);
        let why = if !cx.project.xfail_files.contains_key(&node.name) {
            "its step has no `xfail_file`"
        } else if !result.tests.as_ref().is_some_and(|judged| judged.is_whole) {
            "its report may lack cases, or does not explain how it ended"
        } else if run.faults.is_empty() && cases.any(|case| case.outcome == Outcome::Xpass) {
            match result.partial.is_empty() {
                true => "the recipe or the runner itself expects a case to fail",
                false => "a glob, the recipe or the runner expects a case to fail; try a whole run",
            }
        } else {
            continue;
        };
        cx.events.warn(format!("--accept cannot mend `{}`: {why}", node.label()));
    }
}
