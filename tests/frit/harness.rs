//! A project in a temporary folder, machines that each have a store and settings, and runs of frit.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const FRIT: &str = env!("CARGO_BIN_EXE_frit");

/// Every project has the step `sh`: a root that holds a static busybox.
const SH: &str = "\n[source.sh]\npath = \"../sh\"\n";

/// No test may reach Debian's snapshot archive.
const SETTINGS: &str = "debian.snapshot = false\n";

/// A program that the tests need. Its absence fails the test, and says what to do.
pub fn tool(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    let found = folders.find_map(|folder| Some(folder.join(name)).filter(|path| path.is_file()));
    found.unwrap_or_else(|| panic!("`{name}` is not on PATH; scripts/test installs it"))
}

static BUSYBOX: LazyLock<PathBuf> = LazyLock::new(|| tool("busybox"));

/// Debian's static busybox finds its other tools by itself, through `/proc/self/exe`.
const TOOLS: [&str; 4] = ["sh", "env", "cat", "echo"];

pub struct Project {
    temporary: TempDir,
    /// The machine that `frit` and `command` use.
    pub here: Machine,
}

/// One user on one host: a store, settings and a signing key of their own.
#[derive(Clone)]
pub struct Machine {
    pub home: PathBuf,
    project: PathBuf,
}

impl Project {
    pub fn new(recipe: &str) -> Self {
        let temporary = tempfile::Builder::new().prefix("frit-test-").tempdir().unwrap();
        let bin = temporary.path().join("sh/bin");
        fs::create_dir_all(&bin).unwrap();
        fs::copy(&*BUSYBOX, bin.join("busybox")).unwrap();
        for name in TOOLS {
            std::os::unix::fs::symlink("busybox", bin.join(name)).unwrap();
        }
        let here = Machine::new(temporary.path(), "here");
        let project = Self { temporary, here };
        project.recipe(recipe);
        project
    }

    /// Replaces `frit.toml`.
    pub fn recipe(&self, recipe: &str) {
        self.write("frit.toml", format!("{recipe}{SH}"));
    }

    /// The project's folder.
    pub fn dir(&self) -> &Path {
        &self.here.project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir().join(relative)
    }

    /// A path beside the project, for a cache, a repository or a server.
    pub fn outside(&self, name: &str) -> String {
        self.temporary.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn chmod(&self, relative: &str, mode: u32) {
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(mode)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative))
            .unwrap_or_else(|error| panic!("{relative}: {error}"))
    }

    /// Another machine with a checkout of this project. The same name gives the same machine.
    pub fn machine(&self, name: &str) -> Machine {
        Machine::new(self.temporary.path(), name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.here.command(arguments)
    }

    pub fn frit(&self, arguments: &[&str]) -> Ran {
        self.here.frit(arguments)
    }

    /// With `--json`.
    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.here.json(arguments)
    }
}

impl Machine {
    fn new(top: &Path, name: &str) -> Self {
        let machine = Self { home: top.join("machines").join(name), project: top.join("project") };
        if !machine.home.exists() {
            machine.settings("");
        }
        machine
    }

    pub fn store(&self) -> PathBuf {
        self.home.join(".cache/frit")
    }

    /// Replaces `config.toml`. Write Debian's settings as `debian.mirror = ...`.
    pub fn settings(&self, text: &str) {
        let folder = self.home.join(".config/frit");
        fs::create_dir_all(&folder).unwrap();
        let name = self.home.file_name().unwrap().to_str().unwrap();
        let defaults = if text.contains("snapshot") { "" } else { SETTINGS };
        fs::write(folder.join("config.toml"), format!("name = \"{name}\"\n{defaults}{text}"))
            .unwrap();
    }

    /// Its public key, made on first use.
    pub fn key(&self) -> String {
        self.frit(&["key"]).ok().stdout.trim().to_owned()
    }

    /// frit in the project's folder, with nothing of the caller's environment but `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(FRIT);
        command.args(arguments).current_dir(&self.project).env_clear().stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", &self.home);
        // Or one test's benchmark would wait for the steps of all the others.
        command.env("FRIT_LOCK_DIR", &self.home);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn frit(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// With `--json`.
    pub fn json(&self, arguments: &[&str]) -> Ran {
        self.frit(&[&["--json"], arguments].concat())
    }
}

/// A finished run of frit. Make one from `Child::wait_with_output` with `into`.
pub struct Ran {
    /// Nothing if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl std::fmt::Display for Ran {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {:?}\n-- stdout\n{}\n-- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` in {self}");
        self
    }

    #[track_caller]
    pub fn document(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }

    /// Each step of the `--json` document, under its reference: `name:axis=value`, axes sorted.
    #[track_caller]
    pub fn steps(&self) -> Vec<(String, Value)> {
        let label = |step: &Value| {
            let pairs = step["cell"].as_object().unwrap().iter();
            let cell: Vec<_> =
                pairs.map(|(axis, value)| format!("{axis}={}", value.as_str().unwrap())).collect();
            let colon = if cell.is_empty() { "" } else { ":" };
            format!("{}{colon}{}", step["name"].as_str().unwrap(), cell.join(","))
        };
        self.document()["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| (label(step), step.clone()))
            .collect()
    }

    #[track_caller]
    pub fn step(&self, label: &str) -> Value {
        let found = self.steps().into_iter().find(|(name, _)| name == label);
        found.unwrap_or_else(|| panic!("no step `{label}` in {self}")).1
    }

    /// A text field of a step: `status`, `key`, `output`, `host`.
    #[track_caller]
    pub fn field(&self, label: &str, field: &str) -> String {
        let value = &self.step(label)[field];
        value.as_str().unwrap_or_else(|| panic!("`{label}` has no {field} in {self}")).to_owned()
    }

    #[track_caller]
    pub fn has(self, label: &str, status: &str) -> Self {
        assert_eq!(self.field(label, "status"), status, "for `{label}` in {self}");
        self
    }

    /// The references of the steps that ran, sorted, less sources and packages.
    #[track_caller]
    pub fn ran(&self) -> Vec<String> {
        let ran = |step: &Value| {
            step["status"] == "ran" && step["kind"] != "source" && step["kind"] != "packages"
        };
        let mut labels: Vec<_> = self
            .steps()
            .into_iter()
            .filter(|(_, step)| ran(step))
            .map(|(label, _)| label)
            .collect();
        labels.sort();
        labels
    }
}

/// Polls until `condition` holds. The limit only ends a test that would hang; it measures nothing.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The files under `folder`, at any depth.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(|entry| entry.into_path())
        .collect()
}
