//! Opens all that a command needs to run steps: settings, project, store, sources and caches.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use globset::GlobSet;

use super::includes::{ProjectReader, Update};
use super::job::{self, OutcomesFile};
use super::options::{Common, Running, with_variable};
use super::reports::Reports;
use super::{Error, Result, output, unused_flags};
use crate::cache::{self, Caches, Keys};
use crate::exec::{Host, SandboxExecutor};
use crate::farm::Farm;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault};
use crate::plan::Target;
use crate::realize::Realizer;
use crate::recipe::{Kind, Project};
use crate::report::{self, Progress};
use crate::runs::{Findings, Outcomes, SavedRuns};
use crate::schedule::{self, Context, Goal, Run};
use crate::settings::Settings;
use crate::source::{self, Sources};
use crate::store::Store;
use crate::sync::locked;
use crate::sys::{self, RealPath};

/// After Ctrl-C, how long downloads may take to give up before the process just ends.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub(super) struct Session {
    pub(super) common: Common,
    pub(super) settings: Settings,
    pub(super) project: Project,
    pub(super) store: Store,
    pub(super) keys: Keys,
    pub(super) events: Events,
    pub(super) progress: Arc<Progress>,
    /// From the flags and the environment.
    pub(super) channels: Vec<String>,
    /// Set by a command that compares its run with the history.
    pub(super) findings: OnceLock<Findings>,
    /// `None` for `main`.
    pub(super) series: Option<String>,
    reports: Reports,
    run_id: Option<String>,
    pub(super) outcomes_file: Option<OutcomesFile>,
    /// The warnings that were given, since a command may have many runs.
    warned: Mutex<foldhash::HashSet<String>>,
}

pub(super) fn settings() -> Result<Settings> {
    Ok(Settings::load().map_err(Fault::user)?)
}

pub(super) fn store_path(common: &Common, settings: &Settings) -> Result<PathBuf> {
    if let Some(named) = &common.store {
        return Ok(named.clone());
    }
    let path = settings.store().map_err(Fault::user)?;
    // `sudo -E` keeps HOME, so root would make the store that its caller is to use later.
    if let Ok(caller) = std::env::var("SUDO_UID")
        && let Some(owner) = path.ancestors().find(|it| it.exists()).and_then(sys::owner_below_root)
        && caller == owner.to_string()
    {
        return Err(crate::store::Error::OtherUsers { path, owner }.into());
    }
    Ok(path)
}

pub(super) fn project(common: &Common) -> Result<Project> {
    let (folder, events) = (&project_folder(common)?, &Events::new(|_| ()));
    ProjectReader { common, folder, events }.read_lazily(|| {
        let settings = settings()?;
        let store = Store::open(&store_path(common, &settings)?)?;
        Ok((settings, store))
    })
}

fn project_folder(common: &Common) -> Result<PathBuf> {
    let start = common.directory.as_deref().unwrap_or(Path::new("."));
    let start = start.real_path().map_err(|error| {
        Fault::user(format!("cannot use the folder {}: {error}", start.display()))
    })?;
    Ok(Project::find(&start)?)
}

/// For commands that also work outside any project.
pub(super) fn project_if_any(common: &Common) -> Result<Option<Project>> {
    let outside = || Path::new(".").real_path().is_ok_and(|here| Project::find(&here).is_err());
    if common.directory.is_none() && outside() { Ok(None) } else { project(common).map(Some) }
}

/// The cells that `references` name; with none, all steps of these kinds.
pub(super) fn targets(references: &[String], kinds: &[Kind]) -> Result<Vec<Target>> {
    if references.is_empty() {
        return Ok(kinds.iter().copied().map(Target::Kind).collect());
    }
    references.iter().map(|reference| Ok(Target::parse(reference)?)).collect()
}

/// Like `targets`, for a command that takes whole steps.
pub(super) fn whole_targets(references: &[String], kinds: &[Kind]) -> Result<Vec<Target>> {
    let mut targets = targets(references, kinds)?;
    for (target, reference) in targets.iter_mut().zip(references) {
        if !target.take_sub_path().is_empty() {
            output::warn(&format!(
                "the path in `{reference}` has no effect: the whole step is taken"
            ));
        }
    }
    Ok(targets)
}

