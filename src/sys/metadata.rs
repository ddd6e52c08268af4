//! What the file system says of one entry.

use super::stamp::Stamp;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    File,
    Folder,
    Link,
    /// What no tree can hold, with its name for messages: "FIFO", "socket" or "device".
    Special(&'static str),
}

#[derive(Clone, Copy)]
pub(crate) struct Metadata {
    pub(crate) kind: Kind,
    pub(crate) size: u64,
    pub(crate) is_executable: bool,
    /// It has hard links, through which it could be changed.
    pub(crate) has_other_names: bool,
    pub(crate) stamp: Stamp,
}
