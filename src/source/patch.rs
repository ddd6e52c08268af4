//! Applies unified and git diffs to a stored tree, as `patch -p1` would, with no fuzz.

use std::io;
use std::path::{Path, PathBuf};

use diffy::Line;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};
use foldhash::HashSet;

use super::error::shown;
use super::{Error, Result};
use crate::model::digest::Digest;
use crate::model::tree::{Builder, Entry, LinkTarget, Node, Tree, TreePath};
use crate::store::Store;

const MAX_SIZE: u64 = 256 << 20;

/// A patch as it was when the step was resolved, so that the key and the tree agree.
pub(super) struct Patch {
    path: PathBuf,
    text: Vec<u8>,
}

impl Patch {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause| Error::Unreadable { what: "patch", path: path.to_owned(), cause };
        Ok(Self {
            path: path.to_owned(),
            text: normalised(&read_bounded(path).map_err(unreadable)?),
        })
    }

    pub(super) fn digest(&self) -> Digest {
        Digest::of(&self.text)
    }

    fn failure(&self, reason: impl ToString) -> Error {
        // The parser's messages quote the patch.
        Error::Patch { path: self.path.clone(), reason: shown(reason.to_string().as_bytes()) }
    }

    /// The patch in parts, each of which is in one format. The git parser would pass over a plain
    /// diff between two of its own without a word.
    fn files(&self) -> Result<Vec<FilePatch<'_, [u8]>>> {
        let written = count_hunks(&self.text).map_err(|reason| self.failure(reason))?;
        let mut starts = vec![0];
        let mut offset = 0;
        for line in lines(&self.text) {
            if line.starts_with(b"diff --git ") {
                starts.push(offset);
            }
            offset += line.len();
        }
        starts.push(offset);
        let mut files = Vec::new();
        for part in starts.windows(2).map(|range| &self.text[range[0]..range[1]]) {
            let is_git = part.starts_with(b"diff --git ");
            if is_git {
                files.extend(PatchSet::parse_bytes(part, ParseOptions::gitdiff()));
            }
            let lines: Vec<_> = lines(part).collect();
            let is_header = |three: &[&[u8]]| {
                three
                    .iter()
                    .zip([&b"--- "[..], b"+++ ", b"@@ "])
                    .all(|(l, start)| l.starts_with(start))
            };
            if lines.windows(3).filter(|three| is_header(three)).count() > usize::from(is_git) {
                let plain = PatchSet::parse_bytes(part, ParseOptions::unidiff());
                files.extend(plain.skip(usize::from(is_git)));
            }
        }
        if files.is_empty() {
            let colours = if self.text.contains(&0x1b) { ", but it has colour codes" } else { "" };
            return Err(self.failure(format!("it holds no unified diff{colours}")));
        }
        let files = files.into_iter().collect::<Result<Vec<_>, _>>();
        let files = files.map_err(|error| self.failure(error))?;
        let texts = files.iter().filter_map(|file| file.patch().as_text());
        if texts.map(|text| text.hunks().len()).sum::<usize>() != written {
            return Err(self.failure("the header of a file before one of its hunks is damaged"));
        }
        Ok(files)
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    match std::fs::metadata(path)? {
        found if !found.is_file() => Err(io::Error::other("it is not a regular file")),
        found if found.len() > MAX_SIZE => {
            Err(io::Error::other("it is larger than 256 MiB, which is the limit"))
        }
        _ => std::fs::read(path),
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The parser takes whatever follows a complete hunk for a comment. After a careless edit of the
/// patch, changes would be dropped without a word.
fn count_hunks(text: &[u8]) -> Result<usize, String> {
    // A patch is bytes, and those of the files that it changes cannot be told from its UTF-16.
    if matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [_, 0, ..] | [0, ..]) {
        return Err(
            "it is UTF-16, as PowerShell's `>` writes; use `git diff --output=FILE`".to_owned()
        );
    }
    if text.contains(&b'\r') && lines(text).count() == 1 {
        return Err("its lines end in carriage returns alone".to_owned());
    }
    let mut count = 0;
    // The lines that the hunk has yet to give of the old file and of the new.
    let (mut old, mut new) = (0, 0);
    let (mut hunk_may_start, mut follows_hunk) = (false, false);
    for (line, number) in lines(text).zip(1..) {
        match line {
            [b'\\', ..] => {}
            [b' ' | b'+' | b'-' | b'\n', ..] if old > 0 || new > 0 => {
                old -= u64::from(old > 0 && line[0] != b'+');
                new -= u64::from(new > 0 && line[0] != b'-');
            }
            _ if old > 0 || new > 0 => {
                let expected = "a space, `+` or `-`";
                return Err(format!(
                    "line {number} is within a hunk, and does not start with {expected}"
                ));
            }
            [b'@', b'@', b' ', b'-', ..] if hunk_may_start => {
                (old, new) = lengths(line).ok_or(format!("line {number} is no hunk's header"))?;
                (count, follows_hunk) = (count + 1, true);
            }
            [b'@', b'@', b' ', b'-', ..] => {
                return Err(format!(
                    "the hunk on line {number} follows neither a file's header nor another hunk"
                ));
            }
            [b'+', ..] | [b'-', ..] if follows_hunk && !line.starts_with(b"--") => {
                return Err(format!(
                    "line {number} is beyond the lines that its hunk's header counts"
                ));
            }
            _ => {
                hunk_may_start = line.starts_with(b"+++ ");
                follows_hunk &= matches!(line[0], b' ' | b'\n');
            }
        }
    }
    Ok(count)
}

