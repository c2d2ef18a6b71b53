//! The commands that work on a folder, with no state: `init`, `validate` and `run`.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use clap::Args;
use tokio_util::sync::CancellationToken;

use super::args::Format;
use super::flags::{Filters, Folder, InputFlags, Variables};
use super::output::{Output, print_aside};
use super::progress::Progress;
use super::{Exit, Session, on_signal};
use crate::definition::{Family, Key};
use crate::operation::agenda::Agenda;
use crate::operation::local;
use crate::operation::starter::{self, Ci};
use crate::operation::{Error, Validation, changed};
use crate::report::diagnostics;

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
    #[command(flatten)]
    pub variables: Variables,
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

pub async fn init(folder: &Path, ci: Option<Ci>, session: &Session) -> Result<Exit, Error> {
    let (name, workflow) = (folder.display().to_string(), ci.map(Ci::workflow));
    if let Some((path, _)) = workflow.filter(|_| folder.join(".git").exists()) {
        starter::add(folder, workflow.as_slice())?;
        let said = || format!("Added {path}. Its first lines say which variables to set.\n");
        Output::Init { folder: &name, committed: false }.print(session.format, said);
        return Ok(Exit::Fine);
    }
    let committed = starter::create(folder, workflow.as_slice(), "").await?;
    Output::Init { folder: &name, committed }.print(session.format, || {
        let made =
            if committed { "Made a Git repository" } else { "Added files, not yet committed, to the repository" };
        let enter = if name == "." { String::new() } else { format!("  cd {name}\n") };
        format!(
            "{made} in {name}: a sample database and two tasks. Next:\n\n{enter}  \
             tallyline run      # one task passes and one fails\n  \
             tallyline serve    # publish each commit, and run the tasks on their schedules\n"
        )
    });
    Ok(Exit::Fine)
}

pub async fn validate(flags: Validate, session: &Session) -> Result<Exit, Error> {
    if flags.watch {
        return super::watch::watch(&flags, session).await;
    }
    // With no query to stop, a signal may end the process at once.
    validate_once(&flags, session, &if flags.live { on_signal()? } else { CancellationToken::new() }).await
}

pub async fn validate_once(flags: &Validate, session: &Session, stop: &CancellationToken) -> Result<Exit, Error> {
    let inputs = flags.variables.inputs();
    let progress = Progress::start("Validating", None);
    let (definitions, mut validation) = flags.folder.load(&inputs)?;
    if flags.live {
        let (quotes_engines, access) =
            (session.format.for_ci().is_none() || session.publishes_values, flags.folder.access(session));
        validation = local::try_live(&definitions, validation, &inputs, quotes_engines, access, stop).await?;
    }
    drop(progress);
    print_validation(&validation, session.format);
    Ok(Exit::Fine)
}

pub fn print_validation(validation: &Validation, format: Format) {
    let found = &validation.diagnostics;
    Output::Validation(validation)
        .print(format, || diagnostics::list(found) + &diagnostics::tally(validation.definitions, found));
}

pub async fn run(flags: Run, session: &Session) -> Result<Exit, Error> {
    let inputs = flags.inputs.inputs();
    let (definitions, validation) = flags.folder.load(&inputs)?;
    print_aside(&diagnostics::list(&validation.diagnostics));
    let mut agenda = Agenda::new(&definitions, &flags.filters.with_tasks(flags.tasks), &inputs)?;
    let mut left_out = Vec::new();
    if let Some(base) = &flags.changed_since {
        let changed = changed::since(base, &flags.folder.path, &definitions, &flags.folder.options(&inputs))?;
        left_out = agenda.narrow(changed);
        left_out.iter().for_each(|(task, why)| print_aside(&format!("`{task}` is left out: {why}.\n")));
    }
    let access = flags.folder.access(session);
    let progress = Progress::start("Running", Some(agenda.size())).counting(&access);
    let runs = agenda.run(access, flags.results, &on_signal()?, || progress.advance()).await?;
    drop(progress);
    let tasks: HashMap<&str, _> = definitions.tasks().map(|task| (task.name(), task)).collect();
    Ok(session.conclude(&runs, &left_out, &|task, check| {
        let at = tasks.get(task)?.check_heads().into_iter().find(|head| Some(head.name) == check).map(|head| head.at);
        let place = definitions.error_at(&Key::new(Family::Task, task), &at.unwrap_or_default(), "");
        Some((place.file, place.line))
    }))
}
