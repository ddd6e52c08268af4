//! Carries out one work request: the work of `frit act`, whichever kind of worker calls it.

use std::sync::mpsc::{self, RecvTimeoutError};

use super::WorkerLink;
use crate::cache::{Caches, Keys};
use crate::exec::{
    Compare, Executor, Host, InProcess, Job, Persistence, Policy, Requirements, SandboxExecutor,
};
use crate::farm::live::{self, Poster};
use crate::farm::protocol::{Answer, Reply, Step, WorkRequest, facts_of, parcel};
use crate::model::derivation::{Builtin, Derivation, ScriptKind};
use crate::model::digest::Digest;
use crate::model::event::{Events, Status};
use crate::model::fault::{Blame, Fault, Result};
use crate::model::recipe_format::RecipeFormat;
use crate::model::record::Record;
use crate::model::tree::{Name, Node};
use crate::realize::{Pass, Realized, Realizer, Request, Sharing};
use crate::store::{Hit, Store};

const SAME_VERSION: &str = "clients and workers need the same version of frit";

/// What a worker has to offer a request.
pub(crate) struct Act<'a> {
    pub(crate) store: &'a Store,
    pub(crate) keys: &'a Keys,
    pub(crate) host: &'a Host,
    pub(crate) events: &'a Events,
    pub(crate) cores: u32,
    /// Only under `frit worker`.
    pub(crate) link: Option<&'a WorkerLink>,
}

