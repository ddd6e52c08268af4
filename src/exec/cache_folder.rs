//! The lasting folders behind a build's `caches` and `shared_caches`.

use std::path::Path;

use super::{Job, Persistence};
use crate::model::derivation::Script;
use crate::model::digest::Digest;
use crate::model::id;
use crate::store::{self, Scratch, StateDir, Store, gc};

/// Steps of another project, system or root share no folder, here or on another machine.
pub(crate) fn id(project: &str, script: &Script, name: &str) -> Digest {
    let [project, system, name] = [project, script.system.as_str(), name].map(id::quoted);
    Digest::of(format!("({project}, {system}, {}, {name})", id::list(&script.root)).as_bytes())
}

/// The folder `name` of a job, which other steps may be using too. A series other than `main` has
/// its own for a shared cache, so that nothing which it writes can reach a build of `main`.
pub(crate) fn open(
    store: &Store,
    project: &str,
    job: &Job,
    script: &Script,
    name: &str,
) -> Result<StateDir, store::Error> {
    let id = id(project, script, name);
    let is_shared = job.limits.shared_caches.iter().any(|shared| shared == name);
    let folder = match job.limits.series.as_ref().filter(|_| is_shared) {
        None => store.shared_state_dir("cache", id)?,
        Some(series) => {
            let id = Digest::of(format!("({id}, {})", id::quoted(series)).as_bytes());
            store.shared_state_dir(gc::OF_SERIES, id)?
        }
    };
    store.hand_to_steps(folder.path())?;
    Ok(folder)
}

/// What one run of a script has for one of its `caches`.
pub(super) enum CacheFolder {
    Lasting(StateDir),
    Empty(Scratch),
}

impl CacheFolder {
    /// One for each of the job's names, in their order.
    pub(super) fn open_all(
        store: &Store,
        project: &str,
        job: &Job,
        script: &Script,
    ) -> Result<Vec<Self>, store::Error> {
        let open = |name: &String| match job.persistence {
            Persistence::Nothing => store.step_folder().map(Self::Empty),
            _ => open(store, project, job, script, name).map(Self::Lasting),
        };
        job.limits.caches.iter().map(open).collect()
    }

    pub(super) fn path(&self) -> &Path {
        match self {
            Self::Lasting(folder) => folder.path(),
            Self::Empty(folder) => folder.path(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this changes, every build's `caches` start empty once.
    #[test]
    fn the_id_is_pinned() {
        let layer = Digest::of(b"");
        let script = Script { root: vec![layer; 2], ..Script::default() };
        let text = format!(r#"("llvm", "x86_64-linux", [{layer}, {layer}], "ccache")"#);
        assert_eq!(id("llvm", &script, "ccache"), Digest::of(text.as_bytes()));
    }
}
