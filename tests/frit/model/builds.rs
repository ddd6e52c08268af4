//! A random graph of builds, and the plain way to build it: no store, no key, and fresh copies.

use std::fs;
use std::process::Command;

use proptest::prelude::{Rng, RngExt};

use super::Source;
use crate::gate::GATE;
use crate::harness::tool;

const STEPS: usize = 5;
/// The one step that is incremental, and that stops at a gate.
const MAKE: usize = 1;

/// Format 1 has no such variables.
const PRELUDE: &str = r#"in=${FRIT_IN:-/in} out=${FRIT_OUT:-/out}"#;

/// Writes to one file of a copy, which changes another too if `cp` took the two for one.
const COPY: &str = "cp -a $in/src/. .; echo changed > a; tail a b ? link";

/// As make does: a target is made again if its source is newer. The gate is in the middle of one.
const LIKE_MAKE: &str = r#"
linked=yes
for source in $in/src/*; do
    object=${source##*/}.o
    if ! [ -e $object ] || [ "$(stat -L -c %y $source)" \> "$(stat -c %y $object)" ]; then
        echo $object > $object
        [ $linked = no ] || (cd $HOME; GATE)
        { cat $source; [ ! -x $source ] || echo executable; } >> $object
        linked=no
    fi
    objects="${objects:-} $object"
done
[ $linked = yes ] || cat $objects > program
cat program"#;

/// It writes its word, what its `work` prints, and the texts of its inputs.
struct Step {
    word: u32,
    work: &'static str,
    /// Earlier steps, and whether only their file is taken.
    inputs: Vec<(usize, bool)>,
    fails: bool,
}

impl Step {
    /// There are few words, so steps are often equal and edits often undo each other.
    fn random(index: usize, rng: &mut impl Rng) -> Self {
        if index == MAKE {
            return Self { word: 0, work: LIKE_MAKE, inputs: Vec::new(), fails: false };
        }
        let taken: Vec<usize> = (0..index).filter(|_| rng.random_ratio(1, 3)).collect();
        let inputs = taken.into_iter().map(|input| (input, rng.random())).collect();
        let work = ["", "cat $in/src/link", COPY][rng.random_range(0..3)];
        Self { word: rng.random_range(0..2), work, inputs, fails: rng.random_ratio(1, 12) }
    }

    fn script(&self) -> String {
        let file = |(at, (_, is_part)): (usize, &(usize, bool))| {
            format!("cat $in/i{at}{}\n", if *is_part { "" } else { "/text" })
        };
        let reads: String = self.inputs.iter().enumerate().map(file).collect();
        let (word, work, status) =
            (self.word, self.work.replace("GATE", GATE), u8::from(self.fails));
        format!("{PRELUDE}\n{{\necho {word}\n{work}\n{reads}}} > $out/text\nexit {status}\n")
    }

    fn recipe(&self, index: usize) -> String {
        let input = |(at, (input, is_part)): (usize, &(usize, bool))| {
            format!("inputs.i{at} = 's{input}{}'\n", if *is_part { "/text" } else { "" })
        };
        let mut inputs: String = self.inputs.iter().enumerate().map(input).collect();
        inputs += if self.work.is_empty() { "" } else { "inputs.src = 'src'\n" };
        let (incremental, script) = (index == MAKE, self.script());
        format!(
            "[build.s{index}]\nroot = ['sh']\nincremental = {incremental}\n{inputs}run = '''\n{script}'''\n"
        )
    }

    /// Its text, or `None` if it fails or lacks an input.
    fn run_plainly(&self, source: &Source, texts: &[Option<String>]) -> Option<String> {
        let top = tempfile::tempdir().unwrap();
        let [inputs, out, build] = ["in", "out", "build"].map(|name| top.path().join(name));
        source.copy_to(&inputs.join("src"));
        for (at, (input, is_part)) in self.inputs.iter().enumerate() {
            let file = inputs.join(format!("i{at}{}", if *is_part { "" } else { "/text" }));
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, texts[*input].as_ref()?).unwrap();
        }
        [&out, &build].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        fs::write(top.path().join("go"), "").unwrap();
        let mut shell = Command::new(tool("busybox"));
        shell.args(["sh", "-euc", &self.script()]).current_dir(build).env_clear();
        let status =
            shell.env("FRIT_IN", inputs).env("FRIT_OUT", &out).env("HOME", top.path()).status();
        assert_eq!(status.unwrap().success(), !self.fails, "the model's own script is broken");
        (!self.fails).then(|| fs::read_to_string(out.join("text")).unwrap())
    }
}

pub struct Builds(Vec<Step>);

impl Builds {
    pub fn random(rng: &mut impl Rng) -> Self {
        Self((0..STEPS).map(|index| Step::random(index, rng)).collect())
    }

    pub fn edit(&mut self, rng: &mut impl Rng) {
        let index = rng.random_range(0..STEPS);
        self.0[index] = Step::random(index, rng);
    }

    pub fn recipe(&self) -> String {
        self.0.iter().enumerate().map(|(index, step)| step.recipe(index)).collect()
    }

    /// Each step's text, or `None` if it fails or is skipped. `published` stands for the first.
    pub fn run_plainly(&self, source: &Source, published: Option<&str>) -> Vec<Option<String>> {
        let mut texts = Vec::from_iter(published.map(|text| Some(text.to_owned())));
        for step in &self.0[texts.len()..] {
            texts.push(step.run_plainly(source, &texts));
        }
        texts
    }
}
