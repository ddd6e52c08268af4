//! What is shown of a failed cell's log, and the place in the checkout that it names.

use std::io::BufReader;
use std::path::{Component, Path, PathBuf};

use crate::model::tree::File;
use crate::plan::{Input, Node, Work};
use crate::recipe::Origin;
use crate::results::{Excerpt, Outcome, error_location};
use crate::schedule::{CellResult, Run};
use crate::store::{Hit, Store, log_end, stored_logs};
use crate::sys::RealPath;

const END_BYTES: u64 = 32 * 1024;

/// How many failed shards have the ends of their logs shown.
const MOST_SHARDS: usize = 8;

/// The end of the log of each shard that failed, and the excerpt of the first. `None` if the store
/// lacks them.
pub(super) fn of_failure(store: &Store, result: &CellResult) -> Option<(String, String)> {
    let is_failed = |(_, hit): &(usize, &Hit)| store.failure(hit.key).is_ok_and(|it| it.is_some());
    let mut shards =
        Vec::from_iter(result.hits.iter().enumerate().filter(is_failed).take(MOST_SHARDS));
    // A runner may exit 0 and list a failure, so that its shard is stored as a pass.
    if shards.is_empty() {
        shards.extend(result.hits.iter().enumerate().take(MOST_SHARDS));
    }
    let logs = Vec::from_iter(shards.into_iter().filter_map(|(index, hit)| {
        let file = stored_logs(store, hit.notes).ok()?.pop()?;
        Some((index, file, end_of(store, &file)?))
    }));
    let (_, file, end) = logs.first()?;
    let ends = logs.iter().map(|(index, _, end)| match logs.len() {
        1 => end.clone(),
        _ => format!("== shard {} of {} ==\n{end}", index + 1, result.hits.len()),
    });
    Some((Vec::from_iter(ends).join("\n"), excerpt(store, result, file, end)?))
}

fn end_of(store: &Store, file: &File) -> Option<String> {
    let text = log_end(store, file, END_BYTES).ok()?;
    // A line that was drawn over, as progress meters do, shows as it ended.
    let lines: Vec<&str> = text.lines().filter_map(|line| line.rsplit('\r').next()).collect();
    Some(lines.join("\n"))
}

/// A suite's log also has the errors of cases that pass or are expected to fail. So what the first
/// failed case itself printed comes first.
fn excerpt(store: &Store, result: &CellResult, log: &File, end: &str) -> Option<String> {
    let tests = result.tests.as_ref();
    let cases = tests.iter().filter(|tests| !tests.cut_short).flat_map(|tests| &tests.cases);
    let mut failed = cases.filter(|case| case.outcome == Outcome::Failed);
    if let Some(case) = failed.next() {
        let own = Excerpt::of(case.message.as_bytes()).ok()?;
        if own.has_cause || own.text.contains('\n') {
            return Some(own.text);
        }
    }
    let excerpt = match tests.is_some_and(|tests| tests.counts.xfail > 0) {
        true => Excerpt::end_of(end.as_bytes()),
        false => Excerpt::of(BufReader::with_capacity(1 << 16, store.open_file(log).ok()?)),
    };
    Some(excerpt.ok()?.text)
}

/// The file of a local source, and its line, that the first error in the excerpt of `node` names.
pub(crate) fn locate_error(run: &Run, node: &Node, excerpt: &str) -> Option<(PathBuf, u32)> {
    let (Work::Script(script), (named, line)) = (&node.work, error_location(excerpt)?) else {
        return None;
    };
    let mut seen = Vec::new();
    for part in Path::new("/build").join(named).components() {
        match part {
            Component::Normal(name) => seen.push(name.to_str()?.to_owned()),
            Component::ParentDir => drop(seen.pop()),
            _ => {}
        }
    }
    let (name, rest) = match &seen[..] {
        [top, name, rest @ ..] if top == "in" => (name.as_bytes(), rest),
        [top, rest @ ..] if top == "build" => (script.spec.workdir.as_ref()?.as_bytes(), rest),
        _ => return None,
    };
    let (_, Input::One(edge)) = script.inputs.iter().find(|(it, _)| it.as_bytes() == name)? else {
        return None;
    };
    let Work::Source(source) = &run.graph[edge.node].work else { return None };
    let mut path = match &source.origin {
        _ if source.strip > 0 => return None,
        Origin::Path(folder) => folder.clone(),
        Origin::Git { url, .. } if Path::new(url).is_absolute() => url.into(),
        _ => return None,
    };
    path.extend([source.subdir.to_path_buf(), edge.sub_path.to_path_buf()]);
    path.extend(rest);
    let path = path.components().as_path().real_path().ok()?;
    path.is_file().then_some((path, line))
}
