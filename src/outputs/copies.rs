//! Decides which copies are out of date, and writes them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rayon::prelude::*;

use super::stamps::{self, CopyStamp, OutputStamps, StampsByPath};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::{Fault, Result};
use crate::model::id;
use crate::model::tree::{File, Node, TreePath};
use crate::plan::{self, Selected, folder_name};
use crate::schedule::Run;
use crate::store::{At, Store};
use crate::sys::remove_tree;

const FOLDER: &str = "frit-out";
const STAMPS: &str = "stamps";

pub(crate) struct Copies {
    top: PathBuf,
    /// Under `--out` the user may have files of their own, so only an untouched copy is replaced.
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
    pub(crate) fn write(self, store: &Store, run: &Run) -> Result<()> {
        let step = |one: &Selected| (run.graph[one.node].name.clone(), one.sub_path.clone());
        let by_step = !self.chosen_by_user
            || run.selected.iter().any(|one| step(one) != step(&run.selected[0]));
        let current = self.current.take();
        // Each selected part is found current at most once, and nothing can have changed in a run
        // that only found records.
        let is_cached =
            |one: &Selected| run.cell(one.node).is_some_and(|cell| cell.status == Status::Cached);
        if current.len() == run.selected.len() && run.selected.iter().all(is_cached) {
            return Ok(());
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
                due.push((path, part));
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        // A part that lies inside another comes with it.
        due.sort_by(|a, b| a.0.cmp(&b.0));
        due.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
        // Runs with different stores can share a project. Not every file system can lock a folder.
        let lock = self.top.parent().and_then(|folder| std::fs::File::open(folder).ok());
        let _ = lock.as_ref().map(std::fs::File::lock);
        due.iter().try_for_each(|(path, _)| self.make_parents(path))?;
        let mut earlier = self.stamps.into_map();
        let writer = Writer { store, earlier: &earlier, chosen_by_user: self.chosen_by_user };
        let made: Vec<_> = due
            .into_par_iter()
            .map(|(path, part)| Ok((writer.copy(&part, &path)?, path)))
            .collect::<Result<_>>()?;
        earlier.extend(made.into_iter().filter_map(|(copy, path)| Some((path.into(), copy?))));
        Ok(stamps::write(&state_dir(store, &self.top)?.path().join(STAMPS), &earlier)?)
    }

    /// Creates the folders above `path`. A link that an earlier copy left on the way is removed,
    /// since it could lead anywhere.
    fn make_parents(&self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        let inside: Vec<&Path> = parent
            .ancestors()
            .take_while(|folder| *folder != self.top && folder.starts_with(&self.top))
            .collect();
        for folder in inside.into_iter().rev() {
            if folder.is_symlink() || (folder.is_file() && !self.chosen_by_user) {
                fs_err::remove_file(folder)?;
            }
        }
        if !parent.is_dir() {
            fs_err::create_dir_all(parent)?;
            if !self.chosen_by_user {
                fs_err::write(self.top.join(".gitignore"), "*\n")?;
            }
        }
        Ok(())
    }
}

fn state_dir(store: &Store, top: &Path) -> Result<crate::store::StateDir> {
    Ok(store.state_dir("copies", Digest::of(crate::sys::bytes_of(top)))?)
}

struct Writer<'a> {
    store: &'a Store,
    earlier: &'a StampsByPath,
    chosen_by_user: bool,
}

impl Writer<'_> {
    /// Writes one copy. Returns `None` if it was laid over files that frit did not write.
    fn copy(&self, part: &Node, path: &Path) -> Result<Option<CopyStamp>> {
        let is_empty = || path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        let is_ours =
            || self.earlier.get(path.as_os_str()).is_some_and(|copy| copy.is_untouched(path));
        match part {
            Node::Dir(digest) if self.chosen_by_user && path.is_dir() => {
                // The folder itself stays: it may be a mount point, or someone's working folder.
                let whole = is_empty() || is_ours();
                if whole {
                    fs_err::read_dir(path)?.try_for_each(|entry| remove_tree(&entry?.path()))?;
                }
                self.lay_over(*digest, path)?;
                if !whole {
                    return Ok(None);
                }
            }
            _ if self.chosen_by_user => self.replace_file(part, path)?,
            _ => {
                remove_tree(path).at("replace", path)?;
                self.store.copy_out(part, path)?;
            }
        }
        let mut inside = Vec::new();
        if let Node::Dir(digest) = part {
            self.store.tree(*digest)?.visit(|names, _| {
                inside.push(names.iter().collect());
                Ok::<_, Fault>(())
            })?;
        }
        Ok(CopyStamp::at(path, content_id(part), &inside))
    }

    fn lay_over(&self, digest: Digest, folder: &Path) -> Result<()> {
        let dir = self.store.dir(digest)?.ok_or(crate::store::Error::Missing(digest))?;
        dir.0.iter().try_for_each(|(name, node)| {
            let path = folder.join(name);
            match node {
                Node::Dir(inner) if path.is_dir() && !path.is_symlink() => {
                    self.lay_over(*inner, &path)
                }
                _ => self.replace_file(node, &path),
            }
        })
    }

    /// As with `cp`, a file replaces a file. A file never replaces a folder, nor a folder a file.
    fn replace_file(&self, node: &Node, path: &Path) -> Result<()> {
        match std::fs::symlink_metadata(path) {
            Ok(found)
                if found.is_symlink() || (found.is_file() && !matches!(node, Node::Dir(_))) =>
            {
                fs_err::remove_file(path)?
            }
            Ok(_) => {
                return Err(Fault::user(format!("{} is in the way of the output", path.display()))
                    .help("remove it, or give `--out` another path"));
            }
            Err(_) => {}
        }
        Ok(self.store.copy_out(node, path)?)
    }
}

/// What the stamps file says a copy holds. `docs/formats.md` states the encoding.
fn content_id(part: &Node) -> Digest {
    let text = match part {
        Node::Dir(digest) => return *digest,
        Node::File(File { digest, size, executable }) => {
            format!("File(File {{ digest: {digest}, size: {size}, executable: {executable} }})")
        }
        Node::Link(target) => format!("Link(LinkTarget({}))", id::list(target.as_bytes())),
    };
    Digest::of(text.as_bytes())
}

#[test]
fn the_id_of_a_file_is_pinned() {
    let file = File { digest: Digest::from_bytes([0; 32]), size: 5, executable: true };
    assert_eq!(content_id(&Node::File(file)).short(), "bf7591a175f0");
}
