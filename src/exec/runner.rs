//! Runs a script once, in a sandbox on this machine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use frit_sandbox::{Exit, Mount, Network, Sandbox, Spec, Stdio};

use super::kept::Kept;
use super::{Attached, Wreck, root};
use crate::model::derivation::{Script, ScriptKind};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault};
use crate::model::size::ByteSize;
use crate::model::tree::{FILE_TIME, Node};
use crate::recipe::ScriptSpec;
use crate::store::{At, Scratch, StateDir, Store};
use crate::sync::locked;

const SCRIPT: &str = "/frit/script";

/// How long a step that ran out of time may take to write its report and end.
const GRACE: Duration = Duration::from_secs(10);

/// A script with all that is not in its key.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) script: &'a Script,
    pub(crate) attached: &'a Attached,
    /// The name of the project, which keeps its `caches` apart from those of others.
    pub(crate) project: &'a str,
    pub(crate) cores: u32,
    pub(crate) cpus: Option<&'a [usize]>,
    pub(crate) memory: Option<ByteSize>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) caches: &'a [String],
    pub(crate) lasting: Lasting,
}

impl<'a> Job<'a> {
    /// With no limits, and nothing that outlives it.
    pub(crate) fn new(
        script: &'a Script,
        attached: &'a Attached,
        project: &'a str,
        cores: u32,
    ) -> Self {
        let (cpus, memory, timeout, caches) = Default::default();
        Self {
            script,
            attached,
            project,
            cores,
            cpus,
            memory,
            timeout,
            caches,
            lasting: Lasting::Nothing,
        }
    }

    /// With the limits and the `caches` that the recipe gives it.
    pub(crate) fn following(self, spec: &'a ScriptSpec) -> Self {
        let ScriptSpec { memory, timeout, ref caches, .. } = *spec;
        Self { memory, timeout, caches, lasting: Lasting::Caches, ..self }
    }
}

/// What a run shares with earlier and later ones.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lasting {
    /// Even its `caches` start empty, and are thrown away.
    Nothing,
    Caches,
    /// Also, if it fails, its `/build` is kept under this id.
    Failure(Digest),
    /// Also the `/build` with this id, from run to run.
    Build(Digest),
}

/// One run of a script. Whatever it left in `/out` is stored, also if it failed.
pub(crate) struct Attempt {
    pub(crate) output: Digest,
    pub(crate) seconds: f64,
    /// Its exit status, or why it has none that counts.
    pub(crate) ending: Result<i32, Fault>,
}

/// A sandbox's description, and the folders that must live as long as it runs.
pub(crate) struct Stage {
    pub(crate) spec: Spec,
    build: Scratch,
    out: Scratch,
    _scratch: Vec<Scratch>,
    _caches: Vec<StateDir>,
    _kept: Option<Kept>,
}

