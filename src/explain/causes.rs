//! Compares a cell with an earlier result, and follows each input that differs to the first cause.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::earlier::{EarlierResults, Past};
use super::explanation::{About, Reason};
use super::{entries, fields, files};
use crate::exec::Part;
use crate::model::derivation::{Derivation, Script};
use crate::model::digest::Digest;
use crate::model::event::Status;
use crate::model::fault::Result;
use crate::model::tree::{Name, Node, TreePath};
use crate::plan::{self, Edge, Input, NodeId, Work};
use crate::recipe::{Cell, Kind};
use crate::schedule::{CellResult, Context, Run, UNKNOWN};

fn inputs_of(past: &Past) -> BTreeMap<String, Node> {
    Deserialize::deserialize(&past.fields["inputs"]).unwrap_or_default()
}

pub(super) struct Causes<'a, 'e> {
    pub(super) cx: &'a Context<'a>,
    pub(super) run: &'a Run,
    pub(super) earlier: &'e mut EarlierResults<'a>,
    /// Each change of an input is explained once, however many ways lead to it.
    pub(super) followed: foldhash::HashSet<(Edge, Option<Node>)>,
}

impl<'a> Causes<'a, '_> {
    /// The task to explain: the cell's first that has no result, or else its first.
    fn task(&self, id: NodeId) -> Option<(&'a str, &'a Derivation)> {
        let result = self.run.cell(id)?;
        let is_open = |(_, derivation): &&(String, std::sync::Arc<Derivation>)| {
            let key = derivation.key();
            result.hits.iter().all(|hit| hit.key != key)
        };
        let tasks = &result.derivations;
        let (label, derivation) = tasks.iter().find(is_open).or(tasks.first())?;
        Some((label, derivation))
    }

    /// Compares the cell with the last result that it had in another state.
    pub(super) fn since_last(&mut self, id: NodeId) -> Result<(Option<Past>, Vec<Reason>)> {
        let (node, task) = (&self.run.graph[id], self.task(id));
        let label = match task {
            Some((label, _)) if node.kind != Kind::Diff => label.to_owned(),
            _ => node.label(),
        };
        let is_open = self.run.cell(id).and_then(CellResult::usable).is_none();
        let now = task.map(|(_, derivation)| fields::of(&derivation.encode()));
        let (same, other): (Vec<Past>, _) = (self.earlier.of(&label)?.into_iter())
            .partition(|past| now.as_ref().is_some_and(|now| fields::are_alike(&past.fields, now)));
        let mut reasons = Vec::new();
        if let Some(same) = same.first().filter(|_| is_open && node.kind != Kind::Bench) {
            reasons.push(Reason::note(why_not_reused(same)));
        }
        let Some(past) = other.into_iter().next() else {
            if reasons.is_empty() {
                reasons.push(Reason::note(self.earlier.nothing_found(is_open)));
            }
            return Ok((None, reasons));
        };
        reasons.extend(self.compare(id, &past)?);
        Ok((Some(past), reasons))
    }

    /// All that differs between the cell as it is and one of its earlier results.
    fn compare(&mut self, id: NodeId, past: &Past) -> Result<Vec<Reason>> {
        let (node, task) = (&self.run.graph[id], self.task(id));
        // A diff that is yet to compare its partitions has no derivation for the whole.
        let task = task.filter(|(label, _)| node.kind != Kind::Diff || *label == node.label());
        let mut reasons = task.map_or_else(Vec::new, |(_, derivation)| {
            fields::differences(&past.fields, &fields::of(&derivation.encode()))
        });
        match (&node.work, task) {
            (Work::Script(planned), Some((_, Derivation::Script(now)))) => {
                reasons.extend(self.root(&planned.root, &now.root, past)?);
                reasons.extend(self.inputs(planned, now, past)?);
            }
            (Work::Diff(diff), _) => reasons.extend(self.partitions(&node.label(), diff, past)?),
            _ => {}
        }
        Ok(reasons)
    }

    /// A derivation has no names for its layers, so an old one is known by the cell that made it.
    fn root(&mut self, layers: &[Input], now: &[Digest], past: &Past) -> Result<Vec<Reason>> {
        let then: Vec<Digest> = Deserialize::deserialize(&past.fields["root"]).unwrap_or_default();
        let mut gone: Vec<Digest> = then.iter().filter(|old| !now.contains(old)).copied().collect();
        let (mut reasons, mut unmatched) = (Vec::new(), Vec::new());
        for (layer, _) in layers.iter().zip(now).filter(|(_, new)| !then.contains(new)) {
            match self.earlier_layer(layer, &gone)? {
                Some(at) => reasons.extend(self.input(layer, &Node::Dir(gone.remove(at)), past)?),
                None => unmatched.push(layer),
            }
        }
        if unmatched.len() == gone.len() {
            for (layer, old) in unmatched.drain(..).zip(gone.drain(..)) {
                reasons.extend(self.input(layer, &Node::Dir(old), past)?);
            }
        }
        let about_root = |text| Reason::new(About::Field, "root", text);
        for edge in unmatched.into_iter().flat_map(Input::edges) {
            let label = self.run.graph.label(edge);
            reasons.push(about_root(format!("`{label}` is new in the root")));
        }
        for old in gone {
            reasons.push(about_root(format!("the layer {} has left the root", old.short())));
        }
        if reasons.is_empty() && then != now && !now.contains(&UNKNOWN) {
            reasons.push(about_root("the root has its layers in another order".into()));
        }
        Ok(reasons)
    }

    fn earlier_layer(&mut self, layer: &Input, old: &[Digest]) -> Result<Option<usize>> {
        let Input::One(edge) = layer else { return Ok(None) };
        for past in self.earlier.of(&self.run.graph[edge.node].label())? {
            if let Some(Node::Dir(part)) = self.earlier.part(&past, &edge.sub_path)?
                && let Some(at) = old.iter().position(|old| *old == part)
            {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }

    fn inputs(&mut self, planned: &plan::Script, now: &Script, past: &Past) -> Result<Vec<Reason>> {
        let (mut then, mut reasons) = (inputs_of(past), Vec::new());
        let about = |name: &str, how: &str| {
            Reason::new(About::Field, format!("inputs.{name}"), format!("/in/{name} {how}"))
        };
        for (name, input) in &planned.inputs {
            let name = String::from_utf8_lossy(name.as_bytes());
            match then.remove(&*name) {
                None => reasons.push(about(&name, "is new")),
                Some(old) if now.inputs.get(&*name) == Some(&old) => {}
                Some(old) => match self.input(input, &old, past)? {
                    none if none.is_empty() => reasons.push(about(&name, "changed")),
                    found => reasons.extend(found),
                },
            }
        }
        reasons.extend(then.keys().map(|name| about(name, "is gone")));
        Ok(reasons)
    }

    /// `user` is the earlier result that was given `old`.
    fn input(&mut self, input: &Input, old: &Node, user: &Past) -> Result<Vec<Reason>> {
        let (entries, old) = match (input, old) {
            (Input::One(edge), _) => return Ok(Vec::from_iter(self.follow(edge, Some(old))?)),
            (Input::Gather(entries), Node::Dir(old)) => (entries, *old),
            _ => return Ok(Vec::new()),
        };
        let mut reasons = Vec::new();
        for (path, edge) in entries.iter() {
            let label = self.run.graph.label(edge);
            match self.cx.store.node_at(old, &path[..].into()) {
                Ok(part) => reasons.extend(self.follow(edge, Some(&part))?),
                // A gathered folder is listed only on the machine that gathered it.
                Err(error) if error.is_missing() => {
                    let part = self.part_before(edge, user)?;
                    reasons.extend(self.follow(edge, part.as_ref())?);
                }
                Err(_) => {
                    reasons.push(Reason::new(About::Step, &label, format!("`{label}` is new")))
                }
            }
        }
        let is_kept = |name: &Name| entries.iter().any(|(path, _)| path.first() == Some(name));
        let listing = self.cx.store.dir(old)?.unwrap_or_default();
        reasons.extend((listing.0.keys().filter(|name| !is_kept(name))).map(|name| {
            Reason::new(About::File, name, format!("the gathered value {name} is gone"))
        }));
        Ok(reasons)
    }

    /// What `edge` named when `user` ran, going by the clock.
    fn part_before(&mut self, edge: &Edge, user: &Past) -> Result<Option<Node>> {
        let history = self.earlier.of(&self.run.graph[edge.node].label())?;
        let before = history.iter().find(|past| past.record.finished <= user.record.finished);
        before.map_or(Ok(None), |past| self.earlier.part(past, &edge.sub_path))
    }

    /// `merged` is an earlier result of the diff, which lists the comparisons of that time.
    fn partitions(&mut self, label: &str, diff: &plan::Diff, merged: &Past) -> Result<Vec<Reason>> {
        let parts: Vec<Part> =
            Deserialize::deserialize(&merged.fields["parameters"]["diff"]["parts"])
                .unwrap_or_default();
        let named = |part: Part| (Cell::from_iter(part.cell).label(&part.head), part.compared.ok());
        let mut then: BTreeMap<String, Option<Digest>> = parts.into_iter().map(named).collect();
        let about = |pair: &str, how: &str| {
            let text = format!("the comparison of {pair} {how}");
            Reason::new(About::Field, "parameters.diff.parts", text)
        };
        let mut reasons = Vec::new();
        for partition in &diff.partitions {
            let heads = diff.spec.heads.iter().zip(&partition.heads);
            for (name, &head) in heads.filter(|(_, head)| head.or(partition.base).is_some()) {
                let pair = partition.cell.label(name);
                let Some(output) = then.remove(&pair) else {
                    reasons.push(about(&pair, "is new"));
                    continue;
                };
                let history = self.earlier.of(&format!("{label} ({pair})"))?;
                let compared = history.iter().find(|past| Some(past.record.output) == output);
                let sides = compared.map(inputs_of).unwrap_or_default();
                for (side, node) in [("base", partition.base), ("head", head)] {
                    let Some(node) = node else { continue };
                    let edge = Edge { node, sub_path: TreePath::default() };
                    reasons.extend(self.follow(&edge, sides.get(side))?);
                }
            }
        }
        reasons.extend(then.keys().map(|pair| about(pair, "is gone")));
        Ok(reasons)
    }

    /// Says how an input changed. Returns `None` if `edge` still names `old`.
    fn follow(&mut self, edge: &Edge, old: Option<&Node>) -> Result<Option<Reason>> {
        let (label, result) = (self.run.graph.label(edge), self.run.cell(edge.node));
        let output = result.and_then(|result| result.usable());
        let new = output.and_then(|output| self.cx.store.node_at(output, &edge.sub_path).ok());
        if old.is_some() && old == new.as_ref() {
            return Ok(None);
        }
        let how = match result {
            _ if new.is_some() && old.is_some() => "changed",
            _ if new.is_some() => "is new, or its earlier output is not known",
            Some(it) if it.status == Status::Pending && it.because.is_some() => "may run",
            Some(it) if it.status == Status::Pending => "will run",
            _ => "has no result",
        };
        let mut reason = Reason::new(About::Step, &label, format!("`{label}` {how}"));
        if !self.followed.insert((edge.clone(), old.cloned())) {
            reason.text += ", as above";
        } else if old.is_some() || new.is_none() {
            reason.reasons = self.causes(edge, old, new.as_ref())?;
        }
        Ok(Some(reason))
    }

    fn causes(
        &mut self,
        edge: &Edge,
        old: Option<&Node>,
        new: Option<&Node>,
    ) -> Result<Vec<Reason>> {
        let node = &self.run.graph[edge.node];
        // A published cell has no derivation here to compare.
        if let Some((cell, old)) = self.cx.options.published.get(edge.node.index()).zip(old) {
            return Ok(vec![entries::since(self.cx, cell, &edge.sub_path, old)]);
        }
        let maker = match old {
            Some(old) => self.earlier.maker(&node.label(), &edge.sub_path, old)?,
            None => None,
        };
        let compared = maker.as_ref().map(|maker| self.compare(edge.node, maker));
        let mut reasons = compared.transpose()?.unwrap_or_default();
        let Some((old, new)) = old.zip(new) else {
            return Ok(if reasons.is_empty() { self.since_last(edge.node)?.1 } else { reasons });
        };
        // What a script changed in its output is an effect, and is shown only if no cause was found.
        if node.kind == Kind::Source || reasons.is_empty() {
            if let Some(maker) = &maker {
                self.earlier.fetch_listings(maker)?;
                if matches!(node.work, Work::Script(_)) {
                    reasons.push(Reason::note("it made another output of the same inputs"));
                }
            }
            reasons.extend(files::differences(self.cx, &self.run.graph, edge, old, new)?);
        }
        Ok(reasons)
    }
}

/// Why a result with the cell's present derivation, apart from `--incremental`, is not used.
fn why_not_reused(same: &Past) -> String {
    match &same.failure {
        Some(reason) => format!("it failed last time, and a failure is never cached: {reason}"),
        None if fields::is_tainted(&same.fields) => {
            "its last result was made with --incremental, and serves only runs with that flag"
                .into()
        }
        None => "its last result no longer counts: it is incomplete, or a pin rules it out".into(),
    }
}
