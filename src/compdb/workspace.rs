//! Fills the lasting folder that a database points into, and keeps it up to date.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};

use regex::bytes::{Captures, Regex};

use super::commands::{self, Command};
use super::paths::{HostPaths, resolve};
use crate::exec::{Entry, Job, Persistence, SandboxExecutor};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::tree::{Builder, Node};
use crate::plan::{Graph, Input, NodeId, Work};
use crate::recipe::Origin;
use crate::schedule::Context;
use crate::store::{At, Store};
use crate::sys::{self, FolderHandle, Kind, remove_tree};

const VERSION: u32 = 1;
const DATABASE: &str = "compile_commands.json";
/// Of no use to an editor. It would also try to load a precompiled header, and fail.
const BINARIES: [&str; 4] = ["o", "a", "pch", "gch"];
const SOURCES: [&str; 9] = ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc"];

/// Returns the database of `job`, which is the script of the cell `id`.
pub(crate) fn make(cx: &Context, graph: &Graph, id: NodeId, job: Job) -> Result<Vec<Command>> {
    let job = Job { persistence: Persistence::Caches, ..job };
    let (Some(script), Work::Script(planned)) = (job.script(), &graph[id].work) else {
        return Err(Fault::user("only a step with a script has a compilation database"));
    };
    let held = cx.store.state_dir("compdb", cx.cell_id(&job.label))?;
    let top = fs_err::canonicalize(held.path())?;
    let own = |(name, input): (_, _)| Some((format!("{name}"), own_folder(graph, input)?));
    let mut inputs = BTreeMap::from_iter(planned.inputs.iter().filter_map(own));
    let workdir = script.workdir.as_ref().and_then(|name| inputs.get(name)).cloned();
    // Copies, and not links to the store's files, since an editor may save over them.
    for (name, node) in &script.inputs {
        if !inputs.contains_key(name) {
            let place = top.join("in").join(name).join(name);
            refresh(&place, &format!("{node:?}"), || Ok(cx.store.copy_out(node, &place)?))?;
            inputs.insert(name.clone(), place);
        }
    }
    let search = script.env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
    let search = search.split(':').map(PathBuf::from).collect();
    let paths =
        HostPaths { root: top.join("root"), build: top.join("build"), inputs, workdir, search };
    if !paths.inputs.values().chain([&top]).all(|path| path.to_str().is_some()) {
        return Err(Fault::user(
            "JSON cannot hold the path of the store or of a source: it is not UTF-8",
        ));
    }
    refresh(&paths.root, &format!("{:?}", script.root), || copy_root(cx.store, script, &paths))?;

    let id = format!("{} {:?}", job.derivation.key(), paths.inputs);
    let mut status = 0;
    refresh(&paths.build, &id, || {
        status = run_script(cx, &job, script, &paths.build)?;
        adapt(&paths.build, &paths, true)
    })?;
    if status != 0 {
        remove_tree(&marker(&paths.build))?;
    }
    let database = find_database(&paths.build)?.ok_or_else(|| no_database(&job.label, status))?;
    if status != 0 {
        cx.events
            .warn(format!("the script ended with status {status}: generated files may be lacking"));
    }
    commands::for_host(&database, &paths).map_err(|cause| {
        Fault::step(format!("the {DATABASE} of `{}` is damaged: {cause}", job.label))
    })
}

/// The user's folder that an input is a snapshot of, if its files are at the same paths there.
fn own_folder(graph: &Graph, input: &Input) -> Option<PathBuf> {
    let Input::One(edge) = input else { return None };
    let Work::Source(source) = &graph[edge.node].work else { return None };
    let folder = match &source.origin {
        Origin::Path(folder) => folder.as_path(),
        Origin::Git { url, reference, .. } if reference == ":worktree" => Path::new(url),
        _ => return None,
    };
    let is_plain = folder.is_dir() && source.strip == 0 && source.patches.is_empty();
    let inner = source.subdir.to_path_buf().join(edge.sub_path.to_path_buf());
    is_plain.then(|| folder.join(inner).canonicalize().ok())?
}

/// Has `fill` make `place` anew, unless it was made for the same `contents`.
fn refresh(place: &Path, contents: &str, fill: impl FnOnce() -> Result<()>) -> Result<()> {
    let id = format!("{VERSION} {}", Digest::of(format!("{place:?} {contents}").as_bytes()));
    let marker = marker(place);
    if std::fs::read_to_string(&marker).is_ok_and(|made| made == id) {
        return Ok(());
    }
    [&*marker, place].into_iter().try_for_each(|old| remove_tree(old).at("remove", old))?;
    place.parent().map(fs_err::create_dir_all).transpose()?;
    fill()?;
    Ok(fs_err::write(marker, id)?)
}

