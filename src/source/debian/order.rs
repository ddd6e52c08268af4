//! The order in which dpkg gets the packages of a root.
//!
//! dpkg sorts by `Depends` itself when it configures. What it leaves to its caller is `Pre-Depends`:
//! those must be configured before their dependant is even unpacked.

use std::collections::{BTreeMap, BTreeSet};

use super::control::field;

/// What a package's control file says of others, without versions: apt has checked those.
pub(super) struct Relations {
    name: String,
    is_essential: bool,
    provides: Vec<String>,
    /// Each lists alternatives.
    depends: Vec<Vec<String>>,
    pre_depends: Vec<Vec<String>>,
}

impl Relations {
    pub(super) fn parse(control: &str) -> Self {
        let name_in = |text: &str| {
            let is_end = |c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c);
            text.trim_start().split(is_end).next().unwrap_or_default().to_owned()
        };
        let list = |name| {
            let items = field(control, name).unwrap_or_default().split_terminator(',');
            Vec::from_iter(items.map(|item| Vec::from_iter(item.split('|').map(name_in))))
        };
        Self {
            name: name_in(field(control, "Package").unwrap_or_default()),
            is_essential: field(control, "Essential") == Some("yes"),
            provides: list("Provides").concat(),
            depends: list("Depends"),
            pre_depends: list("Pre-Depends"),
        }
    }
}

/// Packages are known by their places in the list.
pub(super) struct Order<'a> {
    packages: &'a [Relations],
    /// The package of each name, or else the first that provides it.
    by_name: BTreeMap<&'a str, usize>,
}

impl<'a> Order<'a> {
    pub(super) fn new(packages: &'a [Relations]) -> Self {
        let numbered = || packages.iter().enumerate().rev();
        let provided =
            numbered().flat_map(|(at, it)| it.provides.iter().map(move |name| (&**name, at)));
        let mut by_name = BTreeMap::new();
        by_name.extend(provided.chain(numbered().map(|(at, it)| (&*it.name, at))));
        Self { packages, by_name }
    }

    /// The Essential packages, and all that they need.
    pub(super) fn essential(&self) -> BTreeSet<usize> {
        let essential = (0..self.packages.len()).filter(|&at| self.packages[at].is_essential);
        self.closure(essential.collect())
    }

    /// The arguments of each call of dpkg, for packages that are all unpacked in the root already.
    pub(super) fn plan_of_essential(count: usize) -> String {
        format!("{}--configure --pending\n", unpack(&Vec::from_iter(0..count)))
    }

    /// The arguments of each call of dpkg, for all packages that are not `installed`.
    pub(super) fn plan_after(&self, installed: &BTreeSet<usize>) -> String {
        let (mut plan, mut configured) = (String::new(), installed.clone());
        let mut packed = &BTreeSet::from_iter(0..self.packages.len()) - installed;
        while !packed.is_empty() {
            let needs = |at: usize| self.closure(self.chosen(&self.packages[at].pre_depends));
            let needs = Vec::from_iter(packed.iter().map(|&at| (at, &needs(at) - &configured)));
            // Configure what the packages that are ready wait for, and unpack those.
            let mut ready = Vec::from_iter(needs.iter().filter(|(_, it)| it.is_disjoint(&packed)));
            if ready.is_empty() {
                // A cycle, which dpkg is forced through.
                ready.extend(needs.iter().min_by_key(|(_, it)| it.len()));
            }
            let due = ready.iter().flat_map(|(_, it)| it).filter(|at| !packed.contains(at));
            let due = BTreeSet::from_iter(due.copied());
            if !due.is_empty() {
                let names = Vec::from_iter(due.iter().map(|&at| &*self.packages[at].name));
                plan += &format!("--no-triggers --configure -- {}\n", names.join(" "));
            }
            let ready = Vec::from_iter(ready.iter().map(|(at, _)| *at));
            plan += &unpack(&ready);
            configured.extend(due);
            packed.retain(|at| !ready.contains(at));
        }
        plan + "--configure --pending\n"
    }

    /// For each list of alternatives, the first that the root has.
    fn chosen(&self, lists: &[Vec<String>]) -> Vec<usize> {
        let first = |names: &Vec<String>| names.iter().find_map(|name| self.by_name.get(&**name));
        lists.iter().filter_map(first).copied().collect()
    }

    fn closure(&self, mut ahead: Vec<usize>) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        while let Some(at) = ahead.pop() {
            if reached.insert(at) {
                ahead.extend(self.chosen(&self.packages[at].depends));
                ahead.extend(self.chosen(&self.packages[at].pre_depends));
            }
        }
        reached
    }
}

fn unpack(packages: &[usize]) -> String {
    let files = String::from_iter(packages.iter().map(|at| format!(" /in/{at}.deb")));
    format!("--no-triggers --unpack{files}\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(controls: &[&str]) -> (Vec<usize>, String) {
        let packages = Vec::from_iter(controls.iter().map(|control| Relations::parse(control)));
        let order = Order::new(&packages);
        let essential = order.essential();
        let plan = order.plan_after(&essential).replace("--no-triggers ", "");
        (Vec::from_iter(essential), plan)
    }

    #[test]
    fn what_is_pre_depended_on_is_configured_first_with_all_that_it_needs() {
        let (essential, plan) = plan(&[
            "Package: base\nEssential: yes\nPre-Depends: absent | awk\n",
            "Package: tool\nPre-Depends: base,\n python:any (>= 3)\n",
            "Package: mawk\nProvides: awk (= 1)\n",
            "Package: python\nDepends: lib\n",
            "Package: lib\nDepends: python\n",
            "Package: other\nDepends: tool\n",
        ]);
        assert_eq!(essential, [0, 2]);
        let expected = "--unpack /in/3.deb /in/4.deb /in/5.deb\n--configure -- python lib\n\
            --unpack /in/1.deb\n--configure --pending\n";
        assert_eq!(plan, expected);
    }

    #[test]
    fn a_cycle_of_pre_dependencies_ends() {
        let (_, plan) = plan(&["Package: a\nPre-Depends: b\n", "Package: b\nPre-Depends: a\n"]);
        let expected =
            "--unpack /in/0.deb\n--configure -- a\n--unpack /in/1.deb\n--configure --pending\n";
        assert_eq!(plan, expected);
    }
}
