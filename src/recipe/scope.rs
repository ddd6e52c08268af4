//! Filling in expressions, for one cell.

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use super::axis::{Axis, AxisValue};
use super::reference::{HOLE, Reference};
use super::value::{Data, Part, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span};

/// Variables and attributes may hold expressions of their own, to this depth.
const MAX_DEPTH: usize = 16;
/// The bytes that the expressions of one cell may yield; without a bound, ten short lines could ask for terabytes.
const MAX_BYTES: usize = 64 << 20;
/// What one expression or list item counts as, so that empty ones are bounded too.
const ITEM_BYTES: usize = 16;

/// What expressions can name.
pub(super) struct Scope<'a> {
    vars: &'a [Value],
    axes: &'a [Arc<Axis>],
    values: &'a [Arc<AxisValue>],
    spent: Cell<usize>,
    read_axis: Cell<bool>,
    guessed: Cell<bool>,
}

/// What an expression stands for.
enum Meaning<'a> {
    Text(&'a str),
    Value(&'a Value),
}

impl<'a> Scope<'a> {
    /// `values` may be shorter than `axes`: a listed axis sees only those before it.
    pub(super) fn new(
        vars: &'a [Value],
        axes: &'a [Arc<Axis>],
        values: &'a [Arc<AxisValue>],
    ) -> Self {
        let (spent, read_axis, guessed) = Default::default();
        Self { vars, axes, values, spent, read_axis, guessed }
    }

    /// Whether anything read so far depends on the cell.
    pub(super) fn read_axis(&self) -> bool {
        self.read_axis.get()
    }

    /// Whether a stand-in for a listed axis was read since this was last asked.
    pub(super) fn take_guessed(&self) -> bool {
        self.guessed.take()
    }

    /// The cell's values, for a reader whose result depends on them.
    pub(super) fn values(&self) -> &'a [Arc<AxisValue>] {
        self.read_axis.set(true);
        self.values
    }

    /// Follows a string that is exactly one expression to the value that it names.
    pub(super) fn resolve(&self, mut value: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_DEPTH {
            let Data::Template(parts) = &value.data else { return Ok(value) };
            let [part] = parts.as_slice() else { return Ok(value) };
            match self.meaning(part, &value.span)? {
                Meaning::Value(named) => value = named,
                Meaning::Text(_) => return Ok(value),
            }
        }
        Err(too_deep(&value.span))
    }

    pub(super) fn text(&self, value: &'a Value) -> Result<Cow<'a, str>> {
        if let Data::Text(text) | Data::Plain(text) = &value.data {
            return Ok(Cow::Borrowed(text));
        }
        let mut text = String::new();
        self.append(&mut text, value, 0)?;
        Ok(Cow::Owned(text))
    }

    /// The items of a list, with lists that expressions name spliced in. One value is a list of one.
    pub(super) fn items(&self, value: &'a Value) -> Result<Vec<&'a Value>> {
        let mut items = Vec::new();
        self.splice(&mut items, value, 0)?;
        Ok(items)
    }

    /// Parses a reference, and only then fills in its expressions.
    pub(super) fn reference(&self, value: &'a Value) -> Result<Reference> {
        let value = self.resolve(value)?;
        let mut skeleton = String::new();
        let mut fillings = Vec::new();
        match &value.data {
            Data::Text(text) => skeleton.push_str(text),
            Data::Template(parts) => {
                for part in parts {
                    if let Part::Literal(text) = part {
                        skeleton.push_str(text);
                    } else {
                        skeleton.push(HOLE);
                        let mut filling = String::new();
                        self.append_part(&mut filling, part, &value.span, 0)?;
                        fillings.push(filling);
                    }
                }
            }
            Data::Plain(text) => {
                skeleton.push(HOLE);
                fillings.push(text.to_string());
            }
            Data::List(_) | Data::Table(_) => return Err(value.expected("a reference to a step")),
        }
        Reference::parse_with(&skeleton, fillings).map_err(|error| error.at(&value.span))
    }

    fn splice(&self, items: &mut Vec<&'a Value>, value: &'a Value, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(too_deep(&value.span));
        }
        self.spend(ITEM_BYTES, &value.span)?;
        let value = self.resolve(value)?;
        match &value.data {
            Data::List(list) => {
                return list.iter().try_for_each(|item| self.splice(items, item, depth + 1));
            }
            Data::Text(text) | Data::Plain(text) => self.spend(text.len(), &value.span)?,
            Data::Template(_) | Data::Table(_) => {}
        }
        items.push(value);
        Ok(())
    }

    fn append(&self, out: &mut String, value: &'a Value, depth: usize) -> Result<()> {
        match &value.data {
            Data::Text(text) | Data::Plain(text) => self.push(out, text, &value.span),
            Data::Template(_) if depth > MAX_DEPTH => Err(too_deep(&value.span)),
            Data::Template(parts) => {
                parts.iter().try_for_each(|part| self.append_part(out, part, &value.span, depth))
            }
            Data::List(_) | Data::Table(_) => Err(value.expected("a string")),
        }
    }

    fn append_part(
        &self,
        out: &mut String,
        part: &'a Part,
        span: &Span,
        depth: usize,
    ) -> Result<()> {
        match self.meaning(part, span)? {
            Meaning::Text(text) => self.push(out, text, span),
            Meaning::Value(Value { data: Data::List(_), span: list }) => Err(span
                .error("this expression names a list, where a string is needed")
                .note(format!("the list is at {list}"))),
            Meaning::Value(value) => self.append(out, value, depth + 1),
        }
    }

    fn push(&self, out: &mut String, text: &str, span: &Span) -> Result<()> {
        self.spend(ITEM_BYTES + text.len(), span)?;
        out.push_str(text);
        Ok(())
    }

    fn spend(&self, bytes: usize, span: &Span) -> Result<()> {
        self.spent.set(self.spent.get() + bytes);
        if self.spent.get() > MAX_BYTES {
            return Err(span.error("the expressions of one cell yield more than 64 MiB"));
        }
        Ok(())
    }

    fn meaning(&self, part: &'a Part, span: &Span) -> Result<Meaning<'a>> {
        match part {
            Part::Literal(text) | Part::Quoted(text) => Ok(Meaning::Text(text)),
            Part::Var(index) => Ok(Meaning::Value(&self.vars[*index])),
            Part::Axis(axis) => Ok(Meaning::Text(&self.axis_value(axis, span)?.name)),
            Part::Attribute { axis, name } => {
                let value = self.axis_value(axis, span)?;
                if value.is_unknown {
                    return Ok(Meaning::Text(&value.name));
                }
                value.attribute(name).map(Meaning::Value).ok_or_else(|| {
                    let text = format!(
                        "the value `{}` of the axis `{axis}` has no attribute `{name}`",
                        value.name
                    );
                    let known = value.attribute_names();
                    span.error(text).suggest(name, "attributes of that value", known)
                })
            }
        }
    }

    fn axis_value(&self, axis: &str, span: &Span) -> Result<&'a AxisValue> {
        let Some(position) = self.axes.iter().position(|known| &*known.name == axis) else {
            let error = span.error(format!("the axis `{axis}` has no value here"));
            let names = self.axes.iter().map(|known| &*known.name);
            return Err(match self.axes {
                [] => error.help(format!("an axis has a value in a step whose `matrix` lists it; a variable is written `vars.{axis}`")),
                _ => error.suggest(axis, "axes in this step's `matrix`", names),
            });
        };
        let value = self.values().get(position).ok_or_else(|| {
            span.error(format!("the axis `{axis}` has no value yet"))
                .help("a listed axis can use only the axes that stand before it in `matrix`")
        })?;
        self.guessed.set(self.guessed.get() || value.is_unknown);
        Ok(value)
    }
}

fn too_deep(span: &Span) -> Diagnostic {
    span.error(format!("values are nested more than {MAX_DEPTH} deep"))
        .help("does a variable or an attribute name itself?")
}
