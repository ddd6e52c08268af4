//! A step as its recipe writes it: the keys are checked, and the values wait for a cell.

use std::sync::{Arc, OnceLock};

use super::axis::{Axis, AxisValue};
use super::cell::Cell;
use super::definition::{Axes, Definition};
use super::keys::{self, ORIGINS};
use super::link::Link;
use super::matrix::Pattern;
use super::scope::Scope;
use super::spec::{Kind, Spec};
use super::value::{Data, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span, quoted};
use crate::model::included::Included;

/// Far more than a matrix needs; it bounds the recursion over one.
const MAX_AXES: usize = 64;
/// A matrix of up to this many cells is sampled in full.
const FIRST_CELLS: usize = 256;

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
    /// What it extends.
    bases: Vec<String>,
    /// Set once evaluation has shown that all cells have the same.
    pub(super) shared_spec: OnceLock<Spec>,
    pub(super) shared_links: OnceLock<Arc<[Link]>>,
}

impl Step {
    /// Takes the fields of `definition`, which has inherited its own. `suite` is its project's.
    pub(super) fn new(
        kind: Kind,
        definition: &mut Definition,
        suite: Option<&Value>,
        vars: &[Value],
    ) -> Result<Self> {
        let fields = definition.fields.drain(..).map(|field| (field.key, field.value));
        let mut step = Self {
            name: Arc::clone(&definition.name),
            kind,
            span: definition.span.clone(),
            axes: Vec::new(),
            exclude: Vec::new(),
            fields: fields.collect(),
            bases: definition.bases.iter().map(|(name, _)| name.clone()).collect(),
            shared_spec: OnceLock::new(),
            shared_links: OnceLock::new(),
        };
        if step.lacks_suite() {
            step.fields.extend(suite.map(|suite| ("suite", suite.clone())));
        }
        step.check_presence().map_err(|error| step.context(error))?;
        step.axes =
            step.read_matrix(&definition.axes, vars).map_err(|error| step.context(error))?;
        step.exclude = step.read_exclude(vars).map_err(|error| step.context(error))?;
        Ok(step)
    }

    /// Whether it takes from a Debian suite, and names none.
    fn lacks_suite(&self) -> bool {
        let has = |key| self.field(key).is_some();
        !has("suite") && (has("debian") || self.kind == Kind::Packages && !has("conda"))
    }

    /// Adds which step an error is about, since a value that it inherits stands elsewhere.
    pub(crate) fn context(&self, error: Diagnostic) -> Diagnostic {
        if self.bases.is_empty() {
            return error;
        }
        let bases = quoted(self.bases.iter().map(String::as_str));
        error.note(format!("in the step `{}` at {}, which extends {bases}", self.name, self.span))
    }

    /// Set for a step of an included project.
    pub(crate) fn included(&self) -> Option<&Included> {
        self.span.file.included.as_ref()
    }

    /// Where its name and its values stand. The entries of a merged table are each from their own file.
    pub(super) fn spans(&self) -> impl Iterator<Item = &Span> {
        let values = self.fields.iter().map(|(_, value)| value);
        let entries = values.clone().flat_map(|value| match &value.data {
            Data::Table(entries) => &entries[..],
            _ => &[],
        });
        values.chain(entries.map(|entry| &entry.value)).map(|value| &value.span).chain([&self.span])
    }

    pub(super) fn field(&self, key: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.field(key).is_some()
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

    /// Calls `visit` for the cells that stand for the step. A listed axis has just [`AxisValue::unknown`].
    pub(crate) fn for_sample(
        &self,
        mut visit: impl FnMut(&[Arc<AxisValue>]) -> Result<()>,
    ) -> Result<()> {
        let domain = |axis: &Arc<Axis>| match axis.written() {
            Some(values) => values.values().cloned().collect(),
            None => vec![Arc::new(AxisValue::unknown())],
        };
        let domains: Vec<Vec<Arc<AxisValue>>> = self.axes.iter().map(domain).collect();
        let mut seen: Vec<Vec<bool>> =
            domains.iter().map(|domain| vec![false; domain.len()]).collect();
        let mut indices = vec![0; domains.len()];
        let mut visited = 0;
        loop {
            let is_new = visited < FIRST_CELLS
                || indices.iter().zip(&seen).any(|(&index, seen)| !seen[index]);
            if is_new && !self.excludes(|position| Some(&domains[position][indices[position]].name))
            {
                indices.iter().zip(&mut seen).for_each(|(&index, seen)| seen[index] = true);
                visited += 1;
                let value = |(&index, domain): (&usize, &Vec<_>)| Arc::clone(&domain[index]);
                visit(&indices.iter().zip(&domains).map(value).collect::<Vec<_>>())?;
            }
            let Some(position) = (0..domains.len())
                .rfind(|&position| indices[position] + 1 < domains[position].len())
            else {
                return Ok(());
            };
            indices[position] += 1;
            indices[position + 1..].fill(0);
        }
    }

    fn check_presence(&self) -> Result<()> {
        let lacks = |key: &&&str| self.field(key).is_none();
        let missing = |key: &str| {
            let known = keys::of_kind(self.kind).find(|known| known.name == key);
            let about = known.map_or("", |known| known.about);
            let default =
                if key == "suite" { " `suite` under `[project]` gives it a default." } else { "" };
            self.span
                .error(format!("the {} step `{}` has no `{key}`", self.kind, self.name))
                .help(format!("`{key}`: {about}{default}"))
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
