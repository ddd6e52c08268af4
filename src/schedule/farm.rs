//! Tasks that go to a farm: scripts, and the comparisons of diffs.
//!
//! Sources, packages and `fetch` steps stay here, with the network and the lock. So does the
//! merging of a diff, whose parts the client reads anyway.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::cells::{Demand, State};
use super::needs::Need;
use super::pool::Lane;
use super::tasks::{Action, Done, Failed, Outcome, Slot, Task};
use super::work;
use super::{Context, Goal, Scheduler, Settled};
use crate::exec::Compare;
use crate::farm::{self, Farm, Order, Piece, Place, Receipt, Step};
use crate::model::derivation::Derivation;
use crate::model::event::{Event, Status};
use crate::model::fault::{Blame, Fault};
use crate::model::record::REPORT;
use crate::model::tree::{Name, Node};
use crate::plan::{NodeId, Work};
use crate::recipe::Kind;
use crate::store::Hit;

impl<'a> Scheduler<'a> {
    /// The farm that runs the cell's script, and what the script asks of a worker.
    pub(super) fn on_farm(&self, id: NodeId) -> Option<(&'a Farm<'a>, Place)> {
        let (farm, node) = (self.cx.farm?, &self.graph()[id]);
        let Work::Script(script) = &node.work else { return None };
        let may_emulate = farm.options.emulate && node.kind != Kind::Bench;
        let is_attended = matches!(self.goal, Goal::Inputs) && self.cells[id.index()].selected;
        let is_here = node.kind == Kind::Fetch || is_attended;
        (!is_here).then(|| (farm, Place::of(&script.spec, may_emulate)))
    }

    /// Gives the task back if it is to run here.
    pub(super) fn send_to_farm(&mut self, task: Arc<Task>) -> Option<Arc<Task>> {
        let place = match &*task.derivation {
            Derivation::Script(_) => self.on_farm(task.node).map(|(_, place)| place),
            Derivation::Builtin(builtin) => Compare::is(builtin).then(Place::default),
        };
        let (Some(farm), Some(place)) = (self.cx.farm, place) else { return Some(task) };
        self.send(farm, place, vec![task], Self::publish);
        None
    }

    /// One order for each kind of place. The sides of a comparison go to a worker that suits all.
    pub(super) fn send_benches(&mut self, farm: &'a Farm<'a>, tasks: Vec<Arc<Task>>) {
        let placed = tasks.iter().filter_map(|task| Some((task.node, self.on_farm(task.node)?.1)));
        let mut places: HashMap<NodeId, Place> = placed.collect();
        for partition in self.partitions() {
            let sides = || partition.sides().filter_map(|side| places.get(&side));
            let labels: Vec<String> = sides().flat_map(|place| place.labels.clone()).collect();
            for side in partition.sides() {
                places.entry(side).and_modify(|place| place.labels.extend(labels.clone()));
            }
        }
        let mut orders = indexmap::IndexMap::<Place, Vec<_>>::new();
        for task in tasks {
            orders.entry(places.remove(&task.node).unwrap_or_default()).or_default().push(task);
        }
        for (place, tasks) in orders {
            self.send(farm, place, tasks, |scheduler, task, outcome| {
                scheduler.task_ended(0, task, outcome);
            });
        }
    }

    fn send(
        &mut self,
        farm: &'a Farm<'a>,
        place: Place,
        tasks: Vec<Arc<Task>>,
        then: fn(&mut Self, Arc<Task>, Outcome),
    ) {
        let edges = tasks.iter().flat_map(|task| &task.edges);
        let needs = edges.map(|edge| self.need(edge).ok()).collect::<Option<Vec<_>>>();
        let is_current = || self.lost.is_empty() || tasks.iter().all(|task| self.is_current(task));
        let Some(needs) = needs.filter(|_| is_current()) else {
            return tasks.into_iter().for_each(|task| then(self, task, Outcome::Stale));
        };
        self.queue.launches += 1;
        let job = Job {
            cx: self.cx,
            farm,
            id: self.queue.launches,
            steps: tasks.iter().map(|task| self.step(task)).collect(),
            expected_seconds: self.last.get(&tasks[0].label).map(|last| last.seconds),
            began: self.began,
            place,
            needs,
        };
        let run = move || (job.run(&tasks), tasks);
        self.pool.spawn(Lane::Farm, run, move |scheduler, (outcomes, tasks)| {
            for (task, mut outcome) in tasks.into_iter().zip(outcomes) {
                if matches!(outcome, Outcome::Absent) && scheduler.lacks(task.node).is_empty() {
                    outcome = Fault::machine("no worker can run all of its comparison").into();
                }
                then(scheduler, task, outcome);
            }
        });
    }

    /// The keys that the cell's tasks have here, which lack the facts of the workers that ran them.
    pub(super) fn keys_sent_to_farm(&self, id: NodeId) -> Vec<crate::model::digest::Digest> {
        let sent = self.tasks.iter().filter_map(|(key, slot)| match slot {
            Slot::Ended(node, outcome) if *node == id => match &**outcome {
                Outcome::Done(done) if done.hit.key != *key => Some(*key),
                _ => None,
            },
            _ => None,
        });
        sent.collect()
    }

    fn step(&self, task: &Task) -> Step {
        let spec =
            if let Action::Script { spec, .. } = &task.action { Some(&**spec) } else { None };
        let mut step = Step::new(&task.label, (*task.derivation).clone(), spec);
        step.fresh = task.fresh || self.graph()[task.node].kind == Kind::Bench;
        step.mends = self.lost.contains(&task.key);
        step
    }

