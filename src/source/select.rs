//! Which entries of a source are kept, and where: `strip`, `subdir`, `only` and `skip`.

use globset::{GlobSet, GlobSetBuilder};

use super::{Error, Result};
use crate::model::derivation::Builtin;
use crate::model::tree::{self, Builder, Entry, File, LinkTarget, Name, Node, Tree, TreePath};
use crate::recipe::Source;
use crate::sys;

#[derive(Clone, Default)]
pub(super) struct Selection {
    pub(super) strip: usize,
    pub(super) subdir: TreePath,
    only: Globs,
    skip: Globs,
}

#[derive(Clone, Default)]
struct Globs {
    /// Sorted, since their order means nothing.
    written: Vec<String>,
    set: GlobSet,
}

/// What the globs say of one entry, given that they reach the folder which holds it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Choice {
    Kept,
    /// A folder that is wanted only for what may be inside it.
    Entered,
    LeftOut,
}

impl Selection {
    pub(super) fn of(source: &Source) -> Result<Self> {
        Self::new(source.strip as usize, source.subdir.clone(), &source.only, &source.skip)
    }

    fn new(strip: usize, subdir: TreePath, only: &[String], skip: &[String]) -> Result<Self> {
        Ok(Self { strip, subdir, only: Globs::new(only)?, skip: Globs::new(skip)? })
    }

    pub(super) fn add_to(&self, mut builtin: Builtin) -> Builtin {
        if self.strip > 0 {
            builtin = builtin.with("strip", self.strip);
        }
        if !self.subdir.is_empty() {
            builtin =
                builtin.with("subdir", joined(self.subdir.names()).escape_ascii().to_string());
        }
        for (key, globs) in [("only", &self.only), ("skip", &self.skip)] {
            if !globs.written.is_empty() {
                builtin = builtin.with(key, globs.written.clone());
            }
        }
        builtin
    }

    pub(super) fn is_whole(&self) -> bool {
        self.strip == 0
            && self.subdir.is_empty()
            && self.only.written.is_empty()
            && self.skip.written.is_empty()
    }

    /// What the globs say of the top folder.
    pub(super) fn top(&self) -> Choice {
        if self.only.written.is_empty() { Choice::Kept } else { Choice::Entered }
    }

    /// Decides on `path`, as it is after `strip` and `subdir`, given the choice for its folder.
    pub(super) fn choose(&self, within: Choice, path: &[u8], is_folder: bool) -> Choice {
        if within == Choice::LeftOut || self.skip.matches(path, is_folder) {
            Choice::LeftOut
        } else if within == Choice::Kept || self.only.matches(path, is_folder) {
            Choice::Kept
        } else if is_folder && self.only.may_match_inside(path) {
            Choice::Entered
        } else {
            Choice::LeftOut
        }
    }

    /// Where an entry of the source goes, if it is kept.
    pub(super) fn place<'p>(&self, path: &'p [Name], is_folder: bool) -> Option<&'p [Name]> {
        let inner = self.inner(path).filter(|inner| !inner.is_empty())?;
        (self.choice(inner, is_folder) == Choice::Kept).then_some(inner)
    }

    /// Whether anything inside this folder of the source could be kept.
    pub(super) fn reaches(&self, folder: &[Name]) -> bool {
        let stripped = folder.get(self.strip..).unwrap_or_default();
        self.subdir.names().starts_with(stripped)
            || self.inner(folder).is_some_and(|inner| self.choice(inner, true) != Choice::LeftOut)
    }

    fn inner<'p>(&self, path: &'p [Name]) -> Option<&'p [Name]> {
        path.get(self.strip..)?.strip_prefix(self.subdir.names())
    }

    fn choice(&self, inner: &[Name], is_folder: bool) -> Choice {
        let mut path = Vec::new();
        inner.iter().enumerate().fold(self.top(), |within, (index, name)| {
            push_name(&mut path, name);
            self.choose(within, &path, is_folder || index + 1 < inner.len())
        })
    }
}

impl Globs {
    fn new(written: &[String]) -> Result<Self> {
        let mut written = written.to_vec();
        written.sort();
        written.dedup();
        let invalid = |text: &str| Error::invalid(text, "a glob");
        let mut set = GlobSetBuilder::new();
        for text in &written {
            let glob = crate::model::glob::builder(&anchored(text)).literal_separator(true).build();
            set.add(glob.map_err(|_| invalid(text))?);
        }
        Ok(Self { set: set.build().map_err(|_| invalid(&written.join(" ")))?, written })
    }

    fn matches(&self, path: &[u8], is_folder: bool) -> bool {
        let is_match = |path: &[u8]| self.set.is_match(sys::path_of(path));
        // With the slash, `docs/**` takes the folder itself too.
        !self.set.is_empty() && (is_match(path) || is_folder && is_match(&[path, b"/"].concat()))
    }

    /// Goes by the text before each glob's first wildcard, so it errs towards yes.
    fn may_match_inside(&self, folder: &[u8]) -> bool {
        let folder = [folder, b"/"].concat();
        self.written.iter().map(|text| anchored(text)).any(|glob| {
            let literal = glob.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
            literal.as_bytes().starts_with(&folder) || folder.starts_with(literal.as_bytes())
        })
    }
}

/// The glob as one for whole paths from the top.
fn anchored(glob: &str) -> String {
    let glob = glob.trim_end_matches('/');
    if glob.starts_with('*') && !glob.contains('/') {
        return format!("**/{glob}");
    }
    glob.trim_start_matches("./").trim_start_matches('/').to_owned()
}

