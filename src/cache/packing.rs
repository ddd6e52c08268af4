//! How the files of an entry are shared out among blobs.

use super::codec::{FRAME, PART};
use crate::model::derivation::Derivation;
use crate::model::tree::File;

/// The tool in the derivation of a working set.
pub(super) const WORKING_SET: &str = "working-set";
/// With zstd's worst case, a pack of this size is still within the limit for an object.
const BULK: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Packing {
    /// For an output, of which a step may want a small part, and whose large files get deltas.
    #[default]
    Fine,
    /// For a working set, which is wanted whole, in few requests.
    Bulk,
}

impl Packing {
    pub(super) fn of(derivation: &Derivation) -> Self {
        match derivation {
            Derivation::Builtin(builtin) if builtin.tool == WORKING_SET => Self::Bulk,
            _ => Self::Fine,
        }
    }

    pub(super) fn is_fine(&self) -> bool {
        *self == Self::Fine
    }

    /// The most that one frame of a pack holds.
    pub(super) fn frame_limit(self) -> u64 {
        if self.is_fine() { FRAME } else { BULK }
    }

    /// The most that one pack holds before compression.
    pub(super) fn pack_limit(self) -> u64 {
        if self.is_fine() { PART } else { BULK }
    }

    /// Whether the file is cut into parts, and is in no pack.
    pub(super) fn is_large(self, file: &File) -> bool {
        file.size >= self.frame_limit()
    }
}
