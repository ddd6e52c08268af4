//! Numbers as a spreadsheet writes them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5`.

use crate::results::Number;

/// Characters that group thousands and are never a decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A file's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    /// The mark that `text` proves, if it can be read in only one way.
    pub(super) fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.parse(text), Self::Comma.parse(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }

    fn parse(self, text: &str) -> Option<Number> {
        let (decimal, thousands) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let text = text.replace('−', "-");
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
        let sign = &text[..text.len() - unsigned.len()];
        let (whole, fraction) = match unsigned.split_once(decimal) {
            Some((whole, fraction)) => (whole, format!(".{fraction}")),
            None => (unsigned, String::new()),
        };
        let groups: Vec<&str> = whole.split(|c| c == thousands || SPACERS.contains(&c)).collect();
        if let [first, rest @ ..] = &groups[..] {
            let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
            let well_grouped = (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3 && digits(group));
            if !rest.is_empty() && !well_grouped {
                return None;
            }
        }
        let plain = format!("{sign}{}{fraction}", groups.concat());
        let integer = plain.parse::<i64>().map(i128::from).or(plain.parse::<u64>().map(i128::from));
        integer.map(Number::Integer).or(plain.parse::<f64>().map(Number::from)).ok()
    }
}

/// Reads `text` with the file's `mark`. If that is unknown, a number that needs it is an error.
pub(super) fn parse(text: &str, mark: Option<Mark>) -> Result<Number, String> {
    let as_written = |mark: Mark| {
        mark.parse(text).ok_or_else(|| match Mark::shown_by(text) {
            Some(_) => format!("`{text}` has another decimal mark than the rest of the file"),
            None => format!("`{text}` is not a number"),
        })
    };
    match (mark, Mark::Point.parse(text), Mark::Comma.parse(text)) {
        (None, Some(one), Some(other)) if one != other && text.contains(['.', ',']) => {
            Err(format!(
                "`{text}` could be {} or {}; write numbers without thousands separators, and decimals \
             with more or fewer than three digits",
                one.to_f64(),
                other.to_f64()
            ))
        }
        _ => as_written(mark.unwrap_or(Mark::Point)),
    }
}
