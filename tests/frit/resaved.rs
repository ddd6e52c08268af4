//! Users' files as editors and Windows save them again: the same result, or a message with the cause.

use std::fs;
use std::path::PathBuf;

use crate::harness::Project;
use crate::origins::tree_of;

const RECIPE: &str = "
[axes]
item = 'list/items.json'
[source.list]
path = 'list'
[build.each]
matrix = ['item']
root = ['sh']
run = 'true'
";

fn project() -> Project {
    let project = Project::new(RECIPE);
    project.write("list/items.json", "[\n\"größe\", \"b\"\n]\n");
    project.write("frit.lock", "# a remark\nversion = 1\n");
    project
}

fn settings_file(project: &Project, name: &str) -> PathBuf {
    project.here.home.join(".config/frit").join(name)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_change_nothing() {
    let project = project();
    let result = || (project.here.key(), project.frit(&["list", "--discover"]).ok().stdout);
    let expected = result();
    let files = ["frit.toml", "frit.lock", "list/items.json"].map(|name| project.path(name));
    let settings = ["config.toml", "signing-key"].map(|name| settings_file(&project, name));
    for path in files.into_iter().chain(settings) {
        let marked =
            format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n"));
        for bytes in [marked.as_bytes(), &utf16(&marked)] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(result(), expected, "{}", path.display());
        }
    }
}

#[test]
fn what_only_looks_right_is_named() {
    let project = project();
    let files = ["frit.toml", "frit.lock", "list/items.json"].map(|name| project.path(name));
    for path in files.into_iter().chain([settings_file(&project, "config.toml")]) {
        let text = fs::read_to_string(&path).unwrap();
        for (bytes, cause) in [
            (text.replace(' ', "\u{a0}").into_bytes(), "U+00A0"),
            (utf16(&text.replace("öß", "")), "UTF-16"),
            ([text.as_bytes(), b"# caf\xe9\n"].concat(), "this is not UTF-8 text"),
        ] {
            fs::write(&path, bytes).unwrap();
            project.frit(&["list", "--discover"]).exits(2).says(cause);
        }
        fs::write(&path, text).unwrap();
    }
}

#[test]
fn a_patch_or_an_ignore_file_that_was_saved_another_way_is_explained() {
    let project = Project::new("[source.src]\npath = 'src'\npatches = 'a.patch'\n");
    let patch = "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-old\n+new\n";
    project.write("src/text", "old\n");
    project.write("a.patch", utf16(&format!("\u{feff}{patch}")));
    project.frit(&["build", "src"]).exits(1).says("a.patch").says("it is UTF-16");

    project.write("a.patch", b"--- a/text\n+++ b/text\n@@ -1 +1 @@\n-\xf6ld\n+new\n");
    project.frit(&["build", "src"]).exits(1).says("the file is UTF-8, and the patch is not");
    project.write("a.patch", patch);
    project.write("src/text", "old\r\n");
    project
        .frit(&["build", "src"])
        .exits(1)
        .says("no line `old`, but one that differs in its line end");

    project.write("src/text", "old\n");
    project.write("src/a.o", "");
    project.write("src/.gitignore", utf16("\u{feff}*.o\n"));
    project.frit(&["build", "src"]).ok().says("src/.gitignore is UTF-16");
    assert!(tree_of(&project.here, "src").contains(&"a.o: ".to_owned()));
}
