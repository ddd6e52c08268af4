//! Fuzzes archives and patches, on a real store.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use super::archive::{Packed, unpack_tar};
use super::patch::{self, Patch};
use super::select::Selection;
use super::{Context, Error, Lock, Memo, Options};
use crate::fuzz::{Refusal, fuzz};
use crate::model::derivation::Builtin;
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::Fault;
use crate::model::size::ByteSize;
use crate::model::tree::{Node, Tree, TreePath};
use crate::settings::Settings;
use crate::store::Store;

struct Forgetful;

impl Memo for Forgetful {
    fn once(&self, _: Builtin, make: &dyn Fn() -> Result<Digest, Fault>) -> Result<Digest, Fault> {
        make()
    }
}

pub(super) fn with_context(work: impl FnOnce(&Context, &Path)) {
    let folder = tempfile::tempdir().unwrap();
    let (store, events) = (Store::open(folder.path()).unwrap(), Events::new(|_| {}));
    let lock = Lock::open(folder.path(), &Options::default(), events.clone()).unwrap();
    let mut context = Context::new(&store, &Forgetful, &Settings::default(), events, lock, true);
    context.max_unpacked = ByteSize(2 << 20);
    work(&context, folder.path());
}

/// A bad file is the step's fault, not the machine's, and what it says cannot steer a terminal.
pub(super) fn refusal(error: Error) -> Refusal {
    assert!(error.is_step_fault(), "{error:?}");
    assert!(!error.to_string().contains('\x1b'), "{error:?}");
    error.into()
}

pub(super) fn assert_whole(context: &Context, tree: Digest) {
    assert!(context.store.holds(&Node::Dir(tree)).unwrap());
}

/// `NAME=TEXT` is a file, `NAME>TARGET` a link, `NAME<TARGET` a hard link, and the rest folders.
pub(super) fn tar(entries: &[&str]) -> Vec<u8> {
    use tar::EntryType::{Directory, Link, Regular, Symlink};
    let mut archive = tar::Builder::new(Vec::new());
    for entry in entries {
        let (name, rest) = entry.split_at(entry.find(['=', '>', '<']).unwrap_or(entry.len()));
        let (sign, text) = rest.split_at(rest.len().min(1));
        let kind = [("=", Regular), (">", Symlink), ("<", Link)].into_iter().find(|k| k.0 == sign);
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind.map_or(Directory, |(_, kind)| kind));
        header.set_mode(0o644);
        header.set_size(if sign == "=" { text.len() as u64 } else { 0 });
        match sign {
            ">" | "<" => archive.append_link(&mut header, name, text).unwrap(),
            _ => archive.append_data(&mut header, name, text.as_bytes()).unwrap(),
        }
    }
    archive.into_inner().unwrap()
}

/// Mends the checksum of each tar header, or no mutation would get past it.
pub(super) fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for start in 0..bytes.len().saturating_sub(511) {
        if bytes[start + 257] == b'u' && bytes[start + 257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(&bytes[start..start + 512]).clone();
            header.set_cksum();
            bytes[start..start + 512].copy_from_slice(header.as_bytes());
        }
    }
    bytes
}

fn sample_tar() -> Vec<u8> {
    let long = format!("top/{}=long", "n".repeat(120));
    tar(&["top/", "top/a=text", "top/l>../up", "aside=1", "top/h<aside", "top/i<top/h", &long])
}

#[test]
fn tar_files() {
    let mut pax = tar::Builder::new(Vec::new());
    pax.append_pax_extensions([("path", &b"top/pax"[..]), ("size", b"4")]).unwrap();
    let pax = [pax.get_ref().clone(), tar(&["short=text"])].concat();
    let words = ["S", "K", "L", "g", "x", "V", "7", "GNU.sparse.", "linkpath"];
    with_context(|context, _| {
        let mut part = Selection::default();
        part.subdir = TreePath::parse("top").unwrap();
        fuzz("tar", &[sample_tar(), pax], &words, |bytes| {
            let bytes = with_checksums(bytes);
            let unpack = |selection| unpack_tar(context, selection, || Ok(&bytes[..]));
            let (whole, part) = (unpack(&Selection::default()), unpack(&part));
            if let (Ok(whole), Ok(part)) = (&whole, &part) {
                assert_is_part(whole, part);
            }
            assert_whole(context, context.store.add_tree(&whole.map_err(refusal)?).unwrap());
            part.map(drop).map_err(refusal)
        });
    });
}

/// `subdir` takes another way through an archive, and must find the same.
fn assert_is_part(whole: &Tree, part: &Tree) {
    if let Ok(Node::Dir(top)) = whole.get(&TreePath::parse("top").unwrap()) {
        assert_eq!(top, part.digest(), "{:?}\n{:?}", whole.dir(top), part.dir(part.digest()));
    }
}

