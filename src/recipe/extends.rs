//! The steps and templates of all projects, found by name, and what `extends` gives each of them.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::definition::{Definition, Field, unknown_key};
use super::keys;
use super::spec::Kind;
use super::value::{Data, Entry, Value};
use crate::model::diagnostic::{Diagnostic, Result, Span};

/// The longest chain of `extends`. It bounds the recursion.
const MAX_DEPTH: usize = 64;

/// The tables whose entries are inherited one by one. Any other key is inherited whole.
const MERGED: [&str; 2] = ["env", "inputs"];

/// An included project's position in `Project::included`, or `None` for the project itself.
pub(super) type Owner = Option<usize>;

pub(super) fn owner_of(span: &Span) -> Owner {
    span.file.included.as_ref().map(|included| included.project)
}

#[derive(Default)]
pub(super) struct Definitions {
    /// In the order in which they were read.
    pub all: Vec<Definition>,
    names: HashMap<(Owner, Arc<str>), usize>,
    /// The projects that each one includes.
    includes: HashMap<Owner, Vec<usize>>,
    /// For those that have taken what they extend.
    lineages: HashMap<usize, Lineage>,
}

#[derive(Clone, Copy)]
struct Lineage {
    depth: usize,
    /// A template that extends a step has that step's kind.
    kind: Option<Kind>,
}

impl Definitions {
    pub(super) fn add(&mut self, new: Definition) -> Result<()> {
        let name = (owner_of(&new.span), Arc::clone(&new.name));
        if let Some(first) = self.names.insert(name, self.all.len()) {
            return Err(named_twice(&self.all[first], &new));
        }
        self.all.push(new);
        Ok(())
    }

    /// Lets `owner` see the names of the project that it includes.
    pub(super) fn include(&mut self, owner: Owner, included: usize) {
        self.includes.entry(owner).or_default().push(included);
    }

    /// What `name` can mean in a project: its own definition, or else those of the projects that it
    /// includes. A project never sees the names of one that includes it.
    pub(super) fn find(&self, owner: Owner, name: &str) -> Vec<usize> {
        let name: Arc<str> = name.into();
        let (mut found, mut owners, mut next) = (Vec::new(), IndexSet::from([owner]), 0);
        while let Some(&owner) = owners.get_index(next) {
            match self.names.get(&(owner, Arc::clone(&name))) {
                Some(&id) => found.push(id),
                None => owners
                    .extend(self.includes.get(&owner).into_iter().flatten().map(|&it| Some(it))),
            }
            next += 1;
        }
        found
    }

    /// Gives each definition the keys of all that it extends.
    pub(super) fn inherit_all(&mut self) -> Result<()> {
        (0..self.all.len()).try_for_each(|id| self.inherit(id, &mut Vec::new()).map(drop))
    }

    /// `path` has the definitions that wait for this one.
    fn inherit(&mut self, id: usize, path: &mut Vec<usize>) -> Result<Lineage> {
        let mut lineage = Lineage { depth: 0, kind: self.all[id].kind };
        if self.all[id].bases.is_empty() {
            return Ok(lineage);
        }
        if let Some(known) = self.lineages.get(&id) {
            return Ok(*known);
        }
        path.push(id);
        let mut fields = Vec::new();
        for (name, span) in self.all[id].bases.clone() {
            let base = self.base_named(id, &name).map_err(|error| error.at(&span))?;
            if let Some(start) = path.iter().position(|&waiting| waiting == base) {
                return Err(self.cycle(&path[start..]).at(&span));
            }
            let too_deep = || span.error(format!("`extends` is nested more than {MAX_DEPTH} deep"));
            if path.len() > MAX_DEPTH {
                return Err(too_deep());
            }
            let Lineage { depth, kind } = self.inherit(base, path)?;
            if depth == MAX_DEPTH {
                return Err(too_deep());
            }
            if let Some((own, other)) = lineage.kind.zip(kind).filter(|(own, other)| own != other) {
                let text =
                    format!("a {own} step cannot extend `{name}`, which is for {other} steps");
                let help = "put the keys that both kinds have in a `[template.NAME]`";
                return Err(span
                    .error(text)
                    .note(format!("that is {}", self.all[base].describe()))
                    .help(help));
            }
            lineage = Lineage { depth: lineage.depth.max(depth + 1), kind: lineage.kind.or(kind) };
            check_keys(&self.all[id], &self.all[base], &span)?;
            lay_over(&mut fields, self.all[base].fields.clone())?;
            self.take_axes(id, base);
        }
        path.pop();
        lay_over(&mut fields, std::mem::take(&mut self.all[id].fields))?;
        self.all[id].fields = fields;
        self.lineages.insert(id, lineage);
        Ok(lineage)
    }

