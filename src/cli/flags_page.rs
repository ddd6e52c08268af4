//! For tests: writes the manual's page of flags from the command line's own definition.

use clap::{Arg, Command};

use super::effects;
use crate::reference::cell;

const INTRODUCTION: &str = "# Commands and flags

This page lists every command with the flags that have an effect on it. `frit COMMAND --help` prints the same.
[Running frit](commands.md) covers exit statuses, JSON and settings.

## Common flags

These go before or after the command. If one can do nothing for a command, frit warns of it.

";

pub(super) fn page(mut cli: Command) -> String {
    cli.build();
    let common = Vec::from_iter(cli.get_arguments().filter(|flag| flag.is_global_set()));
    let running = cli.find_subcommand("build").unwrap().get_arguments();
    let runs_steps = |flag: &&Arg| {
        let mut of_publish = cli.find_subcommand("publish").unwrap().get_arguments();
        !flag.is_positional() && !common.contains(flag) && of_publish.any(|it| it == *flag)
    };
    let running = Vec::from_iter(running.filter(runs_steps));
    let mut text = format!("{INTRODUCTION}{}", table(common.iter().copied()));
    text += &format!("\n## Flags of commands that run steps\n\n{}", table(running.iter().copied()));
    for command in cli.get_subcommands() {
        describe(command, command.get_name(), (&common, &running), &mut text);
    }
    text
}

fn describe(command: &Command, name: &str, shared: (&[&Arg], &[&Arg]), text: &mut String) {
    if command.is_hide_set() || command.get_name() == "help" {
        return;
    }
    for inner in command.get_subcommands() {
        describe(inner, &format!("{name} {}", inner.get_name()), shared, text);
    }
    if command.has_subcommands() {
        return;
    }
    let (common, running) = shared;
    let runs_steps = command.get_arguments().any(|flag| flag.get_id() == "no_build");
    let is_own = |flag: &&Arg| {
        !(common.contains(flag) || runs_steps && running.contains(flag))
            && effects::counts(&name.replace(' ', "."), flag)
    };
    *text += &format!("\n## frit {name}\n\n{}.", cell(&command.get_about().unwrap().to_string()));
    if runs_steps {
        *text +=
            " It takes the [flags of commands that run steps](#flags-of-commands-that-run-steps).";
    }
    *text += "\n";
    if command.get_arguments().any(|flag| is_own(&flag)) {
        *text += &format!("\n{}", table(command.get_arguments().filter(is_own)));
    }
}

fn table<'a>(flags: impl Iterator<Item = &'a Arg>) -> String {
    let row = |flag: &Arg| {
        let short = flag.get_short().filter(|_| flag.get_long().is_some());
        let short = short.map(|short| format!("`-{short}`, ")).unwrap_or_default();
        let mut about = flag.get_help().map(ToString::to_string).unwrap_or_default();
        if flag.get_action().takes_values() {
            let values = Vec::from_iter(
                flag.get_possible_values().iter().map(|it| it.get_name().to_owned()),
            );
            about.extend((!values.is_empty()).then(|| format!(" [one of: {}]", values.join(", "))));
            about.extend(
                flag.get_default_values().iter().map(|it| format!(" [default: {}]", it.display())),
            );
        }
        about.extend(flag.get_env().map(|name| format!(" [env: {}]", name.display())));
        format!("| {short}`{flag}` | {} |\n", cell(about.trim()))
    };
    let shown = flags.filter(|flag| flag.get_id() != "help" && !flag.is_hide_set());
    format!("| flag | meaning |\n|---|---|\n{}", String::from_iter(shown.map(row)))
}
