//! A run as it happens: live lines on a terminal, plain lines in a pipe. All goes to standard error.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::style;
use foldhash::HashMap;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::streams::{Latest, Streams};
use super::{duration, github};
use crate::model::event::{Event, Status};
use crate::results::{printable, printable_lines, shorten};
use crate::sync::locked;

/// On a terminal, work gets a live line once it has taken this long.
const WORTH_SHOWING: Duration = Duration::from_millis(300);
/// In a pipe, a step that takes this long gets a line, so that a CI log explains its silence.
const WORTH_LOGGING: Duration = Duration::from_secs(5);
/// After that, it gets one this often, with the last line of its log.
const HEARTBEAT: Duration = Duration::from_secs(60);
/// Each takes up to two lines.
const MOST_SHOWN: usize = 10;

const STEP: &str = "{elapsed:>4} {wide_msg}";
const STEP_WITH_LINE: &str = "{elapsed:>4} {prefix}\n       {wide_msg:.dim}";
const STEP_WITH_COUNT: &str =
    "{elapsed:>4} {prefix}\n       [{bar:16}] {pos}/{len} {wide_msg:.dim}";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Id {
    Step(usize),
    Transfer(u64),
}

struct Activity {
    /// For a step, its label.
    label: String,
    text: String,
    began: Instant,
    bytes: u64,
    total: Option<u64>,
    bar: Option<ProgressBar>,
    template: &'static str,
    /// In a pipe, the age at which it gets its next line.
    next_line: Duration,
}

pub(crate) struct Progress {
    terminal: Option<MultiProgress>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    activities: HashMap<Id, Activity>,
    streams: Streams,
    counts: (usize, usize),
    overall: Option<ProgressBar>,
    first_event: Option<Instant>,
    last_drawn: Option<Instant>,
}

impl Progress {
    pub(crate) fn new() -> Self {
        let is_live = std::io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        Self { terminal: is_live.then(MultiProgress::new), state: Mutex::default() }
    }

    /// From now on, prints every line of every running step.
    pub(crate) fn stream_logs(&self) {
        locked(&self.state).streams.is_verbose = true;
    }

    pub(crate) fn see(&self, event: Event) {
        let mut state = locked(&self.state);
        match event {
            Event::Progress { finished, total } => state.counts = (finished, total),
            Event::Working { id, label, phase, expected_seconds } => {
                let before = expected_seconds.filter(|seconds| *seconds >= 10.0);
                let before = before.map(|seconds| format!(" (last time {})", duration(seconds)));
                let text = format!("{phase:>9} {}{}", printable(label), before.unwrap_or_default());
                state.begin(Id::Step(id), label, text, None);
            }
            Event::TransferBegan { id, what, total } => {
                state.begin(Id::Transfer(id), "", printable(what).to_string(), total)
            }
            Event::TransferAdvanced { id, bytes } => {
                if let Some(activity) = state.activities.get_mut(&Id::Transfer(id)) {
                    activity.bytes += bytes;
                }
            }
            Event::Log { label, bytes } => self.write(state.streams.push(label, bytes)),
            Event::LogEnded { label } => self.write(state.streams.end(label)),
            Event::Ended { id } => state.end(Id::Step(id)),
            Event::TransferEnded { id } => state.end(Id::Transfer(id)),
            Event::Finished { label, status, seconds, detail } => {
                // A terminal has the counter, so only what is worth reading scrolls by.
                if self.terminal.is_none()
                    || status == Status::Failed
                    || (status == Status::Ran && seconds >= 1.0)
                {
                    self.print(&mut state, &result_line(label, status, seconds, detail));
                }
            }
            Event::Note(text) => self.print(&mut state, &printable_lines(text)),
            Event::Warning(text) => {
                let word = style("warning:").for_stderr().yellow().bold();
                self.print(&mut state, &format!("{word} {}", printable_lines(text)));
            }
        }
        let now = Instant::now();
        if state.last_drawn.is_none_or(|last| now - last >= Duration::from_millis(50)) {
            state.last_drawn = Some(now);
            match &self.terminal {
                Some(terminal) => state.draw(terminal),
                None => state.log_long_steps().iter().for_each(|line| self.print(&mut state, line)),
            }
        }
    }

    /// Takes the live lines off the terminal.
    pub(crate) fn clear(&self) {
        let mut current = locked(&self.state);
        let mut state = std::mem::take(&mut *current);
        current.streams.is_verbose = state.streams.is_verbose;
        self.write(state.streams.close_fold().as_bytes());
        let bars = state.activities.into_values().filter_map(|activity| activity.bar);
        bars.chain(state.overall).for_each(|bar| bar.finish_and_clear());
    }

