//! The loop that owns a run's state: it starts the cells that are ready, and takes messages.

use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::cells::{Cells, Demand};
use super::delivery::{Deliveries, Delivery, Progression};
use super::diff::{self, Phase};
use super::dispatch::Dispatcher;
use super::inputs::{Unresolved, input_refs};
use super::message::Message;
use super::past::Past;
use super::pool::{Lane, Pool};
use super::task::{Ended, Task};
use super::view::{View, is_source};
use super::{CellResult, Context, Goal, Run, bench, listings, script, source, verdict};
use crate::exec::{Policy, Resources};
use crate::model::diagnostic::Diagnostic;
use crate::model::digest::Digest;
use crate::model::event::{Event, Status};
use crate::model::fault::Fault;
use crate::plan::{Edge, Input, Listing, NodeId, Planner, Progress, Target, Work};
use crate::realize::{Realized, Stage};
use crate::recipe::Kind;
use crate::source::Revision;

/// What this run has stored is pinned, so a cell that keeps losing its output has a sick disk.
const MAX_GENERATION: u8 = 3;

struct Scheduler<'a> {
    cx: &'a Context<'a>,
    goal: Goal<'a>,
    planning: Planning<'a>,
    cells: Cells,
    /// The cells whose tasks are out.
    working: HashMap<NodeId, Working<'a>>,
    dispatcher: Dispatcher<'a>,
    deliveries: Deliveries,
    /// They wait until nothing else is left to do.
    benches: Vec<Task<'a>>,
    /// Keys whose records name bytes that are nowhere to be had.
    lost: HashSet<Digest>,
    past: Past,
    began: Instant,
    /// What went wrong that is no cell's result.
    faults: Vec<Fault>,
}

struct Planning<'a> {
    planner: Planner<'a>,
    targets: &'a [Target],
    progress: Progress,
    error: Option<Diagnostic>,
    /// It has been given the values of an axis since it last planned.
    is_due: bool,
}

#[derive(Default)]
struct Working<'a> {
    ended: Vec<Option<Ended<'a>>>,
    open: usize,
    revision: Option<Revision>,
    phase: Option<Phase>,
}

/// Fails only if nothing could be started; all else that goes wrong is in the result.
pub(crate) fn run<E: From<Fault> + From<Diagnostic>>(
    cx: &Context,
    targets: &[Target],
    goal: Goal,
) -> Result<Run, E> {
    let mut run = std::thread::scope(|scope| {
        let past = scope.spawn(|| Past::read(cx));
        let planner = Planner::with_published(cx.project, &cx.options.published)?;
        let (pool, finder) = (Pool::new(scope), cx.store.finder().map_err(Fault::from)?);
        let _waker = cx.stop.on_cancel(pool.sender(Message::Stop));
        let total = Resources { cores: cx.options.cores, memory: cx.options.memory };
        let (progress, error) = Default::default();
        let mut scheduler = Scheduler {
            cx,
            goal,
            planning: Planning { planner, targets, progress, error, is_due: false },
            cells: Cells::default(),
            working: HashMap::default(),
            dispatcher: Dispatcher::new(cx.realizer, pool, finder, cx.options.reads_records, total),
            deliveries: Deliveries::default(),
            benches: Vec::new(),
            lost: HashSet::default(),
            past: Past::default(),
            began: Instant::now(),
            faults: Vec::new(),
        };
        scheduler.plan();
        scheduler.past = past.join().expect("reading does not panic").map_err(Fault::from)?;
        scheduler.drive();
        Ok::<_, E>(scheduler.into_run())
    })?;
    run.faults.extend(cx.sources.lock().save().err().map(Fault::from));
    run.faults.extend(cx.store.flush().err().map(Fault::from));
    Ok(run)
}

impl<'a> Scheduler<'a> {
    fn view(&self) -> View<'_, 'a> {
        View {
            cx: self.cx,
            goal: self.goal,
            graph: self.planning.planner.graph(),
            cells: &self.cells,
        }
    }