/// For a command that judges steps, where a path could be taken for one case of a test.
pub(super) fn refuse_paths(references: &[String]) -> Result {
    for reference in references {
        if !Target::parse(reference)?.take_sub_path().is_empty() {
            let fault = Fault::user(format!("the path in `{reference}` would have no effect"));
            let help = "a path only says what to copy; `--case GLOB` chooses cases of a test";
            return Err(fault.help(help).into());
        }
    }
    Ok(())
}

/// From the flags, the environment, the user's settings and the project, in that order.
pub(super) fn cache_urls(
    common: &Common,
    settings: &Settings,
    project: Option<&Project>,
) -> Vec<String> {
    let placed =
        |base: &Path, url: &String| match cache::is_folder(url) && !url.starts_with("file:") {
            true => base.join(url).to_string_lossy().into_owned(),
            false => url.clone(),
        };
    let mut urls = with_variable(&common.cache, "FRIT_CACHE");
    urls.extend(settings.caches.iter().map(|url| placed(&settings.folder, url)));
    urls.extend(
        project
            .iter()
            .flat_map(|project| project.caches.iter().map(|url| placed(&project.dir, url))),
    );
    indexmap::IndexSet::<String>::from_iter(urls).into_iter().collect()
}

/// The user's own, and those that the flags, the environment, the settings or the project trust.
pub(super) fn keys(
    common: &Common,
    settings: &Settings,
    project: Option<&Project>,
) -> Result<Keys> {
    let mut trusted = with_variable(&common.trust, "FRIT_TRUST");
    trusted.extend(project.iter().flat_map(|project| project.trust.clone()));
    Ok(Keys::load(settings, &trusted)?)
}

pub(super) fn cores(common: &Common, settings: &Settings) -> u32 {
    common.jobs.or(settings.jobs).map_or_else(sys::host_cores, u32::from)
}

/// Events that show on the terminal, and that learn of Ctrl-C.
pub(super) fn events() -> Result<(Events, Arc<Progress>)> {
    let progress = Arc::new(Progress::new());
    let shown = progress.clone();
    let events = Events::new(move |event| shown.see(event));
    sys::watch_for_stops(events.token().clone(), TIME_TO_STOP, Blame::Interrupt.exit_status())?;
    Ok((events, progress))
}

impl Session {
    pub(super) fn open(common: &Common) -> Result<Self> {
        Self::open_updating(common, &|_| false)
    }

    /// `update` says which of the commits that the project includes are pinned anew.
    pub(super) fn open_updating(common: &Common, update: Update) -> Result<Self> {
        Ok(Self::start(common, update, |_, _| Ok(()))?.0)
    }

    /// `begin` gets the store and the project's folder before the recipes are read, to start work
    /// that can go on meanwhile.
    pub(super) fn open_with<T>(
        common: &Common,
        begin: impl FnOnce(&Store, &Path) -> Result<T>,
    ) -> Result<(Self, T)> {
        Self::start(common, &|_| false, begin)
    }

    fn start<T>(
        common: &Common,
        update: Update,
        begin: impl FnOnce(&Store, &Path) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (settings, folder) = (settings()?, project_folder(common)?);
        let opened = store_path(common, &settings).and_then(|path| {
            let store = Store::open(&path)?;
            Ok((begin(&store, &folder)?, store))
        });
        // A mistake in a recipe is named first.
        let (begun, store) = opened.or_else(|error| project(common).and(Err(error)))?;
        let (events, progress) = events()?;
        let reader = ProjectReader { common, folder: &folder, events: &events };
        let project = reader.read(&settings, &store, update)?;
        let keys = keys(common, &settings, Some(&project))?;
        let (channels, common) = (with_variable(&common.channel, "FRIT_CHANNEL"), common.clone());
        let (findings, series, reports, run_id, outcomes_file, warned) = Default::default();
        let session = Self {
            common,
            settings,
            project,
            store,
            keys,
            events,
            progress,
            channels,
            findings,
            series,
            reports,
            run_id,
            outcomes_file,
            warned,
        };
        Ok((session, begun))
    }

    /// Has `close` write these reports, and push the outcomes under `run_id`.
    pub(super) fn reporting(self, reports: &Reports, run_id: Option<&str>) -> Result<Self> {
        if run_id.is_some() {
            // Better to hear of a missing cache or key now than after the tests.
            self.caches(true)?;
        }
        Ok(Self { reports: reports.clone(), run_id: run_id.map(str::to_owned), ..self })
    }

