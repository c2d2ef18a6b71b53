//! The command line: flags in, an operation, then text or JSON and an exit code out.

mod access;
mod anomalies;
mod args;
mod copy;
mod deploy;
mod files;
mod flags;
mod history;
mod manual;
mod new;
mod notifier;
mod output;
mod progress;
mod review;
mod schema;
mod serve;
mod session;
mod suggest;
mod trigger;
mod watch;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::FromArgMatches;
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::args::{Cli, Command, Format, Global};
use self::output::{Output, print_aside};
use self::session::Session;
use crate::operation::Error;
use crate::outcome::review::Refusal;
use crate::plan::drift::OverrideAction;
use crate::report;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Exit {
    Fine = 0,
    Failed = 1,
    Usage = 2,
    Fault = 3,
    Waiting = 4,
    /// As a shell reports SIGINT.
    Interrupted = 130,
}

pub fn main() -> ExitCode {
    let Cli { command, global } =
        Cli::from_arg_matches(&manual::command().get_matches()).unwrap_or_else(|error| error.exit());
    start_logging(command.shows_sql());
    let format = global.format;
    ExitCode::from(execute(command, global).unwrap_or_else(|error| explain(&error, format)) as u8)
}

fn execute(command: Command, global: Global) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Error::Environment(error.to_string()))?;
    let done = runtime.block_on(dispatch(command, Session::new(global)?));
    // A fetch that hangs must not keep the process alive.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    done
}

async fn dispatch(command: Command, session: Session) -> Result<Exit, Error> {
    if session.format.for_ci().is_some() && !command.suits_ci() {
        return Err(Error::Usage("that `--format` doesn't suit this command: use `text` or `json`".to_owned()));
    }
    if session.server.is_some() && command.needs_the_store_itself() {
        return Err(Error::Usage("this command needs the state store itself, so it can't take `--server`".to_owned()));
    }
    match command {
        Command::Demo { dir, listen } => serve::demo(&dir, listen, session).await,
        Command::Init { dir, ci } => files::init(&dir, ci, &session).await,
        Command::New(flags) => new::new(*flags, &session).await,
        Command::Validate(flags) => files::validate(flags, &session).await,
        Command::Run(flags) => files::run(flags, &session).await,
        Command::Suggest(flags) => suggest::suggest(flags, &session).await,
        Command::Plan { deploy: flags, base } => deploy::plan(flags, base, &session).await,
        Command::Apply(flags) => deploy::apply(flags, &session).await,
        Command::Drift(flags) => deploy::drift(flags, &session).await,
        Command::Serve(flags) => serve::serve(flags, &session).await,
        Command::Tasks(filters) => history::tasks(filters, &session).await,
        Command::Versions { task } => history::versions(&task, &session).await,
        Command::Runs { task, limit } => history::runs(task.as_deref(), limit, &session).await,
        Command::Show { run, results } => history::show(run, results.as_deref(), &session).await,
        Command::Review(command) => review::review(command, &session).await,
        Command::Trigger(flags) => trigger::trigger(flags, &session).await,
        Command::Rollback { flags, version } => {
            deploy::override_task(OverrideAction::Rollback, Some(version), flags, &session).await
        }
        Command::Suspend(flags) => deploy::override_task(OverrideAction::Suspend, None, flags, &session).await,
        Command::Resume(flags) => deploy::override_task(OverrideAction::Resume, None, flags, &session).await,
        Command::Anomalies(command) => anomalies::anomalies(command, &session).await,
        Command::Mute(flags) => anomalies::mute(flags, &session).await,
        Command::Unmute(flags) => anomalies::unmute(flags, &session).await,
        Command::Mutes => anomalies::mutes(&session).await,
        Command::Notifier(command) => notifier::notifier(command, &session).await,
        Command::Token(command) => access::token(command, &session).await,
        Command::State(command) => copy::state(command, &session).await,
        Command::Audit { limit } => access::audit(limit, &session).await,
        Command::Schema(flags) => schema::schema(flags, &session).await,
        Command::Completions { shell } => Ok(manual::completions(shell)),
        Command::Man { to } => manual::man(to.as_deref()),
    }
}

/// The one place where an error becomes a message and an exit code.
fn explain(error: &Error, format: Format) -> Exit {
    if let Error::Invalid(validation) = error {
        files::print_validation(validation, format);
    } else if let Error::Undecided(Refusal::Stale { new, .. }) = error {
        print_aside(&report::diagnostics::error(error));
        Output::Stale { error: &error.to_string(), findings: new }.print(format, || report::review::news(new));
    } else {
        print_aside(&report::diagnostics::error(error));
        Output::Error { error: &error.to_string() }.print(format, String::new);
    }
    match error {
        Error::Interrupted => Exit::Interrupted,
        _ if error.is_callers_fault() => Exit::Usage,
        _ => Exit::Fault,
    }
}

/// Only our own events are logged: a library's could hold a URL with its password.
fn start_logging(shows_sql: bool) {
    let level = std::env::var("TALLYLINE_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::INFO);
    let targets = Targets::new()
        .with_target("tallyline", level)
        .with_target("tallyline::sql", if shows_sql { LevelFilter::DEBUG } else { level });
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(has_colour).with_target(false);
    tracing_subscriber::registry().with(lines.log_internal_errors(false)).with(targets).init();
}

/// A token that SIGINT or SIGTERM cancels, so that queries are stopped on their servers. A second signal ends the process.
fn on_signal() -> Result<CancellationToken, Error> {
    let cannot = |error: std::io::Error| Error::Environment(format!("signals can't be handled: {error}"));
    #[cfg(unix)]
    let (mut first, mut second) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt()).map_err(cannot)?, signal(SignalKind::terminate()).map_err(cannot)?)
    };
    #[cfg(windows)]
    let (mut first, mut second) =
        (tokio::signal::windows::ctrl_c().map_err(cannot)?, tokio::signal::windows::ctrl_break().map_err(cannot)?);
    let token = CancellationToken::new();
    let cancel = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = first.recv() => {}, _ = second.recv() => {} }
            if cancel.is_cancelled() {
                std::process::exit(Exit::Interrupted as i32);
            }
            cancel.cancel();
        }
    });
    Ok(token)
}
