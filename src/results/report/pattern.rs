//! The patterns that name cases: how to write one for a name, and how to hand one to a runner.

/// The characters by which a glob differs from a name.
pub(super) const SPECIAL: [char; 6] = ['*', '?', '[', '{', '}', '\\'];

/// The glob that matches `name` and nothing else.
pub(crate) fn exact_pattern(name: &str) -> String {
    let escape = |c: char| if SPECIAL.contains(&c) { format!("[{c}]") } else { c.into() };
    name.chars().map(escape).collect()
}

/// The name that [`exact_pattern`] turns into `pattern`, if there is one.
pub(super) fn exact_name(pattern: &str) -> Option<String> {
    let (mut name, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        name.push(match c {
            '[' => chars.next().filter(|c| SPECIAL.contains(c) && chars.next() == Some(']'))?,
            _ => Some(c).filter(|c| !SPECIAL.contains(c))?,
        });
    }
    Some(name)
}

/// One part of a glob.
enum Token<'a> {
    Literal(char),
    /// What stands between `[` and `]`.
    Class(&'a str),
    Special(char),
}

/// The parts of `glob`, each with its offset.
fn tokens(glob: &str) -> impl Iterator<Item = (usize, Token<'_>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, mut chars) = (at, glob[at..].chars());
        let first = chars.next()?;
        let rest = chars.as_str();
        // A `]` that comes first in a class is one of its members.
        let members = usize::from(rest.starts_with(['!', '^']));
        let end = rest.match_indices(']').map(|(end, _)| end).find(|&end| end > members);
        let (token, more) = match (first, end, chars.next()) {
            ('[', Some(end), _) => (Token::Class(&rest[..end]), end + 1),
            ('\\', _, Some(next)) => (Token::Literal(next), next.len_utf8()),
            ('*' | '?' | '{' | '}' | ',', ..) => (Token::Special(first), 0),
            _ => (Token::Literal(first), 0),
        };
        at += first.len_utf8() + more;
        Some((start, token))
    })
}

/// Spells out the alternatives in braces, which few runners know. Returns `None` once the globs
/// take more than `room` bytes.
pub(super) fn without_braces(glob: &str, room: usize) -> Option<Vec<String>> {
    let (mut ahead, mut done, mut spent) = (vec![glob.to_owned()], Vec::new(), 0);
    while let Some(glob) = ahead.pop() {
        spent += glob.len() + 1;
        if spent > room {
            return None;
        }
        match innermost_braces(&glob) {
            Some(marks) => {
                let (before, after) = (&glob[..marks[0]], &glob[marks[marks.len() - 1] + 1..]);
                let choices = marks.windows(2).rev().map(|ends| &glob[ends[0] + 1..ends[1]]);
                ahead.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
            None => done.push(glob),
        }
    }
    Some(done)
}

/// The offsets of the first `{` that has no other inside it, of its commas, and of its `}`.
fn innermost_braces(glob: &str) -> Option<Vec<usize>> {
    let mut marks = Vec::new();
    for (at, token) in tokens(glob) {
        match token {
            Token::Special('{') => marks = vec![at],
            Token::Special(',') if !marks.is_empty() => marks.push(at),
            Token::Special('}') if !marks.is_empty() => return Some([marks, vec![at]].concat()),
            _ => {}
        }
    }
    None
}

/// A regular expression for at least the names that `glob` matches. The glob has no braces.
/// Python, POSIX and CMake read the result alike.
pub(super) fn to_regex(glob: &str) -> String {
    let literal = |c: char| match c {
        '.' | '^' | '$' | '*' | '+' | '?' | '(' | ')' | '[' | '{' | '|' | '\\' => format!("\\{c}"),
        _ => c.into(),
    };
    let is_plain = |members: &str| {
        let are_ordered = members.as_bytes().windows(3).all(|it| it[1] != b'-' || it[0] <= it[2]);
        are_ordered && members.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let mut regex = String::new();
    for (at, token) in tokens(glob) {
        regex += &match token {
            // `**/` also matches no folder at all.
            Token::Literal('/') if glob[..at].ends_with("**") => continue,
            Token::Special('*') if regex.ends_with(".*") => continue,
            Token::Special('*') => ".*".into(),
            Token::Special('?') => ".".into(),
            Token::Literal(c) | Token::Special(c) => literal(c),
            Token::Class(one) if one.chars().count() == 1 => one.chars().map(literal).collect(),
            Token::Class(members) if is_plain(members) && !members.contains("--") => {
                format!("[{members}]")
            }
            Token::Class(_) => ".".into(),
        };
    }
    regex
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::glob;

    #[test]
    fn braces_are_spelled_out_within_a_limit() {
        assert_eq!(
            without_braces("{a,b{c,[,]}}/*", 999).unwrap(),
            ["a/*", "bc/*", "a/*", "b[,]/*"]
        );
        assert_eq!(without_braces(&"{a,b}".repeat(60), 100_000), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_exact_pattern_matches_its_name_alone(name in r"[ab*?\[\]{},\\!^:/ é-]{1,6}") {
            let pattern = exact_pattern(&name);
            prop_assert_eq!(exact_name(&pattern), Some(name.clone()));
            let glob = glob::parse(&pattern).unwrap();
            let regex = regex::Regex::new(&format!("^{}$", to_regex(&pattern))).unwrap();
            prop_assert!(glob::matches(&glob, &name) && regex.is_match(&name));
            let other = name.replace(['*', '?'], "a");
            prop_assert_eq!(glob::matches(&glob, &other), other == name);
        }

        #[test]
        fn a_regex_matches_whatever_its_glob_does(
            glob in r"(a|b|/|\.|\*|\*\*|\?|\[ab\]|\[!a\]|\[a-b\]|\{a,b/\}|\\\*){1,4}",
            names in prop::collection::vec(r"[ab/.*]{0,4}", 40),
        ) {
            // There the library takes even an escape after `**` for the end of a folder's name.
            prop_assume!(!(cfg!(windows) && glob.contains(r"**\")));
            let choices = without_braces(&glob, 9999).unwrap().into_iter().map(|it| to_regex(&it));
            let regex = regex::Regex::new(&format!("^({})$", Vec::from_iter(choices).join("|")));
            let (glob, regex) = (glob::parse(&glob).unwrap(), regex.unwrap());
            let matcher = glob.compile_matcher();
            for name in names.iter().filter(|name| !glob::is_misread(name) && matcher.is_match(name)) {
                prop_assert!(regex.is_match(name), "{} misses {}", regex, name);
            }
        }
    }
}
