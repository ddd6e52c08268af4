//! `--with` and `--mount`: what `frit run` and `frit shell` add to a sandbox.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Result;
use super::one_cell::only_cell;
use super::session::{self, Session};
use crate::exec::UserFolder;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::model::root_env::RootEnv;
use crate::plan::{Edge, Input};
use crate::schedule::{Context, Goal};

#[derive(clap::Args)]
pub(super) struct Extras {
    /// Add this output to the root, with its runtime: a debugger, say
    #[arg(long, value_name = "REFERENCE")]
    with: Vec<String>,
    /// Add this folder of yours, writable, at the same path or at PATH
    #[arg(long, value_name = "HOST[:PATH]")]
    mount: Vec<String>,
}

/// What `--with` adds to a root, lowest first.
#[derive(Default)]
pub(super) struct Layers {
    pub(super) trees: Vec<Digest>,
    env: Vec<Arc<RootEnv>>,
}

impl Layers {
    /// Adds the layers' variables where `variables` has none of that name, and their programs to `PATH`.
    pub(super) fn env_beneath(
        &self,
        variables: BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let own = RootEnv { variables, programs: None };
        RootEnv::merge(self.env.iter().map(Arc::as_ref).chain([&own]))
    }
}

impl Extras {
    pub(super) fn folders(&self) -> Result<Vec<UserFolder>> {
        Ok(UserFolder::parse_all(&self.mount)?)
    }

    /// Finds a wrong reference before anything is built.
    pub(super) fn check(&self, session: &Session, cx: &Context) -> Result {
        for reference in &self.with {
            let targets = session::targets(std::slice::from_ref(reference), &[])?;
            only_cell(&session.schedule(cx, &targets, Goal::Lists)?, reference)?;
        }
        Ok(())
    }

    /// Brings the steps of `--with` up to date.
    pub(super) fn layers(&self, session: &Session, cx: &Context) -> Result<Layers> {
        // These flags are for the step that the command names.
        let options = crate::schedule::Options { rerun: false, check: false, ..cx.options.clone() };
        let (cx, mut layers) = (&Context { options: &options, ..*cx }, Layers::default());
        for reference in &self.with {
            let targets = session::targets(std::slice::from_ref(reference), &[])?;
            let run = session.schedule(cx, &targets, Goal::Runnable)?;
            if run.blame().is_some() {
                session.close(&run)?;
            }
            let selected = only_cell(&run, reference)?
                .ok_or_else(|| Fault::user(format!("`{reference}` names no cell")))?;
            let own = Input::One(Edge { node: selected.node, sub_path: selected.sub_path.clone() });
            for layer in run.graph[selected.node].runtime().iter().chain([&own]) {
                layers.trees.push(run.layer(cx.store, layer)?);
                layers.env.extend(run.layer_env(layer).cloned());
            }
        }
        Ok(layers)
    }
}
