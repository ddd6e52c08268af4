//! The cases that a partial run is about, and what its script is told of them.

use indexmap::IndexSet;

use super::XfailList;
use super::cases::SEPARATOR;
use super::pattern::{exact_name, exact_pattern, to_regex, without_braces};
use crate::model::diagnostic::quoted;
use crate::model::fault::Fault;

/// The most that a variable may hold. CTest compiles no much longer expression.
const MAX_VARIABLE: usize = 16 << 10;
/// How many patterns a message names.
const MOST_PATTERNS: usize = 5;

/// Patterns as in `xfail`. With none, every case counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct CaseFilter<'a>(pub(crate) &'a [String]);

impl<'a> CaseFilter<'a> {
    pub(crate) fn is_partial(self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn list(self) -> XfailList<'a> {
        self.0.iter().map(|pattern| (pattern.as_str(), "")).collect()
    }

    /// `FRIT_CASES` and `FRIT_CASES_REGEX`. They choose at least the cases that frit will judge.
    /// If they would be too long there are none, and the script runs every case.
    pub(crate) fn variables(self) -> Option<[(String, String); 2]> {
        let mut globs = IndexSet::new();
        for pattern in self.0 {
            // A runner knows neither the suites nor the numbers by which frit tells equal names apart.
            let own = pattern.rsplit(SEPARATOR).next().unwrap_or(pattern);
            let own = if pattern.contains('{') && own != pattern { "*" } else { own };
            let is_number = |text: &str| text.parse::<u32>().is_ok();
            let unnumbered = own.rsplit_once(" #").filter(|(_, number)| is_number(number));
            for glob in [own].into_iter().chain(unnumbered.map(|(name, _)| name)) {
                globs.extend(without_braces(glob, MAX_VARIABLE)?);
                // A pattern is also a case's exact name, such as `test_div[0]`.
                let is_ambiguous = glob.contains(['[', '{', '\\']) && exact_name(glob).is_none();
                globs.extend(is_ambiguous.then(|| exact_pattern(glob)));
            }
        }
        globs.shift_remove("");
        let choices = Vec::from_iter(globs.iter().map(|glob| to_regex(glob))).join("|");
        // lit puts the suite before a name.
        let regex = format!("(^|{SEPARATOR})({choices})$");
        let lines = Vec::from_iter(globs).join("\n");
        (!lines.is_empty() && regex.len().max(lines.len()) <= MAX_VARIABLE)
            .then(|| [("FRIT_CASES".into(), lines), ("FRIT_CASES_REGEX".into(), regex)])
    }

    pub(crate) fn no_match(self) -> Fault {
        let named = quoted(self.0.iter().take(MOST_PATTERNS).map(String::as_str));
        let more = match self.0.len() {
            ..=MOST_PATTERNS => String::new(),
            all => format!(" or {} more", all - MOST_PATTERNS),
        };
        Fault::step(format!("no case matches {named}{more}"))
            .help("a pattern stands for a whole name, as frit prints it; `*` matches any text")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(patterns: &[&str]) -> Option<[String; 2]> {
        let patterns = Vec::from_iter(patterns.iter().map(|pattern| pattern.to_string()));
        Some(CaseFilter(&patterns).variables()?.map(|(_, value)| value))
    }

    #[test]
    fn a_script_is_told_of_names_as_its_runner_has_them() {
        let [lines, regex] = variables(&["wave/*.test", "two :: same #2", "div[0]"]).unwrap();
        assert_eq!(lines, "wave/*.test\nsame #2\nsame\ndiv[0]\ndiv[[]0]");
        assert_eq!(regex, r"(^| :: )(wave/.*\.test|same #2|same|div0|div\[0])$");
    }

    #[test]
    fn too_much_to_tell_is_not_told() {
        assert_eq!(variables(&[]), None);
        assert_eq!(variables(&[&"a".repeat(MAX_VARIABLE + 1)]), None);
    }
}
