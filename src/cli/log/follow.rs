//! `frit log -f`: prints logs as they grow, until their steps have ended.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

use super::found::{self, Found};
use super::printer::Printer;
use crate::cli::session::Session;
use crate::cli::{Result, output};
use crate::farm::live::{self, Follower};
use crate::farm::{self, Engine};
use crate::history::Time;
use crate::model::digest::Digest;
use crate::model::fault::Fault;
use crate::plan::Target;
use crate::results::printable;
use crate::runs::{CellLogs, Log, LogState};
use crate::store::UnfinishedLog;

const PAUSE: Duration = Duration::from_millis(100);
/// While nothing runs, looking the cells up again takes no more than this share of the time.
const SHARE_OF_LOOKS: u32 = 20;

/// One job's log.
struct Followed {
    printer: Printer,
    source: Source,
    is_over: bool,
}

enum Source {
    /// The try that is being read, if one is. The job is over once its key's lock is free too.
    Store {
        key: Digest,
        open: Option<(PathBuf, File)>,
    },
    Farm {
        request: Digest,
        follower: Follower,
    },
}

#[derive(Default)]
struct Following {
    /// By the job's label.
    jobs: IndexMap<String, Followed>,
    /// The reference has several logs, so each line gets a name.
    is_labelled: bool,
}

pub(super) fn run(
    session: &mut Session,
    targets: &[Target],
    named: &str,
    farm: Option<&str>,
) -> Result {
    let engine = farm.map(|url| Engine::open(url, &session.settings)).transpose()?;
    let (mut following, began, mut has_waited) = (Following::default(), Time::now(), false);
    loop {
        let (may_start, looking) = (session.store.is_used_by_others()?, Instant::now());
        let found = Found::look(session, targets)?;
        let next_look = Instant::now() + (looking.elapsed() * SHARE_OF_LOOKS).max(2 * PAUSE);
        let cells = &found.cells;
        following.is_labelled = cells.iter().map(|cell| cell.expected.max(1)).sum::<usize>() > 1;
        let mut is_running = following.poll_store(session, cells)?;
        if let (false, Some(engine)) = (is_running, &engine) {
            is_running = following.follow_farm(session, engine, cells)?;
        }
        if !is_running && (!may_start || cells.iter().all(|cell| following.is_done(cell))) {
            return following.conclude(session, found, named, began);
        }
        if !is_running && following.jobs.is_empty() && !std::mem::replace(&mut has_waited, true) {
            output::tell(&format!("waiting for `{}` to start\n", printable(named)));
        }
        // Or two that wait would each take the other for a run.
        session.reopen_store()?;
        while is_running || Instant::now() < next_look && session.store.is_used_by_others()? {
            session.events.token().sleep(PAUSE).map_err(Fault::from)?;
            let was_running = is_running;
            is_running = following.poll_store(session, cells)?;
            if was_running && !is_running {
                break;
            }
        }
    }
}

impl Following {
    /// Prints what is new in the logs on this store, and says whether any of their jobs goes on.
    fn poll_store(&mut self, session: &Session, cells: &[CellLogs]) -> Result<bool> {
        let mut running = UnfinishedLog::running(&session.store)?;
        // Another checkout may be running a step of the same name.
        running.sort_by_key(|log| !cells.iter().any(|cell| cell.has_key(log.name.key)));
        for log in &running {
            if let Some(label) = cells.iter().find_map(|cell| cell.job_of(&log.name)) {
                self.begin(label, log);
            }
        }
        for job in self.jobs.values_mut().filter(|job| !job.is_over) {
            let Source::Store { key, open } = &mut job.source else { continue };
            let Some((path, file)) = open else {
                job.is_over = session.store.try_lock(*key)?.is_some();
                continue;
            };
            job.printer.copy(file)?;
            if !running.iter().any(|log| log.path == *path) {
                job.printer.finish()?;
                *open = None;
            }
        }
        Ok(self.jobs.values().any(|job| !job.is_over))
    }

