//! Caches for tests: a folder, `frit serve`, nginx, SeaweedFS, Azurite, and a server that injects faults.
//! All listen on loopback only.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use crate::harness::{Machine, Project, Ran, files_under, tool, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Folder,
    Serve,
    /// Read through nginx, and written as a folder.
    Static,
    S3,
    Azure,
}

/// A cache, and a key that every machine which uses it signs with, as the jobs of one CI would.
pub struct Cache {
    pub url: String,
    pub push_url: String,
    /// Where the objects lie; nothing does for a bucket.
    pub folder: PathBuf,
    pub env: Vec<(&'static str, String)>,
    backend: Backend,
    _servers: (Option<Served>, Option<Daemon>),
}

impl Cache {
    pub fn folder(project: &Project) -> Self {
        Self::new(project, Backend::Folder)
    }

    pub fn new(project: &Project, backend: Backend) -> Self {
        static PREFIXES: AtomicUsize = AtomicUsize::new(0);
        let folder = project.outside("cache");
        let secret = format!("frit-secret-1:{}", "A".repeat(43));
        let mut env = vec![("FRIT_SIGNING_KEY", secret)];
        let (mut servers, root) = ((None, None), format!("root {folder};"));
        let url = match backend {
            Backend::Folder => folder.clone(),
            Backend::Serve => servers.0.insert(Served::start(project, &[])).url.clone(),
            Backend::Static => format!("http://{}", servers.1.insert(nginx(&root)).address),
            Backend::S3 => {
                env.push(("AWS_ENDPOINT_URL", format!("http://{}", S3.0.address)));
                env.push(("AWS_ACCESS_KEY_ID", "dummy-id".into()));
                env.push(("AWS_SECRET_ACCESS_KEY", "dummy-secret".into()));
                format!("s3://frit/cache-{}", PREFIXES.fetch_add(1, Ordering::Relaxed))
            }
            Backend::Azure => {
                let endpoint = format!("http://{}/frit", AZURITE.address);
                let text =
                    format!("AccountName=frit;AccountKey={AZURE_KEY};BlobEndpoint={endpoint}");
                env.push(("AZURE_STORAGE_CONNECTION_STRING", text));
                format!("az://cache/cache-{}", PREFIXES.fetch_add(1, Ordering::Relaxed))
            }
        };
        let push_url = if backend == Backend::Static { folder.clone() } else { url.clone() };
        Self { url, push_url, folder: folder.into(), env, backend, _servers: servers }
    }

