//! Puts a step's text into Markdown so that it stays text.

use super::printable;
use super::text::plain;

/// `text` for a heading, a paragraph or a table cell: no markup, links, HTML or mentions.
pub(crate) fn escape(text: &str) -> String {
    let text = printable(text);
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let starts_list = before.trim().bytes().all(|b| b.is_ascii_digit())
            && (after.is_empty() || after.starts_with(' '));
        let inside_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // GitHub links mentions, issue numbers and bare addresses after it has undone
            // escapes; only an invisible word joiner keeps them apart.
            '@' => escaped.push_str("@&#8288;"),
            '#' => escaped.push_str("\\#&#8288;"),
            ':' if after.starts_with("//") => escaped.push_str(":&#8288;"),
            '.' if before.ends_with("www") => escaped.push_str("&#8288;."),
            '_' if inside_word => escaped.push(c),
            '-' | '+' | '.' | ')' if starts_list => escaped.extend(['\\', c]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A fenced block, ending in a line break, that nothing in `text` can close.
pub(crate) fn code_block(language: &str, text: &str) -> String {
    let text = plain(text);
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_names_stay_readable() {
        assert_eq!(escape("wave/sum_2.test"), "wave/sum_2.test");
        assert_eq!(escape("-1.50%"), "-1.50%");
    }

    #[test]
    fn markup_is_disarmed() {
        assert_eq!(
            escape("<b>a|b</b> [x](y) __init__\n"),
            r"&lt;b&gt;a\|b&lt;/b&gt; \[x\](y) \_\_init\_\_\\n"
        );
        assert_eq!(escape("1. @team"), r"1\. @&#8288;team");
    }

    #[test]
    fn a_block_cannot_be_closed_from_inside() {
        assert_eq!(code_block("", "```\n<b>"), "````\n```\n<b>\n````\n");
    }
}
