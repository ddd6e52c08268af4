//! Downloads, mirrors, and the unpacking of archives, good and bad.

use std::io::{Cursor, Read, Write};

use crate::harness::Project;
use crate::origins::{Mishap, Web, gzip, sha256, tar, tree_of};

/// A project whose step `src` is this file, by a `file:` URL.
fn project_with(name: &str, bytes: &[u8], keys: &str) -> Project {
    let project = Project::new(&format!(
        "[source.src]\nurl = \"file:{name}\"\nsha256 = \"{}\"\n{keys}",
        sha256(bytes)
    ));
    project.write(name, bytes);
    project
}

/// A project whose step `src` has these mirrors on a server that has `good/a.tar`.
fn served(mirrors: &[&str]) -> (Project, Web, Vec<u8>) {
    let project = Project::new("");
    let (web, archive) = (Web::serve(project.outside("web")), tar(&["a: 1"]));
    web.put("good/a.tar", &archive);
    let urls: Vec<_> = mirrors.iter().map(|mirror| format!("{}/{mirror}/a.tar", web.url)).collect();
    project.recipe(&format!("[source.src]\nurl = {urls:?}\nsha256 = \"{}\"\n", sha256(&archive)));
    (project, web, archive)
}

fn zip(entries: &[(&str, u32, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, mode, text) in entries {
        let options = zip::write::SimpleFileOptions::default().unix_permissions(mode);
        match mode {
            0o777 => writer.add_symlink(name, text, options).unwrap(),
            _ if name.ends_with('/') => writer.add_directory(name, options).unwrap(),
            _ => writer
                .start_file(name, options)
                .map(|()| writer.write_all(text.as_bytes()))
                .unwrap()
                .unwrap(),
        }
    }
    writer.finish().unwrap().into_inner()
}

fn drained(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn every_format_gives_the_same_tree() {
    let plain = tar(&[
        "./",
        "./top/",
        "./top/a: 1",
        "./top/run*: 2",
        "./top/link -> /etc/passwd",
        "./top/empty/",
    ]);
    let (first, second) = plain.split_at(700);
    let zipped = zip(&[
        ("top/a", 0o600, "1\n"),
        ("top/run", 0o755, "2\n"),
        ("top/link", 0o777, "/etc/passwd"),
        ("top/empty/", 0o755, ""),
    ]);
    let archives = [
        ("a.tar", plain.clone()),
        ("a.tgz", [gzip(first), gzip(second)].concat()),
        ("a.tar.xz", drained(liblzma::read::XzEncoder::new(&plain[..], 1))),
        ("a.tar.bz2", drained(bzip2::read::BzEncoder::new(&plain[..], bzip2::Compression::fast()))),
        ("a.tar.zst", zstd::encode_all(&plain[..], 1).unwrap()),
        ("download", gzip(&plain)),
        ("a.zip", zipped.clone()),
        ("a.whl", zipped),
    ];
    for (name, bytes) in archives {
        let tree = tree_of(&project_with(name, &bytes, "strip = 1\n").here, "src");
        assert_eq!(tree, ["a: 1", "empty/", "link -> /etc/passwd", "run*: 2"], "{name}");
    }
}

#[test]
fn a_file_that_is_not_unpacked_keeps_its_name() {
    assert_eq!(tree_of(&project_with("m.wasm", b"code", "").here, "src"), ["m.wasm: code"]);
    let kept = tree_of(&project_with("a.tar", &tar(&["a: 1"]), "unpack = false\n").here, "src");
    assert!(matches!(&kept[..], [only] if only.starts_with("a.tar: ")), "{kept:?}");
}

#[test]
fn an_archive_may_be_named_by_its_path() {
    let project = Project::new("[source.src]\npath = \"a.tar.gz\"\nstrip = 1\n");
    for text in ["1", "2"] {
        project.write("a.tar.gz", gzip(&tar(&[&format!("top/a: {text}")])));
        assert_eq!(tree_of(&project.here, "src"), [format!("a: {text}")]);
    }
}

#[test]
fn what_is_not_chosen_is_never_stored_unless_a_hard_link_needs_it() {
    let archive = tar(&[
        "t/other/big: unwanted",
        "t/other/shared: 1",
        "t/other/fifo|",
        "t/sub/a => t/other/shared",
        "t/sub/b.o: 2",
    ]);
    let project =
        project_with("a.tar", &archive, "strip = 1\nsubdir = \"sub\"\nskip = [\"*.o\"]\n");
    assert_eq!(tree_of(&project.here, "src"), ["a: 1"]);
    let stored = crate::harness::files_under(&project.here.store());
    let is_stored = |text: &[u8]| stored.iter().any(|path| path.ends_with(sha256(text)));
    assert!(is_stored(b"1\n") && !is_stored(b"unwanted\n"));
}

#[test]
fn each_way_of_choosing_is_in_the_key() {
    let archive = tar(&["a/a/a: 1", "a/b: 2"]);
    let choices =
        ["", "strip = 1", "subdir = \"a\"", "only = [\"a\"]", "skip = [\"a\"]", "unpack = false"];
    let key = |keys| {
        project_with("a.tar", &archive, keys).json(&["plan", "src"]).ok().field("src", "key")
    };
    assert_eq!(std::collections::BTreeSet::from(choices.map(key)).len(), choices.len());
}

#[test]
fn entries_that_lead_out_of_the_tree_are_refused() {
    let victim = tempfile::tempdir().unwrap();
    let outside = victim.path().to_str().unwrap();
    let cases = [
        (tar(&["a/../../x: 1"]), "leads out of the tree"),
        (tar(&[&format!("{outside}/x: 1")]), "leads out of the tree"),
        (tar(&[&format!("out -> {outside}"), "out/x: 1"]), "`out` is a link"),
        (tar(&["b -> ..", "a -> b", "a/x: 1"]), "`a` is a link"),
        (tar(&["a => ../frit.toml"]), "outside the tree"),
        (tar(&["up -> ..", "a => up/frit.toml"]), "no file of the archive"),
        (tar(&["pipe|"]), "not a file, a folder or a link"),
        (zip(&[("..\\x", 0o644, "1")]), "leads out of the tree"),
        (zip(&[("out", 0o777, outside), ("out/x", 0o644, "1")]), "`out` is a link"),
    ];
    for (archive, reason) in cases {
        project_with("a.tar", &archive, "")
            .frit(&["build", "src"])
            .exits(1)
            .says("is refused")
            .says(reason);
    }
    assert_eq!(victim.path().read_dir().unwrap().count(), 0);
}

#[test]
fn damage_and_wrong_choices_are_explained() {
    let archive = tar(&[&format!("a: {}", "x".repeat(5000))]);
    let fails =
        |bytes: &[u8], keys| project_with("a.tar.gz", bytes, keys).frit(&["build", "src"]).exits(1);
    fails(&archive[..2048], "").says("damaged");
    fails(&gzip(&archive)[..40], "").says("damaged");
    fails(b"<html>Not found</html>", "").says("damaged");
    fails(&archive, "strip = 1").says("`strip = 1` leaves nothing");
    fails(&archive, "subdir = \"a\"").says("no such folder");
}

#[test]
fn a_wrong_digest_is_shown_and_the_next_mirror_is_tried() {
    let (project, web, archive) = served(&["absent", "wrong", "good"]);
    web.put("wrong/a.tar", "other");
    let ran = project.json(&["build", "src"]).ok().says(&sha256(&archive)).says(&sha256(b"other"));
    assert_eq!(web.requests(), ["/absent/a.tar", "/wrong/a.tar", "/good/a.tar"]);

    let (project, web, _) = served(&["wrong"]);
    web.put("wrong/a.tar", "other");
    let failed =
        project.json(&["build", "src"]).exits(1).says(&sha256(&archive)).says(&sha256(b"other"));
    assert_eq!(failed.field("src", "key"), ran.field("src", "key"));
    served(&["absent"]).0.frit(&["build", "src"]).exits(3).says("404");
}

#[test]
fn a_broken_download_is_resumed_or_restarted() {
    let (project, web, archive) = served(&["good"]);
    let resumed = format!("/good/a.tar from {}", archive.len() / 2);
    web.suffer([Mishap::Status(503), Mishap::Cut]);
    assert_eq!(tree_of(&project.here, "src"), ["a: 1"]);
    assert_eq!(web.requests(), ["/good/a.tar", "/good/a.tar", &resumed]);
    web.suffer([Mishap::Cut, Mishap::IgnoreRange]);
    assert_eq!(tree_of(&project.machine("other"), "src"), ["a: 1"]);
    assert_eq!(web.requests(), ["/good/a.tar", &resumed]);
}

#[test]
fn steps_and_processes_that_share_an_archive_download_it_once() {
    let (project, web, archive) = served(&[]);
    project.recipe(&format!(
        "[axes]\nn = [\"1\", \"2\", \"3\"]\n[source.src]\nmatrix = [\"n\"]\nskip = [\"${{{{ n }}}}\"]\n\
         url = \"{}/good/a.tar\"\nsha256 = \"{}\"\n",
        web.url,
        sha256(&archive)
    ));
    project.frit(&["--offline", "build", "src"]).exits(3).says("--offline");
    let others = ["src:n=1", "src:n=2"].map(|cell| {
        project.command(&["build", cell, "--out", &project.outside(cell)]).spawn().unwrap()
    });
    project.frit(&["build", "src"]).ok();
    others
        .into_iter()
        .for_each(|other| drop(crate::harness::Ran::from(other.wait_with_output().unwrap()).ok()));
    assert_eq!(web.requests(), ["/good/a.tar"]);
}

#[test]
fn a_password_in_a_url_is_never_shown() {
    let (project, ..) = served(&["absent"]);
    project.write("frit.toml", project.read("frit.toml").replace("http://", "http://me:hunter2@"));
    let ran = project.json(&["build", "src"]).exits(3);
    assert!(!ran.to_string().contains("hunter2"), "{ran}");
}

#[test]
fn a_wrong_checksum_after_the_last_entry_is_damage_and_padding_is_not() {
    let plain = tar(&["a: right"]);
    let mut stored = drained(flate2::read::GzEncoder::new(&plain[..], flate2::Compression::none()));
    let bzip2 = drained(bzip2::read::BzEncoder::new(&plain[..], bzip2::Compression::fast()));
    for whole in [&stored, &bzip2] {
        let padded = [whole, &[0; 1000][..]].concat();
        assert_eq!(tree_of(&project_with("a.tgz", &padded, "").here, "src"), ["a: right"]);
    }
    let at = stored.windows(5).position(|five| five == b"right").unwrap();
    stored[at] = b'l';
    project_with("a.tgz", &stored, "").frit(&["build", "src"]).exits(1).says("checksum");
}

#[test]
fn a_damaged_header_cannot_steer_the_terminal() {
    let mut archive = tar(&["\x1b[2J: 1"]);
    archive[148..156].fill(b'x');
    let ran = project_with("a.tar", &archive, "").frit(&["build", "src"]).exits(1).says("damaged");
    assert!(!ran.stderr.contains('\x1b'), "{ran}");
}
