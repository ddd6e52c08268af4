//! What a run leaves for the CI job around it: `--outcomes`, and annotations on GitHub Actions.

use std::path::{Path, PathBuf};

use super::options::with_variable;
use super::{Error, output, reports};
use crate::history::MAIN_SERIES;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::report::github;
use crate::runs::{self, CellOutcome, Outcomes};
use crate::schedule::Run;
use crate::settings::Settings;
use crate::sys::{self, RealPath};

/// The same for a job that is run again: a digest of the arguments and the host's labels.
pub(super) fn id(settings: &Settings) -> Digest {
    let labels = with_variable(&settings.labels, "FRIT_LABEL").into_iter().map(Into::into);
    let words = Vec::from_iter(std::env::args_os().skip(1).chain(labels));
    Digest::of(sys::bytes_of(&words.join("\0".as_ref())))
}

/// The series whose shared caches this job writes to, if its command names none. A pull request that
/// is not told so must still keep away from those of `main`.
pub(super) fn series() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let on_github = || {
        let reference = variable("GITHUB_REF")?;
        let number = reference.strip_prefix("refs/pull/").and_then(|rest| rest.split('/').next());
        // Under `pull_request_target`, the reference is the base branch.
        number.map(str::to_owned).or_else(|| variable("GITHUB_HEAD_REF"))
    };
    let request = || on_github().or_else(|| variable("CI_MERGE_REQUEST_IID"));
    let named = variable("FRIT_SERIES").filter(|series| series != MAIN_SERIES);
    named.or_else(|| Some(format!("pr-{}", request()?)))
}

/// The outcomes of a job that `error` left without a run. `None` if it has been reported.
pub(super) fn refused(error: &Error) -> Option<Outcomes> {
    Some(Outcomes::refused(match error {
        Error::Fault(fault) => fault.clone(),
        Error::Recipe(diagnostic) => Fault::user(diagnostic),
        Error::Shown(_) | Error::Status(_) => return None,
    }))
}

/// The file that `--outcomes` names.
#[derive(Clone)]
pub(super) struct OutcomesFile(PathBuf);

impl OutcomesFile {
    /// Empties an earlier run's file, which must not speak for a job that is killed.
    pub(super) fn begin(path: &Path) -> Result<Self> {
        if path.is_dir() {
            return Err(Fault::user(format!("--outcomes: {} is a folder", path.display())));
        } else if path.is_file() {
            fs_err::write(path, "")?;
        }
        Ok(Self(path.to_owned()))
    }

    pub(super) fn write(&self, outcomes: &Outcomes, settings: &Settings) -> Result<()> {
        reports::replace(&self.0, &outcomes.to_file(id(settings)))
    }

    pub(super) fn write_error(&self, error: &Error) {
        let settings = Settings::load().unwrap_or_default();
        if let Some(Err(fault)) = refused(error).map(|it| self.write(&it, &settings)) {
            output::warn(&format!("`frit report --from` will not know of this job: {fault}"));
        }
    }
}

/// On GitHub Actions, makes each failure an annotation. With the `run`, those of compiler errors in
/// the checkout are put at their lines.
pub(super) fn annotate(outcomes: &Outcomes, run: Option<&Run>) {
    let locate = |entry: &CellOutcome| {
        let workspace = Path::new(&std::env::var_os("GITHUB_WORKSPACE")?).real_path().ok()?;
        let mut nodes = run?.results().map(|(_, node, _)| node);
        let node = nodes.find(|node| *node.name == *entry.name && node.cell == entry.cell)?;
        let (path, line) = runs::locate_error(run?, node, entry.excerpt())?;
        Some((path.strip_prefix(workspace).ok()?.to_str()?.to_owned(), line))
    };
    if github::is_actions() {
        output::tell_runner(&github::annotations(outcomes, locate));
    }
}
