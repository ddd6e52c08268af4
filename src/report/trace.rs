//! A run in the JSON trace event format, which Perfetto and Chromium's trace viewer open.

use serde_json::{Value, json};

use crate::runs::{Outcomes, Timeline};

/// A process for each run or CI job, and in it a thread for each lane.
pub(crate) fn trace(outcomes: &Outcomes) -> Vec<u8> {
    let earliest = outcomes.timelines.iter().map(began).min().unwrap_or(0);
    let mut events = Vec::new();
    for (pid, timeline) in (1..).zip(&outcomes.timelines) {
        events.extend(events_of(timeline, pid, began(timeline) - earliest));
    }
    json!({"displayTimeUnit": "ms", "traceEvents": events}).to_string().into_bytes()
}

fn events_of(timeline: &Timeline, pid: u32, offset: i64) -> Vec<Value> {
    let name = |what: &str, tid: usize, name: String| {
        json!({
            "ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name},
        })
    };
    // Thread ids are unique across processes, as they are in a trace of real ones.
    let tid = |lane: usize| pid as usize * 100_000 + lane + 1;
    let mut events = vec![name("process_name", 0, format!("frit, until {}", timeline.ended))];
    let lanes = timeline.spans.iter().map(|span| span.lane + 1).max().unwrap_or(0);
    events.extend((0..lanes).map(|lane| name("thread_name", tid(lane), "steps".to_owned())));
    events.extend(timeline.spans.iter().map(|span| {
        let (start, end) = (microseconds(span.start), microseconds(span.end));
        let host = span.host.as_deref().map(readable);
        json!({
            "ph": "X", "name": readable(&span.label),
            "cat": span.kind, "pid": pid, "tid": tid(span.lane),
            "ts": offset + start, "dur": end - start,
            "args": {"status": span.status, "host": host, "critical": span.critical},
        })
    }));
    events
}

/// Perfetto refuses a whole trace in which a string ends in a backslash.
fn readable(text: &str) -> String {
    if text.ends_with('\\') { format!("{text} ") } else { text.to_owned() }
}

fn began(timeline: &Timeline) -> i64 {
    timeline.ended.millis() * 1000 - microseconds(timeline.seconds)
}

fn microseconds(seconds: f64) -> i64 {
    (seconds.clamp(0.0, 1e9) * 1e6).round() as i64
}
