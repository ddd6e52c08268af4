//! A program that runs in a job's sandbox for the user, and what it sees beyond what the job would.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use frit_sandbox::Mount;

use super::stage::{Stage, bind};
use super::{UserFolder, root, sysfs};
use crate::exec::{Attached, Job};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::fault::Result;
use crate::model::tree::Node;
use crate::store::Store;

#[derive(Default)]
pub(crate) struct Entry {
    /// If it is empty, the job's script runs, and prints to standard error.
    pub(crate) argv: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    /// Where it starts, if not in `/build`.
    pub(crate) cwd: Option<PathBuf>,
    /// A folder to have as `/build`.
    pub(crate) build: Option<PathBuf>,
    /// A folder to have as `/in`.
    pub(crate) inputs: Option<PathBuf>,
    /// A tree to have as `/out`, read-only. The job must have no inputs.
    pub(crate) out: Option<Digest>,
    pub(crate) folders: Vec<UserFolder>,
}

impl Entry {
    /// The stage's command is still that of the job's script.
    pub(super) fn stage(
        &self,
        store: &Store,
        project: &str,
        job: &Job,
        script: &Script,
    ) -> Result<Stage> {
        let (mut job, mut script) = (job.clone(), script.clone());
        let Attached { mounts, env, .. } = Arc::make_mut(&mut job.attached);
        if let Some(folder) = &self.build {
            script.workdir = None;
            mounts.push(bind(folder, "/build", true));
        }
        if let Some(folder) = &self.inputs {
            script.inputs.clear();
            mounts.push(bind(folder, "/in", false));
        }
        if let Some(out) = self.out {
            let paths = store.checkout_inputs(&root::parts(&script.root), &[&Node::Dir(out)])?;
            mounts.extend(paths.iter().map(|folder| bind(folder, "/out", false)));
        }
        if !self.argv.is_empty() {
            sysfs::add_processors(mounts);
            env.push((sysfs::VARIABLE.0.into(), sysfs::VARIABLE.1.into()));
        }
        mounts.extend(
            self.folders.iter().cloned().map(|UserFolder { source, target }| Mount::Bind {
                source,
                target,
                writable: true,
            }),
        );

        let mut stage = Stage::new(store, project, &job, &script)?;
        for inner in self.folders.iter().filter_map(|it| it.target.strip_prefix("/tmp").ok()) {
            fs_err::create_dir_all(stage.tmp.path().join(inner))?;
            inner.ancestors().try_for_each(|it| store.hand_to_steps(&stage.tmp.path().join(it)))?;
        }
        stage.spec.env.extend(self.env.iter().cloned());
        if let Some(cwd) = &self.cwd {
            stage.spec.cwd.clone_from(cwd);
        }
        Ok(stage)
    }
}
