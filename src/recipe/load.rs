//! Reading the sections of recipe files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::definition::{Axes, Definition, TEMPLATE};
use super::extends::Definitions;
use super::fields::Text;
use super::file;
use super::git_include::GitInclude;
use super::keys::PROJECT_KEYS;
use super::matrix::parse_axis;
use super::project::{Defaults, PROJECT_FILE};
use super::scope::Scope;
use super::spec::Kind;
use super::value::{Data, Entry, Reader, Value, check_identifier};
use super::xfail;
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::included::Included;
use crate::model::recipe_format::RecipeFormat;
use crate::model::system::System;

/// Collects what the files of a project, and of those that it includes, define.
#[derive(Default)]
pub(super) struct Loader<'a> {
    pub definitions: Definitions,
    vars: Vec<Value>,
    sets: &'a [(String, String)],
    /// The variables of all files, which are what `--set` can name.
    declared: Vec<String>,
}

/// What one project's `frit.toml` says.
#[derive(Default)]
pub(super) struct Recipes {
    dir: PathBuf,
    included: Option<Included>,
    pub name: Option<String>,
    pub defaults: Defaults,
    /// The absolute path of each recipe, `frit.toml` first.
    pub files: Vec<PathBuf>,
    pub git_includes: Vec<GitInclude>,
    pub caches: Vec<String>,
    pub trust: Vec<String>,
    pub emulators: foldhash::HashMap<System, Value>,
    /// What `frit.toml` offers to the other files.
    vars: IndexMap<String, usize>,
    axes: Arc<Axes>,
}

impl Recipes {
    /// For recipes of a commit that belong to no project.
    pub(super) fn loose(included: Included, defaults: Defaults) -> Self {
        Self { included: Some(included), defaults, ..Self::default() }
    }
}

impl<'a> Loader<'a> {
    /// `sets` take the place of the defaults of those variables.
    pub(super) fn new(sets: &'a [(String, String)]) -> Self {
        Self { sets, ..Self::default() }
    }

    pub(super) fn read_project(
        &mut self,
        dir: &Path,
        included: Option<Included>,
    ) -> Result<Recipes> {
        let files = vec![dir.join(PROJECT_FILE)];
        let mut recipes = Recipes { dir: dir.to_owned(), included, files, ..Recipes::default() };
        // Reading the first file adds the others.
        let mut next = 0;
        while let Some(path) = recipes.files.get(next).cloned() {
            self.read_sections(&mut recipes, &path, next == 0)?;
            next += 1;
        }
        Ok(recipes)
    }

    /// Reads one more recipe, as if the project included it.
    pub(super) fn read_file(&mut self, recipes: &mut Recipes, path: &Path) -> Result<()> {
        self.read_sections(recipes, path, false)
    }

    /// Gives the definitions, and the variables that their expressions count in.
    pub(super) fn finish(mut self) -> Result<(Definitions, Vec<Value>)> {
        if let Some((name, _)) = self.sets.iter().find(|(name, _)| !self.declared.contains(name)) {
            self.declared.sort();
            self.declared.dedup();
            let text = format!("`--set {name}=...` names no variable of this project");
            let declared = self.declared.iter().map(String::as_str);
            return Err(Diagnostic::new(text).suggest(name, "variables", declared));
        }
        Ok((self.definitions, self.vars))
    }

    fn read_sections(&mut self, recipes: &mut Recipes, path: &Path, is_top: bool) -> Result<()> {
        let file = file::read(&recipes.dir, path, recipes.included.clone())?;
        let document = file::parse(&file)?;
        let document = document.get_ref();
        let mut reader = Reader { file: Arc::clone(&file), vars: recipes.vars.clone() };
        if is_top {
            recipes.defaults.format = read_format(document, &reader)?;
        } else if xfail::is_xfail_file(document) {
            return Ok(());
        }
        check_sections(document, &reader, is_top)?;
        if let Some(vars) = document.get("vars") {
            self.read_vars(&mut reader, vars)?;
        }
        if let Some(settings) = document.get("project") {
            read_settings(recipes, &reader.value(settings)?, &self.vars)?;
        }
        let mut axes = Arc::clone(&recipes.axes);
        if let Some(table) = document.get("axes") {
            for entry in reader.entries(reader.table(table)?)? {
                let axis = parse_axis(entry, &self.vars)?;
                Arc::make_mut(&mut axes).insert(Arc::clone(&axis.name), Arc::new(axis));
            }
        }
        self.read_definitions(document, &reader, &axes)?;
        if is_top {
            (recipes.vars, recipes.axes) = (reader.vars, axes);
        }
        Ok(())
    }