pub(crate) struct Runner<'a> {
    store: &'a Store,
    events: Events,
    /// Started on first need: fetching works where sandboxes do not.
    sandbox: OnceLock<Result<Sandbox, Fault>>,
    cancelled: Mutex<bool>,
    memory_warning: Once,
    newest_log: Mutex<Option<PathBuf>>,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(store: &'a Store, events: Events) -> Self {
        let (sandbox, cancelled, newest_log) = Default::default();
        Self { store, events, sandbox, cancelled, memory_warning: Once::new(), newest_log }
    }

    /// Fails if no step could run here.
    pub(crate) fn start_sandbox(&self) -> Result<(), Fault> {
        self.sandbox().map(drop)
    }

    /// The file that the script which started last writes to.
    pub(crate) fn newest_log(&self) -> Option<PathBuf> {
        locked(&self.newest_log).clone()
    }

    /// The store must hold all that the script needs. Its output is added to the file `log`.
    /// `on_success` is called as soon as it has exited with 0, before anything is stored.
    pub(crate) fn run(
        &self,
        job: &Job,
        log: &Path,
        on_success: impl Fn(),
    ) -> Result<Attempt, Fault> {
        self.sandbox()?;
        let stage = self.stage(job)?;
        *locked(&self.newest_log) = Some(log.to_owned());
        let log = std::fs::File::options().create(true).append(true).open(log).at("create", log)?;
        let devices = self.hold_devices(job.attached)?;
        let began = Instant::now();
        let exit = self.enter(&stage.spec, Stdio::Log(log.into()));
        let seconds = began.elapsed().as_secs_f64();
        drop(devices);
        job.attached.check_unchanged()?;
        let ending = match exit.and_then(|exit| exit_status(exit, job)) {
            Err(fault) if fault.blame != Blame::Step => return Err(fault),
            ending => ending,
        };
        if ending == Ok(0) {
            on_success();
        }
        if let (Lasting::Failure(cell), false) = (job.lasting, ending == Ok(0)) {
            let kept = Wreck::open(self.store, cell)
                .and_then(|wreck| wreck.keep(stage.build.path(), job.script));
            kept.unwrap_or_else(|fault| {
                self.events.warn(format!("its /build could not be kept: {fault}"))
            });
        }
        match self.store.ingest(stage.out.path()).map_err(Fault::from) {
            Ok(output) => Ok(Attempt { output, seconds, ending }),
            Err(fault) if fault.blame == Blame::Step => {
                let output = self.store.add_dir(Default::default())?;
                Ok(Attempt { output, seconds, ending: ending.and(Err(fault)) })
            }
            Err(fault) => Err(fault),
        }
    }

    /// Waits until no other step on this machine has them.
    pub(crate) fn hold_devices(&self, attached: &Attached) -> Result<Vec<std::fs::File>, Fault> {
        super::poll(&self.events, || self.sandbox().and_then(|_| attached.try_hold()), drop)
    }

    /// Runs on the user's own terminal or pipes, until the user interrupts it.
    pub(crate) fn enter_attended(&self, spec: &Spec) -> Result<Exit, Fault> {
        std::thread::scope(|scope| {
            let program = scope.spawn(|| self.enter(spec, Stdio::Inherit));
            while !program.is_finished() {
                if self.events.is_interrupted() {
                    self.cancel();
                }
                std::thread::sleep(Duration::from_millis(5));
            }
            program.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn enter(&self, spec: &Spec, stdio: Stdio) -> Result<Exit, Fault> {
        self.sandbox()?.run(spec, stdio).map_err(|error| sandbox_fault(&error))
    }

    /// Ends the running steps, and any that would start.
    pub(crate) fn cancel(&self) {
        *locked(&self.cancelled) = true;
        if let Some(Ok(sandbox)) = self.sandbox.get() {
            sandbox.cancel_all();
        }
    }

    fn sandbox(&self) -> Result<&Sandbox, Fault> {
        let started =
            self.sandbox.get_or_init(|| Sandbox::new().map_err(|error| sandbox_fault(&error)));
        if *locked(&self.cancelled) {
            return Err(Fault::interrupted());
        }
        started.as_ref().map_err(Fault::clone)
    }

    /// Lays out all that the script will see.
    pub(crate) fn stage(&self, job: &Job) -> Result<Stage, Fault> {
        let (script, store) = (job.script, self.store);
        let (build, out, tmp) = (store.step_folder()?, store.step_folder()?, store.step_folder()?);
        let kept = match job.lasting {
            Lasting::Build(cell) => Some(Kept::open(store, cell, script)?),
            _ => None,
        };
        if let (Some(name), None) = (&script.workdir, &kept) {
            let Some(Node::Dir(digest)) = script.inputs.get(name) else {
                return Err(Fault::step(format!("the workdir `{name}` is a file, not a folder")));
            };
            store.copy_for_step(&store.tree(*digest)?, build.path())?;
        }
        let mut mounts = vec![
            bind(
                &kept.as_ref().map_or_else(|| build.path().to_owned(), Kept::build),
                "/build",
                true,
            ),
            bind(out.path(), "/out", true),
            bind(tmp.path(), "/tmp", true),
            Mount::Tmpfs { target: "/frit".into() },
            Mount::File { target: SCRIPT.into(), contents: script.run.as_bytes().to_vec() },
        ];
        match &kept {
            Some(kept) => mounts.push(bind(&kept.inputs(), "/in", false)),
            None => self.mount_inputs(script, &mut mounts)?,
        }
        let mut scratch = vec![tmp];
        let caches = self.mount_caches(job, &mut mounts, &mut scratch)?;
        mounts.extend(job.attached.mounts.iter().cloned());
        let mut env = environment(job);
        let mut network = Network::Loopback;
        if script.kind == ScriptKind::Fetch {
            let host = crate::source::host_network();
            let files = host.files.into_iter();
            mounts.extend(files.map(|(target, contents)| Mount::File { target, contents }));
            env.extend(host.env);
            network = Network::Host;
        }
        env.extend(script.env.clone());
        let mut argv = script.shell.clone();
        if argv.is_empty() {
            argv = vec!["/bin/sh".into(), "-eu".into()];
        }
        let points = root::mount_points(&mounts);
        let merge = || root::merge(store, &script.root, &points);
        let spec = Spec {
            root: store.checkout_as(root::id(&script.root, &points), merge)?,
            mounts,
            argv: argv.into_iter().map(Into::into).chain([SCRIPT.into()]).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            cwd: "/build".into(),
            network,
            timeout: job.timeout,
            grace: job
                .timeout
                .map_or(GRACE, |timeout| timeout.clamp(Duration::from_secs(2), GRACE)),
            memory: self.memory_limit(job),
            cpus: job.cpus.map(<[usize]>::to_vec),
            emulator: job.attached.emulator.clone(),
        };
        Ok(Stage { spec, build, out, _scratch: scratch, _caches: caches, _kept: kept })
    }

    fn mount_inputs(&self, script: &Script, mounts: &mut Vec<Mount>) -> Result<(), Fault> {
        if !script.inputs.is_empty() {
            mounts.push(Mount::Tmpfs { target: "/in".into() });
        }
        for (name, node) in &script.inputs {
            let source = self.store.checkout(node)?;
            mounts.push(bind(&source, &format!("/in/{name}"), false));
        }
        Ok(())
    }

    fn mount_caches(
        &self,
        job: &Job,
        mounts: &mut Vec<Mount>,
        scratch: &mut Vec<Scratch>,
    ) -> Result<Vec<StateDir>, Fault> {
        mounts.extend((!job.caches.is_empty()).then(|| Mount::Tmpfs { target: "/cache".into() }));
        let mut areas = Vec::new();
        for name in job.caches {
            let target = format!("/cache/{name}");
            if job.lasting == Lasting::Nothing {
                let folder = self.store.step_folder()?;
                mounts.push(bind(folder.path(), &target, true));
                scratch.push(folder);
                continue;
            }
            let id =
                format!("{:?}", (job.project, job.script.system.as_str(), &job.script.root, name));
            let area = self.store.shared_state_dir("cache", Digest::of(id.as_bytes()))?;
            self.store.hand_to_steps(area.path())?;
            mounts.push(bind(area.path(), &target, true));
            areas.push(area);
        }
        Ok(areas)
    }

    fn memory_limit(&self, job: &Job) -> Option<u64> {
        let limit = job.memory?;
        self.memory_warning.call_once(|| {
            if !frit_sandbox::memory_limits_work() {
                self.events
                    .warn("`memory` is planned for but not enforced here; see `frit doctor`");
            }
        });
        Some(limit.0)
    }
}

fn bind(source: &Path, target: &str, writable: bool) -> Mount {
    Mount::Bind { source: source.into(), target: target.into(), writable }
}

/// What every step starts with, before its own `env`.
fn environment(job: &Job) -> BTreeMap<String, String> {
    let mut env = vec![
        ("PATH", "/usr/local/bin:/usr/bin:/bin".to_owned()),
        ("HOME", "/tmp".to_owned()),
        ("TZ", "UTC".to_owned()),
        ("LANG", "C.UTF-8".to_owned()),
        ("SOURCE_DATE_EPOCH", FILE_TIME.to_string()),
        ("FRIT_JOBS", job.cores.to_string()),
    ];
    if let Some(shard) = job.script.shard {
        env.extend([
            ("FRIT_SHARD", shard.index.to_string()),
            ("FRIT_SHARDS", shard.of.to_string()),
        ]);
    }
    let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
    env.chain(job.attached.env.iter().cloned()).collect()
}

fn exit_status(exit: Exit, job: &Job) -> Result<i32, Fault> {
    Err(match exit {
        Exit::Code(status) => return Ok(status),
        Exit::Signal(number) => match nix::sys::signal::Signal::try_from(number) {
            Ok(signal) => Fault::step(format!("killed by {signal}")),
            Err(_) => Fault::step(format!("killed by signal {number}")),
        },
        Exit::TimedOut => {
            let limit = humantime::format_duration(job.timeout.unwrap_or_default());
            Fault::step(format!("timed out after {limit}"))
        }
        Exit::OutOfMemory => match job.memory {
            Some(limit) => Fault::step(format!("ran out of memory; its limit is {limit}")),
            None => Fault::step("ran out of memory"),
        },
        Exit::Cancelled => Fault::interrupted(),
    })
}

fn sandbox_fault(error: &frit_sandbox::Error) -> Fault {
    let blame = if error.is_exec() { Blame::Step } else { Blame::Machine };
    Fault { help: error.remedy(), ..Fault::new(blame, error) }
}