    /// A selected cell that had no worker was only looked up. Before it counts as unplaced, a
    /// worker gets some time to join. Gives `settled` back if there is nothing to wait for.
    pub(super) fn unless_a_worker_joins(
        &mut self,
        id: NodeId,
        settled: Settled,
    ) -> Option<Settled> {
        let cell = &self.cells[id.index()];
        let was_held_back = cell.selected && cell.demand == Demand::Lookup;
        if !was_held_back || settled.usable().is_some() || settled.fault.is_some() || self.stopping
        {
            return Some(settled);
        }
        let Some((farm, place)) = self.on_farm(id).filter(|(farm, place)| farm.may_get(place))
        else {
            return Some(settled);
        };
        let label = self.graph()[id].label();
        self.cells[id.index()].state = State::Preparing;
        let wait = move || farm.await_worker(&place, &label);
        self.pool.spawn(Lane::Farm, wait, move |scheduler, found| match found {
            Ok(Some(_)) => {
                scheduler.want(vec![(id, Demand::Build)]);
                scheduler.start_again(id);
            }
            Ok(None) => scheduler.start_again(id),
            // The run is stopping, and the cell counts as skipped.
            Err(_) => {}
        });
        None
    }
}

struct Job<'a> {
    cx: &'a Context<'a>,
    farm: &'a Farm<'a>,
    id: usize,
    place: Place,
    steps: Vec<Step>,
    needs: Vec<Need>,
    expected_seconds: Option<f64>,
    /// When the whole run began.
    began: Instant,
}

impl Job<'_> {
    /// An outcome for each task.
    fn run(mut self, tasks: &[Arc<Task>]) -> Vec<Outcome> {
        let outcomes = self.order(tasks);
        self.cx.events.send(Event::Ended { id: self.id });
        outcomes.unwrap_or_else(|fault| vec![fault.into(); tasks.len()])
    }

    fn order(&mut self, tasks: &[Arc<Task>]) -> Result<Vec<Outcome>, Fault> {
        let cx = self.cx;
        let (needs, pieces) = pieces(&self.needs);
        let order =
            Order::new(cx.store, &cx.project.name, std::mem::take(&mut self.steps), pieces)?;
        let label = order.label();
        let on_phase = |worker: Option<&str>| {
            let (phase, label) = match worker {
                Some(worker) => ("running", &format!("{label} on {worker}")),
                None => ("queued", &label),
            };
            let (id, expected_seconds) = (self.id, self.expected_seconds);
            cx.events.send(Event::Working { id, label, phase, expected_seconds });
        };
        let Some((reply, place)) = self.farm.run(&order, &self.place, &on_phase)? else {
            return Ok(vec![Outcome::Absent; tasks.len()]);
        };
        let answers = reply.answers.map_err(|fault| match fault.blame {
            Blame::Step => fault,
            _ => Fault { message: format!("on the worker {}: {fault}", reply.worker), ..fault },
        })?;
        if answers.len() != tasks.len() {
            return Err(Fault::machine(format!("the worker {} left steps out", reply.worker)));
        }
        let outcome = |((task, step), answer): ((&Arc<Task>, &Step), _)| match farm::accept(
            cx.store,
            cx.caches,
            step,
            place.emulated,
            answer,
        )? {
            Receipt::Passed { hit, ran } => self.passed(task, hit, ran),
            Receipt::Failed { record, status, fault } => {
                let (report, span) = (report_in(cx, record.notes), self.span(record.seconds));
                let record = Some(record);
                Ok(Outcome::Failed(Arc::new(Failed { fault, record, report, status, span })))
            }
            Receipt::Lost(index) => {
                let need = needs.get(index).ok_or(Fault::machine("the worker lost no input"))?;
                need.hits.iter().try_for_each(|hit| cx.caches.doubt(hit.key))?;
                Ok(Outcome::Lost(need.node, need.output))
            }
        };
        let outcomes = tasks.iter().zip(&order.steps).zip(answers).map(outcome);
        Ok(outcomes.map(|outcome| outcome.unwrap_or_else(Outcome::from)).collect())
    }

    fn passed(&self, task: &Task, hit: Hit, ran: bool) -> Result<Outcome, Fault> {
        let status = if ran { Status::Ran } else { Status::Fetched };
        let span = self.span(hit.seconds).filter(|_| ran);
        match work::complete(self.cx, task, status, hit)? {
            Some(done) => Ok(Outcome::Done(Done { span, ..done })),
            None => Err(Fault::machine("the cache has lost files of its result")
                .help("`--rerun` makes them again")),
        }
    }

    /// Clocks of other machines are not read: the step is taken to have ended just now.
    fn span(&self, seconds: f64) -> Option<(f64, f64)> {
        let end = self.began.elapsed().as_secs_f64();
        Some(((end - seconds).max(0.0), end))
    }
}

/// Each piece with the need that it serves. The output of a test with shards is several.
fn pieces(needs: &[Need]) -> (Vec<&Need>, Vec<Piece>) {
    let mut seen = foldhash::HashSet::default();
    let mut all = (Vec::new(), Vec::new());
    for need in needs {
        for hit in &need.hits {
            let part = if need.hits.len() == 1 { need.part.clone() } else { Node::Dir(hit.output) };
            if seen.insert(part.clone()) {
                all.extend([(need, Piece::of(&need.label, hit, part))]);
            }
        }
    }
    all
}

fn report_in(
    cx: &Context,
    notes: crate::model::digest::Digest,
) -> Option<Arc<crate::results::Report>> {
    match cx.store.dir(notes).ok()??.get(&Name::fixed(REPORT))? {
        Node::File(file) => serde_json::from_slice(&cx.store.read_file(file).ok()?).ok(),
        _ => None,
    }
}
