//! The commands and their flags. The comments are the help text.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::anomalies::{AnomalyCommand, MuteFlags, UnmuteFlags};
use super::notifier::{NotifierCommand, Site};
use crate::forge::ForgeKind;
use crate::operation::inputs::Inputs;
use crate::operation::starter::Ci;
use crate::outcome::status::Topic;
use crate::report::ci::Style;
use crate::value::{Duration, Time, parse_time};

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
    #[arg(long, global = true, env = "TALLYLINE_STATE", hide_env_values = true, value_name = "URL")]
    #[arg(default_value = "sqlite://.tallyline/state.db")]
    pub state: String,
    /// Work on this running controller instead, with the token in TALLYLINE_TOKEN
    #[arg(long, global = true, env = "TALLYLINE_SERVER", hide_env_values = true, value_name = "URL")]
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
        task: Option<String>,
        /// The most to list
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 20, value_name = "N")]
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
        #[arg(long, env = "TALLYLINE_LIMIT", default_value_t = 100, value_name = "N")]
        limit: u32,
    },
    /// Print the JSON Schema of definitions
    Schema(super::schema::SchemaFlags),
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command to this folder instead
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
}

#[derive(Args)]
pub struct Validate {
    #[command(flatten)]
    pub folder: Folder,
    /// Also have each datastore plan its queries. Nothing is scanned
    #[arg(long, env = "TALLYLINE_LIVE")]
    pub live: bool,
    /// Check again whenever a file is saved, until Ctrl-C
    #[arg(long, env = "TALLYLINE_WATCH")]
    pub watch: bool,
    /// Give a variable a value
    #[arg(long = "var", env = "TALLYLINE_VAR", value_name = "NAME=VALUE", value_parser = assignment)]
    pub variables: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub folder: Folder,
    /// Run this task, and those whose variables it reads
    #[arg(long = "task", env = "TALLYLINE_TASK", value_name = "TASK")]
    pub tasks: Vec<String>,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub inputs: InputFlags,
    /// Run only the tasks that differ from this commit, and on its Resources
    #[arg(long, env = "TALLYLINE_CHANGED_SINCE", value_name = "REF")]
    pub changed_since: Option<String>,
    /// Write each task's failing rows, or a Checklist's compared items, to DIR/TASK.csv
    #[arg(long, env = "TALLYLINE_RESULTS", value_name = "DIR")]
    pub results: Option<PathBuf>,
}

#[derive(Args)]
pub struct Trigger {
    /// The tasks to run. Without any, and without `--tag`, all of them
    pub tasks: Vec<String>,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub inputs: InputFlags,
    #[command(flatten)]
    pub data: Data,
}

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    pub repository: RepositoryFlags,
    /// The branch, tag or commit [default: the current or default branch]
    #[arg(long = "ref", env = "TALLYLINE_REF", value_name = "REF")]
    pub reference: Option<String>,
}

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    pub repository: RepositoryFlags,
    /// The branch to follow [default: the current or default branch]
    #[arg(long, env = "TALLYLINE_BRANCH")]
    pub branch: Option<String>,
    /// How often to look for a new commit
    #[arg(long, env = "TALLYLINE_INTERVAL", default_value = "60s", value_parser = interval, value_name = "DURATION")]
    pub interval: std::time::Duration,
    /// Where to answer HTTP
    #[arg(long, env = "TALLYLINE_LISTEN", default_value = "127.0.0.1:7420", value_name = "ADDRESS")]
    pub listen: SocketAddr,
    /// Report versions that came from elsewhere or are damaged, but leave them
    #[arg(long, env = "TALLYLINE_NO_HEAL")]
    pub no_heal: bool,
    /// How long failing rows and logs are kept. Outcomes, values, versions, decisions and what is open stay
    #[arg(long, env = "TALLYLINE_KEEP_DETAILS", default_value = "30d", value_parser = interval, value_name = "DURATION")]
    pub keep_details: std::time::Duration,
    #[command(flatten)]
    pub site: Site,
    #[command(flatten)]
    pub forge: ForgeFlags,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Options for the forge")]
