//! Feeds the readers of files with damaged input. See `docs/reliability.md`.
//!
//! Under `scripts/fuzz`, libFuzzer chooses the inputs by coverage. A routine run of the tests makes
//! a few seeded edits instead, which shows that each target and its seeds still work.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

/// Why a reader refused an input.
pub(crate) struct Refusal(String);

impl<E: std::fmt::Display> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// Gives `read` the `seeds`, which it must accept, and then mutations of them. `read` panics if an
/// invariant breaks. `words` are parts of the format that the seeds lack.
pub(crate) fn fuzz(
    name: &str,
    seeds: &[impl AsRef<[u8]>],
    words: &[&str],
    mut read: impl FnMut(&[u8]) -> Result<(), Refusal>,
) {
    for (index, seed) in seeds.iter().enumerate() {
        read(seed.as_ref()).unwrap_or_else(|why| panic!("{name}: seed {index}: {}", why.0));
    }
    #[cfg(fuzzing_libfuzzer)]
    {
        for (index, seed) in seeds.iter().enumerate() {
            std::fs::write(format!("corpus/seed-{index}"), seed).unwrap();
        }
        let entry = |word: &&str| String::from_iter(word.bytes().map(|it| format!("\\x{it:02x}")));
        let entries = words.iter().map(|word| format!("\"{}\"\n", entry(word)));
        std::fs::write("words", String::from_iter(entries) + "\"0\"\n").unwrap();
        let mut read = std::panic::AssertUnwindSafe(&mut read);
        bolero::check!().for_each(move |input: &[u8]| drop((*read)(input)));
    }
    let edits = prop::collection::vec((any::<[Index; 2]>(), 0..8usize, any::<u8>()), 1..4);
    let (inputs, mut runner) = ((any::<Index>(), edits), TestRunner::deterministic());
    for _ in 0..300 {
        let (seed, edits) = inputs.new_tree(&mut runner).unwrap().current();
        let mut input = seed.get(seeds).as_ref().to_vec();
        for ([at, word], cut, byte) in edits {
            let (at, byte) = (at.index(input.len() + 1), [byte]);
            let word = words.get(word.index(2 * words.len() + 1)).map(|word| word.as_bytes());
            input.splice(at..input.len().min(at + cut), word.unwrap_or(&byte).iter().copied());
        }
        drop(read(&input));
    }
}