impl Act<'_> {
    /// The signed reply to the request in `bytes`, also when a step fails. After an error there is
    /// no reply, and the engine may try another worker. `open` opens the caches for a project.
    pub(crate) fn reply<'c>(
        &self,
        bytes: &[u8],
        open: impl FnOnce(&str) -> Result<Caches<'c>>,
    ) -> Result<Vec<u8>> {
        let digest = Digest::of(bytes);
        let answers = match WorkRequest::decode(bytes) {
            Err(fault) => Err(fault),
            Ok(work) => {
                let caches = open(&work.project)?;
                // After that the step goes back to the queue, and what it made stays in the store.
                caches.outwait_outages(2 * caches.lease_time());
                match self.answer(&work, digest, &caches) {
                    Err(fault) if caches.first_has_been_down() => return Err(fault),
                    answers => answers,
                }
            }
        };
        self.store.flush()?;
        if self.events.is_interrupted() {
            return Err(Fault::interrupted());
        }
        Reply { worker: self.host.name.clone(), answers }.seal(self.keys, digest)
    }

    /// An answer for each step. The log can be followed under `digest`, which is the request's own.
    fn answer(&self, work: &WorkRequest, digest: Digest, caches: &Caches) -> Result<Vec<Answer>> {
        let Self { store, keys, host, events, .. } = *self;
        let realizer = Realizer::new(store, caches, keys, events, events.token(), &host.name);
        let sandbox = SandboxExecutor::new(store, &work.project, events, events.token());
        let requests = work.steps.iter().map(|step| self.request(work, step, caches));
        let requests = requests.collect::<Result<Vec<_>, _>>()?;
        let compare = match &requests[..] {
            [only] => match &*only.job.derivation {
                Derivation::Builtin(builtin) => Some(comparison(work, builtin)?),
                Derivation::Script(_) => None,
            },
            [_, ..] if requests.iter().all(|it| it.job.policy == Policy::Measure) => None,
            _ => return Err(Fault::machine("only benches can share an order")),
        };
        let compare = compare.map(|it| InProcess(store, move || it.run(store).map(Some)));
        let executor: &dyn Executor = compare.as_ref().map_or(&sandbox, |it| it);
        work.add_listings(store)?;

        let on_wait = |waits| self.link.map_or(Ok(()), |link| link.set_waiting(waits));
        let batch = Vec::from_iter(&requests);
        let realize = || realizer.realize(&batch, executor, &on_wait);
        let realized = posting_log(&sandbox, caches, digest, realize);
        if let Some(fault) = realizer.take_push_faults().pop() {
            return Err(fault);
        }
        let answer = |(request, realized)| self.tell(work, caches, &realizer, request, realized);
        requests.iter().zip(realized).map(answer).collect()
    }

    /// The step with this host's facts in its key. Whatever the engine matched, nothing is signed
    /// that this host cannot vouch for.
    fn request(
        &self,
        work: &WorkRequest,
        step: &Step,
        caches: &Caches,
    ) -> Result<Request<'static>> {
        let mut job = Job::new(step.label.clone(), step.derivation.clone());
        (job.limits, job.policy) = (step.limits(), step.policy());
        job.limits.cores = job.limits.cores.clamp(1, self.cores);
        job.inputs = work.inputs.iter().map(Into::into).collect();
        if job.policy != Policy::Check {
            job.persistence = Persistence::Caches;
        }
        if let Derivation::Script(script) = &step.derivation {
            let wanted = Requirements::of(script);
            let mut names = job.limits.caches.iter().chain(&job.limits.shared_caches);
            let bad_name = names.find(|name| Name::new(name.as_bytes()).is_err());
            let lacking = self.host.lacks(&wanted);
            if RecipeFormat::from_sandbox_version(script.sandbox).is_none() {
                let fault = Fault::machine("its sandbox is of another version than the client's");
                return Err(fault.help(SAME_VERSION));
            } else if script.kind == ScriptKind::Fetch {
                return Err(Fault::machine("it gives no step the network"));
            } else if script.tainted {
                return Err(Fault::machine("it runs no incremental build"));
            } else if let Some(name) = bad_name {
                return Err(Fault::machine(format!("`{name}` cannot name a folder")));
            } else if !lacking.is_empty() {
                return Err(Fault::machine(format!("it lacks {}", lacking.join(", "))));
            }
            job.attached = self.host.attach(&wanted)?;
            job.derivation = step.completed(&job.attached.facts).into();
        }
        if job.filter().is_partial() {
            // Its record stays out of the cache, so the client needs a new one in a parcel.
            return Ok(Request::new(Job { policy: Policy::Rerun, ..job }, Sharing::None));
        }
        let mut request = Request::new(job, Sharing::Push);
        if request.job.policy == Policy::Rebuild {
            caches.mark_damaged(request.key)?;
        } else if request.job.policy == Policy::Cached && self.has_stale_record(&request, caches)? {
            request.job.policy = Policy::Rebuild;
        }
        Ok(request)
    }

    /// Whether this store has a record that the cache lacks and must not be given: its files are
    /// gone, or it is a test's pass that the cache once had, and a failed rerun may have withdrawn.
    fn has_stale_record(&self, request: &Request, caches: &Caches) -> Result<bool> {
        let found = self.store.find(request.key, &|signer| self.keys.trusts(signer))?;
        let Some(hit) = found else { return Ok(false) };
        let holds = |tree| self.store.holds(&Node::Dir(tree));
        let was_shared = request.job.is_test() && hit.signer.is_some();
        let is_fit = !was_shared && holds(hit.output)? && holds(hit.notes)?;
        Ok(!is_fit && caches.lookup(request.key)?.is_none())
    }

    /// Puts a result where the client can get it, and says where that is.
    fn tell(
        &self,
        work: &WorkRequest,
        caches: &Caches,
        realizer: &Realizer,
        request: &Request,
        realized: Realized,
    ) -> Result<Answer> {
        let job = &request.job;
        let send_parcel = |&Record { output, notes, .. }: &Record| {
            let label = format!("{} (parcel)", job.label);
            realizer.push_trees(&label, &parcel(output, notes), [output, notes], 0.0)
        };
        match realized {
            Realized::Passed(Pass { status, own, .. }) => {
                // The first record of a key stays, but a rerun's client is to see this run too. The
                // look-up also notes in this store that the cache has had a record of the key.
                let is_in_cache = |own: &Record| {
                    let is_own = |hit: Hit| (hit.output, hit.notes) == (own.output, own.notes);
                    Ok::<_, Fault>(match job.policy {
                        Policy::Check | Policy::Measure => false,
                        Policy::Rerun => caches.lookup(own.key)?.is_some_and(is_own),
                        _ => !job.is_test() || caches.lookup(own.key)?.is_some(),
                    })
                };
                if let Some(own) = own
                    && !is_in_cache(&own)?
                {
                    send_parcel(&own)?;
                    return Ok(Answer::Passed { record: self.keys.seal_record(&own)? });
                }
                Ok(Answer::Shared { facts: facts_of(&job.derivation), ran: status == Status::Ran })
            }
            Realized::Failed(failure) => match &failure.record {
                Some(record) if failure.fault.blame != Blame::Interrupt => {
                    send_parcel(record)?;
                    Ok(Answer::Failed { record: record.encode(), fault: failure.fault.clone() })
                }
                _ => Err(failure.fault.clone()),
            },
            Realized::InputLost(part) => {
                let index = work.inputs.iter().position(|input| input.part == part);
                Ok(Answer::Lost(index.expect("a job's inputs are its request's")))
            }
            Realized::SourceChanged | Realized::Absent => {
                unreachable!("a worker reads no source, and sends no job on")
            }
        }
    }
}

fn comparison(work: &WorkRequest, builtin: &Builtin) -> Result<Compare> {
    let label = |part: &Node| {
        let input = work.inputs.iter().find(|input| input.part == *part);
        input.map(|input| input.label.clone()).unwrap_or_default()
    };
    Compare::from_derivation(builtin, label).ok_or_else(|| {
        Fault::machine(format!("it has no `{}` of version {}", builtin.tool, builtin.version))
            .help(SAME_VERSION)
    })
}

/// Does `work`, and meanwhile keeps the running script's log in the cache.
fn posting_log<T>(
    sandbox: &SandboxExecutor,
    caches: &Caches,
    request: Digest,
    work: impl FnOnce() -> T,
) -> T {
    let (working, ended) = mpsc::channel::<()>();
    let post = move || {
        let mut poster = Poster::new(request);
        // The whole log comes with the result, whatever happens to these.
        while ended.recv_timeout(live::INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let _ = sandbox.newest_log().map(|log| poster.post(caches, &log));
        }
        let _ = poster.withdraw(caches);
    };
    std::thread::scope(|scope| {
        scope.spawn(post);
        let _working = working;
        work()
    })
}
