//! Sparse files in pax archives, which the tar library hands over as they are stored.
//!
//! GNU tar's manual describes three versions. Each stores only the data between the holes, and a
//! map of where it belongs: 0.0 and 0.1 in the extended header, and 1.0 before the data.

use std::io::{self, Read};

const BLOCK: u64 = 512;
const MAX_REGIONS: u64 = 4 << 20;

/// What the extended header says of a sparse file.
#[derive(Default)]
pub(super) struct Sparse {
    /// From 0.1 on, the entry's own name is made up.
    pub(super) name: Option<Vec<u8>>,
    /// With the holes.
    pub(super) size: u64,
    major_version: u64,
    /// The offset and the length of each region of data, in turn.
    map: Vec<u64>,
}

impl Sparse {
    /// Returns `None` for an entry that is no pax sparse file.
    pub(super) fn of(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<Self>> {
        let mut found: Option<Self> = None;
        // The library takes a record with a line feed in it, such as a binary attribute, for damage.
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let Some(key) = record.key_bytes().strip_prefix(b"GNU.sparse.") else { continue };
            let (sparse, value) = (found.get_or_insert_default(), record.value_bytes());
            match key {
                b"name" => sparse.name = Some(value.to_vec()),
                b"size" | b"realsize" => sparse.size = number(value)?,
                b"major" => sparse.major_version = number(value)?,
                b"offset" | b"numbytes" => sparse.map.push(number(value)?),
                b"map" => {
                    let numbers = value.split(|&byte| byte == b',').map(number);
                    sparse.map = numbers.collect::<io::Result<_>>()?;
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// The file's contents, given the `length` bytes that the archive stores for it.
    pub(super) fn expand<R: Read>(self, stored: R, length: u64) -> io::Result<impl Read> {
        let mut stored = stored.take(length);
        let map = match self.major_version {
            0 => self.map,
            1 => read_map(&mut stored)?,
            other => return Err(io::Error::other(format!("a sparse file has version {other}"))),
        };
        let (regions, []) = map.as_chunks() else { return Err(bad_map()) };
        let (mut runs, mut end, mut data) = (Vec::new(), 0, 0);
        for &[offset, length] in regions {
            runs.push(Run { zeros: offset.checked_sub(end).ok_or_else(bad_map)?, data: length });
            end = offset.checked_add(length).ok_or_else(bad_map)?;
            data += length;
        }
        runs.push(Run { zeros: self.size.checked_sub(end).ok_or_else(bad_map)?, data: 0 });
        runs.reverse();
        if data == stored.limit() { Ok(Expanded { stored, runs }) } else { Err(bad_map()) }
    }
}

/// The number of regions and then the map, a number on each line, padded to whole blocks.
fn read_map(stored: &mut io::Take<impl Read>) -> io::Result<Vec<u64>> {
    let start = stored.limit();
    let mut next = || {
        let (mut line, mut byte) = (Vec::new(), [0]);
        while line.len() <= 20 {
            stored.read_exact(&mut byte)?;
            match byte {
                [b'\n'] => return number(&line),
                [digit] => line.push(digit),
            }
        }
        Err(bad_map())
    };
    let count = next()?;
    if count > MAX_REGIONS {
        return Err(io::Error::other("a sparse file has more than 4,194,304 regions of data"));
    }
    let map = (0..2 * count).map(|_| next()).collect::<io::Result<_>>()?;
    let used = start - stored.limit();
    io::copy(&mut stored.take(used.next_multiple_of(BLOCK) - used), &mut io::sink())?;
    Ok(map)
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(bad_map)
}

fn bad_map() -> io::Error {
    io::Error::other("the map of a sparse file does not fit its data")
}

/// A hole, and the data after it.
struct Run {
    zeros: u64,
    data: u64,
}

struct Expanded<R> {
    stored: R,
    /// What is still to be read, the next run last.
    runs: Vec<Run>,
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(run) = self.runs.last_mut() {
            let (count, left) = match run {
                Run { zeros: 0, data: 0 } => {
                    self.runs.pop();
                    continue;
                }
                Run { zeros: 0, data } => ((&mut self.stored).take(*data).read(buffer)?, data),
                Run { zeros, .. } => (io::repeat(0).take(*zeros).read(buffer)?, zeros),
            };
            *left -= count as u64;
            return Ok(count);
        }
        Ok(0)
    }
}
