//! A project in a temporary folder whose path has a space, and machines that run frit.exe in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

const HEAD: &str = r#"
[project]
name = "test"
format = 2
system = "x86_64-windows"

[template.python]
root = []
profiles = ["python"]
shell = ["python"]
"#;

pub struct Project(tempfile::TempDir);

pub struct Ran {
    code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The tests may have been built on another machine, which then says where the program is.
fn frit() -> PathBuf {
    std::env::var_os("FRIT_EXE").map_or(env!("CARGO_BIN_EXE_frit").into(), PathBuf::from)
}

pub fn python_folder() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).find(|folder| folder.join("python.exe").is_file());
    found.expect("these tests need python.exe on PATH")
}

impl Project {
    pub fn new(recipe: &str) -> Self {
        let project = Self(tempfile::Builder::new().prefix("frit é ").tempdir().unwrap());
        project.recipe(recipe);
        project
    }

    pub fn recipe(&self, recipe: &str) {
        self.write("frit.toml", format!("{HEAD}{recipe}"));
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.outside("project").join(relative)
    }

    pub fn outside(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Replaces the machine's settings. `more` adds to its profile `python`.
    pub fn settings(&self, machine: &str, more: &str) {
        let folder = self.outside(machine).join("frit");
        fs::create_dir_all(&folder).unwrap();
        let text = format!("[profiles.python]\nenv.PATH = '{}'\n{more}", python_folder().display());
        fs::write(folder.join("config.toml"), text).unwrap();
    }

    pub fn command(&self, machine: &str, arguments: &[&str]) -> Command {
        let home = self.outside(machine);
        if !home.exists() {
            self.settings(machine, "");
        }
        let mut command = Command::new(frit());
        command.args(arguments).current_dir(self.path("")).stdin(Stdio::null());
        for (name, _) in std::env::vars_os() {
            if ["FRIT_", "XDG_", "GITHUB_"].iter().any(|it| name.to_string_lossy().starts_with(it))
            {
                command.env_remove(name);
            }
        }
        command.env("APPDATA", &home).env("LOCALAPPDATA", home.join("local"));
        command.env("FRIT_LOCK_DIR", &home).env("SECRET", "of the host");
        command.env("FRIT_SIGNING_KEY", format!("frit-secret-1:{}", "A".repeat(43)));
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn on(&self, machine: &str, arguments: &[&str]) -> Ran {
        let output = self.command(machine, arguments).output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    pub fn frit(&self, arguments: &[&str]) -> Ran {
        self.on("here", arguments)
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected `{text}` in {}", self.stderr);
        self
    }

    /// A field of the step `name` in the `--json` document.
    #[track_caller]
    pub fn field(&self, name: &str, field: &str) -> Value {
        let document: Value = serde_json::from_str(&self.stdout).unwrap();
        let mut steps = document["steps"].as_array().unwrap().iter();
        steps.find(|step| step["name"] == name).unwrap()[field].clone()
    }
}

/// The limit only ends a test that would hang; it measures nothing.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Whether any process has the file open.
pub fn is_open(path: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;
    fs::File::options().read(true).share_mode(0).open(path).is_err() && path.exists()
}
