//! The versions of what frit does to a source. They are part of its key.

/// Raise this when the same source would give another tree: by unpacking, selecting or patching.
pub(super) const VERSION: u32 = 1;

/// Raise this when the same packages would give another root.
pub(super) const ROOT_VERSION: u32 = 1;

/// The same, for a root that dpkg installs.
pub(super) const INSTALLED_ROOT_VERSION: u32 = 2;

/// Raise this when the same conda packages would give another tree.
pub(super) const CONDA_VERSION: u32 = 1;

/// Raise this when the same layers of an image would give another tree.
pub(super) const IMAGE_VERSION: u32 = 1;
