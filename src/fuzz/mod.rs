//! A seeded mutation fuzzer for the readers of files. See `docs/reliability.md`.
//!
//! It has no view of coverage. What leads it deeper is the reader's answer: an input that is
//! accepted, or refused for a new reason, is mutated further.

mod mutate;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{Seek, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

pub(crate) use mutate::Random;

/// The inputs of a routine run, which are always the same.
const QUICK: usize = 300;
const MOST_KEPT: usize = 400;
const SHRINKING_TRIES: usize = 300;

/// Why a reader refused an input.
pub(crate) struct Refusal(String);

impl<E: Display> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl Refusal {
    /// The reason's own words, without what it quotes of the input.
    fn kind(&self) -> String {
        let words = self.0.split(['`', '"', '\'']).step_by(2).flat_map(str::chars);
        words.filter(char::is_ascii_lowercase).take(60).collect()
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
    let seeds: Vec<Vec<u8>> = seeds.iter().map(|seed| seed.as_ref().to_vec()).collect();
    for (index, seed) in seeds.iter().enumerate() {
        read(seed).unwrap_or_else(|why| panic!("{name}: seed {index} is refused: {}", why.0));
    }
    let (time, began) = (setting("FRIT_FUZZ_SECONDS").map(Duration::from_secs), Instant::now());
    let mut random = Random::new(setting("FRIT_FUZZ_SEED").unwrap_or(0));
    // A hang, or an allocation that aborts, leaves no other trace of its input.
    let trace = std::env::var_os("FRIT_FUZZ_TRACE")
        .map(|folder| std::fs::File::create(Path::new(&folder).join(name)).unwrap());
    let (mut kept, mut reasons) = (seeds.clone(), BTreeSet::new());
    let (mut tried, mut accepted) = (0, 0);
    while tried < QUICK || time.is_some_and(|time| began.elapsed() < time) {
        let parents = if random.below(2) == 0 { &seeds } else { &kept };
        let input = mutate::mutated(&mut random, parents, words);
        if let Some(mut trace) = trace.as_ref() {
            trace.rewind().and_then(|()| trace.write_all(&input)).unwrap();
            trace.set_len(input.len() as u64).unwrap();
        }
        let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| read(&input))) else {
            let fails = |input: &[u8]| catch_unwind(AssertUnwindSafe(|| read(input))).is_err();
            panic!("{name} fails on b\"{}\"", shrunk(input, fails).escape_ascii());
        };
        tried += 1;
        accepted += usize::from(outcome.is_ok() && !seeds.contains(&input));
        if outcome.map_or_else(|why| reasons.insert(why.kind()), |()| random.below(4) == 0) {
            if kept.len() == MOST_KEPT {
                kept.swap_remove(random.below(MOST_KEPT));
            }
            kept.push(input);
        }
    }
    println!("fuzzed {name}: {tried} inputs, {accepted} accepted, {} refusals", reasons.len());
    assert!(accepted > 0, "no mutation gets through {name}, so most of it is not reached");
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Takes ever smaller pieces out, for as long as the input still fails.
fn shrunk(mut input: Vec<u8>, mut fails: impl FnMut(&[u8]) -> bool) -> Vec<u8> {
    let (mut piece, mut at) = (input.len() / 2, 0);
    for _ in 0..SHRINKING_TRIES {
        if at + piece > input.len() {
            (piece, at) = (piece / 2, 0);
        }
        if piece == 0 {
            break;
        }
        let shorter = [&input[..at], &input[input.len().min(at + piece)..]].concat();
        if fails(&shorter) { input = shorter } else { at += piece }
    }
    input
}

#[test]
#[should_panic(expected = r#"planted fails on b"4294967295""#)]
fn a_planted_overflow_is_found_and_shrunk() {
    fuzz("planted", &["7 and 8"], &[], |input| {
        let numbers = str::from_utf8(input)?.split(' ').filter_map(|word| word.parse::<u32>().ok());
        numbers.for_each(|number| assert!(number.checked_add(1).is_some()));
        Ok(())
    });
}
