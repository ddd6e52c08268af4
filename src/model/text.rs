//! The files that users write, as text, and what to say when one only looks right.

use std::borrow::Cow;

/// Bytes that are neither UTF-8 nor what their byte order mark announces.
#[derive(Debug, thiserror::Error)]
#[error("this is not {encoding} text; save the file as UTF-8")]
pub(crate) struct NotText {
    pub(crate) encoding: &'static str,
    /// The text, with U+FFFD for what could not be decoded.
    pub(crate) lossy: String,
    /// The offset of the first U+FFFD in it.
    pub(crate) offset: usize,
}

impl NotText {
    pub(crate) fn line(&self) -> usize {
        line_at(&self.lossy, self.offset)
    }
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces. The mark is dropped.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => Err(NotText {
            encoding: encoding.name(),
            offset: text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0),
            lossy: text.into_owned(),
        }),
    }
}

/// The number of the line that holds `offset`, from 1.
pub(crate) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
}