#[test]
fn compressed_tar_files() {
    fn drained(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }
    let plain = sample_tar();
    let mut zstd = zstd::stream::read::Encoder::new(&plain[..], 1).unwrap();
    zstd.include_checksum(true).unwrap();
    let seeds = [
        drained(flate2::read::GzEncoder::new(&plain[..], flate2::Compression::none())),
        drained(flate2::read::GzEncoder::new(&plain[..], flate2::Compression::fast())),
        drained(liblzma::read::XzEncoder::new(&plain[..], 0)),
        drained(bzip2::read::BzEncoder::new(&plain[..], bzip2::Compression::fast())),
        drained(zstd),
    ];
    with_context(|context, _| {
        let unpack = |bytes: &[u8]| unpack_tar(context, &Selection::default(), || Ok(bytes));
        let right = unpack(&plain).unwrap().digest();
        fuzz("compressed-tar", &seeds, &[], |bytes| {
            let tree = unpack(bytes).map_err(refusal)?;
            // Without its first bytes it is another format, which has no checksum.
            if seeds.iter().any(|seed| bytes.starts_with(&seed[..6])) {
                assert_eq!(tree.digest(), right, "damage went unnoticed");
            }
            Ok(())
        });
    });
}

#[test]
fn zip_files() {
    let seeds = [false, true].map(|large| {
        let options = zip::write::SimpleFileOptions::default().large_file(large);
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        writer.add_directory("top/", options).unwrap();
        writer.add_symlink("top/link", "../up", options).unwrap();
        writer.start_file("top\\größe", options.unix_permissions(0o755)).unwrap();
        writer.write_all(&[b'x'; 300]).unwrap();
        writer.finish().unwrap().into_inner()
    });
    with_context(|context, _| {
        fuzz("zip", &seeds, &["PK\x01\x02", "PK\x05\x06", "PK\x06\x06"], |bytes| {
            let file = context.store.add_bytes(bytes, false).unwrap();
            let packed = Packed::archive(file.digest, Selection::default());
            assert_whole(context, packed.unpack(context, file).map_err(refusal)?);
            Ok(())
        });
    });
}

#[test]
fn patches() {
    let seeds = [
        include_str!("../../tests/fixtures/fuzz/git.patch"),
        include_str!("../../tests/fixtures/fuzz/plain.patch"),
    ];
    let lines = "d/a=1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n";
    let source = tar(&[lines, "d/gone=x\n", "moved=m\n", "link>d/a", "end=no line end"]);
    let words = ["/dev/null", "\"", "\\303", "120000", "160000", "@@ -1 +1 @@\n", "\n\n", "link"];
    with_context(|context, folder| {
        let source = unpack_tar(context, &Selection::default(), || Ok(&source[..])).unwrap();
        let (source, path) = (context.store.add_tree(&source).unwrap(), folder.join("patch"));
        fuzz("patches", &seeds, &words, |bytes| {
            std::fs::write(&path, bytes).unwrap();
            let patches = [Patch::read(&path).unwrap()];
            let tree = patch::apply(context.store, source, &patches).map_err(refusal)?;
            assert_whole(context, tree);
            assert_no_hunk_is_lost(context, bytes, tree);
            Ok(())
        });
    });
}

/// The first line that each hunk adds is in the tree, unless a later hunk may have taken it out.
fn assert_no_hunk_is_lost(context: &Context, patch: &[u8], tree: Digest) {
    let mut all = Vec::new();
    let tree = context.store.tree(tree).unwrap();
    let read = |_: &[_], node: &Node| {
        match node {
            Node::File(file) => all.extend(context.store.read_file(file)?),
            Node::Link(target) => all.extend(target.as_bytes()),
            Node::Dir(_) => {}
        }
        Ok::<_, Error>(())
    };
    tree.visit(read).unwrap();
    let (all, patch) = (String::from_utf8_lossy(&all), String::from_utf8_lossy(patch));
    for hunk in patch.split("\n@@ -").skip(1) {
        let lines = hunk.lines().skip(1).take_while(|line| line.starts_with([' ', '-', '+']));
        let mut lines = lines.take_while(|line| !line.starts_with("--"));
        if let Some(added) = lines.find_map(|line| line.strip_prefix('+')) {
            assert!(all.contains(added) || patch.contains(&format!("\n-{added}")), "lost: {added}");
        }
    }
}

#[test]
fn a_damaged_patch_cannot_steer_the_terminal() {
    with_context(|context, folder| {
        std::fs::write(folder.join("patch"), "diff --git a/a b/a\nold mode \x1b[2J").unwrap();
        let empty = context.store.add_dir(Default::default()).unwrap();
        let patches = [Patch::read(&folder.join("patch")).unwrap()];
        let error = patch::apply(context.store, empty, &patches).unwrap_err().to_string();
        assert!(error.contains("file mode") && !error.contains('\x1b'), "{error}");
    });
}
