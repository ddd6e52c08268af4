//! conda packages, from channels that the tests make, solved by the real micromamba.

use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::cache_servers::{Cache, nginx};
use crate::harness::{Project, Ran, tool};
use crate::origins::{sha256, tar, tree_of};

const PLACEHOLDER: &str = "/build/placeholder_placeholder";

struct Channel {
    folder: PathBuf,
}

impl Channel {
    /// In the project's folder `channel`.
    fn new(project: &Project) -> Self {
        tool("micromamba");
        let channel = Self { folder: project.path("channel") };
        for subdir in ["noarch", "linux-64", "linux-aarch64", "win-64"] {
            let empty = json!({"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}});
            project.write(&format!("channel/{subdir}/repodata.json"), empty.to_string());
        }
        channel
    }

    /// `path` is `SUBDIR/NAME-VERSION-BUILD.conda` or `.tar.bz2`, `more` is added to its entry in
    /// the index, and `files` are as `tar` takes them.
    fn add(&self, path: &str, more: Value, files: &[&str]) {
        let (subdir, file_name) = path.split_once('/').unwrap();
        let stem = file_name.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        let [build, version, name] = stem.rsplitn(3, '-').collect::<Vec<_>>()[..] else { panic!() };
        let mut entry = json!({
            "name": name, "version": version, "build": build, "build_number": 0, "subdir": subdir,
            "depends": [],
        });
        entry.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        let index = format!("info/index.json: {entry}");
        let files = [files, &[&index]].concat();
        let (section, bytes) = if path.ends_with(".conda") {
            let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
            let stored = zip::write::SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Stored);
            for part in ["info", "pkg"] {
                let is_in_part = |file: &&str| file.starts_with("info/") == (part == "info");
                let tar = tar(&Vec::from_iter(files.iter().copied().filter(is_in_part)));
                zip.start_file(format!("{part}-{stem}.tar.zst"), stored).unwrap();
                zip.write_all(&zstd::encode_all(&tar[..], 1).unwrap()).unwrap();
            }
            ("packages.conda", zip.finish().unwrap().into_inner())
        } else {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
            encoder.write_all(&tar(&files)).unwrap();
            ("packages", encoder.finish().unwrap())
        };
        (entry["sha256"], entry["size"]) = (sha256(&bytes).into(), bytes.len().into());
        fs::write(self.folder.join(path), bytes).unwrap();
        let repodata = self.folder.join(subdir).join("repodata.json");
        let mut all: Value = serde_json::from_slice(&fs::read(&repodata).unwrap()).unwrap();
        all[section][file_name] = entry;
        fs::write(repodata, all.to_string()).unwrap();
    }

    /// A program that needs `libgreet`, and finds it through its prefix.
    fn add_greet(&self, version: &str) {
        let program =
            format!("bin/greet*: #!/bin/sh\necho {version} $(cat {PLACEHOLDER}/lib/word)");
        let files = [&*program, &relocating(&[("bin/greet", "text")])];
        let path = format!("linux-64/greet-{version}-h0.conda");
        self.add(&path, json!({"depends": ["libgreet"]}), &files);
        self.add("linux-64/libgreet-1-h0.tar.bz2", json!({}), &["lib/word: hello"]);
    }
}

/// An `info/paths.json` for files that hold the placeholder, each with its mode.
fn relocating(files: &[(&str, &str)]) -> String {
    let entry = |(path, mode): &_| json!({"_path": path, "file_mode": mode, "prefix_placeholder": PLACEHOLDER});
    format!("info/paths.json: {}", json!({"paths": Value::from_iter(files.iter().map(entry))}))
}

const GREET: &str = r#"
[packages.tools]
conda = ["greet"]
channels = ["./channel"]

[build.greeting]
root = ["sh", "tools"]
runtime = ["sh", "tools"]
run = "echo $(greet) $CONDA_PREFIX $PATH > /out/text"
"#;

const GREETING: &str = "text: 1.0 hello /opt/conda /opt/conda/bin:/usr/local/bin:/usr/bin:/bin";

fn with_greet(recipe: &str) -> (Project, Channel) {
    let project = Project::new(recipe);
    let channel = Channel::new(&project);
    channel.add_greet("1.0");
    (project, channel)
}

#[test]
fn programs_are_relocated_and_on_path_and_a_pin_needs_no_solver() {
    let (project, channel) = with_greet(GREET);
    assert_eq!(tree_of(&project.here, "greeting"), [GREETING]);
    assert_eq!(project.frit(&["run", "greeting", "--", "greet"]).ok().stdout, "1.0 hello\n");
    let lock = project.read("frit.lock");
    assert!(
        lock.contains(r#"channel = "./channel", path = "linux-64/libgreet-1-h0.tar.bz2""#),
        "{lock}"
    );
    assert!(!lock.contains(project.dir().to_str().unwrap()), "{lock}");

    channel.add_greet("2.0");
    let other = project.machine("other");
    let without_solver = |arguments: &[&str]| {
        Ran::from(other.command(arguments).env("PATH", "/nonexistent").output().unwrap())
    };
    let built = without_solver(&["--json", "--locked", "build", "greeting"]).ok();
    let first = project.json(&["build", "greeting"]);
    assert_eq!(built.field("greeting", "key"), first.field("greeting", "key"));
    without_solver(&["lock", "--update"]).exits(3).says("cannot run micromamba");
    assert_eq!(project.read("frit.lock"), lock);

    project.frit(&["lock", "--update", "tools"]).ok().says("greet: 1.0-h0 -> 2.0-h0");
    let why = project.frit(&["why", "greeting"]).ok().stdout;
    assert!(why.contains("the package greet changed from 1.0-h0 to 2.0-h0"), "{why}");
    assert_eq!(tree_of(&project.here, "greeting"), [GREETING.replace("1.0", "2.0")]);
}

#[test]
fn each_platform_gets_its_own_files_and_its_own_place_for_noarch_python() {
    let project = Project::new(
        r#"
axes.system = ["x86_64-linux", "aarch64-linux", "x86_64-windows"]
[packages.py]
matrix = ["system"]
conda = ["./channel::lit"]
channels = ["./channel"]
system = "${{ system }}"
"#,
    );
    let channel = Channel::new(&project);
    for subdir in ["linux-64", "linux-aarch64", "win-64"] {
        let binary = format!("python*: {subdir} {PLACEHOLDER}/lib\0end");
        let files = [&*binary, &relocating(&[("python", "binary")])];
        channel.add(&format!("{subdir}/python-3.13.1-h0.conda"), json!({}), &files);
    }
    channel.add("noarch/pip-1-0.conda", json!({"noarch": "generic"}), &[]);
    let files = [
        "site-packages/lit/main.py: code",
        "python-scripts/old*: /opt/anaconda1anaconda2anaconda3/bin",
        "info/has_prefix: python-scripts/old",
        r#"info/link.json: {"noarch": {"type": "python", "entry_points": ["lit = lit.main:main"]}}"#,
    ];
    channel.add(
        "noarch/lit-22-py_0.conda",
        json!({"noarch": "python", "depends": ["python"]}),
        &files,
    );

    let script = "import sys\n\nfrom lit.main import main\n\n\
                  if __name__ == \"__main__\":\n    sys.exit(main())";
    let padding = "\0".repeat(PLACEHOLDER.len() - "/opt/conda".len());
    for (system, subdir) in [("x86_64-linux", "linux-64"), ("aarch64-linux", "linux-aarch64")] {
        let expected = [
            format!("opt/conda/bin/lit*: #!/opt/conda/bin/python3.13\n{script}"),
            "opt/conda/bin/old*: /opt/conda/bin".into(),
            "opt/conda/lib/python3.13/site-packages/lit/main.py: code".into(),
            format!("opt/conda/python*: {subdir} /opt/conda/lib{padding}\0end"),
        ];
        assert_eq!(tree_of(&project.here, &format!("py:system={system}")), expected);
    }
    let expected = [
        "opt/conda/Lib/site-packages/lit/main.py: code".into(),
        format!("opt/conda/Scripts/lit-script.py*: {script}"),
        r#"opt/conda/Scripts/lit.bat*: @"%~dp0..\python.exe" "%~dpn0-script.py" %*"#.into(),
        "opt/conda/Scripts/old*: /opt/conda/bin".into(),
        format!("opt/conda/python*: win-64 {PLACEHOLDER}/lib\0end"),
    ];
    assert_eq!(tree_of(&project.here, "py:system=x86_64-windows"), expected);
}

#[test]
fn the_recipe_and_not_the_machine_says_what_is_solved_for() {
    let step = |more: &str| format!("[packages.tools]\nchannels = ['./channel']\n{more}\n");
    let (project, channel) = with_greet(&step("conda = ['greet']\ndependencies = false"));
    assert_eq!(tree_of(&project.here, "tools").len(), 1);

    channel.add(
        "linux-64/libgreet-2-h0.conda",
        json!({"depends": ["__glibc >=2.30"]}),
        &["two: 2"],
    );
    fs::write(project.here.home.join(".condarc"), "create_default_packages: [greet]\n").unwrap();
    project.recipe(&step("conda = ['libgreet']"));
    let mut lock = project.command(&["lock"]);
    Ran::from(lock.env("CONDA_OVERRIDE_GLIBC", "2.40").output().unwrap()).ok();
    assert_eq!(tree_of(&project.here, "tools"), ["opt/conda/lib/word: hello"]);
    project.recipe(&step("conda = ['libgreet', '__glibc=2.34']"));
    assert_eq!(tree_of(&project.here, "tools"), ["opt/conda/two: 2"]);
}

#[test]
fn a_mistake_or_a_bad_package_is_named_and_the_lock_stays() {
    let (project, channel) = with_greet(GREET);
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    channel.add("linux-64/swapped-1-0.conda", json!({}), &["a: a"]);
    project.write("channel/linux-64/swapped-1-0.conda", "other bytes");
    channel.add("linux-64/leaving-1-0.conda", json!({}), &["../outside: a"]);
    channel.add("noarch/alone-1-0.conda", json!({"noarch": "python"}), &["site-packages/a.py: a"]);
    let cases = [
        ("conda = ['gret']", 2, "gret =* * does not exist"),
        ("conda = ['greet']\nsystem = 'x86_64-windows'", 2, "cannot solve [greet] for win-64"),
        ("conda = ['greet']\nsystem = 's390x-linux'", 2, "`s390x-linux` is not a system that"),
        ("conda = ['other::greet']", 2, "`other` is not among the step's `channels`"),
        ("conda = ['--file=x']", 2, "expected a conda package"),
        ("conda = ['greet', '__glibc>=2']", 2, "a virtual package with one version"),
        ("conda = []", 2, "`conda` names no package"),
        ("conda = ['greet']\ninstall = ['gcc']", 2, "`install` does not go with `conda`"),
        ("suite = 'trixie'", 2, "`channels` goes with `conda`"),
        ("conda = ['swapped']", 1, &format!("its sha256 is {}", sha256(b"other bytes"))),
        ("conda = ['leaving']", 1, "in the package `leaving`: the archive's entry `../outside`"),
        ("conda = ['alone']", 1, "it needs `python`"),
    ];
    for (keys, status, message) in cases {
        project.recipe(&format!("[packages.tools]\nchannels = ['./channel']\n{keys}\n"));
        project.frit(&["lock"]).exits(status).says(message);
        assert_eq!(project.read("frit.lock"), lock, "{keys}");
    }
    project.recipe("[packages.tools]\nconda = ['greet']\nchannels = ['https://me:pw@a.test/c']\n");
    project.frit(&["lock"]).exits(2).says("may not hold credentials");
}

#[test]
fn a_named_channel_comes_from_the_users_mirror_with_credentials_that_reach_nothing() {
    let (project, channel) = with_greet(&GREET.replace("./channel", "ours"));
    let (folder, passwords) = (channel.folder.display(), project.outside("passwords"));
    fs::write(&passwords, "me:{PLAIN}s3cret@word\n").unwrap();
    let server = nginx(&format!(
        "location /t/s3cret-token/ours/ {{ alias {folder}/; }}
         location /ours/ {{ alias {folder}/; auth_basic conda; auth_basic_user_file {passwords}; }}"
    ));
    let address = &server.address;
    let build = |machine: &str| {
        let mut command = project.machine(machine).command(&["--json", "build", "greeting"]);
        let ran = Ran::from(command.env("FRIT_LOG", "trace").output().unwrap());
        assert!(!ran.to_string().contains("s3cret"), "{ran}");
        ran
    };

    let logged_in = project.machine("logged-in");
    fs::write(logged_in.home.join(".condarc"), format!("channel_alias: http://{address}\n"))
        .unwrap();
    build("logged-in").exits(3).says("401");
    let mut login = Command::new(tool("micromamba"));
    login.env_clear().env("HOME", &logged_in.home).args(["auth", "login", address]);
    Ran::from(login.args(["--username", "me", "--password", "s3cret@word"]).output().unwrap()).ok();
    let key = build("logged-in").ok().field("tools", "key");
    let lock = project.read("frit.lock");
    assert!(!lock.contains("s3cret") && !lock.contains(address.as_str()), "{lock}");

    let mirror = |token| format!("conda.mirror = 'http://{address}/t/s3cret-{token}'\n");
    project.here.settings(&mirror("wrong"));
    build("here").exits(3).says("404");
    project.here.settings(&mirror("token"));
    assert_eq!(build("here").ok().field("tools", "key"), key);
    project.frit(&["lock", "--update"]).ok();
    assert_eq!(project.read("frit.lock"), lock);
    project.frit(&["lock", "--update", "--offline"]).exits(3).says("--offline forbids");
}

#[test]
fn the_variables_travel_through_a_channel_and_into_an_export() {
    let recipe = format!("{GREET}[test.again]\nroot = ['greeting']\nrun = 'greet'\n");
    let (project, channel) = with_greet(&recipe);
    let cache = Cache::folder(&project);
    cache.frit(&project.here, &["publish", "stable", "greeting"]).ok();
    let arguments = "export greeting --format oci --out image.tar --sbom sbom.json";
    project.frit(&Vec::from_iter(arguments.split(' '))).ok();
    let sbom = project.read("sbom.json");
    assert!(sbom.contains("pkg:conda/greet@1.0?build=h0&subdir=linux-64&type=conda"), "{sbom}");
    assert!(sbom.contains("pkg:conda/libgreet@1?build=h0&subdir=linux-64&type=tar.bz2"), "{sbom}");
    let image = fs::read(project.path("image.tar")).unwrap();
    assert!(String::from_utf8_lossy(&image).contains("\"PATH=/opt/conda/bin:/usr/local/bin:"));

    fs::remove_dir_all(channel.folder).unwrap();
    let runner = project.machine("runner");
    assert_eq!(cache.frit(&runner, &["test", "--channel", "stable"]).ok().ran(), ["again"]);
}
