//! Reads the OpenPGP public keys that sign a repository. apt checks the signatures.

use std::io::Read;
use std::path::Path;

use data_encoding::{BASE64, BASE64_NOPAD};

use crate::model::text;
use crate::source::{Error, Result};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const MAX_SIZE: u64 = 1 << 20;

/// The keys' packets, which are the same however the file was saved.
pub(super) struct Keys(pub(super) Vec<u8>);

impl Keys {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        crate::sys::open_without_waiting(path)
            .and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::Unreadable { what: "key", path: path.to_owned(), cause })?;
        Self::parse(&bytes).map_err(|reason| Error::NotKeys { path: path.to_owned(), reason })
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        if bytes.len() as u64 > MAX_SIZE {
            return Err("it is larger than 1 MiB, which is the limit");
        }
        if starts_with_a_key(bytes) {
            return Ok(Self(bytes.to_vec()));
        }
        let text = text::decode(bytes).unwrap_or_else(|error| error.lossy.into());
        if text.contains("PRIVATE KEY BLOCK") {
            return Err("it holds a private key, which must stay secret");
        }
        let mut packets = Vec::new();
        for block in text.split(BEGIN).skip(1) {
            let (block, _) = block.split_once(END).ok_or("it is cut short")?;
            // Without the headers and the checksum.
            let is_data = |line: &&str| !line.contains(':') && !line.starts_with('=');
            let data: String = block.split(['\n', '\r']).map(str::trim).filter(is_data).collect();
            let decoded = BASE64_NOPAD.decode(data.trim_end_matches('=').as_bytes());
            packets.extend(decoded.map_err(|_| "its Base64 is damaged")?);
        }
        match starts_with_a_key(&packets) {
            true => Ok(Self(packets)),
            false => Err("save what `gpg --export --armor KEY` prints"),
        }
    }

    /// As the value of a `Signed-By` field.
    pub(super) fn to_field(&self) -> String {
        let lines = self.0.chunks(48).map(|chunk| format!(" {}\n", BASE64.encode(chunk)));
        format!("\n {BEGIN}\n .\n{} {END}", String::from_iter(lines))
    }
}

/// The first byte of a public key's packet, in the old format or the new.
fn starts_with_a_key(bytes: &[u8]) -> bool {
    matches!(bytes, [0x98..=0x9a | 0xc6, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_same_however_they_were_saved() {
        let block = format!("{BEGIN}\nVersion: 1\n\nmAECAw\n==\n=AAAA\n{END}\n");
        let windows = format!("\u{feff}Our key:\n{block}").replace('\n', " \r\n  ");
        let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
        for saved in [block.as_bytes(), windows.as_bytes(), &wide, &[0x98, 1, 2, 3]] {
            assert_eq!(Keys::parse(saved).unwrap().0, [0x98, 1, 2, 3]);
        }
        assert_eq!(Keys::parse(block.repeat(2).as_bytes()).unwrap().0.len(), 8);
        let refusal = |text: &str| Keys::parse(text.as_bytes()).err().unwrap();
        assert!(refusal(&block.replace("PUBLIC", "PRIVATE")).contains("private"));
        assert!(refusal(&block[..50]).contains("cut short"));
        assert!(refusal("<html>404</html>").contains("gpg --export"));
    }
}
