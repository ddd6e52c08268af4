//! Binding: which value a reference means for each axis of the step that it names.

use std::sync::Arc;

use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::tree::TreePath;
use crate::recipe::{
    Axis, AxisValue, Cell, DiffSpec, Kind, Link, Pick, Project, Reference, Role, Step, StepId,
    UNKNOWN, Value, encode,
};

/// A set of cells of one step.
#[derive(Clone, Debug)]
pub(super) struct Binding {
    pub step: StepId,
    /// One for each axis of the step.
    pub picks: Vec<Pick>,
    /// For a diff, the values that its partitions must have.
    pub partitions: Cell,
}

impl Binding {
    pub(super) fn all(project: &Project, step: StepId) -> Self {
        let picks = vec![Pick::All; project.step(step).axes.len()];
        Self { step, picks, partitions: Cell::default() }
    }

    /// Binds a reference from the command line, where an axis that is not named means all its values.
    pub(super) fn of_target(project: &Project, reference: &Reference) -> Result<Self> {
        bind(project, reference, |_, _| Ok(Pick::All))?.checked(project)
    }

    pub(super) fn is_single(&self) -> bool {
        !self.picks.contains(&Pick::All)
    }

    pub(super) fn value_at(&self, position: usize) -> Option<&str> {
        match &self.picks[position] {
            Pick::All => None,
            Pick::One(value) => Some(value),
        }
    }

    /// The values that these cells share, once narrowed to the `first` ones.
    pub(super) fn cell(&self, project: &Project, first: &[Arc<AxisValue>]) -> Cell {
        let step = project.step(self.step);
        let value_at = |at: usize| first.get(at).map(|value| &*value.name).or(self.value_at(at));
        let known =
            step.axis_names().enumerate().filter_map(|(at, axis)| Some((axis, value_at(at)?)));
        known.filter(|(_, value)| !value.contains(UNKNOWN)).chain(self.partitions.iter()).collect()
    }

    pub(super) fn excluded(&self, project: &Project) -> Diagnostic {
        let step = project.step(self.step);
        Diagnostic::new(format!("`{}` has no cell", self.cell(project, &[]).label(&step.name)))
            .note(format!("the `exclude` at {} leaves it out", step.span_of("exclude")))
    }

    fn checked(self, project: &Project) -> Result<Self> {
        if project.step(self.step).excludes(|position| self.value_at(position)) {
            return Err(self.excluded(project));
        }
        Ok(self)
    }
}

/// A cell that holds references. Its axes bind those of the same name.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub project: &'a Project,
    pub step: &'a Step,
    /// May stop short of the step's axes, for the reference of a listed axis.
    pub values: &'a [Arc<AxisValue>],
}

/// The cells that a diff compares.
pub(super) struct Comparison {
    /// The base, then the heads.
    pub sides: Vec<Binding>,
    /// The positions of the axes that make up a partition's cell.
    pub shown: Vec<usize>,
}