    fn begin(&mut self, label: String, log: &UnfinishedLog) {
        let earlier = self.jobs.get(&label).map(|job| &job.source);
        if !matches!(earlier, None | Some(Source::Store { open: None, .. })) {
            return;
        }
        // If it has just ended, it is printed from its record.
        let Ok(file) = File::open(&log.path) else { return };
        if earlier.is_some() {
            output::tell(&format!("{} has started again\n", printable(&label)));
        }
        self.add(label, Source::Store { key: log.name.key, open: Some((log.path.clone(), file)) });
    }

    fn add(&mut self, label: String, source: Source) {
        let printer = Printer::new(self.is_labelled.then_some(&label));
        self.jobs.insert(label, Followed { printer, source, is_over: false });
    }

    /// Follows the jobs that the farm has until it has none, and says whether it had any.
    fn follow_farm(
        &mut self,
        session: &Session,
        engine: &Engine,
        cells: &[CellLogs],
    ) -> Result<bool> {
        let (caches, mut had_any) = (session.caches(false)?, false);
        loop {
            let mut queue = farm::queue_to_follow(engine)?;
            queue.retain(|it| cells.iter().any(|cell| cell.has_job(&it.step)));
            for queued in &queue {
                if !self.jobs.contains_key(&queued.step) {
                    let source =
                        Source::Farm { request: queued.request, follower: Follower::default() };
                    self.add(queued.step.clone(), source);
                }
            }
            let mut goes_on = false;
            for job in self.jobs.values_mut().filter(|job| !job.is_over) {
                let Source::Farm { request, follower } = &mut job.source else { continue };
                follower.poll(&caches, *request, &mut |piece| job.printer.show(piece))?;
                job.printer.go_on()?;
                job.is_over = !queue.iter().any(|queued| queued.request == *request);
                goes_on |= !job.is_over;
            }
            if !goes_on {
                return Ok(had_any);
            }
            had_any = true;
            session.events.token().sleep(live::INTERVAL / 2).map_err(Fault::from)?;
        }
    }

    /// Whether each job of the cell has a result, or has been followed to its end.
    fn is_done(&self, cell: &CellLogs) -> bool {
        let is_result = |it: &&Log| it.state == LogState::Ended && cell.has_key(it.key);
        let ended = cell.logs.iter().filter(is_result).map(|log| &log.step);
        // The end of a farm's log comes with its result.
        let local = self.jobs.iter().filter(|(_, job)| matches!(job.source, Source::Store { .. }));
        let followed = local.map(|(label, _)| label).filter(|label| cell.has_job(label));
        foldhash::HashSet::from_iter(ended.chain(followed)).len() >= cell.expected
    }

    /// Prints the logs that were not followed, and how each job ended.
    fn conclude(mut self, session: &Session, found: Found, named: &str, began: Time) -> Result {
        let logs = match self.jobs.is_empty() {
            true => found.into_logs(named)?,
            false => found.cells.into_iter().flat_map(|cell| cell.logs).collect(),
        };
        for log in logs.iter().filter(|log| !self.jobs.contains_key(&log.step)) {
            found::print(&session.store, log)?;
        }
        for (label, job) in &mut self.jobs {
            // A killed step's log may have been silent for long.
            let is_new =
                |log: &Log| log.state != LogState::Ended || log.finished >= began.to_second();
            let log = logs.iter().rfind(|log| log.step == *label && is_new(log));
            if let (Source::Farm { follower, .. }, Some(log)) = (&job.source, log) {
                let tries = log.tries.open(&session.store)?;
                follower.finish(&tries, &mut |piece| job.printer.show(piece))?;
            }
            job.printer.finish()?;
            match (log, &job.source) {
                (Some(log), _) => found::tell_heading(log),
                (None, Source::Store { .. }) => {
                    output::tell(&format!("{} has ended\n", printable(label)));
                }
                (None, Source::Farm { .. }) => output::tell(&format!(
                    "{} has ended; `frit log` on its client has the whole log\n",
                    printable(label)
                )),
            }
        }
        Ok(())
    }
}
