//! Places for sources to come from: archives, a web server, and a signed Debian repository.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use tar::EntryType;

use crate::harness::{Machine, Project, tool};

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Builds a step and describes its output: `path: text`, `path*: text` if it is executable,
/// `path -> target`, and `path/` for an empty folder.
#[track_caller]
pub fn tree_of(machine: &Machine, step: &str) -> Vec<String> {
    let holder = tempfile::tempdir_in(&machine.home).unwrap();
    let out = holder.path().join("out");
    machine.frit(&["build", step, "--out", out.to_str().unwrap()]).ok();
    let entries = ignore::WalkBuilder::new(&out).standard_filters(false).build().skip(1);
    let describe = |entry: Result<ignore::DirEntry, _>| {
        let path = entry.unwrap().into_path();
        let (name, metadata) =
            (path.strip_prefix(&out).unwrap().display(), path.symlink_metadata().unwrap());
        if metadata.is_symlink() {
            Some(format!("{name} -> {}", path.read_link().unwrap().display()))
        } else if metadata.is_dir() {
            path.read_dir().unwrap().next().is_none().then(|| format!("{name}/"))
        } else {
            let star = if metadata.permissions().mode() & 0o100 != 0 { "*" } else { "" };
            Some(format!(
                "{name}{star}: {}",
                String::from_utf8_lossy(&fs::read(&path).unwrap()).trim_end()
            ))
        }
    };
    let mut lines: Vec<_> = entries.filter_map(describe).collect();
    lines.sort();
    lines
}

