//! The digest of a cell's recipe that a channel stores.
//!
//! It is taken over text in the encoding of `model::id`. If that text changed, every runner would
//! warn that its recipe differs from the published one.

use super::bind::Binding;
use super::planner::Planner;
use super::target::Target;
use crate::model::digest::Digest;
use crate::model::id::{list, quoted};
use crate::recipe::{Link, Origin, Project, Role, Spec};

/// A digest of what the cell's own step says, to tell whether two checkouts agree on it. Returns
/// `None` if the step is absent or broken, or its cells are listed by another step.
pub(crate) fn recipe_digest(project: &Project, label: &str) -> Option<Digest> {
    let Target::Reference(reference) = Target::parse(label).ok()? else { return None };
    let binding = Binding::of_target(project, &reference).ok()?;
    let cells = Planner::unchecked(project, &[]).selector().select(&binding).ok()?.cells;
    let (step, values) = (project.step(binding.step), &cells.first()?.values);
    let mut text = match project.spec(step, values).ok()? {
        Spec::Script(spec) => {
            let optional =
                |text: Option<String>| text.map_or("None".into(), |it| format!("Some({it})"));
            let (run, system) = (quoted(&*spec.run), quoted(spec.system.as_str()));
            let shell = optional(spec.shell.as_ref().map(|words| list(words.iter().map(quoted))));
            let env = spec.env.iter().map(|(name, value)| quoted(name) + ": " + &quoted(value));
            let env = Vec::from_iter(env).join(", ");
            let workdir = optional(spec.workdir.as_ref().map(|name| format!("\"{name}\"")));
            format!("({run}, {shell}, {{{env}}}, {workdir}, {system})")
        }
        Spec::Packages(packages) => {
            let suite = packages.suite.as_ref().map_or("None".into(), quoted);
            let more = packages.repositories.iter().map(|it| format!(" {} {}", it.name, it.suite));
            let install = list(packages.install.iter().map(quoted));
            format!("({suite}, {install}){}", String::from_iter(more))
        }
        // Where a source lies on disk differs from checkout to checkout.
        Spec::Source(source) => match &source.origin {
            Origin::Path(_) => String::new(),
            Origin::Url { sha256, .. } => sha256.to_string(),
            Origin::Git { written, reference, .. } => format!("{written} {reference}"),
            Origin::Debian { package, suite, .. } => format!("{package} {suite}"),
            Origin::Image(image) => quoted(&image.written).to_string(),
            Origin::Conda(conda) => list(conda.specs.iter().map(quoted)),
        },
        Spec::Diff(_) => String::new(),
    };
    for Link { role, reference, .. } in &*project.links(step, values).ok()? {
        text += &match role {
            Role::Root => format!("\nRoot {reference}"),
            Role::Input(name) => format!("\nInput(\"{name}\") {reference}"),
            Role::Runtime => format!("\nRuntime {reference}"),
            // It says where the step can run, and not what it is.
            Role::Emulator => String::new(),
            Role::Revision => format!("\nRevision {reference}"),
            Role::Of => format!("\nOf {reference}"),
        };
    }
    Some(Digest::of(text.as_bytes()))
}
