//! Reads a JSON compilation database, and moves the paths in its commands to the host.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::paths::{HostPaths, resolve};

/// Flags whose value is a folder of headers. It follows at once, or is the next argument.
const INCLUDE_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
/// Flags that an absolute path may follow at once.
const PATH_FLAGS: [&str; 9] = [
    "--sysroot=",
    "-isysroot",
    "-include",
    "-imacros",
    "--gcc-toolchain=",
    "--gcc-install-dir=",
    "-resource-dir=",
    "-B",
    "@",
];
const LAUNCHERS: [&str; 2] = ["ccache", "sccache"];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Command {
    directory: PathBuf,
    file: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Vec<String>>,
}

/// The error says what is wrong with `database`.
pub(super) fn for_host(database: &[u8], paths: &HostPaths) -> Result<Vec<Command>, String> {
    let commands: Vec<Command> = serde_json::from_slice(database).map_err(|it| it.to_string())?;
    let moved = |command: &Command| {
        let broken = || format!("the command for {} cannot be read", command.file.display());
        command.for_host(paths).ok_or_else(broken)
    };
    commands.iter().map(moved).collect()
}

impl Command {
    fn for_host(&self, paths: &HostPaths) -> Option<Self> {
        let words = self.arguments.clone().or_else(|| shlex::split(self.command.as_ref()?))?;
        let directory = resolve(Path::new("/build"), &self.directory);
        let file = resolve(&directory, &self.file);
        let words = arguments(&words, &directory, &file, paths)?;
        let line = || shlex::try_join(words.iter().map(String::as_str)).ok();
        Some(Self {
            directory: paths.of(&directory),
            file: paths.of_source(&file),
            command: if self.arguments.is_none() { Some(line()?) } else { None },
            arguments: self.arguments.is_some().then_some(words),
        })
    }
}

/// Returns `None` if there is no compiler, or a flag lacks its value.
fn arguments(
    words: &[String],
    directory: &Path,
    file: &Path,
    paths: &HostPaths,
) -> Option<Vec<String>> {
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    let is_launcher = |word: &&String| LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name));
    let words = Vec::from_iter(words.iter().skip_while(is_launcher).map(String::as_str));
    let (compiler, mut rest) = words.split_first()?;
    // A `--sysroot` of the command's own comes later, and so wins.
    let mut moved = vec![
        text(paths.of_program(directory, compiler)),
        format!("--sysroot={}", paths.root.display()),
    ];
    // Generated headers lie beside the copy of the file, and not beside the user's own.
    if let (Some(_), Some(folder)) = (paths.original(file), file.parent()) {
        moved.push(format!("-iquote{}", paths.of(folder).display()));
    }
    loop {
        rest = match rest {
            [] => return Some(moved),
            // Only the compiler that wrote a precompiled header can read it.
            ["-Xclang", "-include-pch", "-Xclang", _, rest @ ..]
            | ["-include-pch", _, rest @ ..] => rest,
            [word, rest @ ..] => match split_flag(word, &INCLUDE_FLAGS) {
                Some((flag, joined)) => {
                    let (folder, rest) =
                        if joined.is_empty() { rest.split_first()? } else { (&joined, rest) };
                    let folder = resolve(directory, folder);
                    let places = paths.original(&folder).into_iter().chain([paths.of(&folder)]);
                    moved.extend(places.map(|place| format!("{flag}{}", place.display())));
                    rest
                }
                None => {
                    let (flag, value) = split_flag(word, &PATH_FLAGS).unwrap_or(("", word));
                    let path = resolve(directory, value);
                    let is_path =
                        value.starts_with('/') || value.starts_with("../") || path == file;
                    moved.push(match is_path {
                        true => format!("{flag}{}", paths.of_source(&path).display()),
                        false => (*word).to_owned(),
                    });
                    rest
                }
            },
        };
    }
}

fn split_flag<'a>(word: &'a str, flags: &[&'static str]) -> Option<(&'static str, &'a str)> {
    flags.iter().find_map(|flag| Some((*flag, word.strip_prefix(flag)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(command: &str) -> Result<String, String> {
        let paths = HostPaths {
            root: "/store/root".into(),
            build: "/store/build".into(),
            inputs: [("src".into(), "/my code".into())].into(),
            workdir: None,
            search: Vec::new(),
        };
        let entry = serde_json::json!([{"directory": "/build/lib", "file": "../../in/src/a.c", "command": command}]);
        let command = for_host(entry.to_string().as_bytes(), &paths)?.remove(0);
        assert_eq!(command.file, Path::new("/my code/a.c"));
        Ok(shlex::split(&command.command.unwrap()).unwrap().join("|"))
    }

    #[test]
    fn paths_move_and_other_text_stays() {
        let command = r#"/usr/bin/ccache /usr/bin/cc -I. -I ../../in/src -isystem /usr/include/x -DDIR="\"/in/src\"" -Xclang -include-pch -Xclang /build/p.pch -include /build/p.h -o a.o -c ../../in/src/a.c"#;
        let expected = r#"/store/root/usr/bin/cc|--sysroot=/store/root|-I/store/build/lib|-I/my code|-isystem/store/root/usr/include/x|-DDIR="/in/src"|-include|/store/build/p.h|-o|a.o|-c|/my code/a.c"#;
        assert_eq!(moved(command).unwrap(), expected);
    }

    #[test]
    fn a_broken_command_is_named() {
        for command in ["", "cc 'a.c", "cc -I"] {
            assert!(moved(command).unwrap_err().contains("../../in/src/a.c cannot be read"));
        }
    }
}
