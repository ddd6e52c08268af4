//! What a step of Windows is given, and how its end is read. frit.exe and Wine both go by this.

use std::collections::BTreeMap;
use std::path::Path;

use super::Job;
use crate::model::derivation::Script;
use crate::model::fault::{Fault, Result};
use crate::model::root_env::DEFAULT_PATH;
use crate::model::tree::{Builder, Dir, Name, Tree};
use crate::store::Store;

/// Where a root has programs besides those of its `PATH`: at its top, and as conda lays them out.
const MORE_PROGRAMS: &str = "/:/opt/conda:/opt/conda/Library/bin:/opt/conda/Scripts";
const SYSTEM_PROGRAMS: [&str; 4] =
    [r"\System32", "", r"\System32\Wbem", r"\System32\WindowsPowerShell\v1.0"];
/// From here on, an exit code is the status of an exception.
const EXCEPTIONS: std::ops::Range<u32> = 0x8000_0000..0xF000_0000;

/// The folders of one run, as Windows names them.
pub(super) struct Folders {
    pub(super) root: String,
    pub(super) inputs: String,
    pub(super) out: String,
    pub(super) build: String,
    pub(super) tmp: String,
    /// Holds the script.
    pub(super) script: String,
    /// One for each of the job's `caches`.
    pub(super) caches: Vec<String>,
    /// Windows' own.
    pub(super) system: String,
}

/// The arguments of `CreateProcess`.
pub(super) struct Launch {
    pub(super) program: String,
    pub(super) command_line: String,
    /// `NAME=VALUE` and a NUL for each variable.
    pub(super) environment: String,
}

/// The root and the folder of inputs, if Windows can hold them.
pub(super) fn trees(store: &Store, script: &Script) -> Result<[Tree; 2]> {
    let mut root = Builder::default();
    for layer in &script.root {
        root.overlay(&store.tree(*layer)?).map_err(Fault::step)?;
    }
    let named = |(name, node): (&String, &_)| Ok((Name::new(name)?, Clone::clone(node)));
    let inputs: Result<_, crate::store::Error> = script.inputs.iter().map(named).collect();
    let trees = [root.finish(), store.tree(store.add_dir(Dir(inputs?))?)?];
    for (tree, what) in trees.iter().zip(["root", "inputs"]) {
        tree.check_for_windows().map_err(|error| {
            let help = "leave it out with `skip`, or take only a part of the tree";
            Fault::step(format!("in its {what}, {error}")).help(help)
        })?;
    }
    Ok(trees)
}

/// The name and the bytes of the script's file. Two shells go by its extension.
pub(super) fn script_file(script: &Script) -> Result<(&'static str, Vec<u8>)> {
    Ok(match &*stem_of(shell_of(script)?.0) {
        // cmd loses its place in a file whose lines end in line feeds alone.
        "cmd" => ("script.cmd", script.run.replace('\n', "\r\n").into()),
        // Without the mark, Windows PowerShell does not read UTF-8.
        "powershell" | "pwsh" => ("script.ps1", format!("\u{feff}{}", script.run).into()),
        _ => ("script", script.run.as_bytes().into()),
    })
}

