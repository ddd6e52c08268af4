//! `[project] format`, which chooses a project's defaults as an edition does a crate's.

/// A project keeps the keys, pins and defaults of its format for ever.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RecipeFormat {
    #[default]
    One = 1,
    Two = 2,
}

impl RecipeFormat {
    pub(crate) const ALL: [Self; 2] = [Self::One, Self::Two];

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|format| *format as u32 == number)
    }

    /// What a script's key holds of the sandbox. One sandbox runs every version.
    pub(crate) fn sandbox_version(self) -> u32 {
        self as u32
    }

    /// Returns `None` for a version that a later frit brought in.
    pub(crate) fn from_sandbox_version(version: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.sandbox_version() == version)
    }
}