/// A tar file of entries written as `tree_of` describes them, with `path => target` for a hard link
/// and `path|` for a FIFO. Names go in unchecked.
pub fn tar(entries: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries {
        let (kind, name, target, text) = if let Some((name, text)) = entry.split_once(": ") {
            (EntryType::Regular, name, "", format!("{text}\n"))
        } else if let Some((name, target)) = entry.split_once(" -> ") {
            (EntryType::Symlink, name, target, String::new())
        } else if let Some((name, target)) = entry.split_once(" => ") {
            (EntryType::Link, name, target, String::new())
        } else {
            let kind = if entry.ends_with('|') { EntryType::Fifo } else { EntryType::Directory };
            (kind, entry.trim_end_matches('|'), "", String::new())
        };
        let mut header = tar::Header::new_gnu();
        header.set_mode(if name.ends_with('*') { 0o4755 } else { 0o600 });
        let name = name.trim_end_matches('*');
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(text.len() as u64);
        header.set_cksum();
        builder.append(&header, text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// What the server does to one request in place of answering it well.
pub enum Mishap {
    Status(u16),
    /// 503, with this `Retry-After`.
    Busy(&'static str),
    /// Sends half of the body.
    Cut,
    IgnoreRange,
    /// Says nothing until the client hangs up.
    Silence,
}

/// Serves a folder on loopback, and lists the requests.
pub struct Web {
    pub url: String,
    pub folder: PathBuf,
    state: Arc<Mutex<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    requests: Vec<String>,
    mishaps: Vec<Mishap>,
    /// The header without which the answer is 401.
    authorization: Option<String>,
}

impl Web {
    pub fn serve(folder: impl Into<PathBuf>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let web = Self { url, folder: folder.into(), state: Arc::default() };
        let (folder, state) = (web.folder.clone(), web.state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let _ = answer(stream, &folder, &state);
            }
        });
        web
    }

    pub fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// For the next requests, in order.
    pub fn suffer(&self, mishaps: impl IntoIterator<Item = Mishap>) {
        self.state.lock().unwrap().mishaps.extend(mishaps);
    }

    pub fn demand_login(&self, user_and_password: &str) {
        let encoded = data_encoding::BASE64.encode(user_and_password.as_bytes());
        self.state.lock().unwrap().authorization = Some(format!("Basic {encoded}"));
    }

    /// The paths asked for since the last call, each with ` from N` if it had a range.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut stream: TcpStream, folder: &Path, state: &Mutex<Traffic>) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first()?.split([' ', '?']).nth(1)?;
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let from: Option<usize> = head
        .iter()
        .find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
    let mut state = state.lock().unwrap();
    state.requests.push(from.map_or(path.to_string(), |from| format!("{path} from {from}")));
    let mut mishap = (!state.mishaps.is_empty()).then(|| state.mishaps.remove(0));
    if state.authorization.as_ref().is_some_and(|it| !head.iter().any(|line| line.ends_with(it))) {
        mishap = Some(Mishap::Status(401));
    }
    drop(state);
    if matches!(mishap, Some(Mishap::Silence)) {
        return std::io::copy(&mut stream, &mut std::io::sink()).ok().map(drop);
    }

    let file = fs::read(folder.join(&path[1..]));
    let (status, range, body) = match (&mishap, &file, from) {
        (Some(Mishap::Status(status)), ..) => (*status, String::new(), &[][..]),
        (Some(Mishap::Busy(wait)), ..) => (503, format!("Retry-After: {wait}\r\n"), &[][..]),
        (_, Err(_), _) => (404, String::new(), &[][..]),
        (Some(Mishap::IgnoreRange), Ok(file), _) | (_, Ok(file), None) => {
            (200, String::new(), &file[..])
        }
        (_, Ok(file), Some(from)) => (
            206,
            format!("Content-Range: bytes {from}-{}/{}\r\n", file.len() - 1, file.len()),
            &file[from..],
        ),
    };
    let head = format!(
        "HTTP/1.1 {status} -\r\n{range}Content-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    let sent = if matches!(mishap, Some(Mishap::Cut)) { body.len() / 2 } else { body.len() };
    stream.write_all(&[head.as_bytes(), &body[..sent]].concat()).ok()
}

/// A Debian archive with the one suite `test`, signed with a key of its own.
pub struct Repository {
    pub web: Web,
    keys: PathBuf,
    /// The paragraphs of each index, by package.
    indexes: BTreeMap<String, BTreeMap<String, String>>,
}

impl Repository {
    /// Makes it the mirror of the project's machine.
    pub fn new(project: &Project) -> Self {
        let repository = Self::named(project, "keys", "web");
        project.here.settings(&repository.settings());
        repository
    }

    /// One for a recipe to name, with its key in the project as `NAME.asc`.
    pub fn of_vendor(project: &Project, name: &str) -> Self {
        let repository = Self::named(project, &format!("{name}-keys"), name);
        project.write(&format!("{name}.asc"), repository.gpg(&["--armor", "--export", "archive"]));
        repository
    }

    fn named(project: &Project, keys: &str, web: &str) -> Self {
        let keys = PathBuf::from(project.outside(keys));
        fs::create_dir_all(&keys).unwrap();
        let indexes = ["binary-amd64/Packages", "binary-arm64/Packages", "source/Sources"];
        let indexes = indexes.map(|index| (index.to_owned(), BTreeMap::new())).into();
        let repository = Self { web: Web::serve(project.outside(web)), keys, indexes };
        repository.make_key("archive");
        repository
    }

    /// Gives the path of its keyring.
    pub fn make_key(&self, name: &str) -> String {
        self.gpg(&["--passphrase", "", "--quick-generate-key", name, "ed25519", "sign", "never"]);
        let keyring = self.keys.join(format!("{name}.gpg"));
        fs::write(&keyring, self.gpg(&["--export", name])).unwrap();
        keyring.to_str().unwrap().to_owned()
    }

    pub fn settings(&self) -> String {
        let keyring = self.keys.join("archive.gpg");
        format!("debian.mirror = \"{}/debian\"\ndebian.keyring = {keyring:?}\n", self.web.url)
    }

    /// Replaces any other version, in the pool too. `fields` are more lines for the index.
    pub fn package(
        &mut self,
        name: &str,
        version: &str,
        architecture: &str,
        fields: &str,
        files: &[&str],
    ) {
        let is_script = |entry: &&str| {
            ["postinst", "preinst", "triggers"].iter().any(|it| entry.starts_with(it))
        };
        let (scripts, data): (Vec<&str>, Vec<&str>) = files.iter().copied().partition(is_script);
        self.package_of(name, version, architecture, fields, &scripts, &tar(&data));
    }

    /// The same, with the package's files as a tar file.
    pub fn package_of(
        &mut self,
        name: &str,
        version: &str,
        architecture: &str,
        fields: &str,
        scripts: &[&str],
        data: &[u8],
    ) {
        let fields =
            format!("Package: {name}\nVersion: {version}\nArchitecture: {architecture}\n{fields}");
        let control = format!("control: {fields}Maintainer: Test\nDescription: test");
        let control = [scripts, &[&control]].concat();
        let mut deb = ar::Builder::new(Vec::new());
        let members = [
            ("debian-binary", b"2.0\n".to_vec()),
            ("control.tar.gz", gzip(&tar(&control))),
            ("data.tar.zst", zstd::encode_all(data, 1).unwrap()),
        ];
        for (member, bytes) in members {
            deb.append(&ar::Header::new(member.into(), bytes.len() as u64), &bytes[..]).unwrap();
        }
        let deb = deb.into_inner().unwrap();
        let folder = format!("pool/{architecture}/{name}");
        let _ = fs::remove_dir_all(self.web.folder.join("debian").join(&folder));
        let path =
            format!("{folder}/{name}_{}_{architecture}.deb", version.rsplit(':').next().unwrap());
        self.web.put(&format!("debian/{path}"), &deb);
        let paragraph =
            format!("{fields}Filename: {path}\nSize: {}\nSHA256: {}\n\n", deb.len(), sha256(&deb));
        self.indexes
            .get_mut(&format!("binary-{architecture}/Packages"))
            .unwrap()
            .insert(name.to_owned(), paragraph);
    }

    pub fn source(&mut self, name: &str, upstream: &str, files: &[&str]) {
        let (tarball, file) = (gzip(&tar(files)), format!("{name}_{upstream}.orig.tar.gz"));
        self.web.put(&format!("debian/pool/{name}/{file}"), &tarball);
        let paragraph = format!(
            "Package: {name}\nBinary: {name}\nVersion: {upstream}-1\nArchitecture: any\n\
             Directory: pool/{name}\nChecksums-Sha256:\n {} 1 {name}_{upstream}-1.debian.tar.xz\n {} {} {file}\n\n",
            sha256(b""),
            sha256(&tarball),
            tarball.len()
        );
        self.indexes
            .get_mut("source/Sources")
            .unwrap()
            .insert(format!("{name} {upstream}"), paragraph);
    }

    /// Writes and signs the indexes, dated this day of January 2025.
    pub fn publish(&self, day: u32) {
        let mut release = format!(
            "Origin: Example\nSuite: test\nCodename: test\nDate: Wed, {day:02} Jan 2025 12:00:00 UTC\n\
             Architectures: amd64 arm64\nComponents: main\nSHA256:\n"
        );
        for (index, paragraphs) in &self.indexes {
            let text: String = paragraphs.values().cloned().collect();
            release += &format!(" {} {} main/{index}\n", sha256(text.as_bytes()), text.len());
            self.web.put(&format!("debian/dists/test/main/{index}"), text);
        }
        self.web.put("debian/dists/test/InRelease", self.signed(&release));
    }

    /// Writes and signs the index of a flat repository, in the folder `debian`.
    pub fn publish_flat(&self) {
        let index: String = self.indexes["binary-amd64/Packages"].values().cloned().collect();
        let index = index.replace("Filename: ", "Filename: ./");
        let (digest, size) = (sha256(index.as_bytes()), index.len());
        let release =
            format!("Date: Wed, 01 Jan 2025 12:00:00 UTC\nSHA256:\n {digest} {size} Packages\n");
        self.web.put("debian/Packages", index);
        self.web.put("debian/InRelease", self.signed(&release));
    }

    fn signed(&self, release: &str) -> Vec<u8> {
        let unsigned = self.keys.join("Release");
        fs::write(&unsigned, release).unwrap();
        self.gpg(&["-u", "archive", "-o", "-", "--clearsign", unsigned.to_str().unwrap()])
    }

    /// The agent that this starts ends by itself when its folder is removed.
    fn gpg(&self, arguments: &[&str]) -> Vec<u8> {
        let mut command = Command::new(tool("gpg"));
        let output = command
            .arg("--homedir")
            .arg(&self.keys)
            .arg("--batch")
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }
}
