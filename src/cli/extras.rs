//! `--with` and `--mount`: what `frit run` and `frit shell` add to a sandbox.

use super::Result;
use super::one_cell::only_cell;
use super::session::{self, Session};
use crate::exec::UserFolder;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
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

    /// Brings the steps of `--with` up to date, and returns their layers, lowest first.
    pub(super) fn layers(&self, session: &Session, cx: &Context) -> Result<Vec<Digest>> {
        // These flags are for the step that the command names.
        let options = crate::schedule::Options { rerun: false, check: false, ..cx.options.clone() };
        let (cx, mut layers) = (&Context { options: &options, ..*cx }, Vec::new());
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
                layers.push(run.layer(cx.store, layer)?);
            }
        }
        Ok(layers)
    }
}
