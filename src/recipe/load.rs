//! Reading the sections of each recipe file into a [`Project`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::axis::{MAX_CELLS, too_many_cells};
use super::fields::Text;
use super::file;
use super::keys::PROJECT_KEYS;
use super::matrix::parse_axis;
use super::project::{PROJECT_FILE, Project, absolute};
use super::scope::Scope;
use super::spec::Kind;
use super::step::{Axes, Step, StepId};
use super::value::{Data, Entry, Reader, Value, check_identifier};
use crate::model::diagnostic::{Diagnostic, Result, SourceFile};
use crate::model::recipe_format::RecipeFormat;

impl Project {
    /// Reads the project in `dir`, with `sets` in the place of the defaults of those variables.
    pub(crate) fn load(dir: &Path, sets: &[(String, String)]) -> Result<Self> {
        let dir = absolute(dir)?;
        let name = dir.file_name().map_or("project".into(), |name| name.to_string_lossy().into());
        let project = Self { name, files: vec![dir.join(PROJECT_FILE)], dir, ..Self::default() };
        Loader { project, sets, ..Loader::default() }.load()
    }
}

#[derive(Default)]
struct Loader<'a> {
    project: Project,
    sets: &'a [(String, String)],
    /// The variables of all files, which are what `--set` can name.
    declared: Vec<String>,
    /// What `frit.toml` offers to the other files.
    shared_vars: IndexMap<String, usize>,
    shared_axes: Axes,
    cells: usize,
}

impl Loader<'_> {
    fn load(mut self) -> Result<Project> {
        // Reading the first file adds the others.
        let mut next = 0;
        while let Some(path) = self.project.files.get(next) {
            let file = file::read(&self.project.dir, path)?;
            self.read_file(&file, next == 0)?;
            next += 1;
        }
        if let Some((name, _)) = self.sets.iter().find(|(name, _)| !self.declared.contains(name)) {
            self.declared.sort();
            self.declared.dedup();
            let text = format!("`--set {name}=...` names no variable of this project");
            let declared = self.declared.iter().map(String::as_str);
            return Err(Diagnostic::new(text).suggest(name, "variables", declared));
        }
        Ok(self.project)
    }

    fn read_file(&mut self, file: &Arc<SourceFile>, is_top: bool) -> Result<()> {
        let document = file::parse(file)?;
        let document = document.get_ref();
        let mut reader = Reader { file: Arc::clone(file), vars: self.shared_vars.clone() };
        if is_top {
            self.project.format = read_format(document, &reader)?;
        }
        check_sections(document, &reader, is_top)?;
        if let Some(vars) = document.get("vars") {
            self.read_vars(&mut reader, vars)?;
        }
        if let Some(settings) = document.get("project") {
            self.read_settings(&reader.value(settings)?)?;
        }
        let mut axes = self.shared_axes.clone();
        if let Some(table) = document.get("axes") {
            for entry in reader.entries(reader.table(table)?)? {
                let axis = parse_axis(entry, &self.project.vars)?;
                axes.insert(Arc::clone(&axis.name), Arc::new(axis));
            }
        }
        self.read_steps(document, &reader, &axes)?;
        if is_top {
            (self.shared_vars, self.shared_axes) = (reader.vars, axes);
        }
        Ok(())
    }

    fn read_vars(&mut self, reader: &mut Reader, table: &Spanned<DeValue<'_>>) -> Result<()> {
        let table = reader.table(table)?;
        // All names first, so that one variable can name another in any order.
        let names = table.keys().map(|name| name.get_ref().to_string());
        reader.vars.extend(names.zip(self.project.vars.len()..));
        for Entry { key, key_span, mut value } in reader.entries(table)? {
            check_identifier(&key, &key_span, "a variable")?;
            if let Some(table) = value.find_table() {
                return Err(table.expected("a string, a number, a boolean or a list"));
            }
            if let Some((_, text)) = self.sets.iter().rfind(|(name, _)| *name == key) {
                value.data = overridden(&value, text);
            }
            self.project.vars.push(value);
            self.declared.push(key);
        }
        Ok(())
    }

    fn read_settings(&mut self, table: &Value) -> Result<()> {
        let Project { dir, name, system, files, caches, trust, vars, .. } = &mut self.project;
        let scope = Scope::new(vars, &[], &[]);
        for Entry { key, key_span, value } in table.entries()? {
            match key.as_str() {
                "format" => {}
                "name" => *name = Text::read(&scope, value, project_name)?,
                "system" => *system = Text::read(&scope, value, Text::parse)?,
                "caches" => *caches = Text::read_list(&scope, value, cache)?,
                "trust" => *trust = Text::read_list(&scope, value, Text::string)?,
                "include" => {
                    let found = Text::read_list(&scope, value, |pattern| included(dir, &pattern))?;
                    let all: indexmap::IndexSet<PathBuf> =
                        files.drain(..).chain(found.into_iter().flatten()).collect();
                    files.extend(all);
                }
                _ => {
                    let error = key_span.error(format!("`[project]` has no key `{key}`"));
                    return Err(error.suggest(
                        key,
                        "keys",
                        PROJECT_KEYS.iter().map(|key| key.name),
                    ));
                }
            }
        }
        Ok(())
    }

    fn read_steps(&mut self, document: &DeTable<'_>, reader: &Reader, axes: &Axes) -> Result<()> {
        let mut written = Vec::new();
        for kind in Kind::ALL {
            if let Some(section) = document.get(kind.as_str()) {
                written.extend(reader.table(section)?.iter().map(|step| (kind, step)));
            }
        }
        written.sort_by_key(|(_, (name, _))| name.span().start);
        let Project { steps, names, vars, .. } = &mut self.project;
        for (kind, table) in written {
            let step = Step::parse(kind, table, reader, axes, vars)?;
            self.cells = self.cells.saturating_add(step.combinations());
            if self.cells > MAX_CELLS {
                return Err(too_many_cells().at(step.span_of("matrix")));
            }
            if let Some(first) = names.insert(Arc::clone(&step.name), StepId(steps.len())) {
                let first = &steps[first.0];
                let error = step.span.error(format!("two steps are named `{}`", step.name));
                let note = format!("the other is the {} step at {}", first.kind, first.span);
                let help = "names are unique in a project, across kinds and files";
                return Err(error.note(note).help(help));
            }
            steps.push(step);
        }
        Ok(())
    }
}

