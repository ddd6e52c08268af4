//! The dynamic linker's cache for a root of several layers.
//!
//! A layer's `/etc/ld.so.cache` lists only that layer's libraries, and the linker finds those in
//! `/usr/local/lib` through the cache alone. So the root's own `ldconfig` writes one for all layers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;
use frit_sandbox::{Sandbox, Spec, Stdio};

use super::ending::{exit_status, sandbox_fault};
use super::stage::bind;
use crate::exec::Limits;
use crate::model::derivation::Script;
use crate::model::fault::{Fault, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::store::{At, Store};
use crate::sync::locked;

const CACHE: &str = "etc/ld.so.cache";

/// The stored cache of a root, or `None` if the root has no `ldconfig`.
type Made = Result<Option<PathBuf>>;

/// Those that this process has made, by the root's checkout.
#[derive(Default)]
pub(super) struct LinkerCaches(Mutex<HashMap<PathBuf, Arc<OnceLock<Made>>>>);

impl LinkerCaches {
    /// Mounts a new cache over the root's own, if the script's format asks for one.
    pub(super) fn add_to(
        &self,
        spec: &mut Spec,
        script: &Script,
        store: &Store,
        sandbox: &Sandbox,
    ) -> Result {
        let applies = script.format() >= RecipeFormat::Two && script.root.len() > 1;
        if applies && spec.root.join(CACHE).symlink_metadata().is_ok_and(|it| it.is_file()) {
            let slot = locked(&self.0).entry(spec.root.clone()).or_default().clone();
            if let Some(cache) = slot.get_or_init(|| make(spec, store, sandbox)).clone()? {
                spec.mounts.insert(0, bind(&cache, &format!("/{CACHE}"), false));
            }
        }
        Ok(())
    }
}

fn make(step: &Spec, store: &Store, sandbox: &Sandbox) -> Made {
    let (out, scratch) = (store.step_folder()?, store.scratch()?);
    let log = scratch.path().join("log");
    let spec = Spec {
        root: step.root.clone(),
        mounts: vec![bind(out.path(), "/out", true)],
        // -X makes no links, which a read-only root could not take.
        argv: ["/sbin/ldconfig", "-X", "-C", "/out/cache"].map(Into::into).into(),
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        cwd: "/".into(),
        emulator: step.emulator.clone(),
        ..Spec::default()
    };
    let stdio = Stdio::Log(std::fs::File::create(&log).at("create", &log)?.into());
    let exit = match sandbox.run(&spec, stdio) {
        Err(error) if error.is_exec() => return Ok(None),
        exit => exit.map_err(|error| sandbox_fault(&error))?,
    };
    if exit_status(exit, &[], &Limits::default())? != 0 {
        return Err(failure(&log));
    }
    let cache = store.add_reader(fs_err::File::open(out.path().join("cache"))?, false)?;
    Ok(Some(store.file_path(&cache)?))
}

fn failure(log: &Path) -> Fault {
    let said = std::fs::read(log).unwrap_or_default();
    let said = String::from_utf8_lossy(&said);
    Fault::machine(format!("the root's ldconfig failed: {:.2000}", said.trim_end()))
}
