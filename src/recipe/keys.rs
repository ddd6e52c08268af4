//! Every key that a recipe can hold. The parser and the JSON Schema both read these tables.

use super::spec::Kind::{self, Bench, Build, Diff, Fetch, Packages, Source, Test};

/// What the value of a key looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    /// One string, or a list of them.
    Texts,
    Boolean,
    Count,
    /// A count, or `"all"`.
    Cores,
    /// A table of strings.
    Table,
    /// A table from axes to a value or a list of values.
    Pattern,
    Patterns,
    Xfails,
    /// Globs, and tables of [`INCLUDE_KEYS`].
    Includes,
    /// A name, or `false`.
    Suite,
    Repositories,
}

#[derive(Debug)]
pub(super) struct Key {
    pub name: &'static str,
    /// The kinds of step that take it; empty outside [`STEP_KEYS`].
    pub kinds: &'static [Kind],
    pub shape: Shape,
    pub about: &'static str,
}

const fn key(name: &'static str, kinds: &'static [Kind], shape: Shape, about: &'static str) -> Key {
    Key { name, kinds, shape, about }
}

const SCRIPTS: &[Kind] = &[Fetch, Build, Test, Bench];

#[rustfmt::skip]
pub(super) const PROJECT_KEYS: &[Key] = &[
    key("name", &[], Shape::Text, "The project's name. The default is its folder's."),
    key("format", &[], Shape::Count, "The version of the recipe format: 1, the default, or 2."),
    key("system", &[], Shape::Text, "The default system of every step. The default is x86_64-linux, on any host."),
    key("suite", &[], Shape::Text, "The default suite of `packages` and `debian` steps, such as trixie."),
    key("include", &[], Shape::Includes, "Globs of further recipe files, and tables that name recipes in git repositories."),
    key("caches", &[], Shape::Texts, "Binary caches: folders, or URLs with http(s)://, s3://, az:// or gs://."),
    key("emulators", &[], Shape::Table, "For a system of Windows, the step that holds Wine, for --emulate."),
    key("trust", &[], Shape::Texts, "Public keys whose records are accepted."),
];

#[rustfmt::skip]
pub(super) const STEP_KEYS: &[Key] = &[
    key("run", SCRIPTS, Shape::Text, "The script. It gets values through `env`, never through expressions."),
    key("root", SCRIPTS, Shape::Texts, "References to the trees that are merged at /. A later one wins."),
    key("inputs", SCRIPTS, Shape::Table, "For each name, a reference to the tree at /in/NAME."),
    key("env", SCRIPTS, Shape::Table, "Environment variables."),
    key("matrix", &Kind::ALL, Shape::Texts, "Axes. The step has a cell for each combination of their values."),
    key("exclude", &Kind::ALL, Shape::Patterns, "Cells to leave out."),
    key("extends", &Kind::ALL, Shape::Texts, "Templates, or steps of the same kind, to take keys from. `env` and `inputs` merge, and other keys replace."),
    key("shell", SCRIPTS, Shape::Texts, "The command that is given the script's file. The default is /bin/sh -eu."),
    key("workdir", SCRIPTS, Shape::Text, "The input that /build starts as a writable copy of."),
    key("system", &[Source, Packages, Fetch, Build, Test, Bench], Shape::Text, "Such as x86_64-linux. The default is the project's."),
    key("requires", SCRIPTS, Shape::Texts, "Labels that the host must offer."),
    key("host", SCRIPTS, Shape::Texts, "Facts of the host that shape the result, and so join the key: \"cpu\"."),
    key("profiles", &[Build, Test, Bench], Shape::Texts, "Toolchains of the host to use, such as msvc. Their fingerprints join the key."),
    key("metrics", SCRIPTS, Shape::Text, "The file in /out that a diff reads. The default is metrics.jsonl."),
    key("cores", SCRIPTS, Shape::Cores, "The cores that the script uses: a number, or \"all\". The default is 1."),
    key("memory", SCRIPTS, Shape::Text, "The memory that the script may use, such as \"8GiB\"."),
    key("timeout", SCRIPTS, Shape::Text, "How long the script may run, such as \"20m\"."),
    key("runtime", &[Build], Shape::Texts, "References to trees that join every root that holds this output."),
    key("incremental", &[Build], Shape::Boolean, "Whether --incremental keeps /build between runs."),
    key("caches", &[Build], Shape::Texts, "Names of folders that outlive the step, for ccache and its kin."),
    key("shared_caches", &[Build], Shape::Texts, "Like `caches`, and what a build uses of them also travels through the binary cache."),
    key("results", &[Test], Shape::Texts, "The report or reports in /out that list each test."),
    key("shards", &[Test], Shape::Count, "Into how many parts the test is split. The default is 1."),
    key("retries", &[Test], Shape::Count, "How often a failure is tried again. The default is 0."),
    key("xfail", &[Test], Shape::Xfails, "Tests that are expected to fail."),
    key("xfail_file", &[Test], Shape::Text, "A file of more such tests, as [[xfail]] tables, which `frit test --accept` rewrites."),
    key("devices", &[Test, Bench], Shape::Texts, "Devices of the host to pass into the sandbox."),
    key("rounds", &[Bench], Shape::Count, "How often the script is measured. The default is 10."),
    key("revision", &[Bench], Shape::Text, "A reference to the source whose commit the measurements belong to."),
    key("path", &[Source], Shape::Text, "A folder or a file, relative to this recipe."),
    key("url", &[Source], Shape::Texts, "An http(s): or file: URL, or a list of mirrors."),
    key("sha256", &[Source], Shape::Text, "The digest of what `url` serves."),
    key("git", &[Source], Shape::Text, "A repository's URL, or its path relative to this recipe."),
    key("ref", &[Source], Shape::Text, "A branch, tag or commit; A...B for a merge base; or :worktree. The default is HEAD."),
    key("submodules", &[Source], Shape::Boolean, "Whether to take the repository's submodules too."),
    key("commit_file", &[Source], Shape::Text, "A file to add, with the commit's name and its time in seconds since 1970, a line each."),
    key("debian", &[Source], Shape::Text, "A Debian source package."),
    key("suite", &[Source], Shape::Text, "A Debian suite, such as trixie."),
    key("version", &[Source], Shape::Text, "The version of the Debian source package. The default is the suite's newest."),
    key("image", &[Source], Shape::Text, "An OCI or Docker image: its name in a registry, oci:FOLDER, or a saved tar file."),
    key("unpack", &[Source], Shape::Boolean, "Whether an archive is unpacked. The default is true."),
    key("strip", &[Source], Shape::Count, "Leading name parts to drop. The default is 1 for `debian`, else 0."),
    key("subdir", &[Source], Shape::Text, "The folder to keep, as the new top."),
    key("only", &[Source], Shape::Texts, "Globs of the files to keep."),
    key("skip", &[Source], Shape::Texts, "Globs of the files to leave out."),
    key("patches", &[Source], Shape::Texts, "Patch files to apply in order, relative to this recipe."),
    key("suite", &[Packages], Shape::Suite, "A Debian suite, such as trixie; or false, for `repositories` alone."),
    key("repositories", &[Packages], Shape::Repositories, "Further apt repositories, each with the key that signs it."),
    key("install", &[Packages], Shape::Texts, "Debian packages. Their dependencies come with them."),
    key("base", &[Packages], Shape::Boolean, "Whether a shell and its usual tools come too, and in format 2, whether packages are installed or only unpacked. The default is true."),
    key("conda", &[Packages], Shape::Texts, "conda packages, such as python=3.13, in place of Debian's."),
    key("channels", &[Packages], Shape::Texts, "conda channels: names, URLs or folders. The default is conda-forge."),
    key("dependencies", &[Packages], Shape::Boolean, "Whether the dependencies of conda packages come too. The default is true."),
    key("of", &[Diff], Shape::Text, "A reference to the step whose metrics are compared."),
    key("axis", &[Diff], Shape::Text, "The axis of that step along which to compare."),
    key("base", &[Diff], Shape::Text, "The value to compare against. The default is \"base\"."),
    key("head", &[Diff], Shape::Texts, "The value or values to compare with it. The default is \"head\"."),
    key("group", &[Diff], Shape::Texts, "The axes that get sections in the summary."),
    key("aggregate", &[Diff], Shape::Table, "For each metric, whether its total is the \"sum\", or the \"geomean\" of its ratios."),
    key("replay", &[Diff], Shape::Texts, "A command in the compared step's sandbox that replays one row, given its name and its tags."),
    key("max_differing", &[Diff], Shape::Count, "How many rows may have listings that differ."),
    key("max_missing", &[Diff], Shape::Text, "The share of the base's rows that the head may lack in any partition, such as \"1%\"."),
    key("fail_row_above", &[Diff], Shape::Table, "For each metric, by how much one row may worsen, such as \"20%\"."),
    key("fail_above", &[Diff], Shape::Table, "For each metric, by how much its total may worsen, such as \"0.5%\"."),
];

