//! Reads the `.Z` files of `compress`. The LZW libraries are for GIF and TIFF, whose codes differ.

use std::io::{self, Read};

const FIRST_WIDTH: u32 = 9;
/// In block mode, this code empties the table.
const CLEAR: usize = 256;

pub(super) struct Decoder<R> {
    file: R,
    max_width: u32,
    has_clear: bool,
    width: u32,
    /// For each code past the single bytes, the code of its string less the last byte, and that byte.
    table: Vec<(u16, u8)>,
    /// The last code, and the first byte of its string.
    previous: Option<(u16, u8)>,
    /// Codes are written eight at a time. A change of width skips the rest of the eight.
    group: u128,
    codes_in_group: u32,
    /// Decoded and not yet read, the next byte last.
    pending: Vec<u8>,
}

impl<R: Read> Decoder<R> {
    pub(super) fn new(mut file: R) -> io::Result<Self> {
        let mut header = [0; 3];
        file.read_exact(&mut header)?;
        let (max_width, has_clear) = (u32::from(header[2] & 0x1f), header[2] & 0x80 != 0);
        if !(FIRST_WIDTH..=16).contains(&max_width) {
            return Err(corrupt());
        }
        let table = vec![(0, 0); CLEAR + usize::from(has_clear)];
        let (previous, group, codes_in_group, pending) = Default::default();
        let width = FIRST_WIDTH;
        Ok(Self {
            file,
            max_width,
            has_clear,
            width,
            table,
            previous,
            group,
            codes_in_group,
            pending,
        })
    }

    fn next_code(&mut self) -> io::Result<Option<usize>> {
        if self.table.len() >= 1 << self.width && self.width < self.max_width {
            (self.width, self.codes_in_group) = (self.width + 1, 0);
        }
        if self.codes_in_group == 0 {
            let mut bytes = [0; 16];
            let count =
                io::copy(&mut (&mut self.file).take(self.width.into()), &mut &mut bytes[..])?;
            self.group = u128::from_le_bytes(bytes);
            self.codes_in_group = count as u32 * 8 / self.width;
        }
        let Some(left) = self.codes_in_group.checked_sub(1) else { return Ok(None) };
        let code = self.group as usize & ((1 << self.width) - 1);
        (self.group, self.codes_in_group) = (self.group >> self.width, left);
        Ok(Some(code))
    }

    /// Puts the string of `code` in `pending`, and adds the table's next entry.
    fn decode(&mut self, code: usize) -> io::Result<()> {
        if self.has_clear && code == CLEAR {
            self.table.truncate(CLEAR + 1);
            (self.width, self.codes_in_group, self.previous) = (FIRST_WIDTH, 0, None);
            return Ok(());
        }
        let mut rest = match self.previous {
            _ if code < self.table.len() => code,
            // The entry that this very code adds: the last string, and its first byte again.
            Some((previous, first)) if code == self.table.len() => {
                self.pending.push(first);
                previous.into()
            }
            _ => return Err(corrupt()),
        };
        while rest >= CLEAR {
            let (shorter, last) = self.table[rest];
            self.pending.push(last);
            rest = shorter.into();
        }
        let first = rest as u8;
        self.pending.push(first);
        if let Some((previous, _)) = self.previous.replace((code as u16, first))
            && self.table.len() < 1 << self.max_width
        {
            self.table.push((previous, first));
        }
        Ok(())
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        for (count, slot) in buffer.iter_mut().enumerate() {
            *slot = loop {
                if let Some(byte) = self.pending.pop() {
                    break byte;
                }
                let Some(code) = self.next_code()? else { return Ok(count) };
                self.decode(code)?;
            };
        }
        Ok(buffer.len())
    }
}

fn corrupt() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "corrupt .Z stream")
}
