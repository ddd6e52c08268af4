//! Whether Windows can hold a tree.

use foldhash::HashMap;

use super::dir::{Dir, Node};
use super::name::{Error, TreePath};
use crate::model::digest::Digest;
use crate::sys;

/// Fails with the first path under `top` that Windows cannot hold. `dir` gives each listing.
pub(super) fn check<'t>(top: Digest, dir: impl Fn(Digest) -> &'t Dir) -> Result<(), Error> {
    let (mut ahead, mut seen) = (vec![(TreePath::default(), top)], foldhash::HashSet::default());
    while let Some((at, digest)) = ahead.pop() {
        let mut folded = HashMap::default();
        for (name, node) in &dir(digest).0 {
            // NTFS compares names one letter at a time, so `ß` is not `SS`.
            let upper = |c: char| {
                Some(c.to_uppercase()).filter(|it| it.len() == 1).and_then(|mut it| it.next())
            };
            let text = String::from_utf8_lossy(name.as_bytes());
            let twin =
                folded.insert(String::from_iter(text.chars().map(|c| upper(c).unwrap_or(c))), name);
            let why = match (sys::flaw_on_windows(name.as_bytes()), twin, node) {
                (Some(flaw), ..) => flaw.to_owned(),
                (_, Some(twin), _) => format!("only case tells it from `{}`", at.join(twin)),
                (.., Node::Link(_)) => "it is a link".to_owned(),
                (.., Node::Dir(inner)) if seen.insert(*inner) => {
                    ahead.push((at.join(name), *inner));
                    continue;
                }
                _ => continue,
            };
            return Err(Error::NotOnWindows { path: at.join(name), why });
        }
    }
    Ok(())
}