    /// With `--json`. What writes goes to `push_url`.
    pub fn command(&self, machine: &Machine, arguments: &[&str]) -> Command {
        let writes = arguments.iter().any(|word| ["--push", "publish", "gc"].contains(word));
        let url = if writes { &self.push_url } else { &self.url };
        let mut command = machine.command(&[arguments, &["--json", "--cache", url]].concat());
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn frit(&self, machine: &Machine, arguments: &[&str]) -> Ran {
        self.command(machine, arguments).output().unwrap().into()
    }

    /// The files under `v1/FOLDER`, largest first.
    pub fn objects(&self, folder: &str) -> Vec<PathBuf> {
        let mut files = files_under(&self.folder.join("v1").join(folder));
        files.sort_by_key(|file| std::cmp::Reverse(file.metadata().map_or(0, |file| file.len())));
        files
    }

    pub fn record(&self, key: &str) -> PathBuf {
        self.folder.join(format!("v1/records/{}/{key}", &key[..2]))
    }

    pub fn lose_blobs(&self) {
        if self.backend == Backend::Azure {
            let blobs = format!("{}/v1/blobs/", &self.url["az://cache/".len()..]);
            return drop(azure(&AZURITE, "delete", &blobs));
        } else if self.backend != Backend::S3 {
            return std::fs::remove_dir_all(self.folder.join("v1/blobs")).unwrap();
        }
        let path = format!("/buckets/{}/v1/blobs?recursive=true", &self.url["s3://".len()..]);
        assert_eq!(request(&S3.1, "DELETE", &path, &[], b"").0, 204);
    }
}

pub fn bytes(ran: &Ran, direction: &str) -> u64 {
    ran.document()[format!("bytes_{direction}")].as_u64().unwrap()
}

/// Bytes that do not compress.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    use sha2::Digest;
    let block =
        |index: u64| sha2::Sha512::digest([seed, index].map(u64::to_le_bytes).as_flattened());
    let mut bytes = Vec::with_capacity(size + 64);
    (0..size.div_ceil(64) as u64).for_each(|index| bytes.extend_from_slice(&block(index)));
    bytes.truncate(size);
    bytes
}

/// `frit serve` on the project's `cache` folder.
pub struct Served {
    pub url: String,
    pub child: Child,
}

impl Served {
    pub fn start(project: &Project, options: &[&str]) -> Self {
        let arguments = ["serve", &project.outside("cache"), "--listen", "127.0.0.1:0"];
        let mut command = project.machine("server").command(&[&arguments, options].concat());
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http"), "frit serve did not start");
        Self { url: url.trim().to_owned(), child }
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A server under a shell that ends it, and removes its folder, when the tests let go of a pipe.
/// That also holds for one in a `static`, and when the tests are killed.
pub struct Daemon {
    pub address: String,
    _shell: Child,
}

impl Daemon {
    pub fn start(folder: &Path, port: u16, program: &str, arguments: &[String]) -> Self {
        let script = r#""$@" > log 2>&1 & read -r _; kill -9 $!; wait; rm -rf "$PWD""#;
        let mut command = Command::new("sh");
        command.args(["-c", script, "sh"]).arg(tool(program)).args(arguments).current_dir(folder);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", folder);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let daemon =
            Self { address: format!("127.0.0.1:{port}"), _shell: command.spawn().unwrap() };
        wait_until(&format!("{program} listens"), || TcpStream::connect(&daemon.address).is_ok());
        daemon
    }
}

/// From below the range that the kernel hands out, so that nothing takes it in the meantime.
pub fn free_port() -> u16 {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let first = std::process::id() as usize * 50;
    let next = || (20_000 + (first + NEXT.fetch_add(1, Ordering::Relaxed)) % 10_000) as u16;
    std::iter::repeat_with(next)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .unwrap()
}

/// `site` is the inside of its `server` block, and may use the cache zone `kept`.
pub fn nginx(site: &str) -> Daemon {
    let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
    let kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary: String = kinds.map(|kind| format!("{kind}_temp_path tmp;")).concat();
    // Only root needs a `user` that exists; for anyone else, nginx passes over that line.
    let config = format!(
        "daemon off; master_process off; user root root; pid pid; events {{}}
         http {{ access_log off; {temporary} proxy_cache_path kept keys_zone=kept:1m;
         server {{ listen 127.0.0.1:{port}; {site} }} }}"
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let arguments = ["-p", folder.to_str().unwrap(), "-c", "nginx.conf", "-e", "stderr"];
    Daemon::start(&folder, port, "nginx", &arguments.map(String::from))
}

/// nginx in front of a cache's server, with a log of the requests that pass.
pub struct Logged {
    log: String,
    _proxy: Daemon,
}

impl Logged {
    /// All who use `cache` from now on go through it.
    pub fn start(project: &Project, cache: &mut Cache) -> Self {
        let (log, server) = (project.outside("access.log"), &cache.url);
        let site = format!(
            "access_log {log}; client_max_body_size 0; location / {{ proxy_pass {server}; }}"
        );
        let proxy = nginx(&site);
        cache.url = format!("http://{}", proxy.address);
        cache.push_url.clone_from(&cache.url);
        Self { log, _proxy: proxy }
    }

    /// The blobs that requests with this method have named.
    pub fn blobs(&self, method: &str) -> BTreeSet<String> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        let request = format!("\"{method} /v1/blobs/");
        let name = |line: &str| Some(line.split_once(&request)?.1.split_once(' ')?.0.to_owned());
        log.lines().filter_map(name).collect()
    }
}

/// One SeaweedFS for all tests, with the address of its file server, which goes round S3.
static S3: LazyLock<(Daemon, String)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap().keep();
    let identities = serde_json::json!({ "identities": [{
        "name": "tests",
        "credentials": [{ "accessKey": "dummy-id", "secretKey": "dummy-secret" }],
        "actions": ["Admin", "Read", "Write", "List"],
    }]});
    std::fs::write(folder.join("s3.json"), identities.to_string()).unwrap();
    let fixed = "server -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -dir=. \
                 -s3.port.iceberg=0 -s3.config=s3.json -master.volumeSizeLimitMB=64 -volume.max=100 \
                 -volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock";
    let mut arguments: Vec<String> = fixed.split_whitespace().map(String::from).collect();
    let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|part| {
        let port = free_port();
        arguments
            .extend([format!("-{part}.port={port}"), format!("-{part}.port.grpc={}", free_port())]);
        port
    });
    let (daemon, filer) =
        (Daemon::start(&folder, s3, "weed", &arguments), format!("127.0.0.1:{filer}"));
    // The first file makes the bucket, and large enough a one waits for its volumes.
    let write = || request(&filer, "PUT", "/buckets/frit/ready", &[], &[0; 4096]).0 == 201;
    wait_until("SeaweedFS takes writes", write);
    (daemon, filer)
});

