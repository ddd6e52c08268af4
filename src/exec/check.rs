//! One thing that `frit doctor` has tried.

#[derive(serde::Serialize)]
pub(crate) struct Check {
    pub(crate) name: String,
    /// Whether no step can run without it.
    pub(crate) required: bool,
    pub(crate) ok: bool,
    /// What was found, or what failed.
    pub(crate) detail: String,
    pub(crate) remedy: Option<String>,
}
