//! A step as its recipe writes it: the keys are checked, and the values wait for a cell.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeString, DeValue};

use super::axis::{Axis, AxisValue};
use super::cell::Cell;
use super::keys::{self, ORIGINS, STEP_KEYS};
use super::link::Link;
use super::matrix::Pattern;
use super::scope::Scope;
use super::spec::{Kind, Spec};
use super::value::{OPEN, Reader, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span, quoted};

/// Far more than a matrix needs; it bounds the recursion over one.
const MAX_AXES: usize = 64;

/// The axes that a file can see.
pub(super) type Axes = IndexMap<Arc<str>, Arc<Axis>>;

/// A position in [`Project::steps`](super::Project::steps).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StepId(pub usize);

#[derive(Debug)]
pub(crate) struct Step {
    pub name: Arc<str>,
    pub kind: Kind,
    /// Where the name stands.
    pub span: Span,
    /// Its `matrix`.
    pub axes: Vec<Arc<Axis>>,
    exclude: Vec<Pattern>,
    fields: Vec<(&'static str, Value)>,
    /// Set once evaluation has shown that all cells have the same.
    pub(super) shared_spec: OnceLock<Spec>,
    pub(super) shared_links: OnceLock<Arc<[Link]>>,
}

impl Step {
    pub(super) fn parse(
        kind: Kind,
        (name, body): (&Spanned<DeString<'_>>, &Spanned<DeValue<'_>>),
        reader: &Reader,
        axes: &Axes,
        vars: &[Value],
    ) -> Result<Self> {
        let span = reader.span(name);
        let name: &str = name.get_ref();
        check_name(name).map_err(|error| error.at(&span))?;
        let table = reader
            .table(body)
            .map_err(|error| error.note(format!("a step starts with `[{kind}.NAME]`")))?;
        let mut fields = Vec::with_capacity(table.len());
        for (key, value) in table {
            let Some(known) = keys::of_kind(kind).find(|known| known.name == key.get_ref()) else {
                let error = unknown_key(kind, name, key.get_ref(), value.get_ref());
                return Err(error.at(&reader.span(key)));
            };
            if matches!(known.name, "run" | "shell") {
                refuse_expression(known.name, value, reader)?;
            }
            fields.push((known.name, reader.value(value)?));
        }
        let mut step = Self {
            name: name.into(),
            kind,
            span,
            axes: Vec::new(),
            exclude: Vec::new(),
            fields,
            shared_spec: OnceLock::new(),
            shared_links: OnceLock::new(),
        };
        step.check_presence()?;
        step.axes = step.read_matrix(axes, vars)?;
        step.exclude = step.read_exclude(vars)?;
        Ok(step)
    }

