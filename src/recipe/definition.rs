//! A step or a template as its own table writes it, before `extends` adds to it.

use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeString, DeValue};

use super::axis::Axis;
use super::keys::{self, STEP_KEYS};
use super::scope::Scope;
use super::spec::Kind;
use super::value::{OPEN, Reader, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span, quoted};

/// The section of templates.
pub(super) const TEMPLATE: &str = "template";

/// The axes that a file can see.
pub(super) type Axes = IndexMap<Arc<str>, Arc<Axis>>;

pub(super) struct Definition {
    pub name: Arc<str>,
    /// `None` for a template.
    pub kind: Option<Kind>,
    /// Where the name stands.
    pub span: Span,
    pub fields: Vec<Field>,
    /// What it extends, in order, each with where that is written.
    pub bases: Vec<(String, Span)>,
    /// Those of its file.
    pub axes: Arc<Axes>,
}

#[derive(Clone)]
pub(super) struct Field {
    pub key: &'static str,
    pub key_span: Span,
    pub value: Value,
}

impl Definition {
    pub(super) fn parse(
        kind: Option<Kind>,
        (name, body): (&Spanned<DeString<'_>>, &Spanned<DeValue<'_>>),
        reader: &Reader,
        axes: &Arc<Axes>,
        vars: &[Value],
    ) -> Result<Self> {
        let span = reader.span(name);
        let name: &str = name.get_ref();
        check_name(name).map_err(|error| error.at(&span))?;
        let table = reader.table(body).map_err(|error| match kind {
            Some(kind) => error.note(format!("a step starts with `[{kind}.NAME]`")),
            None => error.note("a template starts with `[template.NAME]`"),
        })?;
        let (mut fields, mut bases) = (Vec::with_capacity(table.len()), Vec::new());
        for (key, value) in table {
            let key_span = reader.span(key);
            let Some(key) = names_of(kind).find(|known| known == key.get_ref()) else {
                let is_table = value.get_ref().is_table();
                return Err(unknown_key(kind, name, key.get_ref(), is_table).at(&key_span));
            };
            if matches!(key, "run" | "shell") {
                refuse_expression(key, value, reader)?;
            }
            let value = reader.value(value)?;
            if key == "extends" {
                bases = bases_in(&Scope::new(vars, &[], &[]), &value)?;
            } else {
                fields.push(Field { key, key_span, value });
            }
        }
        Ok(Self { name: name.into(), kind, span, fields, bases, axes: Arc::clone(axes) })
    }

    /// Such as "the build step at llvm/recipe.toml:3".
    pub(super) fn describe(&self) -> String {
        format!("the {} at {}", noun(self.kind), self.span)
    }
}

fn bases_in<'a>(scope: &Scope<'a>, extends: &'a Value) -> Result<Vec<(String, Span)>> {
    let mut bases = Vec::new();
    for item in scope.items(extends)? {
        let name = scope.text(item)?;
        bases.extend((!name.is_empty()).then(|| (name.into_owned(), item.span.clone())));
    }
    Ok(bases)
}

/// The keys of a step of `kind`. A template may have those of any kind.
fn names_of(kind: Option<Kind>) -> impl Iterator<Item = &'static str> {
    let fits = move |key: &&keys::Key| kind.is_none_or(|kind| key.kinds.contains(&kind));
    STEP_KEYS.iter().filter(fits).map(|key| key.name)
}

fn noun(kind: Option<Kind>) -> String {
    kind.map_or(TEMPLATE.to_owned(), |kind| format!("{kind} step"))
}

/// A name must survive in a reference, in a shell's argument and as a folder under `frit-out`.
fn check_name(name: &str) -> Result<()> {
    const MAX_BYTES: usize = 200;
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    if name.starts_with(is_word)
        && name.chars().all(|c| is_word(c) || matches!(c, '-' | '.' | '+'))
        && name.len() <= MAX_BYTES
    {
        return Ok(());
    }
    Err(Diagnostic::new(format!("`{name}` cannot name a step")).help(format!(
        "use up to {MAX_BYTES} letters, digits and `_`, and after the first also `-`, `.` and `+`"
    )))
}

pub(super) fn unknown_key(kind: Option<Kind>, step: &str, key: &str, is_table: bool) -> Diagnostic {
    let error = Diagnostic::new(format!("a {} has no key `{key}`", noun(kind)));
    let error = error.suggest(key, "keys", indexmap::IndexSet::<_>::from_iter(names_of(kind)));
    let others = STEP_KEYS.iter().filter(|known| known.name == key);
    let owners: Vec<&str> =
        others.flat_map(|known| known.kinds).map(|kind| kind.as_str()).collect();
    if !owners.is_empty() {
        error.note(format!("`{key}` belongs to steps of the kind {}", quoted(owners)))
    } else if is_table && key.starts_with(|c: char| c.is_ascii_digit()) {
        let section = kind.map_or(TEMPLATE, Kind::as_str);
        error.help(format!("a name with a dot needs quotes: `[{section}.\"{step}.{key}\"]`"))
    } else {
        error
    }
}

fn refuse_expression(key: &str, value: &Spanned<DeValue<'_>>, reader: &Reader) -> Result<()> {
    match value.get_ref() {
        DeValue::Array(items) => {
            items.iter().try_for_each(|item| refuse_expression(key, item, reader))
        }
        DeValue::String(text) if text.contains(OPEN) => {
            let mut span = reader.span(value);
            if let Some(offset) = span.text().find(OPEN) {
                let length = span.text()[offset..].find("}}").map_or(OPEN.len(), |end| end + 2);
                span.range = span.range.start + offset..span.range.start + offset + length;
            }
            let note = "a value that was pasted into a script would become shell code";
            let help =
                r#"pass it through `env`: `env = { TIER = "${{ tier }}" }`, then use "$TIER""#;
            Err(span.error(format!("`${{{{` does not work in `{key}`")).note(note).help(help))
        }
        _ => Ok(()),
    }
}
