//! A run as it happens: live lines on a terminal, plain lines in a pipe. All goes to standard error.

use std::io::{IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::style;
use foldhash::HashMap;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::duration;
use crate::model::event::{Event, Status};
use crate::results::{printable, printable_lines};
use crate::sync::locked;

/// On a terminal, work gets a live line once it has taken this long.
const WORTH_SHOWING: Duration = Duration::from_millis(300);
/// In a pipe, a step that takes this long gets a line, so that a CI log explains its silence.
const WORTH_LOGGING: Duration = Duration::from_secs(5);
const MOST_LINES: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Id {
    Step(usize),
    Transfer(u64),
}

struct Activity {
    text: String,
    began: Instant,
    bytes: u64,
    total: Option<u64>,
    bar: Option<ProgressBar>,
    logged: bool,
}

pub(crate) struct Progress {
    terminal: Option<MultiProgress>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    activities: HashMap<Id, Activity>,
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

    pub(crate) fn see(&self, event: Event) {
        let mut state = locked(&self.state);
        match event {
            Event::Progress { finished, total } => state.counts = (finished, total),
            Event::Working { id, label, phase, expected_seconds } => {
                let before = expected_seconds.filter(|seconds| *seconds >= 10.0);
                let before = before.map(|seconds| format!(" (last time {})", duration(seconds)));
                let text = format!("{phase:>9} {}{}", printable(label), before.unwrap_or_default());
                state.begin(Id::Step(id), text, None);
            }
            Event::TransferBegan { id, what, total } => {
                state.begin(Id::Transfer(id), printable(what).to_string(), total)
            }
            Event::TransferAdvanced { id, bytes } => {
                if let Some(activity) = state.activities.get_mut(&Id::Transfer(id)) {
                    activity.bytes += bytes;
                }
            }
            Event::Ended { id } => state.end(Id::Step(id)),
            Event::TransferEnded { id } => state.end(Id::Transfer(id)),
            Event::Finished { label, status, seconds, detail } => {
                // A terminal has the counter, so only what is worth reading scrolls by.
                if self.terminal.is_none()
                    || status == Status::Failed
                    || (status == Status::Ran && seconds >= 1.0)
                {
                    self.print(&result_line(label, status, seconds, detail));
                }
            }
            Event::Note(text) => self.print(&printable_lines(text)),
            Event::Warning(text) => {
                let word = style("warning:").for_stderr().yellow().bold();
                self.print(&format!("{word} {}", printable_lines(text)));
            }
        }
        let now = Instant::now();
        if state.last_drawn.is_none_or(|last| now - last >= Duration::from_millis(50)) {
            state.last_drawn = Some(now);
            match &self.terminal {
                Some(terminal) => state.draw(terminal),
                None => state.log_long_steps().iter().for_each(|line| self.print(line)),
            }
        }
    }

    /// Takes the live lines off the terminal.
    pub(crate) fn clear(&self) {
        let state = std::mem::take(&mut *locked(&self.state));
        let bars = state.activities.into_values().filter_map(|activity| activity.bar);
        bars.chain(state.overall).for_each(|bar| bar.finish_and_clear());
    }

    fn print(&self, line: &str) {
        // One write, so that the lines of several processes do not mingle. A closed pipe is no error.
        let write = || drop(std::io::stderr().write_all(format!("{line}\n").as_bytes()));
        match &self.terminal {
            Some(terminal) => terminal.suspend(write),
            None => write(),
        }
    }
}

impl State {
    fn begin(&mut self, id: Id, text: String, total: Option<u64>) {
        self.end(id);
        let began = Instant::now();
        self.activities
            .insert(id, Activity { text, began, bytes: 0, total, bar: None, logged: false });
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
        let overall = self
            .overall
            .get_or_insert_with(|| terminal.add(bar("[{bar:30}] {pos}/{len} steps, {elapsed}")));
        overall.set_length(self.counts.1 as u64);
        overall.set_position(self.counts.0 as u64);
        overall.tick();
        let mut shown = self.activities.values().filter(|activity| activity.bar.is_some()).count();
        for (id, activity) in &mut self.activities {
            if activity.bar.is_none()
                && shown < MOST_LINES
                && activity.began.elapsed() >= WORTH_SHOWING
            {
                shown += 1;
                let new = bar(match (id, activity.total) {
                    (Id::Step(_), _) => "{elapsed:>4} {wide_msg}",
                    (Id::Transfer(_), Some(_)) => {
                        "{elapsed:>4} [{bar:16}] {bytes}/{total_bytes} {wide_msg}"
                    }
                    (Id::Transfer(_), None) => "{elapsed:>4} {bytes} {wide_msg}",
                });
                let new =
                    new.with_message(activity.text.clone()).with_elapsed(activity.began.elapsed());
                new.set_length(activity.total.unwrap_or(0));
                activity.bar = Some(terminal.insert_before(overall, new));
            }
            if let Some(bar) = &activity.bar {
                bar.set_position(activity.bytes);
                bar.tick();
            }
        }
    }

    /// The lines of the steps that have become long since the last call.
    fn log_long_steps(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        for (id, step) in &mut self.activities {
            if matches!(id, Id::Step(_)) && !step.logged && step.began.elapsed() >= WORTH_LOGGING {
                step.logged = true;
                lines.push(step.text.clone());
            }
        }
        lines
    }
}

fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    ProgressBar::hidden().with_style(style.progress_chars("=> "))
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
