//! The executor of frit.exe. It has the name and the methods of Linux's, though it isolates less.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::copy::Copy;
use super::offers;
use crate::exec::cache_folder::CacheFolder;
use crate::exec::rounds::{self, BENCH_PAUSE};
use crate::exec::tries::Try;
use crate::exec::windows_step::{self, Folders, Launch};
use crate::exec::{Check, Execution, Executor, FailedBuildDir, Host, Job, LiveLog, Logs, OnPhase};
use crate::model::derivation::{Script, ScriptKind};
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault, Result};
use crate::model::tree::Node;
use crate::source::{Installation, Installer};
use crate::store::Store;
use crate::sync::{CancelToken, locked};

/// What a `fetch` step gets of the host's environment.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"];

pub(crate) struct SandboxExecutor<'a> {
    store: &'a Store,
    project: &'a str,
    events: &'a Events,
    stop: CancelToken,
    newest_log: Mutex<Option<PathBuf>>,
}

impl Executor for SandboxExecutor<'_> {
    fn execute(&self, jobs: &[&Job], on_phase: OnPhase) -> Result<Vec<Execution>> {
        let logs = Logs { store: self.store, project: self.project, events: self.events };
        rounds::execute(logs, jobs, on_phase, |job, cpus, log| self.run(job, cpus, log))
    }
}

impl<'a> SandboxExecutor<'a> {
    pub(crate) fn new(
        store: &'a Store,
        project: &'a str,
        events: &'a Events,
        stop: &CancelToken,
    ) -> Self {
        Self { store, project, events, stop: stop.clone(), newest_log: Mutex::default() }
    }

    /// Fails if no script could run here.
    pub(crate) fn start(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Fault::interrupted()) } else { Ok(()) }
    }

    pub(crate) fn newest_log(&self) -> Option<PathBuf> {
        locked(&self.newest_log).clone()
    }

    fn run(&self, job: &Job, cpus: Option<&[usize]>, log: &mut LiveLog) -> Result<Try> {
        self.start()?;
        let store = self.store;
        let script =
            job.script().ok_or_else(|| Fault::machine("a job object runs only scripts"))?;
        let [root, inputs] = windows_step::trees(store, script)?;
        let (root, inputs) = (Copy::new(store, root)?, Copy::new(store, inputs)?);
        let (build, out, tmp, own) =
            (store.scratch()?, store.scratch()?, store.scratch()?, store.scratch()?);
        if let Some(name) = &script.workdir {
            let Some(Node::Dir(digest)) = script.inputs.get(name) else {
                return Err(Fault::step(format!("the workdir `{name}` is a file, not a folder")));
            };
            store.copy_for_step(&store.tree(*digest)?, build.path())?;
        }
        let (name, text) = windows_step::script_file(script)?;
        fs_err::write(own.path().join(name), text)?;
        let caches = CacheFolder::open_all(store, self.project, job, script)?;
        let folders = Folders {
            root: text_of(root.path()),
            inputs: text_of(inputs.path()),
            out: text_of(out.path()),
            build: text_of(build.path()),
            tmp: text_of(tmp.path()),
            script: text_of(own.path()),
            caches: caches.iter().map(|folder| text_of(folder.path())).collect(),
            system: text_of(&offers::system_folder()),
        };
        let launch = launch(job, script, &folders)?;

        *locked(&self.newest_log) = Some(log.path().to_owned());
        let began = Instant::now();
        let ending = self.wait_for(job, &launch, build.path(), cpus, log);
        let seconds = began.elapsed().as_secs_f64();
        log.show_end();
        job.attached.check_unchanged()?;
        let mut ending = match ending {
            Err(fault) if fault.blame != Blame::Step => return Err(fault),
            ending => ending,
        };
        for (copy, what) in [(&root, "root"), (&inputs, "inputs")] {
            if let Some(path) = copy.changed()? {
                let fault = Fault::step(format!("it changed `{path}` in its {what}"));
                ending =
                    Err(fault
                        .help("a step may write in FRIT_BUILD, FRIT_OUT and TEMP; see `workdir`"));
            }
        }
        if ending != Ok(0) {
            FailedBuildDir::keep_for(store, self.events, job, build.path());
        }
        Try::of(store, script, out.path(), seconds, ending)
    }

    /// Starts the script. When this returns, none of its processes is left.
    fn wait_for(
        &self,
        job: &Job,
        launch: &Launch,
        cwd: &Path,
        processors: Option<&[usize]>,
        log: &mut LiveLog,
    ) -> Result<i32> {
        let spec = frit_windows::Spec {
            program: launch.program.as_ref(),
            command_line: &launch.command_line,
            environment: &launch.environment,
            cwd,
            log: log.writer(),
            memory: job.limits.memory.map(|limit| limit.0),
            processors,
        };
        let cannot_start = |error| Fault::step(format!("cannot start {}: {error}", launch.program));
        let (running, began) =
            (frit_windows::Job::start(&spec).map_err(cannot_start)?, Instant::now());
        let least_pause = processors.map_or(Duration::ZERO, |_| BENCH_PAUSE);
        let ending = loop {
            if let Some(code) = running.wait(log.show_more().max(least_pause))? {
                break windows_step::exit_status(code);
            } else if self.stop.is_cancelled() {
                break Err(Fault::interrupted());
            } else if let Some(limit) = job.limits.timeout.filter(|limit| began.elapsed() > *limit)
            {
                break Err(Fault::step(format!(
                    "timed out after {}",
                    humantime::format_duration(limit)
                )));
            }
        };
        running.end()?;
        ending
    }
}

