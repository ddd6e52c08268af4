//! Keeps text that a step wrote from steering the terminal that shows it.

use std::borrow::Cow;

/// `text` on one line, with control characters spelled out as in a Rust string (`\u{1b}`).
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// A message of any number of lines, each [`printable`] and all but the first indented. A tab
/// becomes four spaces.
pub(crate) fn printable_lines(text: &str) -> String {
    let lines = text.lines().map(|line| printable(&line.replace('\t', "    ")).into_owned());
    Vec::from_iter(lines).join("\n  ")
}

/// `text` without colour codes and control characters. Tabs stay, and any line end becomes `\n`.
pub(crate) fn plain(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\n' | '\t' => kept.push(c),
            '\r' if chars.peek() != Some(&'\n') => kept.push('\n'),
            '\u{1b}' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| matches!(c, '0'..='9' | ';')).is_some() {}
                chars.next_if(char::is_ascii_alphabetic);
            }
            c if steers(c) => {}
            c => kept.push(c),
        }
    }
    kept
}

/// `text` cut to about `limit` bytes. The middle goes: a log's start says what ran, its end why
/// it failed.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let start = &text[..text.floor_char_boundary(limit / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    Cow::Owned(format!("{start} … {end}"))
}

/// Controls, the marks that reorder text on screen, and the two code points that XML forbids.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_spells_out_what_would_steer_a_terminal() {
        assert_eq!(printable("größe/a.test"), "größe/a.test");
        assert_eq!(printable("a\x1b[2J\nb\u{202e}"), r"a\u{1b}[2J\nb\u{202e}");
    }

    #[test]
    fn a_message_keeps_its_lines() {
        assert_eq!(printable_lines("a\tb\r\nc\x1b\n"), "a    b\n  c\\u{1b}");
    }

    #[test]
    fn plain_drops_colours_and_keeps_lines() {
        assert_eq!(plain("\x1b[1;31mred\x1b[0m\0\r\na\rb\x1b<"), "red\na\nb<");
    }

    #[test]
    fn shorten_cuts_between_characters() {
        assert_eq!(shorten("ééééé", 6), "é … é");
    }
}
