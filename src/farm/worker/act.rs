//! Carries out one order: the work of `frit act`, whichever kind of worker calls it.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Leash;
use crate::cache::{Caches, Keys, Leased};
use crate::exec::{self, Attached, Compare, Host, MachineShare, Runner, Verdict, WholeMachine};
use crate::farm::live::{self, Tail};
use crate::farm::{Answer, Order, Piece, Step, parcel};
use crate::model::derivation::{Builtin, Derivation, SANDBOX_VERSION, Script, ScriptKind};
use crate::model::digest::Digest;
use crate::model::event::Events;
use crate::model::fault::{Blame, Fault};
use crate::model::record::Record;
use crate::model::tree::{Dir, Name, Node};
use crate::recipe::{Kind, ScriptSpec};
use crate::store::{Hit, Store};

const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Act<'a> {
    pub(crate) order: &'a Order,
    pub(crate) store: &'a Store,
    pub(crate) caches: &'a Caches<'a>,
    pub(crate) keys: &'a Keys,
    pub(crate) host: &'a Host,
    pub(crate) runner: &'a Runner<'a>,
    pub(crate) events: &'a Events,
    pub(crate) cores: u32,
    /// Only under `frit worker`.
    pub(crate) leash: Option<&'a Leash>,
}

/// A step with this host's facts in its key.
struct Probed<'a> {
    step: &'a Step,
    derivation: Derivation,
    script: Option<(ScriptSpec, Attached)>,
}

