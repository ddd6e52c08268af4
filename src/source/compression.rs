//! Undoes whichever compression a file's first bytes announce.

use std::io::{self, BufRead, BufReader, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

use super::lzw;

/// The largest window that `zstd --long` writes, 2 GiB. The library's own limit is 128 MiB.
const ZSTD_WINDOW_LOG: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// Whether a file starts as one of `compress`, `lzma` or `lzip` does.
pub(super) fn is_rare(start: &[u8]) -> bool {
    matches!(start, [0x1f, 0x9d, ..] | [0x5d, 0, 0, ..] | [b'L', b'Z', b'I', b'P', ..])
}

pub(super) fn decompressed<'r>(file: impl Read + 'r) -> io::Result<Box<dyn Read + 'r>> {
    let mut file = BufReader::with_capacity(128 << 10, file);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Streams::boxed(file, 0x1f, GzDecoder::new, GzDecoder::into_inner),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Box::new(XzDecoder::new_multi_decoder(file)),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => {
            Streams::boxed(file, b'B', BzDecoder::new, BzDecoder::into_inner)
        }
        // The second is a skippable frame, with which parallel compressors begin.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(file)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG)?;
            Box::new(decoder)
        }
        [0x1f, 0x9d, ..] => Box::new(lzw::Decoder::new(file)?),
        // The usual settings and a dictionary's size: the format has no signature.
        [0x5d, 0, 0, high, highest, ..] if high | highest != 0 => {
            Box::new(XzDecoder::new_stream(file, Stream::new_lzma_decoder(u64::MAX)?))
        }
        [b'L', b'Z', b'I', b'P', 0 | 1, ..] => {
            Box::new(XzDecoder::new_stream(file, Stream::new_lzip_decoder(u64::MAX, CONCATENATED)?))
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
