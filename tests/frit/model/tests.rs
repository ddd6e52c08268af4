//! A test whose every try does what the model says, and the evidence that it needs to be green.

use proptest::prelude::{Rng, RngExt};

use crate::gate::GATE;

const MOST_RETRIES: usize = 2;

/// What a runner of the cases `x` and `y` does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Try {
    Passes,
    FailsX,
    FailsY,
    /// It reports that `x` fails, and then dies of SIGSEGV.
    FailsXAndCrashes,
    /// It reports no failure, and exits with 1.
    ExitsBadly,
    IsCutOff,
    RunsNoCase,
}

impl Try {
    pub fn commands(self) -> String {
        let (report, status) = match self {
            Self::Passes => ("1..2;ok 1 x;ok 2 y;", 0),
            Self::FailsX => ("1..2;not ok 1 x;ok 2 y;", 1),
            Self::FailsY => ("1..2;ok 1 x;not ok 2 y;", 1),
            Self::FailsXAndCrashes => ("1..2;not ok 1 x;ok 2 y;", 139),
            Self::ExitsBadly => ("1..2;ok 1 x;ok 2 y;", 1),
            Self::IsCutOff => ("1..2;ok 1 x;", 0),
            Self::RunsNoCase => ("<testsuite></testsuite>", 0),
        };
        format!("echo '{report}' | tr ';' '\\n' > /out/report; exit {status}")
    }
}

#[derive(Default)]
pub struct Test {
    /// It is in the key, so each word has passes of its own.
    word: usize,
    retries: usize,
    /// `xfail` lists `x`.
    expects_x: bool,
    /// By word: the tries of each run that passed.
    passes: [Vec<Vec<Try>>; 2],
    /// By word and machine: it has failed there, and passed nowhere since.
    has_failed: [[bool; 2]; 2],
}

impl Test {
    pub fn edit(&mut self, rng: &mut impl Rng) {
        (self.word, self.retries) =
            (usize::from(rng.random_ratio(1, 4)), rng.random_range(0..=MOST_RETRIES));
        self.expects_x ^= rng.random_ratio(1, 4);
    }

    pub fn plan_tries(rng: &mut impl Rng) -> [Try; MOST_RETRIES + 1] {
        use Try::*;
        let all = [
            Passes,
            Passes,
            FailsX,
            FailsX,
            FailsY,
            FailsXAndCrashes,
            ExitsBadly,
            IsCutOff,
            RunsNoCase,
        ];
        std::array::from_fn(|_| all[rng.random_range(0..all.len())])
    }

    pub fn limits(&self) -> String {
        let xfail = if self.expects_x { "{ tests = 'x' }" } else { "" };
        format!("env.WORD = '{}'\nretries = {}\nxfail = [{xfail}]", self.word, self.retries)
    }

    pub fn recipe(&self) -> String {
        format!("[test.t]\nroot = ['sh']\nresults = 'report'\n{}\nrun = '{GATE}'\n", self.limits())
    }

    /// `gc` may remove the store's note of a failure.
    pub fn forget_failures(&mut self, machine: usize) {
        self.has_failed.iter_mut().for_each(|machines| machines[machine] = false);
    }

    /// Checks the exit status of a run that made these tries, and notes what came of it.
    pub fn check(&mut self, machine: usize, tries: &[Try], code: Option<i32>) -> Result<(), &str> {
        let good = if self.expects_x { Try::FailsX } else { Try::Passes };
        let (passes, has_failed) = (&mut self.passes[self.word], &mut self.has_failed[self.word]);
        let is_green = match code {
            Some(code @ (0 | 1)) => code == 0,
            _ => return Err("it neither passed nor failed"),
        };
        let Some((&last, earlier)) = tries.split_last() else {
            return match is_green {
                true if has_failed[machine] => Err("an old pass has undone a failure"),
                true if !passes.iter().any(|tries| tries.contains(&good)) => {
                    Err("it is green with no evidence")
                }
                false if passes.is_empty() => Err("it failed without running"),
                _ => Ok(()),
            };
        };
        if earlier.contains(&good) || last != good && earlier.len() != self.retries {
            return Err("it made the wrong number of tries");
        }
        if is_green != (last == good) {
            return Err("its verdict is not that of its last try");
        }
        if is_green {
            passes.push(tries.to_vec());
            *has_failed = [false; 2];
        } else {
            has_failed[machine] = true;
        }
        Ok(())
    }
}
