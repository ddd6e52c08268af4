//! The ways in which an input is changed: by bytes, numbers, words and lines.

use std::ops::Range;

const LARGEST_INPUT: usize = 256 << 10;

const NUMBERS: [&str; 20] = [
    "0",
    "1",
    "-1",
    "255",
    "256",
    "65536",
    "2147483648",
    "4294967295",
    "4294967296",
    "77777777777",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "18446744073709551616",
    "1e250",
    "-1e250",
    "1e308",
    "5e-324",
    "0.5",
    "NaN",
];

const SIGNS: [&str; 28] = [
    "\0", "\n", "\r", "\t", " ", "\"", "'", "\\", "/", "..", "../", ",", ":", "=", "*", "%", "#",
    "{", "}", "[", "]", "é", "\u{a0}", "\u{feff}", "\u{202e}", "\x1b[31m", "𝄞", "null",
];

/// SplitMix64, so that a seed means the same whatever the version of any library.
pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(crate) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number below `end`, or 0 if `end` is 0.
    pub(super) fn below(&mut self, end: usize) -> usize {
        (self.bits() % end.max(1) as u64) as usize
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// A place in `bytes`, seldom in padding.
    fn place(&mut self, bytes: &[u8]) -> usize {
        let places = std::iter::repeat_with(|| self.below(bytes.len() + 1));
        places.take(20).find(|at| bytes.get(*at) != Some(&0)).unwrap_or(0)
    }

    /// A run of bytes of one kind: digits, a word, a value between quotes, a line.
    fn run(&mut self, bytes: &[u8], belongs: fn(&u8) -> bool) -> Range<usize> {
        let from = self.place(bytes);
        let at = bytes[from..].iter().position(belongs).map_or(from, |ahead| from + ahead);
        let start = bytes[..at].iter().rposition(|byte| !belongs(byte)).map_or(0, |end| end + 1);
        start..at + bytes[at..].iter().take_while(|byte| belongs(byte)).count()
    }
}

pub(super) fn mutated(random: &mut Random, parents: &[Vec<u8>], words: &[&str]) -> Vec<u8> {
    let mut bytes = random.pick(parents).clone();
    let is_binary = bytes.iter().filter(|byte| **byte == 0).count() > 8;
    for _ in 0..*random.pick(&[1, 1, 1, 2, 2, 4]) {
        let other = random.pick(parents);
        let (mut range, mut new) = change(random, &bytes, other, words);
        // In a binary format, what moves the later bytes seldom gets past the next header.
        if is_binary && random.below(8) > 0 {
            new.resize(new.len().max(range.len()).min(300), 0);
            range.end = bytes.len().min(range.start + new.len());
        }
        bytes.splice(range, new);
        bytes.truncate(LARGEST_INPUT);
    }
    bytes
}

/// A range of `bytes`, and what takes its place.
fn change(
    random: &mut Random,
    bytes: &[u8],
    other: &[u8],
    words: &[&str],
) -> (Range<usize>, Vec<u8>) {
    let kinds: [fn(&u8) -> bool; 3] =
        [u8::is_ascii_alphanumeric, |byte| !b"\"\n\0,".contains(byte), |byte| *byte != b'\n'];
    let kind = *random.pick(&kinds);
    let (at, run) = (random.place(bytes), random.run(bytes, kind));
    let with_end = run.start..bytes.len().min(run.end + 1);
    let one = at..bytes.len().min(at + 1);
    let words = if words.is_empty() { &SIGNS } else { words };
    match random.below(16) {
        0 => (one.clone(), bytes[one].iter().map(|byte| byte ^ 1 << random.below(8)).collect()),
        1 => (one, vec![*random.pick(&[0, 1, 0x7f, 0x80, 0xff])]),
        2 => (at..bytes.len(), Vec::new()),
        3 => (run, Vec::new()),
        4 => (with_end, Vec::new()),
        5 | 6 => (random.run(bytes, u8::is_ascii_digit), random.pick(&NUMBERS).as_bytes().into()),
        7 => (at..at, random.pick(&SIGNS).as_bytes().into()),
        8 => (at..at, random.pick(words).as_bytes().into()),
        9 => (run, random.pick(words).as_bytes().into()),
        10 | 11 => (run, other[random.run(other, kind)].into()),
        12 | 13 => {
            let word = random.run(bytes, u8::is_ascii_alphanumeric);
            let number: Option<u64> = str::from_utf8(&bytes[word.clone()]).unwrap().parse().ok();
            let near =
                number.map(|n| [n.wrapping_add(1), n.wrapping_sub(1), n / 2][random.below(3)]);
            near.map_or((word.end..word.end, b" ".into()), |near| (word, near.to_string().into()))
        }
        14 => {
            let theirs = random.run(other, kind);
            (run.start..run.start, other[theirs.start..other.len().min(theirs.end + 1)].into())
        }
        _ => {
            let piece = if random.below(2) == 0 { with_end } else { one };
            (piece.clone(), bytes[piece].repeat(*random.pick(&[2, 2, 3, 40, 600])))
        }
    }
}
