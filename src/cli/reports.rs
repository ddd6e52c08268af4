//! The files in which a run leaves its results for other programs.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::model::fault::{Fault, Result};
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
    /// Refuses two reports in one file. `others` are further paths that the command writes.
    pub(super) fn check(&self, others: &[Option<&Path>]) -> Result {
        let own = [&self.junit, &self.markdown, &self.trace].map(Option::as_deref);
        let mut seen = Vec::new();
        for path in own.into_iter().chain(others.iter().copied()).flatten() {
            let whole = std::path::absolute(path).map_err(Fault::user)?;
            // A device, such as /dev/stdout, takes one after the other.
            if seen.contains(&whole) && (path.is_file() || !path.exists()) {
                let fault = Fault::user(format!("{} is named twice", path.display()));
                return Err(fault.help("give each report a file of its own"));
            }
            seen.push(whole);
        }
        Ok(())
    }

    pub(super) fn write(&self, outcomes: &Outcomes) -> Result {
        if let Some(path) = &self.junit {
            replace(path, &report::junit(outcomes)?)?;
        }
        if let Some(path) = &self.trace {
            replace(path, &report::trace(outcomes))?;
        }
        let job_summary = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
        if let Some(path) = &self.markdown {
            replace(path, report::markdown(outcomes, report::SUMMARY_BYTES).as_bytes())?;
        }
        // `--markdown "$GITHUB_STEP_SUMMARY"` must not say it twice.
        if let Some(path) =
            job_summary.map(PathBuf::from).filter(|path| Some(path) != self.markdown.as_ref())
        {
            let mut file = fs_err::File::options().create(true).append(true).open(path)?;
            // The limit is for the whole file, with what earlier commands added.
            let room = report::SUMMARY_BYTES.saturating_sub(file.metadata()?.len() as usize + 1);
            let text = report::markdown(outcomes, room);
            if text.len() <= room {
                writeln!(file, "{text}")?;
            } else {
                super::output::warn("the job summary is full, so this run is not in it");
            }
        }
        Ok(())
    }
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result {
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        fs_err::create_dir_all(folder)?;
    }
    Ok(fs_err::write(path, bytes)?)
}
