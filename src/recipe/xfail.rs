//! Expected failures: a step's `xfail`, and the `[[xfail]]` tables of its `xfail_file`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use toml::de::DeTable;

use super::fields::{Fields, Text};
use super::file;
use super::keys::XFAIL_KEYS;
use super::matrix::Pattern;
use super::scope::Scope;
use super::spec::Xfail;
use super::step::Step;
use super::value::{Entry, Reader, Value};
use crate::model::diagnostic::{Result, SourceFile};
use crate::model::included::Included;
use crate::sys::RealPath;

const SECTION: &str = "xfail";
/// In a file that several steps share, the key that gives an entry to one of them.
const STEP: &str = "step";

pub(crate) struct XfailFile {
    /// Absolute, with links followed. The file need not exist yet.
    pub path: PathBuf,
    /// As it was read; empty if there was no file.
    pub source: Arc<SourceFile>,
    /// The steps that name it.
    pub steps: Vec<Arc<str>>,
    tables: Vec<Value>,
}

impl std::fmt::Debug for XfailFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

/// Whether a file that `include` has matched is an `xfail_file`, and no recipe.
pub(super) fn is_xfail_file(document: &DeTable<'_>) -> bool {
    document.len() == 1 && document.contains_key(SECTION)
}

/// The file of each step that has one, by the step's name.
pub(super) fn read_files(
    project: &Path,
    steps: &[Step],
    vars: &[Value],
) -> Result<HashMap<Arc<str>, Arc<XfailFile>>> {
    let mut files = IndexMap::<PathBuf, XfailFile>::new();
    for (step, value) in steps.iter().filter_map(|step| Some((step, step.field("xfail_file")?))) {
        let scope = Scope::new(vars, &[], &[]);
        let help = "all cells of a step have one file, whose entries choose cells with `when`";
        scope.text(value).map_err(|error| error.help(help))?;
        let path = followed(&Text::read(&scope, value, Text::host_path)?);
        if !files.contains_key(&path) {
            let file = XfailFile::read(project, path.clone(), value.span.file.included.clone());
            files.insert(path.clone(), file.map_err(|error| error.at(&value.span))?);
        }
        files[&path].steps.push(Arc::clone(&step.name));
    }
    let mut by_step = HashMap::default();
    for file in files.into_values().map(Arc::new) {
        by_step.extend(file.steps.iter().map(|step| (Arc::clone(step), Arc::clone(&file))));
    }
    Ok(by_step)
}

/// Follows links as far as `path` exists.
fn followed(path: &Path) -> PathBuf {
    path.real_path().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => {
            followed(folder).join(path.read_link().unwrap_or_else(|_| name.into()))
        }
        _ => path.to_owned(),
    })
}

impl XfailFile {
    fn read(project: &Path, path: PathBuf, included: Option<Included>) -> Result<Self> {
        let source = Self::read_source(project, &path, included)?;
        let reader = Reader { file: Arc::clone(&source), vars: IndexMap::new() };
        let mut tables = Vec::new();
        for Entry { key, key_span, value } in reader.entries(file::parse(&source)?.get_ref())? {
            if key != SECTION {
                let error = key_span.error(format!("an `xfail_file` has no section `{key}`"));
                return Err(error.help("it holds `[[xfail]]` tables, and nothing else"));
            }
            tables.extend(Scope::new(&[], &[], &[]).items(&value)?.into_iter().cloned());
        }
        Ok(Self { path, source, steps: Vec::new(), tables })
    }

    fn read_source(
        project: &Path,
        path: &Path,
        included: Option<Included>,
    ) -> Result<Arc<SourceFile>> {
        if path.try_exists().is_ok_and(|exists| !exists) {
            let name = path.strip_prefix(project).unwrap_or(path).display().to_string();
            return Ok(Arc::new(SourceFile {
                name,
                dir: project.into(),
                text: String::new(),
                included,
            }));
        }
        file::read(project, path, included)
    }

    /// Whether the file on the disk still reads as it did.
    pub(crate) fn is_current(&self) -> bool {
        Self::read_source(&self.source.dir, &self.path, self.source.included.clone())
            .is_ok_and(|now| now.text == self.source.text)
    }

    pub(super) fn of_cell<'a>(&'a self, fields: &Fields<'a>) -> Result<Vec<Xfail>> {
        let mut matching = Vec::new();
        for (index, table) in self.tables.iter().enumerate() {
            fields.scope.take_guessed();
            matching.extend(entry(fields, table, Some((index, &self.steps)))?);
        }
        Ok(matching)
    }
}

/// The entries of the step's own `xfail` that hold in this cell.
pub(super) fn of_step(fields: &Fields<'_>) -> Result<Vec<Xfail>> {
    let Some(list) = fields.value(SECTION) else { return Ok(Vec::new()) };
    let mut matching = Vec::new();
    for table in fields.scope.items(list)? {
        matching.extend(entry(fields, table, None)?);
    }
    Ok(matching)
}

/// The patterns of one entry, or none if it is not for this cell. An entry of a file comes with its
/// number there, and with the steps that share the file.
fn entry<'a>(
    Fields { step, scope }: &Fields<'a>,
    table: &'a Value,
    in_file: Option<(usize, &[Arc<str>])>,
) -> Result<Vec<Xfail>> {
    let help = "an entry is `{ tests = \"wave/*\", reason = \"...\" }`";
    let entries = table.entries().map_err(|error| error.help(help))?;
    let keys = || XFAIL_KEYS.iter().map(|known| known.name).chain(in_file.map(|_| STEP));
    if let Some(Entry { key, key_span, .. }) =
        entries.iter().find(|entry| keys().all(|known| known != entry.key))
    {
        let error = key_span.error(format!("an `xfail` entry has no key `{key}`"));
        return Err(error.suggest(key, "keys", keys()));
    }
    let get = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
    let tests =
        get("tests").ok_or_else(|| table.span.error("this `xfail` entry has no `tests`"))?;
    if let (Some(value), Some((_, sharers))) = (get(STEP), in_file) {
        let name = scope.text(value)?;
        if sharers.iter().all(|sharer| **sharer != *name) {
            let error = value.span.error(format!("no step named `{name}` has this `xfail_file`"));
            return Err(error.suggest(&name, "steps that do", sharers.iter().map(|it| &**it)));
        }
        if *name != *step.name {
            return Ok(Vec::new());
        }
    }
    if let Some(when) = get("when") {
        let values = scope.values();
        if !Pattern::parse(scope, when, &step.axes)?.matches(|at| Some(&values[at].name)) {
            return Ok(Vec::new());
        }
    }
    let reason = get("reason").map_or(Ok("".into()), |reason| scope.text(reason))?;
    let table = in_file.map(|(index, _)| index);
    let globs = Text::read_list(scope, tests, Text::glob)?.into_iter();
    Ok(globs.map(|tests| Xfail { tests, reason: reason.to_string(), table }).collect())
}