fn shell_of(script: &Script) -> Result<(&String, &[String])> {
    script.shell.split_first().ok_or_else(|| {
        Fault::user("a step of Windows needs `shell`: neither cmd nor PowerShell stops at a command that fails")
            .help(r#"put Python or bash in its root, and write `shell = ["python"]` or `shell = ["bash", "-eu"]`"#)
    })
}

fn stem_of(program: &str) -> String {
    let name = program.rsplit(['/', '\\']).next().unwrap_or(program).to_lowercase();
    name.strip_suffix(".exe").unwrap_or(&name).to_owned()
}

impl Launch {
    /// `is_file` says whether a path of Windows is a file.
    pub(super) fn new(
        job: &Job,
        script: &Script,
        folders: &Folders,
        is_file: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let variables = variables(job, script, folders);
        let (shell, arguments) = shell_of(script)?;
        let has_extension =
            Path::new(shell).extension().is_some_and(|it| it.eq_ignore_ascii_case("exe"));
        let name = if has_extension { shell.clone() } else { format!("{shell}.exe") };
        // Windows' own search would try its system folder first, where `bash` is WSL's.
        let places = match &*name {
            _ if name.starts_with('/') => vec![in_root(folders, &name)],
            _ if name.contains(':') => vec![name],
            _ => variables["PATH"].1.split(';').map(|folder| format!(r"{folder}\{name}")).collect(),
        };
        let program = places.into_iter().find(|place| is_file(place)).ok_or_else(|| {
            Fault::step(format!("its shell `{shell}` is in no folder of its PATH"))
                .help("add a step that has it to `root`")
        })?;
        let file = format!(r"{}\{}", folders.script, script_file(script)?.0);
        let words = [&program].into_iter().chain(arguments).chain([&file]);
        let command_line = Vec::from_iter(words.map(|word| quoted(word))).join(" ");
        let environment = variables.into_values().map(|(name, value)| format!("{name}={value}\0"));
        Ok(Self { program, command_line, environment: environment.collect() })
    }
}

fn in_root(folders: &Folders, path: &str) -> String {
    format!("{}{}", folders.root, path.trim_end_matches('/').replace('/', r"\"))
}

/// Each name and value, under the name in capitals: Windows ignores its case, and wants that order.
fn variables(job: &Job, script: &Script, folders: &Folders) -> BTreeMap<String, (String, String)> {
    let Folders { root, inputs, out, build, tmp, system, .. } = folders;
    let processor = if script.system.arch() == "aarch64" { "ARM64" } else { "AMD64" };
    let mut all = vec![
        ("FRIT_ROOT", root.clone()),
        ("FRIT_IN", inputs.clone()),
        ("FRIT_OUT", out.clone()),
        ("FRIT_BUILD", build.clone()),
        ("SystemRoot", system.clone()),
        ("windir", system.clone()),
        ("SystemDrive", system.chars().take(2).collect()),
        ("ComSpec", format!(r"{system}\System32\cmd.exe")),
        ("PATHEXT", ".COM;.EXE;.BAT;.CMD".into()),
        ("OS", "Windows_NT".into()),
        ("PROCESSOR_ARCHITECTURE", processor.into()),
        ("NUMBER_OF_PROCESSORS", job.limits.cores.to_string()),
        // Python would leave its bytecode in the root, which counts as a change.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
    ];
    let homes = ["TEMP", "TMP", "HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "ProgramData"];
    all.extend(homes.map(|name| (name, tmp.clone())).into_iter().chain(job.variables(script)));
    let cache = |(name, folder): (&String, &String)| {
        let name = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        (format!("FRIT_CACHE_{name}"), folder.clone())
    };
    let all = all.into_iter().map(|(name, value)| (name.to_owned(), value));
    let all = all.chain(job.limits.caches.iter().zip(&folders.caches).map(cache));
    let all = all.chain(job.attached.env.iter().cloned()).chain(script.env.clone());
    let mut all = BTreeMap::from_iter(all.map(|pair| (pair.0.to_uppercase(), pair)));

    let is_path = |name: &str| name.eq_ignore_ascii_case("PATH");
    let own = script.env.iter().find(|(name, _)| is_path(name)).map_or(DEFAULT_PATH, |it| it.1);
    let own = own.split(':').chain(MORE_PROGRAMS.split(':')).map(|path| in_root(folders, path));
    let of_profiles =
        job.attached.env.iter().filter(|(name, _)| is_path(name)).map(|it| it.1.clone());
    let path =
        own.chain(of_profiles).chain(SYSTEM_PROGRAMS.map(|inner| format!("{system}{inner}")));
    all.insert("PATH".into(), ("PATH".into(), Vec::from_iter(path).join(";")));
    all
}

/// A word of a command line, as Microsoft's C runtime reads it back.
fn quoted(word: &str) -> String {
    if !word.is_empty() && !word.contains([' ', '\t', '\n', '\x0b', '"']) {
        return word.to_owned();
    }
    let (mut text, mut backslashes) = (String::from('"'), 0);
    for c in word.chars() {
        // Backslashes are special only before a quote.
        text.extend(std::iter::repeat_n('\\', if c == '"' { backslashes + 1 } else { 0 }));
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        text.push(c);
    }
    text + &r"\".repeat(backslashes) + "\""
}

/// An exit code as a status, or the fault of a crash.
pub(super) fn exit_status(code: u32) -> Result<i32> {
    let cause = match code {
        0xC000_0005 => ", an access violation",
        0xC000_00FD => ", a stack overflow",
        0xC000_0135 => ": a DLL that it needs was not found",
        0xC000_0409 => ", an abort or a corrupted stack",
        _ if EXCEPTIONS.contains(&code) => "",
        _ => return Ok(code as i32),
    };
    Err(Fault::step(format!("crashed with status {code:#X}{cause}")))
}

#[test]
fn words_are_quoted_as_the_c_runtime_reads_them() {
    for (word, expected) in [
        (r"C:\a\b", r"C:\a\b"),
        ("", r#""""#),
        (r"C:\a b\", r#""C:\a b\\""#),
        (r#"say "a\"b"#, r#""say \"a\\\"b""#),
    ] {
        assert_eq!(quoted(word), expected);
    }
}
