//! Decides which copies are out of date, and writes them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use foldhash::HashSet;
use rayon::prelude::*;

use super::programs;
use super::stamps::{self, CopyStamp, OutputStamps, StampsByPath};
use super::writer::Writer;
use super::written::{Made, Written, content_id, number, os_name};
use crate::model::digest::Digest;
use crate::model::event::{Events, Status};
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Node, TreePath};
use crate::plan::{self, Selected, folder_name};
use crate::recipe::Kind;
use crate::schedule::Run;
use crate::store::{At, Store};
use crate::sync::locked;

const FOLDER: &str = "frit-out";
const STAMPS: &str = "stamps";
const WRITTEN: &str = ".frit-written";

/// A copy that is to be written.
struct Due {
    path: PathBuf,
    part: Node,
    /// See [`Written::reference`].
    reference: u64,
    from: plan::Edge,
}

pub(crate) struct Copies {
    top: PathBuf,
    /// `top` is `--out`, and not `frit-out`.
    chosen_by_user: bool,
    stamps: OutputStamps,
    /// The copies that were found to be right already, and what each holds.
    current: RefCell<Vec<(OsString, Digest)>>,
}

impl Copies {
    /// `all` says that most earlier copies are likely to be asked for again.
    pub(crate) fn open(
        store: &Store,
        project: &Path,
        out: Option<&Path>,
        all: bool,
    ) -> Result<Self> {
        let top = out.map_or_else(|| Ok(project.join(FOLDER)), std::path::absolute)?;
        let checked = (all && out.is_none()).then(|| top.clone());
        let stamps = OutputStamps::load(state_dir(store, &top)?.path().join(STAMPS), checked);
        Ok(Self { top, chosen_by_user: out.is_some(), stamps, current: RefCell::default() })
    }

    /// Whether `write` will need the bytes of `part`.
    pub(crate) fn is_due(&self, node: &plan::Node, sub_path: &TreePath, part: &Node) -> bool {
        let (Ok(path), false) = (self.path_for(node, sub_path, true, true), self.chosen_by_user)
        else {
            return true;
        };
        let holds = content_id(part);
        let is_current = self.stamps.is_current(&path, holds);
        if is_current {
            self.current.borrow_mut().push((path.into(), holds));
        }
        !is_current
    }

    fn path_for(
        &self,
        node: &plan::Node,
        sub_path: &TreePath,
        by_step: bool,
        by_cell: bool,
    ) -> Result<PathBuf> {
        let mut path = PathBuf::with_capacity(self.top.as_os_str().len() + 1 + node.name.len());
        path.push(&self.top);
        let step = by_step.then_some(&*node.name);
        for value in
            step.into_iter().chain(node.cell.iter().filter(|_| by_cell).map(|(_, value)| value))
        {
            path.push(folder_name(value).map_err(Fault::user)?);
        }
        if by_step {
            path.extend(sub_path.names());
        }
        Ok(path)
    }

    /// Copies each selected output, and also what a failed cell left.
    pub(crate) fn write(self, store: &Store, run: &Run, events: &Events) -> Result {
        let due = self.due(store, run)?;
        if due.is_empty() {
            return Ok(());
        }
        // Runs with different stores can share a project. Not every file system can lock a folder.
        let lock = self.top.parent().and_then(|folder| std::fs::File::open(folder).ok());
        let _ = lock.as_ref().map(std::fs::File::lock);
        let Self { top, chosen_by_user, stamps, .. } = self;
        let (state, mut stamps) = (state_dir(store, &top)?, stamps.into_map());
        // The list of `frit-out` is in it, so that it outlives `gc` and serves every store.
        let list = if chosen_by_user { state.path() } else { &top }.join(WRITTEN);
        let mut written = Written::read(&list);
        if top.exists() {
            add_stamped(store, &top, &stamps, &mut written);
        }
        let strays = &Mutex::default();
        let writer = Writer { store, chosen_by_user, reference: 0, strays };
        make_top(writer, &top, &due, &mut written)?;
        let hint = due.iter().find_map(|one| how_to_start(store, run, one));
        let copied = copy_all(writer, &top, due, &mut written);
        written.write(&list).at("write", &list)?;
        warn_of(&mut locked(strays), events);
        stamps.extend(copied?);
        hint.into_iter().for_each(|hint| events.note(hint));
        // Under `--out` no copy is ever spared.
        stamps.retain(|_, _| !chosen_by_user);
        Ok(stamps::write(&state.path().join(STAMPS), &stamps)?)
    }

    /// In the order of their paths, and none inside another.
    fn due(&self, store: &Store, run: &Run) -> Result<Vec<Due>> {
        let step = |one: &Selected| (run.graph[one.node].name.clone(), one.sub_path.clone());
        let by_step = !self.chosen_by_user
            || run.selected.iter().any(|one| step(one) != step(&run.selected[0]));
        let current = self.current.take();
        // Each selected part is found current at most once, and nothing can have changed in a run
        // that only found records.
        let is_cached =
            |one: &Selected| run.cell(one.node).is_some_and(|cell| cell.status == Status::Cached);
        if current.len() == run.selected.len() && run.selected.iter().all(is_cached) {
            return Ok(Vec::new());
        }
        let (current, mut due) = (HashSet::from_iter(current), Vec::new());
        for one in &run.selected {
            let Some(output) = run.cell(one.node).and_then(|cell| cell.output) else {
                continue;
            };
            let Ok(part @ (Node::File(_) | Node::Dir(_))) = store.node_at(output, &one.sub_path)
            else {
                continue;
            };
            let mut path = self.path_for(
                &run.graph[one.node],
                &one.sub_path,
                by_step,
                by_step || run.selected.len() > 1,
            )?;
            if path == self.top && matches!(part, Node::File(_)) && path.is_dir() {
                path.extend(one.sub_path.names().last());
            }
            // If the bytes could not be fetched, the run has reported that already.
            if !current.contains(&(path.clone().into(), content_id(&part))) && store.holds(&part)? {
                let edge = plan::Edge { node: one.node, sub_path: one.sub_path.clone() };
                let reference = number(Digest::of(run.graph.label(&edge).as_bytes()));
                due.push(Due { path, part, reference, from: edge });
            }
        }
        // A part that lies inside another comes with it.
        due.sort_by(|a, b| a.path.cmp(&b.path));
        due.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));
        Ok(due)
    }
}

