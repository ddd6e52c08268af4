//! Values as a recipe writes them: each with its place in the file, its expressions still open.

use std::sync::Arc;

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::reference::HOLE;
use crate::model::diagnostic::{Diagnostic, Result, SourceFile, Span};

pub(super) const OPEN: &str = "${{";
const CLOSE: &str = "}}";

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub span: Span,
    pub(super) data: Data,
}

#[derive(Clone, Debug)]
pub(super) enum Data {
    /// A string without expressions.
    Text(Arc<str>),
    Template(Vec<Part>),
    /// Text that is never parsed as a reference: a number, a boolean, or data from a step's output.
    Plain(Arc<str>),
    List(Vec<Value>),
    Table(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    Literal(String),
    /// `${{ 'text' }}`: the way to write `${{` itself.
    Quoted(String),
    Axis(String),
    Attribute {
        axis: String,
        name: String,
    },
    /// An index into the project's variables.
    Var(usize),
}

impl Value {
    pub(super) fn entries(&self) -> Result<&[Entry]> {
        match &self.data {
            Data::Table(entries) => Ok(entries),
            _ => Err(self.expected("a table")),
        }
    }

    pub(super) fn expected(&self, what: &str) -> Diagnostic {
        let found = match &self.data {
            Data::Text(_) | Data::Template(_) => "a string".to_owned(),
            Data::Plain(text) => format!("`{text}`"),
            Data::List(_) => "a list".to_owned(),
            Data::Table(_) => "a table".to_owned(),
        };
        self.span.error(format!("expected {what}, found {found}"))
    }

    /// The first table in this value, at any depth.
    pub(super) fn find_table(&self) -> Option<&Value> {
        match &self.data {
            Data::Table(_) => Some(self),
            Data::List(items) => items.iter().find_map(Value::find_table),
            _ => None,
        }
    }
}

/// Turns the TOML of one file into [`Value`]s.
pub(super) struct Reader {
    pub file: Arc<SourceFile>,
    /// The variables that this file can see.
    pub vars: IndexMap<String, usize>,
}

impl Reader {
    pub(super) fn span<T>(&self, spanned: &Spanned<T>) -> Span {
        Span::new(&self.file, spanned.span())
    }

    pub(super) fn table<'a, 'i>(&self, toml: &'a Spanned<DeValue<'i>>) -> Result<&'a DeTable<'i>> {
        match toml.get_ref() {
            DeValue::Table(table) => Ok(table),
            DeValue::Array(_) if self.span(toml).text().starts_with("[[") => {
                let error = self.span(toml).error("expected a table, found a list of tables");
                Err(error.help("use single brackets"))
            }
            _ => Err(self.value(toml)?.expected("a table")),
        }
    }

    pub(super) fn value(&self, toml: &Spanned<DeValue<'_>>) -> Result<Value> {
        let span = self.span(toml);
        let data = match toml.get_ref() {
            DeValue::String(text) => self.string(text).map_err(|error| error.at(&span))?,
            // Numbers keep their digits, so that version 3.10 does not become 3.1.
            DeValue::Integer(number) => Data::Plain(number.to_string().into()),
            DeValue::Float(number) => Data::Plain(number.as_str().into()),
            DeValue::Boolean(_) | DeValue::Datetime(_) => Data::Plain(span.text().into()),
            DeValue::Array(items) => {
                Data::List(items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => Data::Table(self.entries(table)?),
        };
        Ok(Value { span, data })
    }

    pub(super) fn entries(&self, table: &DeTable<'_>) -> Result<Vec<Entry>> {
        let entry = |(key, value): (&Spanned<toml::de::DeString<'_>>, _)| {
            let key_span = self.span(key);
            if key.get_ref().contains(OPEN) || key.get_ref().contains(HOLE) {
                return Err(key_span.error("a key cannot hold an expression or a NUL character"));
            }
            Ok(Entry { key: key.get_ref().to_string(), key_span, value: self.value(value)? })
        };
        table.iter().map(entry).collect()
    }

    fn string(&self, text: &str) -> Result<Data> {
        if text.contains(HOLE) {
            return Err(Diagnostic::new("a string cannot hold a NUL character"));
        }
        if !text.contains(OPEN) {
            return Ok(Data::Text(text.into()));
        }
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(OPEN) {
            let (expression, after) = after.split_once(CLOSE).ok_or_else(|| {
                Diagnostic::new("this `${{` is never closed")
                    .help("end it with `}}`, or write `${{ '${{' }}` for the characters themselves")
            })?;
            parts.extend((!before.is_empty()).then(|| Part::Literal(before.to_owned())));
            parts.push(self.expression(expression.trim())?);
            rest = after;
        }
        parts.extend((!rest.is_empty()).then(|| Part::Literal(rest.to_owned())));
        Ok(Data::Template(parts))
    }

    fn expression(&self, text: &str) -> Result<Part> {
        if let Some(quoted) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            return Ok(Part::Quoted(quoted.to_owned()));
        }
        match text.split_once('.') {
            None if is_identifier(text) && text != "vars" => Ok(Part::Axis(text.to_owned())),
            Some(("vars", name)) => {
                self.vars.get(name).map(|&index| Part::Var(index)).ok_or_else(|| {
                    Diagnostic::new(format!("no variable is named `{name}`"))
                        .note("a recipe sees its own [vars] and those of frit.toml")
                        .suggest(name, "variables", self.vars.keys().map(String::as_str))
                })
            }
            Some((axis, name)) if is_identifier(axis) && is_identifier(name) => {
                Ok(Part::Attribute { axis: axis.to_owned(), name: name.to_owned() })
            }
            _ => Err(Diagnostic::new(format!("`{text}` is not an expression")).help(
                "an expression is `${{ axis }}`, `${{ axis.attribute }}` or `${{ vars.name }}`",
            )),
        }
    }
}

/// Whether `text` can name an axis, an attribute or a variable.
pub(super) fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

/// Refuses a key that an expression could not name.
pub(super) fn check_identifier(key: &str, span: &Span, what: &str) -> Result<()> {
    if is_identifier(key) {
        return Ok(());
    }
    Err(span.error(format!("`{key}` cannot name {what}")).help("use letters, digits, `_` and `-`"))
}
