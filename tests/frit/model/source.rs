//! A small folder, and every kind of change to it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use proptest::prelude::{Rng, RngExt};

use crate::harness::Project;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// It always has the files `a` and `b`, and the link `link` to one of them.
pub struct Source(PathBuf);

impl Source {
    pub fn new(project: &Project) -> Self {
        NAMES.iter().for_each(|name| project.write(&format!("src/{name}"), "0\n"));
        project.write("src/b", "1\n");
        symlink("a", project.path("src/link")).unwrap();
        Self(project.path("src"))
    }

    /// Says what it did. There are few texts, so files are often equal and edits are often undone.
    pub fn edit(&self, rng: &mut impl Rng) -> String {
        let name = NAMES[rng.random_range(0..4)];
        let (path, [c, d, link]) =
            (self.0.join(name), ["c", "d", "link"].map(|it| self.0.join(it)));
        match rng.random_range(0..8) {
            0 if path.exists() => {
                let mode = path.metadata().unwrap().permissions().mode() ^ 0o111;
                fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
                format!("{name} changes its mode")
            }
            1 => {
                let target = if link.read_link().unwrap() == Path::new("a") { "b" } else { "a" };
                fs::remove_file(&link).and_then(|()| symlink(target, link)).unwrap();
                format!("the link leads to {target}")
            }
            2 if fs::remove_file(&c).is_ok() => "c is deleted".into(),
            3 if fs::rename(&d, &c).or_else(|_| fs::rename(&c, &d)).is_ok() => "a rename".into(),
            _ => {
                let text = rng.random_range(0..4);
                fs::write(path, if text == 3 { String::new() } else { format!("{text}\n") })
                    .unwrap();
                format!("{name} gets text {text}")
            }
        }
    }

    /// Each file of the copy is new, and shares nothing.
    pub fn copy_to(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        for entry in fs::read_dir(&self.0).unwrap().map(Result::unwrap) {
            let to = folder.join(entry.file_name());
            match entry.path().read_link() {
                Ok(target) => symlink(target, to).unwrap(),
                Err(_) => drop(fs::copy(entry.path(), to).unwrap()),
            }
        }
    }
}
