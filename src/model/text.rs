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

/// Names a character on a line that looks right and is not, as in text pasted from a page. It
/// explains a syntax error there. `line` counts from 1.
pub(crate) fn lookalike(text: &str, line: usize) -> Option<String> {
    let describe = |c: char| {
        let what = match c {
            '\0' => "a NUL, as does UTF-16 that lacks a byte order mark",
            '\r' => "a carriage return with no line feed after it",
            '\u{2018}'..='\u{201f}' => "a curly quote",
            '\u{200b}' | '\u{feff}' | '\u{1a}' => "an invisible character",
            _ if c.is_whitespace() && !c.is_ascii() => "a space that is not a plain one",
            _ => return None,
        };
        Some(format!("this line holds {what}, U+{:04X}", u32::from(c)))
    };
    text.lines().nth(line.saturating_sub(1))?.chars().find_map(describe)
}

/// `message`, and then the [`lookalike`] on that line if it has one.
pub(crate) fn with_lookalike(message: &str, text: &str, line: usize) -> String {
    lookalike(text, line).map_or(message.to_owned(), |cause| format!("{message}; {cause}"))
}

/// Quoted if need be, so that the command can be pasted.
pub(crate) fn shell_word(word: &str) -> String {
    if word.chars().all(|c| c.is_alphanumeric() || "_-.,:=/%+@".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
