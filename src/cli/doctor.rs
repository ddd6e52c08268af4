//! `frit doctor`: tries each thing that frit needs of this machine, and names the remedies.

use std::fmt::Write;
use std::process::{Command, Stdio};

use console::style;
use serde::Serialize;

use super::options::{Common, with_variable};
use super::{Error, Result, output, session};
use crate::exec::{self, Check, Host};
use crate::model::fault::Blame;
use crate::store::Store;

/// The programs that frit itself calls, and what for.
const PROGRAMS: [(&str, &str); 2] =
    [("git", "`git` sources"), ("apt-get", "Debian packages that are not in the lock yet")];

#[derive(Serialize)]
struct Report {
    checks: Vec<Check>,
}

pub(super) fn run(common: &Common) -> Result {
    let mut checks = store_and_sandbox(common)?;
    checks
        .extend(PROGRAMS.into_iter().filter(|(name, _)| cfg!(unix) || *name == "git").map(program));
    let labels = with_variable(&common.label, "FRIT_LABEL");
    checks.extend(exec::check_devices(&Host::new(&session::settings()?, &labels)));
    let ok = checks.iter().all(|check| check.ok || !check.required);
    if common.json {
        output::document(ok, &Report { checks })?;
    } else {
        output::print(&table(&checks))?;
    }
    if !ok {
        output::tell("steps cannot run on this machine until what FAILED is mended\n");
        return Err(Error::Shown(Blame::Machine));
    }
    Ok(())
}

/// The sandbox is tried inside the store, since the store's file system matters to it.
fn store_and_sandbox(common: &Common) -> Result<Vec<Check>> {
    let path = session::store_path(common, &session::settings()?)?;
    let probed = Store::open(&path).and_then(|store| Ok(exec::check_host(store.scratch()?.path())));
    let detail = path.display().to_string();
    let store = Check { name: "store".into(), required: true, ok: true, detail, remedy: None };
    Ok(match probed {
        Ok(checks) => [store].into_iter().chain(checks).collect(),
        Err(error) => {
            let remedy =
                Some("name a folder that you can write to, with `--store` or FRIT_STORE".into());
            vec![Check { ok: false, detail: error.to_string(), remedy, ..store }]
        }
    })
}

fn program((name, purpose): (&'static str, &str)) -> Check {
    let answer = Command::new(name).arg("--version").stdin(Stdio::null()).output();
    let (ok, detail) = match answer {
        Ok(answer) if answer.status.success() => {
            let text = String::from_utf8_lossy(&answer.stdout);
            (true, text.lines().next().unwrap_or_default().to_owned())
        }
        Ok(answer) => (false, format!("`{name} --version` ended with {}", answer.status)),
        Err(error) => (false, format!("cannot start {name}: {error}")),
    };
    let remedy = (!ok).then(|| format!("install {name} if you need {purpose}"));
    Check { name: name.into(), required: false, ok, detail, remedy }
}

fn table(checks: &[Check]) -> String {
    let width = checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
    let mut text = String::new();
    for check in checks {
        let word = match (check.ok, check.required) {
            (true, _) => style("ok     ").green(),
            (false, true) => style("FAILED ").red(),
            (false, false) => style("missing").yellow(),
        };
        let _ = writeln!(text, "{word}  {:width$}  {}", check.name, check.detail);
        if let Some(remedy) = &check.remedy {
            let _ = writeln!(text, "         help: {remedy}");
        }
    }
    text
}
