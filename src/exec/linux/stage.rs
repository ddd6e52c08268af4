//! Lays out all that a script sees: its root, its inputs, its folders and its environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use frit_sandbox::{Mount, Network, Spec};

use super::incremental::IncrementalDir;
use super::{root, sysfs};
use crate::exec::cache_folder::CacheFolder;
use crate::exec::{Job, Persistence};
use crate::model::derivation::{Script, ScriptKind};
use crate::model::fault::{Fault, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::model::root_env::DEFAULT_PATH;
use crate::model::tree::Node;
use crate::store::{Scratch, Store};

const SCRIPT: &str = "/frit/script";

/// How long a step that ran out of time may take to write its report and end.
const GRACE: Duration = Duration::from_secs(10);

/// A sandbox's description, and the folders that must live as long as it runs.
pub(super) struct Stage {
    pub(super) spec: Spec,
    pub(super) build: Scratch,
    pub(super) out: Scratch,
    pub(super) tmp: Scratch,
    _caches: Vec<CacheFolder>,
    pub(super) incremental: Option<IncrementalDir>,
}

impl Stage {
    /// `project` keeps the job's `caches` apart from those of other projects.
    pub(super) fn new(store: &Store, project: &str, job: &Job, script: &Script) -> Result<Self> {
        let (build, out, tmp) = (store.step_folder()?, store.step_folder()?, store.step_folder()?);
        let incremental = match job.persistence {
            Persistence::Incremental(cell) => Some(IncrementalDir::open(store, cell, script)?),
            _ => None,
        };
        if let (Some(name), None) = (&script.workdir, &incremental) {
            let Some(Node::Dir(digest)) = script.inputs.get(name) else {
                return Err(Fault::step(format!("the workdir `{name}` is a file, not a folder")));
            };
            store.copy_for_step(&store.tree(*digest)?, build.path())?;
        }
        let kept_build = incremental.as_ref().map(IncrementalDir::build);
        let mut mounts = vec![
            bind(kept_build.as_deref().unwrap_or(build.path()), "/build", true),
            bind(out.path(), "/out", true),
            bind(tmp.path(), "/tmp", true),
            Mount::Tmpfs { target: "/frit".into() },
            Mount::File { target: SCRIPT.into(), contents: script.run.as_bytes().to_vec() },
        ];
        match &incremental {
            Some(incremental) => mounts.push(bind(&incremental.inputs(), "/in", false)),
            None => mounts.extend(input_mounts(store, script)?),
        }

        let caches = CacheFolder::open_all(store, project, job, script)?;
        mounts.extend(cache_mounts(&job.limits.caches, &caches));
        mounts.extend(job.attached.mounts.iter().cloned());
        if script.kind == ScriptKind::Bench {
            sysfs::add_processors(&mut mounts);
        }

        let spec = spec(store, job, script, mounts)?;
        Ok(Self { spec, build, out, tmp, _caches: caches, incremental })
    }
}

fn spec(store: &Store, job: &Job, script: &Script, mut mounts: Vec<Mount>) -> Result<Spec> {
    let (mut env, mut network) = (environment(job, script), Network::Loopback);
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
    let timeout = job.limits.timeout;
    Ok(Spec {
        root: store.checkout_root(root::id(&script.root, &points), merge)?,
        mounts,
        argv: argv.into_iter().map(Into::into).chain([SCRIPT.into()]).collect(),
        env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        cwd: "/build".into(),
        network,
        timeout,
        grace: timeout.map_or(GRACE, |timeout| timeout.clamp(Duration::from_secs(2), GRACE)),
        memory: job.limits.memory.map(|limit| limit.0),
        cpus: None,
        emulator: job.attached.emulator.clone(),
    })
}

fn input_mounts(store: &Store, script: &Script) -> Result<Vec<Mount>> {
    if script.inputs.is_empty() {
        return Ok(Vec::new());
    }
    let inputs = Vec::from_iter(script.inputs.values());
    let paths = store.checkout_inputs(&root::parts(&script.root), &inputs)?;
    let mount = |(name, path): (_, PathBuf)| bind(&path, &format!("/in/{name}"), false);
    let mounts = script.inputs.keys().zip(paths).map(mount);
    Ok([Mount::Tmpfs { target: "/in".into() }].into_iter().chain(mounts).collect())
}

pub(super) fn cache_mounts(names: &[String], folders: &[CacheFolder]) -> Vec<Mount> {
    let top = (!names.is_empty()).then(|| Mount::Tmpfs { target: "/cache".into() });
    let mount =
        |(name, folder): (_, &CacheFolder)| bind(folder.path(), &format!("/cache/{name}"), true);
    top.into_iter().chain(names.iter().zip(folders).map(mount)).collect()
}

pub(super) fn bind(source: &Path, target: &str, writable: bool) -> Mount {
    Mount::Bind { source: source.into(), target: target.into(), writable }
}

/// What every step starts with, before its own `env`.
fn environment(job: &Job, script: &Script) -> BTreeMap<String, String> {
    let mut env = vec![
        ("PATH", DEFAULT_PATH.to_owned()),
        ("HOME", "/tmp".to_owned()),
        ("TZ", "UTC".to_owned()),
        ("LANG", "C.UTF-8".to_owned()),
    ];
    if script.format() >= RecipeFormat::Two {
        let folders = [
            ("FRIT_IN", "/in"),
            ("FRIT_OUT", "/out"),
            ("FRIT_BUILD", "/build"),
            ("FRIT_ROOT", "/"),
        ];
        env.extend(folders.map(|(name, path)| (name, path.to_owned())));
    }
    env.extend(
        (script.kind == ScriptKind::Bench).then(|| (sysfs::VARIABLE.0, sysfs::VARIABLE.1.into())),
    );
    env.extend(job.variables(script));
    let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
    env.chain(job.attached.env.iter().cloned()).collect()
}
