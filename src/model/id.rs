//! The encoding of text and lists in ids that outlive a run, such as the name of a build's `caches`.
//!
//! `docs/reference/formats.md` states it. If it changed, a store would no longer find those folders.

use std::ffi::OsStr;
use std::fmt::{Display, Write};

/// `text` in double quotes, with backslash escapes. A byte that is not UTF-8 is `\xHH`.
pub(crate) fn quoted(text: impl AsRef<OsStr>) -> String {
    let mut out = String::from('"');
    for chunk in text.as_ref().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' => out.extend(['\\', character]),
                '\0' => out.push_str("\\0"),
                '\t' => out.push_str("\\t"),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                ' '..='~' => out.push(character),
                // Released ids have `\u{HEX}` for what does not print by itself, as Unicode says.
                _ if character.escape_debug().len() > 1 => out.extend(character.escape_unicode()),
                _ => out.push(character),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(out, "\\x{byte:02X}");
        }
    }
    out + "\""
}

/// `[a, b, c]`.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    format!("[{}]", items.join(", "))
}

/// `Some(item)` or `None`.
pub(crate) fn optional(item: Option<impl Display>) -> String {
    item.map_or_else(|| "None".to_owned(), |item| format!("Some({item})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_of_ids_is_pinned() {
        let text = quoted("a 'b' \"c\" \\ \0\t\n\r\x1b\x7f é日 e\u{301}\u{200b}");
        assert_eq!(text, r#""a 'b' \"c\" \\ \0\t\n\r\u{1b}\u{7f} é日 e\u{301}\u{200b}""#);
        assert_eq!([list([1, 2]), list([0; 0])], ["[1, 2]", "[]"]);
        assert_eq!([optional(Some(1)), optional(None::<u8>)], ["Some(1)", "None"]);
    }
}
