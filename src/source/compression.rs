//! Undoes whichever compression a file's first bytes announce.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

pub(super) fn decompressed<'r>(file: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
    let mut file = BufReader::with_capacity(128 << 10, file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Streams::boxed(file, 0x1f, GzDecoder::new, GzDecoder::into_inner),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(file))
        }
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            Streams::boxed(file, b'B', BzDecoder::new, BzDecoder::into_inner)
        }
        // The second is a skippable frame, with which parallel compressors begin.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(file)?)
        }
        _ => Box::new(file),
    })
}

/// Compressed streams end to end. `gzip` and `bzip2` pass over padding after the last one, which
/// the libraries' own readers of several streams take for damage.
struct Streams<R, D> {
    current: Option<D>,
    first_byte: u8,
    open: fn(R) -> D,
    close: fn(D) -> R,
}

impl<'r, R: BufRead + 'r, D: Read + 'r> Streams<R, D> {
    fn boxed(file: R, first_byte: u8, open: fn(R) -> D, close: fn(D) -> R) -> Box<dyn Read + 'r> {
        Box::new(Self { current: Some(open(file)), first_byte, open, close })
    }
}

impl<R: BufRead, D: Read> Read for Streams<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.current {
            let count = stream.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if let Some(mut rest) = self.current.take().map(self.close)
                && rest.fill_buf()?.first() == Some(&self.first_byte)
            {
                self.current = Some((self.open)(rest));
            }
        }
        Ok(0)
    }
}