    pub(super) fn field(&self, key: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Where the value of `key` stands, or else the step's name.
    pub(crate) fn span_of(&self, key: &str) -> &Span {
        self.field(key).map_or(&self.span, |value| &value.span)
    }

    pub(crate) fn axis_names(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().map(|axis| &*axis.name)
    }

    /// The position of an axis in the matrix.
    pub(crate) fn position(&self, axis: &str) -> Option<usize> {
        self.axis_names().position(|name| name == axis)
    }

    /// Pairs the axes with their `values`.
    pub(crate) fn cell(&self, values: &[Arc<AxisValue>]) -> Cell {
        let pairs = self.axes.iter().zip(values);
        pairs.map(|(axis, value)| (Arc::clone(&axis.name), Arc::clone(&value.name))).collect()
    }

    /// Whether `exclude` leaves out every cell with these values; `None` is a value that is still open.
    pub(crate) fn excludes<'a>(&self, value_at: impl Fn(usize) -> Option<&'a str>) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(&value_at))
    }

    /// The combinations of the written axes, before `exclude`.
    pub(super) fn combinations(&self) -> usize {
        let written = self.axes.iter().filter_map(|axis| axis.written());
        written.fold(1, |count, values| count.saturating_mul(values.len()))
    }

    fn check_presence(&self) -> Result<()> {
        let lacks = |key: &&&str| self.field(key).is_none();
        let missing = |key: &str| {
            let known = keys::of_kind(self.kind).find(|known| known.name == key);
            let about = known.map_or("", |known| known.about);
            self.span
                .error(format!("the {} step `{}` has no `{key}`", self.kind, self.name))
                .help(format!("`{key}`: {about}"))
        };
        if let Some(key) = keys::required(self.kind).iter().find(lacks) {
            return Err(missing(key));
        }
        if self.kind != Kind::Source {
            return Ok(());
        }
        let choices =
            || format!("a source has one of {}", quoted(ORIGINS.iter().map(|(name, ..)| *name)));
        let Some((origin, needs, _)) = ORIGINS.iter().find(|(name, ..)| self.field(name).is_some())
        else {
            let text = format!("the source `{}` does not say where it comes from", self.name);
            return Err(self.span.error(text).help(choices()));
        };
        for (other, needs, allows) in ORIGINS.iter().filter(|(name, ..)| name != origin) {
            let mut keys = [other].into_iter().chain(*needs).chain(*allows);
            if let Some(key) = keys.find(|key| !lacks(key)) {
                let help =
                    if key == other { choices() } else { format!("`{key}` goes with `{other}`") };
                let text = format!("`{key}` does not go with `{origin}`");
                return Err(self.span_of(key).error(text).help(help));
            }
        }
        needs.iter().find(lacks).map_or(Ok(()), |key| Err(missing(key)))
    }

    fn read_matrix(&self, known: &Axes, vars: &[Value]) -> Result<Vec<Arc<Axis>>> {
        let Some(matrix) = self.field("matrix") else { return Ok(Vec::new()) };
        if matrix.find_table().is_some() {
            return Err(matrix.expected("a list of axes").help(
                "give the values under `[axes]`, and name the axes here: `matrix = [\"tier\"]`",
            ));
        }
        let scope = Scope::new(vars, &[], &[]);
        let mut axes: Vec<Arc<Axis>> = Vec::new();
        for item in scope.items(matrix)? {
            let name = scope.text(item)?;
            let axis = known.get(&*name).ok_or_else(|| {
                item.span
                    .error(format!("no axis is named `{name}`"))
                    .note("a recipe sees its own [axes] and those of frit.toml")
                    .suggest(&name, "axes", known.keys().map(|name| &**name))
            })?;
            if axes.iter().any(|other| other.name == axis.name) {
                return Err(item.span.error(format!("the axis `{name}` is listed twice")));
            }
            if axes.len() == MAX_AXES {
                return Err(item.span.error(format!("a matrix may have at most {MAX_AXES} axes")));
            }
            axes.push(Arc::clone(axis));
        }
        Ok(axes)
    }

    fn read_exclude(&self, vars: &[Value]) -> Result<Vec<Pattern>> {
        let Some(exclude) = self.field("exclude") else { return Ok(Vec::new()) };
        let scope = Scope::new(vars, &[], &[]);
        let mut patterns = Vec::new();
        for table in scope.items(exclude)? {
            if table.entries()?.is_empty() {
                return Err(table.span.error("an empty entry would exclude every cell"));
            }
            patterns.push(Pattern::parse(&scope, table, &self.axes)?);
        }
        Ok(patterns)
    }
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

fn unknown_key(kind: Kind, step: &str, key: &str, value: &DeValue<'_>) -> Diagnostic {
    let error = Diagnostic::new(format!("a {kind} step has no key `{key}`"));
    let error = error.suggest(key, "keys", keys::of_kind(kind).map(|key| key.name));
    let others = STEP_KEYS.iter().filter(|known| known.name == key);
    let owners: Vec<&str> =
        others.flat_map(|known| known.kinds).map(|kind| kind.as_str()).collect();
    if !owners.is_empty() {
        error.note(format!("`{key}` belongs to steps of the kind {}", quoted(owners)))
    } else if value.is_table() && key.starts_with(|c: char| c.is_ascii_digit()) {
        error.help(format!("a name with a dot needs quotes: `[{kind}.\"{step}.{key}\"]`"))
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