    fn print(&self, state: &mut State, line: &str) {
        self.write(format!("{}{}\n", state.streams.close_fold(), github::inert(line)).as_bytes());
    }

    fn write(&self, bytes: &[u8]) {
        // One write, so that the lines of several processes do not mingle. A closed pipe is no error.
        let write = || drop(std::io::stderr().write_all(bytes));
        match &self.terminal {
            _ if bytes.is_empty() => {}
            Some(terminal) => terminal.suspend(write),
            None => write(),
        }
    }
}

impl State {
    fn begin(&mut self, id: Id, label: &str, text: String, total: Option<u64>) {
        self.end(id);
        let (label, began, next_line) = (label.to_owned(), Instant::now(), WORTH_LOGGING);
        let (bytes, bar, template) = Default::default();
        let activity = Activity { label, text, began, bytes, total, bar, template, next_line };
        self.activities.insert(id, activity);
    }

    fn end(&mut self, id: Id) {
        if let Some(Activity { bar: Some(bar), .. }) = self.activities.remove(&id) {
            bar.finish_and_clear();
        }
    }

    fn draw(&mut self, terminal: &MultiProgress) {
        if self.first_event.get_or_insert_with(Instant::now).elapsed() < WORTH_SHOWING {
            return;
        }
        let overall = self.overall.get_or_insert_with(|| {
            terminal.add(
                ProgressBar::hidden().with_style(styled("[{bar:30}] {pos}/{len} steps, {elapsed}")),
            )
        });
        overall.set_length(self.counts.1 as u64);
        overall.set_position(self.counts.0 as u64);
        overall.tick();
        let mut shown = self.activities.values().filter(|activity| activity.bar.is_some()).count();
        for (id, activity) in &mut self.activities {
            if activity.bar.is_none()
                && shown < MOST_SHOWN
                && activity.began.elapsed() >= WORTH_SHOWING
            {
                shown += 1;
                let new = ProgressBar::hidden().with_prefix(activity.text.clone());
                let new = new.with_style(styled("")).with_elapsed(activity.began.elapsed());
                activity.bar = Some(terminal.insert_before(overall, new));
            }
            if activity.bar.is_some() {
                let latest = self.streams.latest(&activity.label);
                activity.draw(*id, latest);
            }
        }
    }

    /// The lines of the long steps that are due one.
    fn log_long_steps(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, step) in &mut self.activities {
            let age = step.began.elapsed();
            if !matches!(id, Id::Step(_)) || age < step.next_line {
                continue;
            }
            let is_first = std::mem::replace(&mut step.next_line, age + HEARTBEAT) == WORTH_LOGGING;
            let latest = self.streams.latest(&step.label).filter(|_| !self.streams.is_verbose);
            let latest = latest.map(|Latest { line, count }| {
                let count = count.map(|(done, total)| format!("[{done}/{total}] "));
                format!("{} | {}{}", step.text, count.unwrap_or_default(), shorten(&line, 200))
            });
            lines.extend(latest.or_else(|| is_first.then(|| step.text.clone())));
        }
        lines
    }
}

impl Activity {
    fn draw(&mut self, id: Id, latest: Option<Latest>) {
        let Some(bar) = &self.bar else { return };
        let count = latest.as_ref().and_then(|latest| latest.count);
        let template = match (id, self.total) {
            (Id::Step(_), _) if count.is_some() => STEP_WITH_COUNT,
            (Id::Step(_), _) if latest.is_some() => STEP_WITH_LINE,
            (Id::Step(_), _) => STEP,
            (Id::Transfer(_), Some(_)) => {
                "{elapsed:>4} [{bar:16}] {bytes}/{total_bytes} {wide_msg}"
            }
            (Id::Transfer(_), None) => "{elapsed:>4} {bytes} {wide_msg}",
        };
        let (done, total) = count.unwrap_or((self.bytes, self.total.unwrap_or(0)));
        if std::mem::replace(&mut self.template, template) != template {
            bar.set_style(styled(template));
        }
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        bar.set_message(latest.map_or_else(|| self.text.clone(), |latest| latest.line));
    }
}

fn styled(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    style.progress_chars("=> ")
}

fn result_line(label: &str, status: Status, seconds: f64, detail: &str) -> String {
    let word = match status {
        Status::Failed => style("FAILED").red().bold(),
        _ => style(status.as_str()).green(),
    };
    let time = (status == Status::Ran).then(|| duration(seconds));
    let detail = detail.lines().next().map(printable_lines);
    let notes: Vec<String> = time.into_iter().chain(detail).collect();
    let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
    format!("{:>9} {}{notes}", word.for_stderr(), printable(label))
}
