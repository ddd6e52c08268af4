//! Over random recipes, edits, failures, interrupts, `gc` and evictions, frit agrees with a plain
//! model: a build's output is that of its script run in fresh copies, and a green test has evidence.

mod builds;
mod source;
mod tests;

use std::fs;
use std::path::Path;
use std::process::Child;

use builds::Builds;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use source::Source;
use tests::Test;

use crate::gate;
use crate::harness::{Machine, Project, Ran, files_under, wait_until};

const ROUNDS: usize = 24;

/// Two machines with one project and one cache.
struct World {
    rng: TestRng,
    project: Project,
    machines: [Machine; 2],
    shared: Vec<String>,
    format: u8,
    source: Source,
    builds: Builds,
    test: Test,
    /// The channel's name, and the output of the first build when that was published.
    channel: Option<(String, String)>,
    /// What has happened, for the message of a failure.
    story: String,
}

impl World {
    fn new(seed: u8) -> Self {
        let (mut rng, project) =
            (TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), Project::new(""));
        let machines = [project.machine("a"), project.machine("b")];
        let mut shared = Vec::from_iter(machines.iter().map(|it| format!("--trust={}", it.key())));
        shared.push(format!("--cache={}", project.outside("cache")));
        let (source, builds) = (Source::new(&project), Builds::random(&mut rng));
        let (format, test, story) = (1 + seed % 2, Test::default(), format!("seed {seed}"));
        Self { rng, project, machines, shared, format, source, builds, test, channel: None, story }
    }

    fn start(&mut self, machine: usize, arguments: &[&str]) -> Child {
        let head = format!("[project]\nformat = {}\n[source.src]\npath = 'src'\n", self.format);
        self.project.recipe(&(head + &self.builds.recipe() + &self.test.recipe()));
        self.story += &format!("\non {machine}: frit {}", arguments.join(" "));
        self.machines[machine].command(arguments).arg("--json").args(&self.shared).spawn().unwrap()
    }

    /// Waits for frit to end. `at_gate` says what each script that reaches its gate does next, or
    /// gives `None` to leave it there.
    fn finish(
        &self,
        machine: usize,
        mut child: Child,
        mut at_gate: impl FnMut(&Child) -> Option<String>,
    ) -> Ran {
        let machine = &self.machines[machine];
        wait_until(&self.story, || {
            if gate::is_reached(machine)
                && let Some(commands) = at_gate(&child)
            {
                gate::open(machine, &commands);
            }
            child.try_wait().unwrap().is_some()
        });
        // A killed run leaves its gate behind.
        let left = files_under(&machine.store().join("v1/tmp"));
        left.iter()
            .filter(|it| it.ends_with("at-gate"))
            .for_each(|it| fs::remove_file(it).unwrap());
        child.wait_with_output().unwrap().into()
    }

    /// Each flag with its chance in four.
    fn flags(&mut self, flags: &[(&'static str, u32)]) -> Vec<&'static str> {
        flags
            .iter()
            .filter(|(_, chance)| self.rng.random_ratio(*chance, 4))
            .map(|it| it.0)
            .collect()
    }

    fn change(&mut self, machine: usize) {
        match self.rng.random_range(0..12) {
            0 => {
                let arguments = [vec!["gc"], self.flags(&[("--all", 2)])].concat();
                self.machines[machine].frit(&arguments).ok();
                self.test.forget_failures(machine);
                self.story += &format!("\non {machine}: {arguments:?}");
            }
            1 => {
                let mut files = files_under(Path::new(&self.project.outside("cache")));
                files.sort();
                let lost = files.iter().filter(|_| self.rng.random_ratio(1, 3));
                lost.for_each(|file| fs::remove_file(file).unwrap());
                self.channel = None;
                self.story += "\nthe cache loses a third";
            }
            2 | 3 => self.builds.edit(&mut self.rng),
            4 => self.publish(machine),
            _ => self.story += &format!("\n{}", self.source.edit(&mut self.rng)),
        }
    }

    fn publish(&mut self, machine: usize) {
        let name = format!("channel{}", self.story.len());
        let child = self.start(machine, &["publish", &name, "s0"]);
        let expected = self.builds.run_plainly(&self.source, None).swap_remove(0);
        self.finish(machine, child, |_| None).exits(expected.is_none().into());
        self.channel = expected.map(|text| (name, text)).or(self.channel.take());
    }

    fn build(&mut self, machine: usize) {
        let channel = self.channel.clone().filter(|_| self.rng.random_ratio(1, 3));
        let mut arguments =
            [vec!["build"], self.flags(&[("--push", 2), ("--incremental", 3)])].concat();
        arguments.extend(channel.iter().flat_map(|(name, _)| ["--channel", name]));
        if self.rng.random_ratio(1, 4) {
            let signal = [Signal::SIGINT, Signal::SIGKILL][self.rng.random_range(0..2)];
            let (child, mut is_sent) = (self.start(machine, &arguments), false);
            self.story += &format!(", with {signal} at the gate");
            self.finish(machine, child, |child| {
                if !std::mem::replace(&mut is_sent, true) {
                    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
                }
                None
            });
        }
        let child = self.start(machine, &arguments);
        let ran = self.finish(machine, child, |_| Some(String::new()));
        let published = channel.as_ref().map(|(_, text)| &**text);
        let expected = self.builds.run_plainly(&self.source, published);
        let made = |index| {
            let status = ran.field(&format!("s{index}"), "status");
            let is_made = status != "failed" && status != "skipped";
            is_made.then(|| self.project.read(&format!("frit-out/s{index}/text")))
        };
        let (story, recipe) = (&self.story, self.builds.recipe());
        assert_eq!(
            Vec::from_iter((0..expected.len()).map(made)),
            expected,
            "{story}\n{recipe}\n{ran}"
        );
        ran.exits(expected.contains(&None).into());
    }

    fn test(&mut self, machine: usize) {
        self.test.edit(&mut self.rng);
        let arguments = [vec!["test"], self.flags(&[("--push", 2), ("--rerun", 2)])].concat();
        let child = self.start(machine, &arguments);
        let (planned, mut taken) = (Test::plan_tries(&mut self.rng), 0);
        let ran = self.finish(machine, child, |_| {
            taken += 1;
            Some(planned[taken - 1].commands())
        });
        self.story +=
            &format!(" with {:?}: {:?} gave {:?}", self.test.limits(), &planned[..taken], ran.code);
        assert!(taken > 0 || !arguments.contains(&"--rerun"), "it did not run: {}", self.story);
        if let Err(problem) = self.test.check(machine, &planned[..taken], ran.code) {
            panic!("{problem}: {}\n{ran}", self.story);
        }
    }
}

fn live(seed: u8) {
    let mut world = World::new(seed);
    for _ in 0..ROUNDS {
        // Mostly one machine, so that its incremental folder sees one change at a time.
        let machine = usize::from(world.rng.random_ratio(1, 5));
        world.change(machine);
        world.build(machine);
        let machine = world.rng.random_range(0..2);
        world.test(machine);
    }
    world.machines.iter().for_each(|machine| drop(machine.frit(&["verify"]).ok()));
}

macro_rules! seeds {
    ($($name:ident = $seed:literal),*) => {$(
        #[test]
        fn $name() {
            live($seed);
        }
    )*};
}

seeds!(seed_1 = 1, seed_2 = 2, seed_3 = 3, seed_4 = 4);
