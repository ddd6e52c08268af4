//! Which flags count for which command. Many flags are shared, so clap accepts them everywhere.
//! One that can do nothing is warned of or refused here, before the command starts.
//!
//! `unused_flags.rs` has those whose effect depends on the steps of a run.

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::output;
use crate::model::fault::{Fault, Result};

#[derive(Clone, Copy)]
enum Effect {
    /// It does what its help says, or what it asks for holds in any case.
    Works,
    /// A warning says that it does nothing.
    Ignored,
    /// The command would do the opposite of what it asks for.
    Refused,
    /// It works only together with one of these flags.
    With(&'static str),
    /// It works only without this flag.
    Without(&'static str),
}

use Effect::{Ignored, Refused, With, Without, Works};

const RUNS_STEPS: &str = "build test bench diff run shell compdb bisect export publish";

/// Commands, the effect that some flags have on each of them, and those flags. Every flag and
/// argument of every command is in exactly one row.
#[rustfmt::skip]
const EFFECTS: &[(&str, Effect, &str)] = &[
    (RUNS_STEPS, Works, "-C --jobs --set --store --cache --trust --channel --label --locked --offline --json"),
    (RUNS_STEPS, Works, "--reread --push --no-build --incremental --emulate --reuse-base --require-all --farm"),
    (RUNS_STEPS, With("--farm"), "--farm-wait --farm-timeout"),
    (RUNS_STEPS, Works, "--verbose"),
    ("build test bench diff", Works, "--outcomes"),
    ("build test bench diff", Works, "REFERENCE --out --junit --markdown --trace --run-id --series"),
    ("build test bench diff run export publish", Works, "--rerun --check --fail-fast"),
    ("test bisect", Works, "--case"),
    ("test", Works, "--last-failed --accept"),
    ("bench", Works, "--revisions --source --every"),
    ("run", Works, "REFERENCE COMMAND"),
    ("shell", Works, "REFERENCE COMMAND --failed --shard --fail-fast"),
    ("run shell", Works, "--with --mount"),
    ("compdb", Works, "REFERENCE --out --fail-fast"),
    ("shell compdb", Ignored, "--rerun --check"),
    ("bisect", Works, "REFERENCE --source --good --bad --rerun --check"),
    ("bisect", Ignored, "--fail-fast"),
    ("export", Works, "REFERENCE --out --format --no-runtime --tag --entrypoint --provenance --sbom"),
    ("publish", Works, "CHANNEL REFERENCE --update --every"),

    ("list graph", Works, "REFERENCE --kind --discover -C --store --set --locked --offline --json"),
    ("list graph", With("--discover"), "--reread --jobs --cache --trust --channel --label"),
    ("graph", Works, "--cells"),
    ("graph", Without("--json"), "--format"),

    ("plan why log", Works, "REFERENCE -C --set --store --cache --trust --channel --label --locked --offline --json"),
    ("plan why log lock", Works, "--reread"),
    ("plan why log", Ignored, "--jobs"),
    ("log", Without("--json"), "--follow"),
    ("log", With("--follow"), "--farm"),
    ("why", Works, "--against --incremental --emulate"),
    ("why", Without("--json"), "--all"),

    ("history report", Works, "REFERENCE -C --store --cache --trust --locked --offline --json"),
    ("history", Works, "--csv --import --push --trends --case"),
    ("history report", Works, "--reference"),
    ("history", Without("--import"), "--series --machine --commit --since --until --name --metric"),
    ("history", Ignored, "--jobs --set --channel --label"),
    ("report", Works, "--out --run-id --require-all --junit --markdown --trace"),
    ("report", Works, "--prefer --series --machine --commit --since --until --name --metric"),
    ("report", Works, "--from"),
    ("report", With("--run-id --from"), "--set --channel --reread"),
    ("report", Ignored, "--jobs --label"),

    ("lock", Works, "--update -C --jobs --store --cache --trust --label --locked --offline --json"),
    ("lock", Refused, "--set"),
    ("lock", Ignored, "--channel"),

    ("history channel worker act farm.status farm.log", Ignored, "--reread"),
    ("channel", Works, "NAME[@N] -C --store --cache --trust --locked --offline --json"),
    ("channel", Ignored, "--jobs --set --channel --label"),

    ("worker act", Works, "--name --emulate --jobs --store --cache --trust --label --locked"),
    ("worker act", Ignored, "-C --set --channel --json"),
    ("worker", Works, "--farm --memory --max-size"),
    ("act", Works, "FILE --leashed"),
    ("worker act farm.status farm.log", Refused, "--offline"),
    ("farm.status farm.log", Works, "--farm -C --store --cache --locked"),
    ("farm.status farm.log", Ignored, "--jobs --set --channel --label"),
    ("farm.status", Works, "--trust --json"),
    ("farm.log", Works, "REFERENCE"),
    ("farm.log", Ignored, "--trust --json"),

    ("init key serve gc verify doctor schema completions man", Ignored, "--jobs --set --trust --channel --reread"),
    ("init key serve gc verify schema completions man", Ignored, "--label"),
    ("doctor", Works, "--label"),
    ("init key serve gc verify doctor schema completions man", Works, "--locked"),
    ("init key gc verify doctor schema", Works, "--offline --json"),
    ("key serve gc verify doctor schema completions man", Ignored, "-C"),
    ("init key serve schema completions man", Ignored, "--store --cache"),
    ("init", Works, "DIR -C"),
    ("key", Works, "--rotate"),
    ("serve", Works, "DIR --listen --read-tokens --write-tokens --tls-cert --tls-key --max-size --idle-timeout"),
    ("serve", Ignored, "--offline --json"),
    ("gc", Works, "--older-than --max-size --all --channel-entries --dry-run --cache"),
    ("gc", Without("--cache"), "--store"),
    ("verify doctor", Works, "--store"),
    ("verify doctor", Ignored, "--cache"),
    ("verify", Works, "--repair"),
    ("completions man", Works, "--offline"),
    ("completions man", Ignored, "--json"),
    ("completions", Works, "SHELL"),
    ("man", Works, "--out"),
];

/// Looks at what was typed. A variable is meant for every command, so it may well do nothing.
pub(super) fn check(cli: &clap::Command, matches: &ArgMatches) -> Result {
    let (mut command, mut matches, mut names) = (cli, matches, Vec::new());
    while let Some((name, inner)) = matches.subcommand() {
        command = command.find_subcommand(name).expect("clap has matched it");
        matches = inner;
        names.push(name);
    }
    let source = |flag: &clap::Arg| matches.value_source(flag.get_id().as_str());
    let is_set = |name: &str| {
        let flag = command.get_arguments().find(|flag| spelling(flag) == name);
        // An empty value undoes a variable.
        flag.is_some_and(|flag| {
            source(flag).is_some_and(|source| source != ValueSource::DefaultValue)
                && matches
                    .get_raw(flag.get_id().as_str())
                    .into_iter()
                    .flatten()
                    .any(|it| !it.is_empty())
        })
    };
    let typed = |flag: &&clap::Arg| source(flag) == Some(ValueSource::CommandLine);
    for flag in command.get_arguments().filter(typed).map(spelling) {
        let called = format!("`frit {}`", names.join(" "));
        let condition = match effects(&names.join("."), &flag).next() {
            Some(Refused) => {
                return Err(Fault::user(format!("{called} cannot be used with {flag}")));
            }
            Some(Ignored) => String::new(),
            Some(With(other)) if !other.split(' ').any(is_set) => {
                format!(" without {}", other.replace(' ', " or "))
            }
            Some(Without(other)) if is_set(other) => format!(" with {other}"),
            _ => continue,
        };
        output::warn(&format!("{flag} has no effect on {called}{condition}"));
    }
    Ok(())
}

fn effects(command: &str, flag: &str) -> impl Iterator<Item = Effect> {
    let has = |words: &str, wanted: &str| words.split(' ').any(|word| word == wanted);
    let rows = EFFECTS.iter().filter(move |row| has(row.0, command) && has(row.2, flag));
    rows.map(|row| row.1)
}

/// As the help shows it.
fn spelling(flag: &clap::Arg) -> String {
    match (flag.get_long(), flag.get_short(), flag.get_value_names()) {
        (Some(long), ..) => format!("--{long}"),
        (_, Some(short), _) => format!("-{short}"),
        (.., Some([name, ..])) => name.to_string(),
        _ => flag.get_id().to_string(),
    }
}

/// Whether the flag can have an effect on the command.
#[cfg(all(test, unix))]
pub(super) fn counts(command: &str, flag: &clap::Arg) -> bool {
    effects(command, &spelling(flag)).any(|effect| !matches!(effect, Ignored | Refused))
}

/// Each flag that is not in exactly one row, and each in a row that its command lacks.
#[cfg(test)]
pub(super) fn gaps(mut cli: clap::Command) -> Vec<String> {
    fn flags_of(command: &clap::Command, name: &str, all: &mut Vec<(String, String)>) {
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            flags_of(inner, format!("{name}.{}", inner.get_name()).trim_start_matches('.'), all);
        }
        let flags = command.get_arguments().filter(|_| !command.has_subcommands()).map(spelling);
        all.extend(flags.filter(|flag| flag != "--help").map(|flag| (name.to_owned(), flag)));
    }
    cli.build();
    let (mut all, mut gaps) = (Vec::new(), Vec::new());
    flags_of(&cli, "", &mut all);
    for (command, flag) in &all {
        if let rows @ (0 | 2..) = effects(command, flag).count() {
            gaps.push(format!("`{command} {flag}` is in {rows} rows"));
        }
    }
    for (commands, effect, flags) in EFFECTS {
        let other = if let With(other) | Without(other) = effect { Some(*other) } else { None };
        for command in commands.split(' ') {
            let is_absent = |flag: &&str| !all.contains(&(command.into(), (*flag).into()));
            let absent = flags
                .split(' ')
                .chain(other.into_iter().flat_map(|it| it.split(' ')))
                .filter(is_absent);
            gaps.extend(absent.map(|flag| format!("`{command}` has no `{flag}`")));
        }
    }
    gaps
}
