//! `--check`: says how a second build of a key differs from its record.

use std::fmt::Write;

use crate::cache::Caches;
use crate::exec::Job;
use crate::model::digest::Digest;
use crate::model::fault::{Fault, Result};
use crate::model::record::Record;
use crate::model::tree::{Change, File, Node};
use crate::store::{Hit, Store};

const MOST_NAMED: usize = 20;
const MOST_SHOWN: usize = 3;
const MOST_LINES: usize = 12;
/// Larger files are only named.
const MOST_BYTES: u64 = 64 << 20;

/// Why the check fails, if it does. `fault` is that of the second build.
pub(super) fn compare(
    store: &Store,
    caches: &Caches,
    job: &Job,
    recorded: &Hit,
    rebuilt: &Record,
    fault: Option<Fault>,
) -> Result<Option<Fault>> {
    if let Some(fault) = fault {
        let message = format!("it has a record, but built again it {fault}");
        return Ok(Some(Fault { message, ..fault }));
    }
    if rebuilt.key != recorded.key {
        return Err(Fault::machine("it was built again on another kind of host than its record"));
    }
    let obtain = |file| caches.fetch(recorded, &Node::File(file), &job.label).unwrap_or(false);
    let differences = (rebuilt.output != recorded.output)
        .then(|| describe_differences(store, recorded.output, rebuilt.output, obtain));
    Ok(differences.transpose()?.map(Fault::step))
}

/// `obtain` puts a file of the recorded output in the store, if it can.
fn describe_differences(
    store: &Store,
    recorded: Digest,
    rebuilt: Digest,
    obtain: impl Fn(File) -> bool,
) -> Result<String> {
    let changes = store.tree(recorded)?.changes_to(&store.tree(rebuilt)?);
    let verb = if changes.len() == 1 { "path differs" } else { "paths differ" };
    let mut text = format!("it is not reproducible: {} {verb} from the record", changes.len());
    for (index, Change { path, old, new }) in changes.iter().take(MOST_NAMED).enumerate() {
        let how = match (old, new) {
            (None, _) => ": only in the new build".into(),
            (_, None) => ": only in the record".into(),
            (Some(Node::File(old)), Some(Node::File(new))) if old.digest == new.digest => {
                ": the executable bit".into()
            }
            (Some(Node::File(old)), Some(Node::File(new))) => {
                let is_shown =
                    index < MOST_SHOWN && old.size.max(new.size) <= MOST_BYTES && obtain(*old);
                if is_shown {
                    in_short(&store.read_file(old)?, &store.read_file(new)?)
                } else {
                    String::new()
                }
            }
            (Some(Node::Link(old)), Some(Node::Link(new))) => {
                format!(": led to {old}, and now to {new}")
            }
            _ => ": another kind of entry".into(),
        };
        let _ = write!(text, "\n{path}{how}");
    }
    if changes.len() > MOST_NAMED {
        let _ = write!(text, "\nand {} more", changes.len() - MOST_NAMED);
    }
    Ok(text)
}

fn in_short(old: &[u8], new: &[u8]) -> String {
    let as_text = |bytes| std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    if let (Some(old), Some(new)) = (as_text(old), as_text(new)) {
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(old, new);
        let diff = diff.unified_diff().context_radius(1).to_string();
        return diff.lines().take(MOST_LINES).map(|line| format!("\n  {line:.200}")).collect();
    }
    let at = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let around = |bytes: &[u8]| {
        bytes[at.saturating_sub(16)..bytes.len().min(at + 24)].escape_ascii().to_string()
    };
    format!(": from byte {at}\n  -{}\n  +{}", around(old), around(new))
}
