//! Turns a step of Windows into one of Linux, whose root is the project's emulator.
//!
//! That root has the program `run-windows`. With `/` as drive Z, it starts what the files
//! `program`, `command` and `environment` say, and writes the exit code to `exit/code`. Wine's own
//! exit status has only eight bits, and can be 0 after a crash.

use std::path::PathBuf;
use std::sync::Arc;

use frit_sandbox::Mount;
use serde::Deserialize;

use super::stage::{bind, cache_mounts};
use crate::exec::cache_folder::CacheFolder;
use crate::exec::windows_step::{self, Folders, Launch};
use crate::exec::{EMULATOR, Job, Persistence};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::id;
use crate::store::{Scratch, Store};

const PROGRAM: &str = "/usr/local/bin/run-windows";
const FOLDER: &str = "/frit/windows";
const ROOT: &str = "/frit/root";
const SYSTEM: &str = r"C:\windows";

pub(super) struct UnderWine {
    pub(super) job: Job,
    pub(super) script: Script,
    exit: Scratch,
    _caches: Vec<CacheFolder>,
}

impl UnderWine {
    /// `None` for a step of Linux.
    pub(super) fn if_needed(
        store: &Store,
        project: &str,
        job: &Job,
        script: &Script,
    ) -> Result<Option<Self>> {
        if !script.system.is_windows() {
            return Ok(None);
        }
        let layers = script.host.get(EMULATOR).and_then(|it| Vec::<Digest>::deserialize(it).ok());
        let layers = layers.ok_or_else(|| Fault::user("a step of Windows needs --emulate here"))?;
        let [root, _] = windows_step::trees(store, script)?;
        let id = Digest::of(format!("windows root {}", id::list(&script.root)).as_bytes());
        let root = store.checkout_root(id, || Ok(root))?;
        let (exit, caches) =
            (store.step_folder()?, CacheFolder::open_all(store, project, job, script)?);

        let folders = folders(job);
        let is_file = |path: &str| match path.strip_prefix(&folders.root) {
            Some(inner) => root.join(inner.trim_start_matches('\\').replace('\\', "/")).is_file(),
            // Wine's one other shell, its PowerShell, does nothing and succeeds.
            None => path.eq_ignore_ascii_case(&format!(r"{SYSTEM}\System32\cmd.exe")),
        };
        let launch = Launch::new(job, script, &folders, is_file)?;
        let (name, text) = windows_step::script_file(script)?;
        let file = |name: &str, contents| Mount::File {
            target: PathBuf::from(FOLDER).join(name),
            contents,
        };
        let mut mounts = vec![
            bind(&root, ROOT, false),
            bind(exit.path(), &format!("{FOLDER}/exit"), true),
            file(name, text),
            file("program", launch.program.into()),
            file("command", launch.command_line.into()),
            file("environment", launch.environment.into()),
        ];
        mounts.extend(cache_mounts(&job.limits.caches, &caches));

        let mut job = job.clone();
        Arc::make_mut(&mut job.attached).mounts.extend(mounts);
        job.limits.caches.clear();
        if let Persistence::Incremental(_) = job.persistence {
            job.persistence = Persistence::Caches;
        }
        let (shell, env) = (vec![PROGRAM.into()], Default::default());
        let script = Script { root: layers, shell, env, ..script.clone() };
        Ok(Some(Self { job, script, exit, _caches: caches }))
    }

    /// `status` is that of the emulator itself.
    pub(super) fn exit_status(&self, status: i32) -> Result<i32> {
        let text = std::fs::read_to_string(self.exit.path().join("code")).unwrap_or_default();
        let code = text.trim().parse().map_err(|_| {
            Fault::step(format!("the emulator ended with status {status} before its script did"))
        })?;
        windows_step::exit_status(code)
    }
}

fn folders(job: &Job) -> Folders {
    let on_z = |path: &str| format!("Z:{}", path.replace('/', r"\"));
    Folders {
        root: on_z(ROOT),
        inputs: on_z("/in"),
        out: on_z("/out"),
        build: on_z("/build"),
        tmp: on_z("/tmp"),
        script: on_z(FOLDER),
        caches: job.limits.caches.iter().map(|name| on_z(&format!("/cache/{name}"))).collect(),
        system: SYSTEM.into(),
    }
}