impl Act<'_> {
    /// An answer for each step. `digest` is the order's own, under which its log can be followed.
    pub(crate) fn run(&self, digest: Digest) -> Result<Vec<Answer>, Fault> {
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || self.attend(digest, &ended));
            let _working = working;
            let probed = self.order.steps.iter().map(|step| self.probe(step));
            let probed = probed.collect::<Result<Vec<_>, _>>()?;
            match &probed[..] {
                all if all.iter().all(Probed::is_bench) => self.measure(all),
                [only] => Ok(vec![self.bring_up_to_date(only)?]),
                _ => Err(Fault::machine("only benches can share an order")),
            }
        })
    }

    /// Passes an interruption on to the sandbox, and the log on to the cache.
    fn attend(&self, order: Digest, ended: &mpsc::Receiver<()>) {
        let (mut posted, mut when) = (Tail::default(), Instant::now());
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            if self.events.is_interrupted() {
                return self.runner.cancel();
            }
            if when.elapsed() >= live::INTERVAL {
                let tail = self.runner.newest_log().and_then(|log| Tail::of(&log).ok());
                if let Some(tail) = tail.filter(|tail| !tail.bytes.is_empty() && *tail != posted) {
                    // The whole log comes with the result, whatever happens to this.
                    let _ = tail.post(self.caches, order);
                    posted = tail;
                }
                when = Instant::now();
            }
        }
    }

    /// Whatever the engine matched, nothing is signed that this host cannot vouch for.
    fn probe<'s>(&self, step: &'s Step) -> Result<Probed<'s>, Fault> {
        let Derivation::Script(script) = &step.derivation else {
            return Ok(Probed { step, derivation: step.derivation.clone(), script: None });
        };
        if script.sandbox != SANDBOX_VERSION {
            return Err(Fault::machine("its sandbox is of another version than the client's")
                .help("clients and workers need the same version of frit"));
        }
        let kind = match script.kind {
            ScriptKind::Fetch => return Err(Fault::machine("it gives no step the network")),
            _ if script.tainted => return Err(Fault::machine("it runs no incremental build")),
            ScriptKind::Build => Kind::Build,
            ScriptKind::Test => Kind::Test,
            ScriptKind::Bench => Kind::Bench,
        };
        let spec = step.spec(script);
        if let Some(name) = spec.caches.iter().find(|name| Name::new(name.as_bytes()).is_err()) {
            return Err(Fault::machine(format!("`{name}` cannot name a folder")));
        }
        let lacking = self.host.lacks(kind, &spec);
        if !lacking.is_empty() {
            return Err(Fault::machine(format!("it lacks {}", lacking.join(", "))));
        }
        let attached = self.host.attach(&spec)?;
        let derivation = step.completed(&attached.facts);
        Ok(Probed { step, derivation, script: Some((spec, attached)) })
    }

    fn bring_up_to_date(&self, probed: &Probed) -> Result<Answer, Fault> {
        let (step, key) = (probed.step, probed.derivation.key());
        let shared = |ran| Answer::Shared { facts: probed.facts(), ran };
        let mut _lease = None;
        if step.mends {
            self.caches.doubt(key)?;
        } else if !step.fresh {
            let on_wait = |holder: &str| {
                self.leash.into_iter().for_each(Leash::leave_cores);
                self.events.note(format!("{} is waiting for {holder}", step.label));
            };
            match self.caches.lease(key, &step.label, &on_wait)? {
                Leased::Built(_) => return Ok(shared(false)),
                Leased::Held(lease) => _lease = Some(lease),
            }
            self.leash.map_or(Ok(()), Leash::await_cores)?;
            // It may have been made here just before the cache or the engine went away.
            if let Some(hit) = self.store.find(key, &|signer| self.keys.trusts(signer))?
                && self.holds_all_of(&hit)?
            {
                self.caches.push(&hit, &step.label)?;
                return Ok(shared(false));
            }
        }
        if let Some(lost) = self.get_pieces()? {
            return Ok(Answer::Lost(lost));
        }
        let verdict = self.carry_out(probed)?;
        let record = self.record(probed, &verdict);
        if verdict.fault.is_some() {
            if step.fresh {
                self.store.withdraw(key);
            }
            return self.send_parcel(step, &record, verdict);
        }
        self.caches.push(&self.store.add_record(&record, None)?, &step.label)?;
        // The first record of a key stays. A rerun's client is to see what happened this time.
        let is_ours = |hit: Hit| (hit.output, hit.notes) == (record.output, record.notes);
        if step.fresh && !self.caches.lookup(key)?.is_some_and(is_ours) {
            return self.send_parcel(step, &record, verdict);
        }
        Ok(shared(true))
    }

    fn holds_all_of(&self, hit: &Hit) -> Result<bool, Fault> {
        Ok(self.store.holds(&Node::Dir(hit.output))? && self.store.holds(&Node::Dir(hit.notes))?)
    }

    fn carry_out(&self, probed: &Probed) -> Result<Verdict, Fault> {
        let _share = self.wait_for(|| Ok(MachineShare::try_take()))?;
        match (&probed.derivation, &probed.script) {
            (Derivation::Script(script), Some((spec, attached))) => {
                let job = self.job(probed.step, script, spec, attached);
                exec::run_with_retries(
                    self.runner,
                    self.store,
                    &job,
                    spec.retries,
                    &spec.xfail,
                    || (),
                )
            }
            (Derivation::Builtin(builtin), _) => self.compare(builtin),
            (Derivation::Script(_), None) => unreachable!("a script is probed with its spec"),
        }
    }

    fn compare(&self, builtin: &Builtin) -> Result<Verdict, Fault> {
        let label = |part: &Node| {
            let piece = self.order.pieces.iter().find(|piece| piece.part == *part);
            piece.map(|piece| piece.label.clone()).unwrap_or_default()
        };
        let compare = Compare::from_derivation(builtin, label).ok_or_else(|| {
            Fault::machine(format!("it has no `{}` of version {}", builtin.tool, builtin.version))
                .help("clients and workers need the same version of frit")
        })?;
        let began = Instant::now();
        let (output, notes) = (compare.run(self.store)?, self.store.add_dir(Dir::default())?);
        let seconds = began.elapsed().as_secs_f64();
        Ok(Verdict { output, notes, seconds, report: None, status: None, fault: None })
    }

    fn measure(&self, benches: &[Probed]) -> Result<Vec<Answer>, Fault> {
        if let Some(lost) = self.get_pieces()? {
            return Ok(vec![Answer::Lost(lost); benches.len()]);
        }
        let jobs = benches.iter().filter_map(|bench| match (&bench.derivation, &bench.script) {
            (Derivation::Script(script), Some((spec, attached))) => {
                Some(self.job(bench.step, script, spec, attached))
            }
            _ => None,
        });
        let machine = WholeMachine::new()?;
        self.wait_for(|| Ok(machine.try_take()?.then_some(())))?;
        let verdicts = exec::measure(self.runner, self.store, &Vec::from_iter(jobs), |_, _| ())?;
        drop(machine);
        let send = |(bench, verdict): (&Probed, Verdict)| {
            self.send_parcel(bench.step, &self.record(bench, &verdict), verdict)
        };
        benches.iter().zip(verdicts).map(send).collect()
    }

    fn job<'j>(
        &'j self,
        step: &Step,
        script: &'j Script,
        spec: &'j ScriptSpec,
        attached: &'j Attached,
    ) -> exec::Job<'j> {
        let cores = step.cores.clamp(1, self.cores);
        exec::Job::new(script, attached, &self.order.project, cores).following(spec)
    }

    /// The index of a piece that cannot be had, if there is one.
    fn get_pieces(&self) -> Result<Option<usize>, Fault> {
        self.order.add_listings(self.store)?;
        for (index, piece) in self.order.pieces.iter().enumerate() {
            if !self.get_piece(piece)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// The piece gets a record here, by which `gc` knows when it was last used.
    fn get_piece(&self, Piece { label, part, keys }: &Piece) -> Result<bool, Fault> {
        let inputs = [("part".to_owned(), part.clone())].into();
        let kept = Derivation::Builtin(Builtin { inputs, ..Builtin::new("input", 1) });
        let lock = self.wait_for(|| Ok(self.store.try_lock(kept.key())?))?;
        let is_known = self.store.find(kept.key(), &|_| false)?.is_some();
        let fetch = |key| self.caches.fetch_part(key, part, label);
        if !fetch(keys[0])? && !fetch(keys[1])? {
            return Ok(false);
        }
        if !is_known {
            let output = self.store.add_dir(Dir([(Name::fixed("part"), part.clone())].into()))?;
            let notes = self.store.add_dir(Dir::default())?;
            self.store
                .add_record(&Record::new(&kept, output, notes, &self.host.name, 0.0), None)?;
        }
        self.store.unlock_when_saved(lock);
        Ok(true)
    }

    fn record(&self, probed: &Probed, verdict: &Verdict) -> Record {
        let Verdict { output, notes, seconds, .. } = *verdict;
        let record = Record::new(&probed.derivation, output, notes, &self.host.name, seconds);
        let caches = probed.script.as_ref().map(|(spec, _)| spec.caches.clone());
        Record { caches: caches.unwrap_or_default(), ..record }
    }

    fn send_parcel(&self, step: &Step, record: &Record, verdict: Verdict) -> Result<Answer, Fault> {
        let Record { output, notes, .. } = *record;
        let parcel = Record::new(&parcel(output, notes), output, notes, &self.host.name, 0.0);
        let label = format!("{} (parcel)", step.label);
        self.caches.push(&self.store.add_record(&parcel, None)?, &label)?;
        Ok(match verdict.fault {
            None => Answer::Passed { record: self.keys.seal_record(record)? },
            Some(fault) if fault.blame == Blame::Interrupt => return Err(fault),
            Some(fault) => {
                Answer::Failed { record: record.encode(), status: verdict.status, fault }
            }
        })
    }

    fn wait_for<T>(&self, attempt: impl Fn() -> Result<Option<T>, Fault>) -> Result<T, Fault> {
        while !self.events.is_interrupted() {
            match attempt()? {
                Some(got) => return Ok(got),
                None => std::thread::sleep(POLL),
            }
        }
        Err(Fault::interrupted())
    }
}

impl Probed<'_> {
    fn is_bench(&self) -> bool {
        matches!(&self.derivation, Derivation::Script(script) if script.kind == ScriptKind::Bench)
    }

    fn facts(&self) -> BTreeMap<String, Value> {
        self.script.as_ref().map(|(_, attached)| attached.facts.clone()).unwrap_or_default()
    }
}
