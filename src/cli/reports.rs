//! The files in which a run leaves its results for other programs.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::model::fault::Fault;
use crate::report;
use crate::runs::Outcomes;

#[derive(Clone, Default, clap::Args)]
pub(super) struct Reports {
    /// Write one JUnit report of all test cells
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the grid and the failures as Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Write when each step ran, as a trace that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Reports {
    pub(super) fn write(&self, outcomes: &Outcomes) -> Result<(), Fault> {
        if let Some(path) = &self.junit {
            replace(path, &report::junit(outcomes)?)?;
        }
        if let Some(path) = &self.trace {
            replace(path, &report::trace(outcomes))?;
        }
        let job_summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
        if self.markdown.is_none() && job_summary.is_none() {
            return Ok(());
        }
        let diffs = outcomes.steps.iter().filter_map(|entry| entry.summary.as_ref());
        let text = diffs.map(|diff| diff.to_markdown() + "\n").collect::<String>()
            + &report::markdown(outcomes);
        if let Some(path) = &self.markdown {
            replace(path, text.as_bytes())?;
        }
        // `--markdown "$GITHUB_STEP_SUMMARY"` must not say it twice.
        if let Some(path) =
            job_summary.map(PathBuf::from).filter(|path| Some(path) != self.markdown.as_ref())
        {
            let mut file = fs_err::File::options().create(true).append(true).open(path)?;
            writeln!(file, "{text}")?;
        }
        Ok(())
    }
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Fault> {
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        fs_err::create_dir_all(folder)?;
    }
    Ok(fs_err::write(path, bytes)?)
}
