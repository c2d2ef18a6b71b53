//! The program's account of itself: examples in `--help`, shell completions and man pages.

use std::path::Path;

use clap::Command;
use clap_complete::Shell;
use itertools::Itertools;

use super::Exit;
use super::output::print;
use crate::operation::Error;

/// What follows `tallyline`, and what it does. A command's help shows those that start with its name, after any
/// that it has of its own.
const EXAMPLES: &[(&str, &str)] = &[
    ("demo", "Look around a running controller, with a month of results"),
    ("init my-checks", "Start a repository"),
    ("init --ci github", "Add a workflow to the repository here"),
    ("validate", "Check every definition below this folder"),
    ("validate --watch", "Check again on every save"),
    ("validate checks --live --env staging", "Have the staging datastores plan each query"),
    ("run", "Run every task below this folder"),
    ("run --task orders --var region=north --results out", "Run one task, and keep its failing rows"),
    ("run --changed-since origin/main --format junit", "In CI, run what a branch has changed"),
    ("plan", "Compare the last commit with what is published"),
    ("plan --base main --ref my-branch", "Compare two commits"),
    ("apply", "Publish the last commit"),
    ("apply https://git.example.com/data/checks.git --ref v2", "Publish a tag of a remote repository"),
    ("drift", "Exit with 1 if what is deployed differs from Git"),
    ("serve", "Follow the repository here"),
    ("serve https://github.com/example/checks --branch main --interval 30s", "Follow a branch, and post statuses"),
    ("tasks --tag billing", "List the tasks with a tag"),
    ("versions orders", "See how a task has changed"),
    ("runs orders --limit 5", "List a task's last five runs"),
    ("show 42 --results rows.csv", "Show a run, and save its failing rows"),
    ("review list", "See what waits for a decision"),
    ("review show ledger", "See a task's findings"),
    ("review correct ledger --row 7 --check total --value 12.50", "Correct one value"),
    ("review accept ledger --row 7 --comment 'A refund'", "Accept one row"),
    ("review approve ledger", "Let the run pass"),
    ("review reject ledger --comment 'The export is old'", "Fail the run"),
    ("trigger orders", "Run a published task now"),
    ("trigger daily-sales --at 2031-03-04", "Check 3 March again"),
    ("rollback orders 3 --reason 'Version 4 is too strict'", "Go back to version 3"),
    ("suspend orders --reason 'The table is being moved'", "Stop a task"),
    ("resume orders", "Follow Git again"),
    ("anomalies list orders --all", "List all that a task has ever found"),
    ("anomalies ack 12 --comment 'Reloading the table'", "Stop the reminders"),
    ("anomalies invalid 12", "Close a false alarm"),
    ("anomalies assign 12 finance", "Hand one over"),
    ("mute --resource shop --until 2h --reason Maintenance", "Silence a Resource's tasks for two hours"),
    ("unmute --resource shop", "End that early"),
    ("mutes", "See what is muted"),
    ("notifier test data-team", "Send a trial message"),
    ("token create dashboard --role viewer --expires 90d", "Make a token that can only read"),
    ("token list", "See who has access"),
    ("token revoke dashboard", "End a token"),
    ("audit --limit 20", "See the last twenty changes"),
    ("state copy --to sqlite://backup.db", "Back up the state store"),
    ("state copy --to postgres://tallyline@db.example.com/state", "Move it to PostgreSQL"),
    ("schema --to schemas/definition.json", "Refresh the editor's schema after an upgrade"),
    ("schema --live --to schemas/definition.json", "Have the editor offer your own names and tables"),
    ("completions bash", "Print what goes in ~/.local/share/bash-completion/completions/tallyline"),
    ("man --to ~/.local/share/man/man1", "Install a page for each command"),
];
const FIRST_STEPS: [&str; 4] = ["demo", "init my-checks", "validate --watch", "serve"];

/// The whole command line, with its examples.
pub fn command() -> Command {
    let root = super::args::command();
    let first = listed(|line| FIRST_STEPS.contains(&line));
    let after = format!("{first}\n\n{}", root.get_after_help().map(ToString::to_string).unwrap_or_default());
    root.after_help(after).mut_subcommands(|command| with_examples(command, ""))
}

fn with_examples(command: Command, parents: &str) -> Command {
    let name = format!("{parents}{} ", command.get_name());
    let examples = listed(|line| line == name.trim_end() || line.starts_with(&name));
    let after = command
        .get_after_help()
        .map(ToString::to_string)
        .into_iter()
        .chain([examples])
        .join("\n\n")
        .trim_end()
        .to_owned();
    command.after_help(after).mut_subcommands(|inner| with_examples(inner, &name))
}

fn listed(is_wanted: impl Fn(&str) -> bool) -> String {
    let wanted = EXAMPLES.iter().filter(|(line, _)| is_wanted(line));
    let text = wanted.map(|(line, about)| format!("  # {about}\n  tallyline {line}")).join("\n\n");
    if text.is_empty() { text } else { format!("Examples:\n{text}") }
}

pub fn completions(shell: Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "tallyline", &mut script);
    print(&String::from_utf8_lossy(&script));
    Exit::Fine
}

pub fn man(folder: Option<&Path>) -> Result<Exit, Error> {
    let command = command().disable_help_subcommand(true);
    let mut page = Vec::new();
    let written = match folder {
        Some(folder) => std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder)),
        None => clap_mangen::Man::new(command).render(&mut page),
    };
    written.map_err(|error| Error::Environment(format!("the man pages could not be written: {error}")))?;
    print(&String::from_utf8_lossy(&page));
    Ok(Exit::Fine)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_help(command: &Command, words: &[&str]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = help.lines().filter(|line| line.starts_with("  tallyline ")).collect_vec();
        assert!(!lines.is_empty(), "`{}` has no example", words.join(" "));
        for line in lines {
            super::command()
                .try_get_matches_from(shlex::split(line).unwrap().into_iter().take_while(|word| word != ">"))
                .unwrap_or_else(|e| panic!("{line}\n{e}"));
        }
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "`{}` has no help for `{}`", words.join(" "), argument.get_id());
        }
        command.get_subcommands().for_each(|inner| check_help(inner, &[words, &[inner.get_name()]].concat()));
    }

    #[test]
    fn every_command_has_examples_and_they_parse() {
        check_help(&command(), &["tallyline"]);
        for (line, _) in EXAMPLES {
            assert!(line.split(' ').next().is_some_and(|name| command().find_subcommand(name).is_some()), "{line}");
        }
    }
}
