//! The outcomes of a CI job as a file, for jobs that have no key to push them with.

use std::io::Read;
use std::path::Path;

use super::Outcomes;
use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::text;

/// As for a document in a cache.
const MAX_BYTES: u64 = 256 << 20;

impl Outcomes {
    pub(crate) fn to_file(&self, job: Digest) -> Vec<u8> {
        let stored = self.stored(Some(job), Some(Time::now()));
        let mut bytes = serde_json::to_vec(&stored).expect("outcomes are plain data");
        bytes.push(b'\n');
        bytes
    }

    /// Oldest first, in whatever order they are named. One that cannot be read fails them all.
    pub(crate) fn from_files(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let read = |path: &Path| {
            read(path).map_err(|why| {
                Fault::user(format!("cannot read the outcomes in {}: {why}", path.display())).help(
                    "`--from` takes files that `--outcomes` wrote, and references go before it",
                )
            })
        };
        let mut jobs = paths.iter().map(|path| read(path.as_ref())).collect::<Result<Vec<_>>>()?;
        jobs.sort_by_key(|job| job.ended);
        Ok(jobs)
    }
}

fn read(path: &Path) -> Result<Outcomes, Box<dyn std::error::Error>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("it is over the limit of 256 MiB".into());
    }
    let mut job = Outcomes::parse(text::decode(&bytes)?.as_bytes())?;
    if !job.ok && job.merged_blame().is_none() {
        job.fail(Fault::step(format!("{} says that it failed", path.display())));
    }
    Ok(job)
}
