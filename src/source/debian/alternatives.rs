//! The links that `update-alternatives` would make, such as `cc` and `libblas.so.3`, found by
//! reading the packages' scripts rather than running them.

use std::collections::BTreeMap;

use crate::model::tree::{self, Builder, LinkTarget, Name, TreePath};

/// A root is of little use without these, so they do not depend on how a script is written.
const ESSENTIAL: [(&str, &str); 7] = [
    ("/usr/bin/sh", "/usr/bin/dash"),
    ("/usr/bin/sh", "/usr/bin/bash"),
    ("/usr/bin/cc", "/usr/bin/gcc"),
    ("/usr/bin/c++", "/usr/bin/g++"),
    ("/usr/bin/awk", "/usr/bin/gawk"),
    ("/usr/bin/awk", "/usr/bin/mawk"),
    ("/usr/bin/which", "/usr/bin/which.debianutils"),
];

/// A longer word names no file. Without a bound, forty lines of `a=$a$a` would take all memory.
const LONGEST_PATH: usize = 4095;

/// One `update-alternatives --install`.
#[derive(Debug, PartialEq)]
struct Offer {
    name: String,
    priority: i64,
    /// Each link with its target, the main one first.
    links: Vec<(String, String)>,
}

/// Makes the links of the best offer for each name. A file of a package is never replaced.
pub(super) fn link(root: &mut Builder, scripts: &[String]) -> Result<(), tree::Error> {
    let mut best: BTreeMap<String, Offer> = BTreeMap::new();
    for offer in scripts.iter().flat_map(|script| offers(script)) {
        let is_better = best.get(&offer.name).is_none_or(|other| offer.priority > other.priority);
        if is_better && exists(root, &offer.links[0].1) {
            best.insert(offer.name.clone(), offer);
        }
    }
    let offered =
        best.values().flat_map(|offer| &offer.links).map(|(link, target)| (&**link, &**target));
    for (link, target) in offered.chain(ESSENTIAL) {
        if let Some(place) = locate(root, link).filter(|place| root.get(place).is_none())
            && exists(root, target)
        {
            root.add_link(&place, LinkTarget::new(target)?)?;
        }
    }
    Ok(())
}

/// Where `path` is, with links to folders followed.
fn locate(root: &Builder, path: &str) -> Option<Vec<Name>> {
    let path = TreePath::parse(path.strip_prefix('/')?).ok()?;
    let (last, folder) = path.names().split_last()?;
    Some([root.resolve_folder(folder)?, vec![last.clone()]].concat())
}

fn exists(root: &Builder, path: &str) -> bool {
    locate(root, path).is_some_and(|place| root.get(&place).is_some())
}

/// Understands plain calls, and plain variables in them. What needs more of a shell is passed over.
fn offers(script: &str) -> Vec<Offer> {
    let mut variables = BTreeMap::new();
    let mut offers = Vec::new();
    for line in
        script.replace("\\\n", " ").lines().filter(|line| !line.trim_start().starts_with('#'))
    {
        let unquoted = line.replace(['"', '\''], "").replace(';', " ; ");
        let words: Vec<String> =
            unquoted.split_whitespace().map(|word| expanded(word, &variables)).collect();
        if let [only] = &words[..]
            && let Some((name, value)) = only.split_once('=')
        {
            variables.insert(name.to_owned(), value.to_owned());
        } else if words.iter().any(|word| word.ends_with("update-alternatives")) {
            offers.extend(offer(&words));
        }
    }
    offers
}

fn offer(words: &[String]) -> Option<Offer> {
    let after = |flag: &'static str| words.windows(4).filter(move |four| four[0] == flag);
    let main = words.windows(5).find(|five| five[0] == "--install")?;
    let all = after("--install").take(1).chain(after("--slave")).chain(after("--follower"));
    let links: Vec<_> = all
        .map(|four| (four[1].clone(), four[3].clone()))
        .filter(|(link, _)| !link.contains('$'))
        .collect();
    let offer = Offer { name: main[2].clone(), priority: main[4].parse().ok()?, links };
    (!main[1].contains('$')).then_some(offer)
}

fn expanded(word: &str, variables: &BTreeMap<String, String>) -> String {
    let mut parts = word.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        let braced = part.strip_prefix('{').and_then(|part| part.split_once('}'));
        let (name, rest) = braced.unwrap_or(part.split_at(end));
        match variables.get(name) {
            Some(value) if text.len() + value.len() <= LONGEST_PATH => text.extend([value, rest]),
            _ => text.extend(["$", part]),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_keeps_doubling_is_given_up() {
        let script =
            format!("a=/x\n{}update-alternatives --install $a n /b 1", "a=$a$a\n".repeat(70));
        assert_eq!(offers(&script), []);
    }

    #[test]
    fn calls_are_read_across_lines_and_through_variables() {
        let script = "lib=/usr/lib\n# update-alternatives --install /a a /b 1\n\
            update-alternatives --quiet --install \"$lib/libx.so\" x ${lib}/impl/libx.so 10 \\\n\
              --slave /usr/y y /usr/z --slave $unknown/w w /usr/w;\n\
            update-alternatives --install /usr/bin/$name n /usr/bin/n 5\n";
        let links = [("/usr/lib/libx.so", "/usr/lib/impl/libx.so"), ("/usr/y", "/usr/z")];
        let links = links.map(|(link, target)| (link.to_owned(), target.to_owned())).into();
        assert_eq!(offers(script), [Offer { name: "x".to_owned(), priority: 10, links }]);
    }
}
