//! The encoding of folders, the limits, and how layers merge.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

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

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_listing_is_refused_or_is_canonical(at in 0usize..100, byte: u8, cut in 0usize..20) {
        let sample = tree(&["a=text", "b>../a", "c"]);
        let mut bytes = sample.dir(sample.digest()).encode();
        let len = bytes.len();
        bytes[at % len] = byte;
        bytes.truncate(len - cut);
        if let Ok(dir) = Dir::decode(&bytes) {
            prop_assert_eq!(dir.encode(), bytes);
        }
    }
}
