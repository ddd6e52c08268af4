//! Inputs and outputs: what Windows can hold, and what a step may do to them.

use crate::harness::Project;

fn with_input(run: &str) -> Project {
    let project = Project::new(&format!(
        "[source.src]\npath = 'src'\n[build.a]\nextends = 'python'\ninputs = {{ src = 'src' }}
         run = '''\nimport os, stat\nout = os.environ['FRIT_OUT']\nos.chdir(os.environ['FRIT_IN'] + '/src')\n{run}\n'''"
    ));
    project.write("src/one/a", "first");
    project.write("src/two/a", "other");
    project
}

#[test]
fn a_step_that_changes_an_input_fails_and_the_store_stays_whole() {
    for (run, path) in [
        ("open('one/a', 'w').write('wrong')", "src/one/a"),
        ("os.remove('two/a')", "src/two/a"),
        ("open('one/new', 'w')", "src/one/new"),
        ("os.rename('one', 'x'); os.rename('two', 'one'); os.rename('x', 'two')", "src/one/a"),
        (
            "t = os.stat('one/a'); open('one/a', 'w').write('wrong'); os.utime('one/a', ns=(t.st_atime_ns, t.st_mtime_ns))",
            "src/one/a",
        ),
    ] {
        let project = with_input(run);
        project.frit(&["build", "a"]).exits(1).says(&format!("it changed `{path}` in its inputs"));
        project.frit(&["verify"]).ok();
    }
    with_input("os.utime('one/a')").frit(&["build", "a"]).ok();
}

#[test]
fn long_paths_read_only_files_and_thousands_of_equal_files_pass_through() {
    let project = with_input(
        r"deep = '\\\\?\\' + out + '\\a-long-name-of-a-folder' * 15
os.makedirs(deep); open(deep + '\\file', 'w').write('deep'); os.chmod(deep + '\\file', stat.S_IREAD)
assert len(os.listdir('many')) == 1100",
    );
    (0..1100).for_each(|number| project.write(&format!("src/many/{number}"), "equal"));
    project.frit(&["build", "a"]).ok();
    assert_eq!(
        project.read(&format!("frit-out/a/{}file", "a-long-name-of-a-folder/".repeat(15))),
        "deep"
    );
    project.frit(&["gc", "--all"]).ok();
    project.frit(&["verify"]).ok();
}

#[test]
fn a_tree_that_windows_cannot_hold_is_refused_by_path() {
    let file = tar::EntryType::Regular;
    for (entries, said) in [
        (&[("lib/aux.c", file)][..], "`src/lib/aux.c`: its name is that of a device"),
        (
            &[("README", file), ("Readme", file)],
            "`src/Readme`: only case tells it from `src/README`",
        ),
        (&[("a:b", file)], "`src/a:b`: its name has"),
        (&[("link", tar::EntryType::Symlink)], "`src/link`: it is a link"),
    ] {
        let project = with_input("");
        let mut archive = tar::Builder::new(Vec::new());
        for (path, kind) in entries {
            let mut header = tar::Header::new_ustar();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.as_old_mut().linkname[0] = if kind.is_symlink() { b'x' } else { 0 };
            header.set_entry_type(*kind);
            header.set_size(0);
            header.set_mode(0o644);
            header.set_cksum();
            archive.append(&header, &[][..]).unwrap();
        }
        project.write("src.tar", archive.into_inner().unwrap());
        project.write(
            "frit.toml",
            project.read("frit.toml").replace("path = 'src'", "path = 'src.tar'"),
        );
        project
            .frit(&["build", "a"])
            .exits(1)
            .says(&format!("in its inputs, Windows cannot hold {said}"));
    }
}

#[test]
fn a_recipe_with_crlf_has_the_same_keys() {
    let project = with_input("pass\npass");
    let key = || project.frit(&["build", "a", "--json"]).ok().field("a", "key");
    let plain = key();
    project.write("frit.toml", project.read("frit.toml").replace('\n', "\r\n"));
    assert_eq!(key(), plain);
}
