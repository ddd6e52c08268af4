//! The layout that docs/architecture.md gives. Each rule is also tried on a tree that breaks it.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use imports::{Import, imports};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn made_up(files: &[(&str, &str)]) -> tempfile::TempDir {
    let src = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = src.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    src
}

fn describe(import: &Import) -> String {
    format!("{} -> {}: {}", import.from.display(), import.to.display(), import.item)
}

/// The imports from another module that is not in a higher row of the table in `page`.
fn imports_against_the_rows(src: &Path, page: &str) -> Vec<String> {
    let mut rows = BTreeMap::from([("lib", u32::MAX)]);
    for cells in page.lines().map(|line| line.split('|').collect::<Vec<_>>()) {
        if let Some(Ok(row)) = cells.get(1).map(|cell| cell.trim().parse::<u32>()) {
            rows.extend(cells[2].split(',').map(|name| (name.trim().trim_matches('`'), row)));
        }
    }
    let module = |file: &Path| {
        let name = file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        rows.get_key_value(name).unwrap_or_else(|| panic!("`{name}` is in no row"))
    };
    let against = |import: &&Import| {
        let ((from, from_row), (to, to_row)) = (module(&import.from), module(&import.to));
        from != to && from_row <= to_row
    };
    imports(src).iter().filter(against).map(describe).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let src = repository().join("src");
    assert!(imports(&src).len() > 1000, "the sources were not read");
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let against = imports_against_the_rows(&src, &page);
    assert!(against.is_empty(), "imports against the rows:\n{}", against.join("\n"));
}

#[test]
fn an_import_from_below_or_from_the_same_row_is_found() {
    let src = made_up(&[
        ("lib.rs", "mod a; mod b; mod c;"),
        ("a.rs", "pub struct A; pub use crate::c::C;"),
        ("b.rs", "use crate::a::A; fn f() { println!(\"{}\", crate::c::C); }"),
        ("c.rs", "pub struct C; #[cfg(test)] mod tests { use crate::b::f; }"),
    ]);
    let against = imports_against_the_rows(src.path(), "| 1 | `a` |\n| 2 | `b`, `c` |");
    assert_eq!(against, ["a.rs -> c.rs: C", "b.rs -> c.rs: C"]);
}

/// For each group of files that import each other, the imports within it, one to a line.
fn cycles(src: &Path) -> Vec<String> {
    let imports = imports(src);
    let mut edges: BTreeMap<&Path, BTreeMap<&Path, Vec<&str>>> = BTreeMap::new();
    for import in imports.iter().filter(|import| !import.re_export) {
        edges.entry(&import.from).or_default().entry(&import.to).or_default().push(&import.item);
    }
    let mut reach: BTreeMap<&Path, BTreeSet<&Path>> = BTreeMap::new();
    for &start in edges.keys() {
        let (seen, mut open) = (reach.entry(start).or_default(), vec![start]);
        while let Some(file) = open.pop() {
            let next = edges.get(file).into_iter().flat_map(BTreeMap::keys);
            open.extend(next.filter(|next| seen.insert(**next)));
        }
    }
    let reaches = |from: &Path, to: &Path| reach.get(from).is_some_and(|seen| seen.contains(to));
    let mut groups: BTreeMap<&Path, String> = BTreeMap::new();
    for (&from, targets) in &edges {
        for (to, items) in targets.iter().filter(|(to, _)| reaches(to, from)) {
            let first = reach[from].iter().find(|file| reaches(file, from)).unwrap();
            let line = format!("{} -> {}: {}\n", from.display(), to.display(), items.join(", "));
            groups.entry(first).or_default().push_str(&line);
        }
    }
    groups.into_values().collect()
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    let found = ["src", "sandbox/src"].map(|src| cycles(&repository().join(src))).concat();
    assert!(found.is_empty(), "{} cycles:\n\n{}", found.len(), found.join("\n"));
}

#[test]
fn a_cycle_is_found_through_re_exports_and_inline_paths() {
    let src = made_up(&[
        ("lib.rs", "mod a; mod b; #[cfg(test)] mod absent;"),
        ("a/mod.rs", "mod one; mod two; pub use one::One; pub use two::Two; pub struct Top;"),
        ("a/one.rs", "use super::Top; pub struct One(crate::b::B);"),
        ("a/two.rs", "use super::{One, Top}; pub struct Two;"),
        ("b.rs", "use crate::a::{self, Top}; pub struct B(a::Two);"),
    ]);
    let cycle = "a/one.rs -> b.rs: B\na/two.rs -> a/one.rs: One\nb.rs -> a/two.rs: Two\n";
    assert_eq!(cycles(src.path()), [cycle]);
}

#[test]
fn a_re_export_that_the_file_also_uses_is_an_import() {
    let src = made_up(&[
        ("lib.rs", "mod a; pub use a::A; pub struct Top(A);"),
        ("a.rs", "use super::*; pub struct A(Box<Top>);"),
    ]);
    assert_eq!(cycles(src.path()), ["a.rs -> lib.rs: Top\nlib.rs -> a.rs: A\n"]);
}

/// The files outside `sys` and `exec/linux` that name Unix, their tests included.
fn files_that_name_unix(src: &Path) -> Vec<String> {
    const NAMES: [&str; 5] = ["std::os::", "nix::", "rustix::", "libc::", "frit_sandbox::"];
    let mut found = Vec::new();
    for entry in ignore::WalkBuilder::new(src).standard_filters(false).build() {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(src).unwrap();
        let allowed = name.starts_with("sys") || name.starts_with("exec/linux");
        if !allowed && name.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            if NAMES.iter().any(|name| text.contains(name)) {
                found.push(name.display().to_string());
            }
        }
    }
    found.sort();
    found
}

#[test]
fn at_most_three_other_files_name_unix() {
    let found = files_that_name_unix(&repository().join("src"));
    assert!(found.len() <= 3, "{} files name Unix:\n{}", found.len(), found.join("\n"));
}

#[test]
fn a_file_that_names_unix_is_found() {
    let src = made_up(&[
        ("sys/lock.rs", "use rustix::fs::flock;"),
        ("exec/linux/mod.rs", "use frit_sandbox::Spec;"),
        ("exec/mod.rs", "use std::os::{fd::AsFd, unix::fs::symlink};"),
        ("store.rs", "fn f() { nix::unistd::sync() }"),
        ("plan.rs", "use std::fs;"),
    ]);
    assert_eq!(files_that_name_unix(src.path()), ["exec/mod.rs", "store.rs"]);
}