/// Of `@@ -START[,LENGTH] +START[,LENGTH] @@`.
fn lengths(header: &[u8]) -> Option<(u64, u64)> {
    let mut ranges = header.split(|&byte| byte == b' ').skip(1);
    let mut next = || match str::from_utf8(ranges.next()?).ok()?.split_once(',') {
        Some((_, length)) => length.parse().ok(),
        None => Some(1),
    };
    next().zip(next())
}

/// Undoes what an editor or Windows does in saving a patch. A diff of files that have CRLF
/// themselves is left alone: its own header lines end in LF.
fn normalised(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let header = lines(text).find(|line| line.starts_with(b"+++ ") || line.starts_with(b"diff "));
    let has_crlf = header.is_some_and(|line| line.ends_with(b"\r\n"));
    let parts = lines(text).map(|line| match line.strip_suffix(b"\r\n").filter(|_| has_crlf) {
        Some(bare) => [bare, b"\n"],
        // A diff has a line of its own to say that a file lacks its last line end.
        None if !line.ends_with(b"\n") && matches!(line[0], b'+' | b'-' | b' ') => [line, b"\n"],
        None => [line, b""],
    });
    parts.flatten().collect::<Vec<_>>().concat()
}

pub(super) fn apply(store: &Store, tree: Digest, patches: &[Patch]) -> Result<Digest> {
    let mut builder = Builder::default();
    builder.add_tree(&[], &store.tree(tree)?)?;
    let mut removed = Vec::new();
    for patch in patches {
        let before = builder.clone();
        for file in patch.files()? {
            let mut patching = Patching { store, patch, before: &before, tree: &mut builder };
            removed.extend(patching.apply(&file)?);
        }
    }
    remove_emptied(&mut builder, &removed);
    Ok(store.add_tree(&builder.finish())?)
}

/// Names the first line that the hunks expect and `old` lacks, and the cause if saving the patch or
/// the file in another way explains it.
fn missing_line(old: &[u8], patch: &diffy::Patch<[u8]>) -> Option<String> {
    let present: HashSet<&[u8]> = lines(old).collect();
    let line = patch.hunks().iter().flat_map(|hunk| hunk.lines()).find_map(|line| match *line {
        Line::Context(text) | Line::Delete(text) if !present.contains(text) => Some(text),
        _ => None,
    })?;
    let cause = if present.iter().any(|other| other.trim_ascii_end() == line.trim_ascii_end()) {
        ", but one that differs in its line end or trailing spaces"
    } else if str::from_utf8(line).is_err() && str::from_utf8(old).is_ok() {
        "; the file is UTF-8, and the patch is not"
    } else {
        ""
    };
    Some(format!(": the file has no line `{}`{cause}", shown(&line[..line.len().min(200)])))
}

/// A folder goes with its last file, as it does under `patch` and git.
fn remove_emptied(builder: &mut Builder, removed: &[TreePath]) {
    if removed.is_empty() {
        return;
    }
    let tree = builder.clone().finish();
    for path in removed {
        for length in (1..path.names().len()).rev() {
            let folder = TreePath::from(&path.names()[..length]);
            match tree.get(&folder) {
                Ok(Node::Dir(digest)) if holds_only_folders(&tree, digest) => {
                    builder.remove(folder.names());
                }
                _ => break,
            }
        }
    }
}

fn holds_only_folders(tree: &Tree, digest: Digest) -> bool {
    let mut nodes = tree.dir(digest).0.values();
    nodes.all(|node| matches!(node, Node::Dir(inner) if holds_only_folders(tree, *inner)))
}

struct Patching<'a> {
    store: &'a Store,
    patch: &'a Patch,
    /// A copy is of the file as it was before the whole patch.
    before: &'a Builder,
    tree: &'a mut Builder,
}