    /// An inherited `matrix` means the axes of the file that writes it, where that file has them.
    fn take_axes(&mut self, id: usize, base: usize) {
        let has_matrix = |it: &Definition| it.fields.iter().any(|field| field.key == "matrix");
        let (own, base) = (&self.all[id], &self.all[base]);
        if !has_matrix(own) && has_matrix(base) && !Arc::ptr_eq(&own.axes, &base.axes) {
            let both = own.axes.iter().chain(base.axes.iter());
            let axes = both.map(|(name, axis)| (Arc::clone(name), Arc::clone(axis))).collect();
            self.all[id].axes = Arc::new(axes);
        }
    }

    fn base_named(&self, id: usize, name: &str) -> Result<usize> {
        let Definition { span, kind, .. } = &self.all[id];
        match self.find(owner_of(span), name)[..] {
            [base] => Ok(base),
            [first, second, ..] => {
                let [first, second] = [first, second].map(|id| self.all[id].describe());
                let error = Diagnostic::new(format!("two included projects have a `{name}`"));
                Err(error.note(format!("they are {first} and {second}")))
            }
            [] => {
                let fits = |other: &&Definition| {
                    (other.kind.is_none() || other.kind == *kind) && other.name != self.all[id].name
                };
                let names = self.all.iter().filter(fits).map(|other| &*other.name);
                let names = names.filter(|name| !self.find(owner_of(span), name).is_empty());
                let error = Diagnostic::new(format!("no template or step is named `{name}`"));
                Err(error.suggest(name, "names that it can extend", names))
            }
        }
    }

    fn cycle(&self, members: &[usize]) -> Diagnostic {
        let first = &self.all[members[0]].name;
        let place = |&id: &usize| format!("{} ({})", self.all[id].name, self.all[id].span);
        let places: Vec<String> = members.iter().map(place).collect();
        Diagnostic::new(format!("`{first}` extends itself"))
            .note(format!("the cycle is {} -> {first}", places.join(" -> ")))
    }
}

pub(super) fn named_twice(first: &Definition, second: &Definition) -> Diagnostic {
    let what = if first.kind.and(second.kind).is_some() { "steps" } else { "steps or templates" };
    (second.span.error(format!("two {what} are named `{}`", second.name)))
        .note(format!("the other is {}", first.describe()))
        .help("names are unique in a project, across kinds and files")
}

/// Refuses a key of `base` that the kind of `heir` does not have. `extends` stands at `span`.
fn check_keys(heir: &Definition, base: &Definition, span: &Span) -> Result<()> {
    let Some(kind) = heir.kind else { return Ok(()) };
    let is_foreign = |field: &&Field| keys::of_kind(kind).all(|known| known.name != field.key);
    let Some(field) = base.fields.iter().find(is_foreign) else { return Ok(()) };
    Err(unknown_key(Some(kind), &heir.name, field.key, false)
        .at(&field.key_span)
        .note(format!("`{}` extends `{}` at {span}", heir.name, base.name)))
}

fn lay_over(lower: &mut Vec<Field>, upper: Vec<Field>) -> Result<()> {
    for mut field in upper {
        let Some(old) = lower.iter_mut().find(|old| old.key == field.key) else {
            lower.push(field);
            continue;
        };
        if MERGED.contains(&field.key) {
            field.value.data = merged(&old.value, &field.value)?;
        }
        *old = field;
    }
    Ok(())
}

fn merged(lower: &Value, upper: &Value) -> Result<Data> {
    let both = lower.entries()?.iter().chain(upper.entries()?);
    let entries: indexmap::IndexMap<&str, &Entry> = both.map(|it| (&*it.key, it)).collect();
    Ok(Data::Table(entries.into_values().cloned().collect()))
}
