//! Over random graphs, edits, failures, `gc` and evictions, every result equals that of a clean
//! build, which a model in this file works out.

use std::path::Path;

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::harness::{Project, files_under};

const STEPS: usize = 7;

/// It writes its word, the source if it reads that, and the texts of its inputs.
struct Step {
    word: u32,
    reads_source: bool,
    /// Earlier steps, and whether only their file is taken.
    inputs: Vec<(usize, bool)>,
    fails: bool,
}

impl Step {
    /// Few words, so that steps are often equal and edits often undo each other.
    fn random(index: usize, rng: &mut impl Rng) -> Self {
        let taken: Vec<usize> = (0..index).filter(|_| rng.random_ratio(1, 3)).collect();
        let inputs = taken.into_iter().map(|input| (input, rng.random())).collect();
        Self {
            word: rng.random_range(0..2),
            reads_source: rng.random(),
            inputs,
            fails: rng.random_ratio(1, 12),
        }
    }

    fn recipe(&self, index: usize) -> String {
        let mut inputs: Vec<(String, &str)> =
            Vec::from_iter(self.reads_source.then(|| ("src".into(), "/text")));
        inputs.extend(self.inputs.iter().map(|(input, is_part)| match is_part {
            true => (format!("s{input}/text"), ""),
            false => (format!("s{input}"), "/text"),
        }));
        let table: Vec<String> = inputs
            .iter()
            .enumerate()
            .map(|(at, (reference, _))| format!("i{at} = '{reference}'"))
            .collect();
        let reads: String = inputs
            .iter()
            .enumerate()
            .map(|(at, (_, file))| format!("cat /in/i{at}{file}; "))
            .collect();
        format!(
            "[build.s{index}]\nroot = ['sh']\ninputs = {{ {} }}\nrun = '{{ echo {}; {reads}}} > /out/text; exit {}'\n",
            table.join(", "),
            self.word,
            u8::from(self.fails)
        )
    }
}

/// Nothing for a step that fails or is skipped.
fn clean_build(steps: &[Step], source: &str) -> Vec<Option<String>> {
    let mut texts: Vec<Option<String>> = Vec::new();
    for step in steps {
        let inputs: Option<String> =
            step.inputs.iter().map(|(input, _)| texts[*input].clone()).collect();
        let own = format!("{}\n{}", step.word, if step.reads_source { source } else { "" });
        texts.push(inputs.filter(|_| !step.fails).map(|inputs| own + &inputs));
    }
    texts
}

fn live(seed: u8) {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let project = Project::new("");
    let machines = [project.machine("a"), project.machine("b")];
    let (keys, cache) =
        (machines.each_ref().map(|machine| machine.key()), project.outside("cache"));
    let mut steps: Vec<Step> = (0..STEPS).map(|index| Step::random(index, rng)).collect();
    let mut source = String::from("x\n");
    for round in 0..14 {
        let machine = &machines[rng.random_range(0..2)];
        let index = rng.random_range(0..STEPS);
        match rng.random_range(0..5) {
            0 => source = format!("{}\n", rng.random_range('x'..='z')),
            1 => drop(machine.frit(if rng.random() { &["gc", "--all"] } else { &["gc"] }).ok()),
            2 => {
                let mut files = files_under(Path::new(&cache));
                files.sort();
                files
                    .iter()
                    .filter(|_| rng.random_ratio(1, 3))
                    .for_each(|file| std::fs::remove_file(file).unwrap());
            }
            _ => steps[index] = Step::random(index, rng),
        }
        project.write("src/text", &source);
        let recipe: String =
            steps.iter().enumerate().map(|(index, step)| step.recipe(index)).collect();
        project.recipe(&format!("[source.src]\npath = 'src'\n{recipe}"));
        let mut arguments =
            vec!["build", "--cache", &cache, "--trust", &keys[0], "--trust", &keys[1]];
        arguments.extend(rng.random_ratio(2, 3).then_some("--push"));
        let expected = clean_build(&steps, &source);
        let ran = machine.json(&arguments).exits(expected.contains(&None).into());
        for (index, text) in expected.into_iter().enumerate() {
            let status = ran.field(&format!("s{index}"), "status");
            let made = (status != "failed" && status != "skipped")
                .then(|| project.read(&format!("frit-out/s{index}/text")));
            assert_eq!(made, text, "s{index} in round {round} of seed {seed}:\n{recipe}\n{ran}");
        }
    }
    machines.iter().for_each(|machine| drop(machine.frit(&["verify"]).ok()));
}

#[test]
fn every_result_equals_that_of_a_clean_build() {
    (1..=4).for_each(live);
}