/// Comes before all else: a newer format may well have keys that this version would call mistakes.
fn read_format(document: &DeTable<'_>, reader: &Reader) -> Result<RecipeFormat> {
    let Some(format) = document.get("project").and_then(|project| project.get_ref().get("format"))
    else {
        return Ok(RecipeFormat::default());
    };
    let format = reader.value(format)?;
    let found = Text::read(&Scope::new(&[], &[], &[]), &format, Text::count)?;
    RecipeFormat::from_number(found).ok_or_else(|| {
        let text = format!("this frit reads recipes of formats 1 and 2, not {found}");
        format.span.error(text).help(if found == 0 {
            "write `format = 2`"
        } else {
            "use a newer frit"
        })
    })
}

fn check_sections(document: &DeTable<'_>, reader: &Reader, is_top: bool) -> Result<()> {
    let sections = || ["project", "vars", "axes"].into_iter().chain(Kind::ALL.map(Kind::as_str));
    for key in document.keys() {
        let name: &str = key.get_ref();
        let error = if name == "project" && !is_top {
            Diagnostic::new(format!("`[project]` belongs in {PROJECT_FILE}"))
        } else if sections().all(|known| known != name) {
            let error = Diagnostic::new(format!("a recipe has no section `{name}`"));
            error.suggest(name, "sections", sections())
        } else {
            continue;
        };
        let error = error.at(&reader.span(key));
        let note = "`include` names this file; if it is no recipe, narrow that pattern";
        return Err(if is_top { error } else { error.note(note) });
    }
    Ok(())
}

/// The text of `--set` is never expanded. A variable that is a list takes its items between commas.
fn overridden(default: &Value, text: &str) -> Data {
    let item =
        |item: &str| Value { span: default.span.clone(), data: Data::Text(item.trim().into()) };
    match default.data {
        Data::List(_) => {
            Data::List(text.split(',').filter(|item| !item.trim().is_empty()).map(item).collect())
        }
        _ => Data::Text(text.into()),
    }
}

fn project_name(name: Text<'_>) -> Result<String> {
    if name.text.is_empty() { Err(name.invalid("a name")) } else { name.string() }
}

fn cache(location: Text<'_>) -> Result<String> {
    if location.text.contains("://") {
        return location.string();
    }
    let path = location.host_path()?.into_os_string().into_string();
    path.map_err(|_| Diagnostic::new("the path of a cache must be UTF-8"))
}

fn included(dir: &Path, pattern: &Text<'_>) -> Result<Vec<PathBuf>> {
    let paths = file::matching(dir, &pattern.text)?;
    let Some(missing) = paths.iter().find(|path| !path.is_file()) else { return Ok(paths) };
    let missing = missing.strip_prefix(dir).unwrap_or(missing);
    Err(Diagnostic::new(format!("there is no file {}", missing.display())))
}