    pub(super) fn caches(&self, push: bool) -> std::result::Result<Caches<'_>, Fault> {
        let Self { common, settings, project, store, keys, events, .. } = self;
        let options =
            cache::Options { push, offline: common.offline, project: project.name.clone() };
        let urls = cache_urls(common, settings, Some(project));
        Ok(Caches::open(store, settings, keys, events, &urls, options)?)
    }

    /// For a command that goes on: reads the recipes anew, and lets `gc` have what the store held.
    pub(super) fn reopen(&mut self) -> Result {
        self.reopen_store()?;
        let Self { common, events, project, .. } = &*self;
        let reader = ProjectReader { common, folder: &project.dir, events };
        self.project = reader.read(&self.settings, &self.store, &|_| false)?;
        Ok(())
    }

    pub(super) fn reopen_store(&mut self) -> Result {
        self.store = Store::open(self.store.path())?;
        Ok(())
    }

    pub(super) fn options(&self, running: &Running) -> Result<schedule::Options> {
        let local = [(self.common.offline, "--offline"), (running.incremental, "--incremental")];
        if let (Some(_), Some((_, flag))) =
            (running.farm(), local.iter().find(|(is_set, _)| *is_set))
        {
            let fault = Fault::user(format!("`{flag}` does not work on a farm"));
            return Err(fault.help("`--farm=` undoes FRIT_FARM").into());
        }
        if running.verbose {
            self.progress.stream_logs();
        }
        let mut no_build = GlobSet::builder();
        for pattern in &running.no_build {
            let invalid = |error| Fault::user(format!("--no-build: {error}"));
            let glob = crate::model::glob::parse(pattern).map_err(invalid)?;
            let matcher = GlobSet::new([&glob]).map_err(invalid)?;
            let has_script = |kind| !matches!(kind, Kind::Source | Kind::Packages | Kind::Diff);
            let mut steps = self.project.steps().filter(|(_, step)| has_script(step.kind));
            if !steps.any(|(_, step)| matcher.is_match(&*step.name)) {
                self.events.warn(format!("--no-build {pattern} matches no step with a script"));
            }
            no_build.add(glob);
        }
        Ok(schedule::Options {
            cores: cores(&self.common, &self.settings),
            memory: sys::host_memory().unwrap_or(u64::MAX),
            push: running.push || running.farm().is_some(),
            farm: running.farm(),
            offline: self.common.offline,
            rerun: running.rerun,
            check: running.check,
            incremental: running.incremental,
            emulate: running.emulate,
            reuse_base: running.reuse_base,
            fail_fast: running.fail_fast,
            require_all: running.require_all,
            series: self.series.clone().or_else(job::series),
            no_build: no_build.build().map_err(Fault::user)?,
            ..Default::default()
        })
    }

    /// How pins are treated by a command that runs steps.
    pub(super) fn pinning(&self) -> source::Options {
        let Common { offline, reread, locked, set, .. } = &self.common;
        source::Options {
            offline: *offline,
            reread: *reread,
            locked: *locked,
            write_lock: set.is_empty() && self.channels.is_empty(),
            ..Default::default()
        }
    }

    pub(super) fn with_context<T>(
        &self,
        options: &schedule::Options,
        pinning: source::Options,
        use_it: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let Self { common, settings, project, store, keys, events, .. } = self;
        let caches = &self.caches(options.push)?;
        let stop = &events.token().child();
        let connect = |farm| Farm::connect(farm, settings, caches, keys, events, stop);
        let farm = options.farm.as_ref().map(connect).transpose()?;
        let farm = farm.as_ref();
        let mut options = options.clone();
        crate::channel::apply(&self.channels, project, caches, events, &mut options)?;
        let options = &options;
        let host = &Host::new(settings, &with_variable(&common.label, "FRIT_LABEL"))
            .emulating(options.emulate);
        let realizer = &Realizer::new(store, caches, keys, events, stop, &host.name);
        let sources = &Sources::new(store, realizer, settings, events.clone(), project, pinning)?;
        let sandbox = SandboxExecutor::new(store, &project.name, events, stop);
        let executor = &(Arc::new(sandbox) as schedule::SharedExecutor);
        use_it(&Context {
            project,
            store,
            sources,
            caches,
            keys,
            host,
            realizer,
            executor,
            farm,
            events,
            stop,
            options,
        })
    }

    /// Finds out what is known of `targets`, running nothing and writing no pin.
    pub(super) fn look<T>(
        &self,
        targets: &[Target],
        use_it: impl FnOnce(&Context, Run) -> Result<T>,
    ) -> Result<T> {
        let pinning = source::Options { write_lock: false, ..self.pinning() };
        self.with_context(&self.options(&Running::default())?, pinning, |cx| {
            use_it(cx, self.schedule(cx, targets, Goal::Look)?)
        })
    }

    pub(super) fn schedule(&self, cx: &Context, targets: &[Target], goal: Goal) -> Result<Run> {
        let run = schedule::run::<Error>(cx, targets, goal);
        self.progress.clear();
        let mut run = run?;
        let is_whole =
            run.recipe_error.is_none() && run.blocked.is_empty() && !cx.stop.is_cancelled();
        if is_whole && !matches!(goal, Goal::Lists) && !self.channels.is_empty() {
            self.warn_once(unused_flags::of_channels(cx, &run, &self.common));
        }
        // `frit why` answers for a run with the flags that it is given.
        if is_whole && (cx.options.explain || !matches!(goal, Goal::Lists | Goal::Look)) {
            self.warn_once(unused_flags::of_run(cx, &run, goal));
        }
        match run.recipe_error.take() {
            Some(error) if run.results().next().is_none() => Err(error.into()),
            recipe_error => Ok(Run { recipe_error, ..run }),
        }
    }

    pub(super) fn warn_once(&self, warnings: Vec<String>) {
        let mut warned = locked(&self.warned);
        warnings
            .iter()
            .filter(|it| warned.insert((*it).clone()))
            .for_each(|it| self.events.warn(it));
    }

    pub(super) fn outcomes(&self, run: &Run) -> Outcomes {
        let mut outcomes = Outcomes::of(run, &self.events, &self.store);
        outcomes.series.clone_from(&self.series);
        match self.findings.get() {
            Some(findings) => findings.add_to(&mut outcomes, run),
            None => Findings::of(run, &self.project, &self.common.set, &self.events)
                .add_to(&mut outcomes, run),
        }
        outcomes
    }

    /// Shows how a run ended, and fails if it did not end well.
    pub(super) fn close(&self, run: &Run) -> Result {
        let mut outcomes = self.outcomes(run);
        if !self.events.is_interrupted()
            && let Err(fault) = SavedRuns::of(&self.store, &self.project.dir).add(&outcomes)
        {
            self.events.warn(format!("`frit report` will not know of this run: {fault}"));
        }
        // In this order, so that the merged report knows of a report that could not be written.
        self.reports.write(&outcomes).unwrap_or_else(|fault| outcomes.fail(fault));
        self.share(&outcomes).unwrap_or_else(|fault| outcomes.fail(fault));
        if let Some(file) = &self.outcomes_file {
            file.write(&outcomes, &self.settings).unwrap_or_else(|fault| outcomes.fail(fault));
        }
        job::annotate(&outcomes, Some(run));
        let blame = outcomes.errors.iter().map(|fault| fault.blame).chain(run.blame()).max();
        if self.common.json {
            output::json(&outcomes)?;
        }
        if let Some(diagnostic) = &run.recipe_error {
            output::tell(&output::rendered(diagnostic));
            outcomes.errors.remove(0);
        }
        output::tell(&report::closing(&outcomes));
        blame.map_or(Ok(()), |blame| Err(Error::Shown(blame)))
    }

    /// Under `--run-id`, tells the merged report of an error that left this job without a run.
    pub(super) fn share_error(&self, error: &Error) {
        if let Some(Err(fault)) = job::refused(error).map(|outcomes| self.share(&outcomes)) {
            self.events.warn(format!("`frit report --run-id` will not know of this job: {fault}"));
        }
    }

    fn share(&self, outcomes: &Outcomes) -> std::result::Result<(), Fault> {
        let Some(run_id) = self.run_id.as_ref().filter(|_| !self.events.is_interrupted()) else {
            return Ok(());
        };
        outcomes.push(&self.caches(true)?, &self.project.name, run_id, job::id(&self.settings))
    }
}