impl Holder<'_> {
    /// This cell's own value of `axis`.
    fn pick(&self, axis: &str) -> Option<Pick> {
        self.values.get(self.step.position(axis)?).map(|value| Pick::One(value.name.to_string()))
    }

    /// Adds which cell an error is about.
    pub(super) fn context(&self, error: Diagnostic) -> Diagnostic {
        let (error, cell) = (self.step.context(error), self.step.cell(self.values));
        let known: Cell = cell.iter().filter(|(_, value)| *value != UNKNOWN).collect();
        if known.is_empty() {
            error
        } else {
            error.note(format!("in the cell `{}`", known.label(&self.step.name)))
        }
    }

    pub(super) fn bind(&self, link: &Link) -> Result<Binding> {
        let binding = self.bind_reference(&link.reference).map_err(|error| error.at(&link.span))?;
        let is_source = self.project.step(binding.step).kind == Kind::Source;
        let is_whole_cell = binding.is_single() && link.reference.sub_path.is_empty();
        if link.role == Role::Revision && !(is_source && is_whole_cell) {
            return Err(link
                .span
                .error("`revision` must name one cell of a source, with no sub-path"));
        }
        Ok(binding)
    }

    /// The one cell, and the part of its output, that lists the next axis.
    pub(super) fn bind_listing(&self, written: &Value) -> Result<(Binding, TreePath)> {
        let reference = self.project.listing(self.step, self.values, written)?;
        let binding = self.bind_reference(&reference).map_err(|error| error.at(&written.span))?;
        if !binding.is_single() {
            return Err(written
                .span
                .error("the values of an axis come from one cell, so `*` does not work here"));
        }
        Ok((binding, reference.sub_path))
    }

    fn bind_reference(&self, reference: &Reference) -> Result<Binding> {
        let binding = bind(self.project, reference, |target, position| {
            self.pick(&target.axes[position].name).ok_or_else(|| self.unbound(target, position))
        })?;
        binding.checked(self.project).map_err(|error| {
            error.help(format!("exclude the cells of `{}` that need it", self.step.name))
        })
    }

    fn unbound(&self, target: &Step, position: usize) -> Diagnostic {
        let (name, axis, holder) = (&target.name, &target.axes[position].name, &self.step.name);
        let error = Diagnostic::new(format!("the axis `{axis}` of `{name}` is not bound"));
        let first = target.axes[position].written().and_then(|values| values.keys().next());
        let example = encode(first.map_or("VALUE", |value| value));
        let choose = format!("choose a value with `{name}:{axis}={example}`");
        match self.step.axes.get(self.values.len()) {
            Some(listed) if listed.name == *axis => lists_itself(listed),
            Some(listed) => error.help(format!("put `{axis}` before `{}` in the `matrix` of `{holder}`, or {choose}", listed.name)),
            None => error.help(format!("add `{axis}` to the `matrix` of `{holder}`, {choose}, or gather all with `{name}:{axis}=*`")),
        }
    }

    /// Binds the `of` of a diff. The axes that neither it nor the diff's own cell fix are partitions.
    pub(super) fn compare(
        &self,
        of: &Link,
        spec: &DiffSpec,
        partitions: &Cell,
    ) -> Result<Comparison> {
        let own = |target: &Step, position: usize| {
            Ok(self.pick(&target.axes[position].name).unwrap_or(Pick::All))
        };
        let mut binding = bind(self.project, &of.reference, own)
            .and_then(|binding| binding.checked(self.project))
            .map_err(|error| error.at(&of.span))?;
        let target = self.project.step(binding.step);
        if let Step { name, kind: kind @ (Kind::Diff | Kind::Packages), .. } = target {
            let text = format!("`{name}` is a {kind} step, which has no metrics to compare");
            return Err(of.span.error(text));
        }
        if !of.reference.sub_path.is_empty() {
            let help = "the compared step names its file with `metrics`";
            return Err(of.span.error("`of` takes no sub-path").help(help));
        }
        let along = self.compared_axis(target, &binding, spec)?;
        let shown = self.partition_axes(target, &binding, spec, along)?;
        for (axis, value) in partitions.iter() {
            let is_partition =
                |position: &usize| *position != along && binding.picks[*position] == Pick::All;
            let Some(position) = target.position(axis).filter(is_partition) else {
                let partitions = (0..target.axes.len())
                    .filter(is_partition)
                    .map(|position| &*target.axes[position].name);
                let axes = self.step.axis_names().chain(partitions);
                let what = "axes that select its cells and partitions";
                return Err(no_such_axis(self.step, axis).suggest(axis, what, axes));
            };
            target.axes[position].check_value(value)?;
            binding.picks[position] = Pick::One(value.to_owned());
        }
        let heads = spec.heads.iter().map(|head| ("head", head));
        let sides = [("base", &spec.base)].into_iter().chain(heads).map(|(key, value)| {
            target.axes[along].check_value(value).map_err(|error| {
                error.at(self.step.span_of(key)).note(format!("that is the `{key}` of this diff"))
            })?;
            let mut side = binding.clone();
            side.picks[along] = Pick::One(value.clone());
            Ok(side)
        });
        Ok(Comparison { sides: sides.collect::<Result<_>>()?, shown })
    }

    fn compared_axis(&self, target: &Step, binding: &Binding, spec: &DiffSpec) -> Result<usize> {
        let (axis, span) = (&spec.axis, self.step.span_of("axis"));
        let position = target.position(axis).ok_or_else(|| no_such_axis(target, axis).at(span))?;
        if binding.picks[position] != Pick::All {
            let text = format!("the diff compares along `{axis}`, so it cannot fix that axis");
            return Err(span.error(text).help("take it out of the diff's `matrix` and `of`"));
        }
        Ok(position)
    }

    fn partition_axes(
        &self,
        target: &Step,
        binding: &Binding,
        spec: &DiffSpec,
        along: usize,
    ) -> Result<Vec<usize>> {
        let span = self.step.span_of("group");
        let mut grouped = Vec::new();
        for axis in &spec.group {
            grouped.push(target.position(axis).ok_or_else(|| no_such_axis(target, axis).at(span))?);
            if *axis == spec.axis {
                return Err(span
                    .error(format!("the diff compares along `{axis}`, so it cannot group by it")));
            }
        }
        let is_shown = |position: &usize| {
            *position != along
                && (binding.picks[*position] == Pick::All || grouped.contains(position))
        };
        Ok((0..target.axes.len()).filter(is_shown).collect())
    }
}

/// `unnamed` picks for the axes that the reference does not mention.
fn bind(
    project: &Project,
    reference: &Reference,
    unnamed: impl Fn(&Step, usize) -> Result<Pick>,
) -> Result<Binding> {
    let id = project.step_named(&reference.name)?;
    let step = project.step(id);
    let mut partitions = Vec::new();
    for (axis, pick) in reference.selectors.iter().filter(|(axis, _)| step.position(axis).is_none())
    {
        match pick {
            _ if step.kind != Kind::Diff => return Err(no_such_axis(step, axis)),
            Pick::One(value) => partitions.push((axis.as_str(), value.as_str())),
            Pick::All => {}
        }
    }
    let mut picks = Vec::with_capacity(step.axes.len());
    for (position, axis) in step.axes.iter().enumerate() {
        let pick =
            reference.pick(&axis.name).cloned().map_or_else(|| unnamed(step, position), Ok)?;
        if let Pick::One(value) = &pick {
            axis.check_value(value).map_err(|error| {
                error.note(format!("`{}` takes that axis from {}", step.name, axis.span))
            })?;
        }
        picks.push(pick);
    }
    // The order in which partitions are named must not make another node.
    partitions.sort_unstable();
    Ok(Binding { step: id, picks, partitions: partitions.into_iter().collect() })
}

fn no_such_axis(step: &Step, axis: &str) -> Diagnostic {
    let error = Diagnostic::new(format!("`{}` has no axis `{axis}`", step.name));
    error.suggest(axis, "axes in its `matrix`", step.axis_names())
}

pub(super) fn lists_itself(axis: &Axis) -> Diagnostic {
    axis.span
        .error(format!("the values of the axis `{}` depend on themselves", axis.name))
        .help("the step that lists an axis can neither have that axis nor need a step that has it")
}
