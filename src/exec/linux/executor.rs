//! The executor that runs scripts in a sandbox on this machine.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use frit_sandbox::{Ended, Exit, MappedFolder, Sandbox, Spec, Stdio};
use tokio_util::task::AbortOnDropHandle;

use super::ending::{exit_status, sandbox_fault};
use super::linker_cache::LinkerCaches;
use super::stage::Stage;
use super::wine::UnderWine;
use super::{Entry, UserFolder};
use crate::exec::rounds::{self, BENCH_PAUSE};
use crate::exec::tries::Try;
use crate::exec::{Check, Execution, Executor, FailedBuildDir, Job, LiveLog, Logs, OnPhase};
use crate::model::derivation::Script;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault, Result};
use crate::store::Store;
use crate::sync::{CancelToken, locked};

/// With the task that cancels its scripts.
type Started = (Arc<Sandbox>, AbortOnDropHandle<()>);

pub(crate) struct SandboxExecutor<'a> {
    store: &'a Store,
    project: &'a str,
    events: &'a Events,
    /// Ends the running scripts, and any that would start.
    stop: CancelToken,
    /// Started on first need: fetching works where sandboxes do not.
    sandbox: OnceLock<Result<Started>>,
    linker_caches: LinkerCaches,
    memory_warning: Once,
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
        let (stop, (sandbox, newest_log)) = (stop.clone(), Default::default());
        Self {
            store,
            project,
            events,
            stop,
            sandbox,
            linker_caches: LinkerCaches::default(),
            memory_warning: Once::new(),
            newest_log,
        }
    }

    /// Fails if no script could run here.
    pub(crate) fn start(&self) -> Result<()> {
        self.sandbox().map(drop)
    }

    /// The file that the script which started last writes to.
    pub(crate) fn newest_log(&self) -> Option<PathBuf> {
        locked(&self.newest_log).clone()
    }

    /// Runs a program on the user's own terminal or pipes, and gives the status that a shell would.
    /// `on_ready` hears the command that runs the job's script.
    pub(crate) fn enter(
        &self,
        job: &Job,
        entry: Entry,
        on_ready: impl FnOnce(&[OsString]),
    ) -> Result<u8> {
        let script = self.script_of(job)?;
        let wine = UnderWine::if_needed(self.store, self.project, job, script)?;
        let (job, script) = wine.as_ref().map_or((job, script), |wine| (&wine.job, &wine.script));
        let mut stage = entry.stage(self.store, self.project, job, script)?;
        self.linker_caches.add_to(&mut stage.spec, script, self.store, self.sandbox()?)?;
        on_ready(&stage.spec.argv);
        let stdio = if entry.argv.is_empty() {
            Stdio::Log(std::io::stderr().as_fd().try_clone_to_owned()?)
        } else {
            stage.spec.argv = entry.argv;
            Stdio::Inherit
        };
        let mapped = |folder: &UserFolder| {
            let warn = |error: &_| {
                let folder = folder.source.display();
                self.events.warn(format!("{error}; frit is root and the program is not, so it can use {folder} only as far as any user can"));
            };
            MappedFolder::open(&folder.source).inspect_err(warn).ok()?
        };
        let mapped = entry.folders.iter().filter_map(mapped).collect();
        let exit = self.sandbox()?.run_mapped(&stage.spec, stdio, mapped);
        match exit.map_err(|error| sandbox_fault(&error))? {
            Exit::Code(status) => Ok(status as u8),
            Exit::Signal(number) => Ok(128 + number as u8),
            Exit::Cancelled => Err(Fault::interrupted()),
            Exit::TimedOut | Exit::OutOfMemory => {
                Err(Fault::step("the program ran past its limits"))
            }
        }
    }

    /// Runs the script once, on `cpus` alone if given, and adds what it prints to `log`.
    fn run(&self, job: &Job, cpus: Option<&[usize]>, log: &mut LiveLog) -> Result<Try> {
        let own_script = self.script_of(job)?;
        let wine = UnderWine::if_needed(self.store, self.project, job, own_script)?;
        let (job, script) =
            wine.as_ref().map_or((job, own_script), |wine| (&wine.job, &wine.script));
        let mut stage = Stage::new(self.store, self.project, job, script)?;
        self.linker_caches.add_to(&mut stage.spec, script, self.store, self.sandbox()?)?;
        if let Some(reason) = stage.incremental.as_ref().and_then(|kept| kept.why_clean.as_ref()) {
            self.events.note(format!("{} starts from an empty /build: {reason}", job.label));
        }
        stage.spec.cpus = cpus.map(<[usize]>::to_vec);
        *locked(&self.newest_log) = Some(log.path().to_owned());
        let stdio = Stdio::Log(log.writer().try_clone()?.into());
        let (began, pause) = (Instant::now(), cpus.map_or(Duration::ZERO, |_| BENCH_PAUSE));
        let exit = self.run_spec(&stage.spec, stdio, &mut || log.show_more().max(pause));
        let seconds = began.elapsed().as_secs_f64();
        log.show_end();
        job.attached.check_unchanged()?;
        let ending = match exit
            .and_then(|ended| exit_status(ended.exit, &ended.still_running, &job.limits))
            .and_then(|status| wine.as_ref().map_or(Ok(status), |wine| wine.exit_status(status)))
        {
            Err(fault) if fault.blame != Blame::Step => return Err(fault),
            ending => ending,
        };
        if ending != Ok(0) {
            FailedBuildDir::keep_for(self.store, self.events, job, stage.build.path());
        }
        if let (Some(incremental), Ok(0)) = (&stage.incremental, &ending)
            && let Err(error) = incremental.keep()
        {
            self.events.warn(format!("the /build of {} could not be kept: {error}", job.label));
        }
        Try::of(self.store, own_script, stage.out.path(), seconds, ending)
    }

    /// Also makes sure that it can run here.
    fn script_of<'j>(&self, job: &'j Job) -> Result<&'j Script> {
        self.start()?;
        if job.limits.memory.is_some() {
            self.memory_warning.call_once(|| {
                if !frit_sandbox::memory_limits_work() {
                    self.events
                        .warn("`memory` is planned for but not enforced here; see `frit doctor`");
                }
            });
        }
        job.script().ok_or_else(|| Fault::machine("a sandbox runs only scripts"))
    }

    fn run_spec(
        &self,
        spec: &Spec,
        stdio: Stdio,
        watch: &mut dyn FnMut() -> Duration,
    ) -> Result<Ended> {
        self.sandbox()?.run_watched(spec, stdio, watch).map_err(|error| sandbox_fault(&error))
    }

    fn sandbox(&self) -> Result<&Sandbox> {
        if self.stop.is_cancelled() {
            return Err(Fault::interrupted());
        }
        let started = self.sandbox.get_or_init(|| {
            let sandbox = Arc::new(Sandbox::new().map_err(|error| sandbox_fault(&error))?);
            let weak = Arc::downgrade(&sandbox);
            let cancel = move || weak.upgrade().iter().for_each(|sandbox| sandbox.cancel_all());
            Ok((sandbox, self.stop.on_cancel(cancel)))
        });
        started.as_ref().map(|(sandbox, _)| &**sandbox).map_err(Fault::clone)
    }
}

/// Tries all that a sandbox needs, in the empty `folder`.
pub(crate) fn check_host(folder: &Path) -> Vec<Check> {
    let described = |frit_sandbox::Check { name, required, outcome }| {
        let (ok, remedy) =
            (outcome.is_ok(), outcome.as_ref().err().and_then(|error| error.remedy()));
        let detail = outcome.unwrap_or_else(|error| error.to_string());
        Check { name: name.into(), required, ok, detail, remedy }
    };
    frit_sandbox::probe(folder).into_iter().map(described).collect()
}