fn marker(place: &Path) -> PathBuf {
    place.with_added_extension("made")
}

fn copy_root(store: &Store, script: &Script, paths: &HostPaths) -> Result<()> {
    let mut root = Builder::default();
    for layer in &script.root {
        root.overlay(&store.tree(*layer)?).map_err(crate::store::Error::from)?;
    }
    store.copy_out(&Node::Dir(store.add_tree(&root.finish())?), &paths.root)?;
    adapt(&paths.root, paths, false)
}

fn run_script(cx: &Context, job: &Job, script: &Script, build: &Path) -> Result<u8> {
    fs_err::create_dir(build)?;
    cx.store.hand_to_steps(build)?;
    if let Some(Node::Dir(digest)) = script.workdir.as_ref().and_then(|it| script.inputs.get(it)) {
        cx.store.copy_for_step(&cx.store.tree(*digest)?, build)?;
    }
    let env = [("CMAKE_EXPORT_COMPILE_COMMANDS", "ON"), ("FRIT_COMPDB", "1")];
    let env = env.map(|(name, value)| (name.into(), value.into())).into();
    let entry = Entry { env, build: Some(build.to_owned()), ..Entry::default() };
    cx.events.note(format!("running the script of {}, for the files that it generates", job.label));
    let _devices = cx.realizer.hold_devices(&[job])?;
    SandboxExecutor::new(cx.store, &cx.project.name, cx.events, cx.stop).enter(job, entry, |_| ())
}

/// Moves the absolute links in `top` to the host. In the build folder it does the same for the
/// `#include` lines of generated files, and removes object files.
fn adapt(top: &Path, paths: &HostPaths, is_build: bool) -> Result<()> {
    let include = Regex::new(r#"(?m-u)^(\s*#\s*include\s*["<])(/[^">\n]+)"#).expect("it is valid");
    let moved = |path: &[u8]| paths.of_source(&resolve(Path::new("/"), sys::path_of(path)));
    let here = FolderHandle::current();
    walk(top, |path, kind| {
        let has_ending = |all: &[&str]| all.iter().any(|it| path.extension() == Some(it.as_ref()));
        match kind {
            Kind::Link => {
                let target = here.read_link(path).at("read", path)?;
                if target.starts_with(b"/") {
                    fs_err::remove_file(path)?;
                    here.create_link(path, sys::bytes_of(&moved(&target))).at("create", path)?;
                }
            }
            Kind::File if is_build && has_ending(&BINARIES) => fs_err::remove_file(path)?,
            Kind::File if is_build && has_ending(&SOURCES) => {
                let text = fs_err::read(path)?;
                let line =
                    |found: &Captures| [&found[1], sys::bytes_of(&moved(&found[2]))].concat();
                if let std::borrow::Cow::Owned(text) = include.replace_all(&text, line) {
                    fs_err::remove_file(path)?;
                    fs_err::write(path, text)?;
                }
            }
            _ => {}
        }
        Ok(true)
    })
}

/// Returns the bytes of the database that is nearest to the top of the build folder.
fn find_database(build: &Path) -> Result<Option<Vec<u8>>> {
    let mut found = None;
    walk(build, |path, kind| {
        if kind == Kind::File && path.ends_with(DATABASE) {
            let mut file = FolderHandle::current().open_file(path).at("open", path)?;
            file.read_to_end(found.insert(Vec::new())).at("read", path)?;
        }
        Ok(found.is_none())
    })?;
    Ok(found)
}

/// Calls `see` for each entry, level by level, until it returns false. It follows no link.
fn walk(top: &Path, mut see: impl FnMut(&Path, Kind) -> Result<bool>) -> Result<()> {
    let (here, mut ahead) = (FolderHandle::current(), VecDeque::from([top.to_owned()]));
    while let Some(folder) = ahead.pop_front() {
        let mut entries =
            here.open_folder(&folder).and_then(|it| it.entries()).at("list", &folder)?;
        entries.sort();
        for path in entries.into_iter().map(|(name, _)| folder.join(name)) {
            match here.unprotect(&path).at("open", &path)?.kind {
                Kind::Folder => ahead.push_back(path),
                kind if !see(&path, kind)? => return Ok(()),
                _ => {}
            }
        }
    }
    Ok(())
}

fn no_database(label: &str, status: u8) -> Fault {
    match status {
        0 => Fault::user(format!("the script of `{label}` leaves no {DATABASE} in /build")).help(
            "CMake and Meson write one; with make use `bear -- make`, and with plain ninja `ninja -t compdb`",
        ),
        _ => Fault::step(format!("the script of `{label}` ended with status {status}, before it wrote {DATABASE}")),
    }
}
