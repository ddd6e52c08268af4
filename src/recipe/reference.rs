//! References: `NAME[:axis=value,...][/sub/path]`, in recipes and on the command line alike.

use std::borrow::Cow;
use std::fmt::{self, Write};

use percent_encoding::percent_decode_str;

use super::cell::{Cell, encode};
use crate::model::diagnostic::{Diagnostic, Result};
use crate::model::tree::TreePath;

/// Stands where an expression was, so that its value cannot change how a reference parses.
/// Neither a recipe nor a command line can hold this character.
pub(super) const HOLE: char = '\0';

const FORM: &str = "a reference is written `NAME[:axis=value,...][/sub/path]`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reference {
    pub name: String,
    /// Each axis at most once.
    pub selectors: Vec<(String, Pick)>,
    pub sub_path: TreePath,
}

/// Which values of an axis are meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pick {
    All,
    One(String),
}

impl Reference {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, Vec::new())
    }

    /// Parses `text`, and then puts one of the `fillings` in the place of each [`HOLE`].
    pub(super) fn parse_with(text: &str, fillings: Vec<String>) -> Result<Self> {
        let mut filler = Filler(fillings.into_iter());
        let (head, sub_path) = text.split_once('/').unwrap_or((text, ""));
        let (name, selection) =
            head.split_once(':').map_or((head, None), |(name, rest)| (name, Some(rest)));
        let name = filler.fill(name);
        if name.is_empty() {
            return Err(Diagnostic::new("this reference names no step").help(FORM));
        }
        let mut selectors: Vec<(String, Pick)> = Vec::new();
        let mut named = foldhash::HashSet::default();
        for selector in selection.into_iter().flat_map(|selection| selection.split(',')) {
            let (axis, pick) = filler.selector(selector)?;
            if !named.insert(axis.clone()) {
                return Err(Diagnostic::new(format!("the axis `{axis}` is named twice"))
                    .help("a reference takes one value of an axis, or `*` for all"));
            }
            selectors.push((axis, pick));
        }
        Ok(Self { name, selectors, sub_path: relative_path(&filler.fill(sub_path))? })
    }

    /// Whether it names this cell of `step`, as on the command line.
    pub(crate) fn selects(&self, step: &str, cell: &Cell) -> bool {
        let fits = |(axis, pick): &(String, Pick)| match pick {
            Pick::All => true,
            Pick::One(value) => cell.get(axis) == Some(value.as_str()),
        };
        self.name == step && self.selectors.iter().all(fits)
    }

    pub(crate) fn pick(&self, axis: &str) -> Option<&Pick> {
        self.selectors.iter().find(|(name, _)| name == axis).map(|(_, pick)| pick)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        for (index, (axis, pick)) in self.selectors.iter().enumerate() {
            f.write_char(if index == 0 { ':' } else { ',' })?;
            match pick {
                Pick::All => write!(f, "{axis}=*")?,
                Pick::One(value) => write!(f, "{axis}={}", encode(value))?,
            }
        }
        if !self.sub_path.is_empty() {
            write!(f, "/{}", self.sub_path)?;
        }
        Ok(())
    }
}

/// The values for the holes of a reference, handed out from left to right.
struct Filler(std::vec::IntoIter<String>);

impl Filler {
    fn fill(&mut self, text: &str) -> String {
        let mut pieces = text.split(HOLE);
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            filled.extend(self.0.next());
            filled.push_str(piece);
        }
        filled
    }

    fn selector(&mut self, text: &str) -> Result<(String, Pick)> {
        let parts =
            text.split_once('=').filter(|(axis, value)| !axis.is_empty() && !value.is_empty());
        let Some((axis, value)) = parts else {
            let message = format!("expected `axis=value`, found `{}`", self.fill(text));
            let help = format!("{FORM}; a comma in a value is `%2C`");
            return Err(Diagnostic::new(message).help(help));
        };
        let axis = self.fill(axis);
        let pick = if value == "*" { Pick::All } else { Pick::One(self.fill(&decode(value)?)) };
        Ok((axis, pick))
    }
}

fn decode(value: &str) -> Result<Cow<'_, str>> {
    let is_escape = |rest: &str| {
        rest.get(..2)
            .is_some_and(|hex| hex != "00" && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let well_formed = value.split('%').skip(1).all(is_escape) && !value.contains(['=', '*']);
    let decoded = percent_decode_str(value).decode_utf8().ok().filter(|_| well_formed);
    decoded.ok_or_else(|| {
        Diagnostic::new(format!("`{}` is not a well-formed value", value.replace(HOLE, "…")))
            .help("in a value, write `%2F` for `/`, `%2C` for `,`, `%3D` for `=`, `%2A` for `*` and `%25` for `%`")
    })
}

/// A path inside a tree. `.` and repeated or outer slashes mean nothing.
pub(super) fn relative_path(text: &str) -> Result<TreePath> {
    TreePath::parse(text)
        .map_err(|error| Diagnostic::new(format!("`{text}` is not a path inside a tree: {error}")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn one(axis: &str, value: &str) -> (String, Pick) {
        (axis.to_owned(), Pick::One(value.to_owned()))
    }

    #[test]
    fn has_a_name_selectors_and_a_sub_path() {
        let reference = Reference::parse("llvm:rev=users%2Fme,target=*/bin/./llc:x/").unwrap();
        assert_eq!(reference.name, "llvm");
        assert_eq!(reference.selectors, [one("rev", "users/me"), ("target".to_owned(), Pick::All)]);
        assert_eq!(reference.sub_path.to_string(), "bin/llc:x");
    }

    #[test]
    fn fillings_are_never_parsed() {
        let fillings = ["a:b", "*", "x/y,z=%41"].map(String::from).to_vec();
        let reference = Reference::parse_with("\0:p=\0,q=%2C\0", fillings).unwrap();
        assert_eq!(reference.name, "a:b");
        assert_eq!(reference.selectors, [one("p", "*"), one("q", ",x/y,z=%41")]);
    }

    #[test]
    fn malformed_references_are_refused() {
        for text in [
            "",
            ":a=b",
            "a:",
            "a:b",
            "a:b=",
            "a:=c",
            "a:b=c,",
            "a:b=1,b=2",
            "a:b=5%",
            "a:b=%00",
            "a:b=%ff",
            "a:b=c=d",
            "a:b=c*",
            "a/../b",
        ] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn printing_and_parsing_agree(
            name in "[a-z][a-z0-9.+-]{0,8}",
            picks in prop::collection::btree_map("[a-z]{1,4}", prop::option::of("[a/,=*%:\n\u{85}é ]{1,6}"), 0..4),
            path in "([a-z%:=,*]{1,4}/){0,3}",
        ) {
            let selectors = picks.into_iter().map(|(axis, value)| (axis, value.map_or(Pick::All, Pick::One))).collect();
            let reference = Reference { name, selectors, sub_path: relative_path(&path).unwrap() };
            prop_assert_eq!(Reference::parse(&reference.to_string()).unwrap(), reference);
        }

        #[test]
        fn any_text_parses_or_is_refused(text in "[ab0F:/,=*%.é]{0,12}") {
            match Reference::parse(&text) {
                Ok(reference) => prop_assert_eq!(Reference::parse(&reference.to_string()).unwrap(), reference),
                Err(error) => prop_assert!(error.render(false).starts_with("error: ")),
            }
        }
    }
}
