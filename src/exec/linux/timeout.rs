//! Says what a script was doing when its time ran out.

use std::fmt::Write;

use frit_sandbox::Process;

use crate::results::{printable, shorten};

const MOST_PROCESSES: usize = 24;
const COMMAND_BYTES: usize = 200;

/// Lines to follow a message, with each process under its parent.
pub(super) fn still_running(processes: &[Process]) -> String {
    let children = |parent| processes.iter().rev().filter(move |it| it.parent == parent);
    let has_parent = |child: &Process| processes.iter().any(|it| it.pid == child.parent);
    let tops = processes.iter().rev().filter(|it| !has_parent(it));
    let (mut ahead, mut text) = (Vec::from_iter(tops.map(|it| (it, 1))), String::new());
    for _ in 0..MOST_PROCESSES {
        let Some((process, depth)) = ahead.pop() else { break };
        let command = shorten(&process.command, COMMAND_BYTES);
        let (indent, state) = ("  ".repeat(depth), state(process));
        let _ = write!(text, "\n{indent}{} ({state})", printable(&command));
        ahead.extend(children(process.pid).map(|child| (child, depth + 1)));
    }
    if processes.len() > MOST_PROCESSES {
        let _ = write!(text, "\n  and {} more", processes.len() - MOST_PROCESSES);
    }
    if text.is_empty() { text } else { format!("\nstill running:{text}") }
}

/// Tells a hang from an endless loop.
fn state(process: &Process) -> String {
    let state = match process.state {
        'R' => "busy",
        'D' => "waiting in the kernel, as for a device or a disk",
        'T' | 't' => "stopped",
        _ => "waiting",
    };
    match process.cpu_seconds {
        ..1.0 => state.to_owned(),
        seconds => format!("{state}, {seconds:.0} s of processor time"),
    }
}