#[rustfmt::skip]
pub(super) const INCLUDE_KEYS: &[Key] = &[
    key("git", &[], Shape::Text, "A repository's URL, or its path relative to frit.toml."),
    key("ref", &[], Shape::Text, "A branch, tag or commit, which the lock pins. The default is HEAD."),
    key("path", &[], Shape::Texts, "Recipes, as globs or folders from the repository's top. The default is frit.toml, which stands for its whole project."),
];

#[rustfmt::skip]
pub(super) const XFAIL_KEYS: &[Key] = &[
    key("tests", &[], Shape::Texts, "Globs over the names of tests."),
    key("when", &[], Shape::Pattern, "The cells in which they fail. The default is all."),
    key("reason", &[], Shape::Text, "Why they fail."),
];

#[rustfmt::skip]
pub(super) const REPOSITORY_KEYS: &[Key] = &[
    key("url", &[], Shape::Text, "An http(s): or file: URL, as in apt's list of sources."),
    key("suite", &[], Shape::Text, "A suite of this repository, or the folder of a flat one, such as ./."),
    key("components", &[], Shape::Texts, "Components of the suite. The default is main."),
    key("key", &[], Shape::Text, "A file with the OpenPGP keys that sign it, relative to this recipe."),
];

/// The keys that say where a source comes from, each with the keys that it needs and those that it allows.
pub(super) const ORIGINS: &[(&str, &[&str], &[&str])] = &[
    ("path", &[], &[]),
    ("url", &["sha256"], &[]),
    ("git", &[], &["ref", "submodules", "commit_file"]),
    ("debian", &["suite"], &["version"]),
    ("image", &[], &["system"]),
];

/// The keys of `kind`.
pub(super) fn of_kind(kind: Kind) -> impl Iterator<Item = &'static Key> {
    STEP_KEYS.iter().filter(move |key| key.kinds.contains(&kind))
}

/// The keys that every step of `kind` must have.
pub(super) fn required(kind: Kind) -> &'static [&'static str] {
    match kind {
        Source | Packages => &[],
        Fetch | Build | Test | Bench => &["run"],
        Diff => &["of", "axis"],
    }
}