/// Says how to start a program of this copy, if it has one that was linked against another root.
fn how_to_start(store: &Store, run: &Run, copy: &Due) -> Option<String> {
    let is_passed = run.cell(copy.from.node)?.usable().is_some();
    let inner = match &copy.part {
        _ if !is_passed || run.graph[copy.from.node].kind != Kind::Build => None,
        Node::Dir(digest) => programs::find_dynamic(store, *digest).ok()?,
        Node::File(file) => programs::is_dynamic(store, file).ok()?.then(PathBuf::new),
        Node::Link(_) => None,
    }?;
    let reference =
        PathBuf::from_iter(Path::new(&run.graph.label(&copy.from)).iter().chain(&inner));
    let reference = shlex::try_quote(reference.to_str()?).ok()?;
    Some(format!(
        "the copied programs need the libraries of their sandbox, and may not start on this host; `frit run {reference}` starts one there"
    ))
}

fn state_dir(store: &Store, top: &Path) -> Result<crate::store::StateDir> {
    Ok(store.state_dir("copies", Digest::of(crate::sys::bytes_of(top)))?)
}

/// Lists the copies that have only a stamp, as those of frit 0.1 do, from the trees that they hold.
fn add_stamped(store: &Store, top: &Path, stamps: &StampsByPath, written: &mut Written) {
    let mut stamps = Vec::from_iter(stamps);
    stamps.sort_unstable_by_key(|(path, _)| *path);
    for (path, stamp) in stamps {
        if let Ok(inside) = Path::new(path).strip_prefix(top)
            && written.get(inside).is_none_or(Written::is_empty)
        {
            *written.at(inside) = match store.tree(stamp.holds) {
                Ok(tree) => Written::of_tree(&tree),
                Err(_) => Written { made: Made::File(stamp.holds), ..Written::default() },
            };
        }
    }
}

/// Makes `top` a folder or a link to one, unless it is itself the one copy.
fn make_top(writer: Writer, top: &Path, due: &[Due], written: &mut Written) -> Result {
    if !top.is_dir() {
        top.parent().map(fs_err::create_dir_all).transpose()?;
        if due[0].path != top {
            writer.make_folder(top, written)?;
        }
    }
    // Git does not look behind a link, and the folder there is the user's.
    if !writer.chosen_by_user && !top.is_symlink() {
        match fs_err::File::create_new(top.join(".gitignore")) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            created => created?.write_all(b"*\n")?,
        }
    }
    Ok(())
}

/// Writes every copy that it can, and returns their stamps or the first error.
fn copy_all(
    writer: Writer,
    top: &Path,
    due: Vec<Due>,
    written: &mut Written,
) -> Result<StampsByPath> {
    let inside = |path: &Path| path.strip_prefix(top).expect("copies are in `top`").to_owned();
    let mut parents = Vec::from_iter(due.iter().flat_map(|one| {
        one.path.ancestors().skip(1).take_while(|folder| folder.starts_with(top) && *folder != top)
    }));
    parents.sort_unstable();
    parents.dedup();
    for folder in parents {
        writer.make_folder(folder, written.at(&inside(folder)))?;
    }
    let take = |one: Due| (std::mem::take(written.at(&inside(&one.path))), one);
    let mut copies = Vec::from_iter(due.into_iter().map(take));
    let copy = |(entry, Due { path, part, reference, .. }): &mut (Written, Due)| {
        // The slash has the kernel follow a link that `--out` itself names.
        let place = if path == top && top.is_dir() { top.join("") } else { path.clone() };
        Writer { reference: *reference, ..writer }.copy(part, &place, entry)?;
        Ok(stamp_of(writer.store, part, entry)?.map(|stamp| (path.clone().into(), stamp)))
    };
    let stamps: Vec<Result<_>> = copies.par_iter_mut().map(copy).collect();
    for (entry, one) in copies {
        *written.at(&inside(&one.path)) = entry;
    }
    stamps.into_iter().filter_map(Result::transpose).collect()
}

/// Returns `None` if a file of the copy was written through a link.
fn stamp_of(store: &Store, part: &Node, written: &Written) -> Result<Option<CopyStamp>> {
    let (mut inside, mut stamps) = (Vec::new(), vec![written.stamp]);
    if let Node::Dir(digest) = part {
        store.tree(*digest)?.visit(|names, _| {
            inside.push(names.iter().collect());
            stamps.push(written.get(names.iter().map(os_name)).and_then(|entry| entry.stamp));
            Ok::<_, Fault>(())
        })?;
    }
    let stamps: Option<Vec<_>> = stamps.into_iter().collect();
    Ok(stamps.map(|stamps| CopyStamp::new(content_id(part), &stamps, &inside)))
}

fn warn_of(strays: &mut [PathBuf], events: &Events) {
    strays.sort();
    let Some((first, rest)) = strays.split_first() else { return };
    let more = if rest.is_empty() { String::new() } else { format!(", as do {} more", rest.len()) };
    events.warn(format!(
        "{} is no part of the output; frit did not write it or it was changed, so it stays{more}",
        first.display()
    ));
}
