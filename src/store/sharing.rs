//! Decides which files of a step's inputs may be hard links, so that no stored file is linked twice
//! among all that the step sees. Compilers, `cp -a` and `tar` take two such paths for one file.
//!
//! The root has the first claim, so its checkout is the same for every step. Then come the inputs,
//! largest first, so that a change in a small one leaves the checkout of a large one as it is.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use super::Result;
use super::trees::Trees;
use crate::model::digest::Digest;
use crate::model::id;
use crate::model::tree::{File, Node};
use crate::sync::locked;

/// Copying this many bytes is quicker than reading the listings of a root.
const SMALL: u64 = 256 << 10;
const BLOCK: u64 = 4096;

/// How an input's checkout shares files with the store.
pub(super) enum Sharing {
    /// Each file is a hard link at one of its paths, except these, which the step sees elsewhere.
    LinksExcept(BTreeSet<File>),
    /// All files are copies. The number counts the step's earlier copies of the same input.
    Copies(usize),
}

impl Sharing {
    /// Names the checkout of the tree `digest` that is shared in this way.
    pub(super) fn id(&self, digest: Digest) -> Digest {
        let name = |file: &File| format!("({}, {})", file.digest, file.executable);
        let text = match self {
            Self::LinksExcept(files) => {
                format!("input {digest} except {}", id::list(files.iter().map(name)))
            }
            Self::Copies(number) => format!("input {digest} copy {number}"),
        };
        Digest::of(text.as_bytes())
    }
}

/// The distinct files of a node, less the empty ones, which are never linked.
struct Contents {
    files: HashSet<File>,
    bytes: u64,
}

pub(super) struct Planner {
    trees: Arc<Trees>,
    /// Of the folders that are not small.
    contents: Mutex<HashMap<Node, Arc<Contents>>>,
}

impl Planner {
    pub(super) fn new(trees: &Arc<Trees>) -> Self {
        Self { trees: trees.clone(), contents: Mutex::default() }
    }

    /// The sharing of each of `inputs`, beside a root that is made of the files of `root`.
    pub(super) fn plan(&self, root: &[Node], inputs: &[&Node]) -> Result<Vec<Sharing>> {
        let each = inputs.iter().map(|node| self.contents(node));
        let mut by_size: Vec<_> =
            each.collect::<Result<Vec<_>, _>>()?.into_iter().enumerate().collect();
        by_size.retain(|(_, contents)| contents.bytes > SMALL);
        by_size.sort_by_key(|(_, contents)| Reverse(contents.files.len()));

        let mut claimed = if by_size.is_empty() { HashSet::default() } else { self.files(root)? };
        let mut linked = HashMap::default();
        let last = by_size.len();
        for (turn, (index, contents)) in (1..).zip(by_size) {
            let shared: BTreeSet<File> = contents.files.intersection(&claimed).copied().collect();
            // Of two revisions of one source, the second differs in `shared` after every edit. As a
            // plain copy it keeps its name, and can be taken over.
            if disk_bytes(&shared) < contents.bytes - contents.bytes / 10 {
                linked.insert(index, Sharing::LinksExcept(shared));
                claimed.extend(contents.files.iter().filter(|_| turn < last));
            }
        }
        let mut copies: HashMap<&Node, usize> = HashMap::default();
        let sharing = |(index, node)| {
            linked.remove(&index).unwrap_or_else(|| {
                Sharing::Copies(*copies.entry(node).and_modify(|count| *count += 1).or_default())
            })
        };
        Ok(inputs.iter().copied().enumerate().map(sharing).collect())
    }

    /// The files that a checkout of `nodes` may have linked.
    pub(super) fn files(&self, nodes: &[Node]) -> Result<HashSet<File>> {
        let mut files = HashSet::default();
        for node in nodes {
            files.extend(&self.contents(node)?.files);
        }
        Ok(files)
    }

    fn contents(&self, node: &Node) -> Result<Arc<Contents>> {
        if let Some(known) = locked(&self.contents).get(node) {
            return Ok(known.clone());
        }
        let mut files = self.trees.distinct_files(node)?;
        files.retain(|file| file.size > 0);
        let contents = Arc::new(Contents { bytes: disk_bytes(&files), files });
        if contents.bytes > SMALL {
            locked(&self.contents).insert(node.clone(), contents.clone());
        }
        Ok(contents)
    }
}

fn disk_bytes<'a>(files: impl IntoIterator<Item = &'a File>) -> u64 {
    let blocks = files.into_iter().map(|file| file.size.div_ceil(BLOCK));
    blocks.fold(0, u64::saturating_add).saturating_mul(BLOCK)
}