/// "dummy-key" in base64.
pub const AZURE_KEY: &str = "ZHVtbXkta2V5";

/// One Azurite for all tests, with the account `frit` and its container `cache`.
pub static AZURITE: LazyLock<Daemon> = LazyLock::new(|| {
    let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
    let mut arguments = vec![format!("AZURITE_ACCOUNTS=frit:{AZURE_KEY}")];
    arguments.push(tool("azurite-blob").display().to_string());
    let options =
        "--inMemoryPersistence --disableTelemetry --silent --blobHost 127.0.0.1 --blobPort";
    arguments.extend(options.split(' ').map(String::from).chain([port.to_string()]));
    let daemon = Daemon::start(&folder, port, "env", &arguments);
    azure(&daemon, "create", "");
    daemon
});

/// Has Microsoft's own client do something to the container; see `tests/fixtures/azure.py`.
pub fn azure(server: &Daemon, action: &str, argument: &str) -> String {
    let mut python = Command::new(tool("azure-python"));
    python.args(["-c", include_str!("../fixtures/azure.py"), &server.address, AZURE_KEY]);
    let ran = Ran::from(python.args([action, argument]).env_clear().output().unwrap());
    ran.ok().stdout.trim().to_owned()
}

/// The status, and the whole response as text.
pub fn request(
    address: &str,
    method: &str,
    path: &str,
    headers: &[&str],
    body: &[u8],
) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut head = format!("{method} {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n");
    headers.iter().for_each(|header| head += &format!("{header}\r\n"));
    if !head.contains("Content-Length") {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    stream.write_all(&[head.as_bytes(), b"\r\n", body].concat()).unwrap();
    let mut response = Vec::new();
    let _ = stream.read_to_end(&mut response);
    let text = String::from_utf8_lossy(&response).into_owned();
    (text[9..12].parse().unwrap(), text)
}

/// A static server that ignores `Range`. A test may answer any request in its place.
pub struct Faulty {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub struct Exchange {
    pub method: String,
    pub path: String,
    /// What an honest server would send.
    pub file: Option<Vec<u8>>,
    pub stream: TcpStream,
}

impl Exchange {
    /// `status` may go on with more header lines.
    pub fn answer(&mut self, status: &str, length: usize, body: &[u8]) {
        let head =
            format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
        let _ = self.stream.write_all(&[head.as_bytes(), body].concat());
    }

    pub fn honestly(&mut self) {
        match self.file.take() {
            Some(bytes) => self.answer("200 OK", bytes.len(), &bytes),
            None => self.answer("404 Not Found", 0, b""),
        }
    }
}

impl Faulty {
    pub fn start(folder: &Path, answer: impl Fn(&mut Exchange) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (folder, seen) = (folder.to_owned(), requests.clone());
        let serve = Arc::new(move |stream: TcpStream| {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            let Some(path) = head.split(' ').nth(1).map(str::to_owned) else { return };
            let method = head.split(' ').next().unwrap().to_owned();
            let (head, file) = (head.to_lowercase(), std::fs::read(folder.join(&path[1..])).ok());
            seen.lock().unwrap().push(head);
            answer(&mut Exchange { method, path, file, stream });
        });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let serve = serve.clone();
                std::thread::spawn(move || serve(stream));
            }
        });
        Self { url, requests }
    }

    /// The heads of the requests so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
