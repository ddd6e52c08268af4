//! Images as sources: from layouts that the tests write, from what skopeo makes of those, and from a
//! real registry.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::cache_servers::{Cache, Daemon, free_port, nginx};
use crate::harness::{Machine, Project, Ran, files_under, tool};
use crate::origins::{gzip, sha256, tar, tree_of};

const OCI: &str = "application/vnd.oci.image";
const PASSWORD: &str = "dummy p@ss:word";

/// An OCI layout in the project's folder `layout`.
struct Layout(PathBuf);

impl Layout {
    fn new(project: &Project) -> Self {
        project.write("layout/oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
        fs::create_dir_all(project.path("layout/blobs/sha256")).unwrap();
        Self(project.path("layout"))
    }

    fn blob(&self, kind: &str, bytes: &[u8]) -> Value {
        fs::write(self.0.join("blobs/sha256").join(sha256(bytes)), bytes).unwrap();
        let digest = format!("sha256:{}", sha256(bytes));
        json!({"mediaType": format!("{OCI}.{kind}"), "digest": digest, "size": bytes.len()})
    }

    fn document(&self, kind: &str, mut document: Value) -> Value {
        (document["schemaVersion"], document["mediaType"]) =
            (2.into(), format!("{OCI}.{kind}").into());
        self.blob(kind, document.to_string().as_bytes())
    }

    /// The layers are compressed with gzip, with zstd, and not at all, in turn.
    fn image(&self, architecture: &str, env: &[&str], layers: &[&[&str]]) -> Value {
        let tars = Vec::from_iter(layers.iter().map(|entries| tar(entries)));
        let layers =
            Value::from_iter(tars.iter().enumerate().map(|(index, tar)| match index % 3 {
                0 => self.blob("layer.v1.tar+gzip", &gzip(tar)),
                1 => self.blob("layer.v1.tar+zstd", &zstd::encode_all(&tar[..], 1).unwrap()),
                _ => self.blob("layer.v1.tar", tar),
            }));
        let ids = Value::from_iter(tars.iter().map(|tar| format!("sha256:{}", sha256(tar))));
        let config = json!({
            "os": "linux", "architecture": architecture, "config": {"Env": env},
            "rootfs": {"type": "layers", "diff_ids": ids},
        });
        let config = self.blob("config.v1+json", config.to_string().as_bytes());
        let mut image =
            self.document("manifest.v1+json", json!({"config": config, "layers": layers}));
        image["platform"] = json!({"os": "linux", "architecture": architecture});
        image
    }

    /// An index whose two images each have the file `arch`.
    fn two_platforms(&self, version: &str) -> Value {
        let image = |name| self.image(name, &[], &[&[&format!("arch: {name} {version}")]]);
        self.document("index.v1+json", json!({"manifests": [image("arm64"), image("amd64")]}))
    }

    fn tag(&self, tags: &[(&str, Value)]) {
        let manifests = Value::from_iter(tags.iter().cloned().map(|(tag, mut image)| {
            image["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
            image
        }));
        let index = json!({"schemaVersion": 2, "manifests": manifests});
        fs::write(self.0.join("index.json"), index.to_string()).unwrap();
    }
}

#[track_caller]
fn run(folder: &Path, program: &str, arguments: &[&str]) -> Vec<u8> {
    let output = Command::new(tool(program)).args(arguments).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", Ran::from(output));
    output.stdout
}

fn skopeo_copy(project: &Project, arguments: &[&str]) {
    run(project.dir(), "skopeo", &[&["--insecure-policy", "copy"], arguments].concat());
}

fn source(image: &str, system: &str) -> String {
    format!("[source.ci]\nimage = '{image}'\nsystem = '{system}-linux'\n")
}

/// A registry that wants the user `me`, either with each request or at its token server.
struct Registry {
    daemon: Daemon,
    folder: PathBuf,
    _tokens: Option<Daemon>,
}

impl Registry {
    fn start(with_tokens: bool) -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
        let tokens = with_tokens.then(|| token_server(&folder));
        let auth = match &tokens {
            Some(server) => json!({"token": {
                "realm": format!("http://{}/token", server.address),
                "service": "tests", "issuer": "tests", "rootcertbundle": "certificate",
            }}),
            None => {
                let bcrypt = "print 'me:', crypt($ARGV[0], '$2b$04$' . '.' x 22)";
                fs::write(folder.join("users"), run(&folder, "perl", &["-e", bcrypt, PASSWORD]))
                    .unwrap();
                json!({"htpasswd": {"realm": "tests", "path": "users"}})
            }
        };
        let config = json!({
            "version": "0.1", "auth": auth, "http": {"addr": format!("127.0.0.1:{port}")},
            "storage": {"filesystem": {"rootdirectory": folder.join("data")}},
        });
        fs::write(folder.join("config.yml"), config.to_string()).unwrap();
        let arguments = ["serve", "config.yml"].map(String::from);
        Self {
            daemon: Daemon::start(&folder, port, "docker-registry", &arguments),
            folder,
            _tokens: tokens,
        }
    }

    fn name(&self) -> String {
        format!("{}/team/ci:2026", self.daemon.address)
    }

    fn push(&self, project: &Project, options: &[&str]) {
        let (login, to) =
            (format!("--dest-creds=me:{PASSWORD}"), format!("docker://{}", self.name()));
        let fixed = ["--all", "--dest-tls-verify=false", &login, "oci:layout", &to];
        skopeo_copy(project, &[options, &fixed].concat());
    }

    fn log_in(&self, machine: &Machine, password: &str) {
        let auth = BASE64_STANDARD.encode(format!("me:{password}"));
        docker_config(machine, json!({"auths": {&self.daemon.address: {"auth": auth}}}));
    }
}

fn docker_config(machine: &Machine, config: Value) {
    fs::create_dir_all(machine.home.join(".docker")).unwrap();
    fs::write(machine.home.join(".docker/config.json"), config.to_string()).unwrap();
}

/// nginx, which gives one signed token to whoever has the password.
fn token_server(folder: &Path) -> Daemon {
    let openssl = |line: &str| run(folder, "openssl", &Vec::from_iter(line.split(' ')));
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -keyout key -out certificate");
    let certificate = BASE64_STANDARD.encode(openssl("x509 -in certificate -outform DER"));
    let header = json!({"typ": "JWT", "alg": "RS256", "x5c": [certificate]});
    let access = json!([{"type": "repository", "name": "team/ci", "actions": ["pull", "push"]}]);
    let claims =
        json!({"iss": "tests", "aud": "tests", "sub": "me", "exp": u32::MAX, "access": access});
    let signed =
        [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    fs::write(folder.join("signed"), &signed).unwrap();
    let signature = BASE64_URL_SAFE_NO_PAD.encode(openssl("dgst -sha256 -sign key signed"));
    let (answer, login) = (
        json!({"token": format!("{signed}.{signature}")}),
        BASE64_STANDARD.encode(format!("me:{PASSWORD}")),
    );
    nginx(&format!(
        "if ($http_authorization != 'Basic {login}') {{ return 401; }} return 200 '{answer}';"
    ))
}

#[test]
fn layers_apply_as_the_specification_says_in_every_form() {
    let project = Project::new("");
    let layout = Layout::new(&project);
    let lower = [
        "usr/lib/a: a",
        "lib -> usr/lib",
        "up -> ../../..",
        "gone: x",
        "dir/gone/x: x",
        "dir/kept: kept",
        "opaque/old: x",
        "file/x: x",
        "folder: x",
        "link -> usr",
        "fifo: x",
        "./again: old",
    ];
    let upper = [
        "lib/b*: b",
        "up/top: top",
        ".wh.gone: ",
        "dir/.wh.gone: ",
        "opaque/new: new",
        "opaque/.wh..wh..opq: ",
        "file: file",
        "folder/",
        "link/",
        "link/.wh..wh..opq: ",
        "fifo|",
        "again: new",
        ".wh.again: ",
    ];
    let top = ["hard => usr/lib/a", "/absolute: absolute"];
    layout.tag(&[("one", layout.image("amd64", &[], &[&lower, &upper, &top, &top]))]);
    skopeo_copy(&project, &["oci:layout", "oci-archive:oci.tar"]);
    skopeo_copy(&project, &["oci:layout", "docker-archive:saved.tar:team/ci:one"]);
    project.write("saved.tar.gz", gzip(&fs::read(project.path("saved.tar")).unwrap()));
    let expected = [
        "absolute: absolute",
        "again: new",
        "dir/kept: kept",
        "file: file",
        "folder/",
        "hard: a",
        "lib -> usr/lib",
        "link/",
        "opaque/new: new",
        "top: top",
        "up -> ../../..",
        "usr/lib/a: a",
        "usr/lib/b*: b",
    ];
    for image in [
        "oci:layout",
        "./layout",
        "oci:layout:one",
        "oci.tar",
        "saved.tar.gz",
        "docker-archive:saved.tar:ci:one",
    ] {
        project.recipe(&source(image, "x86_64"));
        assert_eq!(tree_of(&project.here, "ci"), expected, "{image}");
    }
    project.recipe(
        &(source("oci.tar", "x86_64") + "subdir = 'usr'\nskip = ['*b/b']\nonly = ['lib/a']"),
    );
    assert_eq!(tree_of(&project.here, "ci"), ["lib/a: a"]);
}

#[test]
fn its_variables_lie_beneath_a_steps_own_also_where_only_a_cache_has_it() {
    let project = Project::new(
        r#"
[source.ci]
image = "oci:layout"

[build.says]
root = ["sh", "ci"]
env = { CC = "own" }
run = "echo $CC $FLAGS $(tool) ${FRIT_CASES-} > /out/text"
"#,
    );
    let (layout, cache) = (Layout::new(&project), Cache::folder(&project));
    let publish = |flags| {
        let env = ["PATH=/opt/bin:/bin:/usr/bin", "CC=image", flags, "FRIT_CASES=none"];
        layout.tag(&[(
            "ci",
            layout.image("amd64", &env, &[&["opt/bin/tool*: #!/bin/sh\necho tool"]]),
        )]);
    };
    publish("FLAGS=-DA=1");
    assert_eq!(tree_of(&project.here, "says"), ["text: own -DA=1 tool"]);
    let lock = project.read("frit.lock");

    publish("FLAGS=-O2");
    project
        .frit(&["--locked", "build"])
        .exits(3)
        .says("./layout is no longer the image that frit.lock pins");
    assert_eq!(project.read("frit.lock"), lock);
    project.frit(&["lock"]).ok().says("the pin of `ci` moved");
    let why = project.frit(&["why", "says"]).ok().stdout;
    assert!(why.contains("FLAGS changed"), "{why}");
    assert_eq!(tree_of(&project.here, "says"), ["text: own -O2 tool"]);

    cache.frit(&project.here, &["build", "--push"]).ok();
    fs::remove_dir_all(&layout.0).unwrap();
    cache.frit(&project.machine("runner"), &["--locked", "build"]).ok().has("says", "fetched");
}

#[test]
fn a_bad_image_is_refused_and_leaves_the_lock_as_it_was() {
    let project = Project::new(&source("oci:layout:good", "x86_64"));
    let layout = Layout::new(&project);
    let image = |entries: &[&str]| layout.image("amd64", &[], &[entries]);
    let mut unlabelled = layout.image("riscv64", &[], &[]);
    unlabelled["platform"].take();
    layout.tag(&[
        ("good", layout.two_platforms("1")),
        ("escapes", image(&["a/../../x: x"])),
        ("links-out", image(&["x => ../etc/passwd"])),
        ("dangles", image(&["x => nothing"])),
        ("hides-parent", image(&["a/.wh...: "])),
        ("damaged", image(&["right: bytes"])),
        ("partial", image(&["absent: bytes"])),
        ("unlabelled", unlabelled),
    ]);
    let blob = |entry| layout.0.join("blobs/sha256").join(sha256(&gzip(&tar(&[entry]))));
    fs::write(blob("right: bytes"), gzip(&tar(&["wrong: bytes"]))).unwrap();
    fs::remove_file(blob("absent: bytes")).unwrap();
    project.write("other.tar", tar(&["README: no image"]));
    project.frit(&["lock"]).ok();
    let lock = project.read("frit.lock");
    for (image, system, status, message) in [
        ("oci:layout:escapes", "x86_64", 1, "`a/../../x` is refused: it leads out of the tree"),
        ("oci:layout:links-out", "x86_64", 1, "it leads out of the tree"),
        ("oci:layout:dangles", "x86_64", 1, "which is no file of the image"),
        ("oci:layout:hides-parent", "x86_64", 1, "is refused"),
        ("oci:layout:damaged", "x86_64", 1, "has the wrong digest"),
        ("oci:layout:partial", "x86_64", 1, "lacks its file blobs/sha256/"),
        ("oci:layout:good", "s390x", 2, "linux/s390x; its platforms are: linux/amd64, linux/arm64"),
        ("oci:layout:unlabelled", "x86_64", 2, "its platforms are: linux/riscv64"),
        ("oci:layout:god", "x86_64", 2, "has no tag `god`"),
        ("oci:layout", "x86_64", 2, "has several tags"),
        ("oci:absent", "x86_64", 2, "cannot read the image"),
        ("other.tar", "x86_64", 2, "is no OCI layout"),
        ("Not An Image", "x86_64", 2, "not the name of an image"),
    ] {
        project.recipe(&source(image, system));
        project.frit(&["lock"]).exits(status).says(message);
        assert_eq!(project.read("frit.lock"), lock, "{image}");
    }
}

#[test]
fn a_registry_takes_the_users_login_and_its_tag_stays_pinned() {
    let (project, registry) = (Project::new(""), Registry::start(false));
    let layout = Layout::new(&project);
    layout.tag(&[("ci", layout.two_platforms("1"))]);
    registry.push(&project, &[]);
    project.recipe(&source(&registry.name(), "aarch64"));
    project.frit(&["lock"]).exits(3).says("it wants a login").says("docker login 127.0.0.1:");
    registry.log_in(&project.here, "wrong");
    project.frit(&["lock"]).exits(3).says("it refuses your login");
    assert!(!project.path("frit.lock").exists());
    registry.log_in(&project.here, PASSWORD);
    assert_eq!(tree_of(&project.here, "ci"), ["arch: arm64 1"]);

    // As Docker's own manifest list, this time.
    layout.tag(&[("ci", layout.two_platforms("2"))]);
    registry.push(&project, &["--format=v2s2"]);
    let other = project.machine("other");
    other.frit(&["--offline", "build", "ci"]).exits(3).says("--offline");
    registry.log_in(&other, PASSWORD);
    assert_eq!(tree_of(&other, "ci"), ["arch: arm64 1"]);
    project.frit(&["lock", "--update", "ci"]).ok().says("the pin of `ci` moved");
    let why = project.frit(&["why", "ci"]).ok().stdout;
    assert!(why.contains("the image's digest changed"), "{why}");
    assert_eq!(tree_of(&project.here, "ci"), ["arch: arm64 2"]);

    project.frit(&["export", "ci", "--out", "ci.tar", "--sbom", "sbom.json"]).ok();
    assert!(project.read("sbom.json").contains("pkg:oci/ci@sha256:"));
    let written = [
        files_under(&project.here.store()),
        vec![project.path("frit.lock"), project.path("sbom.json")],
    ];
    for path in written.concat() {
        let bytes = fs::read(&path).unwrap();
        assert!(!bytes.windows(7).any(|word| word == b"dummy p" || word == b"dummy%2"), "{path:?}");
    }

    project.recipe(&source(&registry.name().replace("2026", "2025"), "x86_64"));
    project.frit(&["lock"]).exits(2).says("is not in its registry");
    project.recipe(&source(&registry.name(), "x86_64"));
    let layer = sha256(&gzip(&tar(&["arch: amd64 2"])));
    let stored = registry
        .folder
        .join(format!("data/docker/registry/v2/blobs/sha256/{}/{layer}/data", &layer[..2]));
    fs::write(&stored, vec![0; stored.metadata().unwrap().len() as usize]).unwrap();
    let lock = project.read("frit.lock");
    let refused = project.frit(&["lock"]).exits(1).says("its sha256 is");
    assert!(!refused.stderr.contains("dummy"), "{refused}");
    assert_eq!(project.read("frit.lock"), lock);
}

#[test]
fn a_credential_helper_gets_a_token_for_a_mirror() {
    let (project, registry) =
        (Project::new(&source("registry.invalid/ci:2026", "x86_64")), Registry::start(true));
    let layout = Layout::new(&project);
    layout.tag(&[("ci", layout.two_platforms("1"))]);
    registry.push(&project, &[]);
    let address = &registry.daemon.address;
    project.here.settings(&format!("registries.'registry.invalid' = 'http://{address}/team'"));
    project.frit(&["lock"]).exits(3).says("it wants a login");

    docker_config(&project.here, json!({"credHelpers": {address: "tests"}}));
    let lock_with_helper = |status: i32| {
        let answer = json!({"Username": "me", "Secret": PASSWORD});
        project.write(
            "bin/docker-credential-tests",
            format!("#!/bin/sh\nread -r _\necho '{answer}'\nexit {status}"),
        );
        project.chmod("bin/docker-credential-tests", 0o755);
        Ran::from(project.command(&["lock"]).env("PATH", project.path("bin")).output().unwrap())
    };
    let failed = lock_with_helper(1).exits(3).says("docker-credential-tests get");
    assert!(!failed.stderr.contains("dummy"), "{failed}");
    lock_with_helper(0).ok();
    assert_eq!(tree_of(&project.here, "ci"), ["arch: amd64 1"]);
    assert!(!project.read("frit.lock").contains(address));
}

#[test]
fn an_image_that_frit_exported_is_the_root_of_another_step() {
    let tool = r#"
[build.tool]
root = ["sh"]
runtime = ["sh"]
run = "mkdir /out/bin; printf '#!/bin/sh\\necho hello' > /out/bin/greet; chmod +x /out/bin/greet"
"#;
    let project = Project::new(tool);
    project.frit(&["export", "tool", "--format", "oci", "--out", "tool.tar"]).ok();
    project.recipe("[source.tool]\nimage = 'tool.tar'\n[build.user]\nroot = ['tool']\nrun = 'greet > /out/text'");
    assert_eq!(tree_of(&project.machine("other"), "user"), ["text: hello"]);
}
