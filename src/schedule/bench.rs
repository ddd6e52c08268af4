//! Cells of bench steps. They wait until the run has nothing else to do, and are then measured as
//! one job, equal cells included. Their records serve `frit log` and `--reuse-base`, never a hit.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;

use super::cells::Demand;
use super::needs::{Held, Need};
use super::pool::Lane;
use super::tasks::{Action, Outcome, Task};
use super::work::{self, Local};
use super::{Context, Scheduler};
use crate::exec::{self, WholeMachine};
use crate::history::Time;
use crate::model::derivation::Derivation;
use crate::model::event::{Event, Status};
use crate::model::fault::Fault;
use crate::plan::{self, NodeId, Work};
use crate::recipe::Kind;

impl Scheduler<'_> {
    pub(super) fn submit_bench(&mut self, task: Arc<Task>) {
        match self.earlier_measurement(&task) {
            Some(outcome) => self.task_ended(0, task, outcome),
            None if task.held_back || task.barred => self.task_ended(0, task, Outcome::Absent),
            None => self.benches.push(task),
        }
    }

    /// Under `--reuse-base`, what this machine last measured for a cell that is only ever a base.
    fn earlier_measurement(&self, task: &Task) -> Option<Outcome> {
        let cell = Some(task.node);
        let is_base = || self.partitions().any(|partition| partition.base == cell);
        let is_head = || self.partitions().any(|partition| partition.heads.contains(&cell));
        if !self.cx.options.reuse_base || task.fresh || !is_base() || is_head() {
            return None;
        }
        match work::look_here(self.cx, task) {
            Ok(Local::Whole(done))
                if done.hit.signer.is_none() && done.hit.builder == self.cx.host.name =>
            {
                Some(Outcome::Done(done))
            }
            Ok(_) => None,
            Err(fault) => Some(fault.into()),
        }
    }

    /// Those of the diffs that this run wants.
    pub(super) fn partitions(&self) -> impl Iterator<Item = &plan::Partition> {
        let wanted = self
            .graph()
            .nodes
            .iter()
            .zip(&self.cells)
            .filter(|(_, cell)| cell.demand != Demand::None);
        wanted.flat_map(|(node, _)| match &node.work {
            Work::Diff(diff) => &diff.partitions[..],
            _ => &[],
        })
    }

    /// Starts the waiting benches, if there are any. Nothing else of this run may be under way.
    pub(super) fn measure_benches(&mut self) -> bool {
        if self.benches.is_empty() || self.stopping {
            return false;
        }
        let mut tasks = std::mem::take(&mut self.benches);
        // Cells that a diff compares run next to each other, where drift has the least time.
        let mut places = HashMap::default();
        for (place, side) in self.partitions().flat_map(plan::Partition::sides).enumerate() {
            places.entry(side).or_insert(place);
        }
        tasks.sort_by_key(|task| (places.get(&task.node).copied(), task.node));
        if let Some(farm) = self.cx.farm {
            self.send_benches(farm, tasks);
            return true;
        }

        let edges = tasks.iter().flat_map(|task| &task.edges);
        let needs = edges.map(|edge| self.need(edge).ok()).collect::<Option<Vec<_>>>();
        let Some(needs) = needs.filter(|_| tasks.iter().all(|task| self.is_current(task))) else {
            tasks.into_iter().for_each(|task| self.task_ended(0, task, Outcome::Stale));
            return true;
        };
        self.queue.launches += 1;
        let job = Job {
            cx: self.cx,
            id: self.queue.launches,
            tasks,
            needs,
            held: self.held.clone(),
            began: self.began,
        };
        let run = move || (job.run(), job.tasks);
        self.pool.spawn(Lane::Granted, run, |scheduler, (outcomes, tasks)| {
            for (task, outcome) in tasks.into_iter().zip(outcomes) {
                scheduler.task_ended(0, task, outcome);
            }
        });
        true
    }

    /// For a summary: where those of `sides` that are benches were measured, and which not now.
    pub(super) fn bench_notes(&self, sides: &[NodeId]) -> Vec<String> {
        let benches = sides.iter().filter(|side| self.graph()[**side].kind == Kind::Bench);
        let measured = benches.filter_map(|&side| {
            Some((side, self.result(side).filter(|it| it.usable().is_some())?))
        });
        let (mut hosts, mut notes) = (Vec::new(), Vec::new());
        for (side, settled) in measured {
            hosts.extend(settled.host());
            if settled.status != Status::Ran {
                let record = settled.hits.first().and_then(|hit| self.cx.store.record(hit).ok());
                let finished = record.map(|(record, _)| Time::from_seconds(record.finished));
                let when = finished.map(|time| format!(" of {}", time.to_second()));
                notes.push(format!(
                    "{} is an older measurement{}: a change in the machine since then counts as a change in the program.",
                    self.graph()[side].label(),
                    when.unwrap_or_default(),
                ));
            }
        }
        hosts.sort_unstable();
        hosts.dedup();
        if !hosts.is_empty() {
            notes.insert(0, format!("Measured on {}.", hosts.join(" and ")));
        }
        notes
    }
}

struct Job<'a> {
    cx: &'a Context<'a>,
    id: usize,
    tasks: Vec<Arc<Task>>,
    needs: Vec<Need>,
    held: Arc<Held>,
    /// When the whole run began.
    began: Instant,
}

impl Job<'_> {
    /// An outcome for each task.
    fn run(&self) -> Vec<Outcome> {
        let outcomes = self.measure();
        self.cx.events.send(Event::Ended { id: self.id });
        outcomes.unwrap_or_else(|fault| vec![fault.into(); self.tasks.len()])
    }

    fn measure(&self) -> Result<Vec<Outcome>, Fault> {
        let cx = self.cx;
        if let Some(lost) = self.held.obtain_all(cx, &self.needs)? {
            return Ok(vec![lost; self.tasks.len()]);
        }
        let _alone = self.take_machine()?;
        let start = self.began.elapsed().as_secs_f64();
        let jobs: Vec<exec::Job> = self.tasks.iter().map(|task| self.script_job(task)).collect();
        let verdicts = exec::measure(cx.runner, cx.store, &jobs, |index, round| {
            let rounds = jobs[index].script.rounds.unwrap_or(1);
            self.phase(&self.tasks[index].label, &format!("round {} of {rounds}", round + 1));
        })?;
        let span = (start, self.began.elapsed().as_secs_f64());
        self.tasks
            .iter()
            .zip(verdicts)
            .map(|(task, verdict)| work::record(cx, task, verdict, span))
            .collect()
    }

    fn take_machine(&self) -> Result<WholeMachine, Fault> {
        let machine = WholeMachine::new()?;
        let on_wait = |is_long| {
            if is_long {
                self.phase("benchmarks", "waiting");
                let note =
                    "the benchmarks are waiting for the steps of other frit processes to end";
                self.cx.events.note(note);
            }
        };
        exec::poll(self.cx.events, || Ok(machine.try_take()?.then_some(())), on_wait)?;
        Ok(machine)
    }

    fn script_job<'t>(&'t self, task: &'t Task) -> exec::Job<'t> {
        let (Action::Script { spec, attached }, Derivation::Script(script)) =
            (&task.action, &*task.derivation)
        else {
            unreachable!("a bench's task has a script")
        };
        let cores = spec.cores.of(self.cx.options.cores);
        exec::Job::new(script, attached, &self.cx.project.name, cores).following(spec)
    }

    fn phase(&self, label: &str, phase: &str) {
        self.cx.events.send(Event::Working { id: self.id, label, phase, expected_seconds: None });
    }
}
