//! Installs packages with the root's own dpkg, which runs their scripts and triggers.
//!
//! The Essential packages come first, as a tree of their own that many roots share. They are
//! unpacked by frit, so that there is a dpkg to run, and then installed over themselves.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde_json::Value;

use super::order::{Order, Relations};
use super::root;
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::system::System;
use crate::model::tree::{Builder, FILE_TIME, Name, Node, Tree, TreePath};
use crate::source::error::shown;
use crate::source::version::INSTALLED_ROOT_VERSION;
use crate::source::{Context, Error, Result};
use crate::store::tarball;

const SCRIPT: &str = include_str!("install.sh");
const MOUNT_POINTS: [&str; 3] = ["dev", "in", "proc"];
const MAX_CONTROL: u64 = 1 << 20;
/// How much of the end of dpkg's output an error shows.
const SHOWN_BYTES: u64 = 2000;
const PARALLEL_WRITES: usize = 4;

/// Runs a package manager. The sandbox is in a module that sources may not import.
pub(crate) trait Installer {
    /// Returns whether the command succeeded.
    fn run(&self, installation: &Installation) -> Result<bool, Fault>;
}

/// A command to run as root, with no network, in a folder that it may change.
pub(crate) struct Installation<'a> {
    pub(crate) system: &'a System,
    pub(crate) root: &'a Path,
    /// A folder to have as `/in`.
    pub(crate) inputs: &'a Path,
    pub(crate) command: &'a [&'a str],
    pub(crate) log: &'a Path,
}

pub(super) struct Dpkg<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) installer: &'a dyn Installer,
    pub(super) system: &'a System,
}

/// Describes an installed root of these packages.
pub(super) fn builtin(tool: &str, packages: Value) -> Builtin {
    Builtin::new(tool, INSTALLED_ROOT_VERSION)
        .with("installer", Digest::of(script().as_bytes()).to_string())
        .with("packages", packages)
}

fn script() -> String {
    // A checkout may have converted the line ends.
    SCRIPT.replace("\r\n", "\n")
}

impl Dpkg<'_> {
    /// Takes what `root::unpack` gave.
    pub(super) fn install(&self, packages: &[Digest]) -> Result<Digest> {
        let relations = packages.iter().map(|package| self.relations(*package));
        let relations = relations.collect::<Result<Vec<_>>>()?;
        let order = Order::new(&relations);

        let first = order.essential();
        let trees = Vec::from_iter(first.iter().map(|&index| packages[index]));
        let base = self.context.once(builtin("essential", serde_json::json!(trees)), || {
            // Numbered afresh, since the other packages of this root must leave no trace here.
            let all = Vec::from_iter(trees.iter().copied().enumerate());
            let plan = Order::plan_of_essential(all.len());
            self.run(root::assemble(self.context.store, &trees)?, &all, &plan)
        })?;
        let rest = packages.iter().copied().enumerate().filter(|(index, _)| !first.contains(index));
        self.run(base, &Vec::from_iter(rest), &order.plan_after(&first))
    }

    fn relations(&self, package: Digest) -> Result<Relations> {
        let store = self.context.store;
        let control = match store.node_at(package, &TreePath::parse("control/control")?) {
            Ok(Node::File(file)) if file.size <= MAX_CONTROL => store.read_file(&file)?,
            // dpkg says what is wrong with such a package.
            _ => Vec::new(),
        };
        Ok(Relations::parse(&String::from_utf8_lossy(&control)))
    }

    /// Carries out `plan` on a copy of `root`, with each package as `/in/NUMBER.deb`.
    fn run(&self, root: Digest, packages: &[(usize, Digest)], plan: &str) -> Result<Digest> {
        let (context, store) = (self.context, self.context.store);
        let (inputs, folder, scratch) =
            (store.step_folder()?, store.step_folder()?, store.scratch()?);
        let log = scratch.path().join("log");
        let write = |&(number, package): &(usize, Digest)| {
            let path = inputs.path().join(format!("{number}.deb"));
            write_deb(context, &store.tree(package)?, &path)?;
            Ok::<_, Error>(store.hand_to_steps(&path)?)
        };
        crate::http::in_parallel(packages, PARALLEL_WRITES, write)?;
        for (name, text) in [("plan", plan), ("install.sh", &script())] {
            fs_err::write(inputs.path().join(name), text)?;
            store.hand_to_steps(&inputs.path().join(name))?;
        }
        let before = self.without_mount_points(root)?;
        store.copy_for_step(&with_mount_points(before)?, folder.path())?;

        let installation = Installation {
            system: self.system,
            root: folder.path(),
            inputs: inputs.path(),
            command: &["/bin/sh", "/in/install.sh", self.system.arch()],
            log: &log,
        };
        if !self.installer.run(&installation).map_err(Error::Fault)? {
            return Err(Error::Install(last_lines(&log)?));
        }
        drop(inputs);
        let after = self.without_mount_points(store.ingest(folder.path())?)?;
        Ok(store.add_tree(&after.finish())?)
    }

    /// A package may have put a link there, which must not lead a mount out of the root.
    fn without_mount_points(&self, root: Digest) -> Result<Builder> {
        let mut builder = Builder::default();
        builder.add_tree(&[], &self.context.store.tree(root)?)?;
        MOUNT_POINTS.iter().for_each(|name| builder.remove(&[Name::fixed(name)]));
        Ok(builder)
    }
}

fn with_mount_points(mut root: Builder) -> Result<Tree> {
    MOUNT_POINTS.iter().try_for_each(|name| root.add_folder(&[Name::fixed(name)]))?;
    Ok(root.finish())
}

/// Packs a package again, uncompressed. That is many times cheaper than a second decompression, and
/// gives its files the times and modes that steps will see.
fn write_deb(context: &Context, package: &Tree, path: &Path) -> Result {
    let mut out = BufWriter::with_capacity(256 << 10, fs_err::File::create(path)?);
    let header = |name: &str, size: u64| {
        format!("{name:16}{FILE_TIME:<12}0     0     100644  {size:<10}`\n")
    };
    write!(out, "!<arch>\n{}2.0\n", header("debian-binary", 4))?;
    for part in ["control", "data"] {
        let Node::Dir(digest) = package.get(&TreePath::parse(part)?)? else { continue };
        let (name, start) = (format!("{part}.tar"), out.stream_position()?);
        out.write_all(header(&name, 0).as_bytes())?;
        let (tree, mode) =
            (package.subtree(digest)?, |_: &_, node: &_| Ok(Some(tarball::mode(node))));
        tarball::write_entries(context.store, &context.events, &tree, mode, &mut out)
            .map_err(Error::Fault)?;
        // The size is known only now.
        let size = out.stream_position()? - start - header(&name, 0).len() as u64;
        out.seek(SeekFrom::Start(start))?;
        out.write_all(header(&name, size).as_bytes())?;
        out.seek(SeekFrom::End(0))?;
    }
    Ok(out.flush()?)
}

fn last_lines(log: &Path) -> Result<String> {
    let (mut file, mut bytes) = (File::open(log)?, Vec::new());
    let start = file.metadata()?.len().saturating_sub(SHOWN_BYTES);
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;
    Ok(shown(&bytes).lines().skip(usize::from(start > 0)).collect::<Vec<_>>().join("\n"))
}
