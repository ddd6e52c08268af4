//! The encoding of folders, the limits, and how layers merge.

use super::*;

fn path(text: &str) -> TreePath {
    TreePath::parse(text).unwrap()
}

fn file(text: &str) -> File {
    File { digest: Digest::of(text.as_bytes()), size: text.len() as u64, executable: false }
}

/// `a/b=text` is a file, `a/b>target` a link, and anything else a folder.
fn tree(entries: &[&str]) -> Tree {
    let mut builder = Builder::default();
    for entry in entries {
        if let Some((at, text)) = entry.split_once('=') {
            builder.add_file(path(at).names(), file(text)).unwrap();
        } else if let Some((at, target)) = entry.split_once('>') {
            builder.add_link(path(at).names(), LinkTarget::new(target).unwrap()).unwrap();
        } else {
            builder.add_folder(path(entry).names()).unwrap();
        }
    }
    builder.finish()
}

fn merged(layers: &[&[&str]]) -> Digest {
    let mut builder = Builder::default();
    for layer in layers {
        builder.overlay(&tree(layer)).unwrap();
    }
    builder.finish().digest()
}

#[test]
fn the_encoding_is_pinned() {
    let sample = tree(&["a=text", "b/c>../a", "empty"]);
    assert_eq!(
        sample.digest().to_string(),
        "5a33b854ae5daf161b48fa8018e0b46a6c6e3f441472779b83738a440b1d7023"
    );
}

#[test]
fn a_later_layer_wins() {
    let expected = tree(&["a=new", "d/x=1", "d/y=2", "f/z=3"]).digest();
    assert_eq!(merged(&[&["a=old", "d/x=1", "f=file"], &["a=new", "d/y=2", "f/z=3"]]), expected);
}

#[test]
fn a_folder_and_a_link_to_a_folder_meet_in_either_order() {
    let linked: &[&str] = &["lib>usr/lib", "usr/lib/libc=1"];
    let real: &[&str] = &["lib/libz=2"];
    let expected = tree(&["lib>usr/lib", "usr/lib/libc=1", "usr/lib/libz=2"]).digest();
    assert_eq!(merged(&[linked, real]), expected);
    assert_eq!(merged(&[real, linked]), expected);
}

#[test]
fn a_looping_link_is_replaced_and_an_escaping_one_stays_inside() {
    assert_eq!(merged(&[&["a>a"], &["a/x=1"]]), tree(&["a/x=1"]).digest());
    let expected = tree(&["a>../../etc", "etc/x=1"]).digest();
    assert_eq!(merged(&[&["a>../../etc", "etc"], &["a/x=1"]]), expected);
}

#[test]
fn a_few_listings_that_describe_a_vast_tree_are_refused() {
    let mut dirs = Dirs::default();
    let mut dir = Dir::default();
    let mut top = dir.digest();
    for _ in 0..64 {
        top = dir.digest();
        dirs.insert(top, Arc::new(dir));
        dir = Dir(["a", "b"].map(|name| (Name::fixed(name), Node::Dir(top))).into());
    }
    let loaded = Tree::load(top, |digest| Ok(dirs.get(&digest).cloned()));
    assert!(matches!(loaded, Err(Error::TooManyEntries)));
}

#[test]
fn depth_is_limited() {
    let deepest = tree(&[&"d/".repeat(MAX_DEPTH)]);
    assert!(deepest.subtree(deepest.digest()).is_ok());
    assert!(matches!(TreePath::parse("d/".repeat(MAX_DEPTH + 1)), Err(Error::TooDeep)));
    let above = Builder::default().add_tree(path("top").names(), &deepest);
    assert!(matches!(above, Err(Error::TooDeep)));
}

#[test]
fn a_builder_takes_five_million_entries() {
    let (mut builder, at, file) = (Builder::default(), path("a"), file(""));
    (0..MAX_ENTRIES).for_each(|_| builder.add_file(at.names(), file).unwrap());
    assert!(matches!(builder.add_file(at.names(), file), Err(Error::TooManyEntries)));
}

#[test]
fn a_layer_is_merged_through_forty_links() {
    for (count, is_followed) in [(40, true), (41, false)] {
        let mut entries = Vec::from_iter((0..count).map(|n| format!("{n}>{}", n + 1)));
        entries.push(count.to_string());
        let mut builder = Builder::default();
        builder.overlay(&tree(&Vec::from_iter(entries.iter().map(String::as_str)))).unwrap();
        assert_eq!(builder.resolve_folder(path("0").names()).is_some(), is_followed);
    }
}
