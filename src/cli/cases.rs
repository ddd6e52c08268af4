//! `--case`, which `frit test` and `frit bisect` share.

use crate::model::fault::{Fault, Result};
use crate::plan::Target;
use crate::recipe::{Project, Step};
use crate::schedule::Cases;

#[derive(clap::Args)]
pub(super) struct CaseArgs {
    /// Run and judge only the cases whose names match this glob
    #[arg(long = "case", value_name = "GLOB", value_parser = pattern)]
    patterns: Vec<String>,
}

/// Text that is no glob can still be the name of a case.
fn pattern(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty"),
        text if text.contains(char::is_control) => Err("give `--case` once for each glob"),
        text => Ok(text.to_owned()),
    }
}

impl CaseArgs {
    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Also narrows `targets` to the tests that have cases. One that is named must have them.
    pub(super) fn choose(&self, project: &Project, targets: &mut Vec<Target>) -> Result<Cases> {
        if self.is_empty() {
            return Ok(Cases::All);
        }
        let steps = steps_of(project, targets);
        let (fit, unfit): (Vec<_>, Vec<_>) = steps.into_iter().partition(|it| it.has("results"));
        let are_named = !matches!(targets[..], [Target::Kind(_)]);
        if let Some(Step { name, .. }) = unfit.first().filter(|_| are_named || fit.is_empty()) {
            let fault = Fault::user(format!("--case: `{name}` has no cases"));
            return Err(fault.help("only a test with `results` has them"));
        }
        if !are_named && !fit.is_empty() {
            let named = fit.iter().map(|step| Target::parse(&step.name).map_err(Fault::user));
            *targets = named.collect::<Result<_>>()?;
        }
        // In one order, so that the same patterns give the same key.
        let patterns = std::collections::BTreeSet::from_iter(self.patterns.iter().cloned());
        Ok(Cases::Matching(patterns.into_iter().collect()))
    }
}

/// The steps that `targets` name. The planner tells of a name that is wrong.
pub(super) fn steps_of<'a>(project: &'a Project, targets: &[Target]) -> Vec<&'a Step> {
    let names = |step: &Step, target: &Target| match target {
        Target::Kind(kind) => step.kind == *kind,
        Target::Reference(reference) => reference.name == *step.name,
    };
    let steps = project.steps().map(|(_, step)| step);
    steps.filter(|step| targets.iter().any(|target| names(step, target))).collect()
}