    fn read_vars(&mut self, reader: &mut Reader, table: &Spanned<DeValue<'_>>) -> Result<()> {
        let table = reader.table(table)?;
        // All names first, so that one variable can name another in any order.
        let names = table.keys().map(|name| name.get_ref().to_string());
        reader.vars.extend(names.zip(self.vars.len()..));
        for Entry { key, key_span, mut value } in reader.entries(table)? {
            check_identifier(&key, &key_span, "a variable")?;
            if let Some(table) = value.find_table() {
                return Err(table.expected("a string, a number, a boolean or a list"));
            }
            if let Some((_, text)) = self.sets.iter().rfind(|(name, _)| *name == key) {
                value.data = overridden(&value, text);
            }
            self.vars.push(value);
            self.declared.push(key);
        }
        Ok(())
    }

    fn read_definitions(
        &mut self,
        document: &DeTable<'_>,
        reader: &Reader,
        axes: &Arc<Axes>,
    ) -> Result<()> {
        let mut written = Vec::new();
        for kind in Kind::ALL.map(Some).into_iter().chain([None]) {
            if let Some(section) = document.get(kind.map_or(TEMPLATE, Kind::as_str)) {
                written.extend(reader.table(section)?.iter().map(|table| (kind, table)));
            }
        }
        written.sort_by_key(|(_, (name, _))| name.span().start);
        written.into_iter().try_for_each(|(kind, table)| {
            self.definitions.add(Definition::parse(kind, table, reader, axes, &self.vars)?)
        })
    }
}

fn read_settings(recipes: &mut Recipes, table: &Value, vars: &[Value]) -> Result<()> {
    let scope = Scope::new(vars, &[], &[]);
    for Entry { key, key_span, value } in table.entries()? {
        match key.as_str() {
            "format" => {}
            "name" => recipes.name = Some(Text::read(&scope, value, project_name)?),
            "system" => recipes.defaults.system = Text::read(&scope, value, Text::parse)?,
            "suite" => {
                Text::read(&scope, value, Text::word)?;
                recipes.defaults.suite = Some(value.clone());
            }
            // Only the user's own project chooses whose results to take, and what runs them.
            "caches" | "trust" | "emulators" if recipes.included.is_some() => {}
            "caches" => recipes.caches = Text::read_list(&scope, value, cache)?,
            "trust" => recipes.trust = Text::read_list(&scope, value, Text::string)?,
            "emulators" => {
                for Entry { key, key_span, value } in value.entries()? {
                    let system = key.parse().ok().filter(System::is_windows).ok_or_else(|| {
                        let error = key_span.error(format!("`{key}` is not a system of Windows"));
                        error.help(
                            "write `x86_64-windows`; the qemu for Linux is a setting of the host",
                        )
                    })?;
                    scope.reference(value)?;
                    recipes.emulators.insert(system, value.clone());
                }
            }
            "include" => {
                let mut files = IndexSet::<PathBuf>::from_iter(recipes.files.drain(..));
                for item in scope.items(value)? {
                    if matches!(item.data, Data::Table(_)) {
                        recipes.git_includes.push(GitInclude::parse(&scope, item)?);
                    } else {
                        let found =
                            Text::read_list(&scope, item, |it| included(&recipes.dir, &it))?;
                        files.extend(found.into_iter().flatten());
                    }
                }
                recipes.files.extend(files);
            }
            _ => {
                let error = key_span.error(format!("`[project]` has no key `{key}`"));
                return Err(error.suggest(key, "keys", PROJECT_KEYS.iter().map(|key| key.name)));
            }
        }
    }
    Ok(())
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
    let sections =
        || ["project", "vars", "axes", TEMPLATE].into_iter().chain(Kind::ALL.map(Kind::as_str));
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
    pattern.confine(&dir.join(&*pattern.text))?;
    let paths = file::matching(dir, &pattern.text)?;
    let Some(missing) = paths.iter().find(|path| !path.is_file()) else { return Ok(paths) };
    let missing = missing.strip_prefix(dir).unwrap_or(missing);
    Err(Diagnostic::new(format!("there is no file {}", missing.display())))
}