pub(super) fn push_name(path: &mut Vec<u8>, name: &Name) {
    if !path.is_empty() {
        path.push(b'/');
    }
    path.extend(name.as_bytes());
}

pub(super) fn joined(names: &[Name]) -> Vec<u8> {
    let mut path = Vec::new();
    names.iter().for_each(|name| push_name(&mut path, name));
    path
}

/// An entry that holds no others, or a folder without its contents.
#[derive(Clone, Debug)]
pub(super) enum Leaf {
    File(File),
    Link(LinkTarget),
    Folder,
}

/// The tree that a selection makes of the entries of a source.
pub(super) struct Selected<'a> {
    selection: &'a Selection,
    builder: Builder,
    met_any: bool,
    met_stripped: bool,
    met_subdir: bool,
}

impl<'a> Selected<'a> {
    pub(super) fn new(selection: &'a Selection) -> Self {
        let builder = Builder::default();
        Self { selection, builder, met_any: false, met_stripped: false, met_subdir: false }
    }

    /// Must be asked of every entry. Only one that is wanted needs to be read and added.
    pub(super) fn wants(&mut self, path: &[Name], is_folder: bool) -> bool {
        self.met_any |= !path.is_empty();
        self.met_stripped |= path.len() > self.selection.strip;
        self.met_subdir |=
            self.selection.inner(path).is_some_and(|in_| is_folder || !in_.is_empty());
        self.selection.place(path, is_folder).is_some()
    }

    pub(super) fn add(&mut self, path: &[Name], leaf: Leaf) -> Result<(), tree::Error> {
        let Some(path) = self.selection.inner(path) else { return Ok(()) };
        match leaf {
            Leaf::File(file) => self.builder.add_file(path, file),
            Leaf::Link(target) => self.builder.add_link(path, target),
            Leaf::Folder => self.builder.add_folder(path),
        }
    }

    /// Adds the entry if it is wanted.
    pub(super) fn offer(&mut self, path: &[Name], leaf: Leaf) -> Result<(), tree::Error> {
        if self.wants(path, matches!(leaf, Leaf::Folder)) { self.add(path, leaf) } else { Ok(()) }
    }

    pub(super) fn offer_tree(&mut self, tree: &Tree) -> Result<(), tree::Error> {
        tree.visit(|path, node| match node {
            Node::File(file) => self.offer(path, Leaf::File(*file)),
            Node::Link(target) => self.offer(path, Leaf::Link(target.clone())),
            Node::Dir(_) => self.offer(path, Leaf::Folder),
        })
    }

    /// The file or link that was added for this entry of the source.
    pub(super) fn get(&self, path: &[Name]) -> Option<Leaf> {
        match self.builder.get(self.selection.inner(path)?)? {
            Entry::File(file) => Some(Leaf::File(file)),
            Entry::Link(target) => Some(Leaf::Link(target.clone())),
            Entry::Folder => None,
        }
    }

    pub(super) fn finish(self) -> Result<Tree> {
        let Selection { strip, subdir, .. } = self.selection;
        if self.met_any && !self.met_stripped {
            return Err(Error::StrippedAway(*strip));
        }
        if !subdir.is_empty() && !self.met_subdir {
            let hint = if *strip > 0 { "; `strip` applies first" } else { "" };
            return Err(Error::NoSubdir { subdir: subdir.clone(), hint });
        }
        Ok(self.builder.finish())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selection(strip: usize, subdir: &str, only: &[&str], skip: &[&str]) -> Selection {
        let owned = |globs: &[&str]| globs.iter().map(|&glob| glob.into()).collect::<Vec<_>>();
        Selection::new(strip, TreePath::parse(subdir).unwrap(), &owned(only), &owned(skip)).unwrap()
    }

    fn place(selection: &Selection, path: &str) -> Option<String> {
        let parsed = TreePath::parse(path).unwrap();
        let place = selection.place(parsed.names(), path.ends_with('/'));
        place.map(|place| TreePath::from(place).to_string())
    }

    #[test]
    fn globs_apply_after_strip_and_subdir() {
        let chosen = selection(1, "llvm", &["lib", "tools/*.c"], &["*.o", "lib/test/**"]);
        assert_eq!(place(&chosen, "top/llvm/lib/a/b.c").unwrap(), "lib/a/b.c");
        assert_eq!(place(&chosen, "top/llvm/tools/x.c").unwrap(), "tools/x.c");
        for left_out in [
            "top/clang/lib/a.c",
            "top/llvm/lib/a/b.o",
            "top/llvm/lib/test/",
            "top/llvm/lib/test/a.c",
            "top/llvm/tools/",
            "top/llvm/tools/deep/x.c",
            "top/llvm/other/lib/a.c",
        ] {
            assert_eq!(place(&chosen, left_out), None, "{left_out}");
        }
    }

    #[test]
    fn folders_that_cannot_matter_are_not_entered() {
        let chosen = selection(0, "a", &["b/c/*.h"], &[]);
        let reaches = |path| chosen.reaches(TreePath::parse(path).unwrap().names());
        assert!(reaches("") && reaches("a") && reaches("a/b") && reaches("a/b/c"));
        assert!(!reaches("x") && !reaches("a/bb") && !reaches("a/b/d"));
    }
}
