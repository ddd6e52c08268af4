//! Undoes what git does to a checkout on Windows, so that a `path` source has the tree that it has
//! on Linux: git drops the executable bit, writes a link as a file, and may end lines in CRLF.

use std::path::Path;

use rayon::prelude::*;

use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::tree::{Builder, LinkTarget, Node, Tree, TreePath};
use crate::source::{Error, Result, git};
use crate::store::Store;

/// `tree` is what lies in the folder `top`. Returns `None` if that is all as on Linux.
pub(super) fn restore(
    store: &Store,
    events: &Events,
    top: &Path,
    tree: &Tree,
) -> Result<Option<Tree>> {
    if !top.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(None);
    }
    let listing = git::modes_and_line_ends(top, events).or_else(|error| match error {
        Error::Interrupted => Err(error),
        _ => {
            let top = top.display();
            events.warn(format!("keys of {top} may differ from those on Linux: {error}"));
            Ok(Vec::new())
        }
    })?;
    let entries = listing.par_split(|&byte| byte == 0).filter_map(Entry::parse);
    let restored = entries.filter_map(|entry| entry.restore(store, top, tree).transpose());
    let restored = restored.collect::<Result<Vec<_>>>()?;
    if restored.is_empty() {
        return Ok(None);
    }
    let mut builder = Builder::default();
    builder.add_tree(&[], tree)?;
    for (path, node) in restored {
        match node {
            Node::Link(target) => builder.add_link(path.names(), target)?,
            Node::File(file) => builder.add_file(path.names(), file)?,
            Node::Dir(_) => unreachable!("git lists no folder"),
        }
    }
    Ok(Some(builder.finish()))
}

/// A tracked file that git may have written otherwise than on Linux.
struct Entry {
    path: TreePath,
    is_link: bool,
    is_executable: bool,
    was_converted: bool,
}

impl Entry {
    /// From `MODE OBJECT STAGE\ti/EOL w/EOL attr/ATTRIBUTES\tPATH`.
    fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = record.splitn(3, |&byte| byte == b'\t');
        let (mode, ends) = (fields.next()?.get(..6)?, str::from_utf8(fields.next()?).ok()?);
        let has = |wanted| ends.split_whitespace().any(|word| word == wanted);
        // A file whose attributes ask for CRLF has it on Linux too.
        let was_converted = has("i/lf") && has("w/crlf") && !has("eol=crlf") && !has("attr/-text");
        let (is_link, is_executable) = (mode == b"120000", mode == b"100755");
        let path = (is_link || is_executable || was_converted).then_some(fields.next()?)?;
        Some(Self { path: TreePath::parse(path).ok()?, is_link, is_executable, was_converted })
    }

    fn restore(self, store: &Store, top: &Path, tree: &Tree) -> Result<Option<(TreePath, Node)>> {
        let Ok(Node::File(seen)) = tree.get(&self.path) else { return Ok(None) };
        let place = top.join(self.path.to_path_buf());
        let bytes = std::fs::read(&place).ok().filter(|bytes| Digest::of(bytes) == seen.digest);
        let mut bytes = bytes.ok_or(Error::Changed(place))?;
        if self.is_link {
            return Ok(Some((self.path, Node::Link(LinkTarget::new(bytes)?))));
        } else if self.was_converted {
            // Git says `w/crlf` only if each carriage return has a line feed after it.
            bytes.retain(|&byte| byte != b'\r');
        }
        Ok(Some((self.path, Node::File(store.add_bytes(&bytes, self.is_executable)?))))
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_checkout_with_the_settings_of_git_for_windows_gives_the_tree_of_one_on_linux() {
        let place = tempfile::tempdir().unwrap();
        let script = r"
            git init -q linux; cd linux; mkdir src; cd src
            printf 'a\nb\n' > text; cp text script; cp text edited; chmod +x script; ln -s text link
            printf 'a\r\n' > committed-so; cp committed-so run.bat; printf '\0\r\n' > binary
            echo '*.bat eol=crlf' > .gitattributes
            git add .; git -c user.name=a -c user.email=a@example.org commit -qm first; cd ../..
            git clone -q -c core.autocrlf=true -c core.symlinks=false linux windows
            chmod -x windows/src/script
            printf 'c\n' >> linux/src/edited; printf 'c\r\n' >> windows/src/edited
            cp -a linux/src linux-copy; cp -a windows/src windows-copy";
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&place).env("GIT_CONFIG_GLOBAL", "/dev/null");
        assert!(shell.output().unwrap().status.success());

        let (store, events) =
            (Store::open(&place.path().join("store")).unwrap(), Events::new(|_| ()));
        let [linux, windows] = ["linux-copy", "windows-copy"]
            .map(|copy| store.ingest(&place.path().join(copy)).unwrap());
        assert_ne!(linux, windows);
        let (top, tree) = (place.path().join("windows/src"), store.tree(windows).unwrap());
        assert_eq!(restore(&store, &events, &top, &tree).unwrap().unwrap().digest(), linux);
    }
}