    fn drive(&mut self) {
        loop {
            while let Some(ended) = self.dispatcher.ended.pop_front() {
                self.task_ended(ended);
            }
            while let Some(id) = self.cells.ready.pop_front() {
                self.start(id);
            }
            self.dispatcher.refresh();
            self.deliver();
            if !self.has_work() {
                // Only now, so that the dependants of what has just ended are in line too.
                self.dispatcher.start_due();
            }
            if self.has_work() {
                continue;
            }
            if self.dispatcher.is_idle() {
                if self.benches.is_empty() || self.cx.stop.is_cancelled() {
                    return;
                }
                let benches = std::mem::take(&mut self.benches);
                for batch in bench::batches(self.view(), benches) {
                    self.dispatcher.begin(batch.into(), Stage::Ready);
                }
                continue;
            }
            let (finished, total) = (self.cells.finished, self.cells.wanted);
            self.cx.events.send(Event::Progress { finished, total });
            let deadline = self.dispatcher.deadline();
            match self.dispatcher.pool.receive(deadline) {
                Some(Ok(message)) => self.take(message),
                Some(Err(panic)) => {
                    self.stop();
                    std::panic::resume_unwind(panic);
                }
                None => {}
            }
        }
    }

    fn has_work(&self) -> bool {
        self.dispatcher.ended.len() + self.cells.ready.len() + self.deliveries.due.len() > 0
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Advanced(batch, stage) => self.dispatcher.advanced(batch, stage),
            Message::Resolved(id, Ok(resolved)) => {
                self.working.entry(id).or_default().revision = resolved.revision.clone();
                let task = source::task(self.view(), id, *resolved, !self.past.is_empty());
                self.work_on(id, vec![task]);
            }
            Message::Resolved(id, Err(fault)) => self.finish(id, CellResult::failed(fault)),
            Message::Downloaded(number, got) => {
                let (delivery, generation) = self.deliveries.downloads[number].clone();
                match got {
                    Ok(true) => {}
                    Ok(false) => self.remake(delivery.edge.node, generation),
                    Err(fault) => return self.give_up(&delivery, Some(fault)),
                }
                self.deliveries.due.push(delivery);
            }
            Message::WorkerAwaited(id, Ok(has_joined)) => {
                self.want(Vec::from_iter(has_joined.then_some((id, Demand::Build))));
                self.cells.restart(id);
            }
            // The run is stopping, and the cell counts as skipped.
            Message::WorkerAwaited(_, Err(_)) | Message::ListingsPushed => {}
            Message::Stop => self.stop(),
        }
    }

    /// Starts nothing more, and ends the scripts that run.
    fn stop(&mut self) {
        self.cx.stop.cancel();
        self.dispatcher.stop();
    }

    /// Plans as far as the axes that are known allow, and wants the cells that are new.
    fn plan(&mut self) {
        let progress = self.planning.planner.advance(self.planning.targets);
        let graph = self.planning.planner.graph();
        self.cells.grow_to(graph.nodes.len());
        let progress = match progress {
            Ok(progress) => progress,
            Err(error) => {
                self.planning.error.get_or_insert(error);
                return self.stop();
            }
        };
        let mut roots = Vec::new();
        for selected in progress.selected.iter().filter(|_| !matches!(self.goal, Goal::Lists)) {
            self.cells[selected.node].selected = true;
            let runs_here = self.view().lacks(selected.node).is_empty();
            let demand = if runs_here { Demand::Build } else { Demand::Lookup };
            roots.push((selected.node, demand));
            // A pushed output is no use to a runner without its runtime.
            let runtime = graph[selected.node].runtime().iter().filter(|_| self.cx.options.push);
            roots.extend(runtime.flat_map(Input::edges).map(|edge| (edge.node, demand)));
        }
        let view = View { cx: self.cx, goal: self.goal, graph, cells: &self.cells };
        let delivered = self.deliveries.order(view, &progress);
        roots.extend(delivered.into_iter().map(|id| (id, Demand::Build)));
        self.planning.progress = progress;
        self.want(roots);
    }

    fn want(&mut self, roots: Vec<(NodeId, Demand)>) {
        let (cx, goal, graph) = (self.cx, self.goal, self.planning.planner.graph());
        self.cells.want(roots, |cells, id| View { cx, goal, graph, cells }.inputs_of(id));
    }

    fn start(&mut self, id: NodeId) {
        if self.cx.stop.is_cancelled() || !self.cells.start(id, self.view().inputs_of(id)) {
            return;
        }
        let (view, cx) = (self.view(), self.cx);
        if let Some(hit) = view.stand_in(id) {
            let result = CellResult::published(cx.store, hit, is_source(view.graph[id].kind));
            return self.finish(id, result.unwrap_or_else(CellResult::failed));
        }
        match &view.graph[id].work {
            Work::Source(_) | Work::Packages(_) => {
                let node = view.graph[id].clone();
                let resolve = move || Message::Resolved(id, source::resolve(cx, &node));
                self.dispatcher.pool.spawn(Lane::Sources, resolve);
            }
            Work::Script(_) if view.has_no_key_here(id) => {
                self.finish(
                    id,
                    CellResult { needs: view.lacks(id), ..CellResult::new(Status::Unplaced) },
                );
            }
            Work::Script(planned) => match script::tasks(view, id, planned, false) {
                Ok(tasks) => self.work_on(id, tasks),
                Err(why) => self.cannot_start(id, why),
            },
            Work::Diff(planned) => self.go_on_with_diff(id, diff::start(view, id, planned)),
        }
    }

    /// Finishes or postpones a cell whose references did not resolve.
    fn cannot_start(&mut self, id: NodeId, why: Unresolved) {
        let view = self.view();
        let mut result = match why {
            Unresolved::Lost(input) => {
                self.remake(input, self.cells[input].generation);
                return self.cells.restart(id);
            }
            Unresolved::Fault(fault) => CellResult::failed(fault),
            Unresolved::Without(input) => {
                let needs = view.lacks(id);
                let status = match view.result(input).map(|result| result.status) {
                    _ if !needs.is_empty() => Status::Unplaced,
                    Some(Status::Pending) => Status::Pending,
                    _ => Status::Skipped,
                };
                CellResult { needs, because: Some(input), ..CellResult::new(status) }
            }
        };
        // `frit why` gets as much of its derivations as is known without all the inputs.
        let outline = view.script(id).filter(|_| self.cx.options.explain);
        if let Some(Ok(tasks)) = outline.map(|planned| script::tasks(view, id, planned, true)) {
            result.keep_derivations(&tasks);
        }
        self.finish(id, result);
    }

    fn go_on_with_diff(&mut self, id: NodeId, next: diff::Next<'a>) {
        match next {
            diff::Next::Finished(result) => self.finish(id, *result),
            diff::Next::Tasks(phase, tasks) => {
                self.working.entry(id).or_default().phase = Some(phase);
                self.work_on(id, tasks);
            }
        }
    }

    /// Asks for tasks on the cell's behalf. `conclude` is called once all have a result.
    fn work_on(&mut self, id: NodeId, tasks: Vec<Task<'a>>) {
        let (mut ended, mut missed) = (Vec::with_capacity(tasks.len()), Vec::new());
        let is_bench = self.view().graph[id].kind == Kind::Bench;
        for (index, mut task) in tasks.into_iter().enumerate() {
            task.index = index;
            if task.request.recorded.is_none() && self.lost.contains(&task.request.key) {
                task.request.job.policy = Policy::Rebuild;
            }
            let absent = (task.held_back || task.barred).then_some(Realized::Absent);
            let stage = match is_bench {
                true => bench::earlier_measurement(self.view(), &task)
                    .or(absent)
                    .map(|it| Stage::Done(vec![it])),
                false => self.dispatcher.look_up(&task),
            };
            if let Some(Stage::Done(mut realized)) = stage {
                ended.push(Some((Arc::new(task), realized.remove(0))));
                continue;
            }
            if !matches!(stage, Some(Stage::Push(..)))
                && let Err(why) = self.equip(&mut task)
            {
                return self.cannot_start(id, why);
            }
            let stage = verdict::or_stored_failure(self.cx, &task, stage);
            ended.push(None);
            missed.push((task, stage));
        }
        if missed.is_empty() {
            return self.conclude(id, ended.into_iter().flatten().collect());
        }
        let working = self.working.entry(id).or_default();
        (working.ended, working.open) = (ended, missed.len());
        for (task, stage) in missed {
            match is_bench {
                true => self.benches.push(task),
                false => self.dispatcher.submit(Arc::new(task), stage),
            }
        }
    }

    /// Gives a task what it needs to run: its inputs, its limits and its priority.
    fn equip(&mut self, task: &mut Task) -> Result<(), Unresolved> {
        task.priority = self.past.priority(self.planning.planner.graph(), task.node);
        task.request.expected_seconds = self.past.seconds(&task.request.job.label);
        let view = self.view();
        let edges: Vec<Edge> = match view.script(task.node) {
            Some(planned) => {
                script::equip(view, &planned.spec, task);
                planned.edges(view.is_under_wine(task.node)).cloned().collect()
            }
            // A comparison names its sides in advance.
            None => task
                .origins
                .iter()
                .map(|&(node, _)| Edge { node, sub_path: Default::default() })
                .collect(),
        };
        (task.origins, task.request.job.inputs) = Default::default();
        for edge in edges {
            for input in input_refs(view, &edge)? {
                task.origins.push((edge.node, self.cells[edge.node].generation));
                task.request.job.inputs.push(input);
            }
        }
        Ok(())
    }

    fn task_ended(&mut self, (task, realized): Ended<'a>) {
        let (id, index) = (task.node, task.index);
        let working = self.working.get_mut(&id).expect("a cell works while its tasks are out");
        working.ended[index] = Some((task, realized));
        working.open -= 1;
        if working.open == 0 {
            let ended = std::mem::take(&mut working.ended);
            self.conclude(id, ended.into_iter().flatten().collect());
        }
    }

    /// Makes a cell's result of those of its tasks, or gives it more to do.
    fn conclude(&mut self, id: NodeId, ended: Vec<Ended<'a>>) {
        if !matches!(self.goal, Goal::Look) {
            ended.iter().for_each(|one| self.past.note(self.cx, one));
        }
        let Working { revision, phase, .. } = self.working.remove(&id).unwrap_or_default();
        if self.must_start_again(id, &ended) {
            let is_source = is_source(self.view().graph[id].kind);
            self.cells[id].generation += u8::from(is_source);
            return match self.cells[id].generation > MAX_GENERATION {
                true => self.fail(id, "it keeps changing while it is being read"),
                false => self.cells.restart(id),
            };
        }
        let view = self.view();
        let mut result = match (&view.graph[id].work, phase) {
            (Work::Script(planned), _)
                if script::should_fall_back(view, id, &planned.spec, &ended) =>
            {
                self.cells[id].falls_back = true;
                return self.cells.restart(id);
            }
            (Work::Script(planned), _) => script::conclude(view, id, planned, &ended, self.began),
            (Work::Diff(planned), Some(phase)) => {
                match diff::conclude(view, id, &planned.spec, phase, &ended, self.began) {
                    diff::Next::Finished(result) => *result,
                    next => return self.go_on_with_diff(id, next),
                }
            }
            _ => CellResult { revision, ..CellResult::of_task(&ended[0], self.began) },
        };
        if let Some(check) =
            ended.first().and_then(|(task, _)| script::second_build(view, task, &result))
        {
            return self.work_on(id, vec![check]);
        }
        result.task_keys = ended.iter().map(|(task, _)| task.request.key).collect();
        if matches!(self.goal, Goal::Look | Goal::Inputs) {
            result.keep_derivations(ended.iter().map(|(task, _)| &**task));
        }
        self.finish(id, result);
    }

    /// Whether a task's result is void, or was only a look-up where more is now demanded. Inputs
    /// that were lost are made again.
    fn must_start_again(&mut self, id: NodeId, ended: &[Ended]) -> bool {
        let mut again = false;
        for (task, realized) in ended {
            let origins = task.request.job.inputs.iter().zip(&task.origins);
            for (input, &(node, generation)) in origins {
                if matches!(realized, Realized::InputLost(part) if *part == input.part) {
                    self.remake(node, generation);
                }
                // An input that was made again may have other bytes, and so give another key.
                again |= self.cells[node].generation != generation;
            }
            again |= match realized {
                Realized::InputLost(_) | Realized::SourceChanged => true,
                Realized::Absent => task.held_back && self.view().may_run(id),
                _ => false,
            };
        }
        again
    }

    /// Makes a cell again, because the output that it had in `generation` is neither in the store
    /// nor in a cache. Does nothing if another task has found that out first.
    fn remake(&mut self, id: NodeId, generation: u8) {
        let is_current =
            |it: &&CellResult| it.usable().is_some() && self.cells[id].generation == generation;
        let Some(result) = self.cells.result(id).filter(is_current).cloned() else { return };
        self.cells[id].generation += 1;
        if self.view().stand_in(id).is_some() || self.cells[id].generation > MAX_GENERATION {
            return self.fail(id, "its files are neither in the store nor in a cache");
        }
        if result.hits.iter().any(|hit| hit.signer.is_some()) {
            let label = self.view().graph[id].label();
            self.cx
                .events
                .warn(format!("no cache has all the files of `{label}`, so it is made again"));
        }
        for key in result.task_keys {
            // An equal cell may have lost it first, and made it again already.
            let was_lost = !self.lost.insert(key);
            self.dispatcher.forget(key, was_lost);
        }
        self.cells.restart(id);
    }

    fn fail(&mut self, id: NodeId, why: &str) {
        self.finish(id, CellResult::failed(Fault::machine(why)));
    }

    fn finish(&mut self, id: NodeId, result: CellResult) {
        let (cx, view) = (self.cx, self.view());
        let node = &view.graph[id];
        // A selected cell that had no worker was only looked up. A worker gets some time to join.
        let was_looked_up = self.cells[id].selected && self.cells[id].demand == Demand::Lookup;
        if was_looked_up
            && result.is_blank()
            && !cx.stop.is_cancelled()
            && let Some((farm, filter)) = view.on_farm(id).filter(|(farm, it)| farm.may_get(it))
        {
            let label = node.label();
            let wait = move || farm.await_worker(&filter, &label).map(|chosen| chosen.is_some());
            return self
                .dispatcher
                .pool
                .spawn(Lane::Farm, move || Message::WorkerAwaited(id, wait()));
        }
        // Of a fetched source only the record has come, and a line would read as a download.
        let is_news = matches!(result.status, Status::Ran | Status::Failed)
            || result.status == Status::Fetched && !is_source(node.kind);
        if is_news && !matches!(self.goal, Goal::Look) {
            let tests = result.tests.as_ref().map(|judged| judged.counts.to_string());
            let detail = &result.fault.as_ref().map(Fault::to_string).or(tests).unwrap_or_default();
            let (label, status, seconds) = (&node.label(), result.status, result.seconds);
            cx.events.send(Event::Finished { label, status, seconds, detail });
        }
        if let Some(push) = listings::to_push(view, id, &result) {
            self.dispatcher.pool.spawn(Lane::Network, move || {
                push();
                Message::ListingsPushed
            });
        }
        if result.fault.is_some() && cx.options.fail_fast {
            self.stop();
        }
        self.cells.finish(id, result);
        self.deliveries.wake(id);
    }

    /// Takes each delivery that is due one step further.
    fn deliver(&mut self) {
        for delivery in std::mem::take(&mut self.deliveries.due) {
            let id = delivery.edge.node;
            if self.cells.result(id).is_none() {
                self.deliveries.postpone(delivery);
                continue;
            }
            match delivery.progress(self.view()) {
                Ok(Progression::Delivered(None)) => {}
                Ok(Progression::Delivered(Some(listing))) => {
                    self.planning.planner.supply(&delivery.edge, listing);
                    self.planning.is_due = true;
                }
                Ok(Progression::Download(inputs)) => {
                    let (realizer, number) = (self.cx.realizer, self.deliveries.downloads.len());
                    self.deliveries.downloads.push((delivery, self.cells[id].generation));
                    self.dispatcher.pool.spawn(Lane::Network, move || {
                        Message::Downloaded(number, realizer.download(&inputs))
                    });
                }
                Err(Unresolved::Lost(_)) => {
                    self.remake(id, self.cells[id].generation);
                    self.deliveries.due.push(delivery);
                }
                Err(Unresolved::Without(_)) => self.give_up(&delivery, None),
                Err(Unresolved::Fault(fault)) => self.give_up(&delivery, Some(fault)),
            }
        }
        if std::mem::take(&mut self.planning.is_due) && !self.cx.stop.is_cancelled() {
            self.plan();
        }
    }

    fn give_up(&mut self, delivery: &Delivery, fault: Option<Fault>) {
        self.faults.extend(fault);
        if delivery.is_for_planner {
            self.planning.planner.supply(&delivery.edge, Listing::Unavailable);
            self.planning.is_due = true;
        }
    }

    fn into_run(self) -> Run {
        let cx = self.cx;
        let is_judged = !cx.stop.is_cancelled() && !matches!(self.goal, Goal::Look);
        let unplaced =
            is_judged.then(|| self.view().placement_fault(&self.planning.progress.selected));
        let interrupt = cx.events.is_interrupted().then(Fault::interrupted);
        let all = self.faults.into_iter().chain(cx.realizer.take_push_faults());
        let faults = IndexSet::<Fault>::from_iter(all.chain(interrupt).chain(unplaced.flatten()));
        let Planning { planner, progress, error, .. } = self.planning;
        Run {
            cells: self.cells.into_results(),
            graph: planner.into_graph(),
            selected: progress.selected,
            blocked: progress.blocked,
            faults: faults.into_iter().collect(),
            recipe_error: error,
            seconds: self.began.elapsed().as_secs_f64(),
            published: cx.options.published.clone(),
        }
    }
}
