//! Which mirrors of Debian's archive are asked, and in what order.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use super::{credentials, machine};
use crate::settings::{self, Snapshot};
use crate::source::download::Location;
use crate::source::lock::Date;
use crate::source::{Error, Result};

const SNAPSHOT_ARCHIVE: &str = "https://snapshot.debian.org/archive/debian";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) struct Mirrors {
    configured: Option<String>,
    of_machine: OnceLock<Option<String>>,
    snapshot_archive: Option<String>,
}

impl Mirrors {
    pub(super) fn new(settings: &settings::Debian) -> Self {
        let snapshot_archive = match &settings.snapshot {
            None | Some(Snapshot::Enabled(true)) => Some(SNAPSHOT_ARCHIVE.to_owned()),
            Some(Snapshot::Enabled(false)) => None,
            Some(Snapshot::At(url)) => Some(url.clone()),
        };
        Self { configured: settings.mirror.clone(), of_machine: OnceLock::new(), snapshot_archive }
    }

    /// The mirror whose index new pins are made from, if there is any.
    pub(super) fn for_index(&self) -> Result<Option<Location>> {
        // The start of today, so that the index is fetched once a day and not on every run.
        let today = SystemTime::now() - Duration::from_secs(crate::sys::now() % DAY.as_secs());
        Ok(self.all(&[today])?.into_iter().next())
    }

    /// Where to look for a file that was in the index of `date`.
    pub(super) fn for_pool(&self, date: Date) -> Result<Vec<Location>> {
        // The archive takes its snapshot some hours after an index is published, so a file that was
        // new in that index is found only under a later date.
        Some(self.all(&[date.0, date.0 + DAY])?)
            .filter(|all| !all.is_empty())
            .ok_or(Error::NoMirror)
    }

    fn all(&self, times: &[SystemTime]) -> Result<Vec<Location>> {
        let of_machine = || self.of_machine.get_or_init(machine::mirror).as_ref();
        let mirror = self.configured.as_ref().or_else(of_machine);
        let mirror = mirror.map(|mirror| Location::parse(mirror)).transpose()?;
        let mut all = Vec::from_iter(mirror.map(credentials::added));
        if let Some(archive) = &self.snapshot_archive {
            let archive = Location::parse(archive)?;
            let name =
                |time| humantime::format_rfc3339_seconds(time).to_string().replace(['-', ':'], "");
            all.extend(times.iter().map(|time| archive.join(&name(*time))));
        }
        Ok(all)
    }
}