impl Patching<'_> {
    /// Gives the path that the change removed, if any.
    fn apply(&mut self, change: &FilePatch<[u8]>) -> Result<Option<TreePath>> {
        let (from, to) = self.paths(change)?;
        let subject = to.as_ref().or(from.as_ref()).cloned().unwrap_or_default();
        let fail =
            |reason: &dyn std::fmt::Display| self.patch.failure(format!("`{subject}`: {reason}"));
        let hunks =
            change.patch().as_text().ok_or_else(|| fail(&"binary diffs are not supported"))?;
        let is_copy = change.operation().is_copy();
        let (old, mode) = match &from {
            Some(from) => self.read(if is_copy { self.before } else { self.tree }, from)?,
            None => (Vec::new(), FileMode::Regular),
        };
        let new = diffy::apply_bytes(&old, hunks).map_err(|error| {
            fail(&format!("{error}{}", missing_line(&old, hunks).unwrap_or_default()))
        })?;
        if to.is_none() && !new.is_empty() {
            return Err(fail(&"the file that it deletes has other lines too"));
        }
        if to != from && to.as_ref().is_some_and(|to| self.tree.get(to.names()).is_some()) {
            return Err(fail(&"the file that it creates exists already"));
        }
        let removed = from.filter(|from| !is_copy && Some(from) != to.as_ref());
        if let Some(removed) = &removed {
            self.tree.remove(removed.names());
        }
        let Some(to) = to else { return Ok(removed) };
        match change.new_mode().copied().unwrap_or(mode) {
            FileMode::Gitlink => return Err(fail(&"a patch cannot change a submodule")),
            FileMode::Symlink => {
                LinkTarget::new(new).and_then(|l| self.tree.add_link(to.names(), l))
            }
            mode => {
                let file = self.store.add_bytes(&new, mode == FileMode::Executable)?;
                self.tree.add_file(to.names(), file)
            }
        }
        .map_err(|error| fail(&error))?;
        Ok(removed)
    }

    /// The file that a change reads, and the one that it writes.
    fn paths(&self, change: &FilePatch<[u8]>) -> Result<(Option<TreePath>, Option<TreePath>)> {
        let whole = |text: &[u8]| {
            let outside =
                |_| self.patch.failure(format!("`{}` leads out of the tree", shown(text)));
            TreePath::parse(text).map_err(outside)
        };
        let stripped =
            |text: &[u8]| whole(text.splitn(2, |&byte| byte == b'/').last().unwrap_or_default());
        Ok(match change.operation() {
            FileOperation::Create(path) => (None, Some(stripped(path)?)),
            FileOperation::Delete(path) => (Some(stripped(path)?), None),
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                (Some(whole(from)?), Some(whole(to)?))
            }
            FileOperation::Modify { original, modified } => {
                // As in `diff -u file.orig file`, one of the names may be that of a backup.
                let (original, modified) = (stripped(original)?, stripped(modified)?);
                let exists = |path: &TreePath| self.tree.get(path.names()).is_some();
                let path =
                    if !exists(&modified) && exists(&original) { original } else { modified };
                // `diff -N` marks a file that is absent on one side only by a range of `0,0`.
                let hunks = change.patch().as_text().map_or(&[][..], |patch| patch.hunks());
                let is_absent = |range: diffy::HunkRange| range.start() == 0 && range.is_empty();
                let is_new = matches!(hunks, [hunk] if is_absent(hunk.old_range()));
                let is_gone = matches!(hunks, [hunk] if is_absent(hunk.new_range()));
                let is_gone = is_gone && self.dates_to_epoch(&path);
                ((!is_new || exists(&path)).then(|| path.clone()), (!is_gone).then_some(path))
            }
        })
    }

    /// Tells a file that `diff -N` found absent from one that became empty.
    fn dates_to_epoch(&self, path: &TreePath) -> bool {
        let headers = lines(&self.patch.text).filter_map(|line| line.strip_prefix(b"+++ "));
        let mut headers = headers.filter_map(|line| str::from_utf8(line).ok()?.split_once('\t'));
        headers.any(|(name, date)| {
            name.ends_with(&format!("/{path}"))
                && (date.starts_with("1970-01-01") || date.starts_with("1969-12-31"))
        })
    }

    fn read(&self, tree: &Builder, path: &TreePath) -> Result<(Vec<u8>, FileMode)> {
        match tree.get(path.names()) {
            Some(Entry::File(file)) => {
                let mode = if file.executable { FileMode::Executable } else { FileMode::Regular };
                Ok((self.store.read_file(&file)?, mode))
            }
            Some(Entry::Link(target)) => Ok((target.as_bytes().to_vec(), FileMode::Symlink)),
            _ => Err(self.patch.failure(format!(
                "the source has no file `{path}`; the first part of each name is dropped, as by `patch -p1`"
            ))),
        }
    }
}