fn launch(job: &Job, script: &Script, folders: &Folders) -> Result<Launch> {
    let mut script = script.clone();
    if script.kind == ScriptKind::Fetch {
        for (name, value) in
            PROXIES.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)))
        {
            script.env.entry((*name).to_owned()).or_insert(value);
        }
    }
    let launch = Launch::new(job, &script, folders, |path| Path::new(path).is_file())?;
    if offers::uses_wine() && launch.program.to_lowercase().ends_with(r"v1.0\powershell.exe") {
        return Err(Fault::step("Wine's PowerShell runs no script, and yet succeeds"));
    }
    Ok(launch)
}

/// A store's path may be written with either slash, and cmd knows only one.
fn text_of(path: &Path) -> String {
    path.to_string_lossy().replace('/', r"\")
}

pub(crate) struct SandboxInstaller<'a> {
    pub(crate) host: &'a Host,
    pub(crate) stop: &'a CancelToken,
}

impl Installer for SandboxInstaller<'_> {
    fn run(&self, _: &Installation) -> Result<bool> {
        Err(Fault::machine("installing Debian packages needs Linux, and no trusted cache has them")
            .help("build it on Linux with `--push`, and check `--cache` and `--trust` here"))
    }
}

/// Tries all that a step needs, in the empty `folder`.
pub(crate) fn check_host(folder: &Path) -> Vec<Check> {
    let check = |name: &str, required, outcome: Result<String>, remedy: &str| {
        let (ok, remedy) = (outcome.is_ok(), outcome.is_err().then(|| remedy.to_owned()));
        Check {
            name: name.into(),
            required,
            ok,
            detail: outcome.unwrap_or_else(|fault| fault.to_string()),
            remedy,
        }
    };
    let in_a_job = || {
        let log = std::fs::File::create(folder.join("log"))?;
        let spec = frit_windows::Spec {
            program: &offers::system_folder().join(r"System32\cmd.exe"),
            command_line: "cmd /d /c exit 7",
            environment: "",
            cwd: folder,
            log: &log,
            memory: None,
            processors: None,
        };
        match frit_windows::Job::start(&spec)?.wait(Duration::from_secs(30))? {
            Some(7) => Ok("a program ran in one".into()),
            other => Err(Fault::machine(format!("a program in one ended with {other:?}"))),
        }
    };
    let long_paths = || {
        let key =
            windows_registry::LOCAL_MACHINE.open(r"SYSTEM\CurrentControlSet\Control\FileSystem");
        let is_on = key.and_then(|key| key.get_u32("LongPathsEnabled")) == Ok(1);
        let off = "frit can use them, but the programs of steps cannot";
        is_on.then(|| "enabled".into()).ok_or_else(|| Fault::machine(off))
    };
    let facts = offers::windows_facts().map(|facts| facts.unwrap_or_default().to_string());
    let found = |names: &[&'static str]| {
        let found = Vec::from_iter(names.iter().copied().filter(|it| offers::find(it).is_some()));
        (!found.is_empty())
            .then(|| found.join(", "))
            .ok_or_else(|| Fault::machine("none was found"))
    };
    vec![
        check("Windows", true, facts, "frit needs Windows 10 or later"),
        check(
            "job objects",
            true,
            in_a_job(),
            "give `--store` a short path, on a local NTFS volume",
        ),
        check(
            "long paths",
            false,
            long_paths(),
            "set LongPathsEnabled, or give `--store` a short path",
        ),
        check(
            "devices",
            false,
            found(offers::DEVICES),
            "install the vendor's driver for Direct3D 12",
        ),
        check(
            "profiles",
            false,
            found(offers::PROFILES),
            "install Visual Studio's C++ tools and a Windows SDK",
        ),
    ]
}