pub struct ForgeFlags {
    /// Post to this kind of forge, with the token in TALLYLINE_FORGE_TOKEN [default: for github.com and gitlab.com, from the URL]
    #[arg(long, env = "TALLYLINE_FORGE")]
    pub forge: Option<ForgeKind>,
    /// The forge's API [default: from the repository's URL]
    #[arg(long, env = "TALLYLINE_FORGE_URL", value_name = "API")]
    pub forge_url: Option<String>,
    /// The repository on the forge [default: from the repository's URL]
    #[arg(long, env = "TALLYLINE_FORGE_REPO", value_name = "OWNER/NAME")]
    pub forge_repo: Option<String>,
    /// Log in as this GitHub App, in place of a token
    #[arg(long, env = "TALLYLINE_GITHUB_APP_ID", requires = "github_app_key", value_name = "ID")]
    pub github_app_id: Option<String>,
    /// The App's private key
    #[arg(
        long,
        env = "TALLYLINE_GITHUB_APP_KEY",
        hide_env_values = true,
        requires = "github_app_id",
        value_name = "FILE"
    )]
    pub github_app_key: Option<PathBuf>,
    /// The statuses to post, with commas between them [default: all]
    #[arg(long, env = "TALLYLINE_STATUSES", value_delimiter = ',', value_name = "NAMES")]
    pub statuses: Vec<Topic>,
}

#[derive(Args)]
pub struct OverrideFlags {
    pub task: String,
    /// Why, for the history and for `tallyline/sync`
    #[arg(long, env = "TALLYLINE_REASON", value_name = "TEXT")]
    pub reason: Option<String>,
    /// Who asks [default: the user's login name]
    #[arg(long, env = "TALLYLINE_BY", value_name = "NAME")]
    pub by: Option<String>,
}

#[derive(Args)]
pub struct Folder {
    /// The folder of definitions
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// Merge this environment's overlays
    #[arg(long, env = "TALLYLINE_ENV", value_name = "NAME")]
    pub env: Option<String>,
    #[command(flatten)]
    pub data: Data,
}

#[derive(Args, Default)]
pub struct RepositoryFlags {
    /// A folder in a Git repository, or a URL
    #[arg(default_value = ".", env = "TALLYLINE_REPO", hide_env_values = true)]
    pub repo: String,
    /// The folder of definitions inside it
    #[arg(long, env = "TALLYLINE_PATH", default_value = ".")]
    pub path: PathBuf,
    /// Merge this environment's overlays
    #[arg(long, env = "TALLYLINE_ENV", value_name = "NAME")]
    pub env: Option<String>,
    /// The private key for an SSH URL [default: the agent, then ~/.ssh]
    #[arg(long, env = "TALLYLINE_SSH_KEY", value_name = "FILE")]
    pub ssh_key: Option<PathBuf>,
    /// Accept a commit that archives every task
    #[arg(long, env = "TALLYLINE_ALLOW_EMPTY")]
    pub allow_empty: bool,
    /// Take over a state store that belongs to another repository, path or environment
    #[arg(long, env = "TALLYLINE_ADOPT")]
    pub adopt: bool,
    #[command(flatten)]
    pub data: Data,
}

#[derive(Args, Default)]
pub struct Data {
    /// Where a Resource's relative `path` starts [default: the folder of definitions]
    #[arg(long, env = "TALLYLINE_DATA_ROOT", value_name = "DIR")]
    pub data_root: Option<PathBuf>,
    /// A folder with a file for each secret
    #[arg(long, env = "TALLYLINE_SECRETS_DIR", value_name = "DIR")]
    pub secrets_dir: Option<PathBuf>,
    /// Print each query as it is sent
    #[arg(long, env = "TALLYLINE_SHOW_SQL")]
    pub show_sql: bool,
}

#[derive(Args)]
pub struct Filters {
    /// The tasks with this tag
    #[arg(long = "tag", env = "TALLYLINE_TAG", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Only the tasks of this owner
    #[arg(long = "owner", env = "TALLYLINE_OWNER", value_name = "OWNER")]
    pub owners: Vec<String>,
}

#[derive(Args)]
pub struct InputFlags {
    /// Give a variable a value
    #[arg(long = "var", env = "TALLYLINE_VAR", value_name = "NAME=VALUE", value_parser = assignment)]
    pub variables: Vec<(String, String)>,
    /// Run as if it were this date or time. Without an offset, it is in the task's zone
    #[arg(long, env = "TALLYLINE_AT", value_name = "TIME", value_parser = time)]
    pub at: Option<Time>,
}

impl InputFlags {
    pub fn into_inputs(self) -> Inputs {
        Inputs { variables: self.variables.into_iter().collect(), at: self.at }
    }
}

impl Command {
    pub fn suits_ci(&self) -> bool {
        matches!(self, Self::Validate(_) | Self::Run(_) | Self::Plan { .. } | Self::Apply(_) | Self::Trigger(_))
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

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write NAME=VALUE")
}

fn time(text: &str) -> Result<Time, &'static str> {
    parse_time(text).ok_or("write a date or time such as 2031-03-01 or 2031-03-01T06:00:00Z")
}

fn interval(text: &str) -> Result<std::time::Duration, String> {
    let Duration(length) = text.parse().map_err(|error| format!("{error}"))?;
    if length.is_zero() { Err("it must be longer than 0s".to_owned()) } else { Ok(length) }
}
