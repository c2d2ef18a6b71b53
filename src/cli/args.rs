//! The commands, and the flags that all of them take. Here and on every other flag, the comments are the help text.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum};

use super::anomalies::{AnomalyCommand, MuteFlags, UnmuteFlags};
use super::deploy::{Deploy, OverrideFlags};
use super::files::{Run, Validate};
use super::flags::{Filters, limit};
use super::notifier::NotifierCommand;
use super::serve::Serve;
use super::trigger::Trigger;
use crate::operation::starter::Ci;
use crate::report::ci::Style;

const EXIT_CODES: &str = "\
Exit codes:
  0  fine, warnings included
  1  a verdict is `failed`, or there is drift
  2  wrong usage, invalid definitions, a refused plan, or nothing found to run
  3  a run did not execute, or the store or repository can't be used
  4  a run is waiting for review";

/// GitOps for data checks: YAML in Git, published as versions, run on a schedule, reported on the commit.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Global {
    /// How results are printed
    #[arg(long, global = true, env = "TALLYLINE_FORMAT", default_value = "text")]
    pub format: Format,
    /// Show data values and engines' messages in comments on pull requests, and in the formats for CI
    #[arg(long, global = true, env = "TALLYLINE_PUBLISH_VALUES")]
    pub publish_values: bool,
    /// The state store: sqlite://PATH, or postgres://USER@HOST/DATABASE for several controllers
    #[arg(long, global = true, env = "TALLYLINE_STATE", value_name = "URL")]
    #[arg(default_value = "sqlite://.tallyline/state.db")]
    pub state: String,
    /// Work on this running controller instead, with the token in TALLYLINE_TOKEN
    #[arg(long, global = true, env = "TALLYLINE_SERVER", value_name = "URL")]
    pub server: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
    Markdown,
    Junit,
}

impl Format {
    pub fn for_ci(self) -> Option<Style> {
        match self {
            Self::Text | Self::Json => None,
            Self::Github => Some(Style::Github),
            Self::Markdown => Some(Style::Markdown),
            Self::Junit => Some(Style::Junit),
        }
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Make a sample repository and serve it
    Demo {
        /// Where the repository goes
        #[arg(default_value = "tallyline-demo")]
        dir: PathBuf,
        /// Where to answer HTTP
        #[arg(long, env = "TALLYLINE_LISTEN", default_value = "127.0.0.1:0", value_name = "ADDRESS")]
        listen: SocketAddr,
    },
    /// Make a Git repository with sample data, checks and the editor's set-up
    Init {
        /// Where the repository goes
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Add a workflow that checks pull requests. In an existing repository, add nothing else
        #[arg(long)]
        ci: Option<Ci>,
    },
    /// Write a Resource or a task by answering questions, and try it before it is saved
    New(Box<super::new::New>),
    /// Check definitions without running them
    Validate(Validate),
    /// Run tasks straight from files, with no state
    Run(Run),
    /// Print draft checks for a Resource, from its data or from a question
    Suggest(super::suggest::SuggestFlags),
    /// Show what publishing a commit would change
    Plan {
        #[command(flatten)]
        deploy: Deploy,
        /// Compare with this commit, instead of the state store
        #[arg(long, env = "TALLYLINE_BASE", value_name = "REF")]
        base: Option<String>,
    },
    /// Publish a commit's definitions as new versions
    Apply(Deploy),
    /// Show how what is deployed differs from Git, and which tables and columns are gone
    Drift(Deploy),
    /// Follow a branch: publish its commits, run the tasks, and post statuses
    Serve(Serve),
    /// List the published tasks
    Tasks(Filters),
    /// List a task's versions, with what each changed
    Versions {
        /// A task, Resource, Notifier or Template
        task: String,
    },
    /// List runs, newest first
    Runs {
        /// Only those of this task
        task: Option<String>,
        /// The most to list
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 20, value_parser = limit(), value_name = "N")]
        limit: u32,
    },
    /// Show one run
    Show {
        /// The run's id
        run: i64,
        /// Write the rows that the run has kept to this CSV file
        #[arg(long, value_name = "FILE")]
        results: Option<PathBuf>,
    },
    /// Decide about a Checklist's findings
    #[command(subcommand)]
    Review(super::review::ReviewCommand),
    /// Run published tasks now, and wait for their results
    Trigger(Trigger),
    /// Run an earlier version of a task, until `resume` or until Git changes the task
    Rollback {
        #[command(flatten)]
        flags: OverrideFlags,
        /// The version to go back to
        #[arg(id = "to", value_name = "VERSION")]
        version: i64,
    },
    /// Stop running a task, until `resume` or until Git changes the task
    Suspend(OverrideFlags),
    /// End a task's rollback or suspension
    Resume(OverrideFlags),
    /// List, acknowledge and assign what checks have found
    #[command(subcommand)]
    Anomalies(AnomalyCommand),
    /// Send no notifications about some tasks for a while. They still run
    Mute(MuteFlags),
    /// End a mute early, and send what still fails
    Unmute(UnmuteFlags),
    /// List the mutes in force
    Mutes,
    /// Try a Notifier
    #[command(subcommand)]
    Notifier(NotifierCommand),
    /// Manage the tokens for the pages and the API
    #[command(subcommand)]
    Token(super::access::TokenCommand),
    /// Move or back up the state store
    #[command(subcommand)]
    State(super::copy::StateCommand),
    /// List who changed what, newest first
    Audit {
        /// The most to list
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 100, value_parser = limit(), value_name = "N")]
        limit: u32,
    },
    /// Print the JSON Schema of definitions
    Schema(super::schema::SchemaFlags),
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    Man {
        /// Write a page for each command to this folder instead
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
}

impl Command {
    pub fn suits_ci(&self) -> bool {
        matches!(self, Self::Validate(_) | Self::Run(_) | Self::Plan { .. } | Self::Apply(_) | Self::Trigger(_))
    }

    pub fn needs_the_store_itself(&self) -> bool {
        matches!(
            self,
            Self::Demo { .. }
                | Self::Plan { base: None, .. }
                | Self::Apply(_)
                | Self::Serve(_)
                | Self::Notifier(_)
                | Self::State(_)
        )
    }

    pub fn shows_sql(&self) -> bool {
        match self {
            Self::Validate(Validate { folder, .. }) | Self::Run(Run { folder, .. }) => folder.data.show_sql,
            Self::New(new) => new.data.show_sql,
            Self::Drift(deploy) => deploy.repository.data.show_sql,
            Self::Suggest(flags) => flags.data.show_sql,
            Self::Trigger(trigger) => trigger.data.show_sql,
            Self::Serve(serve) => serve.repository.data.show_sql,
            _ => false,
        }
    }
}

pub fn command() -> clap::Command {
    with_variables(Cli::command())
}

/// Help never shows a variable's value, which may hold a password. A switch's variable also takes `1`, `yes` and the like.
fn with_variables(command: clap::Command) -> clap::Command {
    let adjust = |arg: Arg| match arg.get_action() {
        _ if arg.get_env().is_none() => arg,
        ArgAction::SetTrue => arg.hide_env_values(true).value_parser(BoolishValueParser::new()),
        _ => arg.hide_env_values(true),
    };
    command.mut_args(adjust).mut_subcommands(with_variables)
}
