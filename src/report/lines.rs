//! Cuts a stream of log bytes into whole lines that cannot steer a terminal, each after a name.

use crate::results::{plain, printable};

/// A line that grows past this is broken, so that memory stays bounded.
const LONGEST_LINE: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Lines {
    prefix: String,
    /// The start of a line whose end has not come yet.
    partial: Vec<u8>,
    /// The last line ended with a carriage return, so a line feed that follows ends no other.
    is_after_return: bool,
}

impl Lines {
    pub(crate) fn after(label: &str) -> Self {
        Self { prefix: format!("{} | ", printable(label)), ..Self::default() }
    }

    /// Adds to `out` the lines that `bytes` complete. They are UTF-8.
    pub(crate) fn push(&mut self, mut bytes: &[u8], out: &mut Vec<u8>) {
        while let Some((end, is_plain)) = line_end(bytes) {
            let (line, is_return) = (&bytes[..end], bytes[end] == b'\r');
            bytes = &bytes[end + 1..];
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(line);
                self.finish(out);
            } else if line.is_empty() && self.is_after_return {
                // The rest of a line end.
            } else if is_plain {
                self.write(line, out);
            } else {
                self.write(plain(&String::from_utf8_lossy(line)).as_bytes(), out);
            }
            self.is_after_return = is_return;
        }
        self.partial.extend_from_slice(bytes);
        if self.partial.len() > LONGEST_LINE {
            self.finish(out);
        }
    }

    /// Adds the last line, if it has no end.
    pub(crate) fn finish(&mut self, out: &mut Vec<u8>) {
        if !self.partial.is_empty() {
            self.write(plain(&String::from_utf8_lossy(&self.partial)).as_bytes(), out);
            self.partial.clear();
        }
    }

    fn write(&self, line: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(self.prefix.as_bytes());
        out.extend_from_slice(line);
        out.push(b'\n');
    }
}

/// Where the first line ends, and whether it has only printable ASCII and tabs.
fn line_end(bytes: &[u8]) -> Option<(usize, bool)> {
    let (mut at, mut is_plain) = (0, true);
    loop {
        at += first_unprintable(&bytes[at..])?;
        match bytes[at] {
            b'\n' | b'\r' => return Some((at, is_plain)),
            other => is_plain &= other == b'\t',
        }
        at += 1;
    }
}

/// Every byte of a log passes through here, so it looks at eight at a time.
fn first_unprintable(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, rest) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // This sets the top bit of a byte below 0x20 or above 0x7e. A carry or a borrow starts only
        // at such a byte, so it cannot mark an earlier one.
        let marks = (word.wrapping_sub(0x20 * ONES) | word.wrapping_add(ONES)) & (0x80 * ONES);
        if marks != 0 {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|byte| !matches!(byte, b' '..=b'~')).map(|at| 8 * words.len() + at)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(bytes: &[u8], piece: usize) -> String {
        let (mut lines, mut out) = (Lines::after("a"), Vec::new());
        bytes.chunks(piece).for_each(|piece| lines.push(piece, &mut out));
        lines.finish(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn lines_are_the_same_however_the_bytes_are_cut() {
        let log = b"one\r\n\n\x1b[31mred\x1b[0m\tgr\xc3\xbcn\n10%\r20%\r\r\n\xff\x07\x1b[2Jno end";
        let expected = "a | one\na | \na | red\tgrün\na | 10%\na | 20%\na | \u{fffd}no end\n";
        (1..=log.len()).for_each(|piece| assert_eq!(lines_of(log, piece), expected, "{piece}"));
    }

    #[test]
    fn every_unprintable_byte_is_found_in_every_place() {
        for (byte, at) in (0..=255).flat_map(|byte| (0..19).map(move |at| (byte, at))) {
            let mut bytes = *b" ~ ~ ~ ~~ ~ ~ ~ abc";
            bytes[at] = byte;
            assert_eq!(first_unprintable(&bytes), (!(32..127).contains(&byte)).then_some(at));
        }
    }

    #[test]
    fn an_endless_line_is_broken_and_loses_nothing() {
        let text = lines_of(&vec![b'x'; 3 * LONGEST_LINE], 1 << 16);
        assert_eq!((text.lines().count(), text.matches('x').count()), (3, 3 * LONGEST_LINE));
    }
}
